"""Fitting each decision's cards: its hard clauses, and a scorecard for the rows that meet none."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ratexp.rules.black_box import BlackBox, mixed_rows, mixtures
from ratexp.rules.clauses import Clause, Turn, find_turns, meeting_any, twins_in
from ratexp.rules.conditions import Condition, Rows
from ratexp.rules.factors import Card, Cell, Score
from ratexp.rules.needed import needed_columns, recodings
from ratexp.rules.phrasing import Phrasing, direction_of
from ratexp.rules.ruleset import RuleSet
from ratexp.rules.scorecard import Scorecard, from_here_on
from ratexp.rules.vocabulary import Vocabulary
from ratexp.tables.encoding import Column, amounts_of, with_thresholds

Twins = dict[str, tuple[str, ...]]  # some columns, each with those that the decisions cannot tell from it

_QUANTILES = 15  # of all rows, and as many of the decision's own
_MOST_LIMITS = 6  # further cuts in a column, from the rules
_COLUMNS_IN_ALL, _FEWEST_COLUMNS = 400, 8  # the decisions share the first, and each has at least the second
_MIXTURES = 20_000  # for one decision
_ROWS_IN_ALL, _FEWEST_ROWS = 400_000, 1000  # the decisions share the first, and each has at least the second
_CLEAR_SHARE = 0.05  # a factor has at least this share of the points of the decision's usual first factor
_CLAUSE_TRIALS, _CLAUSE_HOLD, _SETTLING_HOLD = 1000, 0.98, 0.9
_DWARFING = 4  # a factor dwarfs another if it has this many times its points
_MOST_ORDERED = 20  # more decisions are taken to be in no order, and get no cards for each other's clauses
_CHOOSING_ROWS = 2000  # with a decision, and as many without it, on which the needed columns are chosen
_POINTS = 100  # for a log odds of 1
_RARE, _MOST_OVERRIDES = 0.005, 0.25  # shares of a decision's rows, which may lie past its score's limit
_MOST_OVERRIDDEN = 0.05  # the share of another side's rows that can have become overrides
_MARGIN, _MARGIN_SPREAD = 100, 0.2  # beyond those rows: in points, and in the score's standard deviations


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

    def cards(self) -> Iterator[Card]:
        """The cards of each decision, in the order in which a row tries them.

        Another decision's clause is a card with no factors, so that its rows get no reason for this one.
        """
        if len(self._turns) < 2:
            return
        for decision, (own, earlier) in self._turns.items():
            name = self.rules.decisions[decision]
            yield from (Card(name, clause, ()) for clause in earlier)
            cards = [self._clause_card(decision, clause) for clause in own]
            yield from (card for card in cards if card.factors)
            if len(self._turns) <= _MOST_ORDERED:
                later = [clause for clause in self._clauses if clause not in earlier + own]
                yield from (Card(name, clause, ()) for clause in later)
            scorecard = self._scorecard(decision, earlier + own)
            if scorecard is not None and scorecard.factors:
                yield from self._settling_cards(decision, scorecard)
                yield scorecard

    @cached_property
    def _clauses(self) -> list[Clause]:
        return [clause for turn in self._turns.values() for clause in turn.own]

    @cached_property
    def _turns(self) -> dict[int, Turn]:
        def is_kept(decision: int, clause: Clause, earlier: list[Clause]) -> bool:
            is_allowed = all(self.phrasing.allows(decision, case) for each in clause for case in _cases(each))
            return is_allowed and self._hold(decision, clause, earlier) >= _CLAUSE_HOLD

        return find_turns(self.rules, self.rows, self.classes, is_kept)

    @cached_property
    def _columns(self) -> list[Column]:
        """The columns that a scorecard may have. With many decisions, those that the rules test most."""
        most = max(_COLUMNS_IN_ALL // len(self.rules.decisions), _FEWEST_COLUMNS)
        given = np.bincount(self.rules.give(self.rows), minlength=len(self.rules.rules))
        tested: Counter[str] = Counter()
        for rule, count in zip(self.rules.rules, given.tolist(), strict=True):
            tested.update({condition.column: count for condition in rule.conditions})
        names = sorted((column.name for column in self.vocabulary.columns), key=lambda name: -tested[name])
        return [column for column in self.vocabulary.columns if column.name in names[:most]]

    @cached_property
    def _reached(self) -> dict[int, list[int]]:
        """For each decision, itself and those that lie beyond it."""
        if not 3 <= len(self._turns) <= _MOST_ORDERED:
            return {decision: [decision] for decision in self._turns}
        columns = [self._cut(column, np.ones(len(self.rows), bool)) for column in self._columns]
        grid = replace(self.vocabulary, columns=columns).grid(self.rows)
        return {
            each: from_here_on(grid, self.classes, each, self._rises(each, columns)) for each in self._turns
        }

    @cached_property
    def _read(self) -> Twins:
        """The columns that the model reads: as a black box has shown, or else those that a decision needs.

        A twin is named unless some decision tells it from its column, or is sure to need the twin instead.
        """
        if self.black_box is not None:
            return {column.name: () for column in self._columns}
        findings: defaultdict[str, list[set[str]]] = defaultdict(list)
        for turn in self._turns.values():
            for clause in turn.own:
                others = [each for each in turn.earlier + turn.own if each != clause]
                for name, twins in twins_in(clause, self.rows, others).items():
                    findings[name].append(set(twins))
        in_clauses = set(findings)
        divisions = self._needs(~meeting_any(self.rows, self._clauses))
        for needed in divisions:
            for name, twins in needed.items():
                findings[name].append(set(twins))
        recoded = recodings(self.rows, [column.name for column in self.vocabulary.columns])
        doubts = {name: set.intersection(*twins).union(recoded[name]) for name, twins in findings.items()}
        sure = {name for name, twins in doubts.items() if not twins}
        least = len(divisions) / _MOST_ORDERED  # among very many decisions, some need a column by chance
        return {
            name: tuple(twins)
            for name, twins in doubts.items()
            if name in in_clauses or (len(findings[name]) >= least and twins.isdisjoint(sure))
        }

    def _needs(self, is_left: np.ndarray) -> list[Twins]:
        """The columns that the marked rows need, for each way in which a scorecard divides the decisions."""
        rng, most = np.random.default_rng(self.seed), min(_CHOOSING_ROWS, self._most_rows // 2)
        columns = [replace(column, thresholds=self._limits(column)) for column in self._columns]
        needs, divided = [], []
        for reached in map(set, self._reached.values()):
            has_reached = np.isin(self.classes, list(reached))
            sides = [np.flatnonzero(is_left & side) for side in (has_reached, ~has_reached)]
            if reached not in divided and all(map(len, sides)):
                divided += [reached, self._reached.keys() - reached]
                chosen = np.concatenate([rng.permutation(side)[:most] for side in sides])
                needs.append(needed_columns(columns, self.rows.take(chosen), has_reached[chosen]))
        return needs

    @cached_property
    def _scored(self) -> list[Column]:
        """The columns of every scorecard: those that are read, and of some twins only one, a text if any."""
        read = [column for column in self._columns if column.name in self._read]
        names: set[str] = set()
        for column in sorted(read, key=lambda column: column.is_numeric):
            if names.isdisjoint(self._read[column.name]):
                names.add(column.name)
        return [column for column in read if column.name in names]

    @cached_property
    def _phrasing(self) -> Phrasing:
        return replace(self.phrasing, twins=self._read)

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

    def _clause_card(self, decision: int, clause: Clause) -> Card:
        """A clause's conditions are all needed, so the rarest comes first: its points are its surprise."""
        factors = []
        for condition in clause:
            points = 1 + int(_POINTS * -math.log(self.rows.meeting([condition]).mean()))
            for case in _cases(condition):
                if self._phrasing.allows(decision, case):
                    is_wide = _reaches_past_the_median(case, self.rows)
                    factors.append(self._phrasing.factor(case, points, is_wide=is_wide))
        factors.sort(key=lambda factor: -factor.points)
        return Card(self.rules.decisions[decision], clause, tuple(factors))

    def _scorecard(self, decision: int, clauses: Sequence[Clause]) -> Card | None:
        """The card for the rows that meet none of the clauses, if there are any to fit it on."""
        is_left, reached = ~meeting_any(self.rows, clauses), self._reached[decision]
        has_decision, has_reached = self.classes == decision, np.isin(self.classes, reached)
        sides = has_decision, ~has_reached, has_reached & ~has_decision
        own, before, beyond = (np.flatnonzero(side & is_left) for side in sides)
        columns = [self._cut(column, has_decision & is_left) for column in self._scored]
        if not (len(own) and len(before) and columns):
            return None
        vocabulary = replace(self.vocabulary, columns=columns)
        grid = vocabulary.grid(self.rows)
        names = [column.name for column in columns]
        sources, classes = self._examples(np.union1d(own, beyond), before, names, clauses)
        bins = np.take_along_axis(grid.bins, sources, axis=0)
        rises = self._rises(decision, columns)
        are_mixtures = self.black_box is not None
        fitted = Scorecard(grid, has_decision, rises, bins, np.isin(classes, reached), are_mixtures).fit()

        factors = []
        for test, given, odds in fitted.factors:
            (condition,) = vocabulary.conditions(grid, [test])
            if self._phrasing.allows(decision, condition):
                context = vocabulary.conditions(grid, given)
                factors.append(self._phrasing.factor(condition, round(_POINTS * odds), context))
        tables = []
        for table in fitted.tables:
            cells = [
                Cell(vocabulary.conditions(grid, tests), round(_POINTS * odds))
                for tests, odds in table
                if odds
            ]
            if cells:
                tables.append(tuple(cells))
        score = _limited(Score(tuple(tables)), self.rows, own, before, beyond) if tables else None
        further = tuple(self.rules.decisions[each] for each in reached if each != decision)
        card = Card(self.rules.decisions[decision], (), tuple(factors), further=further, score=score)
        return _with_clear_factors(card, self.rows, own)

    def _examples(
        self, some: np.ndarray, others: np.ndarray, names: Sequence[str], clauses: Sequence[Clause]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows that tell the rows at `some` positions from the `others`: their cells' sources, and classes.

        With a black box they are mixtures that meet none of the clauses. In those, columns vary apart that in
        real rows go together. The sources have the shape (rows, names), or (rows, 1) for real rows.
        """
        rng = np.random.default_rng(self.seed)
        if self.black_box is None:
            most = self._most_rows // 2
            chosen = np.concatenate([rng.permutation(each)[:most] for each in (some, others)])
            return chosen[:, None], self.classes[chosen]
        count = min(_MIXTURES, self._most_rows)
        sources = mixtures(rng.choice(some, count), rng.choice(others, count), len(names), rng)
        sources = sources[~meeting_any(mixed_rows(self.rows, names, sources), clauses)]
        return sources[:, :-1], self.black_box.decide(names, sources)

    def _settling_cards(self, decision: int, card: Card) -> list[Card]:
        """A card for each of the scorecard's factors that nearly settles the decision, less those it dwarfs.

        Its rows lie so far past the cut that decisions cannot show which way their weaker cells count.
        """
        if self.black_box is None:
            return []
        cited = card.cite(self.rows, np.flatnonzero(self.classes == decision))
        least_points = _DWARFING * np.median(cited.points[:, 1])
        widest, too_weak, earlier = {}, set(), self._turns[decision].earlier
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
            cards.append(replace(card, when=(factor.condition,), factors=strong))
        return cards

    def _rises(self, decision: int, columns: Sequence[Column]) -> dict[int, bool]:
        """By a column's place, whether only its high end may count towards the decision, or only its low."""
        declared = {place: self.phrasing.rises(decision, column.name) for place, column in enumerate(columns)}
        return {place: does for place, does in declared.items() if does is not None}

    @cached_property
    def _most_rows(self) -> int:
        return max(_ROWS_IN_ALL // len(self.rules.decisions), _FEWEST_ROWS)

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


def _limited(score: Score, rows: Rows, own: np.ndarray, before: np.ndarray, beyond: np.ndarray) -> Score:
    """The score with its limits, given the positions of a decision's own rows and of those on either side.

    A limit lies a margin beyond nearly all own rows, but for overrides. Those are spread like the rows of the
    other side, so half of them lie beyond its median.
    """
    sums = score.of(rows, np.arange(len(rows)))

    def lower_limit(values: np.ndarray, others: np.ndarray) -> int:
        seeming = 2 * np.mean(values[own] < np.median(values[others]))
        overrides = min(seeming, _MOST_OVERRIDES, _MOST_OVERRIDDEN * len(others) / len(own))
        return round(np.quantile(values[own], overrides + _RARE) - _MARGIN - _MARGIN_SPREAD * values.std())

    most = -lower_limit(-sums, beyond) if len(beyond) else None
    return replace(score, least=lower_limit(sums, before), most=most)
