"""Telling when a decision lies between others, as "review" does between "approve" and "decline".

Set against all others, such a decision would cite what kept a row from the further one, and so helped it.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ratexp.rules.regression import Regression
from ratexp.rules.search.grid import BinnedRows

_AS_COMMON = 0.8  # of the commonest decision's rows. Among such equals, chance must not choose
_MOST_ROWS = 2000  # of each of the two decisions
_FURTHER = 0.65  # a further decision's median row has higher odds than this share of the decision's own rows


def from_here_on(
    grid: BinnedRows, classes: np.ndarray, decision: int, rises: Mapping[int, bool]
) -> list[int]:
    """The decision, and those whose rows have still more of what sets it apart from the usual one.

    `rises` says for the columns at some places whether their high end counts towards the decision.
    """
    present = np.unique(classes).tolist()
    usual = _usual(grid, classes, decision, rises)
    own, others = (np.flatnonzero(classes == each) for each in (decision, usual))
    chosen = np.concatenate([each[:: len(each) // _MOST_ROWS + 1] for each in (own, others)])
    regression = Regression.of_columns(grid, grid.bins[chosen], classes[chosen] == decision)
    odds = np.sum([term[bins] for term, bins in zip(regression.terms[1:], grid.bins.T, strict=True)], axis=0)
    least = np.quantile(odds[own], _FURTHER)
    return [each for each in present if each == decision or np.median(odds[classes == each]) > least]


def _usual(grid: BinnedRows, classes: np.ndarray, decision: int, rises: Mapping[int, bool]) -> int:
    """The commonest other decision, among those that the declared directions lead away from, if any do."""
    counts = np.bincount(classes)
    towards = np.zeros(len(counts))  # how far each class's rows lie in those directions, on average
    for column, does in rises.items():
        steps = grid.steps[column]
        places = np.where(grid.bins[:, column] < steps, grid.bins[:, column] / steps, 0.5)
        towards += (1 if does else -1) * np.bincount(classes, places) / np.maximum(counts, 1)
    is_other = (np.arange(len(counts)) != decision) & (counts > 0)
    is_behind = is_other & (towards < towards[decision])
    is_candidate = is_behind if is_behind.any() else is_other
    return int(np.argmax(is_candidate & (counts >= _AS_COMMON * counts[is_candidate].max())))
