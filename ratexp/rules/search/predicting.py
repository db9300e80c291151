"""The search for rules that predict a class within a budget of bits.

It starts from the leaves of a few trees, changes one rule at a time, and goes on with the best start. The
price of a bit is steered until the rules just fill the budget. The clock counts work and not seconds, so that
a seed always gives the same rules.

The constants here and in `ranking` were chosen on validation rows of several tables: credit, Adult, generated
ones and scikit-learn's bundled sets.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ratexp.rules.search.counting import RowCounter
from ratexp.rules.search.grid import BinnedRows, BinRule
from ratexp.rules.search.growing import Choice, Grower
from ratexp.rules.search.moves import Moves
from ratexp.rules.search.ranking import Costs, Ranking
from ratexp.theory.counts import resolution

_WORK_FOR_A_ROW, _MANY_ROWS = 8e4, 9000  # beyond that many rows, the work grows with their root
_LOOK_AHEAD, _HEATS = 0.05, 0.4  # shares of the work
_START_PRICES = (0.7, 0.4, 0.6)  # of the price at which a tree fits: overlaps will save bits later

# Prices in errors. Those of a rule and of a condition keep the search from fitting a handful of rows.
_RULE_PRICE, _CONDITION_PRICE = 2.0, 1.2
_FULL_PRICE_ROWS, _LEAST_SCALE = 14_000, 0.4  # they fall with the root of the rows not in the top class
_CONDITION_BITS, _LEAST_PER_ROW = 0.12, 0.001  # what a condition costs for each row that is given it
_LEAST_BIT_PRICE = 1e-3


@dataclass(frozen=True)
class Budget:
    """The most bits of entropy, rules, and tests in one rule."""

    bits: float
    rules: int
    tests: int


@dataclass(eq=False)
class SearchLine:
    """One line of search: where it stands, and the best rules within the budget that it has passed."""

    moves: Moves
    judged: Sequence[BinnedRows]
    max_bits: float
    ranking: Ranking
    best: Ranking

    def go_on(self, work: float, rounds: int) -> None:
        """Search until this much more work is done, and steer the price of a bit after each round."""
        moves, costs = self.moves, self.moves.costs
        begun = costs.counter.work
        self._step_to(self.ranking)
        for number in range(rounds):
            if number % 4 == 0:
                entries = self.ranking.entries
                for place in moves.rng.permutation(len(entries)):
                    self._step_to(moves.refit(self.ranking, [entries[place]]))
            while costs.counter.work < begun + work * (number + 1) / rounds:
                self._step_to(moves.try_change(self.ranking))
            excess = self._judged_bits() - self.max_bits
            costs.max_bits = self.ranking.bits - excess
            costs.bit_price *= math.exp(np.clip(3 * excess + 0.05, -0.4, 0.6))

    def _step_to(self, ranking: Ranking) -> None:
        self.ranking = ranking
        may_fit = ranking.bits < self.moves.costs.max_bits + 0.05
        if ranking.loss < self.best.loss and may_fit and self._judged_bits() <= self.max_bits + 1e-9:
            self.best = ranking

    def _judged_bits(self) -> float:
        return max(resolution(grid.count_first_passed(self.ranking.rules)) for grid in self.judged)


def find_rules(
    counter: RowCounter,
    judged: Sequence[BinnedRows],
    budget: Budget,
    rng: np.random.Generator,
    effort: float = 1.0,
) -> list[BinRule]:
    """Rules for the counter's rows, in order, that keep within the budget on each set of `judged` rows.

    An `effort` below 1 means less work, and fewer starts.
    """
    rows = len(counter.grid)
    work = effort * _WORK_FOR_A_ROW * min(rows, math.sqrt(rows * _MANY_ROWS))
    scale = float(np.clip(math.sqrt((rows - counter.totals.max()) / _FULL_PRICE_ROWS), _LEAST_SCALE, 1))
    grower = Grower(counter, budget.tests, scale * (_RULE_PRICE + 2 * _CONDITION_PRICE))
    price = grower.price_for(budget.bits, math.inf, _LEAST_BIT_PRICE)
    per_row = _CONDITION_BITS * min(price, 0.1) + _LEAST_PER_ROW
    costs = Costs(
        counter, budget.bits, budget.tests, price, per_row, scale * _CONDITION_PRICE, scale * _RULE_PRICE
    )

    def ranked(tree: Choice) -> Ranking:
        leaves = sorted(tree.leaves, key=lambda leaf: -leaf.rows)
        return costs.rank(tuple(costs.entry(leaf.tests) for leaf in leaves))

    prices = [factor * price for factor in _START_PRICES[: math.ceil(effort * len(_START_PRICES))]]
    trees = _starting_trees(grower, prices, budget, _LOOK_AHEAD * work)
    always = costs.rank((costs.entry(()),))
    climbs = [
        SearchLine(Moves(replace(costs), budget.rules, rng), judged, budget.bits, ranked(t), always)
        for t in trees
    ]
    for climb in climbs[:-1]:
        climb.go_on(_HEATS * work / (len(climbs) - 1), rounds=3)
    climbs[-1].go_on(0, rounds=0)  # only to have something within the budget
    # Bits left over earn nothing, since a start that has not spent them yet often cannot.
    winner = min(climbs, key=lambda c: c.ranking.loss + price * rows * max(c.ranking.bits - budget.bits, 0))
    winner.go_on((1 - _HEATS) * work, rounds=12)
    return min((climb.best for climb in climbs), key=lambda ranking: ranking.loss).rules


def _starting_trees(grower: Grower, prices: list[float], budget: Budget, work: float) -> list[Choice]:
    """Trees with different first splits, none with too many leaves. The last keeps within the bits too."""
    root, (first, *others) = grower.root, prices
    trees = [grower.looking_ahead(root, first, grower.counter.work + work)]
    for price, test in zip(others, grower.candidates(root, 0), strict=False):
        trees.append(grower.split(root, test, price, grower.greedy))
    within = grower.greedy(root, grower.price_for(budget.bits, budget.rules, _LEAST_BIT_PRICE))
    return [*([tree for tree in trees if len(tree.leaves) <= budget.rules] or [within]), within]
