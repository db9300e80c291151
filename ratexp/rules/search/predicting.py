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
from ratexp.rules.search.growing import Subtree, TreeGrower
from ratexp.rules.search.moves import Moves
from ratexp.rules.search.ranking import Ranking, RuleCosts
from ratexp.theory.information import resolution

# Work is counted in cells visited; see `RowCounter.work`.
_WORK_FOR_A_ROW = 8e4
_MANY_ROWS = 9000  # beyond that many rows, the work grows with their root
_LOOK_AHEAD_SHARE = 0.05  # of the work: for growing the first tree
_TRYOUT_SHARE = 0.4  # of the work: for all the starts, before the best goes on alone

# Prices are in errors. Those of a rule and of a condition keep the search from fitting a handful of rows.
_RULE_PRICE = 2.0
_CONDITION_PRICE = 1.2
_FULL_PRICE_ROWS = 14_000  # with fewer rows outside the commonest class, both fall with the root of those,
_LEAST_SCALE = 0.4  # down to this share
_CONDITION_BITS = 0.12  # a condition costs so many bits for each row that is given it,
_LEAST_PER_ROW = 0.001  # and so many errors more
_LEAST_BIT_PRICE = 1e-3
_START_PRICE_SHARES = (0.7, 0.4, 0.6)  # of the bit price at which a tree fits: overlaps will save bits later


@dataclass(frozen=True)
class Budget:
    """The most bits of entropy, rules, and tests in one rule."""

    bits: float
    rules: int
    tests: int


@dataclass(eq=False)
class SearchLine:
    """The search from one start. It steers the prices in `moves.costs`, so it needs its own copy of them.

    Attributes
    ----------
    judged, max_bits
        The budget: at most so many bits on each of these sets of rows.
    ranking : Ranking
        Where the search stands, which may be over the budget.
    best : Ranking
        The list with the least loss that it has met within the budget.
    """

    moves: Moves
    judged: Sequence[BinnedRows]
    max_bits: float
    ranking: Ranking
    best: Ranking

    def go_on(self, work: float, rounds: int) -> None:
        """Search until this much more work is done, and steer the price of a bit after each round."""
        counter = self.moves.costs.counter
        work_at_start = counter.work
        self.step_to(self.ranking)
        for number in range(rounds):
            if number % 4 == 0:
                self._refit_every_rule()
            end_of_round = work_at_start + work * (number + 1) / rounds
            while counter.work < end_of_round:
                self.step_to(self.moves.try_change(self.ranking))
            self._steer_bit_price()

    def step_to(self, ranking: Ranking) -> None:
        """Stand at this list, and keep it as `best` if it is."""
        self.ranking = ranking
        may_fit = ranking.bits < self.moves.costs.max_bits + 0.05  # spares most counts of the judged rows
        if ranking.loss < self.best.loss and may_fit and self._judged_bits() <= self.max_bits + 1e-9:
            self.best = ranking

    def _refit_every_rule(self) -> None:
        """Refit each rule once, in random order."""
        entries = self.ranking.entries
        for place in self.moves.rng.permutation(len(entries)):
            self.step_to(self.moves.refit(self.ranking, [entries[place]]))

    def _steer_bit_price(self) -> None:
        """Raise the price of a bit if the rules are over the budget, and lower it if they are well under."""
        costs = self.moves.costs
        excess_bits = self._judged_bits() - self.max_bits
        costs.max_bits = self.ranking.bits - excess_bits  # the budget, as it shows on the counter's rows
        costs.bit_price *= math.exp(np.clip(3 * excess_bits + 0.05, -0.4, 0.6))

    def _judged_bits(self) -> float:
        """The largest entropy, in bits, that the present rules have on any set of judged rows."""
        rules = self.ranking.rules
        return max(resolution(grid.count_first_passed(rules)) for grid in self.judged)


