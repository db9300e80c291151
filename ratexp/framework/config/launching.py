"""Handing runs and sweeps to Hydra, so that its launchers, sweepers and callbacks apply."""

from __future__ import annotations

import io
import logging
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, chdir, redirect_stderr
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, TypeVar

from hydra.core.hydra_config import HydraConfig
from joblib import Parallel, cpu_count, effective_n_jobs
from omegaconf import DictConfig, OmegaConf

from ratexp.errors import InputError
from ratexp.framework.config.composer import Composer, choices_of, output_folder, plain_config
from ratexp.framework.config.hydra_private import launching_only
from ratexp.framework.config.overrides import key_of, quoted, swept_values, without
from ratexp.framework.config.planning import Plan, PlannedJob, plan_sweep, without_foreign_keys
from ratexp.framework.plugins.declarations import traits_of
from ratexp.framework.process import free_memory

T = TypeVar("T")
LauncherKind = Literal["serial", "joblib", "submitit_local", "submitit_slurm", "other"]
Task = Callable[[int, Path, Callable[[], PlannedJob]], float | None]
"""Runs one job, given its turn, its folder and a function that resolves its config."""

_KINDS: dict[str, LauncherKind] = {
    "BasicLauncher": "serial",
    "JoblibLauncher": "joblib",
    "LocalLauncher": "submitit_local",
    "SlurmLauncher": "submitit_slurm",
}
_SUBDIR = "hydra.sweep.subdir"
_REQUEUES_AFTER_TIMEOUT = 20  # Hydra's default is none, but a ratexp job continues from its last epoch
_BYTES_FOR_A_WORKER = 1.5e9  # torch, Lightning and MLflow, with 60,000 small pictures
# These two are measured in the time that a worker takes for a quick job.
_JOB_WITHOUT_WORKERS = 0.7  # there the second process takes over its figures and its upload
_START_OF_WORKERS = 1.9


