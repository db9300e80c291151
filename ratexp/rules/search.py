"""The search for disjoint rules that predict a class within a budget of bits.

Rules cost their errors, plus a price for each bit and each condition that they spend on a row. Greedy trees
find the price at which the budget binds. Near that price, each split is then chosen by finishing the tree
greedily below every candidate. Last, the best tree within the budget is picked from the splits tried.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ratexp.rules.conditions import Conjunction
from ratexp.rules.splits import Node, Split, Splitter

MAX_ROWS = 32_000  # a sample of this size stands in for a larger table

# Chosen on a validation part of the credit table's training rows.
_BREADTH = 6  # columns tried at each split
_BITS_PER_CONDITION = 0.6
_ERRORS_PER_RULE = 0.0003  # as a share of all rows, so that rules for a handful of rows do not pay
_LEAST_GAIN = 0.6  # of a split's own cost; below it the split is not tried
_PRICE_FACTORS = (0.8, 1.1, 1.5)
_LOG_PRICE_RANGE = (-10.0, 0.0)
_BUDGET_STEPS = 100
_MAX_DEPTH = 40


class Choice(NamedTuple):
    """Rules for one node. `bits` sums the surprise of its rule over the rows; `loss` is all other cost."""

    bits: float
    loss: float
    rules: tuple[Node, ...]

    def beside(self, other: Choice) -> Choice:
        return Choice(self.bits + other.bits, self.loss + other.loss, self.rules + other.rules)


@dataclass
class Search:
    """The search at one price, in errors for each bit."""

    splitter: Splitter
    max_conditions: int
    price: float
    finished: dict[Node, Choice] = field(default_factory=dict)
    fronts: dict[Node, list[Choice]] = field(default_factory=dict)

    def greedy(self, node: Node) -> Choice:
        if node not in self.finished:
            splits = (self._below(node, split, self.greedy) for split in self._candidates(node)[:1])
            self.finished[node] = min([self._one_rule(node), *splits], key=self._cost)
        return self.finished[node]

    def explore(self, node: Node) -> None:
        """Try every candidate here, and go on below the best."""
        if candidates := self._candidates(node):
            best = min(candidates, key=lambda split: self._cost(self._below(node, split, self.greedy)))
            for half in self.splitter.halves(node, best):
                self.explore(half)

    def front(self, node: Node, budget: float) -> list[Choice]:
        """Among the splits tried so far, the least loss for each number of bits, in rising order of bits."""
        if node not in self.fronts:
            choices = [self._one_rule(node)]
            for split in node.splits or ():
                if split.halves is not None:
                    lefts, rights = (self.front(half, budget) for half in split.halves)
                    choices += [left.beside(right) for left in lefts for right in rights]
            self.fronts[node] = _undominated(choices, budget)
        return self.fronts[node]

    @property
    def _rule_cost(self) -> float:
        return max(_ERRORS_PER_RULE * self.splitter.total, 1.0)

    def _one_rule(self, node: Node) -> Choice:
        reading = self.price * _BITS_PER_CONDITION * node.conditions * node.rows
        return Choice(node.rows * node.surprise, node.errors + self._rule_cost + reading, (node,))

    def _below(self, node: Node, split: Split, solve: Callable[[Node], Choice]) -> Choice:
        left, right = self.splitter.halves(node, split)
        return solve(left).beside(solve(right))

    def _cost(self, choice: Choice) -> float:
        return choice.loss + self.price * choice.bits

    def _candidates(self, node: Node) -> list[Split]:
        cost = self._rule_cost + self.price * _BITS_PER_CONDITION * node.rows
        if node.errors <= cost or node.conditions >= self.max_conditions or len(node.path) >= _MAX_DEPTH:
            return []
        return [split for split in self.splitter.splits(node) if split.gain > _LEAST_GAIN * cost]


def find_rules(
    bits: np.ndarray, classes: np.ndarray, scales: np.ndarray, max_bits: float, max_conditions: int
) -> list[Conjunction]:
    """Paths that cover the rows once, whose shares of the rows have an entropy of at most `max_bits`."""
    splitter = Splitter(bits, classes, scales, _BREADTH)
    budget = max_bits * splitter.total + 1e-6  # rounding must not refuse rules that equal the layer
    low, high = _LOG_PRICE_RANGE
    for _ in range(6):
        middle = (low + high) / 2
        fits = Search(splitter, max_conditions, 2**middle).greedy(splitter.root).bits <= budget
        low, high = (low, middle) if fits else (middle, high)
    for factor in _PRICE_FACTORS:
        Search(splitter, max_conditions, factor * 2**high).explore(splitter.root)
    best = Search(splitter, max_conditions, 2**low).front(splitter.root, budget)[-1]
    return [rule.path for rule in best.rules]


def _undominated(choices: list[Choice], budget: float) -> list[Choice]:
    """The leanest choice, and then the best that improves on it in each step of the budget."""
    leanest, *others = sorted(choices, key=lambda choice: choice[:2])
    steps, least = {-1: leanest}, leanest.loss
    for choice in others:
        if choice.bits <= budget and choice.loss < least:
            steps[math.floor(_BUDGET_STEPS * choice.bits / budget)], least = choice, choice.loss
    return list(steps.values())
