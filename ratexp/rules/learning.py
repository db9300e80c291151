"""The learner: from rows and their classes to named rules."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ratexp.contracts import split_rows
from ratexp.errors import InputError
from ratexp.rules.black_box import BlackBox, mixed_rows
from ratexp.rules.conditions import Rows
from ratexp.rules.ruleset import Rule, RuleSet
from ratexp.rules.search.counting import RowCounter
from ratexp.rules.search.grid import BinnedRows, BinRule
from ratexp.rules.search.growing import useful_columns
from ratexp.rules.search.predicting import Budget, find_rules
from ratexp.rules.vocabulary import Vocabulary
from ratexp.tables.text import listing

MAX_ROWS = 100_000  # a sample of this size stands in for a larger table
MAX_RULES = 1000
_MOST_JUDGED = 4 * MAX_ROWS
_MOST_COLUMNS = 64
_LEAST_LIFT = 1.5  # a rule that multiplies the odds of its decision by less says next to nothing
_MOST_LOST = 0.05  # of any decision's rows, which may be given up with the rules that follow such a rule
_MOST_WITH_MIXTURES = 50_000  # real and mixed together
_MIXED_FOR_A_ROW = 10
_SWAPPED = 0.3  # the share of a mixed row's cells that come from another row
_VALIDATION_SHARE = 0.25


@dataclass(frozen=True)
class RuleLearner:
    """Finds rules on the vocabulary's columns. `weights` has an item for each of the `decisions`."""

    vocabulary: Vocabulary
    decisions: Sequence[Any]
    weights: np.ndarray
    seed: int
    max_conditions: int
    max_rules: int = MAX_RULES

    def narrowed(self, rows: Rows, classes: np.ndarray) -> RuleLearner:
        """A learner on the categories that may be named and, of many columns, only the most useful."""
        vocabulary = self.vocabulary
        if len(vocabulary.columns) > _MOST_COLUMNS:
            vocabulary = vocabulary.take(useful_columns(self._counter(rows, classes), _MOST_COLUMNS))
        return replace(self, vocabulary=vocabulary.nameable(rows, classes))

    def predicting(
        self,
        rows: Rows,
        classes: np.ndarray,
        max_bits: float,
        judged: Sequence[Rows] = (),
        effort: float = 1.0,
    ) -> RuleSet:
        """Rules that give every row a decision. They keep within `max_bits` on each of the `judged` sets of
        rows, by default on `rows`. An `effort` below 1 shortens the search."""
        counter = self._counter(rows, classes)
        samples = [each.take(self._sample(len(each), _MOST_JUDGED)) for each in judged or [rows]]
        grids = [self.vocabulary.grid(sample) for sample in samples]
        found: list[BinRule] = []
        if self.max_rules > 1 and self.vocabulary.columns and np.count_nonzero(counter.totals) > 1:
            # One rule is for the rows that meet no other. If only two are allowed, the second turns into it.
            budget = Budget(max_bits, max(self.max_rules - 1, 2), self.max_conditions)
            found = find_rules(counter, grids, budget, np.random.default_rng(self.seed), effort)
        rows_given = grids[0].count_first_passed(found)
        found = [rule for rule, count in zip(found, rows_given, strict=False) if rule.tests and count]
        found = _before_otherwise(counter, found[: self.max_rules - 1])
        found.append(self._rule_for_the_rest(counter, found))
        return RuleSet(self._named(found, [counter.grid, *grids]), self.decisions)

    def _rule_for_the_rest(self, counter: RowCounter, found: Sequence[BinRule]) -> BinRule:
        """A rule with no tests, for the weightiest class among the rows that pass none of those found."""
        rest = counter.group([counter.grid.cover(rule.tests) for rule in found]).counts[-1]
        tie_breaker = counter.totals / counter.totals.sum()
        return BinRule((), int(np.argmax((rest + tie_breaker) * self.weights)))

    def _named(self, found: Sequence[BinRule], grids: Sequence[BinnedRows]) -> list[Rule]:
        """Rules on bins as rules on values, at the roundest thresholds that keep their rows in all grids."""
        rules = []
        for tests, decision in found:
            conditions = self.vocabulary.conditions(grids[0], self.vocabulary.rounded(tests, grids))
            rules.append(Rule(conditions, self.decisions[decision]))
        return rules

    def _counter(self, rows: Rows, classes: np.ndarray) -> RowCounter:
        """The rows, or a sample of them, as the search counts them. Their weights average 1."""
        sample = self._sample(len(rows), MAX_ROWS)
        weights = self.weights / self.weights[classes].mean()
        return RowCounter(self.vocabulary.grid(rows.take(sample)), classes[sample], weights)

    def _sample(self, count: int, most: int) -> np.ndarray:
        """Up to `most` of `count` positions, rising. The same counts always give the same ones."""
        return np.sort(np.random.default_rng(self.seed).permutation(count)[:most])


