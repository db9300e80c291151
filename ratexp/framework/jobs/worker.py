"""One job of a sweep, in whichever process the launcher chose."""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path

from joblib.externals.loky import process_executor

from ratexp.errors import describe
from ratexp.framework.config.identity import job_digest, own_values
from ratexp.framework.config.launching import LauncherKind
from ratexp.framework.config.overrides import job_name
from ratexp.framework.config.planning import PlannedJob, setting_of
from ratexp.framework.config.spec import Objective, UnknownObjective, section
from ratexp.framework.files import write_text
from ratexp.framework.interrupts import (
    cleaning_up_first,
    exit_with_parent,
    interruptible,
    raise_if_interrupted,
)
from ratexp.framework.jobs.background import import_ahead
from ratexp.framework.jobs.job import Job, objective_value
from ratexp.framework.jobs.train import train
from ratexp.framework.masking import masked_message
from ratexp.framework.notices import printed_warnings
from ratexp.framework.plugins.inputs import forget_read_files
from ratexp.framework.plugins.origin import Origin, adopt_origin, current_origin
from ratexp.framework.process import collect_between_jobs, collect_rarely, making_lasting_objects
from ratexp.framework.store import RunFolder, SweepFolder
from ratexp.framework.store.manifest import Launch, SweepPlace
from ratexp.framework.store.sweep_folder import REPEAT
from ratexp.framework.tracking.address import MlflowStore

FIRST_JOB = "job-"  # starts the question of which job trains the config whose digest follows
FIRST_SEED = "setting-"  # the same for a config less its seed
REPEATED = "repeated-"  # starts the note that another job has asked for the one whose number follows
_JOBS_FOR_AN_ESTIMATE = 4  # the first ones also pay for the imports
_LEAST_FREE_BYTES = 3e8
_MOST_GROWTH_BYTES = 2e9


@dataclass(frozen=True)
class Progress:
    """How far a sweep has come. Jobs start in turn, so each can tell from its own turn.

    `total` is 0 where the sweeper chooses its jobs as it goes. `skipped` had finished on an earlier try.
    """

    total: int
    skipped: frozenset[int] = frozenset()
    began: float = field(default_factory=time.time)

    def place(self, turn: int) -> str:
        """Return a job's place as it is printed, such as "[3/8]" for turn 2."""
        return f"[{turn + 1}/{self.total or '?'}]"

    def time_left(self, turn: int) -> str:
        """Return words to add when this job has finished, or none if there is no telling."""
        skipped_so_far = sum(each < turn for each in self.skipped)
        done = turn + 1 - skipped_so_far
        left = self.total - len(self.skipped) - done
        if done < _JOBS_FOR_AN_ESTIMATE or left <= 0:
            return ""
        seconds_per_job = (time.time() - self.began) / done
        minutes = seconds_per_job * left / 60
        if minutes < 1:
            return ", under a minute left"
        return f", about {minutes:.0f} min left" if minutes < 120 else f", about {minutes / 60:.1f} h left"


