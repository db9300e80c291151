"""What a factor is called, and which way it may count: the user's `wording`, `directions`, `groups`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ratexp.errors import InputError
from ratexp.rules.conditions import Condition, Value
from ratexp.rules.factors import Factor, twin_note
from ratexp.tables import Reading
from ratexp.tables.text import listing, show_value, tidy

Wording = Mapping[str, Mapping[str, str | Mapping[str, str]]]
Directions = Mapping[Any, Mapping[str, str | Sequence[str]]]
Groups = Mapping[str, Sequence[str]]

_ANY = "any"
_OPPOSITES = {"high": "low", "low": "high"}
_OF_A_RANGE = {"high": "high", "low": "low", "middle": "in a middle range"}
_OF_A_TIME = {"high": "late", "low": "early", "middle": "in a middle period"}
_WORDING_FORM = '{"debt": {"high": {"code": "D1", "words": "Your debts are high"}}}'
_DIRECTIONS_FORM = '{"decline": {"debt": "high", "income": "low"}}'
_GROUPS_FORM = '{"payment history": ["PAY_0", "PAY_3"]}'


@dataclass(frozen=True)
class Phrasing:
    """The user's choices, checked.

    Attributes
    ----------
    wording : mapping
        By column or group, and direction, the factor's own "code" or "words", or both.
    allowed : sequence of mappings
        For each decision, by column, the directions in which it may count. Other columns are free.
    group_of : mapping
        The group of each column that is in one.
    twins : mapping
        For some columns, those that the decisions cannot tell from them.
    """

    wording: Mapping[tuple[str, str], Mapping[str, str]]
    allowed: Sequence[Mapping[str, Sequence[str]]]
    group_of: Mapping[str, str]
    twins: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def checked(
        cls,
        wording: Wording | None,
        directions: Directions | None,
        groups: Groups | None,
        features: Sequence[Reading],
        decisions: Sequence[Any],
    ) -> Phrasing:
        by_name = {reading.name: reading for reading in features}
        group_of = _checked_groups(groups, by_name)
        allowed = _checked_directions(directions, by_name, decisions)
        return cls(_checked_wording(wording, by_name, group_of), allowed, group_of)

    def allows(self, decision: int, condition: Condition) -> bool:
        """Whether the condition may count towards the decision at this place.

        It may not if it would have to name a twin that is never to be cited.
        """
        if any(self.allowed[decision].get(twin) == [] for twin in self._twins_of(condition.column)):
            return False
        allowed = self.allowed[decision].get(condition.column)
        return allowed is None or direction_of(condition) in allowed

    def rises(self, decision: int, column: str) -> bool | None:
        """Whether only the column's high end may count towards the decision, or only its low end."""
        ends = [each for each in self.allowed[decision].get(column, ()) if each in _OF_A_RANGE]
        return ends == ["high"] if ends in (["high"], ["low"]) else None

    def factor(
        self, condition: Condition, points: int, given: tuple[Condition, ...] = (), is_wide: bool = False
    ) -> Factor:
        """The factor with its code and its sentence. A range that `is_wide` reaches past the median."""
        column, direction = condition.column, direction_of(condition)
        group, twins = self.group_of.get(column), self._twins_of(column)
        code, words = f"{column}:{direction}", condition.words()
        if group is not None:
            code, words, direction = group, group, _ANY
        elif condition.has_range and not condition.is_flag:
            names = _OF_A_TIME if condition.scale else _OF_A_RANGE
            words = f"{column} is {names[direction]}"
            if is_wide and direction in _OPPOSITES:
                words = f"{column} is not {names[_OPPOSITES[direction]]}"
        name = group or column
        own = {**self.wording.get((name, _ANY), {}), **self.wording.get((name, direction), {})}
        code = own.get("code", "|".join([code, *twins]))
        words = own.get("words", words) + twin_note(twins)
        return Factor(condition, points, direction, code, words, given, twins, group)

    def _twins_of(self, column: str) -> tuple[str, ...]:
        """The twins of the column, or of any column in its group, that lie outside that group."""
        group = self.group_of.get(column)
        members = {column} | {member for member, own in self.group_of.items() if own == group}
        return tuple(sorted({twin for member in members for twin in self.twins.get(member, ())} - members))


def direction_of(condition: Condition) -> str:
    """ "high", "low" or "middle" for a range, or else the values, as in "rent", "missing" or "not own"."""
    if condition.above is not None and condition.at_most is not None:
        return "middle"
    if condition.has_range:
        return "high" if (condition.above is not None) != condition.negated else "low"
    values = [_plainly(value, dict(condition.spelled)) for value in condition.values]
    listed = " or ".join(values + ["missing"] * condition.missing)
    return f"not {listed}" if condition.negated else listed


