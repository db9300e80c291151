"""Whether reasons are the model's own, measured by asking the model, and TreeSHAP's reasons to compare."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from reason_models import Lender

_DRAWS = 30
_CLEARLY = 0.1  # in log odds, or in the unit of a risk that is not in them


class Cited(NamedTuple):
    """One part of a reason. `holds` tells which cells of its column meet it."""

    column: str
    holds: Callable[[np.ndarray], np.ndarray]


Reason = Sequence[Cited]


def tree_shap(lender: Lender, rows: pd.DataFrame) -> list[Reason]:
    """For each row, the four columns with the greatest positive SHAP values.

    SHAP gives no conditions. Here a category must be the row's own, and a number at least or at most the
    row's own: the side on which the training rows have the greater mean SHAP value.
    """
    import shap

    def values(of: pd.DataFrame) -> np.ndarray:
        return shap.TreeExplainer(lender.model).shap_values(lender.inputs(of), check_additivity=False)

    known, names = lender.train[:1000], list(lender.reads)
    known_values = values(known)

    def cite(place: int, cell: float | str) -> Cited:
        name = names[place]
        if pd.isna(cell):
            return Cited(name, pd.isna)
        if isinstance(cell, str):
            return Cited(name, lambda cells: cells == cell)
        seen, effects = known[name].to_numpy(), known_values[:, place]
        below, above = (effects[side].sum() / max(side.sum(), 1) for side in (seen < cell, seen > cell))
        if (seen < cell).any() and (below <= above or not (seen > cell).any()):
            return Cited(name, lambda cells: cells >= cell)
        return Cited(name, lambda cells: cells <= cell)

    return [
        [cite(place, cells[place]) for place in np.argsort(-effects)[:4] if effects[place] > 0]
        for effects, cells in zip(values(rows), rows[names].to_numpy(object), strict=True)
    ]


def measure(lender: Lender, rows: pd.DataFrame, reasons: Sequence[Reason]) -> dict[str, float]:
    """The figures for the reasons of these declined rows, which are among the lender's held-out rows."""
    return {
        "hold": hold(lender.decide, lender.train, rows, [{each.column for each in one} for one in reasons]),
        "helped": _helped(lender, rows, reasons),
        "precision": _precision(lender, reasons),
        "unread": np.mean([any(each.column not in lender.reads for each in reason) for reason in reasons]),
        "coverage": np.mean(list(map(bool, reasons))),
        "factors": np.mean(list(map(len, reasons))),
    }


def hold(
    decide: Callable[[pd.DataFrame], np.ndarray],
    train: pd.DataFrame,
    rows: pd.DataFrame,
    cited: Sequence[set[str]],
) -> float:
    """The share that is still declined when all but each row's cited columns come from a training row."""
    rng = np.random.default_rng(0)
    mixed = train.iloc[rng.integers(len(train), size=_DRAWS * len(rows))].copy()
    for name in rows:
        is_cited = np.repeat([name in columns for columns in cited], _DRAWS)
        mixed[name] = np.where(is_cited, rows[name].to_numpy().repeat(_DRAWS), mixed[name].to_numpy())
    return float(np.mean(decide(mixed) == "decline"))


def _helped(lender: Lender, rows: pd.DataFrame, reasons: Sequence[Reason]) -> float:
    """The share of reasons with a cell that clearly helped: a random row's cell raises the mean risk."""
    rng, risks = np.random.default_rng(0), lender.risk(rows)
    has_helped = np.zeros(len(rows), bool)
    for name in lender.reads:
        citing = [row for row, reason in enumerate(reasons) if any(each.column == name for each in reason)]
        if citing:
            drawn = rng.choice(lender.train[name].to_numpy(), _DRAWS * len(citing))
            changed = lender.risk(rows.iloc[np.repeat(citing, _DRAWS)].assign(**{name: drawn}))
            has_helped[citing] |= changed.reshape(-1, _DRAWS).mean(axis=1) > risks[citing] + _CLEARLY
    return float(has_helped.mean())


def _precision(lender: Lender, reasons: Sequence[Reason]) -> float:
    """The mean share declined among the other held-out rows that meet a reason, where there are any."""
    is_declined, shares = lender.decide(lender.test) == "decline", []
    cells = {name: column.to_numpy() for name, column in lender.test.items()}
    for reason in filter(None, reasons):
        meets = np.logical_and.reduce([cited.holds(cells[cited.column]) for cited in reason])
        if meets.sum() > 1:  # the row itself is one of them
            shares.append((is_declined[meets].sum() - 1) / (meets.sum() - 1))
    return float(np.mean(shares))
