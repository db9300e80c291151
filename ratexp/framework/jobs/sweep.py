"""A sweep's life in the user's own process: its lock, its launch, the recovery of its jobs and its end."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from ratexp.errors import InputError, Interrupted, MissingData, RatexpError, describe
from ratexp.framework.config.composer import Composer
from ratexp.framework.config.identity import digest, job_digest
from ratexp.framework.config.launching import Launcher, has_callbacks, launch_sweep, launcher_of
from ratexp.framework.config.overrides import key_of
from ratexp.framework.config.planning import Plan
from ratexp.framework.config.spec import Objective, TrackingOptions, section
from ratexp.framework.files import remove, short
from ratexp.framework.interrupts import raise_if_interrupted
from ratexp.framework.jobs.background import preparing, second_process
from ratexp.framework.jobs.data import check_source, propose_to_sweep, stored_loader
from ratexp.framework.jobs.finished import needing_nothing, repeat_edited_analyses
from ratexp.framework.jobs.growth import Started, add_launch, next_number, started_jobs
from ratexp.framework.jobs.job import DIED, mark_ended
from ratexp.framework.jobs.mirror import Mirroring, store_for
from ratexp.framework.jobs.resume import agree_on_code
from ratexp.framework.jobs.reuse import forget_rows
from ratexp.framework.jobs.summary import write_interim_page, write_summary
from ratexp.framework.jobs.worker import FIRST_JOB, REPEATED, Progress, Worker
from ratexp.framework.masking import masked_argument
from ratexp.framework.notices import tell
from ratexp.framework.plugins.declarations import traits_of
from ratexp.framework.store import RunFolder, SweepFolder
from ratexp.framework.store.code import TRAINED_BY, changed_code, changed_inputs, target_of
from ratexp.framework.store.manifest import Launch, Mirrored, RunManifest, Search, Status
from ratexp.framework.store.provenance import provenance_here
from ratexp.framework.store.run_folder import DATA
from ratexp.framework.store.sharing import counting_reuse
from ratexp.framework.text import counted
from ratexp.framework.tracking.address import MlflowStore

_NOT_RECORDED = ("tracking.", "hydra.sweep.dir")  # a rerun has its own
_POOL_DIED = (
    "A worker crashed or ran out of memory, which ended every running job. Continue with fewer workers."
)


@dataclass(frozen=True)
class SweepOutcome:
    """The store that mirrors the sweep, and why the command's own jobs are incomplete, if they are."""

    store: MlflowStore | None
    problem: str | None
    reused: Mapping[str, int]  # how often a job took over each kind of work


