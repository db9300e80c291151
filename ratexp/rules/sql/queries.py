"""Rules and ranked factors as an expression for a row's code, or as a query for all that it is given."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from ratexp.rules.conditions import Condition
from ratexp.rules.decisions import decision_text
from ratexp.rules.factors import MOST_FACTORS, Card, Factor, Factors, Score
from ratexp.rules.reasons import Reasons
from ratexp.rules.sql.columns import StoredColumn
from ratexp.rules.sql.dialects import Dialect
from ratexp.tables.schema import Reading
from ratexp.tables.source import Source
from ratexp.tables.storage import Storage
from ratexp.tables.text import MISSING

Branch = tuple[Sequence[str], str]  # tests that must all hold, and what a row then gets

_RANKED = "reason_ranking"  # the query's working column
_RANKS = range(1, MOST_FACTORS + 1)


def write_sql(reasons: Reasons, decision_column: str | None, dialect: str, table: str | None) -> str:
    """The SQL that `RuleExplainer.to_sql` describes."""
    writer = _Writer(reasons, Dialect(dialect), decision_column)
    factors = None if decision_column is None else reasons.factors
    if table is None:
        return writer.first_rule(reasons.rules.codes) if factors is None else writer.first_code(factors)
    table = ".".join(map(writer.dialect.name, table.split(".")))
    return writer.rule_query(table) if factors is None else writer.factor_query(factors, table)


class _Ranking(NamedTuple):
    """A row's factors as one text of digits, which every engine can sort and cut.

    Each factor's entry has three parts of one `width`: the points that it lacks to `most_points` and its
    place in its card, which sort it, and then the number of its code and words.
    """

    width: int
    numbers: Mapping[tuple[str, str], int]

    @classmethod
    def of(cls, factors: Factors) -> _Ranking:
        printed = dict.fromkeys((each.code, each.words) for each in factors.every_factor)
        greatest = len(factors.every_factor)
        for card in factors.cards:
            for columns in card.offers:
                greatest = max(greatest, sum(card.factors[places[0]].points for places in columns))
        return cls(len(str(greatest)), {each: number for number, each in enumerate(printed, start=1)})

    @property
    def most_points(self) -> int:
        return 10**self.width - 1

    def digits(self, *parts: int) -> str:
        return "'" + "".join(f"{part:0{self.width}}" for part in parts) + "'"

    @property
    def no_entry(self) -> str:
        """It sorts last, with no points and the number 0."""
        return self.digits(self.most_points, self.most_points, 0)

    def part_at(self, ranked: str, rank: int, part: int) -> str:
        """One of the three parts, from 0, of the entry of this rank, from 1, in the sorted entries."""
        return f"SUBSTR({ranked}, {(3 * (rank - 1) + part) * self.width + 1}, {self.width})"


@dataclass(frozen=True)
class _Writer:
    reasons: Reasons
    dialect: Dialect
    decision_column: str | None

    def first_rule(self, texts: Sequence[str]) -> str:
        """Of these `texts`, one for each rule, that of the row's first rule: as `RuleSet.give` chooses."""
        rules, branches = self.reasons.rules, []
        for place in rules.in_use(decisions_known=self.decision_column is not None):
            rule = rules.rules[place]
            branches.append((self._tests(rule.decision, rule.conditions), self.dialect.text(texts[place])))
        return _case([*self._doubts(rules.columns), *branches])

    def rule_query(self, table: str) -> str:
        rules = self.reasons.rules
        code, words = self.first_rule(rules.codes), self.first_rule(rules.reasons())
        return f"SELECT *,\n{code} AS reason_code,\n{words} AS reason_words\nFROM {table}"

    def first_code(self, factors: Factors) -> str:
        """The code of the row's first factor."""
        given = []
        for card in factors.cards:
            if any(len(columns) > 1 for columns in card.offers):  # a group's points are a sum
                given.append(self._printed(self._ranked(card), rank=1, part=0))
            else:
                branches = [(self._cites(each), self.dialect.text(each.code)) for each in card.factors]
                given.append(_case(branches, depth=1))
        return self._by_card(factors, given)

    def factor_query(self, factors: Factors, table: str) -> str:
        """A query that ranks a row's factors once, and then gives each rank its code and words."""
        given = list(map(self._ranked, factors.cards))
        # It comes first: of two columns with one name, as in an earlier result, some engines take the first.
        citing = f"SELECT {self._by_card(factors, given)} AS {_RANKED},\n_rows.*\nFROM {table} AS _rows"
        columns = ["*"]
        for rank in _RANKS:
            for part, name in enumerate(("code", "words")):
                columns.append(f"{self._printed(_RANKED, rank, part)} AS reason_{name}_{rank}")
        selected = ",\n".join(columns)
        return f"{self.dialect.with_query('with_factors', citing)}\nSELECT {selected}\nFROM with_factors"

    def _by_card(self, factors: Factors, given: Sequence[str]) -> str:
        """Of the expressions in `given`, that of the row's card, or NULL where its reason is withheld."""
        branches = []
        for card, own in zip(factors.cards, given, strict=True):
            least = 0 if factors.min_right is None else card.least_strength(factors.min_right)
            if least is None or not card.factors:
                own = "NULL"
            elif least > min(factor.points for factor in card.factors):
                own = _case([([f"{self._strength(card)} >= {least}"], own)], depth=1)
            if card.score is not None:
                own = _case([([self._admits(card.score)], own)], depth=1)
            branches.append((self._tests(card.decision, card.when), own))
        return _case([*self._doubts(self.reasons.columns), *branches])

    def _admits(self, score: Score) -> str:
        """The test of `Score.admits`."""
        points = []
        for table in score.tables:
            branches = [(list(map(self._meets, cell.conditions)), str(cell.points)) for cell in table]
            points.append(_case([*branches, ((), "0")], depth=2))
        limits = f">= {score.least}" if score.most is None else f"BETWEEN {score.least} AND {score.most}"
        return f"{' + '.join(points)} {limits}"

    def _strength(self, card: Card) -> str:
        """The sum of the points of the factors that the card cites for the row."""
        ranking, ranked = self._ranking, self._ranked(card)
        lacking = [self.dialect.cast(ranking.part_at(ranked, rank, 0), "int") for rank in _RANKS]
        return " - ".join([str(MOST_FACTORS * ranking.most_points), *lacking])

    def _printed(self, ranked: str, rank: int, part: int) -> str:
        """The code (`part` 0) or the words (1) of the factor of this rank in what `_ranked` gave."""
        numbers = self._ranking.numbers
        branches = [([str(number)], self.dialect.text(each[part])) for each, number in numbers.items()]
        return _case(branches, subject=self.dialect.cast(self._ranking.part_at(ranked, rank, 2), "int"))

    def _ranked(self, card: Card) -> str:
        """The row's factors as `_Ranking` writes them, in the order of `Card.cite`."""
        entries = [self._entry(card, columns) for columns in card.offers]
        entries += [self._ranking.no_entry] * (MOST_FACTORS - len(entries))
        return self.dialect.sorted_and_joined(entries)

    def _entry(self, card: Card, columns: Sequence[Sequence[int]]) -> str:
        """The entry of a column, or of a group of `columns`. Each has the places of its factors."""
        ranking, branches = self._ranking, list[Branch]()
        if len(columns) == 1:
            for place in columns[0]:
                factor = card.factors[place]
                number = ranking.numbers[factor.code, factor.words]
                branches.append(
                    (self._cites(factor), ranking.digits(ranking.most_points - factor.points, place, number))
                )
            return _case([*branches, ((), ranking.no_entry)], depth=1)

        points = []
        for places in columns:
            branches = [
                (self._cites(card.factors[place]), str(card.factors[place].points)) for place in places
            ]
            points.append(_case([*branches, ((), "0")], depth=2))
        # With a leading 1, which is cut off again, the number keeps its zeros as a text.
        lacking = f"{10**ranking.width + ranking.most_points} - NULLIF({' + '.join(points)}, 0)"
        first = card.factors[columns[0][0]]
        rest = ranking.digits(columns[0][0], ranking.numbers[first.code, first.words])
        entry = self.dialect.joined(f"SUBSTR({self.dialect.cast(lacking, 'text')}, 2)", rest)
        return f"COALESCE({entry}, {ranking.no_entry})"

    @cached_property
    def _ranking(self) -> _Ranking:
        assert self.reasons.factors is not None
        return _Ranking.of(self.reasons.factors)

    def _cites(self, factor: Factor) -> list[str]:
        return [self._meets(condition) for condition in (factor.condition, *factor.given)]

    def _doubts(self, names: Iterable[str]) -> list[Branch]:
        """The branches that give NULL where Python may read one of these columns otherwise."""
        doubts = [doubt for name in names for doubt in self._columns[name].doubts]
        if self.decision_column is not None:  # an unknown decision gets NULL anyway, but a score needs care
            doubts += self._decisions.doubts_of_type if self.reasons.bands is None else self._decisions.doubts
        return [([doubt], "NULL") for doubt in doubts]

    def _tests(self, decision: Any, conditions: Iterable[Condition]) -> list[str]:
        """The tests that a row meets the conditions and, if its real decision is known, has this one."""
        tests = list(map(self._meets, conditions))
        return tests if self.decision_column is None else [self._has_decision[decision], *tests]

    def _meets(self, condition: Condition) -> str:
        return self._columns[condition.column].meets(condition)

    @cached_property
    def _columns(self) -> dict[str, StoredColumn]:
        schema = self.reasons.schema
        for name in self.reasons.columns:
            self.dialect.check_distinct(name, [reading.name for reading in schema.readings])
        source, columns = Source(None, missing=schema.missing), {}
        for name in self.reasons.columns:
            reading = schema[name]
            usual = MISSING if reading.is_numeric and not reading.is_ranked else ()
            columns[name] = StoredColumn(reading, self.dialect, source.markers(name, usual))
        return columns

    @cached_property
    def _decisions(self) -> StoredColumn:
        """The column of real decisions. With bands, it holds scores or the bands' names."""
        name, schema, bands = str(self.decision_column), self.reasons.schema, self.reasons.bands
        storage = (schema[schema.label].storage if schema.label else None) or Storage(name)
        if name != schema.label:
            storage = replace(storage, name=name)
        if bands is None:
            known = list(map(decision_text, self.reasons.rules.decisions))
            return StoredColumn(Reading(name, "categories", known=known, storage=storage), self.dialect)
        edges = {band: math.inf if edge is None else edge for band, edge in bands.items()}
        if storage.type != "text":  # a name such as "2" then cannot be told from a score
            edges = {band: edge for band, edge in edges.items() if not re.fullmatch(r"[-\d.]+", band)}
        return StoredColumn(
            Reading(name, "ordered", levels=edges, storage=Storage(storage.name)), self.dialect
        )

    @cached_property
    def _has_decision(self) -> dict[Any, str]:
        """For each decision, the test that a row has it."""
        name, bands, conditions = str(self.decision_column), self.reasons.bands, {}
        if bands is None:
            for decision in self.reasons.rules.decisions:
                conditions[decision] = Condition(name, values=(decision_text(decision),))
        else:
            for (band, upper_edge), lower_edge in zip(bands.items(), [None, *bands.values()], strict=False):
                in_band = Condition(name, lower_edge, upper_edge)
                conditions[band] = (
                    in_band if in_band.has_range else Condition(name, missing=True, negated=True)
                )
        return {decision: self._decisions.meets(condition) for decision, condition in conditions.items()}


def _case(branches: Iterable[Branch], subject: str = "", depth: int = 0) -> str:
    """What the first branch whose tests hold gives, or NULL. With a `subject`, a test is a value to equal."""
    lines, otherwise = [], "NULL"
    for tests, result in branches:
        if not tests:
            otherwise = result
            break
        lines.append(f"  WHEN {' AND '.join(tests)} THEN {result}")
    if not lines:
        return otherwise
    return ("\n" + "  " * depth).join([f"CASE {subject}".rstrip(), *lines, f"  ELSE {otherwise}", "END"])
