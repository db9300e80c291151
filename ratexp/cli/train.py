"""`ratexp train`."""

from __future__ import annotations

import shlex
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ratexp.cli.arguments import parse_arguments
from ratexp.errors import InputError, Interrupted
from ratexp.plugins.discovery import GROUPS

if TYPE_CHECKING:
    from omegaconf import DictConfig

    from ratexp.cli.composer import Composer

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
    arguments = parse_arguments(argv, program, DESCRIPTION.format(program=program), GROUPS)

    from hydra.types import RunMode

    from ratexp.cli.composer import Composer, quoted

    composer = Composer("config", arguments)
    if composer.show_if_asked():
        return 0
    is_sweep = arguments.multirun or composer.hydra_settings().mode == RunMode.MULTIRUN
    _refuse_ignored_overrides(composer.overrides, is_sweep)
    if is_sweep:
        from ratexp.cli.planning import plan_sweep

        plan = plan_sweep(composer)
    else:
        composer.overrides = composer.accept_new_keys(composer.overrides)
    config = composer.compose(composer.overrides, RunMode.MULTIRUN if is_sweep else RunMode.RUN)

    # The default folder is named after the clock, so it is read once and then fixed.
    key = "hydra.sweep.dir" if is_sweep else "hydra.run.dir"
    with composer.plain_errors():
        folder = Path(str(config.hydra.sweep.dir if is_sweep else config.hydra.run.dir)).expanduser()
    composer.overrides = [*_without(composer.overrides, key), quoted(key, folder.resolve())]
    again = f"{program} {shlex.join([*_without(argv, key), f'{key}={folder}'])}"
    try:
        if is_sweep:
            from ratexp.cli.sweep import run_sweep

            return run_sweep(composer, plan, folder, again, program)
        return _run_alone(composer, config, folder, program)
    except Interrupted as interruption:
        interruption.add_note(f"Continue with:\n  {again}")
        raise


def _run_alone(composer: Composer, config: DictConfig, path: Path, program: str) -> int:
    from ratexp.cli.composer import plain_config
    from ratexp.jobs.recipe import Recipe, TrackingOptions, section

    plain = plain_config(config)
    recipe = Recipe.of(plain)

    from ratexp.cli.closing import close_run
    from ratexp.cli.planning import choices_of
    from ratexp.jobs.mirroring import store_for
    from ratexp.jobs.objective import objective_value
    from ratexp.jobs.train import Job, train
    from ratexp.store import RunFolder

    folder, choices = RunFolder(path), choices_of(config.hydra)
    folder.refuse_foreign_files()
    store = store_for(folder, section(TrackingOptions, plain["tracking"], "tracking"))
    job = Job(folder, f"{choices['model']} on {choices['data']}, seed {recipe.seed}", plain, choices, store)
    try:
        if not composer.hydra.run(
            composer.config_name, lambda _: train(job), composer.overrides
        ).return_value:
            print("This run had already finished.")
    finally:
        with suppress(OSError):
            folder.path.rmdir()  # Hydra made it, and bad input left it empty
    close_run(folder, store, program)
    objective_value(folder, recipe.objective)  # a mistyped metric shows only once the results exist
    return 0


def _refuse_ignored_overrides(overrides: list[str], is_sweep: bool) -> None:
    """Hydra would pass over these without a word."""
    for key in (override.partition("=")[0] for override in overrides):
        if is_sweep and key == "hydra.run.dir":
            raise InputError("A sweep's folder is set with hydra.sweep.dir, not hydra.run.dir.")
        if not is_sweep and key.startswith(
            ("hydra/launcher", "hydra/sweeper", "hydra.sweep", "hydra.launcher")
        ):
            raise InputError(f"{key} applies to sweeps only. Add -m.")


def _without(overrides: list[str], key: str) -> list[str]:
    return [text for text in overrides if not text.startswith(f"{key}=")]