def find_rules(
    counter: RowCounter,
    judged: Sequence[BinnedRows],
    budget: Budget,
    rng: np.random.Generator,
    effort: float = 1.0,
) -> list[BinRule]:
    """Find an ordered list of rules that predicts the classes of the counter's rows.

    Parameters
    ----------
    counter : RowCounter
    judged : sequence of BinnedRows
        One or more sets of rows, binned like the counter's. The budget of bits holds on each of them.
    budget : Budget
    rng : numpy.random.Generator
    effort : float
        Scales the work. Below 1, there are fewer starts too.

    Returns
    -------
    list of BinRule
        At least one rule. Some rows may pass none; in the bits, they count as one more rule's.
    """
    rows = len(counter.grid)
    work = effort * _WORK_FOR_A_ROW * min(rows, math.sqrt(rows * _MANY_ROWS))
    rows_outside_commonest = rows - counter.totals.max()
    price_scale = float(np.clip(math.sqrt(rows_outside_commonest / _FULL_PRICE_ROWS), _LEAST_SCALE, 1))

    leaf_price = price_scale * (_RULE_PRICE + 2 * _CONDITION_PRICE)
    grower = TreeGrower(counter, budget.tests, leaf_price)
    bit_price = grower.price_for(budget.bits, math.inf, _LEAST_BIT_PRICE)
    start_count = math.ceil(effort * len(_START_PRICE_SHARES))
    start_prices = [share * bit_price for share in _START_PRICE_SHARES[:start_count]]
    trees = _starting_trees(grower, start_prices, budget.rules, _LOOK_AHEAD_SHARE * work)
    tree_within_budget = grower.greedy(
        grower.root, grower.price_for(budget.bits, budget.rules, _LEAST_BIT_PRICE)
    )

    costs = RuleCosts(
        counter,
        max_bits=budget.bits,
        most_tests=budget.tests,
        bit_price=bit_price,
        condition_per_row=_CONDITION_BITS * min(bit_price, 0.1) + _LEAST_PER_ROW,
        condition_price=price_scale * _CONDITION_PRICE,
        rule_price=price_scale * _RULE_PRICE,
    )
    one_rule_for_all = costs.rank((costs.counted(()),))  # 0 bits, so within any budget

    def line_from(tree: Subtree) -> SearchLine:
        largest_first = sorted(tree.leaves, key=lambda leaf: -leaf.rows)
        start = costs.rank(tuple(costs.counted(leaf.tests) for leaf in largest_first))
        moves = Moves(replace(costs), budget.rules, rng)
        return SearchLine(moves, judged, budget.bits, start, best=one_rule_for_all)

    def standing(line: SearchLine) -> float:
        # Bits left over earn nothing, since a start that has not spent them yet often cannot.
        excess_bits = max(line.ranking.bits - budget.bits, 0)
        return line.ranking.loss + bit_price * rows * excess_bits

    tryouts = [line_from(tree) for tree in trees or [tree_within_budget]]
    fallback = line_from(tree_within_budget)
    for line in tryouts:
        line.go_on(_TRYOUT_SHARE * work / len(tryouts), rounds=3)
    fallback.step_to(fallback.ranking)
    lines = [*tryouts, fallback]
    winner = min(lines, key=standing)
    winner.go_on((1 - _TRYOUT_SHARE) * work, rounds=12)
    best = min((line.best for line in lines), key=lambda ranking: ranking.loss)
    return best.rules


def _starting_trees(
    grower: TreeGrower, bit_prices: Sequence[float], most_leaves: int, work: float
) -> list[Subtree]:
    """A tree for each bit price, less those with too many leaves. They may be over the budget of bits.

    The first looks ahead, for this much work. The others are greedy, each below another split of the root.
    """
    root = grower.root
    trees = [grower.looking_ahead(root, bit_prices[0], until=grower.counter.work + work)]
    root_tests = grower.candidates(root, bit_price=0)
    for bit_price, test in zip(bit_prices[1:], root_tests, strict=False):
        trees.append(grower.split(root, test, bit_price, grower.greedy))
    return [tree for tree in trees if len(tree.leaves) <= most_leaves]