def _plainly(value: Value, spelled: Mapping[str, float]) -> str:
    """A category, or a special code as it was written, with no quotation marks."""
    return value if isinstance(value, str) else show_value(value, spelled).strip('"')


def _checked_groups(groups: Any, features: Mapping[str, Reading]) -> dict[str, str]:
    """The group of each column that is in one."""
    if groups is None:
        return {}
    if not isinstance(groups, Mapping) or not all(
        isinstance(name, str) and name.strip() and pd.api.types.is_list_like(columns)
        for name, columns in groups.items()
    ):
        raise InputError(f"groups must give each group's name a list of columns, as in {_GROUPS_FORM}.")
    group_of: dict[str, str] = {}
    for group, columns in groups.items():
        for column in columns:
            name = _checked_column("groups", column, [], features)
            if group_of.setdefault(name, group) != group:
                raise InputError(
                    f"groups puts {listing([name])} in {listing([group_of[name], group])}. Choose one."
                )
        if group in features and group_of.get(group) != group:
            raise InputError(f"The group {listing([group])} has the name of a column outside it. Rename it.")
    return group_of


def _checked_wording(
    wording: Any, features: Mapping[str, Reading], group_of: Mapping[str, str]
) -> dict[tuple[str, str], dict[str, str]]:
    checked = {}
    for column, by_direction in _nested(wording, "wording", _WORDING_FORM).items():
        for direction, own in by_direction.items():
            texts = {"words": own} if isinstance(own, str) else own
            is_right = isinstance(texts, Mapping) and texts and texts.keys() <= {"code", "words"}
            if not is_right or not all(isinstance(text, str) and text for text in texts.values()):
                raise InputError(f"wording has {own!r} for {listing([str(column)])}. Write {_WORDING_FORM}.")
            name = column
            if column not in group_of.values():
                name = _checked_column("wording", column, [] if direction == _ANY else [direction], features)
            group = group_of.get(name, name)
            if group in group_of.values() and (name, direction) != (group, _ANY):
                raise InputError(
                    f"The group {listing([group])} has one wording for all its columns and directions. "
                    f'Write {{"{group}": {{"{_ANY}": "Your sentence"}}}}.'
                )
            checked[name, str(direction)] = dict(texts)
    return checked


def _checked_directions(
    directions: Any, features: Mapping[str, Reading], decisions: Sequence[Any]
) -> list[dict[str, list[str]]]:
    """Of two decisions, what counts towards one counts against the other, unless both are declared."""
    names = list(map(str, decisions))
    allowed: list[dict[str, list[str]]] = [{} for _ in decisions]
    for decision, by_column in _nested(directions, "directions", _DIRECTIONS_FORM).items():
        if decision not in decisions and str(decision) not in names:
            raise InputError(
                f"directions names {listing([str(decision)])}, but the decisions are {listing(names)}. "
                f"Write {_DIRECTIONS_FORM}."
            )
        place = decisions.index(decision) if decision in decisions else names.index(str(decision))
        for column, ways in by_column.items():
            listed = [str(way) for way in (ways if isinstance(ways, list | tuple) else [ways])]
            name = _checked_column("directions", column, listed, features)
            allowed[place][name] = listed
            ends = [way for way in listed if way in _OF_A_RANGE]
            if len(decisions) == 2 and features[name].is_numeric and ends in (["high"], ["low"]):
                allowed[1 - place].setdefault(name, [_OPPOSITES[ends[0]]])
    return allowed


def _nested(option: Any, name: str, form: str) -> Mapping[Any, Mapping[Any, Any]]:
    """An option that must be None or a mapping of mappings."""
    if option is None:
        return {}
    if not isinstance(option, Mapping) or not all(isinstance(each, Mapping) for each in option.values()):
        raise InputError(f"{name} must be a mapping of mappings, as in {form}.")
    return option


def _checked_column(option: str, column: Any, ways: Sequence[Any], features: Mapping[str, Reading]) -> str:
    """The name of a column in which a factor can have each of these directions."""
    if (name := tidy(str(column))) not in features:
        raise InputError(f"{option} names {listing([name])}, but the features are {listing(features)}.")
    reading = features[name]
    own = (
        [*_OF_A_RANGE, *(_plainly(code, reading.words) for code in reading.codes)]
        if reading.is_numeric
        else list(reading.known)
    )
    for way in map(str, ways):
        if not set(way.removeprefix("not ").split(" or ")) <= {*own, "missing"} and way not in own:
            raise InputError(
                f"{option} gives {listing([name])} the direction {listing([way])}. "
                f"Choose among {listing([*own, 'missing'])}."
            )
    return name
