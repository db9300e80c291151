"""The record of how a training table was read, and the reading of new rows and their decisions by it."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ratexp.tables.amounts import are_in_order, is_currency, read_band
from ratexp.tables.dates import Dates
from ratexp.tables.source import DateOrder, Mark, Markers, Source
from ratexp.tables.storage import Storage
from ratexp.tables.table import Table, read_frame
from ratexp.tables.text import gist, in_ascii_digits, listing, respell
from ratexp.tables.values import (
    TextColumn,
    proven_marks,
    read_numbers,
    stored_seconds,
    stored_unit,
    without_markers,
)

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
_FEW_ROWS = 100
_IN_TRAINING = {"numbers": "numbers in one decimal mark and unit", "ordered": "other ordered values"}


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
        kept = {key: value for key, value in (stored.get("storage") or {}).items() if key != "lost_in_csv"}
        storage = Storage(**kept) if kept else None  # format 2 has that key, which nothing needs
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


def values_as_they_are(cells: pd.Series, reading: Reading) -> np.ndarray | None:
    """The cells if reading would neither change them nor warn of them, and else None."""
    if reading.kind == "categories" and len(cells) <= _FEW_ROWS and cells.dtype.kind == "O":
        texts = cells.tolist()
        is_known = all(isinstance(text, str) and text in reading.known for text in texts)
        return np.array(texts, object) if is_known else None
    is_plain = reading.kind == "numbers" and not reading.unit and not reading.unseen_codes
    if not is_plain or cells.dtype not in (np.float64, np.int64):
        return None
    values = np.asarray(cells.array, float)
    return values if reading.may_be_missing or not np.isnan(values).any() else None


def read_categories(table: Table, name: str, reading: Reading) -> np.ndarray:
    """Each row's category in training's spelling. A warning tells of those that training hardly had."""
    cells, known, unnamed = table.categories(name), {"", *reading.known}, set(reading.unnamed.split())
    spelled = respell(cells.texts, [*reading.known, *reading.twins])
    is_new = np.array([text not in known and fingerprint(text) not in unnamed for text in spelled])
    if is_new.any():
        table.source.warn(
            f"in {cells.counts[is_new].sum():,} of the rows, first on {table.source.line_word} "
            f"{table.lines[cells.first_row(is_new)]}, {listing([name])} has a category that did not occur "
            "often enough in training to have a meaning. It counts as none of those that the rules name."
        )
    return np.array(spelled, dtype=object)[cells.places]


def fingerprint(category: str) -> str:
    """Two hexadecimal digits: they show that most new categories are new, and fit many names each."""
    return f"{zlib.crc32(gist(category).encode()) & 0xFF:02x}"


def read_floats(table: Table, name: str, reading: Reading, is_resaved: Callable[[], bool]) -> np.ndarray:
    """Each row's value in a column of any kind but categories. A cell that has none is an error.

    `is_resaved` tells whether the table has another decimal mark than training had.
    """
    if reading.kind == "dates" and table.written[name].dtype.kind == "M":
        return stored_seconds(table.written[name])
    if reading.kind == "numbers" and table.stores_numbers(name):
        values, unit = read_numbers(table, name)
        _check_unit(table, name, reading, unit, values)
    else:
        # The levels of an ordered Categorical are categories, so one of them may be "NA".
        column = (
            TextColumn(table, name, table.categories(name))
            if reading.is_ranked
            else TextColumn.of(table, name)
        )
        values = _plain_values(column, reading, is_resaved)
        others = column.cells.filled & np.isnan(values)
        values[others] = _named_values(column.cells.chosen(others), reading)
        if (odd := others & np.isnan(values)).any():
            expected = _IN_TRAINING.get(reading.kind, reading.kind)
            raise column.error_at_each(odd, f"does not fit: in training it had {expected}. Correct the cell.")
        values = without_markers(table, name, values)[column.cells.places]
    return np.where(np.isin(values, reading.unseen_codes), np.nan, values)


def _plain_values(column: TextColumn, reading: Reading, is_resaved: Callable[[], bool]) -> np.ndarray:
    """Each different text's amount or instant, or NaN. Where two readings fit, training's is taken."""
    table, nothing = column.table, np.full(len(column.cells.texts), np.nan)
    if reading.is_ranked:
        return nothing
    if reading.kind in ("dates", "times"):
        dates = Dates(column.cells.texts)
        is_same_kind = dates.are_times == (reading.kind == "times")
        return dates.seconds[column.date_order(dates, reading.date_order)] if is_same_kind else nothing
    amounts = column.amounts(reading.unit)
    fits_both_marks = len(amounts.marks) > 1 and amounts.with_mark.any()
    usual = None if fits_both_marks and is_resaved() else reading.decimal
    values = amounts.values(column.mark(amounts, usual) or "point")
    _check_unit(table, column.name, reading, amounts.unit or stored_unit(table, column.name), values)
    return values


def _named_values(texts: list[str], reading: Reading) -> np.ndarray:
    """The values of training's words and levels, of True and False, and of bands that fit. Else NaN."""
    truths = {"True": 1.0, "False": 0.0} if reading.kind == "numbers" else {}
    named: Mapping[str, float] = {**truths, **reading.levels, **reading.words}
    values = np.array([named.get(text, np.nan) for text in respell(texts, named)], float)
    if reading.kind == "ordered" and not reading.is_ranked:
        known = [read_band(text, reading.decimal) for text in in_ascii_digits(list(reading.levels))]
        for place in np.flatnonzero(np.isnan(values)):
            band = read_band(in_ascii_digits([texts[place]])[0], reading.decimal)
            if band and are_in_order(filter(None, [*known, band]), np.empty(0), reading.unit):
                values[place] = band.position
    return values