def run_sweep(composer: Composer, plan: Plan, sweep: SweepFolder) -> SweepOutcome:
    """Train those of the plan's jobs that the folder lacks, and summarise all that it has."""
    sweep.refuse_foreign_files()
    tracking = section(TrackingOptions, plan.first["tracking"], "tracking")
    store = store_for(sweep, tracking)
    launcher = launcher_of(composer, plan)
    wants_every_job = has_callbacks(composer, sweep=True)
    # Other launchers' workers fill the cores themselves, and a callback must find its job's upload done.
    can_overlap = launcher.kind == "serial" and not wants_every_job
    threads = (plan.first.get("trainer") or {}).get("threads") if can_overlap else 1
    with sweep.locked_in_turn(), second_process(threads):
        dropped = sweep.manifest.dropped if sweep.exists else {}
        launch, started = _claim(sweep, plan, composer.overrides)
        sweep.note_command(provenance_here())
        sweep.label(tracking.name, tracking.tags)
        asked = {number for place, number in enumerate(launch.numbers) if place not in plan.left_out}
        known = {number: started[number] for number in asked & started.keys() - dropped.keys()}
        passed_over = set() if wants_every_job else needing_nothing(known, store, sweep.manifest.tags)
        if launcher.is_automatic and passed_over:
            launcher = launcher_of(composer, plan, len(asked - passed_over))
        worker = _worker(launcher, plan, launch, started, asked - passed_over, sweep, store)
        mirrored = sweep.manifest.tracking
        mirroring = Mirroring(store, sweep)
        all_had_finished = bool(asked) and worker.progress.total == len(worker.progress.skipped)
        has_whole_page = all_had_finished and sweep.has_summary
        try:
            sweep.mark("running")
            side_by_side = f", {launcher.at_once} jobs at a time" if launcher.is_automatic else ""
            print(f"{launch.name}, in {short(sweep.path)}{side_by_side}", flush=True)
            # Jobs that join others may find their model trained, and then need none of its libraries.
            libraries = [] if started else traits_of(plan.first.get("model")).imports
            with preparing(launcher.pool(), partial(worker.prepare, libraries)):
                mirroring.begin()
            remove(worker.problems)
            if passed_over:
                print(f"{counted(len(passed_over), 'job')} had already finished.", flush=True)
            if not has_whole_page:
                write_interim_page(sweep, "running")

            with sweep.guarding_hydras_files(), counting_reuse(sweep.path) as reused:
                launch_problem = _launch(composer, plan, launcher, worker, started)
            forget_rows()
            _settle(sweep, store, "failed", DIED)
            _bring_back_repeated(sweep, worker)
            if plan.swept and started.keys() - asked:
                repeat_edited_analyses(sweep, asked, store)

            print("Comparing the jobs.", flush=True)
            unfinished, problem = write_summary(
                sweep, worker.reported_problems(), launch_problem, launcher.pool()
            )
            has_whole_page = True
            remove(worker.problems)
            mirroring.sync()
            if _has_new_parent(sweep, mirrored):
                for number in passed_over:
                    Mirroring(store, started[number][0]).sync()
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
    others = sweep.manifest.planned.keys() - launch.numbers  # another command's failures are not this one's
    problem = problem or ("Not every job finished." if unfinished - others else None)
    return SweepOutcome(store, problem, reused)


def _claim(sweep: SweepFolder, plan: Plan, overrides: Sequence[str]) -> tuple[Launch, Started]:
    """Begin the locked folder if it is new, and add this command. Returns that, and the jobs so far."""
    if not sweep.exists:
        sweep.create(plan.name, provenance_here())
    if sweep.manifest.sources:
        raise InputError(
            f"{short(sweep.path)} only sums up other folders. Train into one of them, or a new one."
        )
    _settle_data_and_code(sweep)
    if plan.direction:
        objective = section(Objective, plan.first["objective"], "objective")
        sweep.update(search=Search(metric=objective.metric, layer=objective.layer, direction=plan.direction))
    recorded = [masked_argument(text) for text in overrides if not key_of(text).startswith(_NOT_RECORDED)]
    started = started_jobs(sweep)
    launch = add_launch(sweep, plan, recorded, started)
    for prefix in (FIRST_JOB, REPEATED):
        sweep.forget_answers(prefix)
    return launch, started


def _has_new_parent(sweep: SweepFolder, before: Mirrored | None) -> bool:
    """Whether MLflow has made the sweep's run anew, as it does in a store that was emptied."""
    now = sweep.manifest.tracking
    return now is not None and before is not None and now.run_id not in (None, before.run_id)


def _bring_back_repeated(sweep: SweepFolder, worker: Worker) -> None:
    """Undo the drop of each job that this command turned out to ask for again, under another spelling."""
    dropped = sweep.manifest.dropped
    asked = dropped.keys() & set(map(int, sweep.answers(REPEATED)))
    sweep.update(dropped={number: tag for number, tag in dropped.items() if number not in asked})
    for number, folder in worker.known.values():
        if number in asked:
            Mirroring(worker.store, RunFolder(sweep.path / folder)).sync(files=False)


