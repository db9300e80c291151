"""Choosing between two columns that tell the same, where real rows cannot show which of them a model reads.

Left to the regression, chance would choose, and the next fit would choose otherwise.
"""

from __future__ import annotations

import numpy as np

from ratexp.rules.regression import Regression

_ALIKE = 0.6  # the share of a term's variance that its twin's bins explain
_MARGIN = 8.0  # nats, by which the rows must favour a column to settle the matter
_MATTERS = 50.0  # nats, which a column must gain for a doubt about it to be told
_MOST_TRIALS = 5
_COMMON = 0.01  # the share of the rows that a category needs to count


def settle_twins(regression: Regression, steps: np.ndarray) -> tuple[Regression, list[tuple[int, int]]]:
    """The regression with the simpler or else the earlier of each two twins, and the pairs that are in doubt.

    `steps` counts each column's ordered bins. A pair has the column that was kept, and then the other.
    """
    doubts: list[tuple[int, int]] = []
    gains, trials = [regression.gain(1 + column) for column in range(len(steps))], 0
    for column in np.argsort(gains)[::-1].tolist():
        if gains[column] < _MARGIN or trials == _MOST_TRIALS:
            break
        if (twin := _twin_of(regression, column, len(steps))) is None or (column, twin) in doubts:
            continue
        trials += 1
        swapped = regression.moved(1 + column, 1 + twin)
        extra_cost = swapped.cost - regression.cost
        is_plainer = (_complexity(swapped, twin, steps), twin) < (
            _complexity(regression, column, steps),
            column,
        )
        is_swapped = extra_cost < (_MARGIN if is_plainer else -_MARGIN)
        if abs(extra_cost) < _MARGIN and gains[column] > _MATTERS:
            doubts.append((twin, column) if is_swapped else (column, twin))
        if is_swapped:
            regression = swapped
    return regression, list(dict.fromkeys(doubts))


def _twin_of(regression: Regression, column: int, columns: int) -> int | None:
    """The other column whose bins best explain this one's term, if they explain enough of it."""
    values = regression.values(1 + column)

    def missed(other: int) -> float:
        return float(np.var(values - regression.means(1 + other, values)[regression.bins[1 + other]]))

    twin = min((other for other in range(columns) if other != column), key=missed, default=None)
    return twin if twin is not None and missed(twin) < (1 - _ALIKE) * values.var() else None


def _complexity(regression: Regression, column: int, steps: np.ndarray) -> int:
    """How many common categories raise the odds. Numbers need only a limit, and count as none."""
    if steps[column] > 1:
        return 0
    values, bins = regression.values(1 + column), regression.bins[1 + column]
    return int(np.sum(np.bincount(bins, values > values.mean()) >= _COMMON * len(bins)))
