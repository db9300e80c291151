"""Reading one column of new rows, or their decisions, as it was read in training."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ratexp.tables.amounts import are_in_order, is_currency, read_band
from ratexp.tables.dates import Dates
from ratexp.tables.table import Table, read_frame
from ratexp.tables.text import gist, in_ascii_digits, listing, respell
from ratexp.tables.values import TextColumn, read_numbers, stored_seconds, stored_unit, without_markers

if TYPE_CHECKING:
    from ratexp.tables.schema import Reading

_FEW_ROWS = 100
_IN_TRAINING = {"numbers": "numbers in one decimal mark and unit", "ordered": "other ordered values"}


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
