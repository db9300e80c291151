"""Reading any mix of runs and sweeps as jobs, each of which counts once."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ratexp.contracts import Run
from ratexp.contracts.result import CORE
from ratexp.errors import InputError, RatexpError
from ratexp.framework.comparing.jobs import JobRecord, Jobs
from ratexp.framework.comparing.settings import SEED, SOURCE_HASH, Origin, keys_of, values_of
from ratexp.framework.config.identity import own_values
from ratexp.framework.store import RunFolder, SweepFolder
from ratexp.framework.store.arrays import layers_digest
from ratexp.framework.store.migrations import UNKNOWN_SOURCE
from ratexp.framework.store.sweep_folder import folders_under

Source = str | Path | Run


def jobs_of_sweep(
    sweep: SweepFolder, problems: Mapping[str, str] | None = None, *, with_results: bool = True
) -> Jobs:
    """A sweep's jobs, also those that have not started.

    `problems` holds, by folder, the failures that a job's own manifest could not or should not record.
    """
    manifest = sweep.manifest
    if manifest.sources:
        return jobs_of([sweep.path], sweep.path, with_results=with_results)
    problems = problems or {}
    records = [read_job(run, problems.get(str(run.path)), with_results) for run in sweep.runs()]
    accounted = {record.number for record in records} | sweep.repeats | manifest.dropped.keys()
    for number, swept in manifest.planned.items():
        if number not in accounted:
            records.append(JobRecord(number, Origin({}, swept), "not started"))
    records.sort(key=lambda record: record.number)
    return _as_jobs(records, sweep.path, is_search=manifest.search is not None)


def jobs_of(sources: Iterable[Source], base: Path, *, with_results: bool = True) -> Jobs:
    """The runs in these sources as jobs, numbered anew. Their folders are given as seen from `base`."""
    jobs = _as_jobs([read_job(run, None, with_results) for run in runs_in(sources)], base)
    numbered = [replace(job, number=number) for number, job in enumerate(jobs)]
    return replace(jobs, records=numbered)


def runs_in(sources: Iterable[Source]) -> list[RunFolder | Run]:
    """Each run once, however many of the sources hold it. Dropped jobs count only where they are named."""
    found: dict[Path | Run, RunFolder | Run] = {}
    for source in sources:
        if isinstance(source, Run) and source.folder is None:
            found[source] = source
            continue
        path = Path(str(source.folder if isinstance(source, Run) else source)).expanduser().resolve()
        if not (runs := list(_runs_under(path))):
            cause = "holds no runs" if path.is_dir() else "is not a folder"
            named = path if isinstance(source, Run) else source
            raise InputError(f"{named} {cause}. Give folders of runs or sweeps, or one above them.")
        found |= {run.path: run for run in runs}
    return list(found.values())


def read_job(run: RunFolder | Run, problem: str | None = None, with_results: bool = True) -> JobRecord:
    """What a run tells of itself. It has results if it finished, or failed only in an analysis.

    It counts as failed if its folder is damaged, or its worker reported a `problem` that the folder lacks.
    """
    if isinstance(run, Run):
        return _job_in_memory(run)
    number = int(run.path.name) if run.path.name.isdecimal() else -1
    job = JobRecord(number, Origin({}), "failed", problem, run=run)
    try:
        manifest = run.manifest
        job = replace(job, manifest=manifest, number=manifest.sweep.job if manifest.sweep else number)
        if not problem or problem == manifest.reason:
            has_results = with_results and manifest.status in ("finished", "failed")
            results = run.results() if has_results else []
            job = replace(job, outcome=manifest.status, reason=manifest.reason, results=results)
    except RatexpError as error:
        job = replace(job, reason=str(error))
    if job.manifest is None:
        return job

    configured = manifest.config.get("analysis")
    analyses = (configured if isinstance(configured, dict) else {}) | manifest.analysis_options
    analyses |= {result.name: result.options for result in job.results}
    values = values_of(manifest, analyses, {each.name: each.code for each in job.results}, manifest.data_hash)
    if manifest.source_hash not in (None, UNKNOWN_SOURCE):
        values[SOURCE_HASH] = str(manifest.source_hash)[:12]
    if "model" not in manifest.config:
        values["model"] = str(manifest.states_hash)[:12]
    if manifest.sweep is None:
        return replace(job, origin=Origin(values))
    swept = own_values(manifest.sweep.swept, manifest.config)
    return replace(job, origin=Origin(values, swept, (manifest.sweep.id, manifest.sweep.launch)))


def _job_in_memory(run: Run) -> JobRecord:
    if CORE not in run.tables:
        raise InputError(f"The run {run.name!r} has no tables yet. Pass it through ratexp.analyze first.")
    analyses = {result.name: result.options for result in run.results}
    values = values_of(run, analyses, {each.name: each.code for each in run.results}, run.dataset.digest())
    if "model" not in run.config:  # only its states tell it from another
        values["model"] = layers_digest(run.layers)[:12]
    return JobRecord(-1, Origin(values), "finished", results=run.results, run=run)


def _runs_under(path: Path, seen: Sequence[Path] = ()) -> Iterator[RunFolder]:
    """Yield the runs at or below a path, and those that a summary at that very path was made of."""
    for folder in folders_under(path):
        if isinstance(folder, RunFolder):
            yield folder
            continue
        yield from folder.runs()
        if folder.path == path and path not in seen:
            for source in folder.manifest.sources:
                if not (place := (path / source).resolve()).is_dir():
                    raise InputError(f"{path} sums up {place}, which is gone. Run ratexp summarize again.")
                yield from _runs_under(place, [*seen, path])


def _as_jobs(records: Sequence[JobRecord], base: Path, is_search: bool = False) -> Jobs:
    """Name the jobs by the keys that set them apart, and keep one of those that share all their values.

    That is the first that finished, which also gets the analyses that only its repeats have.
    """
    keys = keys_of([record.origin for record in records])
    kept: dict[object, JobRecord] = {}
    for place, record in sorted(enumerate(records), key=lambda each: each[1].outcome != "finished"):
        swept = {key: text for key in keys if (text := record.origin.text(key)) is not None}
        folder = None
        if isinstance(record.run, RunFolder):
            folder = str(record.run.path)
            with suppress(ValueError):  # it is on another drive
                folder = Path(os.path.relpath(folder, base)).as_posix()
        identity = (*swept.items(), record.origin.text(SEED)) if record.origin.values else place
        first = kept.setdefault(identity, replace(record, swept=swept, folder=folder, place=place))
        names = {result.name for result in first.results}
        further = [result for result in record.results if names and result.name not in names]
        kept[identity] = replace(first, results=[*first.results, *further])
    return Jobs(sorted(kept.values(), key=lambda job: job.place), keys, is_search)
