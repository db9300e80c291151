"""The learner: from rows and their classes to named rules."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ratexp.errors import InputError
from ratexp.rules.conditions import Rows, code_of
from ratexp.rules.ruleset import Rule, RuleSet
from ratexp.rules.search.counting import RowCounter
from ratexp.rules.search.grid import BinnedRows, BinRule
from ratexp.rules.search.growing import useful_columns
from ratexp.rules.search.predicting import Budget, find_rules
from ratexp.rules.search.supporting import find_supporting_rules
from ratexp.rules.vocabulary import Vocabulary
from ratexp.tables.text import listing

MAX_ROWS = 100_000  # a sample of this size stands in for a larger table
MAX_RULES = 1000
_MOST_JUDGED = 4 * MAX_ROWS
_MOST_COLUMNS = 64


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
        """A learner on the most useful columns only, where there are many."""
        if len(self.vocabulary.columns) <= _MOST_COLUMNS:
            return self
        columns = useful_columns(self._counter(rows, classes), _MOST_COLUMNS)
        return replace(self, vocabulary=self.vocabulary.take(columns))

    def predicting(
        self,
        rows: Rows,
        classes: np.ndarray,
        max_bits: float,
        judged: Rows | None = None,
        effort: float = 1.0,
    ) -> RuleSet:
        """Rules that give every row a decision, within `max_bits` on `judged`, by default on `rows`."""
        counter, judged = self._counter(rows, classes), rows if judged is None else judged
        grid = self.vocabulary.grid(judged.take(self._sample(len(judged), _MOST_JUDGED)))
        # One rule is for the rows that meet no other. If only two are allowed, the second turns into it.
        budget = Budget(max_bits, max(self.max_rules - 1, 2), self.max_conditions)
        found: list[BinRule] = []
        if self.max_rules > 1 and self.vocabulary.columns and np.count_nonzero(counter.totals) > 1:
            found = find_rules(counter, [grid], budget, np.random.default_rng(self.seed), effort)
        given = grid.count_first_passed(found)
        found = [rule for rule, count in zip(found, given, strict=False) if rule.tests and count]
        found = found[: self.max_rules - 1]
        rest = counter.group([counter.grid.cover(rule.tests) for rule in found]).counts[-1]
        found.append(
            BinRule((), int(np.argmax((rest + counter.totals / counter.totals.sum()) * self.weights)))
        )
        return RuleSet(self._named(found, [counter.grid, grid], predicts=True), self.decisions)

    def supported(self, rules: RuleSet, rows: Rows, classes: np.ndarray) -> RuleSet:
        """The rules, followed by supporting rules for the rows that have no reason for their real class."""
        if not self.vocabulary.columns:
            return rules
        counter, sample = self._counter(rows, classes), self._sample(len(rows), MAX_ROWS)
        has_reason = (rules.give(rows, classes) >= 0)[sample]
        found = find_supporting_rules(
            counter, has_reason, self.max_rules - len(rules.rules), self.max_conditions
        )
        # The same conditions must not be a reason for two decisions.
        by_code = {
            code_of(rule.conditions): rule for rule in self._named(found, [counter.grid], predicts=False)
        }
        return replace(
            rules, rules=[*rules.rules, *(by_code[code] for code in by_code if code not in rules.codes)]
        )

    def _named(self, rules: Sequence[BinRule], grids: Sequence[BinnedRows], predicts: bool) -> list[Rule]:
        words = self.vocabulary
        return [
            Rule(words.conditions(grids[0], words.rounded(tests, grids)), self.decisions[decision], predicts)
            for tests, decision in rules
        ]

    def _counter(self, rows: Rows, classes: np.ndarray) -> RowCounter:
        sample = self._sample(len(rows), MAX_ROWS)
        weights = self.weights / self.weights[classes].mean()
        return RowCounter(self.vocabulary.grid(rows.take(sample)), classes[sample], weights)

    def _sample(self, count: int, most: int) -> np.ndarray:
        return np.sort(np.random.default_rng(self.seed).permutation(count)[:most])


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