@dataclass(frozen=True)
class Launcher:
    """How a sweep's jobs will be run.

    `at_once` counts those that share this machine's cores, if any do. `is_automatic` says that the user
    named no launcher, and joblib's was chosen to fill the cores.
    """

    kind: LauncherKind
    at_once: int | None
    numbers_folders: bool
    is_automatic: bool = False

    @property
    def core_share(self) -> int | None:
        """The cores for each job, if it shares the machine with others."""
        return max(1, cpu_count() // self.at_once) if self.at_once else None

    def overrides(self) -> list[str]:
        """Return what Hydra must be told of an automatic launcher."""
        if not (self.is_automatic and self.at_once):
            return []
        workers = max(2, self.at_once)  # with one, joblib would run the jobs in this process
        handed_out = 1 if self.at_once == 1 else 2 * workers  # so that no worker waits for its next job
        settings = {"n_jobs": workers, "pre_dispatch": handed_out, "batch_size": 1}
        return ["hydra/launcher=joblib", *(f"hydra.launcher.{key}={n}" for key, n in settings.items())]

    def pool(self) -> Parallel | None:
        """Return the workers of an automatic launcher, for calls before or after its jobs.

        joblib keeps them from one call to the next while the options are the same, and these are Hydra's.
        """
        if not self.is_automatic:
            return None
        return Parallel(self.at_once, backend="loky", max_nbytes=None, return_as="generator")


def folder_key(sweep: bool) -> str:
    return "hydra.sweep.dir" if sweep else "hydra.run.dir"


def fix_folder(composer: Composer, sweep: bool) -> Path:
    """Return the output folder, and hold Hydra to it, since the default is named after the clock."""
    folder = output_folder(composer.compose(composer.overrides, sweep), sweep)
    key = folder_key(sweep)
    composer.overrides = [*without(composer.overrides, key), quoted(key, folder.resolve())]
    return folder


def plan_in_folder(composer: Composer) -> tuple[Plan, Path]:
    """Check a sweep's overrides, and return its plan and its folder."""
    refuse_ignored_overrides(composer, sweep=True)
    return plan_sweep(composer), fix_folder(composer, sweep=True)


def refuse_ignored_overrides(composer: Composer, sweep: bool) -> None:
    """Refuse the keys that Hydra would pass over without a word."""
    for key in composer.typed_keys:
        if sweep and key == "hydra.run.dir":
            raise InputError("A sweep's folder is set with hydra.sweep.dir, not hydra.run.dir.")
        if not sweep and key.startswith(("hydra/launcher", "hydra/sweeper", "hydra.sweep", "hydra.launcher")):
            raise InputError(f"{key} applies to sweeps only. Add -m.")


def has_callbacks(composer: Composer, sweep: bool) -> bool:
    return bool(composer.compose(composer.overrides, sweep).hydra.callbacks)


def launch_run(composer: Composer, task: Callable[[], T]) -> T:
    """Call `task` as Hydra's one job. Relative paths keep their meaning under hydra.job.chdir."""
    working_folder = Path.cwd()
    after_the_job = io.StringIO()

    def job(config: DictConfig) -> T:
        try:
            with chdir(working_folder):
                return task()
        finally:
            redirection.enter_context(redirect_stderr(after_the_job))

    try:
        with ExitStack() as redirection:
            return composer.hydra.run(composer.config_name, job, composer.overrides).return_value
    finally:  # Hydra's own line for a failure lists every override, passwords included
        sys.stderr.write(re.sub("Error executing job with overrides: .*\n", "", after_the_job.getvalue()))


def launcher_of(composer: Composer, plan: Plan, due: int | None = None) -> Launcher:
    """Return the launcher that the user chose. With no choice, jobs run side by side where that helps.

    `due` counts the jobs that are left to do, if that is known.
    """
    hydra = composer.compose(composer.overrides, sweep=True).hydra
    kind = _KINDS.get(hydra.launcher._target_.rpartition(".")[2], "other")
    jobs, at_once = len(plan.swept) or hydra.sweeper.get("n_jobs", 1), None
    is_automatic = False
    if kind == "serial" and "hydra/launcher" not in composer.typed_keys and not hydra.callbacks:
        if (workers := _workers_for(plan, len(plan.swept) if due is None else due)) > 1:
            kind, at_once, is_automatic = "joblib", workers, True
    elif kind == "joblib":
        at_once = min(jobs, effective_n_jobs(hydra.launcher.n_jobs))
    elif kind == "submitit_local":
        at_once = jobs
    unresolved = OmegaConf.to_container(hydra.sweep)
    assert isinstance(unresolved, dict)
    return Launcher(kind, at_once, unresolved["subdir"] == "${hydra.job.num}", is_automatic)


def _workers_for(plan: Plan, jobs: int) -> int:
    """How many workers pay for so many of a grid's jobs, within this machine's cores and memory."""
    trainer = plan.first["trainer"]
    sets_its_hardware = trainer.get("threads") or any(key.startswith("trainer") for key in plan.keys)
    trains_seeds_together = trainer.get("accelerator") == "gpu" or trainer.get("engine") == "batched"
    fills_the_machine = any(traits_of(plan.first.get(group)).alone for group in ("data", "model"))
    if sets_its_hardware or trains_seeds_together or fills_the_machine:
        return 1
    is_quick = all(_is_quick(plan.job(place).config) for place in {0, max(0, len(plan.swept) - 1)})
    trains_once = trainer.get("share", True) and all(key.startswith("analysis") for key in plan.keys)
    workers = max(1, min(jobs, cpu_count(), int(free_memory() // _BYTES_FOR_A_WORKER)))
    pay = _START_OF_WORKERS + jobs / workers < jobs * _JOB_WITHOUT_WORKERS
    return workers if pay or not (is_quick or trains_once) else 1


def _is_quick(config: Mapping[str, Any]) -> bool:
    """Whether a job's data and model both declare that it takes only seconds with these options."""
    for options in (config["data"], config["model"]):
        if (limits := traits_of(options).quick_up_to) is None:
            return False
        for key, limit in limits.items():
            values = options[key] if isinstance(options.get(key), list) else [options.get(key)]
            if not all(isinstance(value, int | float) and value <= limit for value in values):
                return False
    return True


def launch_sweep(
    composer: Composer,
    plan: Plan,
    launcher: Launcher,
    task: Task,
    folders: Mapping[int, str | None],
    prefix: str,
) -> None:
    """Have the launcher call `task` for each job, in whichever process it chooses.

    `folders` has the jobs of a grid in turn, by their places in the plan, each with its folder or None for
    the user's own pattern. A search's numbered folders begin with `prefix`.
    """
    logging.getLogger("hydra_plugins").setLevel(logging.CRITICAL)  # each job reports its own failure
    # Jobs are handed their store, and Hydra would write a password in the URI to multirun.yaml.
    overrides = [text for text in composer.overrides if not key_of(text).startswith("tracking.")]
    overrides += launcher.overrides()
    requeues = "hydra.launcher.max_num_timeout"
    settings = composer.compose(composer.overrides, sweep=True)
    if OmegaConf.select(settings, requeues) == 0 and requeues not in composer.typed_keys:
        overrides.append(f"{requeues}={_REQUEUES_AFTER_TIMEOUT}")
    if prefix and launcher.numbers_folders:
        overrides.append(f"{_SUBDIR}={prefix}${{hydra.job.num}}")
    if plan.seeds:
        overrides = without(overrides, "seed")
        overrides += (
            ["~hydra.sweeper.params.seed"] if "seed" in (settings.hydra.sweeper.get("params") or ()) else []
        )
    jobs = [
        [*plan.grid[place], *([quoted(_SUBDIR, folder)] if folder else [])]
        for place, folder in folders.items()
    ]
    jobs = [[text for text in job if _is_for_jobs(text)] for job in jobs]
    with launching_only(jobs):
        composer.hydra.multirun(
            composer.config_name, _HydraTask(task, plan.keys, plan.optional_keys, plan.seeds), overrides
        )


def _is_for_jobs(override: str) -> bool:
    """Whether a job needs the override: it is handed its store, and has the sweep's own Hydra settings."""
    return key_of(override) == _SUBDIR or not key_of(override).startswith(("tracking.", "hydra.", "hydra/"))


@dataclass(frozen=True)
class _HydraTask:
    """Hydra's task function. A launcher pickles it."""

    task: Task
    keys: Sequence[str]
    optional_keys: Sequence[str]
    seeds: Sequence[int]
    working_folder: Path = field(default_factory=Path.cwd)

    def __call__(self, config: DictConfig) -> float | None:
        """Run a job and return its objective. A trial with several seeds returns their mean."""
        hydra = HydraConfig.get()
        turn, folder = int(hydra.job.num), Path(hydra.runtime.output_dir)

        def resolve(seed: int | None = None) -> PlannedJob:
            swept = swept_values(hydra.overrides.task, self.keys)
            if seed is not None:
                config.seed, swept["seed"] = seed, str(seed)
            return PlannedJob(
                swept, without_foreign_keys(plain_config(config), self.optional_keys), choices_of(hydra)
            )

        with chdir(self.working_folder):
            if not self.seeds:
                return self.task(turn, folder, resolve)
            values = [
                self.task(turn * len(self.seeds) + place, folder / f"seed_{seed}", partial(resolve, seed))
                for place, seed in enumerate(self.seeds)
            ]
        known = [value for value in values if value is not None]
        return fmean(known) if len(known) == len(values) else None
