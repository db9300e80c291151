"""Making again what is damaged or gone from a run's folder, and nothing else."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from ratexp.analyses.redrawing import redraw
from ratexp.config.spec import Analysis
from ratexp.contracts.result import CORE
from ratexp.errors import RatexpError
from ratexp.files import short
from ratexp.notices import warn
from ratexp.plugins.components import stored_component
from ratexp.report.run_page import write_run_page
from ratexp.store import RunFolder
from ratexp.store.folder import REPORT
from ratexp.store.manifest import Status
from ratexp.store.results import write_result


def unlist_damaged(folder: RunFolder, configured: Mapping[str, Analysis]) -> dict[str, Analysis]:
    """Unlist the analyses whose record is damaged, and return them with their last options, to run again."""
    damaged, again = folder.damaged_results(), {}
    for name in damaged:
        warn(f"{short(folder.path / 'analyses' / name)}.json is damaged or missing. It is made again.")
        options = folder.options_of(name)
        if name in configured:
            again[name] = configured[name].after(options, name)
        elif name != CORE and options:
            again[name] = Analysis(stored_component(options, "analysis"), options)
    folder.update(analyses=[name for name in folder.manifest.analyses if name not in damaged])
    return again


def repair_outputs(folder: RunFolder) -> None:
    """Name and remake each damaged table, figure or report, from the stored results."""
    lost_report = not folder.has_intact_report and CORE in folder.manifest.analyses
    if remake_results_outputs(folder, also_named=[REPORT] if lost_report else []) or lost_report:
        write_run_page(folder)


def remake_results_outputs(folder: RunFolder, also_named: Sequence[str] = ()) -> bool:
    """Name and remake each damaged table or figure, and return whether there was any."""
    damaged = folder.damaged_outputs()
    if names := ", ".join([*damaged, *also_named]):
        warn(f"In {short(folder.path)}, these files were changed or missing, and are made again: {names}.")
    if not damaged:
        return False
    run = folder.load()
    for result in run.results:
        if files := [file for file, owner in damaged.items() if owner == result.name]:
            figures = {PurePosixPath(file).stem for file in files if file.startswith("figures/")}
            try:
                write_result(folder.path, result, redraw(run, result, figures), only=files)
            except RatexpError as error:
                warn(f"{', '.join(files)} cannot be made again. {error}")
    return True


def mark_ended(folder: RunFolder, status: Status, reason: str) -> None:
    """Record a bad end at the top of the page, as far as the folder's state allows, and in the manifest."""
    with suppress(Exception):  # the reason for the end is what the user must hear of
        write_run_page(folder, status, reason)
    # Last, because joblib may kill a worker here, and a sweep settles only the jobs that claim to be running.
    folder.mark(status, reason)
