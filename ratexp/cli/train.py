"""`ratexp train`."""

from __future__ import annotations

import shlex
import sys
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ratexp.cli.arguments import parse_arguments, shown_if_asked
from ratexp.errors import Interrupted
from ratexp.masking import masked_argument
from ratexp.plugins.discovery import GROUPS
from ratexp.plugins.origin import begin_command

if TYPE_CHECKING:
    from ratexp.config.composer import Composer
    from ratexp.config.planning import Plan
    from ratexp.config.spec import Given

DESCRIPTION = """\
Train a model, fit the escort exponent mu between its layers, and record the run.

examples:
  {program}
  {program} experiment=mnist
  {program} 'model.widths=[64,32,16]' model.epochs=5 seed=1
  {program} 'analysis=[mu_fit,controls]'
  {program} -m seed=0,1,2
  {program} hydra.run.dir=FOLDER      (continues an unfinished run there)"""


@dataclass(frozen=True)
class Request:
    """What is to be trained in `folder`: the sweep with this `plan`, or else one run.

    `config` is the run's or the first job's. `given` stands in for its data, if anything does.
    """

    folder: Path
    plan: Plan | None
    config: dict[str, Any]
    choices: dict[str, str]
    given: Given | None = None

    def config_of(self, job: int) -> Mapping[str, Any]:
        """The config of the job with this number, or the first one's if the plan has no such job."""
        return self.plan.job(job).config if self.plan and 0 < job < len(self.plan.swept) else self.config


def main(argv: list[str], program: str) -> int:
    """Train a run or a sweep, and return the exit code. `program` is how the user started it."""
    arguments = parse_arguments(argv, program, DESCRIPTION.format(program=program), GROUPS)
    return train_as_asked(arguments, argv, program)


def train_as_asked(arguments: Namespace, argv: list[str], program: str) -> int:
    """Do what the parsed `argv` asks for, and return the exit code."""
    from ratexp.config.composer import composing

    begin_command([*program.split(), *argv])
    with composing("config", arguments.overrides, arguments.multirun, arguments.config_dir) as composer:
        if shown_if_asked(composer, arguments):
            return 0
        return carry_out(composer, request_of(composer, arguments.multirun), argv, program)


def request_of(composer: Composer, multirun: bool) -> Request:
    """Compose and check what the overrides ask for, and settle its folder."""
    from ratexp.config.composer import choices_of, foreseen_config
    from ratexp.config.launching import fix_folder, refuse_ignored_overrides
    from ratexp.config.planning import plan_sweep

    is_sweep = multirun or composer.asks_for_a_sweep
    refuse_ignored_overrides(composer, is_sweep)
    if is_sweep:
        plan = plan_sweep(composer)
        return Request(fix_folder(composer, sweep=True), plan, dict(plan.first), {})
    composer.overrides = composer.accept_new_keys(composer.overrides)
    composed = composer.compose(composer.overrides)
    config, choices = foreseen_config(composed), choices_of(composed.hydra)
    return Request(fix_folder(composer, sweep=False), None, config, choices)


def carry_out(composer: Composer, request: Request, argv: list[str], program: str) -> int:
    """Train, print the results, and return the exit code. `argv` makes the command that continues."""
    from ratexp.config.launching import folder_key
    from ratexp.config.overrides import without

    key = folder_key(sweep=request.plan is not None)
    again = f"{program} {shlex.join([*map(masked_argument, without(argv, key)), f'{key}={request.folder}'])}"
    try:
        if request.plan:
            return _sweep(composer, request.plan, request.folder, again, program)
        return _run(composer, request, program)
    except Interrupted as interruption:
        interruption.add_note(f"Continue with:\n  {again}")
        raise


def _run(composer: Composer, request: Request, program: str) -> int:
    """Train one run, print its results, and return the exit code."""
    from ratexp.jobs.background import second_process

    threads = (request.config.get("trainer") or {}).get("threads")
    with second_process(threads):  # before the slow imports
        from ratexp.cli.closing import close_run
        from ratexp.config.launching import launch_run
        from ratexp.jobs.job import Job
        from ratexp.jobs.train import train_alone
        from ratexp.store import RunFolder

        folder = RunFolder(request.folder)
        job = Job.alone(request.config, request.choices, request.given)
        store = train_alone(job, folder, partial(launch_run, composer))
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
