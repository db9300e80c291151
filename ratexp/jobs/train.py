"""One job: data, training, states and analyses, each stored before the next begins."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any

from threadpoolctl import threadpool_limits

from ratexp.contracts import Dataset, Model, Training, encode_layers
from ratexp.errors import InputError, Interrupted, RatexpError
from ratexp.interrupts import raise_if_interrupted
from ratexp.jobs.analyze import explained, keep_warnings, run_analyses
from ratexp.jobs.mirroring import short, sync
from ratexp.jobs.notices import notices, warn
from ratexp.jobs.recipe import Recipe, identity
from ratexp.store import RunFolder
from ratexp.store.run_folder import CORE
from ratexp.tracking.connection import MlflowStore
from ratexp.tracking.mirror import Mirror


@dataclass(frozen=True)
class Job:
    """`sweep` is the job's place in its sweep. `companions` differ in seed alone, and train with it."""

    folder: RunFolder
    name: str
    config: Mapping[str, Any]
    choices: Mapping[str, str]
    store: MlflowStore | None
    sweep: Mapping[str, Any] | None = None
    core_share: int | None = None
    show_progress: bool = True
    companions: Sequence[Job] = ()


def train(job: Job) -> bool:
    """Start or continue the job. Returns False if it had already finished."""
    folder = job.folder
    folder.refuse_foreign_files()
    _refuse_other_config(job)
    with notices(lambda text: warn(f"{job.name}: {text}" if job.sweep else text)) as warned:
        # Bad input leaves no folder behind, except in a sweep, whose report needs the reason.
        dataset = None if job.sweep or folder.exists else _dataset(Recipe.of(job.config))
        with folder.locked():
            _claim(job)
            mirror = Mirror(job.store, folder)
            if folder.manifest["status"] == "finished":
                _check_finished(job)
                if not _lacks_outputs(job):
                    sync(mirror)
                    return False
            _run(job, dataset, mirror, warned)
    return True


def _run(job: Job, dataset: Dataset | None, mirror: Mirror, warned: list[str]) -> None:
    folder = job.folder
    try:
        folder.mark("running")
        sync(mirror, files=False)
        recipe = Recipe.of(job.config)
        with threadpool_limits(recipe.trainer.threads or job.core_share):
            if folder.is_trained:
                folder.forget_damaged([CORE, *recipe.analyses])
                run = folder.load()
            else:
                dataset = dataset or _dataset(recipe)
                model = _fit(job, recipe, dataset, mirror, warned)
                run = replace(folder.load(), load_dataset=lambda: dataset, load_model=lambda: model)
            done = folder.manifest["analyses"]
            run_analyses(folder, run, {n: a for n, a in recipe.analyses.items() if n not in done}, warned)
        (folder.path / "error.log").unlink(missing_ok=True)
        folder.mark("finished")
    except (Exception, SystemExit, Interrupted) as error:
        try:
            raise_if_interrupted()
        except Interrupted:
            _end_badly(mirror, "killed", "interrupted")
            raise
        reason = explained(error, folder)
        _end_badly(mirror, "failed", reason)
        raise RatexpError(reason) from error
    try:
        sync(mirror)
    except Interrupted:
        mirror.sync(files=False)  # the run is whole: only its upload is left to continue
        raise


def _fit(job: Job, recipe: Recipe, dataset: Dataset, mirror: Mirror, warned: list[str]) -> Model:
    _pin_data(job.folder, dataset)
    curves: dict[tuple[int, int], dict[str, float]] = {}

    def log(layer: int, epoch: int, metrics: Mapping[str, float]) -> None:
        raise_if_interrupted()
        point = curves.setdefault((layer, epoch), {"layer": int(layer), "epoch": int(epoch)})
        point.update({name: float(value) for name, value in metrics.items()})
        mirror.log_curve(point)

    options = recipe.trainer
    training = Training(
        recipe.seed,
        job.folder.checkpoints,
        log,
        options.accelerator,
        options.engine,
        options.threads or job.core_share,
        options.progress and job.show_progress,
    )
    job.folder.checkpoints.mkdir(exist_ok=True)
    if job.companions:
        _fit_with_companions(job, recipe, dataset, training)
    model = recipe.make_model()
    model.fit(dataset, training)
    raise_if_interrupted()
    layers = encode_layers(model, dataset)
    keep_warnings(job.folder, warned)
    job.folder.write_trained(dataset, model, layers, list(curves.values()))
    return model


