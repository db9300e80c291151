"""A column's cells as floats: amounts or dates, with what the rest of the table says about their spelling."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ratexp.errors import InputError
from ratexp.tables.amounts import Amounts
from ratexp.tables.dates import Dates
from ratexp.tables.source import MOST_LINES, DateOrder, Mark
from ratexp.tables.table import Table
from ratexp.tables.text import MISSING, Distinct, listing

TOP_ROWS = 1000  # enough to show a file's habits

_PROVEN: WeakKeyDictionary[Table, dict[str, Mark]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class TextColumn:
    """A column that is to be read as floats. Arrays have an item for each of the different `cells.texts`."""

    table: Table
    name: str
    cells: Distinct

    @classmethod
    def of(cls, table: Table, name: str) -> TextColumn:
        return cls(table, name, table.distinct(name).without(table.source.markers(name, usual=MISSING)))

    def amounts(self, known_unit: str = "") -> Amounts:
        return Amounts(self.cells.texts, self.table.source.decimal, known_unit)

    def mark(self, amounts: Amounts, usual: Mark | None = None) -> Mark | None:
        """The decimal mark, or None if no cell has one. `usual` is taken where the column fits both."""
        table, with_mark = self.table, amounts.with_mark
        if not with_mark.any():
            return None
        if len(amounts.marks) == 1:
            return amounts.marks[0]
        if table.stored_as.get(self.name) in ("numbers", "days"):
            return "point"
        if usual is not None:
            return usual
        shown = {*proven_marks(table).values(), *amounts.likely_marks(table.point_is_decimal)}
        if len(shown) == 1:
            return shown.pop()
        options = " or ".join(table.source.option("decimal", mark) for mark in amounts.marks)
        raise self.error(
            with_mark, f"could have a decimal mark or a thousands mark. Say which with {options}."
        )

    def date_order(self, dates: Dates, usual: DateOrder | None = None) -> DateOrder | None:
        """A key of `dates.seconds`. `usual` is taken where the column fits several orders."""
        source, orders = self.table.source, dates.likely
        for order in (source.dates, usual):
            if order is not None and order in dates.seconds:
                return order
        first, last = dates.seconds[orders[0]], dates.seconds[orders[-1]]
        if not (differ := np.isfinite(first) & (first != last)).any():
            return orders[0]
        options = " or ".join(source.option("dates", str(order)) for order in orders)
        remedy = f"Say which comes first with {options}"
        if source.path is None:
            remedy = f"Convert the column with pd.to_datetime or, in a run, give {options}"
        raise self.error(differ, f"does not tell the day from the month, and nor does any other. {remedy}.")

    def error(self, is_chosen: np.ndarray, problem: str) -> InputError:
        """An error at the first row that has one of the chosen texts. `problem` says what that cell is."""
        row = self.cells.first_row(is_chosen)
        text = self.cells.texts[self.cells.places[row]]
        return self.table.source.error(
            f"{listing([self.name])} has a cell that {problem}", self.table.lines[row], [text]
        )

    def error_at_each(self, is_chosen: np.ndarray, problem: str) -> InputError:
        """As `error`, and with the first line of every other chosen text, so that all are mended at once."""
        rows = np.flatnonzero(is_chosen[self.cells.places])
        others = pd.Series(self.cells.rows[rows], self.table.lines[rows]).drop_duplicates().iloc[1:]
        word = self.table.source.line_word
        error = self.error(is_chosen, problem + self.table.source.also_on(others.index))
        for line, text in others.iloc[:MOST_LINES].items():
            error.add_note(f"{word.capitalize()} {line} has {listing([text])}.")
        return error


def read_numbers(table: Table, name: str) -> tuple[np.ndarray, str]:
    """A column's amounts, with NaN for a missing cell, and their unit. Any other cell is an error."""
    if table.stores_numbers(name):
        return without_markers(table, name, table.numbers(name)), stored_unit(table, name)
    column = TextColumn.of(table, name)
    amounts = column.amounts()
    values = amounts.values(column.mark(amounts) or "point")
    if (odd := column.cells.filled & np.isnan(values)).any():
        raise column.error_at_each(
            odd, "is no number with the column's decimal mark and unit. Correct the cell."
        )
    return without_markers(table, name, values)[column.cells.places], amounts.unit


def stored_unit(table: Table, name: str) -> str:
    return "day" if table.stored_as.get(name) == "days" else ""


def stored_seconds(cells: pd.Series) -> np.ndarray:
    """A column of datetimes as whole seconds since 1970, in UTC if it has a time zone."""
    instants = pd.DatetimeIndex(cells)
    naive = instants if instants.tz is None else instants.tz_convert(None)
    return np.where(naive.isna(), np.nan, naive.to_numpy().astype("datetime64[s]").astype(np.int64))


def without_markers(table: Table, name: str, values: np.ndarray) -> np.ndarray:
    """The values with NaN for the user's markers of a missing cell that are numbers, such as -999."""
    for marker in table.source.markers(name):
        with suppress(ValueError):
            values = np.where(values == float(marker), np.nan, values)
    return values


def proven_marks(table: Table) -> dict[str, Mark]:
    """The decimal mark of each column of amounts whose top fits only one."""
    if table not in _PROVEN:
        top, _PROVEN[table] = table.take(slice(TOP_ROWS)), {}
        for name in top.names:
            if top.stores_numbers(name):
                continue
            column = TextColumn.of(top, name)
            amounts, filled = column.amounts(), column.cells.filled
            if len(amounts.marks) > 1 or np.isnan(amounts.values(amounts.marks[0])[filled]).any():
                continue
            if not Dates(column.cells.texts).found[filled].all():  # not 01.2024
                _PROVEN[table][name] = amounts.marks[0]
    return _PROVEN[table]