def _settle_data_and_code(sweep: SweepFolder) -> None:
    """Bind the jobs to come to the data and the code of those that have trained. Refuse any change.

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
    for run, manifest in _first_of_each(trained, lambda manifest: manifest.config["data"]):
        propose_to_sweep(sweep, run, manifest.config["data"], manifest.hashes)
    for run, manifest in _first_of_each(trained, _source_of):
        if DATA in manifest.checksums:
            with suppress(MissingData):  # or else an edited file would pass for the effect of a data option
                check_source(run, stored_loader(run))
    for run, manifest in _first_of_each(trained, lambda manifest: manifest.inputs or manifest.choices):
        for group in TRAINED_BY:
            options = manifest.config.get(group)
            if (recorded := run.inputs_of(group)) and (changes := changed_inputs(recorded, group)):
                raise changed_code(sweep.path, f"the {group} {target_of(options)}", changes)
            agree_on_code(sweep, [options])


def _source_of(manifest: RunManifest) -> dict[str, str]:
    """Those of a job's data options that can say where the data come from, which are the texts."""
    return {key: value for key, value in manifest.config["data"].items() if isinstance(value, str)}


def _first_of_each(
    jobs: Sequence[tuple[RunFolder, RunManifest]], trait: Callable[[RunManifest], object]
) -> Iterable[tuple[RunFolder, RunManifest]]:
    """Of the jobs that share a trait, the first."""
    return {digest(trait(manifest)): (run, manifest) for run, manifest in reversed(jobs)}.values()


def _launch(
    composer: Composer, plan: Plan, launcher: Launcher, worker: Worker, started: Started
) -> str | None:
    """Run the jobs. Returns what stopped the launcher or the sweeper, if anything did.

    joblib gives up all its workers when one dies, and a new pool goes on. An automatic launcher tries the
    lost jobs again, half as many at a time, so that only a job which dies alone has failed.
    """
    folders: dict[int, str | None] = {}
    for place in worker.places:
        number = worker.launch.numbers[place]
        new = str(number) if launcher.numbers_folders else None
        folders[place] = (
            started[number][0].path.relative_to(worker.sweep.path).as_posix() if number in started else new
        )
    launches = worker.sweep.manifest.launches
    prefix = f"search_{launches.index(worker.launch) + 1}/" if len(launches) > 1 and not plan.swept else ""
    while folders or not plan.swept:
        fewer = (launcher.at_once or 1) // 2 if launcher.is_automatic else 0
        try:
            launch_sweep(
                composer, plan, launcher, replace(worker, exits_on_low_memory=fewer > 0), folders, prefix
            )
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
            break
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


def _worker(
    launcher: Launcher,
    plan: Plan,
    launch: Launch,
    started: Started,
    due: Collection[int],
    sweep: SweepFolder,
    store: MlflowStore | None,
) -> Worker:
    """Return what the launcher calls for each job that is `due`. Those that run at once share the cores."""
    if launcher.core_share:
        os.environ.setdefault("OMP_NUM_THREADS", str(launcher.core_share))
    trains_seeds_together = launcher.kind == "serial" and launcher.numbers_folders and plan.swept
    places = [place for place, number in enumerate(launch.numbers) if number in due]
    if launcher.kind != "serial":
        places = plan.side_by_side(places)
    done = {number for number, (_, run) in started.items() if run.status == "finished"} | sweep.repeats
    known = {}
    for number, (folder, run) in sorted(started.items(), key=lambda each: each[0] in done):
        config = job_digest(run.config, run.sweep.swept if run.sweep else {})
        known[config] = number, folder.path.relative_to(sweep.path).as_posix()
    manifest = sweep.manifest
    return Worker(
        sweep,
        manifest.id,
        launch,
        places,
        next_number(sweep, started) if len(manifest.launches) > 1 else 0,
        known,
        Progress(
            len(places), frozenset(turn for turn, place in enumerate(places) if launch.numbers[place] in done)
        ),
        store,
        launcher.kind,
        launcher.core_share,
        plan.companions if trains_seeds_together else None,
        manifest.tags,
        plan.direction is not None,
    )
