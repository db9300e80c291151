"""Decision trees for the search to start from: grown with a look ahead, and pruned at a price for each bit.

`bit_price` is always what one bit costs for one row, in errors. The higher it is, the smaller the tree.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from ratexp.rules.search.counting import ColumnSplits, RowCounter, length_of
from ratexp.rules.search.grid import BinTest

_BREADTH = 6  # columns tried at each split
_CONDITION_BITS = 0.2  # what a condition costs in a tree, in bits; many are dropped later
_LEAST_GAIN = 0.3  # of a split's own cost; below it the split is not tried
_HIGHEST_BIT_PRICE = 8.0  # `TreeGrower.price_for` starts here,
_PRICE_STEP = 0.75  # and goes down by this factor
_SCREENING_WORK = 2e9  # the most work that `useful_columns` does, in cells


@dataclass(eq=False, slots=True)
class TreeNode:
    """The rows that pass `tests`.

    Attributes
    ----------
    counts : int array of shape (classes,)
        How many of them are in each class. `rows` is their sum.
    errors : float
        The mass of those outside the heaviest class: what the node gets wrong as a leaf.
    splits : list of (gain, test), or None
        The best tests to split them by, best first. None until they are first needed.
    """

    tests: tuple[BinTest, ...]
    counts: np.ndarray
    rows: int
    errors: float
    splits: list[tuple[float, BinTest]] | None = field(default=None, repr=False)


class Subtree(NamedTuple):
    """The leaves into which one node's rows are parted.

    `cost` is in errors, and includes the price of the leaves and their bits. `bits` is summed over the rows,
    so that for a whole tree it is the number of rows times the entropy of the leaves.
    """

    cost: float
    bits: float
    leaves: tuple[TreeNode, ...]


class TreeGrower:
    """Grows trees on one counter's rows. They share their nodes, so that each set of rows is counted once.

    `most_tests` limits the tests of a leaf, and `rule_price` is the cost of a leaf, in errors.
    `column_merit`, of shape (columns,), adds up the gains that each column has offered at any node.
    """

    def __init__(self, counter: RowCounter, most_tests: int, rule_price: float) -> None:
        self.counter = counter
        self.most_tests = most_tests
        self.rule_price = rule_price
        self.column_merit = np.zeros(len(counter.grid.steps))
        self.nodes: dict[tuple[BinTest, ...], TreeNode] = {}
        self._halves: dict[tuple[TreeNode, BinTest], tuple[TreeNode, TreeNode]] = {}
        self._greedy_trees: dict[tuple[TreeNode, float], Subtree] = {}
        self.root = self._node(())

    def price_for(self, max_bits: float, most_rules: float, least: float) -> float:
        """The lowest bit price down to which the greedy tree keeps within `max_bits` and `most_rules`.

        The price is lowered in steps, and no further once it has reached `least`.
        """
        bit_price = _HIGHEST_BIT_PRICE
        while bit_price > least:
            tree = self.greedy(self.root, _PRICE_STEP * bit_price)
            if tree.bits > max_bits * self.root.rows or len(tree.leaves) > most_rules:
                break
            bit_price *= _PRICE_STEP
        return bit_price

    def greedy(self, node: TreeNode, bit_price: float) -> Subtree:
        """The subtree that splits each node by its best test, pruned wherever a leaf costs no more."""
        if (node, bit_price) not in self._greedy_trees:
            tree = self._leaf(node, bit_price)
            candidates = self.candidates(node, bit_price)
            if candidates:
                tree = _cheaper(tree, self.split(node, candidates[0], bit_price, self.greedy))
            self._greedy_trees[node, bit_price] = tree
        return self._greedy_trees[node, bit_price]

    def looking_ahead(self, node: TreeNode, bit_price: float, until: float) -> Subtree:
        """The subtree that splits each node by the test under which the greedy subtrees cost least.

        Once the counter's work has passed `until`, the rest is grown greedily.
        """
        candidates = self.candidates(node, bit_price)
        if not candidates or self.counter.work > until:
            return self.greedy(node, bit_price)
        best_test = min(candidates, key=lambda test: self.split(node, test, bit_price, self.greedy).cost)
        tree = self.split(node, best_test, bit_price, partial(self.looking_ahead, until=until))
        return _cheaper(self._leaf(node, bit_price), tree)

    def split(
        self, node: TreeNode, test: BinTest, bit_price: float, grow: Callable[[TreeNode, float], Subtree]
    ) -> Subtree:
        """The subtree that first splits `node` by `test`, and has `grow(half, bit_price)` on each side."""
        passing, failing = self.halves(node, test)
        one = grow(passing, bit_price)
        other = grow(failing, bit_price)
        return Subtree(one.cost + other.cost, one.bits + other.bits, one.leaves + other.leaves)

    def halves(self, node: TreeNode, test: BinTest) -> tuple[TreeNode, TreeNode]:
        """The node's rows that pass the test, and those that fail it."""
        if (node, test) not in self._halves:
            opposite = self.counter.grid.opposite(test)
            self._halves[node, test] = self._node((*node.tests, test)), self._node((*node.tests, opposite))
        return self._halves[node, test]

    def candidates(self, node: TreeNode, bit_price: float) -> list[BinTest]:
        """The best test of each of the best columns, best first; none where no split could pay."""
        split_cost = self.rule_price + bit_price * _CONDITION_BITS * node.rows
        if node.errors <= split_cost or len(node.tests) >= self.most_tests:
            return []
        if node.splits is None:
            node.splits = self._best_tests(node)
        return [test for gain, test in node.splits if gain > _LEAST_GAIN * split_cost]

    def _node(self, tests: tuple[BinTest, ...]) -> TreeNode:
        """The node of the rows that pass the tests, which is counted on first use."""
        grid = self.counter.grid
        tests = grid.simplified(tests)
        if tests not in self.nodes:
            counts = self.counter.count(grid.cover(tests))
            masses = counts * self.counter.weights
            self.nodes[tests] = TreeNode(tests, counts, int(counts.sum()), masses.sum() - masses.max())
        return self.nodes[tests]

    def _leaf(self, node: TreeNode, bit_price: float) -> Subtree:
        """The node left unsplit. It pays for its errors, for being a rule, and for its bits and length."""
        bits = node.rows * math.log2(self.root.rows / max(node.rows, 1))
        length_bits = _CONDITION_BITS * length_of(node.tests) * node.rows
        cost = node.errors + self.rule_price + bit_price * (bits + length_bits)
        return Subtree(cost, bits, (node,))

    def _best_tests(self, node: TreeNode) -> list[tuple[float, BinTest]]:
        """(gain, test) for the best columns to split the node by, best first. Adds to `column_merit`."""
        by_direction = self._splits_by_direction(node)
        all_gains = node.rows * np.array([splits.scores for splits in by_direction])  # (directions, columns)
        gains = all_gains.max(axis=0)
        best_direction = all_gains.argmax(axis=0)
        best_columns = np.argsort(-gains, kind="stable")[:_BREADTH].tolist()
        columns = [column for column in best_columns if gains[column] > 0]
        ranks = np.arange(1, len(columns) + 1)
        self.column_merit[columns] += gains[columns] / ranks
        return [(gains[column], by_direction[best_direction[column]].test_of(column)) for column in columns]

    def _splits_by_direction(self, node: TreeNode) -> list[ColumnSplits]:
        """Each column's best split of the node, as judged along one or three directions among the classes.

        A split's Gini gain is the squared length of the vector by which it moves the classes' shares, so its
        part along any direction bounds it from below. With two classes, one direction gives it exactly. With
        more, three are tried: each of the two heaviest classes against the rest, and then the direction in
        which the best of those splits moves the shares. The time is the same for any number of classes.
        """
        counter, weights = self.counter, self.counter.weights
        cover = counter.grid.cover(node.tests)
        masses = node.counts * weights

        def splits_along(direction: np.ndarray) -> ColumnSplits:
            unit = direction / max(np.linalg.norm(direction), 1e-9)
            mean = unit @ masses / masses.sum()
            return counter.best_splits(cover, weights * (unit - mean))

        classes = np.arange(len(masses))
        heaviest = np.argsort(-masses, kind="stable")
        found = [splits_along(classes == heaviest[0])]
        if np.count_nonzero(masses) <= 2:
            return found
        found.append(splits_along(classes == heaviest[1]))
        best = max(found, key=lambda splits: splits.scores.max())
        if best.scores.any():
            best_test = best.test_of(int(best.scores.argmax()))
            passing_masses = counter.count(cover & counter.grid.passing(best_test)) * weights
            found.append(splits_along(passing_masses * masses.sum() - masses * passing_masses.sum()))
        return found


def useful_columns(counter: RowCounter, most: int) -> np.ndarray:
    """The numbers of the `most` columns that offer the best splits, in rising order.

    They are judged while one unpruned tree is grown, always at the node with most errors.
    """
    grower = TreeGrower(counter, most_tests=12, rule_price=1.0)
    waiting = [grower.root]
    while waiting and counter.work < _SCREENING_WORK and len(grower.nodes) < 8 * most:
        worst = max(waiting, key=lambda node: node.errors)
        waiting.remove(worst)
        candidates = grower.candidates(worst, bit_price=0.0)
        if candidates:
            waiting.extend(grower.halves(worst, candidates[0]))
    best_first = np.argsort(-grower.column_merit, kind="stable")
    return np.sort(best_first[:most])


def _cheaper(tree: Subtree, other: Subtree) -> Subtree:
    """The subtree that costs less, or the first if they cost the same."""
    return other if other.cost < tree.cost else tree
