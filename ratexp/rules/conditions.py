"""A rule's conditions on named columns: which rows meet them, and how they read."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ratexp.tables.dates import Scale, show_cut
from ratexp.tables.text import is_word_code, quote, show_value

if TYPE_CHECKING:
    from ratexp.contracts.dataset import Values
    from ratexp.tables.encoding import Column

Value = str | float


@dataclass(frozen=True)
class Condition:
    """Holds for a number in (`above`, `at_most`] that is not in `except_for`, for any of `values`, and for a
    missing cell if `missing`. With `negated`, it holds exactly where that is not so.

    `missing_unseen` says that the column had no missing cell in training, so that "or missing" is printed
    only where one turns up. A flag is a named bit, which is printed as its name alone. `scale` and `spelled`
    say how its numbers are printed: as dates, or as the user's own words.
    """

    column: str
    above: float | None = None
    at_most: float | None = None
    except_for: tuple[float, ...] = ()
    values: tuple[Value, ...] = ()
    missing: bool = False
    negated: bool = False
    missing_unseen: bool = False
    is_flag: bool = False
    scale: Scale = ""
    spelled: tuple[tuple[str, float], ...] = ()

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Condition:
        lists = {name: tuple(stored.get(name, ())) for name in ("except_for", "values")}
        spelled = tuple((text, value) for text, value in stored.get("spelled", ()))
        return cls(**{**stored, **lists, "spelled": spelled})

    def to_json(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        defaults = {field.name: field.default for field in fields(self)}
        return {name: value for name, value in vars(self).items() if value != defaults[name]}

    def worded_as(self, column: Column) -> Condition:
        """The same condition, which prints its numbers as the column's cells were written."""
        printed = {self.above, self.at_most, *self.values}
        spelled = tuple((text, value) for text, value in column.spelled.items() if value in printed)
        return replace(self, scale=column.scale, spelled=spelled)

    def show(self, value: Value) -> str:
        """One of its bounds or values as it is printed."""
        if isinstance(value, str):
            return quote(value)
        is_cut = value in (self.above, self.at_most)
        return (
            show_cut(value, self.scale, dict(self.spelled))
            if is_cut
            else show_value(value, dict(self.spelled))
        )

    @property
    def length(self) -> int:
        """The comparisons that a reader meets. A short list of values is one."""
        return 2 if self.above is not None and self.at_most is not None else 1

    @property
    def has_range(self) -> bool:
        return self.above is not None or self.at_most is not None

    def holds(self, cells: np.ndarray | pd.Categorical) -> np.ndarray:
        """Whether each cell meets the condition. Cells are floats with NaN, or texts with "" for missing."""
        if isinstance(cells, pd.Categorical):
            admitted = [*self.values, ""] if self.missing else list(self.values)
            return cells.categories.isin(admitted)[cells.codes] != self.negated
        holds = np.full(len(cells), self.has_range)
        if self.above is not None:
            holds &= cells > self.above
        if self.at_most is not None:
            holds &= cells <= self.at_most
        for value in self.except_for:
            holds &= cells != value
        for listed in self.values:
            holds |= cells == listed
        if self.missing:
            holds |= np.isnan(cells)
        return holds != self.negated

    def words(self, has_gaps: bool = False) -> str:
        """The condition as it is printed. `has_gaps` says that a row at hand has no value in its column."""
        name = self.column
        if self.is_flag:
            return f"not ({name})" if self.negated else name
        listed = list(map(self.show, self.values))
        if self.missing and (has_gaps or not self.missing_unseen):
            listed.append("missing")
        if self.has_range:
            others = [f"but not {self.show(code)}" for code in self.except_for if not is_word_code(code)]
            others += [f"or {value}" for value in listed]
            return f"({' '.join([self._range_words(), *others])})" if others else self._range_words()
        if len(listed) == 1:
            return f"{name} is not {listed[0]}" if self.negated else f"{name} is {listed[0]}"
        return f"{name} is {'none' if self.negated else 'one'} of ({', '.join(listed)})"

    def _range_words(self) -> str:
        """The range alone, as in `20 < age <= 30` or `2023-01-01 <= applied < 2023-07-01`."""
        over, after, up_to = (">=", "<=", "<") if self.scale else (">", "<", "<=")
        if self.at_most is None:
            return f"{self.column} {over} {self.show(self.above or 0.0)}"
        lower = "" if self.above is None else f"{self.show(self.above)} {after} "
        return f"{lower}{self.column} {up_to} {self.show(self.at_most)}"


def describe(conditions: Sequence[Condition], gaps: Collection[str] = ()) -> str:
    """Conditions in words. `gaps` names the columns in which the rows at hand have missing cells."""
    return "if " + " and ".join(condition.words(condition.column in gaps) for condition in conditions)


