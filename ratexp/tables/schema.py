"""The record of how a training table was read, and the reading of new rows by it."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ratexp.tables.new_rows import (
    fingerprint,
    matched_labels,
    read_categories,
    read_floats,
    values_as_they_are,
)
from ratexp.tables.source import DateOrder, Mark, Markers, Source
from ratexp.tables.storage import Storage
from ratexp.tables.table import Table, read_frame
from ratexp.tables.text import gist, listing
from ratexp.tables.values import proven_marks

Kind = Literal[
    "numbers",
    "ordered",
    "dates",
    "times",
    "categories",
    "label",
    "identifier",
    "date",
    "binary",
    "constant",
    "ignored",
]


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
        """The range of these numbers, rounded outwards to give no row away. None if there are none."""
        if not len(amounts):
            return None
        low, high = float(amounts.min()), float(amounts.max())
        decimals = 1 - math.floor(math.log10(high / 2 - low / 2 or abs(high) or 1))
        step = 10.0 ** min(-decimals, 300) or 1.0
        ends = math.floor(low / step) * step, math.ceil(high / step) * step
        return cls(round(ends[0], decimals), round(ends[1], decimals), 2 / len(amounts))


@dataclass(frozen=True)
class Reading:
    """What one column of a training table was taken for.

    Parameters
    ----------
    name : str
    kind : str
        For a feature "numbers", "ordered", "dates", "times" or "categories". Else "label", or why it was left
        out: "identifier", "binary", "constant", "ignored" or, in stored runs, "date".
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
        Short codes that differ from a known one only in case, and must not be taken for it.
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
    words : mapping
        The words among its numbers or dates, such as "exempt", each with its code. These are among `codes`.
    levels : mapping
        The value of each text in an ordered column, rising. A plain number among bands is its own value.
    is_ranked : bool
        Whether it was an ordered Categorical, and so takes nothing but its levels.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year, if its dates needed one.
    unnamed : str
        A short fingerprint of each common category that is not in `known`, to tell those from new ones.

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
    words: Mapping[str, float] = field(default_factory=dict)
    levels: Mapping[str, float] = field(default_factory=dict)
    is_ranked: bool = False
    date_order: DateOrder | None = None
    unnamed: str = ""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Reading:
        storage = Storage(**stored["storage"]) if stored.get("storage") else None
        usual = UsualRange(*stored["usual"]) if stored.get("usual") else None
        return cls(**{**stored, "storage": storage, "usual": usual})

    @property
    def is_numeric(self) -> bool:
        """Whether its values are floats, as those of every feature but categories are."""
        return self.kind in ("numbers", "ordered", "dates", "times")

    def for_printing(self, printed: Collection[str]) -> Reading:
        """The reading of a column of categories, with no trace of the texts that are not `printed`."""
        gists = set(map(gist, printed))
        others = {*self.known, *self.twins} - set(printed)
        twins = sorted(text for text in others if gist(text) in gists)
        unnamed = " ".join(sorted({*map(fingerprint, others), *self.unnamed.split()}))
        return replace(self, known=sorted(printed), twins=twins, unnamed=unnamed)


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
                decimal=reading.decimal or (usual if reading.kind in ("numbers", "ordered") else None),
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
        return [reading for reading in self.readings if reading.is_numeric or reading.kind == "categories"]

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
        from ratexp.tables.formats import read_table  # it needs Arrow, and DataFrames do not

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
        if absent := [name for name in names if self._find(table, name) is None]:
            raise table.source.error(
                f"the rules need the columns {listing(absent)}. It has {listing(table.names)}."
            )

        is_resaved = cache(partial(self._is_resaved, table))

        def read(name: str) -> np.ndarray:
            reading, own = self[name], str(self._find(table, name))
            if reading.is_numeric:
                values = read_floats(table, own, reading, is_resaved)
            else:
                values = read_categories(table, own, reading)
            gaps = is_missing(values)
            if gaps.any() and not reading.may_be_missing:
                table.source.warn(
                    f"{listing([own])} is missing in {gaps.sum():,} of the rows, first on "
                    f"{table.source.line_word} {table.lines[gaps][0]}, but never was in training. "
                    "Treat their reasons with care."
                )
            return values

        return table.for_each(names, read)

    def read_frame(self, frame: pd.DataFrame, names: Sequence[str]) -> dict[str, np.ndarray]:
        """As `read`, for a DataFrame. Columns that hold values as they are skip the slower reader."""
        values = {}
        if self.missing is None and frame.columns.is_unique:
            as_they_are = {
                name: values_as_they_are(frame[name], self[name]) for name in names if name in frame
            }
            values = {name: cells for name, cells in as_they_are.items() if cells is not None}
        if rest := [name for name in names if name not in values]:
            is_exact = bool(values) and all(name in frame for name in rest)
            values |= self.read(self.open(frame[rest] if is_exact else frame, rest), rest)
        return values

    def read_labels(self, table: Table, known: Collection[str]) -> np.ndarray | None:
        """New rows' decisions as `match_labels` gives them, or None if the table lacks their column."""
        name = None if self.label is None else self._find(table, self.label)
        return None if name is None else matched_labels(table, name, known)

    def read_identifiers(self, table: Table) -> pd.DataFrame:
        """The identifiers that new rows have, as they were written."""
        found = filter(None, (self._find(table, name) for name in self.identifiers))
        return pd.DataFrame({name: _identifiers(table, name) for name in found}, table.lines)

    def _find(self, table: Table, name: str) -> str | None:
        """A training column's name in new rows. It is never that of another training column."""
        return table.find(name, others=self._by_name)

    def _is_resaved(self, table: Table) -> bool:
        """Whether some column proves that these rows have another decimal mark than training had."""
        proven = proven_marks(table)
        marks = {self._find(table, each.name): each.decimal for each in self.readings if each.decimal}
        return any(name in proven and proven[name] != mark for name, mark in marks.items())


def _identifiers(table: Table, name: str) -> pd.Series | np.ndarray:
    """Whole numbers as they are, and anything else as text."""
    cells = table.written[name]
    return cells if cells.dtype.kind in "iu" else table.distinct(name).rows
