"""What MLflow shows of a folder. Samples and their states never leave the folder."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from ratexp.contracts.result import Result
from ratexp.errors import RatexpError
from ratexp.framework.pages.answer import answers_of
from ratexp.framework.store import RunFolder, SweepFolder
from ratexp.framework.store.manifest import Manifest, RunManifest
from ratexp.framework.store.outputs import newest
from ratexp.framework.store.results import read_result
from ratexp.framework.store.run_folder import CURVES, WEIGHTS
from ratexp.framework.store.sweep_folder import SWEEP, TEXT_TABLES
from ratexp.framework.tracking.description import describe_run
from ratexp.framework.tracking.metrics import Point, curve_points, run_points, safe_key, sweep_points

_DATASET_LIMIT = 20
_TAG_LENGTH = 5000


@dataclass(frozen=True)
class Contents:
    """`datasets` holds each data set's name by its hash. `best` is the job that won a sweep's search.

    `unshared` are the params in which a sweep's jobs differ, and `dropped` the ids of those that it took out.
    """

    params: Mapping[str, str] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    datasets: Mapping[str, str] = field(default_factory=dict)
    description: str = ""
    points: list[Point] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    best: RunFolder | None = None
    unshared: Collection[str] = ()
    dropped: Sequence[str] = ()

    def is_outdated(self, param: str, value: str) -> bool:
        """Whether a param that MLflow has is no longer true of the folder."""
        return param in self.unshared or self.params.get(param, value) != value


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
    dropped = [folder_id for folder_id in manifest.dropped.values() if folder_id]
    if not sweep.has_summary or status == "running":  # a summary is of the jobs before, and would mislead
        return Contents(tags=_tags(manifest), description=_description(sweep, []), dropped=dropped)
    result, jobs = read_result(sweep.path, SWEEP), []
    for run in sweep.runs():
        with suppress(RatexpError):  # the summary reports a damaged one
            jobs.append(run.manifest)
    best = result.records.get("best")
    params = list(map(_params, jobs))
    shared = dict(sorted(set.intersection(*(set(each.items()) for each in params)))) if jobs else {}
    return Contents(
        tags=_tags(manifest) | ({"best_trial": best["words"]} if best else {}),
        best=RunFolder(sweep.path / best["folder"]) if best else None,
        params=shared,
        unshared={key for each in params for key in each} - shared.keys(),
        dropped=dropped,
        datasets=_datasets(jobs),
        description=_description(sweep, [result]),
        # A mean of half the jobs would mislead.
        points=sweep_points(result) if status in ("finished", "failed") else [],
        files=_files_of(sweep.path, [result], sweep.MANIFEST, *TEXT_TABLES),
    )


def _tags(manifest: Manifest) -> dict[str, str]:
    """The user's tags and the provenance, under MLflow's own names where it has them."""
    tags = {safe_key(key): value for key, value in manifest.tags.items()}
    # The UI shows a JOB's source whole. It takes any other for a path, and shows what follows the last slash.
    tags |= {"mlflow.source.name": manifest.command or "ratexp", "mlflow.source.type": "JOB"}
    if manifest.git:
        tags |= {"mlflow.source.git.commit": manifest.git.commit}
        tags |= {"mlflow.source.git.dirty": str(manifest.git.dirty).lower()}
    if manifest.platform:
        tags["ratexp.platform"] = manifest.platform
    tags["ratexp.versions"] = ", ".join(f"{name} {number}" for name, number in manifest.versions.items())
    return {key: value[:_TAG_LENGTH] for key, value in tags.items()}


def _params(manifest: RunManifest) -> dict[str, str]:
    """The config and the choices. An analysis counts with its last options, and not those at training."""
    analyses = {name: options for name, options in manifest.analysis_options.items() if options}
    return dict([*_flattened(manifest.config), *_flattened(analyses, "analysis.")]) | manifest.choices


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
    answer, _ = answers_of(results)[0]
    lines += [
        f"Best: {best['words']}"
        for each in results
        if each.name == SWEEP and (best := each.records.get("best"))
    ]
    findings = [line for result in results for line in result.findings if line not in answer.text]
    lines += answer.paragraphs
    if answer.next:
        lines.append(
            f"Next, run: {answer.next.replace('{folder}', 'FOLDER')}. The tag ratexp.folder names it."
        )
    return describe_run(answer.question, lines, findings)
