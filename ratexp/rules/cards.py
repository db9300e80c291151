"""Fitting each decision's cards: its hard clauses, and a scorecard for the rows that meet none."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from ratexp.errors import RatexpWarning
from ratexp.rules.black_box import BlackBox, mixed_rows, mixtures
from ratexp.rules.clauses import Clause, ClauseFinder, meeting_any
from ratexp.rules.conditions import Condition, Rows
from ratexp.rules.factors import NOTHING, Card
from ratexp.rules.ordering import from_here_on
from ratexp.rules.phrasing import Phrasing
from ratexp.rules.ruleset import RuleSet
from ratexp.rules.scorecard import Scorecard
from ratexp.rules.vocabulary import Vocabulary
from ratexp.tables.encoding import Column, amounts_of, with_thresholds
from ratexp.tables.text import listing

_QUANTILES = 15  # of all rows, and as many of the decision's own
_MOST_LIMITS = 6  # further cuts in a column, from the rules
_COLUMNS_IN_ALL, _FEWEST_COLUMNS = 400, 8  # the decisions share the first, and each has at least the second
_MIXTURES = 20_000  # for one decision
_ROWS_IN_ALL, _FEWEST_ROWS = 400_000, 1000  # the decisions share the first, and each has at least the second
_CLEAR_SHARE = 0.05  # a factor has at least this share of the points of the decision's usual first factor
_CLAUSE_TRIALS, _CLAUSE_HOLD = 1000, 0.98
_MOST_LEVELS = 5  # the decisions that get a turn in a policy of clauses
_POINTS = 100  # for a log odds of 1


@dataclass(frozen=True)
class CardFitter:
    """Fits cards to training rows and their classes. The `rules`, found on them, suggest clauses and limits.

    The rows of `black_box` are the same rows.
    """

    vocabulary: Vocabulary
    rows: Rows
    classes: np.ndarray
    rules: RuleSet
    phrasing: Phrasing
    black_box: BlackBox | None
    seed: int

    def cards(self, decision: int) -> list[Card]:
        """The cards of the decision at this place."""
        has_decision = self.classes == decision
        if has_decision.all() or not has_decision.any():
            return []
        clauses, earlier = self._clauses[decision]
        cards = [self._clause_card(decision, clause) for clause in clauses]
        is_left = ~meeting_any(self.rows, earlier + clauses)
        if (has_decision & is_left).any():
            card = self._scorecard(decision, earlier + clauses, is_left)
            cards.append(_clear_factors(card, self.rows, np.flatnonzero(has_decision & is_left)))
        return [card for card in cards if card.factors]

    @cached_property
    def _clauses(self) -> dict[int, tuple[list[Clause], list[Clause]]]:
        """For each decision, its own clauses, and those of other decisions that the policy tries earlier.

        In "decline if A, or else review if B", the reason for a review is B, and not "B and not A". So the
        rows of an earlier decision's clauses are set aside. A decision that gets no turn, such as the last,
        which means "otherwise", is told from all the others.
        """
        waiting: list[int] = np.unique(self.classes).tolist()
        earlier: list[Clause] = []
        found = self._clauses_after(earlier, waiting)
        settled = {decision: (clauses, earlier) for decision, clauses in found.items()}
        for _ in range(_MOST_LEVELS):
            if (first := self._tried_first(found)) is None:
                break
            settled[first] = found[first], earlier
            waiting.remove(first)
            if len(waiting) < 2:
                break
            earlier = earlier + found[first]
            found = self._clauses_after(earlier, waiting)
        return settled

    def _tried_first(self, clauses: Mapping[int, Sequence[Clause]]) -> int | None:
        """Of the decisions that have clauses, the one that a policy seems to try first.

        That an earlier clause did not fire is a condition that most rows meet. So it is the decision whose
        commonest condition is rarest.
        """
        shares = {
            decision: max(self.rows.meeting([condition]).mean() for clause in own for condition in clause)
            for decision, own in clauses.items()
            if own
        }
        return min(shares, key=shares.__getitem__, default=None)

    def _clauses_after(self, earlier: Sequence[Clause], decisions: Sequence[int]) -> dict[int, list[Clause]]:
        """Each of these decisions' clauses, among the rows that meet none of the `earlier` ones."""
        reaching = np.flatnonzero(~meeting_any(self.rows, earlier))
        rows, classes = self.rows.take(reaching), self.classes[reaching]
        predicted, found = self.rules.predict(rows), {}
        for decision in decisions:
            has_decision = classes == decision
            own = [
                tuple(map(self._positive, rule.conditions))
                for rule in compress(self.rules.rules, self.rules.classes == decision)
            ]
            rule_errors = int(np.sum((predicted == decision) != has_decision))
            found[decision] = [
                clause
                for clause in ClauseFinder(rows, has_decision).among(own, rule_errors)
                if all(self.phrasing.allows(decision, case) for each in clause for case in _cases(each))
                and self._holds(decision, clause, earlier)
            ]
        return found

    @cached_property
    def _columns(self) -> list[Column]:
        """The columns of a scorecard. With many decisions, those that the rules test for most rows."""
        most = max(_COLUMNS_IN_ALL // len(self.rules.decisions), _FEWEST_COLUMNS)
        given = np.bincount(self.rules.give(self.rows), minlength=len(self.rules.rules))
        tested: Counter[str] = Counter()
        for rule, count in zip(self.rules.rules, given.tolist(), strict=True):
            tested.update({condition.column: count for condition in rule.conditions})
        names = sorted((column.name for column in self.vocabulary.columns), key=lambda name: -tested[name])
        return [column for column in self.vocabulary.columns if column.name in names[:most]]

    def _holds(self, decision: int, clause: Clause, earlier: Sequence[Clause]) -> bool:
        """Whether any black box gives the decision to all rows that meet the clause and no earlier one."""
        if self.black_box is None:
            return True
        rng, names = np.random.default_rng(self.seed), [condition.column for condition in clause]
        bases = rng.choice(np.flatnonzero(self.rows.meeting(clause)), _CLAUSE_TRIALS)
        partners = rng.choice(np.flatnonzero(self.classes != decision), _CLAUSE_TRIALS)
        sources = np.column_stack([*[bases] * len(clause), partners])
        sources = sources[~meeting_any(mixed_rows(self.rows, names, sources), earlier)]
        if not len(sources):
            return False
        return bool(np.mean(self.black_box.decide(names, sources) == decision) >= _CLAUSE_HOLD)

    def _clause_card(self, decision: int, clause: Clause) -> Card:
        """A clause's conditions are all needed, so the rarest comes first: its points are its surprise."""
        factors = []
        for condition in clause:
            surprise = -math.log(self.rows.meeting([condition]).mean())
            factors += [
                self.phrasing.factor(each, math.ceil(_POINTS * surprise)) for each in _cases(condition)
            ]
        factors.sort(key=lambda factor: -factor.points)
        return Card(self.rules.decisions[decision], clause, tuple(factors))

    def _scorecard(self, decision: int, clauses: Sequence[Clause], is_left: np.ndarray) -> Card:
        """The card for the rows that meet none of the clauses, which `is_left` marks.

        With a black box it is fitted to mixtures, in which columns vary apart that in real rows go together.
        """
        rng, has_decision = np.random.default_rng(self.seed), self.classes == decision
        columns = [self._cut(column, has_decision & is_left) for column in self._columns]
        vocabulary, names = replace(self.vocabulary, columns=columns), [column.name for column in columns]
        grid = vocabulary.grid(self.rows)
        declared = {place: self.phrasing.rises(decision, name) for place, name in enumerate(names)}
        rises = {place: does for place, does in declared.items() if does is not None}
        reached = from_here_on(grid, self.classes, decision, rises)
        has_reached = np.isin(self.classes, reached)
        own, others = np.flatnonzero(has_reached & is_left), np.flatnonzero(~has_reached & is_left)
        if not len(others):
            return Card(self.rules.decisions[decision], (), ())

        most = max(_ROWS_IN_ALL // len(self.rules.decisions), _FEWEST_ROWS)
        if self.black_box is None:
            chosen = np.concatenate([rng.permutation(each)[: most // 2] for each in (own, others)])
            bins, outcomes = grid.bins[chosen], has_reached[chosen]
        else:
            count = min(_MIXTURES, most)
            sources = mixtures(rng.choice(own, count), rng.choice(others, count), len(names), rng)
            sources = sources[~meeting_any(mixed_rows(self.rows, names, sources), clauses)]
            bins = np.take_along_axis(grid.bins, sources[:, :-1], axis=0)
            outcomes = np.isin(self.black_box.decide(names, sources), reached)

        scored, twins = Scorecard(grid, has_decision, rises).fit(bins, outcomes)
        for kept, other in twins:
            _warn_of_twins(names[kept], names[other])
        factors = []
        for test, given, points in scored:
            (condition,) = map(self._positive, vocabulary.conditions(grid, [test]))
            if self.phrasing.allows(decision, condition):
                context = vocabulary.conditions(grid, given)
                factors.append(self.phrasing.factor(condition, round(_POINTS * points), context))
        return Card(self.rules.decisions[decision], (), tuple(factors))

    def _positive(self, condition: Condition) -> Condition:
        """`is not "no"` as `is "yes"`, where no training row tells them apart, so that both have one code."""
        (column,) = (column for column in self.vocabulary.columns if column.name == condition.column)
        if condition.negated and len(others := set(column.categories) - set(condition.values)) == 1:
            positive = Condition(column.name, values=tuple(others))
            if np.array_equal(self.rows.meeting([positive]), self.rows.meeting([condition])):
                return positive
        return condition

    def _cut(self, column: Column, is_own: np.ndarray) -> Column:
        """The column, cut where the rules cut it, and at quantiles of all rows and of the marked ones."""
        if self.vocabulary.are_flags or not column.is_numeric:
            return column
        cells = self.rows.values[column.name]
        tested = (each for rule in self.rules.rules for each in rule.conditions if each.column == column.name)
        limits = dict.fromkeys(limit for condition in tested for limit in _limits(condition))
        quantiles = [with_thresholds(column, part, _QUANTILES).thresholds for part in (cells, cells[is_own])]
        cuts = np.concatenate([list(limits)[:_MOST_LIMITS], *quantiles])
        _, first_in_its_gap = np.unique(
            np.unique(amounts_of(column, cells)).searchsorted(cuts, "right"), return_index=True
        )
        return replace(column, thresholds=cuts[first_in_its_gap].tolist())


def _warn_of_twins(kept: str, other: str) -> None:
    warnings.warn(
        f"The decisions cannot show whether the model reads {listing([kept])} or its close twin "
        f"{listing([other])}, and reasons cite the first. Leave out any that it does not read, or in Python "
        "pass the model as black_box.",
        RatexpWarning,
        stacklevel=2,
    )


def _cases(condition: Condition) -> list[Condition]:
    """A condition's range, each value that it lists, and a missing cell, as conditions of their own.

    A row then cites its own case, under a code that does not depend on what else a fit listed with it.
    """
    if condition.negated:
        return [condition]
    of_range = replace(condition, values=(), missing=False)
    of_nothing = replace(of_range, above=None, at_most=None, except_for=())
    cases = [of_range] if condition.has_range else []
    cases += [replace(of_nothing, values=(value,)) for value in condition.values]
    if condition.missing:
        cases.append(replace(of_nothing, missing=True))
    return cases


def _limits(condition: Condition) -> list[float]:
    return [limit for limit in (condition.above, condition.at_most) if limit is not None]


def _clear_factors(card: Card, rows: Rows, own: np.ndarray) -> Card:
    """The card, less faint factors and those whose column and direction none of its `own` rows is given."""
    cited = card.cite(rows, own)
    least_points = _CLEAR_SHARE * np.median(card.strengths(cited[:, :1]))
    in_use = [card.factors[place] for place in np.unique(cited[cited != NOTHING])]
    ways = {(factor.condition.column, factor.direction) for factor in in_use}
    clear = [
        f for f in card.factors if f.points >= least_points and (f.condition.column, f.direction) in ways
    ]
    return replace(card, factors=tuple(clear))