def _check_unit(table: Table, name: str, reading: Reading, unit: str, values: np.ndarray) -> None:
    """Refuse amounts in another unit. Money is often saved without its sign, but 0.6 may be 60% or 0.6%."""
    is_of_the_bands = not reading.unit and any(unit.lower() in band.lower() for band in reading.levels)
    is_alike = unit == reading.unit or (not unit and is_currency(reading.unit))
    if not (is_of_the_bands or is_alike) and (np.isfinite(values) & (values != 0)).any():
        here, there = (f"the unit {listing([each])}" if each else "no unit" for each in (unit, reading.unit))
        raise table.source.error(
            f"{listing([name])} has {here}, but had {there} in training. Write it as it was written there."
        )


def match_labels(decisions: ArrayLike, known: Collection[str]) -> np.ndarray:
    """Spell decisions as the known labels.

    An exact spelling wins. Otherwise case and spacing do not count, and True and False match 1 and 0.

    Parameters
    ----------
    decisions : array_like
    known : collection of str

    Returns
    -------
    ndarray of str
        With "" for a missing decision. An unknown one stays as it is, and is named in a RatexpWarning.

    Examples
    --------
    >>> match_labels([1, 0, None], ["False", "True"]).tolist()
    ['True', 'False', '']
    """
    return matched_labels(read_frame(pd.DataFrame({"decision": pd.Series(decisions)})), "decision", known)


def matched_labels(table: Table, name: str, known: Collection[str]) -> np.ndarray:
    """A table's column as `match_labels` gives it. A known label is never a marker of a missing cell."""
    known = list(map(str, known))
    markers = set(table.source.markers(name)) - {label.lower() for label in known}
    cells = table.categories(name, sorted(markers))
    spelled = np.array(respell(cells.texts, known), dtype=object)
    if (unknown := cells.filled & ~pd.Index(spelled).isin(known)).any():
        table.source.warn(
            f"in {listing([name])}, {cells.counts[unknown].sum():,} of {len(table):,} rows have a decision "
            f"that training did not: {listing(spelled[unknown], 10)}. It had {listing(known, 10)}."
        )
    return spelled[cells.places]
