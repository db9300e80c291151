"""The trees that benchmarks/rule_learners.py compares with: pruned CART, LicketySPLIT and STreeD.

Each peer fits trees of several sizes on all the training rows. Of every pruning of every one of them, it is
given the best within the budget of bits, so that a coarse ladder of sizes costs it nothing.
"""

from __future__ import annotations

import math
import operator
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

Path = list[tuple[int, float, bool]]  # for each test: a column, a threshold, and whether the row is above it

ERRORS_PER_LEAF = 1.5  # a leaf must mend this many training rows; without it, large budgets overfit
LICKETY_PRICES = (
    0.02,
    0.01,
    0.004,
    0.0015,
    0.0005,
    0.00015,
    0.00005,
)  # for each leaf, as a share of the rows
STREED_SPLITS = (5, 7, 15)


class Pruning(NamedTuple):
    """`hits` counts the test rows that it gets right, and each leaf has its number of test rows."""

    bits: float
    loss: float
    hits: int
    leaves: list[tuple[Path, int]]


def as_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    """One column `name=value` for each category. A missing number lies below all others."""
    numbers = pd.get_dummies(frame, prefix_sep="=").astype(np.float32)
    return numbers.fillna(numbers.min() - 1)


def fit_trees(peer: str, X: np.ndarray, y: np.ndarray) -> list[dict[str, Any]]:
    """The peer's trees, each with its leaves' paths and its CPU seconds, less those for the thresholds."""
    tests = [] if peer == "CART" else best_tests(X, y, 150 if peer == "LicketySPLIT" else 60)
    fits = {"CART": _cart, "LicketySPLIT": _lickety, "STreeD": _streed}[peer](X, y, tests)
    trees, start = [], time.process_time()
    for leaves in fits:
        trees.append({"leaves": leaves, "seconds": time.process_time() - start})
        start = time.process_time()
    return trees


def prunings(
    leaves: list[Path], X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray
) -> list[Pruning]:
    """The tree's best pruning in each fiftieth of a bit. The test rows are only scored."""

    def below(paths: list[Path], depth: int, rows: np.ndarray, new: np.ndarray) -> list[Pruning]:
        share, counts = len(rows) / len(train), np.bincount(y[rows], minlength=1)
        loss, hits = len(rows) - counts.max() + ERRORS_PER_LEAF, np.sum(y[new] == counts.argmax())
        found = [Pruning(-share * math.log2(share or 1), loss, hits, [(paths[0][:depth], len(new))])]
        if len(paths) > 1:
            column, threshold, _ = paths[0][depth]
            lefts, rights = (
                below(
                    [path for path in paths if path[depth][2] == side],
                    depth + 1,
                    *(part[(X[part, column] > threshold) == side] for part in (rows, new)),
                )
                for side in (False, True)
            )
            found += [Pruning(*map(operator.add, left, right)) for left in lefts for right in rights]
        steps, least = {}, math.inf
        for pruning in sorted(found, key=lambda pruning: pruning[:2]):
            if pruning.loss < least:
                steps[math.ceil(50 * pruning.bits) if steps else -1], least = pruning, pruning.loss
        return list(steps.values())

    return below(leaves, 0, train, test)


def count_conditions(path: Path, names: list[str], most_values: int) -> int:
    """As ratexp counts them: implied tests are free, and a short list of categories is one condition."""
    sides = {(column, above) for column, _, above in path}
    numbers = sum("=" not in names[column] for column, _ in sides)
    texts = [(names[column].split("=")[0], above) for column, above in sides if "=" in names[column]]
    named = {name for name, above in texts if above}
    excluded = Counter(name for name, _ in texts if name not in named)
    return numbers + len(named) + sum(math.ceil(count / most_values) for count in excluded.values())


def best_tests(X: np.ndarray, y: np.ndarray, count: int) -> list[tuple[int, float]]:
    """The thresholds of a large tree and a small forest, ranked by their gain."""
    forest = RandomForestClassifier(6, max_leaf_nodes=32, max_features=0.5, random_state=0).fit(X, y)
    large = DecisionTreeClassifier(max_leaf_nodes=256, random_state=0).fit(X, y)
    gains: Counter[tuple[int, float]] = Counter()
    for tree in (each.tree_ for each in (large, *forest.estimators_)):
        impurity = tree.impurity * tree.weighted_n_node_samples
        for node in np.flatnonzero(tree.children_left > 0):
            gain = impurity[node] - impurity[tree.children_left[node]] - impurity[tree.children_right[node]]
            gains[int(tree.feature[node]), float(tree.threshold[node])] += gain
    return [test for test, _ in gains.most_common(count)]


def as_bits(X: np.ndarray, tests: list[tuple[int, float]]) -> np.ndarray:
    return np.column_stack([X[:, column] > threshold for column, threshold in tests]).astype(np.int32)


def _cart(X: np.ndarray, y: np.ndarray, tests: list[tuple[int, float]]) -> Iterator[list[Path]]:
    def paths(tree: Any, node: int) -> list[Path]:
        if tree.children_left[node] < 0:
            return [[]]
        test = int(tree.feature[node]), float(tree.threshold[node])
        children = ((False, tree.children_left[node]), (True, tree.children_right[node]))
        return [[(*test, above), *path] for above, child in children for path in paths(tree, child)]

    for criterion in ("gini", "entropy"):
        grower = DecisionTreeClassifier(criterion=criterion, max_leaf_nodes=512, random_state=0)
        yield paths(grower.fit(X, y).tree_, 0)


def _lickety(X: np.ndarray, y: np.ndarray, tests: list[tuple[int, float]]) -> Iterator[list[Path]]:
    from licketysplit import LicketySPLITClassifier

    bits = as_bits(X, tests)
    for price in LICKETY_PRICES:
        paths, _ = LicketySPLITClassifier(lambda_leaf=price, depth_budget=8).fit(bits, y).get_tree_paths()
        yield [[(*tests[abs(int(test)) - 1], bool(test > 0)) for test in path] for path in paths]
        if len(paths) > 80:  # past the largest budget
            return


def _streed(X: np.ndarray, y: np.ndarray, tests: list[tuple[int, float]]) -> Iterator[list[Path]]:
    from pystreed import STreeDClassifier

    def paths(node: Any) -> list[Path]:
        if node.is_leaf_node():
            return [[]]
        children = ((False, node.left_child), (True, node.right_child))
        return [[(*tests[node.feature], above), *path] for above, child in children for path in paths(child)]

    bits, solver = as_bits(X, tests), STreeDClassifier(max_depth=4, time_limit=3600)
    for splits in STREED_SPLITS:  # one solver, so that each fit reuses what the last one cached
        yield paths(solver.set_params(max_num_nodes=splits).fit(bits, y).get_tree())
