"""More rows for a black box to label, where real ones are few."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ratexp.rules.conditions import Rows
from ratexp.rules.learning import RuleLearner
from ratexp.rules.ruleset import RuleSet
from ratexp.tables.dataset import split_rows

_MOST_ROWS = 50_000  # real and mixed together
_MIXED_FOR_A_ROW = 10
_SWAPPED = 0.3  # the share of a mixed row's cells that come from another row
_VALIDATION_SHARE = 0.25


class BlackBox(NamedTuple):
    """The training rows as the user gave them, and a function from rows like those to their classes."""

    frame: pd.DataFrame
    ask: Callable[[pd.DataFrame], np.ndarray]


def with_neighbours(
    learner: RuleLearner,
    frame: pd.DataFrame,
    rows: Rows,
    classes: np.ndarray,
    label: Callable[[pd.DataFrame], tuple[Rows, np.ndarray]],
    learn: Callable[[Rows, np.ndarray], RuleSet],
) -> tuple[Rows, np.ndarray]:
    """The rows and classes, followed by mixtures of them if rules from both do better on a validation part.

    `frame` has the same rows as the user gave them. `label` gives the values and the black box's classes of
    mixed rows, with -1 for an unknown class, and `learn` fits rules.
    """
    rng = np.random.default_rng(learner.seed)
    inner, validation = split_rows(len(rows), _VALIDATION_SHARE, learner.seed)
    if 2 * len(rows) > _MOST_ROWS or not len(validation):
        return rows, classes
    plain_rules = learn(rows.take(inner), classes[inner])
    groups = plain_rules.give(rows)

    def enlarged(real: np.ndarray) -> tuple[Rows, np.ndarray]:
        """The rows at these positions and mixtures of them, with their classes."""
        count = min(_MIXED_FOR_A_ROW * len(real), _MOST_ROWS - len(real))
        mixed, mixed_classes = label(_mixed(frame.iloc[real], groups[real], count, rng))
        known = np.flatnonzero(mixed_classes >= 0)
        return rows.take(real).joined(mixed.take(known)), np.concatenate(
            [classes[real], mixed_classes[known]]
        )

    def score(rules: RuleSet) -> float:
        """The weight of the validation rows that the rules get right."""
        real = classes[validation]
        is_right = rules.predict(rows.take(validation)) == real
        return learner.weights[real] @ is_right

    if score(learn(*enlarged(inner))) > score(plain_rules):
        return enlarged(np.arange(len(rows)))
    return rows, classes


def _mixed(frame: pd.DataFrame, groups: np.ndarray, count: int, rng: np.random.Generator) -> pd.DataFrame:
    """`count` copies of random rows, each with some cells from one other row of its group."""
    bases = rng.integers(len(frame), size=count)
    rows_by_group = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)
    starts = sizes.cumsum() - sizes
    partners = rows_by_group[starts[groups[bases]] + rng.integers(sizes[groups[bases]])]
    columns = []
    for _, cells in frame.items():
        sources = np.where(rng.random(count) < _SWAPPED, partners, bases)
        columns.append(cells.iloc[sources].reset_index(drop=True))
    return pd.concat(columns, axis="columns")
