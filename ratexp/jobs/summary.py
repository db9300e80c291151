"""Gathering a sweep's jobs into one summary."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd

from ratexp.contracts import Report
from ratexp.contracts.result import Result, by_layer, tables_of
from ratexp.errors import RatexpError
from ratexp.jobs.mirroring import Mirroring
from ratexp.report.sweep_page import write_sweep_page
from ratexp.store import RunFolder, SweepFolder
from ratexp.store.results import write_result
from ratexp.tracking.address import MlflowStore

_EMPTY_SUMMARY = ("layer", "width", "states", "resolution", "relevance", "shallow", "deep", "status", "mu")


def refresh(sweep: SweepFolder, store: MlflowStore | None) -> dict[str, pd.DataFrame]:
    """Bring the summary, the status and MLflow up to date with jobs that were analysed since."""
    tables = summarise(sweep)
    if sweep.manifest.status != "finished" and (tables["jobs"]["outcome"] == "finished").all():
        sweep.mark("finished")
    Mirroring(store, sweep).sync()
    return tables


def summarise(sweep: SweepFolder, problems: Mapping[str, str] | None = None) -> dict[str, pd.DataFrame]:
    """Write the sweep's tables, figures and report, and return the tables.

    `problems` holds, by folder, the failures that a job's own manifest could not or should not record.
    """
    from ratexp.analyses.sweep import compare_jobs
    from ratexp.plots.style import paper_style

    planned = sweep.manifest.planned
    keys = list(planned[0]) if planned else []
    jobs, layers, controls = [], [], []
    rules: dict[str, pd.DataFrame] = {}
    for run in sweep.runs():
        job, tables = _read_job(sweep, run, (problems or {}).get(str(run.path)))
        jobs.append(job)
        keys = keys or list(job["swept"])
        if "layers" in tables:
            layers.append(by_layer(tables).assign(**job["swept"], job=job["job"]))
        if len(tables.get("controls", ())) and {"control", "deep", "mu"} <= set(tables["controls"]):
            controls.append(tables["controls"].assign(**job["swept"]))
        if len(tables.get("rules", ())):
            setting = " ".join(f"{key}={value}" for key, value in job["swept"].items() if key != "seed")
            rules.setdefault(setting or "rules", tables["rules"])
    started = {job["job"] for job in jobs}
    jobs += [
        {"job": n, "swept": s, "outcome": "not started"} for n, s in enumerate(planned) if n not in started
    ]

    job_table = pd.DataFrame(
        [job.pop("swept") | job for job in jobs], columns=["job", *keys, "outcome", "reason", "folder"]
    )
    job_table = job_table.sort_values("job", ignore_index=True)
    tables = {"jobs": job_table, "summary": pd.DataFrame(columns=[*keys, *_EMPTY_SUMMARY, "job"])}
    comparison = Report()
    if layers:
        summary = pd.concat(layers).sort_values(["job", "layer"], ignore_index=True)
        tables["summary"] = summary[[*keys, *(column for column in summary if column not in keys)]]
        with paper_style():
            comparison = compare_jobs(tables["summary"], keys, pd.concat(controls) if controls else None)
    tables = {**comparison.tables, **tables}
    findings = [_outcomes(job_table), *comparison.findings]
    result = Result.of("sweep", Report({}, tables, comparison.figures, findings), {})
    write_result(sweep.path, result, comparison.plots)
    write_sweep_page(sweep, result, rules)
    return tables


def _read_job(
    sweep: SweepFolder, run: RunFolder, problem: str | None
) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """A row of jobs.csv, and the job's tables if it finished, or failed only in an analysis."""
    folder = run.path.relative_to(sweep.path).as_posix()
    job: dict[str, Any] = {"job": int(folder) if folder.isdecimal() else -1, "swept": {}, "folder": folder}
    try:
        manifest = run.manifest
        if manifest.sweep:
            job |= {"job": manifest.sweep.job, "swept": manifest.sweep.swept}
        if problem and problem != manifest.reason:
            return job | {"outcome": "failed", "reason": problem}, {}
        tables = tables_of(run.results()) if manifest.status in ("finished", "failed") else {}
        return job | {"outcome": manifest.status, "reason": manifest.reason}, tables
    except RatexpError as error:
        return job | {"outcome": "failed", "reason": str(error)}, {}


def _outcomes(jobs: pd.DataFrame) -> str:
    counts = jobs["outcome"].value_counts()
    others = "".join(f", {count} {outcome}" for outcome, count in counts.items() if outcome != "finished")
    return f"{counts.get('finished', 0)} of {len(jobs)} jobs finished{others}."
