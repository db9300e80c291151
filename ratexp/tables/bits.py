"""Fitting each column's bits to the training rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from decimal import ROUND_CEILING, Decimal
from functools import partial

import numpy as np

from ratexp.tables.dates import roundest_instant, show_instant
from ratexp.tables.encoding import Column
from ratexp.tables.kinds import commonest_categories
from ratexp.tables.scale import Scale
from ratexp.tables.schema import Reading, is_missing

_SCALES: dict[str, Scale] = {"dates": "dates", "times": "times"}
_SLACK = 0.25  # of a part: how far a threshold may move from its quantile to reach a round number


def uncut_columns(
    features: Sequence[Reading], values: Mapping[str, np.ndarray], max_categories: int
) -> list[Column]:
    """A Column for each feature, given its values in the training rows. None has thresholds yet."""
    columns = []
    for reading in features:
        seen = values[reading.name]
        missing = is_missing(seen)
        column = Column(
            reading.name,
            reading.is_numeric,
            categories=[] if reading.is_numeric else commonest_categories(seen, max_categories),
            missing_bit=bool(missing.any() and not missing.all()),
            has_gaps=reading.may_be_missing,
            codes=reading.codes,
            scale=_SCALES.get(reading.kind, ""),
            spelled={**reading.levels, **reading.words},
        )
        columns.append(column)
    return columns


def with_thresholds(column: Column, values: np.ndarray, most: int) -> Column:
    """A column of numbers, cut by at most so many thresholds. One of categories stays as it is."""
    if not column.is_numeric:
        return column
    return replace(
        column, thresholds=find_thresholds(amounts_of(column, values), most, partial(cut_between, column))
    )


def amounts_of(column: Column, values: np.ndarray) -> np.ndarray:
    """A column's numbers, less its missing cells and its special codes."""
    return values[~np.isnan(values) & ~np.isin(values, column.codes)]


def cut_between(column: Column, low: float, high: float) -> float:
    """The threshold in [low, high) that reads best: a round number or instant, or one of the user's bands."""
    if column.scale:
        return roundest_instant(low, high) - 1
    is_at_a_level = any(low <= value <= high for value in column.spelled.values())
    return float(low) if is_at_a_level else roundest(low, high)


def digits_of(column: Column, threshold: float) -> int:
    """How much of a threshold a reader must take in: 1 for 5000, 3 for 0.125, and least for a new year."""
    if column.scale:
        return len(show_instant(threshold + 1).removesuffix("-01").removesuffix("-01").removesuffix(":00"))
    mantissa = f"{abs(threshold):.14e}".partition("e")[0]
    return len(mantissa.replace(".", "").rstrip("0"))


def find_thresholds(
    values: np.ndarray, most: int, choose: Callable[[float, float], float] | None = None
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
    choose : callable, optional
        Given `low` and `high`, a threshold in [low, high). By default the roundest.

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
    # Gap i lies between distinct[i] and distinct[i + 1]. Each threshold may lie in a run of gaps.
    first_gaps = last_gaps = np.arange(len(distinct) - 1)
    if len(first_gaps) > most:
        rows_below = np.cumsum(np.minimum(counts, _part_size(counts, most + 1)))
        ranks = np.floor((rows_below[-1] - 1) * np.linspace(0, 1, most + 2)[1:-1])
        slack = _SLACK * rows_below[-1] / (most + 1)
        # A quantile at the maximum would cut nothing off, so it moves one value down.
        first_gaps, last_gaps = np.searchsorted(rows_below[:-2], [ranks - slack, ranks + slack], side="right")
    spans = zip(distinct[first_gaps], distinct[last_gaps + 1], strict=True)
    found = np.sort([(choose or roundest)(low, high) for low, high in spans])
    _, first_in_its_gap = np.unique(np.searchsorted(distinct, found, side="right"), return_index=True)
    return found[first_in_its_gap].tolist()


def _part_size(counts: np.ndarray, parts: int) -> float:
    """The rows in one part, once each value with more rows than that has a part to itself."""
    commonest = np.sort(counts)[::-1][:parts]
    sizes = (counts.sum() - np.cumsum(commonest) + commonest) / (parts - np.arange(parts))
    return float(sizes[np.argmax(commonest <= sizes)])


def roundest(low: float, high: float) -> float:
    """The number in [low, high) with the fewest digits."""
    if math.isinf(low):
        low = high - max(abs(high), 1) if math.isfinite(high) else 0.0
    if math.isinf(high):
        high = low + max(abs(low), 1)
    exact = Decimal(repr(float(low)))
    fewest_decimals = -math.floor(math.log10(max(abs(low), abs(high)))) - 1
    for decimals in range(fewest_decimals, -int(exact.as_tuple().exponent)):
        rounded = float(exact.quantize(Decimal(1).scaleb(-decimals), rounding=ROUND_CEILING))
        if rounded < high:
            return rounded + 0.0  # adding 0 turns -0 into 0
    return float(low)
