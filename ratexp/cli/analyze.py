"""`ratexp analyze`."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ratexp.cli.arguments import parse_arguments
from ratexp.errors import InputError, RatexpError

if TYPE_CHECKING:
    from ratexp.jobs.recipe import Analysis, TrackingOptions
    from ratexp.store import RunFolder, SweepFolder
    from ratexp.tracking.connection import MlflowStore

DESCRIPTION = """\
Add analyses to a stored run, or to every run of a sweep, and rebuild the reports. Nothing is retrained.

examples:
  {program} run=outputs/FOLDER analysis=controls
  {program} run=multirun/FOLDER 'analysis=[adequacy,generation]'
  {program} run=MLFLOW_RUN_ID
  {program} -m run=FIRST,SECOND"""


def main(argv: list[str], program: str) -> int:
    arguments = parse_arguments(argv, program, DESCRIPTION.format(program=program), ["analysis"])

    from ratexp.cli.composer import Composer, plain_config
    from ratexp.jobs.recipe import TrackingOptions, analyses_of, section
    from ratexp.options import checked_options

    composer = Composer("analyze", arguments)
    if composer.show_if_asked():
        return 0
    for override in composer.parse(composer.overrides):
        if override.key_or_group.startswith("hydra"):
            raise InputError(
                f"analyze works in each run's own folder, in turn. Leave out {override.input_line}."
            )
        if override.is_sweep_override() and override.key_or_group.startswith("analysis."):
            raise InputError("A run keeps one result of each analysis. To sweep its options, use train -m.")
    typed = [override.key_or_group for override in composer.parse(composer.overrides)]
    requests = []
    for overrides in composer.expand(composer.overrides) if arguments.multirun else [composer.overrides]:
        config = plain_config(composer.compose(composer.accept_new_keys(overrides)))
        config = checked_options(_top_level, config, "")
        tracking = section(TrackingOptions, config["tracking"], "tracking")
        requests.append(
            (analyses_of(config.get("analysis"), typed), _locate(config["run"], tracking), tracking)
        )
    return max(_analyze(*request, program) for request in requests)


def _top_level(run: str, tracking: dict[str, Any], analysis: dict[str, Any] | None = None) -> None:
    """The keys of this command's config, as a signature to check them against."""


def _locate(run: str, tracking: TrackingOptions) -> RunFolder | SweepFolder:
    from ratexp.jobs.analyze import restore_samples
    from ratexp.store import RunFolder, open_folder
    from ratexp.store.run_folder import STATES
    from ratexp.tracking.connection import MlflowStore
    from ratexp.tracking.fetch import fetch_folder

    if Path(run).exists() or not re.fullmatch(r"[0-9a-f]{32}", run):
        return open_folder(run)
    folder = fetch_folder(MlflowStore.at(tracking.uri, tracking.experiment), run, Path("outputs"))
    if isinstance(folder, RunFolder) and folder.is_trained and not (folder.path / STATES).exists():
        restore_samples(folder)
    return folder


def _analyze(
    analyses: Mapping[str, Analysis], folder: RunFolder | SweepFolder, tracking: TrackingOptions, program: str
) -> int:
    from ratexp.cli.closing import close_run
    from ratexp.jobs.analyze import analyze
    from ratexp.jobs.mirroring import store_for
    from ratexp.jobs.sweep import refresh
    from ratexp.store import SweepFolder
    from ratexp.store.folder import FolderInUse
    from ratexp.tracking.mirror import Mirror

    store = store_for(folder, tracking)
    if isinstance(folder, SweepFolder):
        return _analyze_sweep(analyses, folder, store, program)
    analyze(folder, analyses, Mirror(store, folder))
    if sweep := SweepFolder.around(folder):
        with suppress(FolderInUse), sweep.locked(patience=0):  # a sweep still running will summarise itself
            refresh(sweep, store)
    close_run(folder, store, program)
    return 0


def _analyze_sweep(
    analyses: Mapping[str, Analysis], sweep: SweepFolder, store: MlflowStore | None, program: str
) -> int:
    from ratexp.cli.closing import close_sweep
    from ratexp.jobs.analyze import analyze
    from ratexp.jobs.mirroring import short, sync
    from ratexp.jobs.sweep import refresh
    from ratexp.tracking.mirror import Mirror

    failures = 0
    with sweep.locked():
        sync(Mirror(store, sweep), files=False)  # the parent first, for its children to join
        for run in sweep.runs():
            try:
                if run.is_trained:
                    analyze(run, analyses, Mirror(store, run))
                print(
                    f"{run.manifest['name']}: {'analysed' if run.is_trained else 'not trained'}", flush=True
                )
            except RatexpError as error:
                failures += 1
                print(f"error: {short(run.path)}: {error}", file=sys.stderr)
        tables = refresh(sweep, store)
    close_sweep(sweep, tables, store, program)
    return int(failures > 0)
