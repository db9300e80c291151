"""One job of a sweep, in whichever process the launcher chose."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ratexp.config.launching import LauncherKind
from ratexp.config.planning import PlannedJob, job_name
from ratexp.config.spec import Objective, UnknownObjective, section
from ratexp.errors import describe
from ratexp.files import write_text
from ratexp.interrupts import cleaning_up_first, exit_with_parent, interruptible, raise_if_interrupted
from ratexp.jobs.garbage import collect_between_jobs
from ratexp.jobs.job import Job
from ratexp.jobs.objective import objective_value
from ratexp.jobs.progress import Progress
from ratexp.jobs.train import train
from ratexp.notices import printed_warnings
from ratexp.store import RunFolder, SweepFolder
from ratexp.store.manifest import SweepPlace
from ratexp.tracking.address import MlflowStore


@dataclass(frozen=True)
class Worker:
    """Runs a sweep's jobs. It raises for no failure of a job, since that would end the sweep.

    A job's error is left in a file under `problems`, because its manifest may be damaged or another's.
    `given_up` holds the folders of jobs that died with their process, and are not started again.
    """

    sweep: SweepFolder
    sweep_id: str
    progress: Progress
    store: MlflowStore | None
    launcher: LauncherKind
    core_share: int | None
    companions: Callable[[int, PlannedJob], Mapping[int, PlannedJob]] | None
    parent: int = field(default_factory=os.getpid)
    given_up: frozenset[Path] = frozenset()

    @property
    def problems(self) -> Path:
        return self.sweep.path / ".problems"

    def __call__(self, number: int, path: Path, resolve: Callable[[], PlannedJob]) -> float | None:
        """Run a job and return its objective. Optuna passes over None, while NaN would end its study."""
        if self.launcher == "joblib" and os.getpid() != self.parent:
            exit_with_parent(self.parent)
        folder = RunFolder(path)
        if folder.path in self.given_up or self.stopped():
            return None
        collect_between_jobs()
        title = self.progress.place(number)
        with self._signals():
            try:
                job = self._with_companions(number, resolve())
                title += f" {job.name}"
                with printed_warnings(f"{job.name}: "):
                    is_new = train(job, folder)
                outcome = f"finished{self.progress.time_left(number)}" if is_new else "had already finished"
                print(f"{title}: {outcome}", flush=True)
                return self._objective(job, folder)
            except (Exception, SystemExit) as error:
                raise_if_interrupted()
                print(f"{title}: failed: {describe(error)}", file=sys.stderr, flush=True)
                with suppress(OSError):
                    write_text(self.problems / f"{number}.txt", f"{folder.path}\n{describe(error)}")
        return None

    def _with_companions(self, number: int, planned: PlannedJob) -> Job:
        others = self.companions(number, planned) if self.companions else {}
        companions = [
            (self._job(n, other), RunFolder(self.sweep.path / str(n))) for n, other in others.items()
        ]
        return replace(self._job(number, planned), companions=companions)

    def _job(self, number: int, planned: PlannedJob) -> Job:
        return Job(
            job_name(planned.swept, number),
            planned.config,
            planned.choices,
            store=self.store,
            sweep=self.sweep,
            place=SweepPlace(id=self.sweep_id, job=number, swept=dict(planned.swept)),
            core_share=self.core_share,
            show_progress=self.launcher == "serial" and sys.stderr.isatty(),
        )

    def stopped(self) -> str | None:
        """Why no further job should start."""
        note = self.problems / "stop.txt"
        return note.read_text(encoding="utf-8") if note.exists() else None

    def reported_problems(self) -> dict[str, str]:
        """Each failed job's error, by its folder."""
        notes = [file.read_text(encoding="utf-8") for file in self.problems.glob("[0-9]*.txt")]
        return {folder: problem for folder, _, problem in (note.partition("\n") for note in notes)}

    def _objective(self, job: Job, folder: RunFolder) -> float | None:
        try:
            return objective_value(folder, section(Objective, job.config["objective"], "objective"))
        except UnknownObjective as error:  # no other job will have it either
            write_text(self.problems / "stop.txt", str(error))
            return None

    def _signals(self) -> AbstractContextManager[None]:
        if self.launcher in ("serial", "joblib"):
            return interruptible()
        if not self.launcher.startswith("submitit"):
            return cleaning_up_first()
        # submitit requeues the job when it gets this signal back. It ignores SIGTERM on purpose.
        preemption = getattr(signal, "SIG" + os.environ.get("SUBMITIT_PREEMPT_SIGNAL", "USR2"))
        return cleaning_up_first([signal.SIGINT, preemption])
