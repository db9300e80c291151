"""Rules on a page: the few that open it, and all of them to browse by size and by decision."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import pandas as pd

from ratexp.framework.pages.page import ROW_LIMIT, Link, Page, Section, TextTable
from ratexp.rules.rule_sets import RuleSets, SetOfRules
from ratexp.toolkit import counted, percent

_OPENING_RULES = 10
_SHOWN = ["decision", "reason", "rule", "right", "tested", "share"]
_SCORES = [
    "decision",
    "group",
    "rows",
    "coverage",
    "conditions",
    "right",
    "weak",
    "hold",
    "recall",
    "precision",
]


class MainRules(NamedTuple):
    """The main rules of one set, and the way to the rest."""

    heading: str
    caption: str
    grid: TextTable
    link: Link | None


class DecisionTable(NamedTuple):
    """A table, and for each of its rows the number of its decision."""

    grid: TextTable
    decisions: list[int]


class RuleSetView(NamedTuple):
    """One layer's rules as the browser shows them. `is_chosen` marks the set that the findings name."""

    layer: int
    bits: str
    summary: str
    is_chosen: bool
    tables: list[DecisionTable]
    absent: list[int]  # the decisions that it has no rule for


@dataclass(frozen=True)
class RuleBrowser:
    """Every set of rules, from brief to long. Elsewhere a decision is its index in `decisions`."""

    decisions: list[str]
    sizes: list[RuleSetView]


def main_reasons(page: Page, chosen: SetOfRules, href: str | None, heading: str = "") -> MainRules:
    """The most used rules, with at least one for each decision while there is room."""
    rules = chosen.in_use.sort_values("share", ascending=False, kind="stable")
    is_repeat = rules["decision"].duplicated().to_numpy()
    rules = rules.iloc[is_repeat.argsort(kind="stable")]  # each decision's most used rule moves to the front
    shown = rules.head(_OPENING_RULES).sort_values("rule")
    if len(shown) < len(rules):
        caption = (
            f"{len(shown)} of the {len(rules):,} rules of layer {chosen.layer}, which serve "
            f"{percent(shown['share'].sum(), 0)} of the training rows. "
            "A row gets the first of all the rules that it meets."
        )
    else:
        caption = (
            f"The {counted(len(rules), 'rule')} of layer {chosen.layer}. "
            "A row gets the first rule that it meets."
        )
    link = Link("All rules, by size and by decision", href) if href else None
    return MainRules(heading, caption, rule_grid(page, shown), link)


def factors_section(page: Page, use: pd.DataFrame) -> Section:
    """The section that lists every factor, given the table `factors`."""
    grid = factor_grid(page, use)
    grids = [replace(grid, heading="", about="")] if len(use) else []
    return Section("factors", grid.heading, grid.about, grids=grids)


def rules_section(page: Page, sets: RuleSets) -> Section:
    """The section in which a reader browses all of a run's rules, with a table that compares the sets."""
    names = []
    for each in sets.sets:
        names += [*each.scores["decision"], *each.in_use["decision"], *each.supporting["decision"]]
    decisions = list(dict.fromkeys(names))
    numbers = {name: number for number, name in enumerate(decisions)}
    sizes = [_view(page, each, each is sets.chosen, numbers) for each in sets.sets]
    topic = page.glossary.tables["rules"]
    overview = pd.DataFrame(
        {
            "layer": each.layer,
            "rule_bits": each.bits,
            "rules": each.count,
            "conditions": each.conditions,
            "rule_fidelity": each.fidelity,
            "rule_fidelity_se": each.error,
            "target": each.shortfall or "reached",
        }
        for each in sets.sets
    )
    grids = [page.grid("rule_sizes", overview, None)]
    return Section("rules", topic.heading, topic.about, grids=grids, rules=RuleBrowser(decisions, sizes))


def _view(page: Page, each: SetOfRules, is_chosen: bool, numbers: dict[str, int]) -> RuleSetView:
    """One set's scores and rules. `numbers` gives each decision's index."""
    tables = [(score_grid(page, each.scores), each.scores)]
    for kind, rules in (
        ("predicting_rules", each.in_use),
        ("supporting_rules", each.supporting),
    ):
        known = page.glossary.tables[kind]
        # Each decision is cut on its own, so that choosing one shows its rules. The chosen set is never cut.
        shown = rules if is_chosen else rules.groupby("decision").head(ROW_LIMIT)
        grid = replace(rule_grid(page, shown), heading=known.heading, about=known.about, total=len(rules))
        tables.append((grid, shown))
    marked = [
        DecisionTable(grid, table["decision"].map(numbers).tolist()) for grid, table in tables if len(table)
    ]
    summary = (
        f"{counted(each.count, 'rule')} of {each.bits:z.2f} bits, with {each.conditions:.1f} conditions in a "
        f"rule on average, right on {percent(each.fidelity)} ± {percent(each.error)} of held-out rows."
    )
    served = {name for _, table in tables[1:] for name in table["decision"]}
    absent = [number for name, number in numbers.items() if name not in served]
    return RuleSetView(each.layer, f"{each.bits:z.1f}", summary, is_chosen, marked, absent)


def rule_grid(page: Page, rules: pd.DataFrame) -> TextTable:
    """Rules as text. An older run's supporting rules have no share of the rows, so that is left out."""
    shown = rules[_SHOWN] if rules["predicts"].all() else rules[_SHOWN].drop(columns="share")
    return _in_percent(page, "rules", shown, ["right", "share"])


def score_grid(page: Page, scores: pd.DataFrame) -> TextTable:
    """The scores for each decision, as text."""
    shares = ["coverage", "right", "weak", "hold", "recall", "precision"]
    return _in_percent(page, "rules_by_decision", scores.filter(_SCORES), shares)


def factor_grid(page: Page, use: pd.DataFrame) -> TextTable:
    """The table `factors` as text."""
    return _in_percent(
        page, "factors", use.drop(columns=["column", "direction"]), ["cited", "first", "clause"]
    )


def _in_percent(page: Page, name: str, table: pd.DataFrame, shares: list[str]) -> TextTable:
    """As `Page.grid`, uncut, with the columns named in `shares` written as percentages."""
    grid = page.grid(name, table, None, file=f"{name}.csv" if page.folder else "")
    for place, (column, values) in enumerate(table.items()):
        if column in shares:
            for row, share in zip(grid.rows, values, strict=True):
                row[place] = "" if pd.isna(share) else percent(share)
    return grid
