"""Telling when new rows are unlike those that the rules were fitted on."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ratexp.rules.conditions import Rows
from ratexp.rules.ruleset import RuleSet
from ratexp.tables.schema import Schema, UsualRange
from ratexp.tables.text import listing, show_number

_CHANCE = 1e-3  # a count that is likelier than this, were nothing changed, is no news
_SPANS = (1000, 100, 10, 1, 0)  # distances from training's range, in units of its width


def drift_notices(rules: RuleSet, schema: Schema, rows: Rows) -> Iterator[str]:
    """A sentence for each column with values far from training's, and one if the rules' rates changed."""
    for name, cells in rows.values.items():
        reading = schema[name]
        if reading.usual is not None:
            yield from _far_values(
                name, reading.usual, cells[np.isfinite(cells) & ~np.isin(cells, reading.codes)]
            )
    yield from _changed_rates(rules, rows)


def _far_values(name: str, usual: UsualRange, cells: np.ndarray) -> Iterator[str]:
    """One sentence if more of a column's numbers lie outside the usual range than chance would put there.

    A heavy tail is allowed for: the share beyond k spans may fall as slowly as 1 / k.
    """
    from scipy.special import pdtrc  # an exported model has this module, and no SciPy

    span = usual.high - usual.low or abs(usual.high) or 1
    distance = np.maximum(usual.low - cells, cells - usual.high) / span
    for spans in _SPANS:
        far = cells[distance > spans]
        expected = 2 * len(cells) * usual.outside / (1 + spans)
        if len(far) and pdtrc(len(far) - 1, expected) < _CHANCE:  # Poisson's chance of so many or more
            yield (
                f"The rows have drifted: in {len(far):,} of them {listing([name])} lies far outside "
                f"training's range of about {show_number(usual.low)} to {show_number(usual.high)}. "
                "Check its unit, or fit the rules again."
            )
            return


def _changed_rates(rules: RuleSet, rows: Rows) -> Iterator[str]:
    """A sentence if a rule's odds of use have halved or doubled, by over 3 points and 4 standard errors."""
    before = np.array([rule.share for rule in rules.rules])
    now = np.bincount(rules.give(rows), minlength=len(before)) / len(rows)
    change, middle = np.abs(now - before), (now + before) / 2
    noise = (4 * np.sqrt(middle * (1 - middle) * len(rows)) + 2) / len(rows)
    odds_now, odds_before = now * (1 - before), before * (1 - now)  # each times the other's denominator
    is_twofold = np.maximum(odds_now, odds_before) >= 2 * np.minimum(odds_now, odds_before)
    changed = np.flatnonzero(is_twofold & (change > np.maximum(0.03, noise)))
    if len(changed):
        most = changed[change[changed].argmax()]
        yield (
            f"The rows have drifted: {len(changed)} of the rules are used at very different rates. "
            f"{rules.codes[most]} is given to {now[most]:.1%} of them, and was to {before[most]:.1%} in "
            "training. The rules' records may not hold for these rows."
        )
