"""A sweep's life in the user's own process: its lock, its launch, the recovery of its jobs and its end."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import dataclass, replace

import pandas as pd

from ratexp.errors import InputError, Interrupted, RatexpError, describe
from ratexp.framework.config.composer import Composer
from ratexp.framework.config.launching import Launcher, has_callbacks, launch_sweep, launcher_of
from ratexp.framework.config.overrides import key_of
from ratexp.framework.config.planning import Plan
from ratexp.framework.config.spec import Objective, TrackingOptions, section
from ratexp.framework.files import remove, short
from ratexp.framework.interrupts import raise_if_interrupted
from ratexp.framework.jobs.background import second_process
from ratexp.framework.jobs.data import propose_to_sweep
from ratexp.framework.jobs.job import DIED, mark_ended
from ratexp.framework.jobs.mirror import Mirroring, store_for
from ratexp.framework.jobs.resume import agree_on_code, changes_since
from ratexp.framework.jobs.summary import summarise, write_interim_page
from ratexp.framework.jobs.worker import Progress, Worker
from ratexp.framework.masking import masked_argument
from ratexp.framework.notices import tell
from ratexp.framework.store import RunFolder, SweepFolder
from ratexp.framework.store.code import TRAINED_BY, changed_code, changed_inputs, target_of
from ratexp.framework.store.manifest import Search, Status
from ratexp.framework.store.provenance import provenance_here
from ratexp.framework.store.run_folder import DATA
from ratexp.framework.tracking.address import MlflowStore

_NOT_RECORDED = ("tracking.", "hydra.sweep.dir")  # a rerun has its own
_POOL_DIED = (
    "A worker crashed or ran out of memory, which ended every running job. Continue with fewer workers."
)


@dataclass(frozen=True)
class SweepOutcome:
    """The summary's tables, the store that mirrors them, and why the sweep is incomplete, if it is."""

    tables: dict[str, pd.DataFrame]
    store: MlflowStore | None
    problem: str | None


def run_sweep(composer: Composer, plan: Plan, sweep: SweepFolder) -> SweepOutcome:
    """Start or continue the sweep, and summarise whichever jobs finish."""
    sweep.refuse_foreign_files()
    tracking = section(TrackingOptions, plan.first["tracking"], "tracking")
    store = store_for(sweep, tracking)
    launcher = launcher_of(composer, plan)
    # Other launchers' workers fill the cores themselves, and a callback must find its job's upload done.
    can_overlap = launcher.kind == "serial" and not has_callbacks(composer, sweep=True)
    threads = (plan.first.get("trainer") or {}).get("threads") if can_overlap else 1
    with sweep.locked(), second_process(threads):
        _claim(sweep, plan, composer.overrides)
        _settle_data_and_code(sweep)
        sweep.note_command(provenance_here())
        sweep.label(tracking.name, tracking.tags)
        worker = _worker(launcher, plan, sweep, store)
        mirroring = Mirroring(store, sweep)
        all_had_finished = 0 < worker.progress.total == len(worker.progress.skipped)
        has_whole_page = all_had_finished and sweep.has_summary
        try:
            sweep.mark("running")
            mirroring.begin()
            remove(worker.problems)
            side_by_side = f", {launcher.at_once} jobs at a time" if launcher.is_automatic else ""
            print(f"{sweep.manifest.name}, in {short(sweep.path)}{side_by_side}", flush=True)
            if not has_whole_page:
                write_interim_page(sweep, "running")

            with sweep.guarding_hydras_files():
                launch_problem = _launch(composer, plan, launcher, worker)
            _settle(sweep, store, "failed", DIED)

            print("Comparing the jobs.", flush=True)
            tables = summarise(sweep, worker.reported_problems(), launch_problem)
            has_whole_page = True
            remove(worker.problems)
            complete = bool((tables["jobs"]["outcome"] == "finished").all()) and not launch_problem
            sweep.mark("finished" if complete else "failed", launch_problem)
            mirroring.sync()
        except (Exception, Interrupted) as error:
            status: Status = "killed" if isinstance(error, Interrupted) else "failed"
            reason = None if status == "killed" else describe(error)
            with suppress(OSError, RatexpError):  # the disk may be full, or the folder damaged
                _settle(sweep, store, status, "interrupted")
                sweep.mark(status, reason)
                if not has_whole_page:
                    write_interim_page(sweep, status, reason)
            mirroring.sync(files=False, status=status)
            raise
    return SweepOutcome(tables, store, None if complete else launch_problem or "Not every job finished.")


def _claim(sweep: SweepFolder, plan: Plan, overrides: Sequence[str]) -> None:
    """Begin the locked folder if it is new, and refuse one that holds another sweep."""
    recorded = [masked_argument(text) for text in overrides if not key_of(text).startswith(_NOT_RECORDED)]
    search = None
    if plan.direction:
        objective = section(Objective, plan.first["objective"], "objective")
        search = Search(metric=objective.metric, layer=objective.layer, direction=plan.direction)
    fields = {"overrides": recorded, "fingerprint": plan.fingerprint, "search": search}
    if not sweep.exists:
        sweep.create(plan.name, provenance_here(), swept=plan.name, planned=list(plan.swept), **fields)
    elif _is_same_sweep(sweep, plan):
        sweep.update(**fields)  # an accepted change becomes the sweep's config
    else:
        raise InputError(
            f"{short(sweep.path)} holds a sweep with a different config ({sweep.manifest.swept}). "
            "Repeat its command, or choose a new folder."
        )


