"""The steps of the search: refitting one rule, and random changes that are kept if they pay."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ratexp.rules.search.counting import Prices
from ratexp.rules.search.grid import BinRule, BinTest
from ratexp.rules.search.ranking import CountedRule, Ranking, RuleCosts

_CAUTIONS = (0.0, 0.3, 0.7)  # tried at random; see `RuleCosts.fitted`
_MOST_DISTURBED = 3  # old rules that are refitted after a change
_MOST_NEW = 2  # new rules that are refitted after those
_INHERITED = 0.4  # the chance that a crossing takes each test of its parents


@dataclass(frozen=True)
class Moves:
    """Changes to a list of rules. Each takes a Ranking and returns another, or the same if it did nothing."""

    costs: RuleCosts
    most_rules: int
    rng: np.random.Generator

    def refit(self, ranking: Ranking, entries: Iterable[CountedRule]) -> Ranking:
        """Give each of these entries better tests and its best place, or remove it, if that costs less."""
        costs = self.costs
        for entry in entries:
            place = next(index for index, other in enumerate(ranking.entries) if other is entry)
            others = costs.without(ranking, place)
            tests = costs.fitted(others, entry.rule, place, ranking, changes=2, caution=self._caution())
            refitted = costs.placed(others, tests)
            total_now = costs.total(ranking)
            if others.entries and costs.total(others) < min(refitted.total, total_now):
                ranking = others
            elif refitted.total < total_now - 1e-6:
                ranking = costs.inserted(others, refitted.place, refitted.entry)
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
        change = changes[self.rng.integers(len(changes))]
        trial = change(ranking)
        if trial.loss == ranking.loss:
            return ranking
        trial = self.refit(trial, self._disturbed(ranking, trial))
        while len(trial.entries) > self.most_rules:
            shorter_lists = (self.costs.without(trial, place) for place in range(len(trial.entries)))
            trial = min(shorter_lists, key=self.costs.total)
        old_rules = set(ranking.rules)
        new_entries = [entry for entry in trial.entries if entry.rule not in old_rules]
        trial = self.refit(trial, new_entries[:_MOST_NEW])
        return min(ranking, trial, key=self.costs.total)

    def _add_exception(self, ranking: Ranking) -> Ranking:
        """Add a rule for some of a rule's errors, which starts from its tests and one more."""
        place, decision = self._random_error(ranking)
        halves = self._halves(ranking, place, decision)
        if not halves:
            return ranking
        return self._fit_and_add(ranking, BinRule(halves[0], decision), place)

    def _split(self, ranking: Ranking) -> Ranking:
        """Replace a rule that errs by its two halves."""
        place, decision = self._random_error(ranking)
        halves = self._halves(ranking, place, decision)
        if not halves:
            return ranking
        ranking = self.costs.without(ranking, place)
        for tests in reversed(halves):
            ranking = self.costs.inserted(ranking, place, self.costs.counted(tests))
        return ranking

    def _add_crossing(self, ranking: Ranking) -> Ranking:
        """Add a rule that starts from some tests of one that errs, and some of a random other."""
        place, decision = self._random_error(ranking)
        rules = ranking.rules
        erring_tests = rules[place].tests if place < len(rules) else ()
        other_tests = rules[self.rng.integers(len(rules))].tests
        inherited = [test for test in erring_tests + other_tests if self.rng.random() < _INHERITED]
        tests = self.costs.counter.grid.simplified(inherited[: self.costs.most_tests])
        new_place = int(self.rng.integers(place + 1))
        return self._fit_and_add(ranking, BinRule(tests, decision), new_place)

    def _add_for_class(self, ranking: Ranking) -> Ranking:
        """Add a rule that starts where one class's errors gather, however few they are."""
        counter, rows = self.costs.counter, len(self.costs.counter.grid)
        wrong = self._wrong_masses(ranking)
        decision = self._draw_index(np.sqrt(wrong.sum(axis=0)))
        # The class's errors are worth their weight. All other classes together cost 1 to 16 times as much.
        harshness = 4 ** self.rng.uniform(0, 2)
        worth = np.full(wrong.shape, -harshness * wrong[:, decision].sum() / rows)
        worth[:, decision] = np.where(wrong[:, decision] > 0, counter.weights[decision], 0)
        prices = Prices(np.zeros(rows + 1), self.costs.condition_price, 0.0)
        tests = counter.improve(
            (), ranking.groups, worth, False, prices, most_tests=self.costs.most_tests, changes=3
        )
        return self._fit_and_add(ranking, BinRule(tests, decision), place=0)

    def _loosen(self, ranking: Ranking) -> Ranking:
        """Drop one or two tests of a random rule, and fit it again at a random place."""
        old_place, new_place = self.rng.integers(len(ranking.entries), size=2).tolist()
        tests, decision = ranking.rules[old_place]
        shuffled = self.rng.permutation(len(tests))
        dropped = shuffled[: self.rng.integers(1, 3)]
        kept = tuple(test for index, test in enumerate(tests) if index not in dropped)
        others = self.costs.without(ranking, old_place)
        return self._fit_and_add(others, BinRule(kept, decision), new_place)

    def _remove(self, ranking: Ranking) -> Ranking:
        """Remove a random rule, unless it is the only one."""
        if len(ranking.entries) <= 1:
            return ranking
        return self.costs.without(ranking, int(self.rng.integers(len(ranking.entries))))

    def _fit_and_add(self, others: Ranking, rule: BinRule, place: int) -> Ranking:
        """The list with one more rule, which is fitted for `place` and then put where it is best."""
        tests = self.costs.fitted(others, rule, place, others, changes=5, caution=self._caution())
        best = self.costs.placed(others, tests)
        return self.costs.inserted(others, best.place, best.entry)

    def _halves(self, ranking: Ranking, place: int, decision: int) -> list[tuple[BinTest, ...]]:
        """The tests of the rule at `place` with one more, and with its opposite; [] if no test helps.

        The new test tells the class `decision` from the others, and the first half is the richer in it. Its
        column is drawn at random, in favour of the best. Past the last rule, all rows are halved.
        """
        counter, grid = self.costs.counter, self.costs.counter.grid
        tests = ranking.rules[place].tests if place < len(ranking.entries) else ()
        tests = tests[: self.costs.most_tests - 1]
        cover = grid.cover(tests)
        counts = counter.count(cover)
        is_decision = np.arange(len(counts)) == decision
        worth = is_decision - counts[decision] / max(counts.sum(), 1)
        scores, test_of = counter.best_splits(cover, worth)
        if not scores.any():
            return []
        luck = self.rng.exponential(size=len(scores)) ** 2
        test = test_of(int(np.argmax(scores * luck)))
        passing = grid.simplified([*tests, test])
        failing = grid.simplified([*tests, grid.opposite(test)])
        passing_worth = counter.count(cover & grid.passing(test)) @ worth
        return [passing, failing] if passing_worth > 0 else [failing, passing]

    def _disturbed(self, before: Ranking, after: Ranking) -> list[CountedRule]:
        """The few entries of `after` that most need refitting, in the order of their need.

        They are the old rules whose number of rows has changed most. If more rows now have no rule, so are
        those that would cover many of them with one test less.
        """
        counter = self.costs.counter
        given_now, unruled = after.given[:-1], after.given[-1]
        given_before = dict(zip(before.rules, before.given[:-1], strict=True))
        given_then = [given_before.get(rule, now) for rule, now in zip(after.rules, given_now, strict=True)]
        need = np.abs(np.array(given_then) - given_now) / np.sqrt(given_now + 10)
        if unruled > before.given[-1]:
            covered = np.bitwise_or.reduce([entry.cover for entry in after.entries])
            uncovered = counter.grid.everyone & ~covered
            near_misses = [counter.near_misses(rule.tests, uncovered) for rule in after.rules]
            need += self.rng.random(len(near_misses)) * near_misses / np.sqrt(unruled)
        neediest = np.argsort(-need, kind="stable")[:_MOST_DISTURBED]
        return [after.entries[place] for place in neediest if need[place] > 0]

    def _random_error(self, ranking: Ranking) -> tuple[int, int]:
        """(place of its rule, its real class) for a random row among those with a wrong decision or none.

        For a row with no rule, the place is the number of rules.
        """
        wrong = self._wrong_masses(ranking)
        return divmod(self._draw_index(wrong), wrong.shape[1])

    def _wrong_masses(self, ranking: Ranking) -> np.ndarray:
        """The mass of the rows with a wrong decision or none, by rule and class: (rules + 1, classes)."""
        wrong = ranking.groups.counts * self.costs.counter.weights
        wrong[np.arange(len(ranking.entries)), ranking.decisions[:-1]] = 0
        return wrong

    def _draw_index(self, weights: np.ndarray) -> int:
        """A random index into `weights.ravel()`, in proportion to the weights; any index if all are 0."""
        cumulative = (weights + 1e-9).cumsum()
        return int(cumulative.searchsorted(cumulative[-1] * self.rng.random()))

    def _caution(self) -> float:
        """A random value for the `caution` of `RuleCosts.fitted`."""
        return _CAUTIONS[self.rng.integers(len(_CAUTIONS))]
