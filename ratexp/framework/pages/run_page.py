"""One run's report.html."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd
import yaml

from ratexp.contracts.result import CORE, Result, by_layer, overview, tables_of
from ratexp.errors import RatexpError
from ratexp.framework.pages.answer import readable_results, run_answer
from ratexp.framework.pages.heading import data_of, end_notice, model_of, record_of, tag_facts
from ratexp.framework.pages.page import Link, Notice, Page, Picture, Section
from ratexp.framework.pages.text import joined
from ratexp.framework.store import RunFolder, SweepFolder
from ratexp.framework.store.folder import REPORT
from ratexp.framework.store.manifest import RunManifest, Status
from ratexp.rules.page_parts import factors_section, main_reasons, rules_section
from ratexp.rules.rule_sets import RuleSets, has_rules, rule_sets

_RULE_TABLES = ("rules", "rules_by_decision", "factors")
_FURTHER_READINGS = ("explained", "verdict_by_parent", "explained_all_ranks")
_NO_REASONS = (
    "This run has not looked for reasons for the table's decisions. To add them with no retraining: "
    "ratexp analyze run=FOLDER analysis=adequacy"
)


def write_run_page(folder: RunFolder, status: Status | None = None, reason: str | None = None) -> None:
    """Write the page of a run in any state. `status` and `reason` replace the manifest's."""
    manifest = folder.manifest
    results = readable_results(folder)
    if status is None:
        status, reason = manifest.status, manifest.reason
    page = Page(folder.path)
    answer = run_answer(results)
    sets = rule_sets(results)
    lead = page.lead_picture(answer.figures, results)
    facts = {"Data": data_of(manifest, page.glossary), "Model": model_of(manifest, page.glossary)}
    names = [result.name for result in results]
    damaged = [f"analyses/{name}.json" for name in manifest.analyses if name not in names]
    warnings = [*manifest.warnings, *(f"{file} is damaged or gone, and is left out." for file in damaged)]
    text = page.render(
        _sections(page, results, sets, lead, reasons_first=answer.shows_reasons),
        [Notice("Warning", warning) for warning in warnings],
        title=manifest.name,
        back=_way_back(folder),
        facts=facts | tag_facts(manifest),
        record=record_of(manifest),
        made=f"{manifest.created[:10]} · ratexp {manifest.versions['ratexp']} · seed {manifest.seed}",
        end=end_notice("run", status, reason, _missing(manifest, names)),
        answer=answer,
        hint=_NO_REASONS if status == "finished" and not sets and _has_decisions(manifest) else "",
        lead=lead,
        reasons=main_reasons(page, sets.chosen, "#rules") if sets and answer.shows_reasons else None,
        config=yaml.safe_dump(manifest.config, sort_keys=False, allow_unicode=True),
        data_hash=manifest.data_hash,
    )
    folder.write_report(text)


def _sections(
    page: Page, results: Sequence[Result], sets: RuleSets | None, lead: Picture | None, *, reasons_first: bool
) -> list[Section]:
    """The page's sections in order: rules and layers, whichever gives the answer first, then the rest."""
    tables = tables_of(results)
    analyses = [result for result in results if result.name != CORE]
    of_rules = [page.section(each, lead, but=_RULE_TABLES) for each in analyses if has_rules(each)]
    of_rules = [rules_section(page, sets), *of_rules] if sets else []
    if sets and "factors" in tables:
        of_rules.insert(0, factors_section(page, tables["factors"]))
    of_layers = [page.section(each, lead) for each in analyses if not has_rules(each)]
    last = []
    core = next((result for result in results if result.name == CORE), None)
    if core is not None:
        last.append(page.section(core, lead, but=[*tables_of(analyses), "columns"]))
        of_layers.insert(0, page.table_section("overview", _at_a_glance(tables, reasons_first)))
        if "columns" in core.tables:
            of_rules.append(page.table_section("columns", core.tables["columns"], file="columns.csv"))
    if reasons_first:
        return of_rules + of_layers + last
    return of_layers + of_rules + last


def _at_a_glance(tables: Mapping[str, pd.DataFrame], reasons_first: bool) -> pd.DataFrame:
    """A row for each layer, with all the verdicts if there are any. A page on reasons shows no bare mu."""
    table = overview(tables)
    if "verdict" in table:
        table = table.join(by_layer(tables).filter(_FURTHER_READINGS).dropna(axis="columns", how="all"))
    elif reasons_first:
        table = table.drop(columns=["status", "mu"], errors="ignore")
    return table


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


def _has_decisions(manifest: RunManifest) -> bool:
    """Whether the run's data are a table with a column of decisions."""
    return manifest.choices.get("data") == "table" and manifest.config["data"].get("label") is not None
