"""Any mix of runs and sweeps as one table: a row for each run, or for each of its layers."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ratexp.contracts import Run
from ratexp.contracts.numbers import Numbers
from ratexp.contracts.result import HEADLINE
from ratexp.errors import InputError
from ratexp.framework.comparing.gathering import Source, read_job, runs_in
from ratexp.framework.comparing.jobs import JobRecord
from ratexp.framework.comparing.settings import (
    SEED,
    SOURCE_HASH,
    as_typed,
    differing_keys,
    is_hash,
    matching,
    unknown,
)
from ratexp.framework.files import short
from ratexp.framework.notices import warn
from ratexp.framework.store import RunFolder
from ratexp.framework.store.arrays import layers_digest
from ratexp.framework.store.sweep_folder import folders_under

_USUAL_FOLDERS = ("outputs", "multirun")


def list_runs(folders: Sequence[str], conditions: Sequence[str], sort: str | None) -> pd.DataFrame:
    """A row for each run that meets the conditions. Only manifests are read, unless more is needed."""
    folders = folders or [name for name in _USUAL_FOLDERS if Path(name).is_dir()]
    if not folders:
        raise InputError("There is no outputs/ or multirun/ here. Give the folders to list.")
    statuses = dict(_with_statuses(folders))
    jobs = [read_job(RunFolder(path), with_results=False) for path in statuses]
    facts = []
    for job, status in zip(jobs, statuses.values(), strict=True):
        facts.append({"status": status or job.outcome, **_tags(job), **job.origin.texts()})
    places = matching(facts, conditions)

    paths = list(statuses)
    keys = [key for key in differing_keys([facts[place] for place in places]) if key != "status"]
    keys = [key for key in keys if not is_hash(key)] or keys
    rows = []
    for place in places:
        row = {"folder": short(paths[place]), "status": facts[place]["status"]}
        rows.append(row | {key: facts[place].get(key) for key in keys} | _headlines(jobs[place], taken=keys))
    table = pd.DataFrame(rows, columns=None if rows else ["folder", "status"])
    table["size_mb"] = [megabytes(paths[place]) for place in places]
    return table if sort is None or not rows else _sorted(table, sort, [jobs[place] for place in places])


def megabytes(folder: Path) -> float:
    """The size of all the files in a folder."""
    return _bytes_in(str(folder)) / 1e6


def run_table(sources: Iterable[Source]) -> pd.DataFrame:
    """A row for each run and layer, with the settings in which the runs differ. Equal runs count once."""
    jobs: dict[Any, JobRecord] = {}
    for job in map(read_job, runs_in(sources)):
        if isinstance(job.run, RunFolder) and not job.results:
            reason = job.reason or f"its status is {job.outcome}, and it has no results"
            warn(f"{short(job.run.path)} is left out: {reason.rstrip('.')}.")
            continue
        states = job.manifest and job.manifest.states_hash
        if isinstance(job.run, Run):
            states = layers_digest(job.run.layers)
        jobs.setdefault((states, *sorted((job.origin.texts() | _tags(job)).items())), job)
    if not jobs:
        raise InputError("None of these runs has results yet. Let one finish, or give other folders.")

    about = []
    for number, job in enumerate(jobs.values()):
        values = {key: as_typed(x) if isinstance(x, list) else x for key, x in job.origin.values.items()}
        folder = short(job.run.path) if isinstance(job.run, RunFolder) else None
        about.append(
            {
                "run": number,
                "name": job.described and job.described.name,
                "folder": folder,
                **_tags(job),
                **values,
            }
        )
    differing = set(differing_keys([job.origin.values for job in jobs.values()])) - {SOURCE_HASH}
    table = pd.DataFrame(about)
    table = table[
        [
            key
            for key in table
            if key in ("run", "name", "folder", SEED, *differing) or key.startswith("tags.")
        ]
    ]
    numbers = Numbers.of([job.results for job in jobs.values()]).table
    return table.join(numbers.rename(columns={key: f"result_{key}" for key in table})).reset_index(drop=True)


def _with_statuses(folders: Sequence[str]) -> Iterator[tuple[Path, str | None]]:
    """Yield each run's folder, with "dropped" if its sweep took it out."""
    for name in folders:
        sweeps = [each for each in folders_under(Path(name).expanduser()) if not isinstance(each, RunFolder)]
        dropped = []
        for sweep in (each for each in sweeps if each.manifest.dropped):
            kept = {run.path for run in sweep.runs()}
            dropped += [run.path for run in sweep.runs(with_dropped=True) if run.path not in kept]
        try:
            yield from ((run.path, None) for run in runs_in([name]) if isinstance(run, RunFolder))
        except InputError:
            if not dropped:
                raise
        yield from ((path, "dropped") for path in dropped)


def _tags(job: JobRecord) -> dict[str, str]:
    return {f"tags.{key}": value for key, value in (job.described.tags if job.described else {}).items()}


def _headlines(job: JobRecord, taken: Sequence[str]) -> dict[str, Any]:
    """A run's headlines. An earlier release kept none in the manifest, and its results must be read."""
    headlines = job.manifest.headlines if job.manifest else {}
    if headlines is None and job.run is not None:
        results = read_job(job.run).results
        headlines = {name: value for result in results for name, value in result.shown.headlines.items()}
    reserved = ("folder", "status", "size_mb", *taken)
    return {HEADLINE * (name in reserved) + name: value for name, value in (headlines or {}).items()}


def _sorted(table: pd.DataFrame, name: str, jobs: Sequence[JobRecord]) -> pd.DataFrame:
    """The table from the highest value down. A number that it lacks is added, from its deepest layer."""
    name = name if name in table else name.removeprefix(HEADLINE)
    if name not in table:
        results = {place: read_job(job.run).results for place, job in enumerate(jobs) if job.run}
        results = {place: own for place, own in results.items() if own}
        numbers = Numbers.of(list(results.values())) if results else None
        if numbers is None or name not in numbers.numeric:
            others = [each for each in numbers.numeric if not each.startswith(HEADLINE)] if numbers else []
            raise unknown("metric", name, dict.fromkeys([*table, *others]))
        deepest = numbers.table[name].groupby(level=0).last()
        table.insert(len(table.columns) - 1, name, deepest.set_axis(list(results)))
    values = pd.to_numeric(table[name], errors="coerce")
    order = values if values.count() == table[name].count() else table[name]
    return table.loc[order.sort_values(ascending=False, kind="stable").index]


def _bytes_in(folder: str) -> int:
    with os.scandir(folder) as entries:
        return sum(
            _bytes_in(entry.path)
            if entry.is_dir(follow_symlinks=False)
            else entry.stat(follow_symlinks=False).st_size
            for entry in entries
        )
