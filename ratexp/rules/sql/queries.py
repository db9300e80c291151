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
from ratexp.rules.factors import MOST_FACTORS, Card, Factor, Factors
from ratexp.rules.reasons import Reasons
from ratexp.rules.sql.columns import StoredColumn
from ratexp.rules.sql.dialects import Dialect
from ratexp.tables.schema import Reading
from ratexp.tables.source import Source
from ratexp.tables.storage import Storage
from ratexp.tables.text import MISSING, near_twins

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

    Each factor's entry is its place in its card, which sorts it, and then a number that it carries.
    """

    place_width: int
    number_width: int

    @classmethod
    def wide_enough(cls, places: int, greatest_number: int) -> _Ranking:
        return cls(len(str(places)), len(str(greatest_number)))

    def entry(self, place: int, number: int) -> str:
        return f"'{place:0{self.place_width}}{number:0{self.number_width}}'"

    @property
    def no_entry(self) -> str:
        """It sorts last, and carries 0."""
        return self.entry(10**self.place_width - 1, 0)

    def number_at(self, ranked: str, rank: int) -> str:
        """The digits that the factor of this rank, from 1, carries in the sorted entries."""
        end = rank * (self.place_width + self.number_width)
        return f"SUBSTR({ranked}, {end - self.number_width + 1}, {self.number_width})"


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
        return _case(branches)

    def rule_query(self, table: str) -> str:
        rules = self.reasons.rules
        code, words = self.first_rule(rules.codes), self.first_rule(rules.reasons())
        return f"SELECT *,\n{code} AS reason_code,\n{words} AS reason_words\nFROM {table}"

    def first_code(self, factors: Factors) -> str:
        """The code of the row's first factor."""
        given = []
        for card in factors.cards:
            branches = [(self._cites(each), self.dialect.text(each.code)) for each in card.factors]
            given.append(_case(branches, depth=1))
        return self._by_card(factors, given)

    def factor_query(self, factors: Factors, table: str) -> str:
        """A query that ranks a row's factors once, and then gives each rank its code and words."""
        printed = list(dict.fromkeys((each.code, each.words) for each in factors.every_factor))
        numbers = {each: number for number, each in enumerate(printed, start=1)}
        ranking = _Ranking.wide_enough(len(factors.every_factor), len(printed))
        given = [
            self._ranked(card, ranking, [numbers[each.code, each.words] for each in card.factors])
            for card in factors.cards
        ]
        # It comes first: of two columns with one name, as in an earlier result, some engines take the first.
        citing = f"SELECT {self._by_card(factors, given)} AS {_RANKED},\n_rows.*\nFROM {table} AS _rows"
        columns = ["*"]
        for rank in _RANKS:
            number = self.dialect.cast(ranking.number_at(_RANKED, rank), "int")
            for part, name in enumerate(("code", "words")):
                branches = [([str(numbers[each])], self.dialect.text(each[part])) for each in printed]
                columns.append(f"{_case(branches, subject=number)} AS reason_{name}_{rank}")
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
            branches.append((self._tests(card.decision, card.when), own))
        return _case(branches)

    def _strength(self, card: Card) -> str:
        """The sum of the points of the factors that the card cites for the row."""
        points = [factor.points for factor in card.factors]
        ranking = _Ranking.wide_enough(len(points), max(points))
        ranked = self._ranked(card, ranking, points)
        return " + ".join(self.dialect.cast(ranking.number_at(ranked, rank), "int") for rank in _RANKS)

    def _ranked(self, card: Card, ranking: _Ranking, numbers: Sequence[int]) -> str:
        """The row's factors as `ranking` writes them, each with its item of `numbers`.

        As in `Card.cite`, each column offers the first of its factors that the row meets.
        """
        by_column: dict[str, list[Branch]] = {}
        for place, (factor, number) in enumerate(zip(card.factors, numbers, strict=True)):
            branch = (self._cites(factor), ranking.entry(place, number))
            by_column.setdefault(factor.condition.column, []).append(branch)
        offers = [_case([*branches, ((), ranking.no_entry)], depth=1) for branches in by_column.values()]
        offers += [ranking.no_entry] * (MOST_FACTORS - len(offers))
        return self.dialect.sorted_and_joined(offers)

    def _cites(self, factor: Factor) -> list[str]:
        return [self._meets(condition) for condition in (factor.condition, *factor.given)]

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
        source = Source(None, missing=schema.missing)
        return {
            name: StoredColumn(schema[name], self.dialect, source.markers(name, usual=MISSING))
            for name in self.reasons.columns
        }

    @cached_property
    def _has_decision(self) -> dict[Any, str]:
        """For each decision, the test that a row has it."""
        name, schema, bands = str(self.decision_column), self.reasons.schema, self.reasons.bands
        names = {decision: decision_text(decision) for decision in self.reasons.rules.decisions}
        storage = schema[schema.label].storage if schema.label else None
        storage = storage or Storage(name, has_twins=bool(near_twins(names.values())))
        if name != schema.label:
            storage = replace(storage, name=name)
        if bands is not None:
            return _in_bands(bands, storage, self.dialect)
        column = StoredColumn(Reading(name, "categories", storage=storage), self.dialect)
        return {decision: column.meets(Condition(name, values=(text,))) for decision, text in names.items()}


def _in_bands(bands: Mapping[str, float | None], storage: Storage, dialect: Dialect) -> dict[Any, str]:
    """For each band, the test that the column holds a score in it, or its name."""
    edges = {band: math.inf if edge is None else edge for band, edge in bands.items()}
    if storage.type != "text":  # a name such as "2" then cannot be told from a score
        edges = {band: edge for band, edge in edges.items() if not re.fullmatch(r"[-\d.]+", band)}
    scores = Storage(storage.name, has_twins=bool(near_twins(edges)))
    column = StoredColumn(Reading(storage.name, "ordered", levels=edges, storage=scores), dialect)
    tests, lower_edge = {}, None
    for band, upper_edge in bands.items():
        in_band = Condition(storage.name, lower_edge, upper_edge)
        tests[band] = column.meets(
            in_band if in_band.has_range else replace(in_band, missing=True, negated=True)
        )
        lower_edge = upper_edge
    return tests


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
