"""What MLflow shows of a folder. Samples and their states never leave the folder."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from ratexp.contracts.result import Result, by_layer, tables_of
from ratexp.store import RunFolder, SweepFolder
from ratexp.store.manifest import Manifest
from ratexp.store.results import read_result
from ratexp.store.run_folder import CURVES, WEIGHTS
from ratexp.tracking.description import describe_run

Point = tuple[str, int, float]  # key, step, value; a value that is not finite is not sent

_SETTING_LIMIT = 20
_PARENT_METRICS = (
    "explained_all_ranks",
    "explained",
    "explained_by_parent",
    "mu",
    "mu_sd",
    "resolution",
    "relevance",
    "fidelity",
    "rule_fidelity",
)


@dataclass(frozen=True)
class Contents:
    params: Mapping[str, str] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    description: str = ""
    points: list[Point] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)


def run_contents(folder: RunFolder) -> Contents:
    manifest, results = folder.manifest, folder.results()
    points = list(curve_points(folder.curves())) if folder.is_trained else []
    if results:
        layers = by_layer(tables_of(results))
        points += _stepped(layers.drop(columns=["shallow", "deep"], errors="ignore"))
        points += [(safe_key(key), 0, value) for result in results for key, value in result.metrics.items()]
    files = [folder.path / name for name in manifest.checksums if name.startswith((WEIGHTS, CURVES))]
    return Contents(
        params=dict(_flattened(manifest.config)) | manifest.choices,
        tags={"data_hash": manifest.data_hash or ""},
        description=_description(
            manifest, [*(line for result in results for line in result.findings), *manifest.warnings]
        ),
        points=points,
        files=[*files, *_files_of(folder.path, results, folder.MANIFEST, "config.yaml")],
    )


def sweep_contents(sweep: SweepFolder) -> Contents:
    """The UI folds children away, so the parent carries their means."""
    if not (sweep.path / "analyses" / "sweep.json").exists():
        return Contents(description=_description(sweep.manifest, []))
    result = read_result(sweep.path, "sweep")
    settings = list(result.tables["means"].groupby("setting", sort=False)) if "means" in result.tables else []
    points = []
    if sweep.manifest.status in ("finished", "failed"):  # a mean of half the jobs would mislead
        for setting, rows in settings[:_SETTING_LIMIT]:
            suffix = "" if len(settings) == 1 else "/" + safe_key(str(setting).replace("=", " "))
            points += _stepped(rows.filter(["layer", *_PARENT_METRICS]), suffix)
    return Contents(
        description=_description(sweep.manifest, result.findings),
        points=points,
        files=_files_of(sweep.path, [result], sweep.MANIFEST),
    )


def curve_points(curves: Iterable[Mapping[str, float]]) -> Iterator[Point]:
    for point in curves:
        for name in point.keys() - {"layer", "epoch"}:
            yield f"train/{safe_key(name)}/layer_{point['layer']:02}", int(point["epoch"]), point[name]


def safe_key(name: str) -> str:
    """MLflow refuses most punctuation in keys. A checksum keeps apart the names that lose some."""
    safe = re.sub(r"[^\w .-]|\.(?=\.)|^\.", "_", name)[:160]
    return safe if safe == name and name else f"{safe}-{zlib.crc32(name.encode()) % 0x10000:04x}"


def _stepped(table: pd.DataFrame, suffix: str = "") -> list[Point]:
    """Each number, with its layer as the step, so that MLflow's charts draw it against layer."""
    numbers = table.set_index("layer").select_dtypes("number").astype(float)
    return [
        (safe_key(str(name)) + suffix, int(layer), value)
        for name, column in numbers.items()
        for layer, value in column.items()
    ]


def _flattened(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        elif key != "_target_":
            yield safe_key(f"{prefix}{key}"), str(value)[:6000]


def _files_of(folder: Path, results: Iterable[Result], *always: str) -> list[Path]:
    names = [*always, "report.html"]
    for result in results:
        names += [f"analyses/{result.name}.json", *(f"{table}.csv" for table in result.tables)]
        names += [f"figures/{figure}.{kind}" for figure in result.captions for kind in ("png", "pdf", "csv")]
    return [folder / name for name in dict.fromkeys(names) if (folder / name).is_file()]


def _description(manifest: Manifest, lines: Iterable[str]) -> str:
    return describe_run(manifest.name, [*([f"Failed: {manifest.reason}"] if manifest.reason else []), *lines])
