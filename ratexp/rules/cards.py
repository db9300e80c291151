"""Fitting each decision's cards: its hard clauses, and a scorecard for the rows that meet none."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np

from ratexp.rules.black_box import BlackBox, mixed_rows, mixtures
from ratexp.rules.clauses import Clause, ClauseFinder, meeting_any
from ratexp.rules.conditions import Condition, Rows
from ratexp.rules.factors import Card, Cell, Score
from ratexp.rules.needed import needed_columns
from ratexp.rules.ordering import from_here_on
from ratexp.rules.phrasing import Phrasing, direction_of
from ratexp.rules.ruleset import RuleSet
from ratexp.rules.scorecard import Scorecard
from ratexp.rules.search.grid import BinnedRows
from ratexp.rules.vocabulary import Vocabulary
from ratexp.tables.encoding import Column, amounts_of, with_thresholds

_QUANTILES = 15  # of all rows, and as many of the decision's own
_MOST_LIMITS = 6  # further cuts in a column, from the rules
_COLUMNS_IN_ALL, _FEWEST_COLUMNS = 400, 8  # the decisions share the first, and each has at least the second
_MIXTURES = 20_000  # for one decision
_ROWS_IN_ALL, _FEWEST_ROWS = 400_000, 1000  # the decisions share the first, and each has at least the second
_CLEAR_SHARE = 0.05  # a factor has at least this share of the points of the decision's usual first factor
_CLAUSE_TRIALS, _CLAUSE_HOLD = 1000, 0.98
_SETTLING_HOLD = 0.9
_DWARFING = 4  # a factor dwarfs another if it has this many times its points
_MOST_LEVELS = 5  # the decisions that get a turn in a policy of clauses
_MOST_ORDERED = 20  # more decisions are taken to be in no order
_POINTS = 100  # for a log odds of 1
_CHOOSING_ROWS = 2000  # with the decision, and as many without it, on which the needed columns are chosen
_RARE, _NEAREST = (
    0.005,
    0.1,
)  # the shares of a decision's rows, and of another side's, that set a score's limit
_MARGIN, _MARGIN_SPREAD = (
    2 * _POINTS,
    0.2,
)  # beyond that limit: in points, and in standard deviations of the score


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
    _needed: dict[frozenset[int], dict[str, tuple[str, ...]]] = field(default_factory=dict)

    def cards(self) -> list[Card]:
        """The cards of all decisions. A factor names the twins that no card could tell from its column."""
        cards = [card for decision in np.unique(self.classes).tolist() for card in self._cards(decision)]
        by_column: dict[str, set[str]] = {}
        for factor in (factor for card in cards for factor in card.factors):
            by_column.setdefault(factor.condition.column, set(factor.twins)).intersection_update(factor.twins)
        twins: dict[str, set[str]] = {}
        for column, own in by_column.items():
            twins.setdefault(self.phrasing.group_of.get(column, column), set()).update(own)
        return [
            replace(
                card,
                factors=tuple(
                    self.phrasing.with_twins(each, sorted(twins[each.name])) for each in card.factors
                ),
            )
            for card in cards
        ]

    def _cards(self, decision: int) -> list[Card]:
        """The cards of the decision at this place."""
        has_decision = self.classes == decision
        if has_decision.all():
            return []
        clauses, earlier = self._clauses[decision]
        cards = [Card(self.rules.decisions[decision], clause, ()) for clause in earlier]
        cards += [self._clause_card(decision, clause, earlier + clauses) for clause in clauses]
        is_left = ~meeting_any(self.rows, earlier + clauses)
        if (has_decision & is_left).any() and (card := self._scorecard(decision, earlier + clauses, is_left)):
            cards += [*self._settling(decision, card, earlier), card]
        return cards

    def _settling(self, decision: int, card: Card, earlier: Sequence[Clause]) -> list[Card]:
        """A card for each of the scorecard's factors that nearly settles the decision, less those it dwarfs.

        Its rows lie so far past the cut that decisions cannot show which way their weaker cells count.
        """
        if self.black_box is None:
            return []
        cited = card.cite(self.rows, np.flatnonzero(self.classes == decision))
        least_points = _DWARFING * np.median(cited.points[:, 1])
        widest, too_weak = {}, set()
        for factor in card.factors:
            way, clause = (factor.condition.column, direction_of(factor.condition)), (factor.condition,)
            if factor.given or factor.points < least_points or way in too_weak:
                continue
            if self.rows.meeting(clause).any() and self._hold(decision, clause, earlier) >= _SETTLING_HOLD:
                widest[way] = factor
            else:
                too_weak.add(way)
        cards = []
        for factor in widest.values():
            strong = tuple(each for each in card.factors if _DWARFING * each.points >= factor.points)
            cards.append(replace(card, when=(factor.condition,), factors=strong, score=None))
        return cards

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
            own = [rule.conditions for rule in compress(self.rules.rules, self.rules.classes == decision)]
            rule_errors = int(np.sum((predicted == decision) != has_decision))
            found[decision] = [
                clause
                for clause in ClauseFinder(rows, has_decision).among(own, rule_errors)
                if all(self.phrasing.allows(decision, case) for each in clause for case in _cases(each))
                and self._hold(decision, clause, earlier) >= _CLAUSE_HOLD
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

    def _hold(self, decision: int, clause: Clause, earlier: Sequence[Clause]) -> float:
        """How often any black box gives the decision to rows that meet the clause and no earlier one."""
        if self.black_box is None:
            return 1.0
        rng, names = np.random.default_rng(self.seed), [condition.column for condition in clause]
        bases = rng.choice(np.flatnonzero(self.rows.meeting(clause)), _CLAUSE_TRIALS)
        partners = rng.choice(np.flatnonzero(self.classes != decision), _CLAUSE_TRIALS)
        sources = np.column_stack([*[bases] * len(clause), partners])
        sources = sources[~meeting_any(mixed_rows(self.rows, names, sources), earlier)]
        if not len(sources):
            return 0.0
        return float(np.mean(self.black_box.decide(names, sources) == decision))

    def _clause_card(self, decision: int, clause: Clause, clauses: Sequence[Clause]) -> Card:
        """A clause's conditions are all needed, so the rarest comes first: its points are its surprise.

        `clauses` are all that can settle a row of this decision, this one among them.
        """
        finder, others = (
            ClauseFinder(self.rows, self.classes == decision),
            [each for each in clauses if each != clause],
        )
        factors = []
        for condition in clause:
            points = 1 + int(_POINTS * -math.log(self.rows.meeting([condition]).mean()))
            twins = finder.twins(clause, condition, others) if self.black_box is None else ()
            for case in _cases(condition):
                factor = self.phrasing.factor(case, points, is_wide=_reaches_past_the_median(case, self.rows))
                factors.append(replace(factor, twins=twins))
        factors.sort(key=lambda factor: -factor.points)
        return Card(self.rules.decisions[decision], clause, tuple(factors))

    def _scorecard(self, decision: int, clauses: Sequence[Clause], is_left: np.ndarray) -> Card | None:
        """The card for the rows that meet none of the clauses, which `is_left` marks, if any factor is clear.

        With a black box it is fitted to mixtures, in which columns vary apart that in real rows go together.
        """
        rng, has_decision = np.random.default_rng(self.seed), self.classes == decision
        reached = self._reached(decision)
        has_reached = np.isin(self.classes, reached)
        own, others = np.flatnonzero(has_reached & is_left), np.flatnonzero(~has_reached & is_left)
        twins = self._citable(reached, clauses)
        if not len(others) or not twins:
            return None
        columns = [
            self._cut(column, has_decision & is_left) for column in self._columns if column.name in twins
        ]
        vocabulary, names = replace(self.vocabulary, columns=columns), [column.name for column in columns]
        grid = vocabulary.grid(self.rows)

        if self.black_box is None:
            chosen = np.concatenate([rng.permutation(each)[: self._most_rows // 2] for each in (own, others)])
            bins, outcomes = grid.bins[chosen], has_reached[chosen]
        else:
            count = min(_MIXTURES, self._most_rows)
            sources = mixtures(rng.choice(own, count), rng.choice(others, count), len(names), rng)
            sources = sources[~meeting_any(mixed_rows(self.rows, names, sources), clauses)]
            bins = np.take_along_axis(grid.bins, sources[:, :-1], axis=0)
            outcomes = np.isin(self.black_box.decide(names, sources), reached)
        fitted = Scorecard(grid, has_decision, self._rises(decision, columns), bins, outcomes).fit()

        factors = []
        for test, given, odds in fitted.factors:
            (condition,) = vocabulary.conditions(grid, [test])
            if self.phrasing.allows(decision, condition):
                factor = self.phrasing.factor(
                    condition, round(_POINTS * odds), vocabulary.conditions(grid, given)
                )
                factors.append(replace(factor, twins=twins[condition.column]))
        positions = np.flatnonzero(has_decision & is_left)
        name, further = (
            self.rules.decisions[decision],
            [self.rules.decisions[each] for each in reached if each != decision],
        )
        card = _with_clear_factors(
            Card(name, (), tuple(factors), further=tuple(further)), self.rows, positions
        )
        if not card.factors:
            return None
        tables = [
            tuple(
                Cell(vocabulary.conditions(grid, tests), round(_POINTS * odds))
                for tests, odds in table
                if odds
            )
            for table in fitted.tables
        ]
        beyond = np.flatnonzero(has_reached & ~has_decision & is_left)
        return replace(
            card, score=_limited(Score(tuple(filter(None, tables))), self.rows, positions, others, beyond)
        )

    def _reached(self, decision: int) -> list[int]:
        """The decision, and those that lie beyond it."""
        if not 3 <= len(self._clauses) <= _MOST_ORDERED:
            return [decision]
        return from_here_on(self._rough_grid, self.classes, decision, self._rises(decision, self._columns))

    def _rises(self, decision: int, columns: Sequence[Column]) -> dict[int, bool]:
        """By a column's place, whether only its high end may count towards the decision, or only its low."""
        declared = {place: self.phrasing.rises(decision, column.name) for place, column in enumerate(columns)}
        return {place: does for place, does in declared.items() if does is not None}

    def _citable(self, reached: Sequence[int], set_aside: Sequence[Clause]) -> dict[str, tuple[str, ...]]:
        """The columns of the scorecard for these decisions, each with its twins.

        With no black box, they are those that the rows outside all clauses need, and those of the clauses
        whose rows are not `set_aside`.
        """
        if self.black_box is not None:
            return {column.name: () for column in self._columns}
        every_clause = [clause for clauses, _ in self._clauses.values() for clause in clauses]
        sides = frozenset(reached), frozenset(self._clauses.keys() - reached)
        if sides[0] not in self._needed:
            rng, has_reached = np.random.default_rng(self.seed), np.isin(self.classes, reached)
            is_left, most = ~meeting_any(self.rows, every_clause), min(_CHOOSING_ROWS, self._most_rows // 2)
            parts = [
                rng.permutation(np.flatnonzero(is_left & side))[:most] for side in (has_reached, ~has_reached)
            ]
            chosen, needed = np.concatenate(parts), {}
            if all(map(len, parts)):
                columns = [replace(column, thresholds=self._limits(column)) for column in self._columns]
                needed = needed_columns(columns, self.rows.take(chosen), has_reached[chosen])
            self._needed.update(dict.fromkeys(sides, needed))
        # Every other column counts as a twin, which leaves it to the clause's own card to name them.
        names = tuple(self.rows.values)
        of_clauses = {
            each.column: names for clause in every_clause if clause not in set_aside for each in clause
        }
        twins = of_clauses | self._needed[sides[0]]
        return {column.name: twins[column.name] for column in self._columns if column.name in twins}

    @cached_property
    def _most_rows(self) -> int:
        return max(_ROWS_IN_ALL // len(self.rules.decisions), _FEWEST_ROWS)

    @cached_property
    def _rough_grid(self) -> BinnedRows:
        columns = [self._cut(column, np.ones(len(self.rows), bool)) for column in self._columns]
        return replace(self.vocabulary, columns=columns).grid(self.rows)

    def _limits(self, column: Column) -> list[float]:
        """Where the rules cut the column most often."""
        tested = (each for rule in self.rules.rules for each in rule.conditions if each.column == column.name)
        limits = (limit for each in tested for limit in (each.above, each.at_most) if limit is not None)
        return [limit for limit, _ in Counter(limits).most_common(_MOST_LIMITS)]

    def _cut(self, column: Column, is_own: np.ndarray) -> Column:
        """The column, cut where the rules cut it, and at quantiles of all rows and of the marked ones."""
        if self.vocabulary.are_flags or not column.is_numeric:
            return column
        cells = self.rows.values[column.name]
        quantiles = [with_thresholds(column, part, _QUANTILES).thresholds for part in (cells, cells[is_own])]
        cuts = np.concatenate([self._limits(column), *quantiles])
        _, first_in_its_gap = np.unique(
            np.unique(amounts_of(column, cells)).searchsorted(cuts, "right"), return_index=True
        )
        return replace(column, thresholds=cuts[first_in_its_gap].tolist())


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


def _reaches_past_the_median(condition: Condition, rows: Rows) -> bool:
    """Whether a range holds numbers on both sides of its column's median."""
    if not condition.has_range:
        return False
    cells = rows.values[condition.column]
    inside = cells[rows.meeting([condition])]
    return bool(len(inside) and inside.min() < np.nanmedian(cells) < inside.max())


def _with_clear_factors(card: Card, rows: Rows, own: np.ndarray) -> Card:
    """The card, less faint factors and those whose column and direction none of its `own` rows is given."""
    cited = card.cite(rows, own)
    least_points = _CLEAR_SHARE * np.median(cited.points[:, 0])
    ways = {(each.column, direction_of(each)) for factor in cited.factors for each in factor.conditions}
    clear = [
        factor
        for factor in card.factors
        if factor.points >= least_points and (factor.condition.column, direction_of(factor.condition)) in ways
    ]
    return replace(card, factors=tuple(clear))


def _limited(
    score: Score, rows: Rows, own: np.ndarray, before: np.ndarray, beyond: np.ndarray
) -> Score | None:
    """The score with its limits, given the positions of a decision's own rows and of those on either side.

    A limit lies a margin beyond nearly all own rows. Overrides among those would push it far out, so it lies
    no further than that margin beyond the nearest rows of the other side.
    """
    if not score.tables:
        return None
    sums = score.of(rows, np.arange(len(rows)))
    margin = _MARGIN + _MARGIN_SPREAD * sums.std()
    lowest, low, high, highest = np.quantile(sums[own], [_RARE, 0.25, 0.75, 1 - _RARE])
    least = np.clip(np.quantile(sums[before], 1 - _NEAREST), lowest, low) - margin
    if not len(beyond):
        return replace(score, least=round(least))
    most = np.clip(np.quantile(sums[beyond], _NEAREST), high, highest) + margin
    return replace(score, least=round(least), most=round(most))
