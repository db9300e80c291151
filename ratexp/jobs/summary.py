"""Gathering a sweep's jobs into one summary."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from ratexp.contracts import Report
from ratexp.contracts.result import Result, by_layer, tables_of
from ratexp.errors import RatexpError
from ratexp.jobs.mirroring import Mirroring
from ratexp.report.answer import SWEEP
from ratexp.report.rule_sets import explains_a_table
from ratexp.report.sweep_page import JobRecord, job_table, outcomes, write_sweep_page
from ratexp.store import RunFolder, SweepFolder
from ratexp.store.manifest import Status
from ratexp.store.results import write_result
from ratexp.tracking.address import MlflowStore

_EMPTY_SUMMARY = ("layer", "width", "states", "resolution", "relevance", "shallow", "deep", "status", "mu")
_CUTTING = ("thresholds", "max_categories")  # these cut one table into other bits, so its hash would not do


def refresh(sweep: SweepFolder, store: MlflowStore | None) -> dict[str, pd.DataFrame]:
    """Bring the summary, the status and MLflow up to date with jobs that were analysed since."""
    tables = summarise(sweep)
    if sweep.manifest.status != "finished" and (tables["jobs"]["outcome"] == "finished").all():
        sweep.mark("finished")
    Mirroring(store, sweep).sync()
    return tables


def summarise(
    sweep: SweepFolder, problems: Mapping[str, str] | None = None, reason: str | None = None
) -> dict[str, pd.DataFrame]:
    """Write the sweep's tables, figures and report, and return the tables.

    `problems` holds, by folder, the failures that a job's own manifest could not or should not record.
    `reason` is what stopped the sweep itself, if anything did.
    """
    from ratexp.analyses.sweep import compare_jobs
    from ratexp.plots.style import paper_style

    jobs = _read_jobs(sweep, problems or {}, with_results=True)
    keys = list(dict.fromkeys(key for job in jobs for key in job.swept))
    layers, controls = [], []
    for job in jobs:
        tables = tables_of(job.results)
        if "layers" in tables:
            layers.append(by_layer(tables).assign(**job.swept, job=job.number))
        if len(tables.get("controls", ())) and {"control", "deep", "mu"} <= set(tables["controls"]):
            controls.append(tables["controls"].assign(**job.swept))

    tables = {"jobs": job_table(jobs), "summary": pd.DataFrame(columns=[*keys, *_EMPTY_SUMMARY, "job"])}
    comparison = Report()
    if layers:
        summary = pd.concat(layers).sort_values(["job", "layer"], ignore_index=True)
        tables["summary"] = summary[[*keys, *(column for column in summary if column not in keys)]]
        with paper_style():
            comparison = compare_jobs(tables["summary"], keys, pd.concat(controls) if controls else None)
    tables = {**comparison.tables, **tables}
    findings = [outcomes(jobs), *comparison.findings]
    result = Result.of(SWEEP, Report({}, tables, comparison.figures, findings, {"jobs": _about(jobs)}), {})
    write_result(sweep.path, result, comparison.plots)
    is_whole = not reason and all(job.outcome == "finished" for job in jobs)
    write_sweep_page(sweep, jobs, result, "finished" if is_whole else "failed", reason)
    return tables


def write_interim_page(sweep: SweepFolder, status: Status, reason: str | None = None) -> None:
    """Write the page of a sweep that has begun or was stopped: its jobs so far, and no comparison."""
    write_sweep_page(sweep, _read_jobs(sweep, {}, with_results=False), None, status, reason)


def _read_jobs(sweep: SweepFolder, problems: Mapping[str, str], *, with_results: bool) -> list[JobRecord]:
    """Every job in order, also those that have not started."""
    jobs = [_read_job(sweep, run, problems.get(str(run.path)), with_results) for run in sweep.runs()]
    started, planned = {job.number for job in jobs}, enumerate(sweep.manifest.planned)
    jobs += [JobRecord(number, swept, "not started") for number, swept in planned if number not in started]
    return sorted(jobs, key=lambda job: job.number)


def _read_job(sweep: SweepFolder, run: RunFolder, problem: str | None, with_results: bool) -> JobRecord:
    """A job has results if it finished, or failed only in an analysis."""
    folder = run.path.relative_to(sweep.path).as_posix()
    job = JobRecord(int(folder) if folder.isdecimal() else -1, {}, "failed", problem, folder)
    try:
        job = replace(job, manifest=(manifest := run.manifest))
        if manifest.sweep:
            job = replace(job, number=manifest.sweep.job, swept=manifest.sweep.swept)
        if problem and problem != manifest.reason:
            return job
        results = run.results() if with_results and manifest.status in ("finished", "failed") else []
        return replace(job, outcome=manifest.status, reason=manifest.reason, results=results)
    except RatexpError as error:
        return replace(job, reason=str(error))


def _about(jobs: Sequence[JobRecord]) -> dict[str, Any]:
    """What the sweep's answer needs, beyond its tables."""
    tasks: dict[str, set[str]] = {}
    guesses = set()
    for job in jobs:
        guess = next(
            (r.metrics["guess_fidelity"] for r in job.results if "guess_fidelity" in r.metrics), None
        )
        if job.manifest and guess is not None:
            data = {key: value for key, value in job.manifest.config["data"].items() if key not in _CUTTING}
            tasks.setdefault(job.setting, set()).add(repr([sorted(data.items()), guess]))
            guesses.add(guess)
    return {
        "read_tables": any(explains_a_table(job.results) for job in jobs),
        "same_data": len(set(map(frozenset, tasks.values()))) <= 1,
        "guess_fidelity": sorted(guesses),
    }
