"""Any mix of runs and sweeps as one table."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ratexp.contracts import Run
from ratexp.contracts.result import CORE, Result, by_layer, tables_of
from ratexp.errors import InputError
from ratexp.framework.config.identity import deciding_values
from ratexp.framework.files import short
from ratexp.framework.notices import warn
from ratexp.framework.store import RunFolder, SweepFolder
from ratexp.framework.store.manifest import RunManifest
from ratexp.framework.store.sweep_folder import runs_under


@dataclass(frozen=True)
class _Entry:
    name: str
    folder: str | None
    settings: dict[str, Any]
    layers: pd.DataFrame


def run_table(sources: Iterable[str | Path | Run]) -> pd.DataFrame:
    """Return a row for each run and layer, with the settings in which the runs differ."""
    entries = []
    for number, source in enumerate(_each_run(sources)):
        if isinstance(source, Run):
            if CORE not in source.tables:
                raise InputError(f"Run {number + 1} has no tables yet. Pass it through ratexp.analyze first.")
            settings = _settings(source, source.results, source.dataset.digest())
            entries.append(
                _Entry(source.name, None, settings | {"seed": source.seed}, by_layer(source.tables))
            )
        elif CORE in (manifest := source.manifest).analyses:
            results = source.results()
            settings = _settings(manifest, results, manifest.data_hash)
            entries.append(_Entry(manifest.name, short(source.path), settings, by_layer(tables_of(results))))
        else:
            warn(f"{short(source.path)} is left out: its status is {manifest.status}, and it has no results.")
    if not entries:
        raise InputError("None of these runs has results yet. Let one finish, or give other folders.")
    keys = _differing([entry.settings for entry in entries])
    frames = []
    for number, entry in enumerate(entries):
        about = {"run": number, "name": entry.name, "folder": entry.folder}
        about |= {key: entry.settings.get(key) for key in keys}
        layers = entry.layers.rename(columns={key: f"result_{key}" for key in about})
        frames.append(pd.DataFrame(about, index=layers.index).dropna(axis="columns", how="all").join(layers))
    table = pd.concat(frames, ignore_index=True)
    first = ["run", "name", "folder", *keys]
    return table.reindex(columns=[*first, *(column for column in table if column not in first)])


def _each_run(sources: Iterable[str | Path | Run]) -> Iterator[RunFolder | Run]:
    """Each run once, however many of the sources hold it."""
    seen: set[Path | Run] = set()
    for source in sources:
        stored = source.folder if isinstance(source, Run) else source
        runs: Sequence[RunFolder | Run] = [source] if isinstance(source, Run) else []
        if stored is not None:
            sweep = SweepFolder(stored)
            runs = sweep.runs() if sweep.exists else runs_under(sweep.path)
            if not runs:
                cause = "holds no runs" if sweep.path.is_dir() else "is not a folder"
                raise InputError(f"{stored} {cause}. Give folders of runs or sweeps, or one above them.")
        for run in runs:
            if (key := run if isinstance(run, Run) else run.path) not in seen:
                seen.add(key)
                yield run


def _settings(run: Run | RunManifest, results: Sequence[Result], data_hash: str | None) -> dict[str, Any]:
    """A run's settings as table cells. An analysis counts with its last options, not those of training."""
    values = deciding_values({**run.config, "analysis": {result.name: result.options for result in results}})
    cells = {
        key: json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        if isinstance(value, list)
        else value
        for key, value in values.items()
        if not key.endswith(("_target_", "data.given"))
    }
    code = {**run.code, **{f"analysis.{result.name}": result.code for result in results}}
    cells |= {f"{part}.code": fingerprint for part, fingerprint in code.items() if fingerprint}
    tags = {f"tags.{key}": value for key, value in run.tags.items()}
    return {**tags, **run.choices, **cells, "data_hash": data_hash and data_hash[:12]}


def _differing(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """The keys that have several values among the runs that have them, and always `seed` and the tags."""
    keys = dict.fromkeys(key for each in settings for key in each)
    counts = {key: len({each[key] for each in settings if key in each}) for key in keys}
    return [key for key in keys if key == "seed" or key.startswith("tags.") or counts[key] > 1]
