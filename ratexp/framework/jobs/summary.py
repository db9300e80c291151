"""Gathering a sweep's jobs into one summary."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from ratexp.contracts import Report
from ratexp.contracts.result import Result, by_layer, tables_of
from ratexp.errors import RatexpError
from ratexp.framework.config.identity import digest, job_digest
from ratexp.framework.config.planning import job_name, own_values
from ratexp.framework.config.spec import Objective, UnknownObjective
from ratexp.framework.jobs.job import RANKED_LAYER, objective_value
from ratexp.framework.notices import tell
from ratexp.framework.pages.answer import SWEEP
from ratexp.framework.pages.sweep_page import JobRecord, job_table, outcomes, write_sweep_page
from ratexp.framework.plugins.fingerprints import NO_OWN_CODE
from ratexp.framework.store import RunFolder, SweepFolder
from ratexp.framework.store.code import code_here, target_of
from ratexp.framework.store.manifest import Status
from ratexp.framework.store.results import write_result
from ratexp.rules.rule_sets import explains_a_table

_EMPTY_SUMMARY = ("layer", "width", "states", "resolution", "relevance", "shallow", "deep", "status", "mu")
_CUTTING = ("thresholds", "max_categories")  # these cut one table into other bits, so its hash would not do


def summarise(
    sweep: SweepFolder, problems: Mapping[str, str] | None = None, reason: str | None = None
) -> dict[str, pd.DataFrame]:
    """Write the sweep's tables, figures and report, and return the tables.

    `problems` holds, by folder, the failures that a job's own manifest could not or should not record.
    `reason` is what stopped the sweep itself, if anything did.
    """
    jobs = _of_one_version(_read_jobs(sweep, problems or {}, with_results=True), sweep)
    jobs, best = _ranked(jobs, sweep)
    summary, comparison = _compare(jobs, sweep)
    tables = {**comparison.tables, "jobs": job_table(jobs), "summary": summary}
    findings = [outcomes(jobs), *comparison.findings]
    records = {"jobs": _facts_for_the_answer(jobs), "best": best}
    report = Report({}, tables, comparison.figures, findings, records)
    result = Result.of(SWEEP, report, {})
    write_result(sweep.path, result, comparison.plots)
    is_whole = not reason and all(job.outcome == "finished" for job in jobs)
    write_sweep_page(sweep, jobs, result, "finished" if is_whole else "failed", reason)
    return tables


def write_interim_page(sweep: SweepFolder, status: Status, reason: str | None = None) -> None:
    """Write the page of a sweep that has begun or was stopped: its jobs so far, and no comparison."""
    write_sweep_page(sweep, _read_jobs(sweep, {}, with_results=False), None, status, reason)


def _of_one_version(jobs: Sequence[JobRecord], sweep: SweepFolder) -> list[JobRecord]:
    """Return the jobs with only those results that the standing version of their analysis made."""
    standing = _standing_versions(jobs, sweep)

    def is_stale(result: Result) -> bool:
        target = target_of(result.options)
        return target in standing and result.code != standing[target]

    kept = []
    for job in jobs:
        if stale := [result.name for result in job.results if is_stale(result)]:
            reason = f"An earlier version of the analysis {stale[0]} ran here, and is left out. Run it again."
            tell(f"Job {job.number}: {reason}")
            results = [result for result in job.results if not is_stale(result)]
            job = replace(job, results=results, reason=job.reason or reason)
        kept.append(job)
    return kept


def _standing_versions(jobs: Sequence[JobRecord], sweep: SweepFolder) -> dict[str | None, str | None]:
    """For the target of each of the user's analyses, the fingerprint of the version that the summary shows.

    That is the code here if any job has its result, and otherwise the version that wrote a result last.
    """
    candidates = []
    for job in jobs:
        for result in job.results:
            if (here := code_here(result.options)) != NO_OWN_CODE:
                record = sweep.path / str(job.folder) / "analyses" / f"{result.name}.json"
                candidates.append(((result.code == here, record.stat().st_mtime), result))
    worst_first = sorted(candidates, key=lambda candidate: candidate[0])
    return {target_of(result.options): result.code for _, result in worst_first}


def _ranked(jobs: Sequence[JobRecord], sweep: SweepFolder) -> tuple[list[JobRecord], dict[str, Any] | None]:
    """Return the jobs with their objectives, and the record of the best. Only a search has either."""
    search = sweep.manifest.search
    if search is None:
        return list(jobs), None
    objective = Objective(search.metric, search.layer)
    jobs = [replace(job, objective=_objective_of(job, objective, sweep)) for job in jobs]
    values = {job.number: job.objective for job in jobs if job.objective is not None}
    if not values:
        return jobs, None

    pick, extreme = (max, "highest") if search.direction == "maximize" else (min, "lowest")
    number = pick(values, key=lambda each: values[each])
    best = next(job for job in jobs if job.number == number)
    layer = search.layer or sweep.answers(RANKED_LAYER).get(digest(search.metric))
    metric = f"{search.metric} in layer {layer}" if layer else search.metric
    words = (
        f"Job {number} ({job_name(best.swept, number)}) has the {extreme} {metric}, {values[number]:.4g}, "
        f"of the {len(values)} trials that have one."
    )
    record = {"job": number, "folder": best.folder, "value": values[number], "words": words}
    return [replace(job, is_best=job is best) for job in jobs], record


def _objective_of(job: JobRecord, objective: Objective, search: SweepFolder) -> float | None:
    """A trial's value, if it finished and has one."""
    with suppress(UnknownObjective):  # the sweep has reported it
        if job.outcome == "finished":
            return objective_value(job.results, objective, search)
    return None


