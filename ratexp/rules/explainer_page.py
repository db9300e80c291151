"""The reviewer's page of a RuleExplainer: one file, with no run behind it."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from datetime import date
from pathlib import Path

import pandas as pd

import ratexp
from ratexp.errors import InputError, RatexpWarning
from ratexp.framework.pages.answer import Answer
from ratexp.framework.pages.page import Notice, Page, Picture, Section
from ratexp.rules.answers import of_decisions
from ratexp.rules.figures import factor_plot
from ratexp.rules.page_parts import MainRules, factors_section, rule_grid, score_grid
from ratexp.rules.reasons import Reasons
from ratexp.toolkit import counted, joined, paper_style, percent, render_figure, write_text

_QUESTION = "What reasons do these decisions get, and how well do they hold?"
_BACKGROUND = (
    "The reason for a row's real decision is its factors, and the predicting rules summarise all decisions. "
    "Both were tested on held-out rows. They approximate the model, and are no claim of legal compliance. "
)
_ASKED = "The model itself was asked about made-up rows, and a column that it never read is never cited."
_NOT_ASKED = "They were inferred from the decisions alone, which cannot tell a column from its close twin."


def write_explainer_page(path: Path, reasons: Reasons, audit: Callable[[], pd.DataFrame] | None) -> None:
    """Write the page. `audit` makes an audit of further rows, whose warnings the page repeats."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path} is no name for a page. Give one that ends in .html.")
    page, use = Page(None), reasons.use_table()
    scores = pd.DataFrame(reasons.scores)
    scores = scores.astype(dict.fromkeys(scores.columns[2:], float))
    sections = (
        [_audit_section(page, "held-out", "Each decision, on held-out rows", scores)] if len(scores) else []
    )
    with warnings.catch_warnings(record=True, action="always", category=RatexpWarning) as notices:
        if audit is not None:
            sections.append(_audit_section(page, "audit", "The audit of the rows given", audit()))
    for notice in notices:
        warnings.warn(notice.message, stacklevel=3)
    text = page.render(
        [*sections, factors_section(page, use), _rules_section(page, reasons)],
        [Notice("Warning", str(notice.message)) for notice in notices],
        title=path.stem,
        facts={"Cited": joined(use["column"].unique(), 30) or "no column"},
        made=f"{date.today()} · ratexp {ratexp.__version__}",
        answer=Answer(
            _QUESTION,
            of_decisions(scores) or ["No rows were held out, so the reasons are untested."],
            _BACKGROUND + (_ASKED if "hold" in scores else _NOT_ASKED),
        ),
        lead=_picture(use) if len(use) else None,
    )
    write_text(path, text)


def _picture(use: pd.DataFrame) -> Picture:
    with paper_style():
        plot = factor_plot(use)
    return Picture.of("factors", plot.caption, render_figure(plot.figure, ["png"])["png"])


def _audit_section(page: Page, name: str, heading: str, scores: pd.DataFrame) -> Section:
    """A table of scores, less its rows that count nothing."""
    grid = score_grid(page, scores[scores["rows"] > 0])
    return Section(name, heading, grids=[replace(grid, heading="", about="")])


def _rules_section(page: Page, reasons: Reasons) -> Section:
    rules = reasons.rules.table()
    rules = rules.assign(rule=rules.index + 1, decision=rules["decision"].astype(str))
    rules = rules[[rule.is_used for rule in reasons.rules.rules]]
    caption = "A row gets the first rule that it meets."
    if tested := rules["tested"].sum():
        agreement = (rules["right"] * rules["tested"]).sum() / tested
        caption += (
            f" They give the real decision for {percent(agreement)} of {counted(tested, 'held-out row')}."
        )
    return Section(
        "rules", "The predicting rules", reasons=[MainRules("", caption, rule_grid(page, rules), None)]
    )