def code_of(conditions: Sequence[Condition]) -> str:
    """A name that depends on the conditions alone, and not on their order."""
    spelled = sorted(json.dumps([each.column, each.words(has_gaps=True)]) for each in conditions)
    return "R" + hashlib.sha256("".join(spelled).encode()).hexdigest()[:8].upper()


class Rows:
    """The `values` of `count` rows, by column. It remembers which rows met each condition."""

    def __init__(self, values: Values, count: int) -> None:
        self.values, self.count = values, count
        self._cells: dict[str, np.ndarray | pd.Categorical] = {}
        self._met: dict[Condition, np.ndarray] = {}  # a bit for each row

    def __len__(self) -> int:
        return self.count

    def take(self, rows: np.ndarray) -> Rows:
        """The rows at these positions."""
        return Rows({name: cells[rows] for name, cells in self.values.items()}, len(rows))

    def joined(self, more: Rows) -> Rows:
        """These rows and then `more`, in the columns that `more` has."""
        values = {name: np.concatenate([self.values[name], cells]) for name, cells in more.values.items()}
        return Rows(values, len(self) + len(more))

    def meeting(self, conditions: Sequence[Condition]) -> np.ndarray:
        """Whether each row meets all of the conditions."""
        met = np.full(math.ceil(self.count / 8), 255, np.uint8)
        for condition in conditions:
            if condition not in self._met:
                self._met[condition] = np.packbits(condition.holds(self._column(condition.column)))
            met &= self._met[condition]
        return np.unpackbits(met, count=self.count).view(bool)

    def _column(self, name: str) -> np.ndarray | pd.Categorical:
        """A column's floats, or its texts as a Categorical, in which each different text is compared once."""
        if name not in self._cells:
            cells = self.values[name]
            is_text = cells.dtype.kind != "f"
            self._cells[name] = pd.Categorical.from_codes(*pd.factorize(cells)) if is_text else cells
        return self._cells[name]


class FirstMet:
    """Finds for each row, with one look into a table, the least of the `places` whose conditions it meets.

    A row that meets none gets `beyond`. The table has an axis for each column that is tested, and along it
    an item for each kind of cell.
    """

    def __init__(self, places: dict[int, Sequence[Condition]], beyond: int) -> None:
        by_column: dict[str, list[Condition]] = {}
        for conditions in places.values():
            for condition in conditions:
                by_column.setdefault(condition.column, []).append(condition)
        self._kinds = {name: _CellKinds(conditions) for name, conditions in by_column.items()}
        self._table = np.full([len(kinds.examples) for kinds in self._kinds.values()], beyond, np.int32)
        for place in sorted(places, reverse=True):
            meets = {name: np.ones(len(kinds.examples), bool) for name, kinds in self._kinds.items()}
            for condition in places[place]:
                meets[condition.column] &= condition.holds(self._kinds[condition.column].examples)
            self._table[np.ix_(*meets.values())] = place

    def of(self, rows: Rows, positions: np.ndarray) -> np.ndarray:
        """The place for each of the rows at these positions."""
        return self._table[
            tuple(kinds.of(rows.values[name][positions]) for name, kinds in self._kinds.items())
        ]


class _CellKinds:
    """Sorts one column's cells into kinds that some conditions cannot tell apart. Each has one of `examples`.

    The first kinds lie between their limits. Each value that they name follows, and the missing cell.
    """

    def __init__(self, conditions: Sequence[Condition]) -> None:
        named = list(
            dict.fromkeys(value for each in conditions for value in (*each.values, *each.except_for))
        )
        limits = {limit for each in conditions for limit in (each.above, each.at_most) if limit is not None}
        self._limits = np.array(sorted(limits), float)
        self._named = named
        self.examples: np.ndarray | pd.Categorical
        if any(isinstance(value, str) for value in named):
            self.examples = pd.Categorical(["\n", *named, ""])  # no category holds a line break
            return
        between = np.append(self._limits, np.finfo(float).max)
        between = np.where(np.isin(between, named), np.nextafter(between, -np.inf), between)
        self.examples = np.array([*between, *named, np.nan])

    def of(self, cells: np.ndarray) -> np.ndarray:
        """Each cell's kind. Cells are floats with NaN, or texts with "" for missing."""
        if cells.dtype.kind != "f":
            places, texts = pd.factorize(cells)
            kinds = {text: kind for kind, text in enumerate([*self._named, ""], start=1)}
            return np.array([kinds.get(text, 0) for text in texts], int)[places]
        found = self._limits.searchsorted(cells)
        for kind, value in enumerate(self._named, start=len(self._limits) + 1):
            found[cells == value] = kind
        found[np.isnan(cells)] = len(self.examples) - 1
        return found
