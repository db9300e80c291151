"""A sweep's report.html."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from urllib.parse import quote

import pandas as pd

from ratexp.contracts.result import Result
from ratexp.framework.pages.answer import sweep_answer
from ratexp.framework.pages.heading import data_of, end_notice, model_of, record_of, tag_facts
from ratexp.framework.pages.page import Link, Notice, Page, Section
from ratexp.framework.pages.sweep_tables import brief_result
from ratexp.framework.pages.text import counted, joined, percent
from ratexp.framework.store import SweepFolder
from ratexp.framework.store.folder import REPORT
from ratexp.framework.store.manifest import RunManifest, Status
from ratexp.rules.answers import example_budget
from ratexp.rules.page_parts import main_reasons
from ratexp.rules.rule_sets import rule_sets

_SETTINGS_WITH_RULES = 6
_NAMED = 4  # data sets, or models


@dataclass(frozen=True)
class JobRecord:
    """A job as its folder has it. One that is damaged or has not started has no manifest.

    `objective` and `is_best` are its score and its place in a search.
    """

    number: int
    swept: Mapping[str, str]
    outcome: str
    reason: str | None = None
    folder: str | None = None
    manifest: RunManifest | None = None
    results: Sequence[Result] = ()
    objective: float | None = None
    is_best: bool = False

    @property
    def setting(self) -> str:
        """Its swept values but the seed, as "key=value key=value"."""
        return " ".join(f"{key}={value}" for key, value in self.swept.items() if key != "seed")


def job_table(jobs: Sequence[JobRecord]) -> pd.DataFrame:
    """The table `jobs`: each job's number, swept values, outcome, reason and folder."""
    keys = list(dict.fromkeys(key for job in jobs for key in job.swept))
    rows = [
        {**job.swept, "job": job.number, "outcome": job.outcome, "reason": job.reason, "folder": job.folder}
        for job in jobs
    ]
    table = pd.DataFrame(rows, columns=["job", *keys, "outcome", "reason", "folder"])
    if any(job.is_best for job in jobs):
        table = table.assign(objective=[job.objective for job in jobs], best=[job.is_best for job in jobs])
    return table


def outcomes(jobs: Sequence[JobRecord]) -> str:
    """A sentence that counts the jobs by how they ended."""
    counts = pd.Series([job.outcome for job in jobs], dtype=object).value_counts()
    others = "".join(f", {count} {outcome}" for outcome, count in counts.items() if outcome != "finished")
    return f"{counts.get('finished', 0)} of {len(jobs)} jobs finished{others}."


def write_sweep_page(
    sweep: SweepFolder, jobs: Sequence[JobRecord], result: Result | None, status: Status, reason: str | None
) -> None:
    """Write the sweep's report.html. With no `result`, it lists the jobs and compares nothing."""
    manifest = sweep.manifest
    results = [result] if result else []
    keys = {key: "The value of this swept key." for job in jobs for key in job.swept}
    page = Page(sweep.path, "sweep/", keys)
    answer = sweep_answer(results)
    lead = page.lead_picture(answer.figures, results)
    hrefs = {
        job.number: f"{quote(job.folder)}/{REPORT}"
        for job in jobs
        if job.folder and (sweep.path / job.folder / REPORT).is_file()
    }
    sections = [_jobs_section(page, jobs, hrefs, result is not None)] if jobs else []
    if result and "equal_bits" in result.tables:
        table = result.tables["equal_bits"]
        brief = table.drop(columns=table.filter(regex="_(sd|jobs)$").columns)
        sections.append(page.table_section("equal_bits", brief, "equal_bits.csv"))
        sections.append(_rules_section(sweep, jobs, hrefs, example_budget(table)))
    if result:
        sections.append(page.section(brief_result(result), lead, but=["jobs", "equal_bits"]))
    started = [job.manifest for job in jobs if job.manifest]
    facts = {}
    if started:
        facts["Data"] = _listed(data_of(each, page.glossary) for each in started)
        facts["Model"] = _listed(model_of(each, page.glossary) for each in started)
    best = result.records.get("best") if result else None
    text = page.render(
        sections,
        _warnings(jobs, hrefs),
        title=manifest.name,
        facts=facts | {"Jobs": outcomes(jobs)} | tag_facts(manifest),
        record=record_of(manifest),
        winner=Notice("The best trial", best["words"], _links([best["job"]], hrefs)) if best else None,
        made=f"{manifest.created[:10]} · a ratexp sweep",
        end=_end(jobs, hrefs, result is not None, status, reason),
        answer=answer,
        lead=lead,
    )
    sweep.write_report(text)


