"""A tree for the search to start from: grown with a look ahead, and pruned at a price for each bit."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ratexp.rules.search.counting import RowCounter, length_of
from ratexp.rules.search.grid import BinTest

_BREADTH = 6  # columns tried at each split
_CONDITION_BITS = 0.2  # what a condition costs in a tree, in bits; many are dropped later
_SCREENING_WORK = 2e9
_LEAST_GAIN = 0.3  # of a split's own cost; below it the split is not tried


@dataclass(eq=False, slots=True)
class Node:
    """The rows that pass `tests`. `splits` are the best tests with their gain, found on first use."""

    tests: tuple[BinTest, ...]
    counts: np.ndarray
    rows: int
    errors: float
    splits: list[tuple[float, BinTest]] | None = field(default=None, repr=False)


class Choice(NamedTuple):
    """Leaves for one node. `bits` sums the surprise of its leaf over the rows."""

    cost: float
    bits: float
    leaves: tuple[Node, ...]


class Grower:
    """Trees on one counter's rows. They share their nodes, so that each set of rows is counted once."""

    def __init__(self, counter: RowCounter, most_tests: int, rule_price: float) -> None:
        self.counter, self.most_tests, self.rule_price = counter, most_tests, rule_price
        self.nodes: dict[tuple[BinTest, ...], Node] = {}
        self.halves: dict[tuple[Node, BinTest], tuple[Node, Node]] = {}
        self.finished: dict[tuple[Node, float], Choice] = {}
        self.merit = np.zeros(len(counter.grid.steps))  # of each column, summed over the nodes
        self.root = self.node(())

    def price_for(self, max_bits: float, most_rules: float, least: float) -> float:
        """The lowest price of a bit, in errors, down to which the greedy tree keeps within the budget."""
        price = 8.0
        while price > least:
            tree = self.greedy(self.root, 0.75 * price)
            if tree.bits > max_bits * self.root.rows or len(tree.leaves) > most_rules:
                break
            price *= 0.75
        return price

    def greedy(self, node: Node, price: float) -> Choice:
        if (node, price) not in self.finished:
            splits = [self.split(node, test, price, self.greedy) for test in self.candidates(node, price)[:1]]
            self.finished[node, price] = min([self._leaf(node, price), *splits], key=lambda tree: tree.cost)
        return self.finished[node, price]

    def looking_ahead(self, node: Node, price: float, until: float) -> Choice:
        """Choose each split by the greedy trees below it, until the counter's work reaches `until`."""
        candidates = self.candidates(node, price)
        if not candidates or self.counter.work > until:
            return self.greedy(node, price)
        best = min(candidates, key=lambda test: self.split(node, test, price, self.greedy).cost)
        tree = self.split(node, best, price, lambda half, price: self.looking_ahead(half, price, until))
        return min(self._leaf(node, price), tree, key=lambda tree: tree.cost)

    def split(
        self, node: Node, test: BinTest, price: float, solve: Callable[[Node, float], Choice]
    ) -> Choice:
        if (node, test) not in self.halves:
            sides = test, self.counter.grid.opposite(test)
            left, right = (self.node((*node.tests, side)) for side in sides)
            self.halves[node, test] = left, right
        one, other = (solve(half, price) for half in self.halves[node, test])
        return Choice(one.cost + other.cost, one.bits + other.bits, one.leaves + other.leaves)

    def candidates(self, node: Node, price: float) -> list[BinTest]:
        """The best test of each of the best columns, best first; none where no split could pay."""
        least = self.rule_price + price * _CONDITION_BITS * node.rows
        if node.errors <= least or len(node.tests) >= self.most_tests:
            return []
        if node.splits is None:
            node.splits = self._best_tests(node)
        return [test for gain, test in node.splits if gain > _LEAST_GAIN * least]

    def node(self, tests: tuple[BinTest, ...]) -> Node:
        grid = self.counter.grid
        if (tests := grid.simplified(tests)) not in self.nodes:
            counts = self.counter.count(grid.cover(tests))
            mass = counts * self.counter.weights
            self.nodes[tests] = Node(tests, counts, int(counts.sum()), mass.sum() - mass.max())
        return self.nodes[tests]

    def _leaf(self, node: Node, price: float) -> Choice:
        bits = node.rows * math.log2(self.root.rows / max(node.rows, 1))
        reading = _CONDITION_BITS * length_of(node.tests) * node.rows
        return Choice(node.errors + self.rule_price + price * (bits + reading), bits, (node,))

    def _best_tests(self, node: Node) -> list[tuple[float, BinTest]]:
        """Gini's gain is a squared length in the space of classes, so any direction bounds it from below.

        A few directions cost the same for any number of classes: each of the two commonest against the rest,
        and then the direction in which the best of those splits moves the classes.
        """
        counter, cover = self.counter, self.counter.grid.cover(node.tests)
        mass = node.counts * counter.weights

        def along(direction: np.ndarray) -> tuple[np.ndarray, Callable[[int], BinTest]]:
            direction = direction / max(np.linalg.norm(direction), 1e-9)
            return counter.best_splits(cover, counter.weights * (direction - direction @ mass / mass.sum()))

        kinds = np.count_nonzero(mass)
        commonest = np.argsort(-mass, kind="stable")[: 2 if kinds > 2 else 1]
        found = [along(np.arange(len(mass)) == chosen) for chosen in commonest]
        scores, test_of = max(found, key=lambda each: each[0].max())
        if kinds > 2 and scores.any():
            part = (
                counter.count(cover & counter.grid.passing(test_of(int(scores.argmax())))) * counter.weights
            )
            found.append(along(part * mass.sum() - mass * part.sum()))
        scores = node.rows * np.array([score for score, _ in found])
        gains, best = scores.max(axis=0), scores.argmax(axis=0)
        columns = [
            column for column in np.argsort(-gains, kind="stable")[:_BREADTH].tolist() if gains[column]
        ]
        self.merit[columns] += gains[columns] / np.arange(1, len(columns) + 1)
        return [(gains[column], found[best[column]][1](column)) for column in columns]


def useful_columns(counter: RowCounter, most: int) -> np.ndarray:
    """The columns that offered the best splits while a tree was grown, the node with most errors first."""
    grower = Grower(counter, most_tests=12, rule_price=1.0)
    waiting = [grower.root]
    while waiting and counter.work < _SCREENING_WORK and len(grower.nodes) < 8 * most:
        node = waiting.pop(int(np.argmax([node.errors for node in waiting])))
        for test in grower.candidates(node, 0.0)[:1]:
            waiting += [grower.node((*node.tests, side)) for side in (test, counter.grid.opposite(test))]
    return np.sort(np.argsort(-grower.merit, kind="stable")[:most])
