"""A rule's conditions on named columns: which rows meet them, and how they read."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from ratexp.tables.text import quote, show_number

Value = str | float
Values = Mapping[str, Any]  # by name: floats with NaN for a missing cell, or texts with ""


@dataclass(frozen=True)
class Condition:
    """Holds for a number in (`above`, `at_most`] that is not in `except_for`, for any of `values`, and for a
    missing cell if `missing`. With `negated`, it holds exactly where that is not so.

    `missing_unseen` says that the column had no missing cell in training, so that "or missing" is printed
    only where one turns up. A flag is a named bit, which is printed as its name alone.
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

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Condition:
        lists = {name: tuple(stored.get(name, ())) for name in ("except_for", "values")}
        return cls(**{**stored, **lists})

    def to_json(self) -> dict[str, Any]:
        """Only the fields that say something."""
        own = ((field, getattr(self, field.name)) for field in fields(self))
        return {field.name: value for field, value in own if value != field.default}

    @property
    def length(self) -> int:
        """The comparisons that a reader meets. A short list of values is one."""
        return 2 if self.above is not None and self.at_most is not None else 1

    @property
    def has_range(self) -> bool:
        return self.above is not None or self.at_most is not None

    def holds(self, cells: np.ndarray | pd.Categorical) -> np.ndarray:
        if isinstance(cells, pd.Categorical):
            return cells.categories.isin([*self.values, *[""] * self.missing])[cells.codes] != self.negated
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
        """`has_gaps` says that some of the rows to be explained have no value in this column."""
        name = self.column
        if self.is_flag:
            return f"not ({name})" if self.negated else name
        listed = [quote(value) if isinstance(value, str) else show_number(value) for value in self.values]
        listed += ["missing"] * (self.missing and (has_gaps or not self.missing_unseen))
        if not self.has_range:
            if self.negated and len(listed) > 1:
                return f"{name} is none of ({', '.join(listed)})"
            if len(listed) > 1:
                return f"{name} is one of ({', '.join(listed)})"
            return f"{name} is {'not ' * self.negated}{listed[0]}"
        if self.at_most is None:
            words = f"{name} > {show_number(self.above or 0)}"
        else:
            low = "" if self.above is None else f"{show_number(self.above)} < "
            words = f"{low}{name} <= {show_number(self.at_most)}"
        others = [*(f"but not {show_number(code)}" for code in self.except_for), *(f"or {v}" for v in listed)]
        return f"({' '.join([words, *others])})" if others else words


def describe(conditions: Sequence[Condition], gaps: Collection[str] = ()) -> str:
    """Conditions in words. `gaps` names the columns in which the rows at hand have missing cells."""
    return "if " + " and ".join(condition.words(condition.column in gaps) for condition in conditions)


def code_of(conditions: Sequence[Condition]) -> str:
    """A name that depends on the conditions alone, and not on their order."""
    spelled = sorted(json.dumps([each.column, each.words(has_gaps=True)]) for each in conditions)
    return "R" + hashlib.sha256("".join(spelled).encode()).hexdigest()[:8].upper()


class Rows:
    """Some rows' values, which tells the rows that meet conditions. Each condition is applied once."""

    def __init__(self, values: Values, count: int) -> None:
        self.values, self.count = values, count
        self._cells: dict[str, np.ndarray | pd.Categorical] = {}
        self._met: dict[Condition, np.ndarray] = {}

    def __len__(self) -> int:
        return self.count

    def take(self, rows: np.ndarray) -> Rows:
        return Rows({name: cells[rows] for name, cells in self.values.items()}, len(rows))

    def meeting(self, conditions: Sequence[Condition]) -> np.ndarray:
        met = np.full(-(-self.count // 8), 255, np.uint8)
        for condition in conditions:
            if condition not in self._met:
                self._met[condition] = np.packbits(condition.holds(self._column(condition.column)))
            met &= self._met[condition]
        return np.unpackbits(met, count=self.count).view(bool)

    def _column(self, name: str) -> np.ndarray | pd.Categorical:
        if name not in self._cells:
            cells = self.values[name]
            is_text = cells.dtype.kind != "f"
            self._cells[name] = pd.Categorical.from_codes(*pd.factorize(cells)) if is_text else cells
        return self._cells[name]
