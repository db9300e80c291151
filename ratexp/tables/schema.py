"""The record of how a training table was read, and the reading of new rows by it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ratexp.tables.formats import read_table
from ratexp.tables.frames import read_frame
from ratexp.tables.labels import matched_labels
from ratexp.tables.numbers import TOP_ROWS, Numerals, is_currency, proven_mark, read_numbers
from ratexp.tables.source import Mark, Markers, Source
from ratexp.tables.storage import Storage
from ratexp.tables.table import Table
from ratexp.tables.text import listing, matches, respell

Kind = Literal["numbers", "categories", "label", "identifier", "date", "binary", "constant", "ignored"]


def is_missing(values: np.ndarray) -> np.ndarray:
    """Which of a feature's values are missing: NaN among floats, and "" among texts."""
    return np.isnan(values) if values.dtype.kind == "f" else values == ""


class UsualRange(NamedTuple):
    """Where a column's numbers lay in training. `outside` is the share of new rows to expect beyond."""

    low: float
    high: float
    outside: float

    @classmethod
    def of(cls, amounts: np.ndarray) -> UsualRange | None:
        """From the least to the greatest of these numbers, or None if there are none."""
        if not len(amounts):
            return None
        return cls(float(amounts.min()), float(amounts.max()), 2 / len(amounts))


@dataclass(frozen=True)
class Reading:
    """What one column of a training table was taken for.

    Parameters
    ----------
    name : str
    kind : str
        "numbers" or "categories" for a feature, "label", or why it was left out: "identifier", "date",
        "binary", "constant" or "ignored".
    decimal : {"point", "comma"}, optional
        The decimal mark of its numbers.
    unit : str
        What its numbers were written with, such as "$" or "%". The values are as written: 5% is 5.
    codes : sequence of float
        Numbers that are no amounts. Each is a category of its own.
    unseen_codes : sequence of float
        Codes that were named, and that training never saw. In new rows they count as missing.
    known : sequence of str
        The categories that have a meaning.
    twins : sequence of str
        Rarer categories that differ from another only in case, and must not be taken for it.
    may_be_missing : bool
        Whether training had missing cells.
    is_identifier : bool
        Whether it is copied beside a row's reason.
    notices : sequence of str
        What the user was told about it.
    storage : Storage, optional
        How its cells were written, for SQL.
    usual : UsualRange, optional
        Where its numbers lay, for telling when new rows have drifted.

    Examples
    --------
    >>> Reading("months since late", "numbers", codes=[-7.0]).is_numeric
    True
    """

    name: str
    kind: Kind
    decimal: Mark | None = None
    unit: str = ""
    codes: Sequence[float] = ()
    unseen_codes: Sequence[float] = ()
    known: Sequence[str] = ()
    twins: Sequence[str] = ()
    may_be_missing: bool = False
    is_identifier: bool = False
    notices: Sequence[str] = ()
    storage: Storage | None = None
    usual: UsualRange | None = None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Reading:
        storage = Storage(**stored["storage"]) if stored.get("storage") else None
        usual = UsualRange(*stored["usual"]) if stored.get("usual") else None
        return cls(**{**stored, "storage": storage, "usual": usual})

    @property
    def is_numeric(self) -> bool:
        return self.kind == "numbers"


