"""Fitting each column's bits to the training rows."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from decimal import ROUND_CEILING, Decimal

import numpy as np
import pandas as pd

from ratexp.tables.encoding import Column
from ratexp.tables.schema import Reading, Schema
from ratexp.tables.table import Table
from ratexp.tables.text import listing

MAX_BITS = 20_000
_SLACK = 0.25  # of a part: how far a threshold may move from its quantile to reach a round number


def fit_columns(
    table: Table,
    schema: Schema,
    values: Mapping[str, np.ndarray],
    train: np.ndarray,
    thresholds: int,
    max_categories: int,
) -> list[Column]:
    """Each feature's bits. Where they would pass MAX_BITS, columns of numbers get fewer thresholds."""
    columns, amounts = {}, {}
    for reading in schema.features:
        name, seen = reading.name, values[reading.name][train]
        if reading.is_numeric:
            missing = np.isnan(seen)
            amounts[name] = seen[~missing & ~np.isin(seen, reading.codes)]
            has_both = bool(0 < missing.sum() < len(seen))
            columns[name] = Column(name, True, (), (), has_both, reading.may_be_missing, reading.codes)
        else:
            columns[name] = _fit_categories(table, reading, seen, max_categories)
    edition, room = table.source.edition, MAX_BITS - sum(len(column.bit_names) for column in columns.values())
    if edition > 1 and thresholds * len(amounts) > room:
        thresholds = _thresholds_that_fit(table, amounts, thresholds, room)
    for name, seen in amounts.items():
        cuts = find_thresholds(seen, thresholds, edition, keep_quantiles=True)
        columns[name] = replace(columns[name], thresholds=cuts)
    if (width := sum(len(column.bit_names) for column in columns.values())) > MAX_BITS:
        raise table.source.error(
            f"the columns make {width:,} bits, over the limit of {MAX_BITS:,}. "
            "Lower data.thresholds or data.max_categories, or list columns in data.ignore."
        )
    return list(columns.values())


def find_thresholds(
    values: np.ndarray, most: int, edition: int = 2, keep_quantiles: bool = False
) -> list[float]:
    """Cut numbers into parts of about equal size, at round numbers.

    A value that fills more than one part, such as the 0 of a mostly-zero column, counts as one part, so
    that the other values share the remaining cuts.

    Parameters
    ----------
    values : ndarray of float
        NaN is ignored.
    most : int
        The most thresholds. With fewer gaps between values, each gap gets one.
    edition : {1, 2}
        1 gives the plain quantiles of ratexp 0.1.0, rounded only within their gaps.
    keep_quantiles : bool
        Where no value fills more than one part, round only within the quantiles' gaps. Such a column then
        splits its rows alike in both editions.

    Returns
    -------
    list of float
        Rising. Each is the roundest number t near its quantile, for the test `value > t`.

    Examples
    --------
    >>> find_thresholds(np.array([0.0] * 96 + [1873, 4910, 5230, 9020]), most=3)
    [0.0, 2000.0, 5000.0]
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    lows = highs = np.arange(len(distinct) - 1)  # each threshold lies in a gap from lows to highs
    if len(lows) > most:
        below = np.cumsum(counts if edition == 1 else np.minimum(counts, _part_size(counts, most + 1)))
        ranks = np.floor((below[-1] - 1) * np.linspace(0, 1, most + 2)[1:-1])
        is_plain = edition == 1 or (keep_quantiles and below[-1] == counts.sum())
        slack = 0 if is_plain else _SLACK * below[-1] / (most + 1)
        # A quantile at the maximum would cut nothing off, so it moves one value down.
        lows, highs = np.searchsorted(below[:-2], [ranks - slack, ranks + slack], side="right")
    found = np.sort(
        [_roundest(*ends, edition) for ends in zip(distinct[lows], distinct[highs + 1], strict=True)]
    )
    return found[np.unique(np.searchsorted(distinct, found, side="right"), return_index=True)[1]].tolist()


def _part_size(counts: np.ndarray, parts: int) -> float:
    """The rows in one part, once each value with more rows than that has a part to itself."""
    commonest = np.sort(counts)[::-1][:parts]
    sizes = (counts.sum() - np.cumsum(commonest) + commonest) / (parts - np.arange(parts))
    return float(sizes[np.argmax(commonest <= sizes)])


def _roundest(low: float, high: float, edition: int) -> float:
    """The number in [low, high) with the fewest digits."""
    exact = Decimal(repr(float(low)))
    first = -math.floor(math.log10(max(abs(low), abs(high)))) - 1
    for decimals in range(max(0, first) if edition == 1 else first, -int(exact.as_tuple().exponent)):
        rounded = float(exact.quantize(Decimal(1).scaleb(-decimals), rounding=ROUND_CEILING))
        if rounded < high:
            return rounded + 0.0  # adding 0 turns -0 into 0
    return float(low)


def _thresholds_that_fit(table: Table, amounts: Mapping[str, np.ndarray], asked: int, room: int) -> int:
    gaps = np.array([max(len(pd.unique(seen)) - 1, 0) for seen in amounts.values()])
    most = next((most for most in range(asked, 0, -1) if np.minimum(gaps, most).sum() <= room), asked)
    if most < asked:
        table.source.warn(
            f"each column gets at most {most} thresholds, not {asked}, to keep within {MAX_BITS:,} bits."
        )
    return most


def _fit_categories(table: Table, reading: Reading, seen: np.ndarray, most: int) -> Column:
    """Values seen once get no bit: nothing can be learnt of them, and they may be someone's name."""
    name = reading.name
    counts = pd.Series(seen).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    missing = counts.get("", 0)
    counts = counts.drop("", errors="ignore")
    kept = list(counts[(counts > 1) & (counts < len(seen))].index[:most])
    if kept:
        table.warn_of_near_twins(name, counts.index)
    if 0 < len(kept) < len(counts):
        table.note(
            name,
            f"{listing([name])} has {len(counts):,} values, and the {len(kept)} commonest get a bit. The "
            f"rest, in {counts.iloc[len(kept) :].sum():,} training rows, count as none of those.",
        )
    return Column(name, False, (), sorted(kept), bool(0 < missing < len(seen)), reading.may_be_missing)