def _compare(jobs: Sequence[JobRecord], sweep: SweepFolder) -> tuple[pd.DataFrame, Report]:
    """Return the summary, with a row for each job and layer, and the comparison that is drawn from it."""
    from ratexp.analyses.sweep import compare_jobs
    from ratexp.framework.figures.style import paper_style

    keys = list(dict.fromkeys(key for job in jobs for key in job.swept))
    layers, controls = [], []
    for job in jobs:
        tables = tables_of(job.results)
        swept = dict.fromkeys(keys) | dict(job.swept)  # None for a key that its model or data do not have
        if "layers" in tables:
            kinds = RunFolder(sweep.path / str(job.folder)).layer_kinds()
            layers.append(by_layer(tables).assign(**swept, job=job.number, width_in=kinds))
        if len(tables.get("controls", ())) and {"control", "deep", "mu"} <= set(tables["controls"]):
            controls.append(tables["controls"].assign(**swept))
    if not layers:
        return pd.DataFrame(columns=[*keys, *_EMPTY_SUMMARY, "job"]), Report()

    summary = pd.concat(layers).sort_values(["job", "layer"], ignore_index=True)
    other_columns = [column for column in summary if column not in keys]
    summary = summary[[*keys, *other_columns]]
    with paper_style():
        return summary, compare_jobs(summary, keys, pd.concat(controls) if controls else None)


def _read_jobs(sweep: SweepFolder, problems: Mapping[str, str], *, with_results: bool) -> list[JobRecord]:
    """Return every job in order, also those that have not started, less those that repeat another.

    `problems` is as for `summarise`.
    """
    jobs = [_read_job(sweep, run, problems.get(str(run.path)), with_results) for run in sweep.runs()]
    started = {job.number for job in jobs} | sweep.repeats
    for number, swept in enumerate(sweep.manifest.planned):
        if number not in started:
            jobs.append(JobRecord(number, swept, "not started"))
    return sorted(_without_repeats(jobs), key=lambda job: job.number)


def _without_repeats(jobs: Sequence[JobRecord]) -> Iterator[JobRecord]:
    """Yield one job for each config: the first that finished, or else the first."""
    seen = set()
    for job in sorted(jobs, key=lambda job: (job.outcome != "finished", job.number)):
        config = job_digest(job.manifest.config, job.swept) if job.manifest else None
        if config is None or config not in seen:
            yield job
        seen.add(config)


def _read_job(sweep: SweepFolder, run: RunFolder, problem: str | None, with_results: bool) -> JobRecord:
    """Return what a job's folder tells. It has results if it finished, or failed only in an analysis.

    A job counts as failed if its folder is damaged, or its worker reported a `problem` that the folder lacks.
    """
    folder = run.path.relative_to(sweep.path).as_posix()
    number = int(folder) if folder.isdecimal() else -1
    job = JobRecord(number, {}, "failed", problem, folder)
    try:
        manifest = run.manifest
        job = replace(job, manifest=manifest)
        if manifest.sweep:
            job = replace(
                job, number=manifest.sweep.job, swept=own_values(manifest.sweep.swept, manifest.config)
            )
        if problem and problem != manifest.reason:
            return job
        results = run.results() if with_results and manifest.status in ("finished", "failed") else []
        return replace(job, outcome=manifest.status, reason=manifest.reason, results=results)
    except RatexpError as error:
        return replace(job, reason=str(error))


def _facts_for_the_answer(jobs: Sequence[JobRecord]) -> dict[str, Any]:
    """Return what the page's answer needs beyond the tables.

    `read_tables` is whether any job explains a table, `same_data` whether every setting had the same
    decisions to explain, and `guess_fidelity` the distinct scores of always guessing the commonest one.
    """
    data_by_setting: dict[str, set[str]] = {}
    guesses = set()
    for job in jobs:
        scores = [each.metrics["guess_fidelity"] for each in job.results if "guess_fidelity" in each.metrics]
        if job.manifest and scores:
            data = {key: value for key, value in job.manifest.config["data"].items() if key not in _CUTTING}
            description = repr([sorted(data.items()), scores[0]])
            data_by_setting.setdefault(job.setting, set()).add(description)
            guesses.add(scores[0])
    distinct_data = {frozenset(descriptions) for descriptions in data_by_setting.values()}
    return {
        "read_tables": any(explains_a_table(job.results) for job in jobs),
        "same_data": len(distinct_data) <= 1,
        "guess_fidelity": sorted(guesses),
    }
