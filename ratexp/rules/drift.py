"""Telling when new rows are unlike those that the rules were fitted on."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import poisson

from ratexp.rules.conditions import Rows
from ratexp.rules.ruleset import RuleSet
from ratexp.tables.encoding import Column
from ratexp.tables.text import listing, show_number

_CHANCE = 1e-3  # a count that is likelier than this, were nothing changed, is no news
_SPANS = (1000, 100, 10, 1, 0)


class Range(NamedTuple):
    """Where a column's training values lay. `outside` is the share of rows that may be expected beyond."""

    low: float
    high: float
    outside: float


def ranges_of(rows: Rows, names: Sequence[str]) -> dict[str, Range]:
    """The least and the greatest value of each of these columns that holds numbers."""
    columns = {name: rows.values[name] for name in names}
    numbers = {name: cells[~np.isnan(cells)] for name, cells in columns.items() if cells.dtype.kind == "f"}
    return {
        name: Range(float(seen.min()), float(seen.max()), 2 / len(seen)) for name, seen in numbers.items()
    }


def ranges_of_thresholds(columns: Sequence[Column], rows: Rows) -> dict[str, Range]:
    """For a run, which keeps only bits: each column's outermost thresholds, and the share of rows beyond."""
    ranges = {}
    for column in columns:
        if column.thresholds:
            low, high, cells = column.thresholds[0], column.thresholds[-1], rows.values[column.name]
            ranges[column.name] = Range(
                low, high, float((np.sum((cells <= low) | (cells > high)) + 2) / len(cells))
            )
    return ranges


def drift_notices(
    rules: RuleSet, ranges: Mapping[str, Sequence[float]], codes: Mapping[str, Sequence[float]], rows: Rows
) -> Iterator[str]:
    """A sentence for each column with values far from training's, and one if the rules' rates changed."""
    for name in rules.columns:
        if name in ranges:
            cells = rows.values[name]
            yield from _far_values(name, Range(*ranges[name]), cells[~np.isin(cells, codes[name])])
    yield from _changed_rates(rules, rows)


def _far_values(name: str, usual: Range, cells: np.ndarray) -> Iterator[str]:
    """A heavy tail is allowed for: the share beyond k spans may fall as slowly as 1 / k."""
    distance = np.maximum(usual.low - cells, cells - usual.high) / (
        usual.high - usual.low or abs(usual.high) or 1
    )
    for spans in _SPANS:
        far = distance > spans
        if poisson.sf(far.sum() - 1, 2 * len(cells) * usual.outside / (1 + spans)) < _CHANCE:
            yield (
                f"The rows have drifted: in {far.sum():,} of them {listing([name])} lies far outside "
                f"training's range of about {show_number(usual.low)} to {show_number(usual.high)}, such as "
                f"{show_number(cells[far][0])}. Check its unit, or fit the rules again."
            )
            return


def _changed_rates(rules: RuleSet, rows: Rows) -> Iterator[str]:
    """A rate counts if its odds have halved or doubled, by at least 3 points and 4 standard errors."""
    before = np.array([rule.share for rule in rules.rules])
    now = np.bincount(rules.give(rows), minlength=len(before)) / len(rows)
    odds = now * (1 - before), before * (1 - now)
    change, middle = np.abs(now - before), (now + before) / 2
    is_clear = change > np.maximum(0.03, (4 * np.sqrt(middle * (1 - middle) * len(rows)) + 2) / len(rows))
    changed = np.flatnonzero(is_clear & (np.maximum(*odds) >= 2 * np.minimum(*odds)))
    if len(changed):
        most = changed[change[changed].argmax()]
        yield (
            f"The rows have drifted: {len(changed)} of the rules are used at very different rates. "
            f"{rules.codes[most]} is given to {now[most]:.1%} of them, and was to {before[most]:.1%} in "
            "training. The rules' records may not hold for these rows."
        )
