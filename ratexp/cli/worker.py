"""One job of a sweep, in whichever process the launcher chose."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import chdir, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from ratexp.cli.composer import plain_config
from ratexp.cli.planning import PlannedJob, choices_of, job_name, swept_values, without_foreign_keys
from ratexp.errors import Interrupted, describe
from ratexp.files import write_text
from ratexp.interrupts import exit_with_parent, interruptible
from ratexp.jobs.objective import UnknownObjective, objective_value
from ratexp.jobs.recipe import Objective, section
from ratexp.jobs.train import Job, train
from ratexp.store import RunFolder, SweepFolder
from ratexp.tracking.connection import MlflowStore

Launcher = Literal["serial", "joblib", "remote"]


@dataclass(frozen=True)
class Worker:
    """Hydra's task function. It raises for no failure of a job, since that would end the sweep.

    A job's error is left in a file under `problems`, because its manifest may be damaged or another's.
    """

    sweep: SweepFolder
    keys: Sequence[str]
    optional_keys: Sequence[str]
    total: int
    store: MlflowStore | None
    launcher: Launcher
    core_share: int | None
    working_folder: Path = field(default_factory=Path.cwd)
    parent: int = field(default_factory=os.getpid)
    companions: Mapping[int, Sequence[Job]] = field(default_factory=dict)
    given_up: frozenset[Path] = frozenset()

    @property
    def problems(self) -> Path:
        return self.sweep.path / ".problems"

    def __call__(self, config: DictConfig) -> float | None:
        """The objective. Optuna passes over a trial that returns None, while NaN would end its study."""
        if self.launcher == "joblib" and os.getpid() != self.parent:
            exit_with_parent(self.parent)
        hydra = HydraConfig.get()
        number, swept = int(hydra.job.num), swept_values(hydra.overrides.task, self.keys)
        folder = RunFolder(hydra.runtime.output_dir)
        if folder.path in self.given_up or self.stopped():
            return None
        title = f"[{number + 1}/{self.total or '?'}] {job_name(swept, number)}"
        try:
            with interruptible(), chdir(self.working_folder):
                plain = without_foreign_keys(plain_config(config), self.optional_keys)
                job = self.job(folder, number, PlannedJob(swept, plain, choices_of(hydra)))
                is_new = train(replace(job, companions=self.companions.get(number, ())))
                print(f"{title}: {'finished' if is_new else 'had already finished'}", flush=True)
                return objective_value(folder, section(Objective, plain["objective"], "objective"))
        except Interrupted:
            if self.launcher != "remote":
                raise
        except UnknownObjective as error:
            write_text(self.problems / "stop.txt", str(error))
        except (Exception, SystemExit) as error:
            print(f"{title}: failed: {describe(error)}", file=sys.stderr, flush=True)
            with suppress(OSError):
                write_text(self.problems / f"{number}.txt", f"{folder.path}\n{describe(error)}")
        return None

    def job(self, folder: RunFolder, number: int, planned: PlannedJob) -> Job:
        return Job(
            folder,
            job_name(planned.swept, number),
            planned.config,
            planned.choices,
            self.store,
            sweep={"id": self.sweep.manifest["id"], "job": number, "swept": planned.swept},
            core_share=self.core_share,
            show_progress=self.launcher == "serial" and sys.stderr.isatty(),
        )

    def stopped(self) -> str | None:
        """Why no further job should start."""
        note = self.problems / "stop.txt"
        return note.read_text(encoding="utf-8") if note.exists() else None

    def reported_problems(self) -> dict[str, str]:
        notes = [file.read_text(encoding="utf-8") for file in self.problems.glob("[0-9]*.txt")]
        return {folder: problem for folder, _, problem in (note.partition("\n") for note in notes)}
