"""More rows for a black box to label, where real ones are few."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from ratexp.rules.conditions import Rows
from ratexp.rules.learning import RuleLearner
from ratexp.rules.ruleset import RuleSet

Labeller = Callable[[pd.DataFrame], tuple[Rows, np.ndarray]]  # new rows' values, and the black box's classes

_MOST_ROWS = 50_000  # real and mixed together
_MIXED_FOR_A_ROW = 10
_SWAPPED = 0.3


def hold_back(classes: np.ndarray, share: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the rows to fit on, and of `share` of each class's rows, rounded down."""
    order = rng.permutation(len(classes))
    turn = pd.Series(classes[order]).groupby(classes[order]).cumcount().to_numpy()
    is_held = turn < np.floor(share * np.bincount(classes))[classes[order]]
    return np.sort(order[~is_held]), np.sort(order[is_held])


def with_neighbours(
    learner: RuleLearner,
    frame: pd.DataFrame,
    rows: Rows,
    classes: np.ndarray,
    label: Labeller,
    learn: Callable[..., RuleSet],
) -> tuple[Rows, np.ndarray]:
    """The rows, with mixed neighbours of them if rules from both do better on a validation part.

    `learn(rows, classes)` gives rules.
    """
    rng = np.random.default_rng(learner.seed)
    inner, validation = hold_back(classes, 0.25, rng)
    if 2 * len(rows) > _MOST_ROWS or not len(validation):
        return rows, classes
    plain = learn(rows.take(inner), classes[inner])
    groups = plain.give(rows)

    def enlarged(real: np.ndarray) -> tuple[Rows, np.ndarray]:
        count = min(_MIXED_FOR_A_ROW * len(real), _MOST_ROWS - len(real))
        more, more_classes = label(_mixed(frame.iloc[real], groups[real], count, rng))
        known = more_classes >= 0
        values = {
            name: np.concatenate([rows.values[name][real], cells[known]])
            for name, cells in more.values.items()
        }
        return Rows(values, len(real) + known.sum()), np.concatenate([classes[real], more_classes[known]])

    def score(rules: RuleSet) -> float:
        real = classes[validation]
        return learner.weights[real] @ (rules.classes[rules.give(rows.take(validation))] == real)

    return (
        enlarged(np.arange(len(rows))) if score(learn(*enlarged(inner))) > score(plain) else (rows, classes)
    )


def _mixed(frame: pd.DataFrame, groups: np.ndarray, count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Copies of random rows, each with some cells from another row of its group. Every cell is a real one."""
    bases, by_group, sizes = (
        rng.integers(len(frame), size=count),
        np.argsort(groups, kind="stable"),
        np.bincount(groups),
    )
    partners = by_group[(sizes.cumsum() - sizes)[groups[bases]] + rng.integers(sizes[groups[bases]])]
    columns = [
        cells.iloc[np.where(rng.random(count) < _SWAPPED, partners, bases)].reset_index(drop=True)
        for _, cells in frame.items()
    ]
    return pd.concat(columns, axis="columns")
