"""The few columns of a sweep's tables that its page and the terminal show. The CSV files have them all."""

from __future__ import annotations

from collections.abc import Mapping

import pandas as pd

from ratexp.contracts.verdicts import shape_verdicts

_PLACE = ("job", "setting", "control", "layer", "submodule", "jobs")
_OF_ESCORTS = ("width", "resolution", "mu", "mu_sd", "mu_jobs", "explained", "verdict", "holding", "failing")
_OF_RULES = ("rule_bits", "conditions", "rule_fidelity", "rule_fidelity_sd")


def brief_tables(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """The sweep's tables, with `summary`, `means` and `controls` cut to their main columns.

    Jobs that made rules and tested no escort show no mu.
    """
    summary = tables["summary"]
    verdicts = shape_verdicts(summary)
    is_of_rules = "rule_fidelity" in summary and verdicts.isna().all()
    measures = _OF_RULES if is_of_rules else (*_OF_ESCORTS, "fidelity", "rule_fidelity")
    swept_keys = list(summary.columns[: list(summary).index("layer")])
    brief = {**tables, "summary": summary.assign(verdict=verdicts)}
    for name in brief.keys() & {"summary", "means", "controls"}:
        table = brief[name].filter([*swept_keys, *_PLACE, *measures]).dropna(axis="columns", how="all")
        has_one_setting = "setting" in table and table["setting"].nunique() == 1
        brief[name] = table.drop(columns="setting") if has_one_setting else table
    return brief
