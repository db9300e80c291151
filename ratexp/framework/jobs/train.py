"""Training a run: data, model, states and analyses. In a folder, each is stored before the next begins."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from ratexp.contracts import Dataset, FitsTogether, Model, Run, Training
from ratexp.contracts.layer import Encoder, encode_layers, warn_of_collapse
from ratexp.errors import Interrupted, RatexpError, describe
from ratexp.framework.config.calls import config_of_model
from ratexp.framework.config.spec import Analysis, RunSpec, TrackingOptions
from ratexp.framework.files import atomic
from ratexp.framework.interrupts import raise_if_interrupted
from ratexp.framework.jobs import data, resume, reuse
from ratexp.framework.jobs.analyze import analyze_in_memory, store_analyses
from ratexp.framework.jobs.job import ERROR_LOG, Job, describe_and_log, mark_ended, objective_value
from ratexp.framework.jobs.mirror import Mirroring, store_for, warn_if_behind
from ratexp.framework.notices import collected_warnings
from ratexp.framework.pages.run_page import write_run_page
from ratexp.framework.plugins.inputs import Inputs
from ratexp.framework.plugins.objects import inputs_of_object
from ratexp.framework.redrawing import redraw
from ratexp.framework.store import RunFolder
from ratexp.framework.store.code import code_of
from ratexp.framework.store.manifest import Status
from ratexp.framework.store.provenance import provenance_here
from ratexp.framework.store.results import render_outputs
from ratexp.framework.store.run_folder import recordable
from ratexp.framework.store.sharing import sharing_in
from ratexp.framework.tracking.address import MlflowStore


def train(job: Job, folder: RunFolder) -> bool:
    """Start or continue the job in its folder. Returns False if it had already finished."""
    folder.refuse_foreign_files()
    resume.refuse_other_config(job, folder)
    rows, warned = None, []
    if not job.sweep and not folder.exists:
        # Bad input leaves no folder behind, except in a sweep, whose report needs the reason.
        with collected_warnings() as warned:
            rows = data.read_source(job.spec().load_data)

    with folder.locked():
        job = resume.claim(job, folder)
        folder.add_warnings(warned)
        is_relabelled = folder.label(job.name if job.is_named else None, job.tags)
        mirroring = Mirroring(job.store, folder)
        outdated = _check_earlier_work(job, folder)
        if folder.manifest.status == "finished":
            resume.remake_missing(folder)
            if is_relabelled:
                write_run_page(folder)
            mirroring.sync()
            return False

        with _recording_a_bad_end(folder, mirroring):
            folder.mark("running")
            spec = job.spec()
            resume.record_start(job, spec, folder)
            mirroring.begin()
            write_run_page(folder)  # what a kill without warning leaves
            resume.agree_on_code(job.sweep, job.components())

            threads = spec.trainer.threads or job.core_share
            sweep = job.sweep.path if job.sweep and spec.trainer.share else None
            with threadpool_limits(threads), sharing_in(sweep, threads):
                run = (
                    reuse.with_shared_training(job.load(folder), job, is_reused=False)
                    if folder.is_trained
                    else _fit_and_store(job, spec, folder, rows, mirroring)
                )
                done = folder.manifest.analyses
                due = {name: analysis for name, analysis in spec.analyses.items() if name not in done}
                store_analyses(folder, run, due | outdated)

            (folder.path / ERROR_LOG).unlink(missing_ok=True)
            write_run_page(folder, "finished")
            folder.mark("finished")

        try:
            mirroring.sync(wait=not job.sweep)  # the next job need not wait, and the sweep's own end will
        except Interrupted:
            mirroring.sync(files=False)  # the run is whole: only its upload is left to continue
            raise
    return True


def train_alone(
    job: Job, folder: RunFolder, launch: Callable[[Callable[[], bool]], bool] = lambda task: task()
) -> MlflowStore | None:
    """Train a run that is no part of a sweep, and return the store that mirrors it.

    `launch` is given the training as a call, makes it and returns its value. A command does so through Hydra.
    """
    spec = job.spec()
    folder.refuse_foreign_files()
    store = store_for(folder, spec.tracking)
    try:
        did_work = launch(partial(train, replace(job, store=store), folder))
        if not did_work:
            print("This run had already finished.")
    finally:
        with suppress(OSError):
            folder.path.rmdir()  # Hydra made it, and bad input left it empty
    # This refuses a mistyped objective: a plugin's metrics are known only now.
    objective_value(folder.results(), spec.objective)
    return store


def train_in_memory(job: Job) -> Run:
    """Train and analyse the job, and write nothing."""
    spec = job.spec()
    with collected_warnings() as warned, threadpool_limits(spec.trainer.threads):
        dataset = data.read_source(spec.load_data).dataset
        try:
            with job.watch_model() as watch:
                run = _fit(spec, dataset, _training(job, spec))
        except RatexpError:
            raise
        except (Exception, SystemExit) as error:
            raise RatexpError(describe(error)) from error
        run = replace(run, name=job.name, tags=job.tags, warnings=list(warned))
        run = replace(run, config=recordable(job.config), choices=job.choices)
        run = _with_inputs(run, data=code_of(job.config["data"]), model=watch.inputs())
        return analyze_in_memory(run, spec.analyses)


def save(run: Run, folder: RunFolder, tracking: TrackingOptions) -> None:
    """Write a run that was made in memory into a new folder, which appears only once it is whole."""
    store = store_for(folder, tracking)
    folder.refuse_any_files()
    run = analyze_in_memory(run, {})  # one from Run.fit has no tables yet
    config = {"seed": run.seed, **run.config}
    if "model" not in config and (model := run.model_with(Model)) is not None:
        config["model"] = config_of_model(model)
        run = _with_inputs(run, model=code_of(None, inputs_of_object(type(model))))
    recorded = [*run.inputs.values(), *(result.inputs for result in run.results)]
    steps = [Inputs(**each) for each in recorded if each]

    with atomic(folder.path) as path:
        draft = RunFolder(path)
        draft.create(run.name, config, run.choices, provenance_here(steps=steps))
        draft.update(code=dict(run.code), inputs=dict(run.inputs), tags=dict(run.tags))
        draft.label(tracking.name, tracking.tags)
        for step in steps:
            if (
                code_of(None, Inputs(step.targets)).modules.items() <= step.modules.items()
            ):  # so not edited since
                draft.keep_source(step)
        draft.write_rows(run.dataset, data.HashedDataset.of(run.dataset).hashes)
        draft.list_trained(draft.write_unlisted(run))
        for result in run.results:
            plots = redraw(run, result, result.captions)
            draft.write_result(result.name, result.to_json(), render_outputs(result, plots))
        draft.write_presentations(run.results)
        draft.add_warnings(run.warnings)
        draft.mark("finished")
        write_run_page(draft)
        if folder.path.exists():
            folder.path.rmdir()  # Windows replaces no folder, not even an empty one
    with folder.locked():
        Mirroring(store, folder).sync()
    warn_if_behind(folder, store)


def _with_inputs(run: Run, **inputs: Inputs) -> Run:
    """Return a copy of a run in memory that knows what its "data" and its "model" read."""
    code = {group: each.code for group, each in inputs.items()}
    return replace(run, code=code, inputs={group: asdict(each) for group, each in inputs.items()})


def _check_earlier_work(job: Job, folder: RunFolder) -> dict[str, Analysis]:
    """Refuse a folder with damaged files or a changed source, and return its outdated analyses."""
    if not (folder.has_rows and folder.has_training):
        return {}
    spec = job.spec()
    folder.verify()
    data.check_source(folder, spec.load_data)
    resume.agree_on_code(job.sweep, job.components())
    return resume.unlist_outdated(folder, spec.analyses)


def _fit_and_store(
    job: Job, spec: RunSpec, folder: RunFolder, rows: data.HashedDataset | None, mirroring: Mirroring
) -> Run:
    """Train from the folder's checkpoints, if any, and store the run. `rows` is None if not yet read.

    Returns the run as the folder gives it, but with the data and the model that are already in memory.
    """
    training = _training(job, spec, folder.checkpoints)
    with collected_warnings() as warned:
        dataset = (
            data.take_rows(folder, spec.load_data, None, rows) if rows else reuse.rows(job, spec, folder)
        )
        folder.checkpoints.mkdir(exist_ok=True)
        with _recording_inputs(job, folder) as note_inputs:

            def on_point(point: Mapping[str, float]) -> None:
                note_inputs()  # before a checkpoint rests on them
                mirroring.log_curve(point)

            _fit_with_companions(job, spec, data.HashedDataset(dataset, folder.manifest.hashes), training)
            fit = partial(_fit, spec, dataset, training, on_point, reuse.encoder(job, spec, folder))
            trained, own = reuse.fit(job, spec, folder, fit)
    folder.add_warnings(warned)
    folder.list_trained(trained)
    run = replace(folder.load(), load_dataset=lambda: dataset)
    return reuse.with_shared_training(run.with_model_of(own or run), job, is_reused=own is None)


@contextmanager
def _recording_inputs(job: Job, folder: RunFolder) -> Iterator[Callable[[], None]]:
    """Record what the model reads within the block: at its end, and when the yielded function is called."""
    is_known = not folder.has_training or folder.inputs_of("model") is not None
    watch, noted = job.watch_model(folder), -1

    def note() -> None:
        nonlocal noted
        if is_known and noted != len(watch.read) + len(watch.written):
            noted = len(watch.read) + len(watch.written)
            folder.write_inputs("model", watch.inputs())

    try:
        with watch:
            yield note
    finally:
        if is_known:
            with suppress(OSError):  # a full disk is reported by what is written next
                folder.write_inputs("model", watch.inputs())
                folder.keep_source(watch.inputs())


def _training(job: Job, spec: RunSpec, checkpoints: Path | None = None) -> Training:
    """Return what the model's `fit` is told: its seed, its hardware and where to keep checkpoints."""
    options = spec.trainer
    return Training(
        spec.seed,
        checkpoints,
        accelerator=options.accelerator,
        engine=options.engine,
        threads=options.threads or job.core_share,
        progress=options.progress and job.show_progress,
    )


