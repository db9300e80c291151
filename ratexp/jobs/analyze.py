"""Adding analyses to stored runs and sweeps."""

from __future__ import annotations

import re
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from ratexp.config.spec import Analysis, TrackingOptions
from ratexp.contracts import Dataset, Plot, Run, encode_layers
from ratexp.contracts.result import CORE, Result
from ratexp.errors import InputError, RatexpError, describe
from ratexp.files import short, write_text
from ratexp.jobs import steps
from ratexp.jobs.mirroring import Mirroring
from ratexp.jobs.repair import remake_results_outputs
from ratexp.jobs.sameness import names_hash
from ratexp.jobs.second_process import Backlog
from ratexp.jobs.summary import refresh
from ratexp.notices import collected_warnings
from ratexp.plugins.components import stored_component
from ratexp.report.run_page import write_run_page
from ratexp.store import RunFolder, SweepFolder, open_folder
from ratexp.store.folder import FolderInUse
from ratexp.store.results import renderers
from ratexp.store.run_folder import STATES
from ratexp.tracking.address import MlflowStore
from ratexp.tracking.fetch import fetch_folder


def locate(run: str, tracking: TrackingOptions) -> RunFolder | SweepFolder:
    """Return the folder at this path, or that of the MLflow run with this id."""
    if Path(run).exists() or not re.fullmatch(r"[0-9a-f]{32}", run):
        return open_folder(run)
    folder = fetch_folder(MlflowStore.at(tracking.uri, tracking.experiment), run, Path("outputs"))
    if isinstance(folder, RunFolder) and folder.is_trained and not (folder.path / STATES).exists():
        _restore_samples(folder)
    return folder


def analyze_run(
    folder: RunFolder,
    analyses: Mapping[str, Analysis],
    store: MlflowStore | None,
    with_model_of: Run | None = None,
) -> None:
    """Add analyses to a stored run, and bring the summary of its sweep up to date.

    `with_model_of` is the same run in memory, whose model may be one that the folder cannot rebuild.
    """
    _analyze(folder, analyses, store, with_model_of)
    if sweep := SweepFolder.around(folder):
        with suppress(FolderInUse), sweep.locked(patience=0):  # a sweep still running will summarise itself
            refresh(sweep, store)


def analyze_sweep(
    sweep: SweepFolder,
    analyses: Mapping[str, Analysis],
    store: MlflowStore | None,
    on_job: Callable[[RunFolder, RatexpError | None], None],
) -> dict[str, pd.DataFrame]:
    """Add analyses to each trained job, tell `on_job` how it went, and return the sweep's new tables."""
    with sweep.locked():
        Mirroring(store, sweep).sync(files=False)  # the parent first, for its children to join
        for run in sweep.runs():
            try:
                if run.is_trained:
                    _analyze(run, analyses, store, None)
            except RatexpError as error:
                on_job(run, error)
            else:
                on_job(run, None)
        return refresh(sweep, store)


def analyze_in_memory(run: Run, analyses: Mapping[str, Analysis]) -> Run:
    """Return a copy of the run that has these analyses too."""
    earlier = {result.name: result.options for result in run.results}
    analyses = {name: each.after(earlier.get(name, {}), name) for name, each in analyses.items()}
    with collected_warnings() as warned:
        run, failures = steps.add_analyses(run, analyses)
    run = replace(run, warnings=list(dict.fromkeys([*run.warnings, *warned])))
    steps.raise_failures(failures, run)
    return run


def store_analyses(folder: RunFolder, run: Run, analyses: Mapping[str, Analysis]) -> None:
    """Run and store all the analyses, and only then raise their failures."""
    backlog, explain = Backlog(), partial(explained, folder=folder)

    def keep(result: Result, plots: Mapping[str, Plot]) -> None:
        write = partial(folder.write_result, result.name, result.to_json())
        backlog.add(result.name, renderers(result, plots), write)

    with collected_warnings() as warned:
        try:
            run, failures = steps.add_analyses(run, analyses, keep, explain)
            failures += [steps.failure_of(name, error, explain) for name, error in backlog.finish()]
        finally:
            backlog.abandon()
    keep_warnings(folder, warned)
    remake_results_outputs(folder)
    steps.raise_failures(failures, run)


def keep_warnings(folder: RunFolder, warned: list[str]) -> None:
    folder.update(warnings=list(dict.fromkeys([*folder.manifest.warnings, *warned])))


def explained(error: BaseException, folder: RunFolder) -> str:
    """Return the short message. An unforeseen error's traceback goes to a file, for the code's author."""
    if not isinstance(error, RatexpError | OSError | MemoryError):
        with suppress(OSError):
            write_text(folder.path / "error.log", "".join(traceback.format_exception(error)))
            return f"{describe(error)} (details: {short(folder.path / 'error.log')})"
    return describe(error)


def _analyze(
    folder: RunFolder, analyses: Mapping[str, Analysis], store: MlflowStore | None, with_model_of: Run | None
) -> None:
    with folder.locked():
        place = folder.manifest.sweep
        for key in (f"analysis.{name}.{option}" for name, each in analyses.items() for option in each.typed):
            if place and key in place.swept:
                raise InputError(
                    f"{key} was swept, and changing it would mislabel the jobs. Run a new sweep."
                )
        analyses = {name: each.after(folder.options_of(name), name) for name, each in analyses.items()}
        remade = [name for name in folder.damaged_results() if name in (CORE, *analyses)]
        run = folder.load(but=remade)  # names any other that is damaged
        folder.update(analyses=[name for name in folder.manifest.analyses if name not in remade])
        if with_model_of:
            run = run.with_model_of(with_model_of)
        try:
            store_analyses(folder, run, analyses)
            manifest = folder.manifest
            if manifest.status != "finished" and set(manifest.config.get("analysis") or ()) <= set(
                manifest.analyses
            ):
                folder.mark("finished")
        finally:
            write_run_page(folder)
            Mirroring(store, folder).sync()


def _restore_samples(folder: RunFolder) -> None:
    """Complete a folder that came from MLflow, which has the weights but neither the data nor the states."""
    dataset: Dataset = stored_component(folder.manifest.config.get("data", {}), "data")()
    manifest = folder.manifest
    if dataset.digest() != manifest.data_hash or manifest.names_hash not in (None, names_hash(dataset)):
        raise RatexpError(
            "The data on this machine differ from those that the run was trained on. Give its folder."
        )
    folder.write_samples(dataset, encode_layers(folder.load_model(), dataset))
