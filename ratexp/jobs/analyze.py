"""Running analyses on a trained run's folder."""

from __future__ import annotations

import traceback
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from ratexp.contracts import Dataset, Model, Report, Run, encode_layers
from ratexp.errors import InputError, RatexpError, describe
from ratexp.files import write_text
from ratexp.interrupts import raise_if_interrupted
from ratexp.jobs.mirroring import short, sync
from ratexp.jobs.notices import notices
from ratexp.jobs.recipe import Analysis
from ratexp.plugins.components import stored_component
from ratexp.report.run_page import write_run_page
from ratexp.store import RunFolder
from ratexp.store.results import tables_of
from ratexp.store.run_folder import CORE
from ratexp.tracking.mirror import Mirror


def analyze(folder: RunFolder, analyses: Mapping[str, Analysis], mirror: Mirror) -> None:
    """Add analyses to a stored run, or repeat them."""
    with folder.locked(), notices() as warned:
        swept = (folder.manifest["sweep"] or {}).get("swept", {})
        for key in (f"analysis.{name}.{option}" for name, each in analyses.items() for option in each.typed):
            if key in swept:
                raise InputError(
                    f"{key} was swept, and changing it would mislabel the jobs. Run a new sweep."
                )
        analyses = {name: each.after(folder.options_of(name), name) for name, each in analyses.items()}
        folder.forget_damaged([CORE, *analyses])
        run = folder.load()
        try:
            run_analyses(folder, run, analyses, warned)
            manifest = folder.manifest
            if manifest["status"] != "finished" and set(manifest["config"].get("analysis") or ()) <= set(
                manifest["analyses"]
            ):
                folder.mark("finished")
        finally:
            sync(mirror)


def run_analyses(folder: RunFolder, run: Run, analyses: Mapping[str, Analysis], warned: list[str]) -> None:
    """One that fails stops none of the others. The report is rebuilt, and then the failures are raised."""
    from ratexp.analyses.layers import describe_layers
    from ratexp.plots.style import paper_style

    if CORE not in folder.manifest["analyses"]:
        analyses = {CORE: Analysis(lambda run: describe_layers(run, folder.curves()), {}), **analyses}
    failures = []
    for name, analysis in analyses.items():
        raise_if_interrupted()
        results = folder.results()
        records = {key: record for result in results for key, record in result.records.items()}
        try:
            with paper_style():
                report = analysis.run(replace(run, tables=tables_of(results), records=records))
            if not isinstance(report, Report):
                raise RatexpError(f"It returned {type(report).__name__}, and must return a ratexp.Report.")
            folder.write_result(name, report, analysis.options)
        except (Exception, SystemExit) as error:
            raise_if_interrupted()
            failures.append(f"The analysis {name} failed: {explained(error, folder)}")
            if name == CORE:
                raise RatexpError(failures[0]) from error
    keep_warnings(folder, warned)
    write_run_page(folder)
    if failures:
        raise RatexpError("\n".join(failures))


def keep_warnings(folder: RunFolder, warned: list[str]) -> None:
    if warned:
        folder.update(warnings=list(dict.fromkeys([*folder.manifest["warnings"], *warned])))


def explained(error: BaseException, folder: RunFolder) -> str:
    """The short message. An unforeseen error's traceback goes to a file, for whoever wrote the code."""
    if not isinstance(error, RatexpError | OSError | MemoryError):
        with suppress(OSError):
            write_text(folder.path / "error.log", "".join(traceback.format_exception(error)))
            return f"{describe(error)} (details: {short(folder.path / 'error.log')})"
    return describe(error)


def restore_samples(folder: RunFolder) -> None:
    """Complete a folder that came from MLflow, which has the weights but neither the data nor the states."""
    dataset: Dataset = stored_component(folder.manifest["config"]["data"], "data")()
    if dataset.digest() != folder.manifest["data_hash"]:
        raise RatexpError(
            "The data on this machine differ from those that the run was trained on. Give its folder."
        )
    model: Model = folder.load_model()
    folder.write_samples(dataset, encode_layers(model, dataset))
