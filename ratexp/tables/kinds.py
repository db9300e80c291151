"""Deciding what each column of a training table is.

A column is numbers, ordered values or dates if `ordering` finds it so, and categories otherwise. Columns that
name people or rows are left out.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ratexp.errors import InputError
from ratexp.tables import identifiers
from ratexp.tables.ordering import by_its_texts, by_its_type, refuse_lost_order
from ratexp.tables.schema import Kind, Reading, Schema, UsualRange
from ratexp.tables.storage import category_storage, number_storage
from ratexp.tables.table import Table
from ratexp.tables.text import listing, near_twins
from ratexp.tables.values import TextColumn

Codes = Sequence[float] | Mapping[str, Sequence[float]]
Decided = tuple[Reading, np.ndarray | None]  # a column's reading, and its rows' values if it is a feature

MAX_CATEGORIES = 1000
_EXCEL_DAYS = 32_874, 51_136  # 1990 to 2040
_TOP = 300  # different texts, which show how a column is written
LEFT_OUT: dict[Kind, str] = {
    "identifier": "they identify people, accounts or rows",
    "binary": "they hold binary data",
    "constant": "they are constant in the training rows, or too few rows share a value",
}


def infer_schema(
    table: Table,
    label: str | None = None,
    *,
    ignore: Iterable[str] = (),
    categories: Iterable[str] = (),
    keep: Iterable[str] = (),
    codes: Codes | None = None,
    may_count_rows: bool = True,
) -> tuple[Schema, dict[str, np.ndarray]]:
    """Decide what each column of a training table is, and read the features.

    What the user should know of these decisions is given as a RatexpWarning, and kept in the schema.

    Parameters
    ----------
    table : Table
    label : str, optional
        The column of decisions, which is no feature.
    ignore : iterable of str
        Columns to leave out.
    categories : iterable of str
        Columns to read as categories, whatever they hold.
    keep : iterable of str
        Columns to use though they seem to identify people or rows.
    codes : sequence of float, or a mapping from column to such a sequence, optional
        Numbers that are no amounts, such as -7 for "never". They stay in the values.
    may_count_rows : bool
        Whether whole numbers are left out merely because they count the rows.

    Returns
    -------
    schema : Schema
        How the table was read, for reading new rows alike.
    values : dict
        For each feature, floats with NaN for a missing cell, or texts with "".

    Raises
    ------
    InputError
        Naming every column that cannot be read.

    Examples
    --------
    >>> from ratexp.tables import read_frame
    >>> rows = pd.DataFrame({"pay": ["$1,200.50", "$900", ""], "home": ["rent", "own", "rent"]})
    >>> schema, values = infer_schema(read_frame(rows))
    >>> schema["pay"].unit, values["pay"].tolist(), schema["home"].kind
    ('$', [1200.5, 900.0, nan], 'categories')
    """
    source = table.source
    label = None if label is None else table.require(str(label))
    ignored, as_categories, kept = (
        {table.require(str(name)) for name in names} for names in (ignore, categories, keep)
    )
    if isinstance(source.missing, Mapping):
        table.for_each(map(str, source.missing), table.require)

    def decide(name: str) -> Decided:
        if name == label:
            return Reading(name, "label"), None
        if name in ignored:
            return Reading(name, "ignored", is_identifier=identifiers.is_named_identifier(name)), None
        if name in as_categories:
            return _categories(table, name)
        if table.stored_as.get(name) == "binary":
            return Reading(name, "binary"), None
        return _by_its_cells(table, name, name in kept, may_count_rows)

    decided = table.for_each(table.names, decide)
    values = {name: cells for name, (_, cells) in decided.items() if cells is not None}
    readings = _with_codes(table, {name: reading for name, (reading, _) in decided.items()}, values, codes)
    note_left_out(table, readings)
    readings = [_with_storage(table, reading, values.get(reading.name)) for reading in readings]
    return Schema.of(table, readings), values


def _with_storage(table: Table, reading: Reading, values: np.ndarray | None) -> Reading:
    """The reading of a feature or the label, with how its cells were stored and where its numbers lay."""
    if reading.kind == "label":
        labels = table.merged_categories(reading.name).rows
        return replace(reading, storage=category_storage(table, reading.name, labels))
    if values is None:
        return reading
    if not reading.is_numeric:
        return replace(reading, storage=category_storage(table, reading.name, values))
    usual = None
    if reading.kind == "numbers":
        amounts = values[np.isfinite(values) & ~np.isin(values, reading.codes)]
        usual = UsualRange.of(amounts)
        if not reading.unit and len(amounts) and (other := _other_meaning(amounts)):
            table.note(reading.name, f"{listing([reading.name])} is read as amounts, but {other}")
    storage = number_storage(table, reading.name, values, reading.kind)
    return replace(reading, storage=storage, usual=usual, may_be_missing=bool(np.isnan(values).any()))


def note_left_out(table: Table, readings: Iterable[Reading]) -> None:
    """Give one notice for each reason to leave columns out."""
    names = defaultdict(list)
    for reading in readings:
        if reading.kind in LEFT_OUT:
            names[reading.kind].append(reading.name)
    for kind, left_out in names.items():
        remedy = " To use one all the same, list it in data.keep." if kind == "identifier" else ""
        table.source.warn(f"left out these columns, as {LEFT_OUT[kind]}: {listing(left_out)}.{remedy}")


def commonest_categories(texts: np.ndarray, most: int) -> list[str]:
    """Up to `most` of the commonest texts that enough rows share, in alphabetical order.

    Little can be learnt of a rare text, and it may be someone's name. The missing cell is left out too, and
    so is a text that fills every row.
    """
    counts = pd.Series(texts, dtype=object).value_counts().drop("", errors="ignore")
    counts = counts[(counts >= identifiers.rows_to_be_named(len(texts))) & (counts < len(texts))]
    commonest_first = counts.sort_index().sort_values(ascending=False, kind="stable")
    return sorted(commonest_first.index[:most])


def _by_its_cells(table: Table, name: str, is_kept: bool, may_count_rows: bool) -> Decided:
    """A column by its kind, or with no values if it identifies people or rows and is not to be kept."""
    identifier = Reading(name, "identifier", is_identifier=True), None
    texts: list[str] = []
    if (found := by_its_type(table, name)) is None:
        column = TextColumn.of(table, name)
        texts = column.cells.texts
        is_named = not is_kept and identifiers.is_named_identifier(name, len(texts), len(table))
        if (found := by_its_texts(column, may_refuse=not is_named)) is None:
            if not is_named:
                refuse_lost_order(column)
            identifies = not is_kept and identifiers.are_identifying_texts(name, column.cells)
            return identifier if identifies else _categories(table, name)
    reading, values = found
    if is_kept:
        return found
    # A unit or a thousands mark shows an amount. The .0 of a whole number that became a float does not.
    is_amount = reading.unit or any(re.search(r"[.,](?!0$)", text) for text in texts[:_TOP])
    if reading.kind != "numbers" or is_amount:
        return found
    numbers = np.where(np.isin(values, reading.codes), np.nan, values)
    if identifiers.are_record_numbers(name, numbers, may_count_rows):
        return identifier
    return _categories(table, name) if identifiers.is_named_postcode(name) else found


def _categories(table: Table, name: str) -> Decided:
    cells = table.merged_categories(name)
    values = cells.rows
    known = commonest_categories(values, MAX_CATEGORIES)
    twins = sorted(set(near_twins(cells.texts)) - set(known))[:MAX_CATEGORIES]
    return Reading(
        name, "categories", known=known, twins=twins, may_be_missing=not cells.filled.all()
    ), values


def _other_meaning(amounts: np.ndarray) -> str | None:
    """What plain numbers may be instead, as the end of a notice. Only the user can tell."""
    if _EXCEL_DAYS[0] <= amounts.min() < amounts.max() <= _EXCEL_DAYS[1]:
        return "may hold dates as Excel counts them. If so, save them as dates, and rules will print dates."
    negative = amounts[amounts < 0]
    if not 0 < (codes := len(pd.unique(negative))) <= 3:
        return None
    different = len(pd.unique(amounts))
    if different >= 20 and len(negative) / len(amounts) > max(0.02, 3 * codes / different):
        return "has only a few negative values, and those often. If they are special codes, set data.codes."
    return None


def _with_codes(
    table: Table, readings: dict[str, Reading], values: Mapping[str, np.ndarray], codes: Codes | None
) -> list[Reading]:
    """The readings, with the user's special codes in each column of numbers."""
    numeric = [name for name, reading in readings.items() if reading.kind == "numbers"]
    if isinstance(codes, Mapping):
        by_column = {table.require(str(name)): own for name, own in codes.items()}
    else:
        by_column = {} if codes is None or not len(codes) else dict.fromkeys(numeric, codes)
    if others := [name for name in by_column if name not in numeric]:
        raise InputError(f"data.codes names {listing(others)}, but only a feature of numbers can have codes.")
    is_any_seen = False
    for name, own in by_column.items():
        seen = {float(code) for code in own if (values[name] == float(code)).any()}
        unseen, reading = set(map(float, own)) - seen, readings[name]
        readings[name] = replace(reading, codes=sorted({*reading.codes, *seen}), unseen_codes=sorted(unseen))
        is_any_seen |= bool(seen)
    if by_column and not is_any_seen:
        table.source.warn("no cell holds any of data.codes.")
    return list(readings.values())
