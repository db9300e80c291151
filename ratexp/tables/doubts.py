"""Notices for columns that may not be what they were taken for. None of them changes a bit."""

from __future__ import annotations

import re

import numpy as np

from ratexp.tables.numbers import TOP_ROWS, Numerals
from ratexp.tables.schema import Reading
from ratexp.tables.table import Table
from ratexp.tables.text import listing, matches

_DATE_NAME = re.compile(r"(?i)date|datum|fecha|birth|(^|[\W_])(dob|dt|day|at|on|since|opened|issued)$")
_POSTCODE_NAME = re.compile(r"(?i)(^|[\W_])(zip|plz|post(al)?[\W_]?code|zip[\W_]?code)$")
_SERIALS_OF_1927_TO_2064, _SERIALS_OF_1990_TO_2040 = (10_000, 60_000), (32_874, 51_136)
_FEWEST_VALUES = 20  # fewer show no pattern


def note_near_numbers(numerals: Numerals) -> None:
    """Tell why a column that looks like numbers is read as categories."""
    cells = numerals.cells
    if cells.is_mostly(numerals.is_number | matches(cells.texts, r"[\p{Sc}<>≤≥]?=? ?\d.*")):
        commonest = cells.texts[int(np.argmax(cells.counts * numerals.odd))].as_py()
        numerals.table.note(
            numerals.name,
            f"{listing([numerals.name])} is read as categories, in no order, since it is not all numbers in "
            f"one unit: it has {listing([commonest])}. If that means missing, list it in data.missing.",
        )


def note_doubtful_numbers(table: Table, reading: Reading, values: np.ndarray) -> None:
    """Tell of a column of numbers that may hold something else."""
    name = reading.name
    if table.stored_as.get(name) == "days":
        table.note(name, f"{listing([name])} holds durations, which are read as days.")
    elif not reading.unit and (doubt := _doubt(table, reading, values[~np.isnan(values)])):
        table.note(name, f"{listing([name])} is read as numbers, but {doubt}")


def _doubt(table: Table, reading: Reading, seen: np.ndarray) -> str | None:
    name, distinct = reading.name, np.setdiff1d(seen, reading.codes)
    if len(distinct) < 2:
        return None
    is_padded = (
        not table.stores_numbers(name) and matches(table.cells[name].iloc[:TOP_ROWS], r"0\d{2,}").any()
    )
    if is_padded or _POSTCODE_NAME.search(name):
        return "may hold codes, as postcodes are. If so, list it in data.categories or data.ignore."
    is_named_date = _DATE_NAME.search(name) is not None
    first, last = _SERIALS_OF_1927_TO_2064 if is_named_date else _SERIALS_OF_1990_TO_2040
    if first <= distinct[0] and distinct[-1] <= last:
        return (
            "may hold dates as Excel counts them (45000 is 15 March 2023). If so, turn it into a number such "
            "as an age, or list it in data.ignore."
        )
    if distinct[0] >= 1900_01_01 and distinct[-1] <= 2100_12_31 and (distinct % 10_000 <= 12_31).all():
        return "may hold dates such as 20230315. If so, turn it into an age, or list it in data.ignore."
    if len(distinct) < _FEWEST_VALUES:
        return None
    if (np.diff(seen) > 0).all() and (seen % 1 == 0).all():
        return "rises with every row. If it numbers the records, list it in data.ignore."
    negative = distinct[distinct < 0]
    is_spike = np.isin(seen, negative).mean() > max(0.02, 3 * len(negative) / len(distinct))
    if len(negative) <= 3 and is_spike:
        return "has only a few negative values, and those often. If they are special codes, set data.codes."
    return None
