"""The steps of the search: refitting one rule, and random changes that are kept if they pay."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ratexp.rules.search.counting import Prices
from ratexp.rules.search.grid import BinRule, BinTest
from ratexp.rules.search.ranking import Costs, Entry, Ranking

_CAUTIONS = (0.0, 0.3, 0.7)  # tried at random; see `Costs.fitted`
_MOST_DISTURBED = 3


@dataclass(frozen=True)
class Moves:
    costs: Costs
    most_rules: int
    rng: np.random.Generator

    def refit(self, ranking: Ranking, entries: Iterable[Entry]) -> Ranking:
        """Give each entry in turn better tests and its best place, or remove it, wherever that costs less."""
        costs = self.costs
        for entry in entries:
            place = next(at for at, other in enumerate(ranking.entries) if other is entry)
            others, now = costs.without(ranking, place), costs.total(ranking)
            tests = costs.fitted(others, entry.rule, place, ranking, 2, self._caution())
            cost, place, entry = costs.placed(others, tests)
            if others.entries and costs.total(others) < min(cost, now):
                ranking = others
            elif cost < now - 1e-6:
                ranking = costs.inserted(others, place, entry)
        return ranking

    def try_change(self, ranking: Ranking) -> Ranking:
        """Make a random change, refit the rules that it disturbs, and keep it if that costs less."""
        changes = (
            self._add_exception,
            self._split,
            self._add_crossing,
            self._add_for_class,
            self._loosen,
            self._remove,
        )
        trial = changes[self.rng.integers(len(changes))](ranking)
        if trial.loss == ranking.loss:
            return ranking
        trial = self.refit(trial, self._disturbed(ranking, trial))
        while len(trial.entries) > self.most_rules:
            fewer = (self.costs.without(trial, place) for place in range(len(trial.entries)))
            trial = min(fewer, key=self.costs.total)
        known = set(ranking.rules)
        trial = self.refit(trial, [entry for entry in trial.entries if entry.rule not in known][:2])
        return min(ranking, trial, key=self.costs.total)

    def _add_exception(self, ranking: Ranking) -> Ranking:
        """Part off some of a rule's errors by one more test."""
        place, decision = self._an_error(ranking)
        halves = self._halves(ranking, place, decision)
        return self._add(ranking, BinRule(halves[0], decision), place) if halves else ranking

    def _split(self, ranking: Ranking) -> Ranking:
        """Replace a rule that errs by its two halves."""
        place, decision = self._an_error(ranking)
        if halves := self._halves(ranking, place, decision):
            ranking = self.costs.without(ranking, place)
            for tests in reversed(halves):
                ranking = self.costs.inserted(ranking, place, self.costs.entry(tests))
        return ranking

    def _halves(self, ranking: Ranking, place: int, decision: int) -> list[tuple[BinTest, ...]]:
        """A rule's tests with one more, and with its opposite. The first half has more of `decision`."""
        counter, grid = self.costs.counter, self.costs.counter.grid
        tests = (
            ranking.rules[place].tests[: self.costs.most_tests - 1] if place < len(ranking.entries) else ()
        )
        counts = counter.count(rows := grid.cover(tests))
        worth = (np.arange(len(counts)) == decision) - counts[decision] / max(counts.sum(), 1)
        scores, test_of = counter.best_splits(rows, worth)
        if not scores.any():
            return []
        test = test_of(int(np.argmax(scores * self.rng.exponential(size=len(scores)) ** 2)))
        halves = [grid.simplified([*tests, side]) for side in (test, grid.opposite(test))]
        return halves if counter.count(rows & grid.passing(test)) @ worth > 0 else halves[::-1]

    def _add_crossing(self, ranking: Ranking) -> Ranking:
        """Start a rule from some tests of one that errs, and some of another."""
        place, decision = self._an_error(ranking)
        parents = [*ranking.rules[place : place + 1], ranking.rules[self.rng.integers(len(ranking.entries))]]
        tests = [test for rule in parents for test in rule.tests if self.rng.random() < 0.4]
        rule = BinRule(self.costs.counter.grid.simplified(tests[: self.costs.most_tests]), decision)
        return self._add(ranking, rule, int(self.rng.integers(place + 1)))

    def _add_for_class(self, ranking: Ranking) -> Ranking:
        """Start a rule where one class's errors gather, however few they are."""
        counter, wrong = self.costs.counter, self._wrong(ranking)
        decision = self._pick(np.sqrt(wrong.sum(axis=0)))
        worth = np.full(
            wrong.shape, -(4 ** self.rng.uniform(0, 2)) * wrong[:, decision].sum() / len(counter.grid)
        )
        worth[:, decision] = counter.weights[decision] * (wrong[:, decision] > 0)
        prices = Prices(np.zeros(len(counter.grid) + 1), self.costs.condition_price, 0.0)
        tests = counter.improve((), ranking.groups, worth, False, prices, self.costs.most_tests, 3)
        return self._add(ranking, BinRule(tests, decision), 0)

    def _loosen(self, ranking: Ranking) -> Ranking:
        """Drop one or two of a rule's tests, and fit it again at another place."""
        old, new = self.rng.integers(len(ranking.entries), size=2).tolist()
        tests, decision = ranking.rules[old]
        dropped = self.rng.permutation(len(tests))[: self.rng.integers(1, 3)]
        rule = BinRule(tuple(test for at, test in enumerate(tests) if at not in dropped), decision)
        return self._add(self.costs.without(ranking, old), rule, new)

    def _remove(self, ranking: Ranking) -> Ranking:
        count = len(ranking.entries)
        return self.costs.without(ranking, int(self.rng.integers(count))) if count > 1 else ranking

    def _add(self, others: Ranking, rule: BinRule, place: int) -> Ranking:
        tests = self.costs.fitted(others, rule, place, others, 5, self._caution())
        return self.costs.inserted(others, *self.costs.placed(others, tests)[1:])

    def _an_error(self, ranking: Ranking) -> tuple[int, int]:
        """The place of the rule and the class of a random row among those with a wrong decision or none."""
        return divmod(self._pick(self._wrong(ranking)), len(self.costs.counter.weights))

    def _wrong(self, ranking: Ranking) -> np.ndarray:
        """By rule and class, the weight of the rows with a wrong decision or none."""
        wrong = ranking.groups.counts * self.costs.counter.weights
        wrong[np.arange(len(ranking.entries)), ranking.decisions[:-1]] = 0
        return wrong

    def _pick(self, weights: np.ndarray) -> int:
        summed = (weights + 1e-9).cumsum()
        return int(summed.searchsorted(summed[-1] * self.rng.random()))

    def _disturbed(self, before: Ranking, after: Ranking) -> list[Entry]:
        """The rules whose rows changed most, or that one test less would stretch over rows with no rule."""
        grid, given = self.costs.counter.grid, dict(zip(before.rules, before.given, strict=False))
        shifts = np.array([given.get(rule, now) for rule, now in zip(after.rules, after.given, strict=False)])
        shifts = np.abs(shifts - after.given[:-1]) / np.sqrt(after.given[:-1] + 10)
        if after.given[-1] > before.given[-1]:
            bare = grid.everyone & ~np.bitwise_or.reduce([entry.cover for entry in after.entries])
            near = [self.costs.counter.near_misses(rule.tests, bare) for rule in after.rules]
            shifts += self.rng.random(len(near)) * near / np.sqrt(after.given[-1])
        return [
            after.entries[place]
            for place in np.argsort(-shifts, kind="stable")[:_MOST_DISTURBED]
            if shifts[place]
        ]

    def _caution(self) -> float:
        return _CAUTIONS[self.rng.integers(len(_CAUTIONS))]
