"""A sweep's report.html."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import quote

from ratexp.contracts import Block, Section
from ratexp.contracts.result import Result
from ratexp.framework.comparing.jobs import Jobs
from ratexp.framework.comparing.summary import job_table, outcomes
from ratexp.framework.pages.answer import answers_of
from ratexp.framework.pages.heading import described, end_notice, record_of, tag_facts
from ratexp.framework.pages.page import Link, Notice, Page
from ratexp.framework.store import SweepFolder
from ratexp.framework.store.folder import REPORT
from ratexp.framework.store.manifest import Status
from ratexp.framework.text import joined

_NAMED = 4  # data sets, models, or a key's values


def write_sweep_page(
    sweep: SweepFolder, jobs: Jobs, result: Result | None, status: Status, reason: str | None
) -> None:
    """Write the sweep's report.html. With no `result`, it lists the jobs and compares nothing."""
    manifest = sweep.manifest
    keys = dict.fromkeys(jobs.keys, "The job's value of this option.")
    page = Page(sweep.path, result.captions if result else {}, "sweep/", keys)
    answer, _ = answers_of([result] if result and result.shown.answers else [])[0]
    hrefs = {
        job.number: f"{quote(job.folder)}/{REPORT}"
        for job in jobs
        if job.folder and (sweep.path / job.folder / REPORT).is_file()
    }
    sections = list(result.shown.parts) if result else []
    if len(jobs):
        sections.append(_jobs_section(jobs, hrefs, result))
    started = [job.manifest for job in jobs if job.manifest]
    facts = {}
    for group in ("data", "model") if started else ():
        facts[group.capitalize()] = _listed(described(group, each, page.glossary) for each in started)
    if varied := [f"{key}: {_values_of(jobs, key)}" for key in jobs.keys]:
        facts["Varied"] = "\n".join(varied)
    best = result.records.get("best") if result else None
    text = page.render(
        answer,
        sections,
        _warnings(jobs, hrefs),
        title=manifest.name,
        facts=facts | {"Jobs": outcomes(jobs)} | tag_facts(manifest),
        record=record_of(manifest),
        winner=Notice("The best trial", best["words"], _links([best["job"]], hrefs)) if best else None,
        made=f"{manifest.created[:10]} · a ratexp sweep",
        end=_end(jobs, hrefs, result is not None, status, reason),
        hints=result.shown.notices if result else (),
    )
    sweep.write_report(text)


def _values_of(jobs: Jobs, key: str) -> str:
    """The distinct values that the jobs have for a key. Of many, the first few are given."""
    return joined(
        dict.fromkeys(str(job.swept[key]) for job in jobs if job.swept.get(key) is not None), _NAMED
    )


def _listed(descriptions: Iterable[str]) -> str:
    """The distinct descriptions, one to a line. Of many, the first few are given and the rest counted."""
    lines = list(dict.fromkeys(descriptions))
    if len(lines) > _NAMED + 1:
        lines = [*lines[:_NAMED], f"and {len(lines) - _NAMED} others, which their jobs' pages name"]
    return "\n".join(lines)


def _end(
    jobs: Jobs, hrefs: Mapping[int, str], compared: bool, status: Status, reason: str | None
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


def _warnings(jobs: Jobs, hrefs: Mapping[int, str]) -> list[Notice]:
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


def _jobs_section(jobs: Jobs, hrefs: Mapping[int, str], result: Result | None) -> Section:
    """The table of jobs, each linked to its page. jobs.csv exists only once there is a `result`."""
    table = result.tables["jobs"] if result else job_table(jobs)
    table = table.assign(
        job=[
            Link(f"job {job.number}", hrefs[job.number]) if job.number in hrefs else job.number
            for job in jobs
        ],
        warnings=[len(job.manifest.warnings) if job.manifest else 0 for job in jobs],
    )
    empty = [name for name in ("reason", "warnings") if not table[name].any()]
    block = Block(
        "jobs", table.drop(columns=["folder", *empty]), file="jobs.csv" if result else "", total=len(table)
    )
    return Section("jobs", blocks=[block])