def _listed(descriptions: Iterable[str]) -> str:
    """The distinct descriptions, one to a line. Of many, the first few are given and the rest counted."""
    lines = list(dict.fromkeys(descriptions))
    if len(lines) > _NAMED + 1:
        lines = [*lines[:_NAMED], f"and {len(lines) - _NAMED} others, which their jobs' pages name"]
    return "\n".join(lines)


def _end(
    jobs: Sequence[JobRecord], hrefs: Mapping[int, str], compared: bool, status: Status, reason: str | None
) -> Notice | None:
    """The notice for a sweep that has not finished, with links to the jobs that failed or were killed."""
    if status == "failed" and compared and any(job.outcome != "finished" for job in jobs):
        rest = "The table of jobs says why, and what follows rests on the jobs that have results."
        notice: Notice | None = Notice("Not every job finished", f"{reason or ''} {rest}".lstrip())
    else:
        more = "" if compared else "To compare the jobs so far: ratexp analyze run=FOLDER 'analysis=[]'"
        notice = end_notice("sweep", status, reason, more)
    failed = [job.number for job in jobs if job.outcome in ("failed", "killed")]
    return None if notice is None else notice._replace(links=_links(failed, hrefs))


def _links(numbers: Sequence[int], hrefs: Mapping[int, str]) -> list[Link]:
    """Links to those of these jobs that have a page. `hrefs` has each page's address by job number."""
    return [Link(f"job {number}", hrefs[number]) for number in numbers if number in hrefs]


def _warnings(jobs: Sequence[JobRecord], hrefs: Mapping[int, str]) -> list[Notice]:
    """Each warning once, with the jobs that gave it."""
    givers = defaultdict(list)
    for job in jobs:
        for warning in job.manifest.warnings if job.manifest else ():
            givers[warning].append(job.number)
    return [
        Notice("Warning from every job", warning)
        if len(numbers) == len(jobs)
        else Notice(f"Warning from {len(numbers)} of {len(jobs)} jobs", warning, _links(numbers, hrefs))
        for warning, numbers in givers.items()
    ]


def _jobs_section(page: Page, jobs: Sequence[JobRecord], hrefs: Mapping[int, str], compared: bool) -> Section:
    """The table of jobs, each linked to its page. jobs.csv exists only once they were `compared`."""
    table = job_table(jobs).assign(
        warnings=[len(job.manifest.warnings) if job.manifest else 0 for job in jobs]
    )
    table = table.drop(columns=[name for name in ("reason", "warnings") if not table[name].any()])
    section = page.table_section("jobs", table.drop(columns="folder"), "jobs.csv" if compared else "")
    for row, job in zip(section.grids[0].rows, jobs, strict=True):
        if job.number in hrefs:
            row[0] = Link(f"job {job.number}", hrefs[job.number])
    return section


def _rules_section(
    sweep: SweepFolder, jobs: Sequence[JobRecord], hrefs: Mapping[int, str], budget: float
) -> Section:
    """The best rules of each setting's first job within the `budget` of bits, as the answer compares them."""
    firsts: dict[str, JobRecord] = {}
    for job in jobs:
        if any("rules" in result.records for result in job.results):
            firsts.setdefault(job.setting, job)
    chosen = sorted(firsts.values(), key=lambda job: job.number)
    page = Page(sweep.path)
    shown = []
    for job in chosen[:_SETTINGS_WITH_RULES]:
        if sets := rule_sets(job.results):
            best = sets.best_within(budget)
            href = f"{hrefs[job.number]}#size-{best.layer}" if job.number in hrefs else None
            name = ", ".join(filter(None, [job.setting, f"job {job.number}"]))
            size = (
                f"{counted(best.count, 'rule')} of {best.bits:z.1f} bits, right on {percent(best.fidelity)}"
            )
            reasons = main_reasons(page, best, href, f"{name}: {size}")
            shown.append(reasons._replace(grid=replace(reasons.grid, file="")))
    notes = []
    if rest := [str(job.number) for job in chosen[_SETTINGS_WITH_RULES:]]:
        notes = [f"The other settings' rules are on their jobs' own pages: see job {joined(rest, 12)}."]
    about = (
        "From the first job of each setting: its best rules within that budget, or its briefest if none fit. "
        "The answer and the table above give means over all of a setting's jobs."
    )
    return Section("rules", f"The rules within {budget:g} bits", about, reasons=shown, notes=notes)
