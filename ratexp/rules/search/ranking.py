"""Rules in order, what they cost, and the best change to any one of them.

A row is given the first rule that it passes. The cost is counted in errors. It adds up the rows that get a
wrong decision or no rule, the bits, the conditions, the rules, and the rows that would mislead someone who
reads a rule alone.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from ratexp.rules.search.counting import Groups, Prices, RowCounter, length_of
from ratexp.rules.search.grid import BinRule, BinTest

_MISLEADING = 0.1  # the cost of a row that passes a rule for another class, though an earlier rule has it
_TOLERANCE = (
    0.08  # a rule may be right this much less often when read alone; each row beyond counts as an error
)
_NO_RULE = 1.5  # the cost of a row that passes no rule
_STEEPNESS = 3.0  # a bit's price rises e-fold for each third of a bit


class Entry(NamedTuple):
    """A rule, and what its place does not change: the rows that pass it, their weight and its errors."""

    rule: BinRule
    cover: np.ndarray
    length: float
    mass: float
    errors: float
    fixed_cost: float


@dataclass(frozen=True, eq=False)
class Ranking:
    """Each array has an item for each entry, and a last for having no rule. `loss` leaves out the bits."""

    entries: tuple[Entry, ...]
    groups: Groups
    given: np.ndarray
    decisions: np.ndarray
    lengths: np.ndarray
    masses: np.ndarray
    errors: np.ndarray
    bits: float
    loss: float

    @property
    def rules(self) -> list[BinRule]:
        return [entry.rule for entry in self.entries]


@dataclass(eq=False)
class Costs:
    """The prices, in errors. `bit_price` holds for each row at `max_bits`, and rises steeply beyond."""

    counter: RowCounter
    max_bits: float
    most_tests: int
    bit_price: float
    condition_per_row: float
    condition_price: float
    rule_price: float

    def total(self, ranking: Ranking) -> float:
        return ranking.loss + float(self._bits_cost(ranking.bits))

    def entry(self, tests: tuple[BinTest, ...]) -> Entry:
        cover = self.counter.grid.cover(tests)
        return self._entry(tests, cover, self.counter.count(cover))

    def rank(self, entries: tuple[Entry, ...]) -> Ranking:
        groups = self.counter.group([entry.cover for entry in entries])
        given, decisions = groups.counts.sum(axis=1), np.array([*(e.rule.decision for e in entries), -1])
        lengths, masses, errors, fixed = np.array([*(entry[2:] for entry in entries), (0.0,) * 4]).T
        loss = (groups.counts * self._row_costs(decisions, lengths)).sum() + fixed.sum()
        loss += self._overclaim(groups.counts, decisions, masses, errors).sum()
        bits = float(entr(given / given.sum()).sum() / math.log(2))
        return Ranking(entries, groups, given, decisions, lengths, masses, errors, bits, float(loss))

    def without(self, ranking: Ranking, place: int) -> Ranking:
        return self.rank(ranking.entries[:place] + ranking.entries[place + 1 :])

    def inserted(self, others: Ranking, place: int, entry: Entry) -> Ranking:
        return self.rank((*others.entries[:place], entry, *others.entries[place:]))

    def fitted(
        self, others: Ranking, rule: BinRule, place: int, like: Ranking, changes: int, caution: float
    ) -> tuple[BinTest, ...]:
        """Better tests for a rule at this place among the others, with bits priced as they are in `like`.

        `caution` is the weight of keeping it as often right on the rows of earlier rules as on its own.
        """
        price = self.bit_price * math.exp(min(_STEEPNESS * (like.bits - self.max_bits), 20))
        given = others.given if like is others else np.delete(like.given, place)
        surprise = np.log2((given.sum() + 1) / (given + 1))
        saved = self._row_costs(others.decisions, others.lengths) + price * surprise[:, None]
        is_given = (np.arange(len(given)) >= place)[:, None]
        is_wrong = np.arange(len(self.counter.weights)) != rule.decision
        own = like.groups.counts[place] * self.counter.weights
        allowed = _TOLERANCE + 1 - own.max() / max(own.sum(), 1e-9)
        worth = np.where(
            is_given,
            saved - self._errors[rule.decision],
            -caution * self.counter.weights * (is_wrong - allowed),
        )
        prices = Prices(price * self._split_bits, self.condition_price, self.condition_per_row)
        worth -= self._misleading * is_wrong
        return self.counter.improve(
            rule.tests, others.groups, worth, is_given, prices, self.most_tests, changes
        )

    def placed(self, others: Ranking, tests: tuple[BinTest, ...]) -> tuple[float, int, Entry]:
        """The least total cost of the others with a rule of these tests, its place then, and its entry."""
        cover, rows = self.counter.grid.cover(tests), len(self.counter.grid)
        inside = self.counter.count(cover, others.groups)
        entry, taken = self._entry(tests, cover, inside.sum(axis=0)), inside.sum(axis=1)
        decision = np.full(len(inside), entry.rule.decision)
        own = self._errors[entry.rule.decision] + self.condition_per_row * entry.length
        change = (inside * (own - self._row_costs(others.decisions, others.lengths))).sum(axis=1)
        alone = others.decisions, others.masses, others.errors
        change += self._overclaim(others.groups.counts - inside, *alone)
        change -= self._overclaim(others.groups.counts, *alone)
        relief = entr((others.given - taken) / rows) - entr(others.given / rows)
        bits = others.bits + (_from_here(relief) + entr(_from_here(taken) / rows)) / math.log(2)
        costs = others.loss + entry.fixed_cost + _from_here(change) + self._bits_cost(bits)
        costs += self._overclaim(_from_here(inside), decision, entry.mass, entry.errors)
        return float(costs.min()), int(costs.argmin()), entry

    def _entry(self, tests: tuple[BinTest, ...], cover: np.ndarray, counts: np.ndarray) -> Entry:
        """A rule implies the commonest class of all the rows that pass it, so that it is true read alone."""
        mass, misled = counts * self.counter.weights, counts * self._misleading
        rule = BinRule(tests, int(mass.argmax()))
        fixed = (
            misled.sum() - misled[rule.decision] + self.rule_price + self.condition_price * len(rule.tests)
        )
        return Entry(rule, cover, length_of(rule.tests), mass.sum(), mass.sum() - mass[rule.decision], fixed)

    def _overclaim(
        self,
        counts: np.ndarray,
        decisions: np.ndarray,
        masses: np.ndarray | float,
        errors: np.ndarray | float,
    ) -> np.ndarray:
        """For each rule, the cost of being less often right read alone than on `counts`, its own rows."""
        weights = self.counter.weights
        right = counts[np.arange(len(counts)), decisions] * weights[decisions]
        allowed = 1 + _TOLERANCE - right / (counts @ weights + 1e-9)
        return np.maximum(errors - allowed * masses, 0)

    def _bits_cost(self, bits: np.ndarray | float) -> np.ndarray:
        rise = np.exp(np.minimum(_STEEPNESS * (bits - self.max_bits), 20))
        return len(self.counter.grid) * self.bit_price * rise / _STEEPNESS

    def _row_costs(self, decisions: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """What a row of each class costs under each rule, but for bits. The decision -1 is no rule."""
        return self._errors[decisions] + self.condition_per_row * lengths[:, None]

    @cached_property
    def _errors(self) -> np.ndarray:
        """By decision and class. The rest of an error's weight is in its rule's fixed cost."""
        weights = self.counter.weights
        wrong = (weights - self._misleading) * (1 - np.eye(len(weights)))
        return np.vstack([wrong, _NO_RULE * np.maximum(weights, 1)])

    @cached_property
    def _misleading(self) -> np.ndarray:
        """The cost of a row that passes a rule for another class. Rows of a rare class count for more."""
        totals = np.maximum(self.counter.totals, 1)
        return np.minimum(_MISLEADING * np.cbrt(totals.mean() / totals), self.counter.weights)

    @cached_property
    def _split_bits(self) -> np.ndarray:
        """For each m, the bits over all rows that tell m of them from the rest."""
        shares = np.linspace(0, 1, len(self.counter.grid) + 1)
        return len(self.counter.grid) * (entr(shares) + entr(1 - shares)) / math.log(2)


def _from_here(values: np.ndarray) -> np.ndarray:
    """For each place, the sum of the values from there on."""
    return values[::-1].cumsum(axis=0)[::-1]