def _fit(
    spec: RunSpec,
    dataset: Dataset,
    training: Training,
    on_point: Callable[[Mapping[str, float]], None] | None = None,
    encode: Encoder = encode_layers,
) -> Run:
    """Train a new model, and return the run with its states and curves, and no results yet.

    `on_point` is given each point of the curves as the model logs it: a `layer`, an `epoch` and its metrics.
    """
    curves: dict[tuple[int, int], dict[str, float]] = {}

    def log(layer: int, epoch: int, metrics: Mapping[str, float]) -> None:
        raise_if_interrupted()
        point = curves.setdefault((layer, epoch), {"layer": int(layer), "epoch": int(epoch)})
        point.update({name: float(value) for name, value in metrics.items()})
        if on_point:
            on_point(point)

    model = spec.make_model()
    model.fit(dataset, replace(training, log=log))
    raise_if_interrupted()
    run = Run.of(spec.make_model, dataset, model, training, encode)
    collapsed = [layer.number for layer in run.layers if len(layer.counts) == 1]
    if collapsed and not run.layers[0].name:  # layers with names were read, and not trained
        warn_of_collapse(collapsed[0])
    return replace(run, curves=list(curves.values()))


def _fit_with_companions(job: Job, spec: RunSpec, rows: data.HashedDataset, training: Training) -> None:
    """Train the job's and its companions' seeds at once, if the model can.

    That leaves finished checkpoints in each one's folder, which its own `fit` then only loads.
    """
    if not job.companions:
        return
    model = spec.make_model()
    if not isinstance(model, FitsTogether):
        return
    with ExitStack() as locks:
        trainings = [training]
        for companion, folder in job.companions:
            with suppress(RatexpError):  # its own job will report that
                locks.enter_context(folder.locked(patience=0))
                resume.claim(companion, folder)
                if not folder.is_trained:
                    resume.record_start(companion, spec, folder)
                    data.take_rows(folder, spec.load_data, job.sweep, rows)
                    folder.checkpoints.mkdir(exist_ok=True)
                    locks.enter_context(_recording_inputs(companion, folder))
                    seed = companion.config["seed"]
                    trainings.append(replace(training, seed=seed, checkpoints=folder.checkpoints))
        # One seed's divergence must not fail the others: each then continues alone, and meets its own error.
        with suppress(RatexpError):
            model.fit_together(rows.dataset, trainings)


@contextmanager
def _recording_a_bad_end(folder: RunFolder, mirroring: Mirroring) -> Iterator[None]:
    """Mark the run as killed or failed if the block raises. A failure is passed on as a RatexpError."""

    def record(status: Status, reason: str) -> None:
        with suppress(OSError, RatexpError):  # the disk may be full, or the folder damaged
            mark_ended(folder, status, reason)
        with suppress(OSError, RatexpError):
            mirroring.sync(files=status == "failed", status=status)

    try:
        yield
    except (KeyboardInterrupt, Interrupted):
        record("killed", "interrupted")
        raise
    except (Exception, SystemExit) as error:
        try:
            raise_if_interrupted()  # a library may have turned the signal into an error of its own
        except Interrupted:
            record("killed", "interrupted")
            raise
        reason = describe_and_log(error, folder)
        record("failed", reason)
        if isinstance(error, RatexpError):
            raise
        raise RatexpError(reason) from error
