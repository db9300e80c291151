"""Deciding what each column of a training table is.

The rule: a column is numbers if every filled cell is a number, in one decimal mark and one unit, and is
categories otherwise. Dates, identifiers and binary data are left out. A column that fails to be numbers
through a stray cell is refused, since categories would lose its order.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ratexp.errors import InputError
from ratexp.tables.doubts import note_doubtful_numbers, note_near_numbers
from ratexp.tables.identifiers import identifies_rows, is_named_identifier
from ratexp.tables.numbers import Numerals, read_numbers
from ratexp.tables.schema import Kind, Reading, Schema, UsualRange, is_missing
from ratexp.tables.storage import category_storage, number_storage
from ratexp.tables.table import Table
from ratexp.tables.text import listing, matches, near_twins

Codes = Sequence[float] | Mapping[str, Sequence[float]]

MAX_CATEGORIES = 1000
LEFT_OUT: dict[Kind, str] = {
    "identifier": "they identify rows",
    "date": "they hold dates; to use one, turn it into a number such as an age",
    "binary": "they hold binary data",
    "constant": "they are constant in the training rows, or no value repeats",
}

# How many different numbers pass as categories: beside words such as "more", and bands such as "90+".
_MOST_BESIDE_WORDS, _MOST_BESIDE_BANDS = 12, 100
_BAND = r"(?i)([<>≤≥]=? ?|under |over |up to )\D?\d.*|\D?\d[\d.,]* ?(\+|[-–] ?\D?\d|or |and |to ).*"
_MASKED = r"\d+[xX*]+"


def infer_schema(
    table: Table,
    label: str | None = None,
    *,
    ignore: Iterable[str] = (),
    categories: Iterable[str] = (),
    keep: Iterable[str] = (),
    codes: Codes | None = None,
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
        Columns to use though they look like identifiers or dates.
    codes : sequence of float, or a mapping from column to such a sequence, optional
        Numbers that are no amounts, such as -7 for "never". They stay in the values.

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

    def decide(name: str) -> tuple[Reading, np.ndarray | None]:
        if name == label:
            return Reading(name, "label"), None
        if name in ignored:
            return Reading(name, "ignored", is_identifier=is_named_identifier(table, name)), None
        if name in as_categories:
            return _categories(table, name)
        return _by_its_cells(table, name, name in kept)

    decided = table.for_each(table.names, decide)
    values = {name: cells for name, (_, cells) in decided.items() if cells is not None}
    readings = _with_codes(table, {name: reading for name, (reading, _) in decided.items()}, values, codes)
    for reading in readings:
        if reading.is_numeric:
            note_doubtful_numbers(table, reading, values[reading.name])
    note_left_out(table, readings)
    readings = [_with_storage(table, reading, values.get(reading.name)) for reading in readings]
    return Schema.of(table, readings), values


def _with_storage(table: Table, reading: Reading, values: np.ndarray | None) -> Reading:
    """The reading of a feature or the label, with how its cells were stored and where its numbers lay."""
    if reading.kind == "label":
        labels = table.texts(reading.name).to_numpy(object)
        return replace(reading, storage=category_storage(table, reading.name, labels))
    if values is None:
        return reading
    if not reading.is_numeric:
        return replace(reading, storage=category_storage(table, reading.name, values))
    amounts = values[~np.isnan(values) & ~np.isin(values, reading.codes)]
    return replace(reading, storage=number_storage(table, reading.name, values), usual=UsualRange.of(amounts))


def note_left_out(table: Table, readings: Iterable[Reading]) -> None:
    """Give one notice for each reason to leave columns out."""
    names = defaultdict(list)
    for reading in readings:
        if reading.kind in LEFT_OUT:
            names[reading.kind].append(reading.name)
    for kind, left_out in names.items():
        remedy = " To use one all the same, list it in data.keep." * (kind == "identifier")
        table.source.warn(f"left out these columns, as {LEFT_OUT[kind]}: {listing(left_out)}.{remedy}")


def _by_its_cells(table: Table, name: str, is_kept: bool) -> tuple[Reading, np.ndarray | None]:
    stored_as, identifier = table.stored_as.get(name), Reading(name, "identifier", is_identifier=True)
    if stored_as == "binary":
        return Reading(name, "binary"), None
    if not is_kept and is_named_identifier(table, name):
        return identifier, None
    numerals = None if table.stores_numbers(name) else Numerals(table, name)
    if numerals is not None and not is_kept and numerals.holds_dates:
        return Reading(name, "date"), None

    is_text = stored_as == "categories"
    if numerals is None or (numerals.marks and not is_text):
        numbers = read_numbers(table, name) if numerals is None else numerals.read()
        values = numbers.values
        if not (is_kept or numbers.unit) and identifies_rows(values, name):
            return identifier, None
        gaps = bool(is_missing(values).any())
        return Reading(name, "numbers", numbers.mark, numbers.unit, may_be_missing=gaps), values

    if not is_text and _has_strays(numerals):
        raise numerals.refusal(
            "Correct such cells, list them in data.missing, or list the column in data.categories or "
            "data.ignore."
        )
    if not is_kept and identifies_rows(table.texts(name), name):
        return identifier, None
    if not is_text:
        note_near_numbers(numerals)
    return _categories(table, name)


def _has_strays(numerals: Numerals) -> bool:
    """Whether a column that is not all numbers is a measurement with bad cells, rather than categories.

    Among categories the numbers are few and repeat, and so does any word among them.
    """
    cells, odd = numerals.cells, numerals.odd
    different = int(numerals.is_number.sum())
    has_many = different > max(_MOST_BESIDE_WORDS, cells.filled.sum() / 2)
    if not (has_many or cells.is_mostly(numerals.is_number)) or matches(cells.texts, _MASKED)[odd].all():
        return False
    if cells.counts[numerals.is_number].sum() < 2 * different:
        return True
    if matches(cells.texts, _BAND)[odd].all():
        return different > _MOST_BESIDE_BANDS
    return different > _MOST_BESIDE_WORDS or bool(cells.counts[odd].max() == 1)


def _categories(table: Table, name: str) -> tuple[Reading, np.ndarray]:
    cells = table.categories(name)
    texts = np.asarray(cells.texts, dtype=object)
    counts = pd.Series(cells.counts).groupby(texts).sum().drop("", errors="ignore")
    repeated = counts[counts > 1].sort_values(ascending=False, kind="stable")
    if len(repeated):
        table.warn_of_near_twins(name, counts.index)
    reading = Reading(name, "categories", may_be_missing=not cells.filled.all())
    return knowing(reading, list(repeated.index[:MAX_CATEGORIES]), counts.index), texts[cells.places]


def knowing(reading: Reading, known: Collection[str], seen: Iterable[str]) -> Reading:
    """The reading with `known` as the categories that have a meaning.

    `seen` are all of the column's different values. Those that differ from a known one only in form become
    its `twins`, so that new rows do not take them for it.
    """
    known = set(known)
    rare_twins = [value for value in near_twins(seen) if value not in known]
    twins = sorted(set(near_twins([*known, *rare_twins])) - known) if known else []
    return replace(reading, known=tuple(sorted(known)), twins=tuple(twins[:MAX_CATEGORIES]))


def _with_codes(
    table: Table, readings: dict[str, Reading], values: Mapping[str, np.ndarray], codes: Codes | None
) -> list[Reading]:
    """The readings, with the special codes of each column of numbers."""
    numeric = [name for name, reading in readings.items() if reading.is_numeric]
    if isinstance(codes, Mapping):
        by_column = {table.require(str(name)): own for name, own in codes.items()}
    else:
        by_column = {} if codes is None or not len(codes) else dict.fromkeys(numeric, codes)
    if others := [name for name in by_column if name not in numeric]:
        raise InputError(f"data.codes names {listing(others)}, but only a feature of numbers can have codes.")
    for name, own in by_column.items():
        seen = {float(code) for code in own if (values[name] == float(code)).any()}
        unseen = set(map(float, own)) - seen
        readings[name] = replace(readings[name], codes=sorted(seen), unseen_codes=sorted(unseen))
    if by_column and not any(reading.codes for reading in readings.values()):
        table.source.warn("no cell holds any of data.codes.")
    return list(readings.values())
