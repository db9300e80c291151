"""What MLflow shows of a folder. Samples and their states never leave the folder."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from ratexp.contracts.result import Result
from ratexp.errors import RatexpError
from ratexp.framework.pages.answer import SWEEP, answer_of
from ratexp.framework.store import RunFolder, SweepFolder
from ratexp.framework.store.manifest import Manifest, RunManifest
from ratexp.framework.store.outputs import newest
from ratexp.framework.store.results import read_result
from ratexp.framework.store.run_folder import CURVES, WEIGHTS
from ratexp.framework.tracking.description import describe_run
from ratexp.framework.tracking.metrics import Point, curve_points, run_points, safe_key, sweep_points

_DATASET_LIMIT = 20
_TAG_LENGTH = 5000


@dataclass(frozen=True)
class Contents:
    """`datasets` holds each data set's name by its hash. `best` is the job that won a sweep's search."""

    params: Mapping[str, str] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    datasets: Mapping[str, str] = field(default_factory=dict)
    description: str = ""
    points: list[Point] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    best: RunFolder | None = None


def run_contents(folder: RunFolder) -> Contents:
    manifest, results = folder.manifest, folder.results()
    curves = list(curve_points(folder.curves())) if folder.is_trained else []
    files = [folder.path / name for name in manifest.checksums if name.startswith((WEIGHTS, CURVES))]
    files += [
        file
        for name, is_tracked in manifest.copies.items()
        if is_tracked and (file := folder.path / name).is_file()
    ]
    code = {
        f"ratexp.code.{group}": fingerprint for group, fingerprint in manifest.code.items() if fingerprint
    }
    return Contents(
        params=_params(manifest),
        tags=_tags(manifest) | {"data_hash": manifest.data_hash or ""} | code,
        datasets=_datasets([manifest]),
        description=_description(folder, results, manifest.warnings),
        points=[*(run_points(results) if results else ()), *curves],
        files=[*files, *_files_of(folder.path, results, folder.MANIFEST, "config.yaml")],
    )


def sweep_contents(sweep: SweepFolder, status: str) -> Contents:
    """The UI folds children away, so the parent carries their means and what they share."""
    manifest = sweep.manifest
    if not sweep.has_summary:
        return Contents(tags=_tags(manifest), description=_description(sweep, []))
    result, jobs = read_result(sweep.path, "sweep"), []
    for run in sweep.runs():
        with suppress(RatexpError):  # the summary reports a damaged one
            jobs.append(run.manifest)
    best = result.records.get("best")
    have_all_started = len(jobs) + len(sweep.repeats) >= len(manifest.planned)
    return Contents(
        tags=_tags(manifest) | ({"best_trial": best["words"]} if best else {}),
        best=RunFolder(sweep.path / best["folder"]) if best else None,
        # A param can never change, so none is logged while a job that is still to start might differ.
        params=_shared_params(jobs) if jobs and have_all_started else {},
        datasets=_datasets(jobs),
        description=_description(sweep, [result]),
        # A mean of half the jobs would mislead.
        points=sweep_points(result.tables) if status in ("finished", "failed") else [],
        files=_files_of(sweep.path, [result], sweep.MANIFEST),
    )


def _tags(manifest: Manifest) -> dict[str, str]:
    """The user's tags and the provenance, under MLflow's own names where it has them."""
    tags = {safe_key(key): value for key, value in manifest.tags.items()}
    tags |= {"mlflow.source.name": manifest.command or "ratexp", "mlflow.source.type": "LOCAL"}
    if manifest.git:
        tags |= {"mlflow.source.git.commit": manifest.git.commit}
        tags |= {"mlflow.source.git.dirty": str(manifest.git.dirty).lower()}
    if manifest.platform:
        tags["ratexp.platform"] = manifest.platform
    tags["ratexp.versions"] = ", ".join(f"{name} {number}" for name, number in manifest.versions.items())
    return {key: value[:_TAG_LENGTH] for key, value in tags.items()}


def _params(manifest: RunManifest) -> dict[str, str]:
    return dict(_flattened(manifest.config)) | manifest.choices


def _shared_params(jobs: Sequence[RunManifest]) -> dict[str, str]:
    shared = set(_params(jobs[0]).items())
    for job in jobs[1:]:
        shared &= _params(job).items()
    swept = jobs[0].sweep.swept if jobs[0].sweep else {}  # a sweeper may yet try other values
    return {key: value for key, value in sorted(shared) if key not in swept}


def _datasets(runs: Iterable[RunManifest]) -> dict[str, str]:
    """A data set is named after its file, or else after its choice in the config."""
    names: dict[str, str] = {}
    for run in runs:
        if run.data_hash and len(names) < _DATASET_LIMIT:
            file = (run.config.get("data") or {}).get("path")
            names[run.data_hash] = PurePath(str(file)).name if file else run.choices.get("data", "data")
    return names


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
    files = [file for name in names for file in (folder / name, newest(folder / name))]
    return [file for file in dict.fromkeys(files) if file.is_file()]


def _description(
    folder: RunFolder | SweepFolder, results: Sequence[Result], warnings: Sequence[str] = ()
) -> str:
    manifest = folder.manifest
    lines = [f"Failed: {manifest.reason}"] if manifest.reason else []
    lines += [f"Warning: {warning}" for warning in warnings]
    if not results:
        return describe_run(manifest.name, lines)
    answer = answer_of(folder, results)
    lines += [
        f"Best: {best['words']}"
        for each in results
        if each.name == SWEEP and (best := each.records.get("best"))
    ]
    findings = [line for result in results for line in result.findings if line not in answer.text]
    return describe_run(answer.question, [*lines, f"Answer: {answer.text}"], findings)