@dataclass(frozen=True)
class Worker:
    """Runs a sweep's jobs. It raises for no failure of a job, since that would end the sweep.

    A job's error is left in a file under `problems`, because its manifest may be damaged or another's.
    `companions` is `Plan.companions` where seeds may train together. `parent` is the sweep's process id.
    `tags` are the sweep's, and `is_search` says that a sweeper ranks the jobs.
    `given_up` holds the folders of jobs that died with their process, and are not started again.
    `exits_on_low_memory` is set where the sweep can go on with fewer workers.
    """

    sweep: SweepFolder
    sweep_id: str
    launch: Launch
    places: Sequence[int]  # for each turn, its job's place in the launch
    first_trial: int  # the number from which a search's new jobs count
    known: Mapping[str, tuple[int, str]]  # the number and folder of each job so far, by its config's digest
    progress: Progress
    store: MlflowStore | None
    launcher: LauncherKind
    core_share: int | None
    companions: Callable[[int, PlannedJob], Mapping[int, PlannedJob]] | None
    tags: Mapping[str, str]
    is_search: bool
    origin: Origin = field(default_factory=current_origin)
    parent: int = field(default_factory=os.getpid)
    given_up: frozenset[Path] = frozenset()
    exits_on_low_memory: bool = False

    @property
    def problems(self) -> Path:
        """The folder in which jobs leave notes for the sweep's own process."""
        return self.sweep.path / ".problems"

    def prepare(self, libraries: Sequence[str]) -> None:
        """Do a new worker process's slow imports before it has a job, with those of these libraries."""
        exit_with_parent(self.parent)
        # joblib replaces a worker that has grown by 300 MB since this call, as torch alone would make it.
        process_executor._MAX_MEMORY_LEAK_SIZE = _MOST_GROWTH_BYTES
        collect_rarely()
        with making_lasting_objects():
            import_ahead(self.store)
            for library in libraries:
                import_module(library)

    def __call__(self, turn: int, path: Path, resolve: Callable[[], PlannedJob]) -> float | None:
        """Run a job and return its objective. Optuna passes over None, while NaN would end its study."""
        if self.launcher == "joblib" and os.getpid() != self.parent:
            exit_with_parent(self.parent, _LEAST_FREE_BYTES if self.exits_on_low_memory else 0)
        folder = RunFolder(path)
        if folder.path in self.given_up or self.stopped():
            return None
        collect_rarely()
        collect_between_jobs()
        adopt_origin(self.origin)
        forget_read_files()
        title = self.progress.place(turn)
        number = self.launch.numbers[self.places[turn]] if self.places else self.first_trial + turn
        with self._signals():
            try:
                planned = resolve()
                job = (
                    self._with_companions(self.places[turn], planned)
                    if self.places
                    else self._job(number, planned)
                )
                title += f" {job.name}"
                first_number, first = self._first_with_config(number, planned, folder)
                if first.path != folder.path:
                    print(f"{title}: is the same as job {first_number}", flush=True)
                    self.sweep.set_once(f"{REPEATED}{first_number}", "")
                    return self._repeat(number, folder, job, first)
                if folder.exists and not self.places and (place := folder.manifest.sweep):
                    self.sweep.set_once(f"{REPEATED}{place.job}", "")  # the trial may have been dropped
                with printed_warnings(f"{job.name}: "):
                    is_new = train(job, folder)
                outcome = f"finished{self.progress.time_left(turn)}" if is_new else "had already finished"
                print(f"{title}: {outcome}", flush=True)
                return self._objective(job, folder)
            except (Exception, SystemExit) as error:
                raise_if_interrupted()
                problem = masked_message(describe(error))
                print(f"{title}: failed: {problem}", file=sys.stderr, flush=True)
                with suppress(OSError):
                    write_text(self.problems / f"{number}.txt", f"{folder.path}\n{problem}")
        return None

    def _first_with_config(
        self, number: int, planned: PlannedJob, folder: RunFolder
    ) -> tuple[int, RunFolder]:
        """Return the number and folder of the one job that trains this config: this job, or one before it."""
        if folder.exists:
            return number, folder
        digest = job_digest(planned.config, planned.swept)
        if digest in self.known:
            return self.known[digest][0], RunFolder(self.sweep.path / self.known[digest][1])
        answer = self.sweep.set_once(
            FIRST_JOB + digest, f"{number} {os.path.relpath(folder.path, self.sweep.path)}"
        )
        first_number, _, path = answer.partition(" ")
        return int(first_number), RunFolder(self.sweep.path / path)

    def _repeat(self, number: int, folder: RunFolder, job: Job, first: RunFolder) -> float | None:
        """Note that a job repeats the one in `first`, and return its objective if a sweeper needs it."""
        if self.places:
            self.sweep.set_once(f"{REPEAT}{number}", "")
        with suppress(OSError):
            folder.path.rmdir()  # Hydra made it
        if not self.is_search:
            return None
        with first.locked(patience=-1):  # it may still be at work
            is_finished = first.exists and first.manifest.status == "finished"
        return self._objective(job, first) if is_finished else None

    def _with_companions(self, place: int, planned: PlannedJob) -> Job:
        """Return a grid's job, with the jobs that are to train together with it and their folders."""
        others = self.companions(place, planned) if self.companions else {}
        companions = []
        for other_place in sorted(others.keys() & self.places):
            number, other = self.launch.numbers[other_place], others[other_place]
            folder = RunFolder(self.sweep.path / str(number))
            is_own_config = job_digest(other.config, other.swept) != job_digest(planned.config, planned.swept)
            if is_own_config and self._first_with_config(number, other, folder)[0] == number:
                companions.append(
                    (self._job(number, replace(other, swept=self.launch.swept[other_place])), folder)
                )
        job = self._job(self.launch.numbers[place], replace(planned, swept=self.launch.swept[place]))
        return replace(job, companions=companions)

    def _job(self, number: int, planned: PlannedJob) -> Job:
        """Return a planned config as a job of this sweep."""
        swept = own_values(planned.swept, planned.config)
        return Job(
            job_name(swept, number),
            planned.config,
            planned.choices,
            store=self.store,
            sweep=self.sweep,
            place=SweepPlace(
                id=self.sweep_id,
                job=number,
                swept=swept,
                launch=str(self.launch.fingerprint)[:12],
                is_later_seed=self._is_later_seed(number, planned),
            ),
            core_share=self.core_share,
            show_progress=self.launcher == "serial" and sys.stderr.isatty(),
            tags=self.tags,
        )

    def _is_later_seed(self, number: int, planned: PlannedJob) -> bool:
        """Whether an earlier job of this command or of another differs from this one in seed alone."""
        setting = setting_of(planned.swept)
        alike = (place for place in self.places if setting_of(self.launch.swept[place]) == setting)
        if (first := next(alike, None)) is not None and self.launch.numbers[first] != number:
            return True
        question = FIRST_SEED + job_digest({**planned.config, "seed": None}, planned.swept)
        return self.sweep.set_once(question, str(number)) != str(number)

    def stopped(self) -> str | None:
        """Return why no further job should start, or None."""
        note = self.problems / "stop.txt"
        return note.read_text(encoding="utf-8") if note.exists() else None

    def reported_problems(self) -> dict[str, str]:
        """Return each failed job's error, by its folder's path."""
        problems = {}
        for note in self.problems.glob("[0-9]*.txt"):
            folder, _, problem = note.read_text(encoding="utf-8").partition("\n")
            problems[folder] = problem
        return problems

    def _objective(self, job: Job, folder: RunFolder) -> float | None:
        """Return a finished job's objective. One that names no result stops the sweep."""
        objective = section(Objective, job.config["objective"], "objective")
        try:
            return objective_value(folder.results(), objective, self.sweep if self.is_search else None)
        except UnknownObjective as error:  # no other job will have it either
            write_text(self.problems / "stop.txt", str(error))
            return None

    def _signals(self) -> AbstractContextManager[None]:
        """Return the block in which a job runs, which lets it end in order on its launcher's signals."""
        if self.launcher in ("serial", "joblib"):
            return interruptible()
        if not self.launcher.startswith("submitit"):
            return cleaning_up_first()
        # submitit requeues the job when it gets this signal back. It ignores SIGTERM on purpose.
        preemption = getattr(signal, "SIG" + os.environ.get("SUBMITIT_PREEMPT_SIGNAL", "USR2"))
        return cleaning_up_first([signal.SIGINT, preemption])
