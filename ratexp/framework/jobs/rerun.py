"""Repeating stored work: its recipe, what differs here, and whether the tables came out the same."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ratexp.contracts.result import CORE, tables_of
from ratexp.errors import InputError, MissingData, RatexpError
from ratexp.framework.config.identity import digest, identity
from ratexp.framework.config.rerunning import RecordedJob
from ratexp.framework.config.spec import Loader
from ratexp.framework.jobs.data import hash_source, read_source
from ratexp.framework.jobs.resume import why_outdated
from ratexp.framework.notices import tell
from ratexp.framework.plugins.components import component
from ratexp.framework.plugins.declarations import traits_of
from ratexp.framework.plugins.inputs import OURS, STATE, Inputs
from ratexp.framework.plugins.objects import CLASS
from ratexp.framework.store import RunFolder, SweepFolder
from ratexp.framework.store.code import (
    CODE,
    GONE,
    TRAINED_BY,
    changed_inputs,
    changed_variables,
    code_of,
    in_words,
)
from ratexp.framework.store.manifest import Launch, Provenance
from ratexp.framework.store.migrations import UNKNOWN_SOURCE
from ratexp.framework.store.provenance import provenance_here, version_of
from ratexp.framework.store.results import read_result
from ratexp.framework.store.run_folder import DATA
from ratexp.framework.store.sweep_folder import SWEEP

Stored = RunFolder | SweepFolder
ConfigOf = Callable[[int], Mapping[str, Any]]  # gives the repeat's config for the job with a number

_OWN_ROWS = "their source is not here, so the run's own rows are used"
_NO_JOBS = "nothing that was trained is here to compare with"


def recipe_of(folder: Stored, launch: Launch | None = None) -> RecordedJob:
    """Return what the folder records of how it was made. For a sweep, that is one `launch` of it."""
    if isinstance(folder, RunFolder):
        manifest = folder.manifest
        analyses = dict(manifest.config.get("analysis") or {})
        analyses |= {name: folder.options_of(name) for name in manifest.analyses if name != CORE}
        return RecordedJob(manifest.config | {"analysis": analyses}, manifest.choices)
    if launch is None or (overrides := launch.overrides) is None:
        raise InputError(
            f"An earlier release made this sweep, and its multirun.yaml is gone from {folder.path}. "
            "Restore that file, or rerun the jobs one by one."
        )
    for place, run in _runs_of(folder, launch).items():
        first = recipe_of(run)
        return RecordedJob(first.config, first.choices, overrides, place)
    return RecordedJob({}, {}, overrides)


def _runs_of(folder: Stored, launch: Launch | None) -> dict[int, RunFolder]:
    """The trained runs that a sweep's launch asked for, by their places in it. A lone run has place 0."""
    runs = {place.job if (place := run.manifest.sweep) else 0: run for run in trained_runs(folder)}
    if launch is None or not launch.numbers:
        planned = folder.manifest.planned if isinstance(folder, SweepFolder) else {}
        return dict(enumerate(run for number, run in runs.items() if number not in planned))
    return {place: runs[number] for place, number in enumerate(launch.numbers) if number in runs}


def dropped_places(
    sweep: SweepFolder, launch: Launch, swept: Sequence[Mapping[str, str]], retyped: Collection[str]
) -> frozenset[int]:
    """The places of a repeat's jobs whose likes in the launch were all dropped, the `retyped` keys aside."""
    keys = [key for key in (swept[0] if swept else ()) if key not in retyped]
    dropped = sweep.manifest.dropped
    is_dropped: dict[tuple[str | None, ...], bool] = {}
    for number, values in zip(launch.numbers, launch.swept, strict=True):
        like = tuple(map(values.get, keys))
        is_dropped[like] = is_dropped.get(like, True) and number in dropped
    return frozenset(
        place for place, values in enumerate(swept) if is_dropped.get(tuple(map(values.get, keys)))
    )


def trained_runs(folder: Stored) -> list[RunFolder]:
    """The run itself, or those of a sweep's jobs that are trained."""
    if isinstance(folder, RunFolder):
        return [folder]
    runs = []
    for run in folder.runs():
        with suppress(RatexpError):  # a damaged one
            if run.is_trained:
                runs.append(run)
    return runs


def needs_own_rows(folder: RunFolder, options: Mapping[str, Any]) -> bool:
    """Whether the run's data, with these options, have no source here, while its folder has their rows."""
    if not (folder.path / DATA).is_file():
        return False
    if "_target_" not in options or options.get(str(traits_of(options).takes_frames), "") is None:
        return True  # an array or a DataFrame, from Python
    try:
        load = Loader(component(options, "data"), options)
        if hash_source(load) is None:  # or else its one file is here
            read_source(load)
    except (MissingData, FileNotFoundError):
        return True
    return False


def differences(
    folder: Stored, launch: Launch | None, config_of: ConfigOf, own_rows: bool, core_share: int | None
) -> list[str]:
    """A line each on the code, the data, the versions and the threads here, against the record.

    `own_rows` says that the stored rows are used. `core_share` is what the new sweep gives each job.
    """
    by_place = _runs_of(folder, launch)
    runs = list(by_place.values())
    recorded = runs[0].manifest if runs else folder.manifest
    here = provenance_here(config_of(0)["trainer"]["threads"] or core_share)

    if runs:
        code = [change for run in runs for change in _code_changes(run) if change]
        data = (
            [_OWN_ROWS]
            if own_rows
            else list(_data_changes(by_place, config_of, bool(launch and not launch.numbers)))
        )
    else:
        code, data = [_NO_JOBS], [_NO_JOBS]
    if recorded.git and recorded.git != here.git:
        code.append(f"the commit was {recorded.git}, and is {here.git or 'unknown here'}")
    threads = [] if runs else [_NO_JOBS]
    if runs and recorded.threads != here.threads:
        threads.append(f"was {recorded.threads or 'not recorded'}, and is {here.threads}")
    versions = list(_version_changes(recorded, here))

    parts = {"code": code, "data": data, "versions": versions, "threads": threads}
    texts = {part: "; ".join(dict.fromkeys(changes)) or "the same" for part, changes in parts.items()}
    return [f"  {part + ':':10}{text}" for part, text in texts.items()]


