"""A sweep's explainers compared at equal bits, since a longer explanation has an easier task."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

_MOST_BUDGETS = 10
_ROUNDING = 1e-9


def best_within_budgets(summary: pd.DataFrame, jobs: list[str], bits: str, score: str) -> pd.DataFrame:
    """For each budget `max_bits` and each job, the row of its best layer within the budget.

    `jobs` are the columns that tell jobs apart. A budget that changes no job's choice is left out.
    `interpolated` is the score at exactly the budget, between the job's layers.
    """
    layers = summary.dropna(subset=[bits, score]).astype({bits: float, score: float})
    layers = layers.sort_values([bits, score], ascending=[True, False], ignore_index=True)
    by_job = [rows for _, rows in layers.groupby(jobs, sort=False, dropna=False)]
    frontiers = [rows[rows[score] > rows[score].cummax().shift(fill_value=-1)] for rows in by_job]
    picks, before = [], None
    for budget in _budgets(layers.groupby("setting")[bits].agg(["min", "max"])):
        within = [(each, each.index[each[bits] <= budget + _ROUNDING]) for each in frontiers]
        best = {rows[-1]: np.interp(budget, each[bits], each[score]) for each, rows in within if len(rows)}
        if list(best) != before:
            picks.append(layers.loc[list(best)].assign(max_bits=budget, interpolated=list(best.values())))
        before = list(best)
    return pd.concat(picks, ignore_index=True)


def _budgets(spans: pd.DataFrame) -> np.ndarray:
    """Round numbers of bits, until every setting has come in and only one has longer explanations left."""
    least, longest = spans["min"].min(), spans["max"].nlargest(2)
    most = max(longest.iloc[-1], spans["min"].max())
    step = 0.5 * 2 ** math.ceil(math.log2(max(1, (most - least) / (0.5 * _MOST_BUDGETS))))
    first, last = (max(1, math.ceil((end - _ROUNDING) / step)) for end in (least, most))
    return step * np.arange(first, last + 1)
