"""`ratexp rerun`."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ratexp.errors import InputError
from ratexp.framework.cli.arguments import parse_arguments, shown_if_asked
from ratexp.framework.files import short

if TYPE_CHECKING:
    from ratexp.framework.cli.train import Request
    from ratexp.framework.jobs.rerun import Stored
    from ratexp.framework.store.manifest import Launch

DESCRIPTION = """\
Train a run or a sweep again from its record, in a new folder. It says first what differs here, and at the
end whether the tables came out the same.

examples:
  {program} outputs/FOLDER
  {program} multirun/FOLDER model.epochs=20
  {program} MLFLOW_RUN_ID tracking.uri=http://HOST:5000"""


def main(argv: list[str], program: str = "ratexp rerun") -> int:
    """Repeat the run or the sweep that the first argument names, and return the exit code."""
    arguments = parse_arguments(argv, program, DESCRIPTION.format(program=program), [], first="RUN")

    from ratexp.framework.cli.train import carry_out, request_of
    from ratexp.framework.config.calls import analysis_call
    from ratexp.framework.config.composer import composing
    from ratexp.framework.config.launching import launcher_of
    from ratexp.framework.config.overrides import key_of, quoted
    from ratexp.framework.jobs.rerun import compare_tables, dropped_places, tell_of_lost_modules
    from ratexp.framework.plugins.origin import begin_command
    from ratexp.framework.store import SweepFolder, open_folder
    from ratexp.framework.tracking.fetch import find_folder

    begin_command([*program.split(), *argv])
    typed = arguments.overrides
    tracking = analysis_call("-", [], {}, [text for text in typed if key_of(text) == "tracking.uri"]).tracking
    original = find_folder(arguments.first.removeprefix("run="), tracking.uri)
    tell_of_lost_modules(original)
    multirun = arguments.multirun or isinstance(original, SweepFolder)

    launches = original.manifest.launches if isinstance(original, SweepFolder) else [None]
    if not launches:
        raise InputError(f"{short(original.path)} only sums up other folders. Rerun those.")

    code = 0
    into: list[str] = []  # the first launch settles the folder
    for launch in launches:
        overrides = _overrides(original, launch, [*typed, *into], multirun, arguments.config_dir)
        with composing("config", overrides, multirun, arguments.config_dir) as composer:
            if shown_if_asked(composer, arguments):
                return 0
            request = request_of(composer, multirun)
            into = [quoted("hydra.sweep.dir", request.folder)]
            grows = request.folder.resolve() == original.path
            if grows and not launch:
                raise InputError(
                    "A rerun needs a new folder. To continue this one, repeat its train command."
                )
            if request.plan and launch and isinstance(original, SweepFolder):
                left_out = dropped_places(original, launch, request.plan.swept, list(map(key_of, typed)))
                request = replace(request, plan=replace(request.plan, left_out=left_out))
            core_share = launcher_of(composer, request.plan).core_share if request.plan else None
            request = _announced(request, original, launch, typed, core_share)
            code |= carry_out(composer, request, argv, program)
    if not grows:
        print(f"\n{compare_tables(original, open_folder(request.folder))}")
    return code


def _overrides(
    original: Stored, launch: Launch | None, typed: Sequence[str], multirun: bool, config_dir: str | None
) -> list[str]:
    """The overrides of the repeat: the recorded config, the original's tags, and last what was typed."""
    from ratexp.framework.config.overrides import assigning, key_of, without
    from ratexp.framework.config.rerunning import overrides_to_repeat
    from ratexp.framework.jobs.rerun import recipe_of, trained_runs
    from ratexp.framework.store.code import CODE

    try:
        overrides = overrides_to_repeat(recipe_of(original, launch), typed, config_dir)
    except InputError as error:
        missing = re.match(r"There is no (\w+)=", str(error))
        kept = [run.path / CODE / "plugins" for run in trained_runs(original)[:1]]
        if not missing or missing[1] in map(key_of, typed) or not any(place.is_dir() for place in kept):
            raise
        command = shlex.join(["cp", "-Rn", short(kept[0]), "."])  # -n keeps the user's own files
        raise InputError(
            f"{error} The record has its plugins. Read them, then restore them with: {command}"
        ) from error
    manifest = original.manifest
    source = (manifest.tracking and manifest.tracking.run_id) or original.path.name
    is_growing = any(
        key_of(text) == "hydra.sweep.dir"
        and Path(text.partition("=")[2].strip("'")).resolve() == original.path
        for text in typed
    )
    tags = assigning("tracking.tags", manifest.tags | ({} if is_growing else {"rerun_of": source}))
    return [tags, *(without(overrides, "hydra.mode") if multirun else overrides)]


def _announced(
    request: Request, original: Stored, launch: Launch | None, typed: Sequence[str], core_share: int | None
) -> Request:
    """Print what differs here. Returns the request, on the run's own rows if their source is not here."""
    from ratexp.framework.config.overrides import key_of
    from ratexp.framework.config.spec import Given
    from ratexp.framework.jobs.rerun import differences, needs_own_rows
    from ratexp.framework.masking import masked_argument
    from ratexp.framework.store import RunFolder

    keeps_data = not any(key_of(text).partition(".")[0] in ("data", "experiment") for text in typed)
    if isinstance(original, RunFolder) and request.plan is None and keeps_data:
        manifest = original.manifest
        recorded = manifest.config.get("data", {"given": "Dataset"})
        if needs_own_rows(original, request.config["data"] if "_target_" in recorded else recorded):
            choices = request.choices | {"data": manifest.choices.get("data", "Dataset")}
            given = Given(original.load_dataset)
            request = replace(
                request, config=request.config | {"data": recorded}, choices=choices, given=given
            )

    print(f"Repeating {original.manifest.name}, from {short(original.path)}")
    print("\n".join(differences(original, launch, request.config_of, request.given is not None, core_share)))
    if changed := [text for text in typed if not key_of(text).startswith(("hydra", "tracking"))]:
        print(f"  {'options:':10}{' '.join(map(masked_argument, changed))}")
    print(flush=True)
    return request
