"""One run's report.html."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd
import yaml

from ratexp.contracts import Block, Section
from ratexp.contracts.numbers import overview
from ratexp.contracts.result import CORE, Result
from ratexp.errors import RatexpError
from ratexp.framework.pages.answer import answers_of
from ratexp.framework.pages.heading import described, end_notice, record_of, tag_facts
from ratexp.framework.pages.page import Link, Notice, Page
from ratexp.framework.store import RunFolder, SweepFolder
from ratexp.framework.store.folder import REPORT
from ratexp.framework.store.manifest import RunManifest, Status
from ratexp.framework.text import counted, joined, single_number

_METRIC_COLUMNS = ["name", "value", "meaning"]


def write_run_page(folder: RunFolder, status: Status | None = None, reason: str | None = None) -> None:
    """Write the page of a run in any state. `status` and `reason` replace the manifest's."""
    manifest = folder.manifest
    damaged = folder.damaged_results()
    results = folder.results(but=damaged)
    if status is None:
        status, reason = manifest.status, manifest.reason
    captions = {name: caption for result in results for name, caption in result.captions.items()}
    page = Page(folder.path, captions)
    answer, answering = answers_of(results)[0]
    facts = {group.capitalize(): described(group, manifest, page.glossary) for group in ("data", "model")}
    left_out = [f"analyses/{name}.json is damaged or gone, and is left out." for name in damaged]
    hints = [notice for result in results for notice in result.shown.notices if status == "finished"]
    undrawn = []
    if folder.draws_few_figures:
        undrawn = [name for name in captions if not (folder.path / "figures" / f"{name}.png").exists()]
    if undrawn:
        hints.append(
            f"This job repeats another with a new seed, so it leaves out {counted(len(undrawn), 'figure')}. "
            'For all of them, run "ratexp figures FOLDER", with this page\'s folder as FOLDER.'
        )
    text = page.render(
        answer,
        _sections(page, results, answering),
        [Notice("Warning", warning) for warning in (*manifest.warnings, *left_out)],
        title=manifest.name,
        back=_way_back(folder),
        facts=facts | tag_facts(manifest),
        record=record_of(manifest),
        made=f"{manifest.created[:10]} · ratexp {manifest.versions['ratexp']} · seed {manifest.seed}",
        end=end_notice("run", status, reason, _missing(manifest, [result.name for result in results])),
        hints=hints,
        undrawn=undrawn,
        config=yaml.safe_dump(manifest.config, sort_keys=False, allow_unicode=True),
        data_hash=manifest.data_hash,
    )
    folder.write_report(text)


def _sections(page: Page, results: Sequence[Result], answering: Result | None) -> list[Section]:
    """The sections in order: the parts of the result that answers, the overview, and then each result's own.

    The core result comes last, without the tables of which an analysis has a fuller version.
    """
    analyses = sorted((each for each in results if each.name != CORE), key=lambda each: each is not answering)
    core = [each for each in results if each.name == CORE]
    sections = list(answering.shown.parts) if answering else []
    if core:
        sections.append(Section("overview", blocks=[Block("overview", overview(results))]))
    for result in (*analyses, *core):
        replaced = [name for each in analyses if each is not result for name in each.tables]
        own = _section_of(page, result, replaced)
        if result is not answering:
            sections += result.shown.parts
            for answer in result.shown.answers:
                own = replace(own, heading=answer.question, about=answer.text)
        sections.append(own)
    return sections


def _section_of(page: Page, result: Result, but: Collection[str]) -> Section:
    """A result's findings, figures, tables and metrics, `but` these tables and those that its parts show."""
    placed = {*but, *(block.name for part in result.shown.parts for block in part.blocks)}
    blocks = []
    for name in (each for each in result.tables if each not in placed):
        is_open = name in page.glossary.tables and page.glossary.tables[name].open
        if not (table := result.tables[name]).empty:
            blocks.append(Block(name, table, style="open" if is_open else "folded", file=f"{name}.csv"))
    if result.metrics:
        rows = [
            (name, single_number(x), page.glossary.metrics.get(name, ""))
            for name, x in result.metrics.items()
        ]
        blocks.append(Block("single_numbers", pd.DataFrame(rows, columns=_METRIC_COLUMNS), style="folded"))
    options = [f"{key}={value}" for key, value in result.options.items() if key != "_target_"]
    notes = [f"Made by analysis={result.name}, with {', '.join(options)}."] if options else []
    name = f"analysis-{result.name}"
    return Section(name, findings=result.findings, figures=list(result.captions), blocks=blocks, notes=notes)


def _way_back(folder: RunFolder) -> Link | None:
    """A link to the page of the sweep that this run is a job of, if it is one."""
    with suppress(RatexpError):  # the sweep's own manifest may be damaged
        if (place := folder.manifest.sweep) and (sweep := SweepFolder.around(folder)):
            href = Path(os.path.relpath(sweep.path / REPORT, folder.path)).as_posix()
            return Link(f"Job {place.job} of {sweep.manifest.name}", href)
    return None


def _missing(manifest: RunManifest, done: Sequence[str]) -> str:
    """A sentence on the analyses that were asked for and are not `done`. It is "" if none or all are."""
    wanted = manifest.config.get("analysis")
    missing = [name for name in wanted if name not in done] if done and isinstance(wanted, Mapping) else []
    return f"What follows lacks the results of {joined(missing)}." if missing else ""
