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
from ratexp.cli.planning import job_name, swept_values
from ratexp.errors import Interrupted, RatexpError, describe
from ratexp.files import write_text
from ratexp.jobs.interrupts import exit_with_parent, interruptible
from ratexp.jobs.objective import objective_value
from ratexp.jobs.recipe import Objective, section
from ratexp.jobs.train import Job, train
from ratexp.store import RunFolder
from ratexp.tracking.connection import Store

Launcher = Literal["serial", "joblib", "remote"]


@dataclass(frozen=True)
class Worker:
    """Hydra's task function. It raises for no failure of a job, since that would end the sweep.

    A job's error is left in a file under `problems`, because its manifest may be damaged or another's.
    """

    sweep_id: str
    keys: Sequence[str]
    total: int
    store: Store | None
    launcher: Launcher
    core_share: int | None
    problems: Path
    working_folder: Path = field(default_factory=Path.cwd)
    parent: int = field(default_factory=os.getpid)
    companions: Mapping[int, Sequence[Job]] = field(default_factory=dict)
    given_up: frozenset[Path] = frozenset()

    def __call__(self, config: DictConfig) -> float | None:
        """The objective. Optuna passes over a trial that returns None, while NaN would end its study."""
        if self.launcher == "joblib" and os.getpid() != self.parent:
            exit_with_parent(self.parent)
        hydra = HydraConfig.get()
        number, swept = int(hydra.job.num), swept_values(hydra.overrides.task, self.keys)
        folder = RunFolder(hydra.runtime.output_dir)
        if folder.path in self.given_up:
            return None
        name = job_name(swept, number)
        progress = f"[{number + 1}/{self.total}]" if self.total else f"[{number + 1}]"
        try:
            with interruptible(), chdir(self.working_folder):
                choices = {
                    group: str(hydra.runtime.choices.get(group)) for group in ("data", "model", "experiment")
                }
                job = self.job(folder, number, swept, plain_config(config), choices)
                is_new = train(replace(job, companions=self.companions.get(number, ())))
                print(f"{progress} {name}: {'finished' if is_new else 'had already finished'}", flush=True)
                return objective_value(folder, section(Objective, job.config["objective"], "objective"))
        except Interrupted:
            if self.launcher != "remote":
                raise
        except (Exception, SystemExit) as error:
            print(f"{progress} {name}: failed: {describe(error)}", file=sys.stderr, flush=True)
            with suppress(OSError, RatexpError):
                write_text(self.problems / f"{number}.txt", f"{folder.path}\n{describe(error)}")
        return None

    def job(
        self,
        folder: RunFolder,
        number: int,
        swept: Mapping[str, str],
        config: Mapping,
        choices: Mapping[str, str],
    ) -> Job:
        place = {"id": self.sweep_id, "job": number, "swept": swept}
        show_progress = self.launcher == "serial" and sys.stderr.isatty()
        return Job(
            folder,
            job_name(swept, number),
            config,
            choices,
            self.store,
            place,
            self.core_share,
            show_progress,
        )

    def reported_problems(self) -> dict[str, str]:
        notes = (
            file.read_text(encoding="utf-8").partition("\n") for file in self.problems.glob("[0-9]*.txt")
        )
        return {folder: problem for folder, _, problem in notes}
