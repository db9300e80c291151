"""More rows for the predicting rules, labelled by a black box, where real ones are few."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ratexp.contracts import split_rows
from ratexp.rules.black_box import BlackBox, mixed_rows
from ratexp.rules.conditions import Rows
from ratexp.rules.learning import RuleLearner
from ratexp.rules.ruleset import RuleSet

_MOST_ROWS = 50_000  # real and mixed together
_MIXED_FOR_A_ROW = 10
_SWAPPED = 0.3  # the share of a mixed row's cells that come from another row
_VALIDATION_SHARE = 0.25


def with_neighbours(
    learner: RuleLearner,
    black_box: BlackBox,
    rows: Rows,
    learn: Callable[[Rows, np.ndarray], RuleSet],
) -> tuple[Rows, np.ndarray]:
    """The rows and classes, followed by mixtures of them if rules from both do better on a validation part.

    `rows` are the values of the black box's real rows, and `learn` fits rules to rows and their classes.
    """
    rng, classes = np.random.default_rng(learner.seed), black_box.classes
    names = [column.name for column in learner.vocabulary.columns]
    inner, validation = split_rows(len(rows), _VALIDATION_SHARE, learner.seed)
    if 2 * len(rows) > _MOST_ROWS or not len(validation):
        return rows, classes
    plain_rules = learn(rows.take(inner), classes[inner])
    groups = plain_rules.give(rows)

    def enlarged(real: np.ndarray) -> tuple[Rows, np.ndarray]:
        """The rows at these positions and mixtures of them, with their classes."""
        count = min(_MIXED_FOR_A_ROW * len(real), _MOST_ROWS - len(real))
        sources = real[_within_groups(groups[real], count, len(names), rng)]
        mixed_classes = black_box.decide(names, sources)
        is_known = mixed_classes >= 0
        mixed = mixed_rows(rows, names, sources[is_known])
        return rows.take(real).joined(mixed), np.concatenate([classes[real], mixed_classes[is_known]])

    def score(rules: RuleSet) -> float:
        """The weight of the validation rows that the rules get right."""
        real = classes[validation]
        is_right = rules.predict(rows.take(validation)) == real
        return learner.weights[real] @ is_right

    if score(learn(*enlarged(inner))) > score(plain_rules):
        return enlarged(np.arange(len(rows)))
    return rows, classes


def _within_groups(groups: np.ndarray, count: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    """The sources of `count` copies of random rows, each with some cells from one other row of its group."""
    bases = rng.integers(len(groups), size=count)
    rows_by_group = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)
    starts = sizes.cumsum() - sizes
    partners = rows_by_group[starts[groups[bases]] + rng.integers(sizes[groups[bases]])]
    return np.where(rng.random((count, columns + 1)) < _SWAPPED, partners[:, None], bases[:, None])
