"""Fitting each decision's cards: its hard clauses, and a scorecard for the rows that meet none."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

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
from ratexp.tables.bits import amounts_of, with_thresholds
from ratexp.tables.encoding import Column
from ratexp.tables.text import listing

_QUANTILES = 15  # of all rows, and as many of the decision's own
_MOST_LIMITS = 6  # further cuts in a column, from the rules
_COLUMNS_IN_ALL, _FEWEST_COLUMNS = 400, 8  # the decisions share the first, and each has at least the second
_MIXTURES = 20_000  # for one decision
_ROWS_IN_ALL, _FEWEST_ROWS = 400_000, 1000  # the decisions share the first, and each has at least the second
_CLEAR_SHARE = 0.05  # a factor has at least this share of the points of the decision's usual first factor
_CLAUSE_TRIALS, _CLAUSE_HOLD = 1000, 0.98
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
        rng = np.random.default_rng(self.seed)
        own = [
            rule.conditions
            for rule, of in zip(self.rules.rules, self.rules.classes, strict=True)
            if of == decision
        ]
        rule_errors = int(np.sum((self.rules.predict(self.rows) == decision) != has_decision))
        clauses = [
            clause
            for clause in ClauseFinder(self.rows, has_decision).among(own, rule_errors)
            if all(self.phrasing.allows(decision, each) for each in clause)
            and self._holds(decision, clause, rng)
        ]
        cards = [self._clause_card(decision, clause) for clause in clauses]
        is_left = ~meeting_any(self.rows, clauses)
        if (has_decision & is_left).any():
            card = self._scorecard(decision, clauses, is_left, rng)
            cards.append(_clear_factors(card, self.rows, np.flatnonzero(has_decision & is_left)))
        return [card for card in cards if card.factors]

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

    def _holds(self, decision: int, clause: Clause, rng: np.random.Generator) -> bool:
        """Whether the black box, if there is one, gives the decision whatever the other columns hold."""
        if self.black_box is None:
            return True
        bases = rng.choice(np.flatnonzero(self.rows.meeting(clause)), _CLAUSE_TRIALS)
        partners = rng.choice(np.flatnonzero(self.classes != decision), _CLAUSE_TRIALS)
        sources = np.column_stack([*[bases] * len(clause), partners])
        answers = self.black_box.decide([condition.column for condition in clause], sources)
        return bool(np.mean(answers == decision) >= _CLAUSE_HOLD)

    def _clause_card(self, decision: int, clause: Clause) -> Card:
        """A clause's conditions are all needed, so the rarest comes first: its points are its surprise."""
        factors = []
        for condition in clause:
            surprise = -math.log(self.rows.meeting([condition]).mean())
            factors.append(self.phrasing.factor(condition, math.ceil(_POINTS * surprise)))
        factors.sort(key=lambda factor: -factor.points)
        return Card(self.rules.decisions[decision], clause, tuple(factors))

    def _scorecard(
        self, decision: int, clauses: Sequence[Clause], is_left: np.ndarray, rng: np.random.Generator
    ) -> Card:
        """The card for the rows that meet no clause, which `is_left` marks.

        With a black box it is fitted to mixtures, in which columns vary apart that in real rows go together.
        """
        has_decision = self.classes == decision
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
            (condition,) = vocabulary.conditions(grid, [test])
            if self.phrasing.allows(decision, condition):
                context = vocabulary.conditions(grid, given)
                factors.append(self.phrasing.factor(condition, round(_POINTS * points), context))
        return Card(self.rules.decisions[decision], (), tuple(factors))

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
