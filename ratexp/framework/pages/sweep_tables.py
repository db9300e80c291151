"""What its page and the terminal show of a sweep's tables and figures. The folder has them all."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from ratexp.analyses.verdicts import shape_verdicts
from ratexp.contracts.result import Result
from ratexp.framework.pages.glossary import load_glossary

_PLACE = ("job", "setting", "control", "layer", "submodule", "jobs")
_OF_ESCORTS = ("width", "resolution", "mu", "mu_sd", "mu_jobs", "explained", "verdict", "holding", "failing")
_OF_RULES = ("rule_bits", "conditions", "rule_fidelity", "rule_fidelity_sd")
_MOST_OF_PLUGINS = 4  # columns
_FIGURES_OF_MU = ("headline", "explained", "by_", "mu_by_key")  # how their names start


def brief_result(result: Result) -> Result:
    """A sweep's result as its page shows it: with brief tables and, if it is about rules, no figure of mu."""
    captions = result.captions
    if _is_about_rules(result.tables["summary"]):
        captions = {name: text for name, text in captions.items() if not name.startswith(_FIGURES_OF_MU)}
    return replace(result, tables=brief_tables(result.tables), captions=captions)


def brief_tables(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """The sweep's tables, with `summary`, `means` and `controls` cut to their main columns and plugins'."""
    summary = tables["summary"]
    measures = _OF_RULES if _is_about_rules(summary) else (*_OF_ESCORTS, "fidelity", "rule_fidelity")
    swept_keys = list(summary.columns[: list(summary).index("layer")])
    of_plugins = _columns_of_plugins(summary.drop(columns=swept_keys))[:_MOST_OF_PLUGINS]
    brief = {**tables, "summary": summary.assign(verdict=shape_verdicts(summary))}
    for name in brief.keys() & {"summary", "means", "controls"}:
        table = (
            brief[name]
            .filter([*swept_keys, *_PLACE, *measures, *of_plugins])
            .dropna(axis="columns", how="all")
        )
        has_one_setting = "setting" in table and table["setting"].nunique() == 1
        brief[name] = table.drop(columns="setting") if has_one_setting else table
    return brief


def _columns_of_plugins(summary: pd.DataFrame) -> list[str]:
    """The columns of numbers that ratexp's own glossary does not define."""
    own = load_glossary()
    return [name for name in summary.select_dtypes("number") if not own.column("sweep/summary", str(name))]


def _is_about_rules(summary: pd.DataFrame) -> bool:
    """Whether the jobs made rules, and tested no escort."""
    has_rules = "rule_fidelity" in summary and summary["rule_fidelity"].notna().any()
    return bool(has_rules and shape_verdicts(summary).isna().all())
