"""`ratexp train`."""

from __future__ import annotations

import shlex
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ratexp.cli.arguments import parse_arguments, shown_if_asked
from ratexp.errors import Interrupted
from ratexp.plugins.discovery import GROUPS

if TYPE_CHECKING:
    from ratexp.config.composer import Composer
    from ratexp.config.planning import Plan

DESCRIPTION = """\
Train a model, fit the escort exponent mu between its layers, and record the run.

examples:
  {program}
  {program} experiment=mnist
  {program} 'model.widths=[64,32,16]' model.epochs=5 seed=1
  {program} 'analysis=[mu_fit,controls]'
  {program} -m seed=0,1,2 hydra/launcher=joblib
  {program} hydra.run.dir=FOLDER      (continues an unfinished run there)"""


def main(argv: list[str], program: str) -> int:
    """Train a run or a sweep, and return the exit code. `program` is how the user started it."""
    arguments = parse_arguments(argv, program, DESCRIPTION.format(program=program), GROUPS)

    from ratexp.config.composer import choices_of, composing, foreseen_config
    from ratexp.config.launching import fix_folder, folder_key, refuse_ignored_overrides
    from ratexp.config.overrides import without
    from ratexp.config.planning import plan_sweep

    with composing("config", arguments.overrides, arguments.multirun, arguments.config_dir) as composer:
        if shown_if_asked(composer, arguments):
            return 0
        is_sweep = arguments.multirun or composer.asks_for_a_sweep
        refuse_ignored_overrides(composer, is_sweep)
        if is_sweep:
            plan = plan_sweep(composer)
        else:
            composer.overrides = composer.accept_new_keys(composer.overrides)
            composed = composer.compose(composer.overrides)
            config, choices = foreseen_config(composed), choices_of(composed.hydra)

        folder = fix_folder(composer, is_sweep)
        key = folder_key(is_sweep)
        arguments_to_continue = [*without(argv, key), f"{key}={folder}"]
        again = f"{program} {shlex.join(arguments_to_continue)}"
        try:
            if is_sweep:
                return _sweep(composer, plan, folder, again, program)
            return _run(composer, config, choices, folder, program)
        except Interrupted as interruption:
            interruption.add_note(f"Continue with:\n  {again}")
            raise


def _run(
    composer: Composer, config: dict[str, Any], choices: dict[str, str], path: Path, program: str
) -> int:
    """Train one run in the folder at `path`, print its results, and return the exit code."""
    from ratexp.jobs.background import second_process

    threads = (config.get("trainer") or {}).get("threads")
    with second_process(threads):  # before the slow imports
        from ratexp.cli.closing import close_run
        from ratexp.config.launching import launch_run
        from ratexp.jobs.job import Job
        from ratexp.jobs.train import train_alone
        from ratexp.store import RunFolder

        folder = RunFolder(path)
        store = train_alone(Job.alone(config, choices), folder, partial(launch_run, composer))
    close_run(folder, store, program)
    return 0


def _sweep(composer: Composer, plan: Plan, path: Path, again: str, program: str) -> int:
    """Run a sweep, print its results, and return the exit code. `again` is the command that continues it."""
    from ratexp.cli.closing import close_sweep
    from ratexp.jobs.sweep import run_sweep
    from ratexp.store import SweepFolder

    sweep = SweepFolder(path)
    outcome = run_sweep(composer, plan, sweep)
    close_sweep(sweep, outcome.tables, outcome.store, program)
    if outcome.problem:
        print(f"error: {outcome.problem} Try the rest again with:\n  {again}", file=sys.stderr)
    return int(outcome.problem is not None)