@dataclass(frozen=True)
class Schema:
    """How a training table was read. `infer_schema` makes one, and it reads new rows alike.

    Parameters
    ----------
    readings : sequence of Reading
        One for each column, in the file's order. `schema[name]` looks one up.
    sheet, encoding, missing
        As in `Source`.
    has_header : bool
        False if the file had no row of names.

    Examples
    --------
    >>> from ratexp.tables import Source, infer_schema, read_frame
    >>> training = read_frame(pd.DataFrame({"pay": ["84.361", "7.250"]}), Source(None, decimal="comma"))
    >>> schema = Schema.from_json(infer_schema(training)[0].to_json())
    >>> schema.read(schema.open(pd.DataFrame({"PAY": ["95.000"]})))
    {'pay': array([95000.])}
    """

    readings: Sequence[Reading]
    sheet: str | None = None
    encoding: str | None = None
    missing: Markers | None = None
    has_header: bool = True

    @classmethod
    def of(cls, table: Table, readings: Sequence[Reading]) -> Schema:
        """The record of a training table. A column of whole numbers gets the mark of the others."""
        source = table.source
        marks = {reading.decimal for reading in readings} - {None}
        usual = source.decimal or (marks.pop() if len(marks) == 1 else None)
        readings = [
            replace(
                reading,
                decimal=reading.decimal or (usual if reading.is_numeric else None),
                notices=tuple(table.notices.get(reading.name, ())),
            )
            for reading in readings
        ]
        missing: Markers | None = None
        if isinstance(source.missing, Mapping):
            missing = {str(name): source.markers(str(name)) for name in source.missing}
        elif source.missing is not None:
            missing = source.markers("")
        return cls(readings, source.sheet, source.encoding, missing, table.has_header)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Schema:
        return cls(**{**stored, "readings": [Reading.from_json(reading) for reading in stored["readings"]]})

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __getitem__(self, name: str) -> Reading:
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Reading]:
        return {reading.name: reading for reading in self.readings}

    @property
    def features(self) -> list[Reading]:
        return [reading for reading in self.readings if reading.kind in ("numbers", "categories")]

    @property
    def label(self) -> str | None:
        return next((reading.name for reading in self.readings if reading.kind == "label"), None)

    @property
    def identifiers(self) -> list[str]:
        return [reading.name for reading in self.readings if reading.is_identifier]

    def open(self, rows: Source | pd.DataFrame, names: Collection[str] | None = None) -> Table:
        """New rows as a table. Options that the Source leaves open are those of training.

        `names` are the columns that will be needed, by default the features. Of a DataFrame, only these
        are taken. A file gives all of its columns.
        """
        names = [reading.name for reading in self.features] if names is None else list(names)
        if isinstance(rows, pd.DataFrame):
            return read_frame(rows, Source(None, missing=self.missing), only=names)
        header = rows.header
        if not self.has_header and not header:
            header = list(self._by_name)
        source = replace(
            rows,
            encoding=rows.encoding or self.encoding,
            header=True if header is None else header,
            missing=self.missing if rows.missing is None else rows.missing,
            usual_sheet=self.sheet,
        )
        return read_table(source, names)

    def read(self, table: Table, names: Iterable[str] | None = None) -> dict[str, np.ndarray]:
        """The named features of new rows, by default all: floats with NaN, or texts with "", by name.

        One error names all the columns that are absent, or else all that cannot be read. A category or a
        missing cell that training did not know gets a warning.
        """
        names = [reading.name for reading in self.features] if names is None else list(names)
        if absent := [name for name in names if table.find(name) is None]:
            raise table.source.error(
                f"the rules need the columns {listing(absent)}. It has {listing(table.names)}."
            )
        is_resaved = cache(partial(self._is_resaved, table))

        def read(name: str) -> np.ndarray:
            reading, own = self[name], table.require(name)
            if not reading.is_numeric:
                values, gaps = _read_categories(table, own, reading)
            else:
                values = _read_numbers(table, own, reading, is_resaved)
                gaps = np.isnan(values)
            if gaps.any() and not reading.may_be_missing:
                table.source.warn(
                    f"{listing([own])} is missing in {gaps.sum():,} of the rows, first on "
                    f"{table.source.line_word} {table.cells.index[gaps][0]}, but never was in training. "
                    "Treat their reasons with care."
                )
            return values

        return table.for_each(names, read)

    def read_labels(self, table: Table, known: Collection[str]) -> np.ndarray | None:
        """New rows' decisions as `match_labels` gives them, or None if the table lacks their column."""
        name = None if self.label is None else table.find(self.label)
        return None if name is None else matched_labels(table, name, known)

    def read_identifiers(self, table: Table) -> pd.DataFrame:
        """The identifiers that new rows have, as they were written."""
        found = table.cells[list(filter(None, map(table.find, self.identifiers)))]
        return found.apply(lambda cells: table.texts(cells.name) if cells.dtype.kind == "f" else cells)

    def _is_resaved(self, table: Table) -> bool:
        """Whether some column proves that these rows have another decimal mark than training had."""
        top = table.take(slice(TOP_ROWS))
        marks = {top.find(reading.name): reading.decimal for reading in self.readings if reading.decimal}
        return any(name and proven_mark(top, name) not in (None, mark) for name, mark in marks.items())


def _read_categories(table: Table, name: str, reading: Reading) -> tuple[np.ndarray, np.ndarray]:
    """Each row's category in training's spelling, and whether it is missing."""
    cells = table.categories(name)
    spelled = np.array(respell(cells.texts.to_pylist(), [*reading.known, *reading.twins]), dtype=object)
    if (unknown := cells.filled & ~pd.Index(spelled).isin(reading.known)).any():
        table.source.warn(
            f"in {listing([name])}, {listing(spelled[unknown], 5)} did not occur often enough in training to "
            f"have a meaning, and count as none of {listing(reading.known, 5)}."
        )
    return spelled[cells.places], ~cells.filled[cells.places]


def _read_numbers(table: Table, name: str, reading: Reading, is_resaved: Callable[[], bool]) -> np.ndarray:
    """Numbers in training's unit. Where they fit both decimal marks, they have training's."""
    if table.stores_numbers(name):
        numbers = read_numbers(table, name)
    else:
        numerals = Numerals(table, name)
        cells = numerals.cells
        is_true, is_false = matches(cells.texts, "(?i)true"), matches(cells.texts, "(?i)false")
        if (is_true | is_false | ~cells.filled).all():
            return np.where(cells.filled, is_true, np.nan)[cells.places]
        numbers = numerals.read(None if numerals.is_ambiguous and is_resaved() else reading.decimal)
    # A sum of money is often saved without its sign. But 0.6 may be 60% as well as 0.6%.
    is_alike = numbers.unit == reading.unit or (not numbers.unit and is_currency(reading.unit))
    if not is_alike and np.nan_to_num(numbers.values).any():
        here, there = (
            f"the unit {listing([unit])}" if unit else "no unit" for unit in (numbers.unit, reading.unit)
        )
        raise table.source.error(
            f"{listing([name])} has {here}, but had {there} in training. Write it as it was written there."
        )
    return np.where(np.isin(numbers.values, reading.unseen_codes), np.nan, numbers.values)