def _is_same_sweep(sweep: SweepFolder, plan: Plan) -> bool:
    """Whether the plan continues the stored sweep.

    Equal fingerprints settle it. They also differ when a release adds a key, so otherwise the configs of the
    jobs that have started decide.
    """
    manifest = sweep.manifest
    if manifest.fingerprint == plan.fingerprint:
        return True
    is_unknown = manifest.fingerprint is None
    if manifest.planned != plan.swept or not (plan.swept or is_unknown):
        return False
    started = [run.manifest for run in sweep.runs()]
    for run in started:
        changed = changes_since(run, plan.job(run.sweep.job).config if run.sweep else plan.first)
        sampled = () if plan.swept else plan.keys
        if any(key not in sampled and key.partition(".")[0] not in sampled for key in changed):
            return False
    return manifest.swept == plan.name and (bool(started) or is_unknown)


def _settle_data_and_code(sweep: SweepFolder) -> None:
    """Bind the jobs to come to the data and the code of those that have trained. Refuse changed code.

    What only failed before any training binds nobody, so a plugin or a file can be mended.
    """
    sweep.forget_answers("data-")
    sweep.forget_answers("code-")
    trained = []
    for run in sweep.runs():
        with suppress(RatexpError):  # the summary reports a damaged one
            if run.has_training:
                trained.append((run, run.manifest))
    trained.sort(key=lambda each: DATA not in each[1].checksums)  # those first that can hand on their rows
    for run, manifest in trained:
        propose_to_sweep(sweep, run, manifest.config["data"], manifest.hashes)
        for group in TRAINED_BY:
            options = manifest.config.get(group)
            if (recorded := run.inputs_of(group)) and (changes := changed_inputs(recorded, group)):
                raise changed_code(sweep.path, f"the {group} {target_of(options)}", changes)
            agree_on_code(sweep, [options])


def _launch(composer: Composer, plan: Plan, launcher: Launcher, worker: Worker) -> str | None:
    """Run the jobs. Returns what stopped the launcher or the sweeper, if anything did.

    joblib gives up all its workers when one dies, and a new pool goes on. An automatic launcher tries the
    lost jobs again, half as many at a time, so that only a job which dies alone has failed.
    """
    while True:
        fewer = (launcher.at_once or 1) // 2 if launcher.is_automatic else 0
        try:
            launch_sweep(composer, plan, launcher, replace(worker, exits_on_low_memory=fewer > 0))
        except Exception as error:
            raise_if_interrupted()
            if worker.stopped():
                return worker.stopped()
            pool_died = isinstance(error, BrokenExecutor)
            reason = _POOL_DIED if pool_died and not launcher.is_automatic else DIED
            lost = _settle(worker.sweep, worker.store, "failed", reason)
            if pool_died and fewer:
                tell(f"A worker crashed or ran out of memory. The sweep goes on, {fewer} at a time.")
                launcher = replace(launcher, at_once=fewer)
                remove(worker.problems)
            elif pool_died and lost:
                worker = replace(worker, given_up=worker.given_up | {run.path for run in lost})
            else:
                first_line = describe(error).splitlines()[0]
                return f"The sweep stopped early: {first_line.rstrip('.')}."
        else:
            raise_if_interrupted()
            return worker.stopped()


def _settle(sweep: SweepFolder, store: MlflowStore | None, status: Status, reason: str) -> list[RunFolder]:
    """Give this status to the jobs that claim to be running but whose process is gone, and return them."""
    settled = []
    for run in sweep.runs():
        # A locked job is truly running, and the summary reports a damaged one.
        with suppress(RatexpError, OSError):
            if run.manifest.status == "running":
                with run.locked(patience=1):
                    if run.manifest.status == "running":
                        mark_ended(run, status, reason)
                        settled.append(run)
            if run in settled or run.manifest.status == "killed":
                Mirroring(store, run).sync(files=False)
    return settled


def _worker(launcher: Launcher, plan: Plan, sweep: SweepFolder, store: MlflowStore | None) -> Worker:
    """Return what the launcher calls for each job. Jobs that run at once on this machine share its cores."""
    if launcher.core_share:
        os.environ.setdefault("OMP_NUM_THREADS", str(launcher.core_share))
    trains_seeds_together = launcher.kind == "serial" and launcher.numbers_folders and plan.swept
    companions = plan.companions if trains_seeds_together else None
    progress = Progress(len(plan.swept), frozenset(_finished_jobs(sweep)) | sweep.repeats)
    manifest = sweep.manifest
    return Worker(
        sweep,
        manifest.id,
        progress,
        store,
        launcher.kind,
        launcher.core_share,
        companions,
        manifest.tags,
        manifest.search is not None,
    )


def _finished_jobs(sweep: SweepFolder) -> Iterator[int]:
    """Yield the number of each job that has finished."""
    for run in sweep.runs():
        with suppress(RatexpError):  # the summary reports a damaged one
            manifest = run.manifest
            if manifest.status == "finished" and manifest.sweep:
                yield manifest.sweep.job
