"""Telling when a decision lies between others, as "review" does between "approve" and "decline".

Set against all others, such a decision would cite what kept a row from the further one, and so helped it.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ratexp.rules.search.grid import BinnedRows

_AS_COMMON = 0.8  # of the commonest decision's rows. Among such equals, chance must not choose
_FURTHER = 1.1  # times as far from the usual decision
_IN_LINE = 0.8  # the least cosine between the two ways


def from_here_on(
    grid: BinnedRows, classes: np.ndarray, decision: int, rises: Mapping[int, bool]
) -> list[int]:
    """The decision, and those whose rows lie further out on the way to it from the usual one.

    The usual one is the commonest other decision, among those that the declared directions lead away from.
    `rises` says for the columns at some places whether their high end counts towards the decision.
    """
    counts = np.bincount(classes)
    centres = [_centres(grid, classes, column) for column in range(len(grid.sizes))]
    towards = np.zeros(len(counts))
    for column, does in rises.items():
        towards += centres[column][:, 0] * (1 if does else -1)
    is_candidate = np.arange(len(counts)) != decision
    if (towards < towards[decision]).any():
        is_candidate = towards < towards[decision]
    usual = np.argmax(is_candidate & (counts >= _AS_COMMON * counts[is_candidate].max()))

    ways = np.hstack(centres)
    ways = ways - ways[usual]
    lengths, along = np.linalg.norm(ways, axis=1), ways @ ways[decision]
    is_beyond = (along > _FURTHER * along[decision]) & (along > _IN_LINE * lengths * lengths[decision])
    return [decision, *np.flatnonzero(is_beyond).tolist()]


def _centres(grid: BinnedRows, classes: np.ndarray, column: int) -> np.ndarray:
    """Each class's mean rank among a column's steps, and then its share of each unordered bin.

    The shape is (classes, 1 + unordered bins). Ranks are centred, and scaled to a variance of about 1.
    """
    steps, size = grid.steps[column], grid.sizes[column]
    cells = np.bincount(classes * size + grid.bins[:, column], minlength=(classes.max() + 1) * size)
    counts = cells.reshape(-1, size)
    in_step = counts[:, :steps].sum(axis=0)
    ranks = np.sqrt(12) * ((in_step.cumsum() - in_step / 2) / max(in_step.sum(), 1) - 0.5)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return np.column_stack([shares[:, :steps] @ ranks, shares[:, steps:]])