def _fit_with_companions(job: Job, recipe: Recipe, dataset: Dataset, training: Training) -> None:
    """Leave finished checkpoints in each companion's folder. Its own job then only loads them."""
    fit_together = getattr(recipe.make_model(), "fit_together", None)
    if fit_together is None:
        return
    with ExitStack() as locks:
        trainings = [training]
        for companion in job.companions:
            with suppress(RatexpError):  # its own job will report that
                locks.enter_context(companion.folder.locked(patience=0))
                _claim(companion)
                if not companion.folder.is_trained:
                    _pin_data(companion.folder, dataset)
                    companion.folder.checkpoints.mkdir(exist_ok=True)
                    place = {"seed": companion.config["seed"], "checkpoints": companion.folder.checkpoints}
                    trainings.append(replace(training, log=Training().log, **place))
        # One seed's divergence must not fail the others: each then continues alone, and meets its own error.
        with suppress(RatexpError):
            fit_together(dataset, trainings)


def _dataset(recipe: Recipe) -> Dataset:
    dataset = recipe.load_data()
    if not isinstance(dataset, Dataset):
        raise InputError(
            f"The data component returned {type(dataset).__name__}. It must return a ratexp.Dataset."
        )
    return dataset


def _claim(job: Job) -> None:
    if job.folder.exists:
        _refuse_other_config(job)
    else:
        config = {key: value for key, value in job.config.items() if key != "tracking"}  # may hold a password
        job.folder.create(job.name, config, job.choices, job.sweep)


def _refuse_other_config(job: Job) -> None:
    if not job.folder.exists:
        return
    before, now = identity(job.folder.manifest["config"]), identity(job.config)
    if changed := [key for key in before | now if before.get(key) != now.get(key)]:
        key = changed[0]
        only_analyses = all(name.startswith("analysis") for name in changed)
        raise InputError(
            f"{short(job.folder.path)} holds a run with a different config: "
            f"{key} was {before.get(key, 'unset')} and is now {now.get(key, 'unset')}. "
            + ("Add analyses with the analyze command." if only_analyses else "Choose a new folder.")
        )


def _pin_data(folder: RunFolder, dataset: Dataset) -> None:
    digest = dataset.digest()
    if folder.manifest["data_hash"] is None:
        folder.update(data_hash=digest)
    elif folder.manifest["data_hash"] != digest:
        raise InputError(
            f"The data have changed since {short(folder.path)} was started. Choose a new folder."
        )


def _check_finished(job: Job) -> None:
    """Skipping a job vouches for its results."""
    job.folder.verify()
    try:
        dataset = _dataset(Recipe.of(job.config))
    except (RatexpError, OSError):
        return  # the source is gone, and the folder has its own copy
    _pin_data(job.folder, dataset)


def _lacks_outputs(job: Job) -> bool:
    """Whether a result or the report is damaged or gone. Such a result is unlisted, to be made again."""
    forgot = job.folder.forget_damaged([CORE, *(job.config.get("analysis") or ())])
    return forgot or not (job.folder.path / "report.html").exists()


def _end_badly(mirror: Mirror, status: str, reason: str) -> None:
    """As far as a full disk or a damaged folder allows."""
    with suppress(OSError, RatexpError):
        mirror.folder.mark(status, reason)
    with suppress(OSError, RatexpError):
        mirror.sync(files=status == "failed", status=status)
