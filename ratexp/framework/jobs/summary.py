"""Writing a sweep's summary into its folder: its tables, its figures, the best of a search, and its page."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean

import pandas as pd
from joblib import Parallel

from ratexp.contracts.result import Result
from ratexp.errors import InputError
from ratexp.framework.comparing.gathering import jobs_of, jobs_of_sweep
from ratexp.framework.comparing.jobs import JobRecord, Jobs
from ratexp.framework.comparing.summary import summarize
from ratexp.framework.config.identity import digest
from ratexp.framework.config.spec import Objective, UnknownObjective
from ratexp.framework.files import short
from ratexp.framework.jobs.background import make_all
from ratexp.framework.jobs.job import RANKED_LAYER, objective_value
from ratexp.framework.pages.sweep_page import write_sweep_page
from ratexp.framework.store import RunFolder, SweepFolder
from ratexp.framework.store.manifest import Status
from ratexp.framework.store.provenance import provenance_here
from ratexp.framework.store.results import Files, renderers, write_rendered
from ratexp.framework.store.sweep_folder import SWEEP
from ratexp.framework.text import counted, joined, latex_table, markdown_table


def write_summary(
    sweep: SweepFolder,
    problems: Mapping[str, str] | None = None,
    reason: str | None = None,
    workers: Parallel | None = None,
) -> tuple[set[int], str | None]:
    """Write a locked sweep's tables, figures, page and status.

    `problems` holds, by folder, the failures that a job's own manifest could not or should not record.
    `reason` is what stopped the sweep itself, if anything did, and `workers` are its idle ones. Returns the
    numbers of the jobs that have not finished, and that reason with the error of any plugin's summary.
    """
    jobs = jobs_of_sweep(sweep, problems)
    summary = summarize(jobs)
    result = _with_ranking(summary.result, jobs, sweep)
    outputs = make_all(renderers(result, summary.plots), workers)
    write_rendered(sweep.path, SWEEP, result.to_json(), [*outputs, _as_text(result)])
    unfinished = {job.number for job in jobs if job.outcome != "finished"}
    reason = " ".join(filter(None, [reason, *summary.problems])) or None
    status: Status = "failed" if unfinished or reason else "finished"
    write_sweep_page(sweep, jobs, result, status, reason)
    if (sweep.manifest.status, sweep.manifest.reason) != (status, reason):
        sweep.mark(status, reason)
    return unfinished, reason


def write_joined_summary(sources: Sequence[RunFolder | SweepFolder], new: SweepFolder) -> str | None:
    """Write the summary of any runs and sweeps into a folder of its own. Returns a plugin's error, if any."""
    new.refuse_foreign_files()
    if new.exists and not new.manifest.sources:
        raise InputError(f"{short(new.path)} holds a sweep of its own. Give --into a new folder.")
    for source in sources:
        if source.path == new.path or (source.exists and new.path.is_relative_to(source.path)):
            raise InputError(
                f"{short(new.path)} lies in one of the sources. Give --into a folder beside them."
            )
    jobs_of([source.path for source in sources], new.path, with_results=False)  # bad input leaves no folder
    name = f"summary of {joined((source.path.name for source in sources), 4)}"
    with new.locked():
        if not new.exists:
            new.create(name, provenance_here(), sources=["."])
        new.update(name=name, sources=[os.path.relpath(source.path, new.path) for source in sources])
        return write_summary(new)[1]


def write_interim_page(sweep: SweepFolder, status: Status, reason: str | None = None) -> None:
    """Write the page of a sweep that has begun or was stopped: its jobs so far, and no comparison."""
    write_sweep_page(sweep, jobs_of_sweep(sweep, with_results=False), None, status, reason)


def _as_text(result: Result) -> Files:
    """The means and the contrasts as the page shows them, in Markdown and LaTeX."""
    shown = {block.name: block.table for part in result.shown.parts[::-1] for block in part.blocks}
    files = {}
    for name in ("means", "contrasts"):
        if (table := shown.get(name)) is not None:
            files[f"{name}.md"] = f"{markdown_table(table)}\n".encode()
            files[f"{name}.tex"] = f"{latex_table(table)}\n".encode()
    return files


def _with_ranking(result: Result, jobs: Jobs, sweep: SweepFolder) -> Result:
    """For a search, the result with each job's objective and the record of the best setting.

    Settings are ranked by their mean over the seeds. One that lacks a seed's value is passed over.
    """
    if (search := sweep.manifest.search) is None:
        return result
    values = {job.number: _objective_of(job, Objective(search.metric, search.layer), sweep) for job in jobs}
    by_setting: dict[str, list[JobRecord]] = defaultdict(list)
    for job in jobs:
        if values[job.number] is not None:
            by_setting[job.setting].append(job)
    if not by_setting:
        return result
    seeds = max(map(len, by_setting.values()))
    means = {
        name: fmean(values[job.number] or 0 for job in own)
        for name, own in by_setting.items()
        if len(own) == seeds
    }

    pick, extreme = (max, "highest") if search.direction == "maximize" else (min, "lowest")
    setting = pick(means, key=lambda name: means[name])
    first = by_setting[setting][0]
    layer = search.layer or sweep.answers(RANKED_LAYER).get(digest(search.metric))
    metric = f"{search.metric} in layer {layer}" if layer else search.metric
    winner, over = f"Job {first.number} ({setting})", ""
    if seeds > 1:
        winner, over = f"The setting {setting}", f" on average over {seeds} seeds"
    words = (
        f"{winner} has the {extreme} {metric}, {means[setting]:.4g}{over}, "
        f"of the {counted(len(means), 'trial')} that have one."
    )
    best = {"job": first.number, "folder": first.folder, "value": means[setting], "words": words}
    table = result.tables["jobs"].assign(
        objective=pd.Series([values[job.number] for job in jobs], dtype=float),
        best=[job.setting == setting for job in jobs],
    )
    return replace(result, tables={**result.tables, "jobs": table}, records={**result.records, "best": best})


def _objective_of(job: JobRecord, objective: Objective, search: SweepFolder) -> float | None:
    """A trial's value, if it finished and has one."""
    with suppress(UnknownObjective):  # the sweep has reported it
        if job.outcome == "finished":
            return objective_value(job.results, objective, search)
    return None