def _before_otherwise(counter: RowCounter, found: list[BinRule]) -> list[BinRule]:
    """The rules, up to one that takes most rows that are left and, read alone, is hardly more than a guess.

    Such a rule only means "otherwise", so its rows are left to the last rule, which says so.
    """
    given = counter.group([counter.grid.cover(rule.tests) for rule in found]).counts  # by rule and class
    for place, (tests, decision) in enumerate(found):
        passing = counter.count(counter.grid.cover(tests))
        own, others = passing[decision], passing.sum() - passing[decision]
        all_own, all_others = counter.totals[decision], counter.totals.sum() - counter.totals[decision]
        is_empty = own * all_others < _LEAST_LIFT * others * all_own
        lost = np.zeros(len(counter.totals))  # for each class, the rows that only the later rules get right
        for later, rule in enumerate(found[place:], start=place):
            lost[rule.decision] += given[later, rule.decision] * (rule.decision != decision)
        takes_most = 2 * given[place].sum() > given[place:].sum()
        if is_empty and takes_most and (lost <= _MOST_LOST * counter.totals).all():
            return found[:place]
    return found


def class_weights(
    class_weight: Mapping[Any, float] | str | None, decisions: Sequence[Any], classes: np.ndarray
) -> np.ndarray:
    """A weight for each decision, from None, "balanced" or a mapping in which the others count as 1."""
    if class_weight is None:
        return np.ones(len(decisions))
    if class_weight == "balanced":
        return 1 / np.maximum(np.bincount(classes, minlength=len(decisions)), 1)
    if not isinstance(class_weight, Mapping):
        raise InputError(
            f'class_weight is {class_weight!r}. Give None, "balanced" or a weight for each decision.'
        )
    names = list(map(str, decisions))
    weights = np.ones(len(decisions))
    for decision, weight in class_weight.items():
        if decision not in decisions and str(decision) not in names:
            raise InputError(
                f"class_weight names {listing([str(decision)])}, but the decisions are {listing(names)}."
            )
        if not 0 < weight < np.inf:
            raise InputError(
                f"class_weight gives {listing([str(decision)])} the weight {weight}. Give one above 0."
            )
        weights[decisions.index(decision) if decision in decisions else names.index(str(decision))] = weight
    return weights


def with_neighbours(
    learner: RuleLearner,
    black_box: BlackBox,
    rows: Rows,
    learn: Callable[[Rows, np.ndarray], RuleSet],
) -> tuple[Rows, np.ndarray]:
    """The rows and classes, followed by mixtures of them if rules from both do better on a validation part.

    `rows` are the values of the black box's real rows, and `learn` fits rules to rows and their classes.
    """
    rng, classes = np.random.default_rng(learner.seed), black_box.classes
    names = [column.name for column in learner.vocabulary.columns]
    inner, validation = split_rows(len(rows), _VALIDATION_SHARE, learner.seed)
    if 2 * len(rows) > _MOST_WITH_MIXTURES or not len(validation):
        return rows, classes
    plain_rules = learn(rows.take(inner), classes[inner])
    groups = plain_rules.give(rows)

    def enlarged(real: np.ndarray) -> tuple[Rows, np.ndarray]:
        """The rows at these positions and mixtures of them, with their classes."""
        count = min(_MIXED_FOR_A_ROW * len(real), _MOST_WITH_MIXTURES - len(real))
        sources = real[_within_groups(groups[real], count, len(names), rng)]
        mixed_classes = black_box.decide(names, sources)
        is_known = mixed_classes >= 0
        mixed = mixed_rows(rows, names, sources[is_known])
        return rows.take(real).joined(mixed), np.concatenate([classes[real], mixed_classes[is_known]])

    def score(rules: RuleSet) -> float:
        """The weight of the validation rows that the rules get right."""
        real = classes[validation]
        is_right = rules.predict(rows.take(validation)) == real
        return learner.weights[real] @ is_right

    if score(learn(*enlarged(inner))) > score(plain_rules):
        return enlarged(np.arange(len(rows)))
    return rows, classes


def _within_groups(groups: np.ndarray, count: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    """The sources of `count` copies of random rows, each with some cells from one other row of its group."""
    bases = rng.integers(len(groups), size=count)
    rows_by_group = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)
    starts = sizes.cumsum() - sizes
    partners = rows_by_group[starts[groups[bases]] + rng.integers(sizes[groups[bases]])]
    return np.where(rng.random((count, columns + 1)) < _SWAPPED, partners[:, None], bases[:, None])
