"""`ratexp train`."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ratexp.errors import Interrupted
from ratexp.framework.cli.arguments import parse_arguments, shown_if_asked
from ratexp.framework.masking import masked_argument
from ratexp.framework.plugins.discovery import GROUPS
from ratexp.framework.plugins.origin import begin_command

if TYPE_CHECKING:
    from ratexp.framework.config.composer import Composer
    from ratexp.framework.config.planning import Plan
    from ratexp.framework.config.spec import Given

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


def main(argv: list[str], program: str = "ratexp train") -> int:
    """Train a run or a sweep, and return the exit code. `program` is how the user started it."""
    return train_command(argv, program, DESCRIPTION.format(program=program), GROUPS)


def train_command(
    argv: list[str],
    program: str,
    description: str,
    groups: Sequence[str] = (),
    rewrite: Callable[[list[str]], list[str]] = list,
) -> int:
    """Carry out a command that is ``ratexp train`` with its own help and its own spelling of the keys.

    Parameters
    ----------
    argv : list of str
        The words after the command's name: overrides, and flags such as ``-m``.
    program : str
        The command as the user types it, such as ``"ratexp mine"``.
    description : str
        Its help.
    groups : sequence of str, optional
        The config groups whose options the help lists.
    rewrite : callable, optional
        Turns the typed overrides into those of ``ratexp train``.

    Returns
    -------
    int
        The exit code.
    """
    arguments = parse_arguments(argv, program, description, groups)

    from ratexp.framework.config.composer import composing

    begin_command([*program.split(), *argv])
    with composing(
        "config", rewrite(arguments.overrides), arguments.multirun, arguments.config_dir
    ) as composer:
        if shown_if_asked(composer, arguments):
            return 0
        return carry_out(composer, request_of(composer, arguments.multirun), argv, program)


def request_of(composer: Composer, multirun: bool) -> Request:
    """Compose and check what the overrides ask for, and settle its folder."""
    from ratexp.framework.config.composer import choices_of, foreseen_config
    from ratexp.framework.config.launching import fix_folder, plan_in_folder, refuse_ignored_overrides

    if multirun or composer.asks_for_a_sweep:
        plan, folder = plan_in_folder(composer)
        return Request(folder, plan, dict(plan.first), {})
    refuse_ignored_overrides(composer, sweep=False)
    composer.overrides = composer.accept_new_keys(composer.overrides)
    composed = composer.compose(composer.overrides)
    config, choices = foreseen_config(composed), choices_of(composed.hydra)
    return Request(fix_folder(composer, sweep=False), None, config, choices)


def carry_out(composer: Composer, request: Request, argv: list[str], program: str) -> int:
    """Train, print the results, and return the exit code. `argv` makes the command that continues."""
    from ratexp.framework.config.launching import folder_key
    from ratexp.framework.config.overrides import without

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
    from ratexp.framework.jobs.background import second_process

    threads = (request.config.get("trainer") or {}).get("threads")
    with second_process(threads):  # before the slow imports
        from ratexp.framework.cli.closing import close_run
        from ratexp.framework.config.launching import launch_run
        from ratexp.framework.jobs.job import Job
        from ratexp.framework.jobs.train import train_alone
        from ratexp.framework.store import RunFolder

        folder = RunFolder(request.folder)
        job = Job.alone(request.config, request.choices, request.given)
        store = train_alone(job, folder, partial(launch_run, composer))
    close_run(folder, store, program)
    return 0


def _sweep(composer: Composer, plan: Plan, path: Path, again: str, program: str) -> int:
    """Run a sweep, print its results, and return the exit code. `again` is the command that continues it."""
    from ratexp.framework.cli.closing import close_sweep
    from ratexp.framework.jobs.sweep import run_sweep
    from ratexp.framework.store import SweepFolder

    sweep = SweepFolder(path)
    outcome = run_sweep(composer, plan, sweep)
    close_sweep(sweep, outcome.store, program, outcome.reused)
    if outcome.problem:
        print(f"error: {outcome.problem} Once that is mended, continue with:\n  {again}", file=sys.stderr)
    return int(outcome.problem is not None)
