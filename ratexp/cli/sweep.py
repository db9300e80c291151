"""`ratexp train -m`: the part of a sweep that stays in the user's own process."""

from __future__ import annotations

import logging
import os
import sys
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hydra.types import RunMode
from joblib import cpu_count, effective_n_jobs
from omegaconf import DictConfig

from ratexp.cli.closing import close_sweep
from ratexp.cli.composer import Composer
from ratexp.cli.planning import Plan
from ratexp.cli.worker import Launcher, Worker
from ratexp.errors import InputError, Interrupted, RatexpError, describe
from ratexp.files import remove
from ratexp.interrupts import raise_if_interrupted
from ratexp.jobs.mirroring import short, store_for, sync
from ratexp.jobs.recipe import TrackingOptions, section
from ratexp.jobs.sweep import settle, summarise
from ratexp.store import RunFolder, SweepFolder
from ratexp.tracking.connection import MlflowStore
from ratexp.tracking.mirror import Mirror

_DIED = "A worker crashed or ran out of memory, which ended every running job. Continue with fewer workers."


def run_sweep(composer: Composer, plan: Plan, path: Path, again: str, program: str) -> int:
    """`again` is the command that continues this sweep."""
    sweep = SweepFolder(path)
    # Jobs are handed their store, and Hydra would write a password in the URI to multirun.yaml.
    composer.overrides = [text for text in composer.overrides if not text.lstrip("+").startswith("tracking.")]
    sweep.refuse_foreign_files()
    store = store_for(sweep, section(TrackingOptions, plan.first["tracking"], "tracking"))
    with sweep.locked():
        if not sweep.exists:
            sweep.create(plan.name, plan.fingerprint, [job.swept for job in plan.jobs])
        elif sweep.manifest["fingerprint"] != plan.fingerprint:
            raise InputError(
                f"{short(sweep.path)} holds a sweep with a different config ({sweep.manifest['name']}). "
                "Repeat its command, or choose a new folder."
            )
        worker = _worker(composer.compose(composer.overrides, RunMode.MULTIRUN).hydra, plan, sweep, store)
        mirror = Mirror(store, sweep)
        try:
            sweep.mark("running")
            sync(mirror, files=False)
            remove(worker.problems)
            print(f"{plan.name}, in {short(sweep.path)}", flush=True)
            launch_problem = _launch(composer, worker, sweep)
            tables = summarise(sweep, worker.reported_problems())
            remove(worker.problems)
            complete = bool((tables["jobs"]["outcome"] == "finished").all()) and not launch_problem
            sweep.mark("finished" if complete else "failed", launch_problem)
            sync(mirror)
        except (Exception, Interrupted) as error:
            status = "killed" if isinstance(error, Interrupted) else "failed"
            with suppress(OSError, RatexpError):
                settle(sweep, store, status, "interrupted")
                sweep.mark(status)
            mirror.sync(files=False, status=status)
            raise
    close_sweep(sweep, tables, store, program)
    if not complete:
        print(
            f"error: {launch_problem or 'Not every job finished.'} Try the rest again with:\n  {again}",
            file=sys.stderr,
        )
    return int(not complete)


def _launch(composer: Composer, worker: Worker, sweep: SweepFolder) -> str | None:
    """Run the jobs. Returns what stopped the launcher or the sweeper, if anything did."""
    logging.getLogger("hydra_plugins").setLevel(logging.CRITICAL)  # each job reports its own failure
    while True:
        try:
            composer.hydra.multirun(composer.config_name, worker, composer.overrides)
        except Exception as error:
            raise_if_interrupted()
            if worker.stopped():
                return worker.stopped()
            pool_died = isinstance(error, BrokenExecutor)
            lost = settle(sweep, worker.store, "failed", _DIED if pool_died else "Its process died.")
            if not (pool_died and lost):
                return f"The sweep stopped early: {describe(error).splitlines()[0].rstrip('.')}."
            # joblib gives up all its workers when one dies. A new pool takes the jobs that had not started.
            worker = replace(worker, given_up=worker.given_up | {run.path for run in lost})
        else:
            raise_if_interrupted()
            return worker.stopped()


def _worker(hydra: DictConfig, plan: Plan, sweep: SweepFolder, store: MlflowStore | None) -> Worker:
    target, jobs_at_once = hydra.launcher._target_, len(plan.jobs) or hydra.sweeper.get("n_jobs", 1)
    launcher: Launcher = "serial" if target.endswith("BasicLauncher") else "remote"
    core_share = None
    if target.endswith("JoblibLauncher"):
        launcher, jobs_at_once = "joblib", min(jobs_at_once, effective_n_jobs(hydra.launcher.n_jobs))
    # submitit's local mode starts all jobs at once.
    if launcher == "joblib" or target.endswith("LocalLauncher"):
        core_share = max(1, cpu_count() // jobs_at_once)
        os.environ.setdefault("OMP_NUM_THREADS", str(core_share))
    worker = Worker(sweep, plan.keys, plan.optional_keys, len(plan.jobs), store, launcher, core_share)
    if launcher != "serial" or hydra.sweep._get_node("subdir")._value() != "${hydra.job.num}":
        return worker
    jobs = [worker.job(RunFolder(sweep.path / str(n)), n, job) for n, job in enumerate(plan.jobs)]
    companions = {leader: [jobs[n] for n in rest] for leader, rest in plan.seed_groups().items()}
    return replace(worker, companions=companions)
