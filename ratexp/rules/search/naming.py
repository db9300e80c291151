"""Which categories a condition may name. Among many, some always seem to matter by chance."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import chdtri, xlogy

from ratexp.rules.search.grid import BinnedRows

_CHANCE = 0.05  # at most, that a column of pure noise has a category named
_TREE_LEAVES, _MOST_ROWS = 16, 100_000


def nameable(
    categories: np.ndarray, count: int, classes: np.ndarray, contexts: Callable[[], Sequence[np.ndarray]]
) -> np.ndarray:
    """Whether each of a column's `count` categories has more effect than the best of so many has by chance.

    A G-test compares each class's share in the category with its share in the other rows, with Bonferroni's
    correction. A category that fails on all rows is tried within each context, since it may matter only
    together with another column. Each of the two stages takes half of the allowed chance.

    Parameters
    ----------
    categories : int array of shape (rows,)
        Each row's category, from 0 to `count` - 1. Any other number stands for none of them.
    count : int
    classes : int array of shape (rows,)
    contexts : callable
        Gives arrays of rows' positions, as `contexts_in` does. It is called only if it is needed.

    Returns
    -------
    bool array of shape (count,)
    """
    class_count = int(classes.max()) + 1
    cells = np.where((categories >= 0) & (categories < count), categories, count) * class_count + classes

    def stand_out(parts: Sequence[np.ndarray | slice]) -> np.ndarray:
        tests = count * len(parts) * (class_count if class_count > 2 else 1)
        tables = (np.bincount(cells[part], minlength=(count + 1) * class_count) for part in parts)
        strongest = np.max([_evidence(table.reshape(-1, class_count)) for table in tables], axis=0)
        return strongest[:count] > chdtri(1, _CHANCE / 2 / tests)

    found = stand_out([slice(None)])
    return found if found.all() else found | stand_out(contexts())


def contexts_in(grid: BinnedRows, classes: np.ndarray) -> list[np.ndarray]:
    """Positions of rows: each node of a small tree for the classes, and both halves of each column."""
    from sklearn.tree import DecisionTreeClassifier  # slow to load, and applying rules needs none

    rows = np.arange(0, len(grid), math.ceil(len(grid) / _MOST_ROWS))
    bins = grid.bins[rows]
    tree = DecisionTreeClassifier(max_leaf_nodes=_TREE_LEAVES, random_state=0).fit(bins, classes[rows])
    in_node = tree.decision_path(bins).tocsc()
    contexts = np.split(rows[in_node.indices], in_node.indptr[1:-1])
    for column in bins.T:
        share_below = np.cumsum(np.bincount(column)) / len(column)
        is_low = column <= np.abs(share_below - 0.5).argmin()
        contexts += [rows[is_low], rows[~is_low]]
    return contexts


def _evidence(counts: np.ndarray) -> np.ndarray:
    """For each category in a table of (categories, classes), the greatest G of one class against the rest."""

    def log_likelihood(hits: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return xlogy(hits, hits) + xlogy(rows - hits, rows - hits) - xlogy(rows, rows)

    rows, all_hits, all_rows = counts.sum(axis=1, keepdims=True), counts.sum(axis=0), counts.sum()
    apart = log_likelihood(counts, rows) + log_likelihood(all_hits - counts, all_rows - rows)
    return 2 * (apart - log_likelihood(all_hits, all_rows)).max(axis=1)