def compare_tables(before: Stored, after: Stored) -> str:
    """Say whether a repeat's tables equal the original's, and if not, which differ and by how much."""
    old, new = _tables(before), _tables(after)
    if not old or type(before) is not type(after):
        return "The original has no tables of this kind to compare with."
    changed = [f"{name} ({change})" for name in old if (change := _change(old[name], new.get(name)))]
    if not changed:
        return f"The tables came out the same: all {len(old)} are equal to the original's."
    return f"{len(changed)} of {len(old)} tables differ from the original's: {', '.join(changed)}."


def _code_changes(run: RunFolder) -> Iterator[str]:
    """Words for each module and file behind a run that is not, or may not be, what it was."""
    manifest, results = run.manifest, run.results(but=run.damaged_results())
    for group in TRAINED_BY:
        if recorded := run.inputs_of(group):
            yield in_words(changed_inputs(recorded, group) | changed_variables(manifest.config.get(group)))
    for place, result in enumerate(results):
        if result.inputs:
            yield why_outdated(result, results[:place], []) or ""
    steps = [manifest.inputs.get("model"), *(result.inputs for result in results)]
    if not all(steps):
        yield "an earlier release did not record all that was read"
    for step in filter(None, [manifest.inputs.get("data"), *steps]):
        here = code_of(None, Inputs(step["targets"])).versions
        others = [name for name, number in step["versions"].items() if here.get(name, number) != number]
        yield from (f"{name} is another version" for name in others)


def tell_of_lost_modules(folder: Stored) -> None:
    """Name each module that trained the run and is neither here nor in its record."""
    for run in trained_runs(folder)[:1]:
        kept = {re.sub(r"(/__init__)?\.py$", "", name) for name in run.manifest.copies}
        for group in TRAINED_BY:
            recorded = run.inputs_of(group) or Inputs()
            gone = {name for name, how in changed_inputs(recorded, group).items() if how == GONE}
            for name in sorted(gone & recorded.modules.keys() - {OURS, CLASS, STATE}):
                if f"{CODE}/plugins/{name.replace('.', '/')}" not in kept:
                    tell(
                        f"The run needs the module {name}, which is not here. The record has no copy, "
                        "since git ignored it or it was installed."
                    )


def _data_changes(runs: Mapping[int, RunFolder], config_of: ConfigOf, is_search: bool) -> Iterator[str]:
    """Words for each data set of the runs at these places that the new configs do not give here."""
    one_for_each_data_set = {_data_identity(run.manifest.config): place for place, run in runs.items()}
    for recorded_identity, place in one_for_each_data_set.items():
        manifest, config = runs[place].manifest, config_of(place)
        if is_search and _data_identity(config) != recorded_identity:
            yield "not compared, since the search chooses their options"
            continue
        rows = read_source(Loader(component(config["data"], "data"), config["data"]))
        if not (what := rows.differ_from(manifest.hashes)):
            continue
        if manifest.source_hash == UNKNOWN_SOURCE:
            yield "an earlier release read the data, which cannot be checked against their source"
        elif manifest.source_hash and manifest.source_hash == rows.hashes.source_hash:
            yield "their file is the same, and is read differently"
        else:
            yield f"the {what} differ from the original's ({manifest.choices.get('data')})"


def _data_identity(config: Mapping[str, Any]) -> str:
    return digest(identity({"data": config.get("data")}))


def _version_changes(recorded: Provenance, here: Provenance) -> Iterator[str]:
    """Words for each package, and for the platform, that is another here."""
    for name, number in recorded.versions.items():
        if version_of(name) not in (None, number):
            yield f"{name} was {number}, and is {version_of(name)}"
    if recorded.platform not in (None, here.platform):
        yield f"the platform was {recorded.platform}, and is {here.platform}"


def _tables(folder: Stored) -> dict[str, pd.DataFrame]:
    """A run's tables, or a sweep's less its jobs' numbers and outcomes."""
    if isinstance(folder, RunFolder):
        return tables_of(folder.results(but=folder.damaged_results()))
    tables = read_result(folder.path, SWEEP).tables if folder.has_summary else {}
    return {
        name: table.drop(columns="job", errors="ignore") for name, table in tables.items() if name != "jobs"
    }


def _agree(old: pd.Series, new: pd.Series) -> bool:
    """Whether two columns of one length hold the same values, to within the rounding of floats."""
    if old.dtype.kind == new.dtype.kind == "f":
        return np.allclose(old, new, rtol=1e-10, atol=1e-12, equal_nan=True)
    return old.equals(new)


def _change(old: pd.DataFrame, new: pd.DataFrame | None) -> str | None:
    """How a table has changed, in a few words, or None if it has not. A column that is new is no change."""
    if new is None:
        return "missing"
    if len(old) != len(new):
        return f"{len(new)} rows for {len(old)}"
    columns = [name for name in old if name not in new or not _agree(old[name], new[name])]
    if not columns:
        return None
    gaps = (old[columns].select_dtypes("number") - new.filter(columns).select_dtypes("number")).abs().max()
    if (gaps > 0).any():
        return f"{gaps.idxmax()} by up to {gaps.max():.2g}"
    return f"in {columns[0]}"
