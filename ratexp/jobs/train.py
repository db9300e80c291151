"""One run in its folder: data, training, states and analyses, each stored before the next begins."""

from __future__ import annotations

from contextlib import ExitStack, suppress
from dataclasses import replace

from threadpoolctl import threadpool_limits

from ratexp.config.spec import RunSpec
from ratexp.contracts import Dataset, FitsTogether, Run, Training
from ratexp.errors import Interrupted, MissingData, RatexpError
from ratexp.interrupts import raise_if_interrupted
from ratexp.jobs import steps
from ratexp.jobs.analyze import explained, keep_warnings, store_analyses
from ratexp.jobs.job import Job
from ratexp.jobs.mirroring import Mirroring
from ratexp.jobs.repair import mark_ended, repair_outputs, unlist_damaged
from ratexp.jobs.sameness import as_begun, claim, pin_data
from ratexp.notices import collected_warnings
from ratexp.report.run_page import write_run_page
from ratexp.store import RunFolder
from ratexp.store.manifest import Status


def train(job: Job, folder: RunFolder) -> bool:
    """Start or continue the job. Returns False if it had already finished."""
    folder.refuse_foreign_files()
    job = as_begun(job, folder)
    dataset, warned = None, []
    if not job.sweep and not folder.exists:
        # Bad input leaves no folder behind, except in a sweep, whose report needs the reason.
        with collected_warnings() as warned:
            dataset = steps.load_dataset(job.spec())
    with folder.locked():
        job = claim(job, folder)
        keep_warnings(folder, warned)
        mirror = Mirroring(job.store, folder)
        if folder.manifest.status == "finished":
            folder.verify()
            _check_data(job, folder)
            if not folder.damaged_results():
                repair_outputs(folder)
                mirror.sync()
                return False
        _run(job, folder, dataset, mirror)
    return True


def _run(job: Job, folder: RunFolder, dataset: Dataset | None, mirror: Mirroring) -> None:
    try:
        damaged = unlist_damaged(folder, job.spec().analyses) if folder.is_trained else {}
        folder.mark("running")
        mirror.begin()
        spec = job.spec()
        write_run_page(folder)  # what a kill without warning leaves
        with threadpool_limits(spec.trainer.threads or job.core_share):
            run = _trained_run(job, folder, spec, dataset, mirror)
            missing = {
                name: each for name, each in spec.analyses.items() if name not in folder.manifest.analyses
            }
            store_analyses(folder, run, missing | damaged)
        (folder.path / "error.log").unlink(missing_ok=True)
        write_run_page(folder, "finished")
        folder.mark("finished")
    except (KeyboardInterrupt, Interrupted):
        _end_badly(folder, mirror, "killed", "interrupted")
        raise
    except (Exception, SystemExit) as error:
        try:
            raise_if_interrupted()
        except Interrupted:
            _end_badly(folder, mirror, "killed", "interrupted")
            raise
        reason = explained(error, folder)
        _end_badly(folder, mirror, "failed", reason)
        if isinstance(error, RatexpError):
            raise
        raise RatexpError(reason) from error
    try:
        mirror.sync(wait=not job.sweep)  # the next job need not wait, and the sweep's own end will
    except Interrupted:
        mirror.sync(files=False)  # the run is whole: only its upload is left to continue
        raise


def _trained_run(
    job: Job, folder: RunFolder, spec: RunSpec, dataset: Dataset | None, mirror: Mirroring
) -> Run:
    """Train and store the run, unless the folder has it already."""
    training = steps.training_of(job, spec, folder.checkpoints)
    if folder.is_trained:
        _check_data(job, folder)
        return job.load(folder)
    with collected_warnings() as warned:
        dataset = dataset or steps.load_dataset(spec)
        pin_data(folder, dataset, job.sweep)
        folder.checkpoints.mkdir(exist_ok=True)
        _fit_with_companions(job, spec, dataset, training)
        run = steps.fit(spec, dataset, training, mirror.log_curve)
    keep_warnings(folder, warned)
    folder.write_trained(run)
    return replace(folder.load(), load_dataset=run.load_dataset).with_model_of(run)


def _fit_with_companions(job: Job, spec: RunSpec, dataset: Dataset, training: Training) -> None:
    """Leave finished checkpoints in each companion's folder. Its own job then only loads them."""
    if not job.companions or not isinstance(model := spec.make_model(), FitsTogether):
        return
    with ExitStack() as locks:
        trainings = [training]
        for companion, folder in job.companions:
            with suppress(RatexpError):  # its own job will report that
                locks.enter_context(folder.locked(patience=0))
                claim(companion, folder)
                if not folder.is_trained:
                    pin_data(folder, dataset, job.sweep)
                    folder.checkpoints.mkdir(exist_ok=True)
                    trainings.append(
                        replace(training, seed=companion.config["seed"], checkpoints=folder.checkpoints)
                    )
        # One seed's divergence must not fail the others: each then continues alone, and meets its own error.
        with suppress(RatexpError):
            model.fit_together(dataset, trainings)


def _check_data(job: Job, folder: RunFolder) -> None:
    """Read the data again, and raise if they have changed or can no longer be read."""
    with suppress(MissingData, FileNotFoundError):  # the folder has its own copy of a source that is gone
        pin_data(folder, steps.load_dataset(job.spec()), job.sweep)


def _end_badly(folder: RunFolder, mirror: Mirroring, status: Status, reason: str) -> None:
    """Record how the run ended, as far as a full disk or a damaged folder allows."""
    with suppress(OSError, RatexpError):
        mark_ended(folder, status, reason)
    with suppress(OSError, RatexpError):
        mirror.sync(files=status == "failed", status=status)
