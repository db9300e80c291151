"""Rules in order, what they cost, and the best change to any one of them.

A row is given the first rule that it passes. The cost of the list, in errors, is the sum of:

- the rows that get a wrong decision, or no rule;
- the prices of the rules and their tests, and of the length that each row's reader meets;
- the rows that *mislead*: they pass a rule for another class, whether or not they are given it;
- each rule's *overclaim*: how much more often it is wrong when read alone than on the rows it is given;
- the price of the bits, which are the entropy of the shares of rows that the rules are given.

All but the last make up the *loss*.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from ratexp.rules.search.counting import Prices, RowCounter, RowGroups, length_of
from ratexp.rules.search.grid import BinRule, BinTest

_MISLEADING = 0.1  # the cost of a row that passes a rule for another class, though an earlier rule has it
_TOLERANCE = 0.08  # a rule may be right this much less often when read alone; each row beyond is an error
_NO_RULE = 1.5  # the cost of a row that passes no rule
_STEEPNESS = 3.0  # a bit's price rises e-fold for each third of a bit,
_HIGHEST_EXPONENT = 20  # but by no more than exp of this


class CountedRule(NamedTuple):
    """A rule, with what is true of it at any place in a list.

    Attributes
    ----------
    cover : uint64 array
        The rows that pass it.
    length : float
    mass, errors : float
        The mass of those rows, and of those among them that are not of its class.
    fixed_cost : float
        The price of the rule and its tests, and the cost of the rows that it misleads.
    """

    rule: BinRule
    cover: np.ndarray
    length: float
    mass: float
    errors: float
    fixed_cost: float


@dataclass(frozen=True, eq=False)
class Ranking:
    """Rules in order, and what follows from the order. `RuleCosts.rank` makes it.

    Each array has shape (rules + 1,): an item for each entry, and a last for having no rule.

    Attributes
    ----------
    given : int array
        How many rows each rule is given. `groups` parts them by class too.
    decisions, lengths, masses, errors : arrays
        Those of the entries. For no rule, the decision is -1 and the others are 0.
    bits : float
        The entropy of `given`.
    loss : float
        The cost in errors, without the price of the bits.
    """

    entries: tuple[CountedRule, ...]
    groups: RowGroups
    given: np.ndarray
    decisions: np.ndarray
    lengths: np.ndarray
    masses: np.ndarray
    errors: np.ndarray
    bits: float
    loss: float

    @property
    def rules(self) -> list[BinRule]:
        """The rules alone, in order."""
        return [entry.rule for entry in self.entries]


class Placement(NamedTuple):
    """A new rule, its best index in a list, and the total cost of the list with it there."""

    entry: CountedRule
    place: int
    total: float


@dataclass(eq=False)
class RuleCosts:
    """Builds and prices lists of rules on one counter's rows. Every price is in errors.

    Attributes
    ----------
    max_bits, bit_price : float
        One more bit costs `bit_price` for each row when a list has `max_bits`, and steeply more beyond.
        The search steers both as it goes.
    most_tests : int
        In one rule.
    condition_per_row : float
        The price of each unit of a rule's length, for each row that is given the rule.
    condition_price, rule_price : float
        The price of each test, and of each rule.
    """

    counter: RowCounter
    max_bits: float
    most_tests: int
    bit_price: float
    condition_per_row: float
    condition_price: float
    rule_price: float

    def total(self, ranking: Ranking) -> float:
        """What the search lowers: the loss, and the price of the bits."""
        return ranking.loss + float(self._bits_cost(ranking.bits))

    def counted(self, tests: tuple[BinTest, ...]) -> CountedRule:
        """The rule with these tests, for the heaviest class among the rows that pass them."""
        cover = self.counter.grid.cover(tests)
        return self._counted(tests, cover, self.counter.count(cover))

    def rank(self, entries: tuple[CountedRule, ...]) -> Ranking:
        """The list of these rules in this order, with its loss and its bits."""
        groups = self.counter.group([entry.cover for entry in entries])
        given = groups.counts.sum(axis=1)
        decisions = np.array([entry.rule.decision for entry in entries] + [-1])
        figures = [(entry.length, entry.mass, entry.errors, entry.fixed_cost) for entry in entries]
        lengths, masses, errors, fixed_costs = np.array([*figures, (0.0, 0.0, 0.0, 0.0)]).T
        loss = (groups.counts * self._row_costs(decisions, lengths)).sum() + fixed_costs.sum()
        loss += self._overclaim(groups.counts, decisions, masses, errors).sum()
        bits = float(entr(given / given.sum()).sum() / math.log(2))
        return Ranking(entries, groups, given, decisions, lengths, masses, errors, bits, float(loss))

    def without(self, ranking: Ranking, place: int) -> Ranking:
        """The list without its rule at index `place`."""
        return self.rank(ranking.entries[:place] + ranking.entries[place + 1 :])

    def inserted(self, others: Ranking, place: int, entry: CountedRule) -> Ranking:
        """The list with one more rule, at index `place`."""
        return self.rank((*others.entries[:place], entry, *others.entries[place:]))

    def fitted(
        self, others: Ranking, rule: BinRule, place: int, current: Ranking, changes: int, caution: float
    ) -> tuple[BinTest, ...]:
        """Better tests for `rule`, if it is to stand at index `place` among `others`.

        The total is approximated by a worth for each row, so the tests may turn out not to lower it.

        Parameters
        ----------
        current : Ranking
            The list as it stands, which sets the price of bits: `others` itself if the rule is new, or else
            the list that has the rule at `place`.
        changes : int
            The most tests to add, replace or drop.
        caution : float
            From 0 to 1: the weight of keeping the rule as often right on earlier rules' rows as on its own.
        """
        weights = self.counter.weights
        exponent = min(_STEEPNESS * (current.bits - self.max_bits), _HIGHEST_EXPONENT)
        bit_price = self.bit_price * math.exp(exponent)
        given = others.given if current is others else np.delete(current.given, place)
        is_wrong = np.arange(len(weights)) != rule.decision  # (classes,)

        # A row of a later rule moves to this one. It saves what it costs there, and may be an error here.
        surprise = np.log2((given.sum() + 1) / (given + 1))
        cost_there = self._row_costs(others.decisions, others.lengths) + bit_price * surprise[:, None]
        worth_if_given = cost_there - self._error_costs[rule.decision]

        # A row of an earlier rule stays there, and counts only toward this rule's overclaim.
        own_masses = current.groups.counts[place] * weights
        allowed_error_rate = _TOLERANCE + 1 - own_masses.max() / max(own_masses.sum(), 1e-9)
        worth_if_not_given = -caution * weights * (is_wrong - allowed_error_rate)

        is_given = (np.arange(len(given)) >= place)[:, None]
        worth = np.where(is_given, worth_if_given, worth_if_not_given)  # (other rules + 1, classes)
        worth -= self._misleading_costs * is_wrong
        prices = Prices(bit_price * self._split_bits, self.condition_price, self.condition_per_row)
        return self.counter.improve(
            rule.tests, others.groups, worth, is_given, prices, self.most_tests, changes
        )

    def placed(self, others: Ranking, tests: tuple[BinTest, ...]) -> Placement:
        """The best place among `others` for a rule with these tests. Its total is exact.

        At a place, the rule takes the rows that pass it from every rule from there on. So each term is found
        for each of the other rules, and `_from_here` sums it for all places at once.
        """
        rows = len(self.counter.grid)
        cover = self.counter.grid.cover(tests)
        taken_by_class = self.counter.count(cover, others.groups)  # (other rules + 1, classes)
        taken = taken_by_class.sum(axis=1)
        entry = self._counted(tests, cover, taken_by_class.sum(axis=0))

        # How the loss changes if each of the other rules gives up those rows.
        cost_here = self._error_costs[entry.rule.decision] + self.condition_per_row * entry.length
        cost_there = self._row_costs(others.decisions, others.lengths)
        loss_change = (taken_by_class * (cost_here - cost_there)).sum(axis=1)
        read_alone = others.decisions, others.masses, others.errors
        loss_change += self._overclaim(others.groups.counts - taken_by_class, *read_alone)
        loss_change -= self._overclaim(others.groups.counts, *read_alone)

        # The list's bits with the rule at each place.
        others_nats_change = entr((others.given - taken) / rows) - entr(others.given / rows)
        own_nats = entr(_from_here(taken) / rows)
        bits = others.bits + (_from_here(others_nats_change) + own_nats) / math.log(2)

        totals = others.loss + entry.fixed_cost + _from_here(loss_change) + self._bits_cost(bits)
        decisions = np.full(len(totals), entry.rule.decision)
        totals += self._overclaim(_from_here(taken_by_class), decisions, entry.mass, entry.errors)
        return Placement(entry, int(totals.argmin()), float(totals.min()))

    def _counted(self, tests: tuple[BinTest, ...], cover: np.ndarray, counts: np.ndarray) -> CountedRule:
        """`counted`, given the tests' cover and how many of its rows are in each class.

        The class is chosen on all the rows that pass, not on those given, so the rule is true read alone.
        """
        masses = counts * self.counter.weights
        decision = int(masses.argmax())
        mass = masses.sum()
        misleading_by_class = counts * self._misleading_costs
        misleading = misleading_by_class.sum() - misleading_by_class[decision]
        fixed_cost = misleading + self.rule_price + self.condition_price * len(tests)
        rule = BinRule(tests, decision)
        return CountedRule(rule, cover, length_of(tests), mass, mass - masses[decision], fixed_cost)

    def _overclaim(
        self,
        counts: np.ndarray,
        decisions: np.ndarray,
        masses: np.ndarray | float,
        errors: np.ndarray | float,
    ) -> np.ndarray:
        """For each of n rules, its errors when read alone, beyond the rate on its own rows and the tolerance.

        `counts`, of shape (n, classes), are the rows that each is given. `decisions`, `masses` and `errors`
        are as in `Ranking`, of shape (n,) or one for all. The result has shape (n,), and is never negative.
        """
        weights = self.counter.weights
        right_mass = counts[np.arange(len(counts)), decisions] * weights[decisions]
        allowed_error_rate = 1 + _TOLERANCE - right_mass / (counts @ weights + 1e-9)
        return np.maximum(errors - allowed_error_rate * masses, 0)

    def _bits_cost(self, bits: np.ndarray | float) -> np.ndarray:
        """What so many bits cost over all rows. Its slope at `max_bits` is `bit_price` a row."""
        rise = np.exp(np.minimum(_STEEPNESS * (bits - self.max_bits), _HIGHEST_EXPONENT))
        return len(self.counter.grid) * self.bit_price * rise / _STEEPNESS

    def _row_costs(self, decisions: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """What a row of each class costs when given each of n rules, but for its bits: shape (n, classes)."""
        return self._error_costs[decisions] + self.condition_per_row * lengths[:, None]

    @cached_property
    def _error_costs(self) -> np.ndarray:
        """What each decision costs for a row of each class: shape (classes + 1, classes). Row -1 is no rule.

        A wrong row misleads too. That part of its weight is in its rule's fixed cost, so it is left out here.
        """
        weights = self.counter.weights
        is_wrong = 1 - np.eye(len(weights))
        with_a_rule = (weights - self._misleading_costs) * is_wrong
        with_no_rule = _NO_RULE * np.maximum(weights, 1)
        return np.vstack([with_a_rule, with_no_rule])

    @cached_property
    def _misleading_costs(self) -> np.ndarray:
        """What a row of each class costs if it passes a rule for another class: shape (classes,).

        It is more for a rare class, but never more than an error.
        """
        totals = np.maximum(self.counter.totals, 1)
        rarity = np.cbrt(totals.mean() / totals)
        return np.minimum(_MISLEADING * rarity, self.counter.weights)

    @cached_property
    def _split_bits(self) -> np.ndarray:
        """For m from 0 to the number of rows: the bits, summed over all rows, that tell m from the rest."""
        rows = len(self.counter.grid)
        shares = np.linspace(0, 1, rows + 1)
        return rows * (entr(shares) + entr(1 - shares)) / math.log(2)


def _from_here(values: np.ndarray) -> np.ndarray:
    """Sums along the first axis: item i of the result is `values[i:].sum(axis=0)`."""
    return values[::-1].cumsum(axis=0)[::-1]
