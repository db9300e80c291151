"""Deciding what each column of a training table is.

A column is dates, amounts or ordered bands if its cells are, apart from a few repeated words, and categories
otherwise. One that fails through a stray cell is refused, since categories would lose its order. Columns that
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
from ratexp.tables.amounts import Amounts
from ratexp.tables.bands import are_in_order, read_band
from ratexp.tables.cells import in_ascii_digits
from ratexp.tables.dates import Dates
from ratexp.tables.schema import Kind, Reading, Schema, UsualRange
from ratexp.tables.storage import category_storage, number_storage
from ratexp.tables.table import Table
from ratexp.tables.text import commonest_spellings, listing, near_twins, word_code
from ratexp.tables.values import TextColumn, read_numbers, stored_seconds, stored_unit, without_markers

Codes = Sequence[float] | Mapping[str, Sequence[float]]
Decided = tuple[Reading, np.ndarray | None]  # a column's reading, and its rows' values if it is a feature

MAX_CATEGORIES = 1000
LEFT_OUT: dict[Kind, str] = {
    "identifier": "they identify people, accounts or rows",
    "date": "their dates only number the rows",
    "binary": "they hold binary data",
    "constant": "they are constant in the training rows, or too few rows share a value",
}

_SAMPLE = 300  # different texts, which are tried before all of them are
_MOST_WORDS, _MOST_BANDS = 20, 300
_FEW_NUMBERS = 12  # so few different ones lose little as categories
_MOST_VERSIONS = 50
_EXACT = 2**53  # whole numbers above this share floats
_STRAY_REMEDY = (
    "Correct such cells, list them in data.missing, or list the column in data.categories or data.ignore."
)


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
            return Reading(name, "ignored", is_identifier=identifiers.is_named_as_reference(name)), None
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
        _note_likely_codes(table, reading.name, amounts)
    storage = number_storage(table, reading.name, values)
    return replace(reading, storage=storage, usual=usual, may_be_missing=bool(np.isnan(values).any()))


def note_left_out(table: Table, readings: Iterable[Reading]) -> None:
    """Give one notice for each reason to leave columns out."""
    names = defaultdict(list)
    for reading in readings:
        if reading.kind in LEFT_OUT:
            names[reading.kind].append(reading.name)
    for kind, left_out in names.items():
        remedy = " To use one all the same, list it in data.keep." if kind in ("identifier", "date") else ""
        table.source.warn(f"left out these columns, as {LEFT_OUT[kind]}: {listing(left_out)}.{remedy}")


def rows_to_be_named(rows: int) -> int:
    """How many of so many rows must share a category before it is named: ten, or fewer in a tiny table."""
    return min(max(rows // 20, 2), 10)


def commonest_categories(texts: np.ndarray, most: int) -> list[str]:
    """Up to `most` of the commonest texts that enough rows share, in alphabetical order.

    Little can be learnt of a rare text, and it may be someone's name. The missing cell is left out too, and
    so is a text that fills every row.
    """
    counts = pd.Series(texts, dtype=object).value_counts().drop("", errors="ignore")
    counts = counts[(counts >= rows_to_be_named(len(texts))) & (counts < len(texts))]
    commonest_first = counts.sort_index().sort_values(ascending=False, kind="stable")
    return sorted(commonest_first.index[:most])


def _by_its_cells(table: Table, name: str, is_kept: bool, may_count_rows: bool) -> Decided:
    """A column by its kind, or with no values if it identifies people or rows and is not to be kept."""
    identifier = Reading(name, "identifier", is_identifier=True), None
    found = _by_its_type(table, name)
    if found is None:
        column = TextColumn.of(table, name)
        texts = column.cells.texts
        is_named = not is_kept and identifiers.is_named_identifier(name, len(texts), len(table))
        found = _by_its_texts(column, may_refuse=not is_named)
        if found is None:
            identifies = is_named or identifiers.are_identifying_texts(name, texts, len(table))
            return identifier if identifies and not is_kept else _categories(table, name)
    reading, values = found
    if is_kept:
        return found
    if reading.kind == "dates" and identifiers.only_number_rows(values):
        return Reading(name, "date"), None
    is_plain = reading.kind == "numbers" and not (
        reading.unit or (reading.decimal and _is_grouped(table, name))
    )
    if is_plain and identifiers.are_record_numbers(
        name, np.where(np.isin(values, reading.codes), np.nan, values), may_count_rows
    ):
        return identifier
    if is_plain and identifiers.is_named_postcode(name):
        return _categories(table, name)
    return found


def _is_grouped(table: Table, name: str) -> bool:
    """Whether a column's top has marks other than the .0 that a whole number gets from being a float."""
    texts = table.take(slice(_SAMPLE)).distinct(name).texts
    return any(re.search("[.,]", text.removesuffix(".0").removesuffix(",0")) for text in texts)


def _by_its_type(table: Table, name: str) -> tuple[Reading, np.ndarray] | None:
    """A column of datetimes or numbers, or an ordered Categorical. None if its texts must tell."""
    cells = table.written[name]
    if cells.dtype.kind == "M":
        return Reading(name, "dates"), stored_seconds(cells)
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.ordered:
        texts = table.categories(name)
        ranks = pd.Series(cells.cat.codes.to_numpy(float)).groupby(texts.rows).min().drop("", errors="ignore")
        levels = ranks.sort_values().to_dict()
        values = np.array([levels.get(text, np.nan) for text in texts.texts])[texts.places]
        return Reading(name, "ordered", levels=levels, is_ranked=True), values
    if not table.stores_numbers(name):
        return None
    values, unit = read_numbers(table, name)
    seen = values[np.isfinite(values)]
    may_be_dates = len(seen) and seen.min() >= 1900_01_01 and seen.max() <= 2100_12_31
    may_share_floats = cells.dtype.kind != "f" and len(seen) and np.abs(seen).max() >= _EXACT
    return None if may_be_dates or may_share_floats else (Reading(name, "numbers", unit=unit), values)


def _by_its_texts(column: TextColumn, may_refuse: bool) -> tuple[Reading, np.ndarray] | None:
    """A column of dates, times, amounts or bands, with its rows' values. None if it is none of those."""
    sample = column.cells.texts[:_SAMPLE]
    if 2 * sum(bool(re.search(r"\d", text)) for text in sample) < np.count_nonzero(sample):
        return None
    for read in (_dates, _amounts_or_bands):
        if (found := read(column, sample)) and (whole := _with_words(column, *found, may_refuse)):
            return whole
    return None


def _dates(column: TextColumn, sample: list[str]) -> tuple[Reading, np.ndarray] | None:
    """A reading as dates or times, and each different text's value, if most of the sample are such."""
    seconds = next(iter(Dates(sample).seconds.values()))
    with_digits = np.array([bool(re.search("[1-9]", text)) for text in in_ascii_digits(sample)])
    are_numbers_too = Amounts(sample).in_any_unit[np.isfinite(seconds)].all()  # as 20230406 and 04.2023 are
    if np.isfinite(seconds).sum() <= (0.95 if are_numbers_too else 0.5) * with_digits.sum():
        return None
    dates = Dates(column.cells.texts)
    order = column.date_order(dates)
    return Reading(column.name, "times" if dates.are_times else "dates", date_order=order), dates.seconds[
        order
    ]


def _amounts_or_bands(column: TextColumn, sample: list[str]) -> tuple[Reading, np.ndarray] | None:
    """A reading as amounts, or as ordered if bands are among them, and each different text's value."""
    table, name, cells = column.table, column.name, column.cells
    tried = Amounts(sample)
    if len(cells.texts) > _MOST_BANDS and 2 * tried.in_any_unit.sum() < len(sample):
        return None
    amounts = tried if len(sample) == len(cells.texts) and not table.source.decimal else column.amounts()
    if amounts.are_labels:
        return None
    mark = column.mark(amounts)
    values = amounts.values(mark or "point")
    if _are_merged(cells.texts, values):
        return None
    reading = Reading(name, "numbers", mark, amounts.unit or stored_unit(table, name))

    others = np.flatnonzero(cells.filled & ~amounts.in_any_unit)[: _MOST_BANDS + 1]
    texts = in_ascii_digits([cells.texts[place] for place in others])
    bands = {
        place: band for place, text in zip(others, texts, strict=True) if (band := read_band(text, mark))
    }
    if bands and are_in_order(bands.values(), values, amounts.unit):
        values[list(bands)] = [band.position for band in bands.values()]
        rising = sorted(bands, key=lambda place: (values[place], -cells.counts[place], cells.texts[place]))
        levels = {cells.texts[place]: float(values[place]) for place in rising}
        return replace(reading, kind="ordered", levels=levels), values
    is_in_few_units = 1 < amounts.unit_count <= 5 and amounts.in_any_unit.sum() > max(0.9 * len(values), 50)
    if is_in_few_units:
        raise column.error(np.isnan(values) & amounts.in_any_unit, f"is in another unit. {_STRAY_REMEDY}")
    return None if table.stored_as.get(name) == "categories" else (reading, values)


def _are_merged(texts: list[str], values: np.ndarray) -> bool:
    """Whether values that differ would share a float: very long whole numbers, or versions 1.1 and 1.10."""
    if len(texts) > _MOST_VERSIONS and not (np.abs(values) >= _EXACT).any():
        return False
    shared = pd.Series(values).duplicated(keep=False).to_numpy() & np.isfinite(values)
    alike = {texts[place] for place in np.flatnonzero(shared)}
    long_numbers = [text for text in alike if re.fullmatch(r"-?\d{16,}", text)]
    return len(long_numbers) > 1 or any(re.fullmatch(r"\D*\d+\.[1-9]", t) and f"{t}0" in alike for t in alike)


def _with_words(
    column: TextColumn, reading: Reading, values: np.ndarray, may_refuse: bool
) -> tuple[Reading, np.ndarray] | None:
    """The reading with a code for each repeated word among its values, and each row's value.

    `values` has an item for each different text, which is NaN for those that are not of the reading's kind.
    None means that the column is better taken as categories.
    """
    cells = column.cells
    odd = cells.filled & np.isnan(values)
    different, odd_texts = np.count_nonzero(~np.isnan(values)), cells.chosen(odd)
    counts = dict(zip(odd_texts[: 10 * _MOST_WORDS], cells.counts[odd].tolist(), strict=False))
    spellings = commonest_spellings(counts)
    rows_by_word = pd.Series(counts.values(), dtype=int).groupby(spellings).sum()
    if odd_texts and (different <= len(rows_by_word) or len(odd_texts) > max(_MOST_WORDS, different / 10)):
        return None
    words = [word for word, rows in rows_by_word.items() if rows > 1 and not re.search("[1-9]", word)]
    codes = {word: word_code(place) for place, word in enumerate(words[:_MOST_WORDS])}
    values = values.copy()
    values[np.flatnonzero(odd)[: len(spellings)]] = [codes.get(word, np.nan) for word in spellings]
    if not (strays := odd & np.isnan(values)).any():
        values = without_markers(column.table, column.name, values)
        return replace(reading, words=codes, codes=sorted(codes.values())), values[cells.places]
    are_masked = all(re.fullmatch(r"\d+[xX*]+", text) for text in cells.chosen(strays))
    is_mistake = different > _FEW_NUMBERS or (
        cells.counts[strays].max() == 1 and 2 * different < len(cells.places)
    )
    if may_refuse and is_mistake and not are_masked:
        what = (
            "number with the column's decimal mark and unit"
            if reading.kind in ("numbers", "ordered")
            else reading.kind[:-1]
        )
        raise column.error(strays, f"is no {what}. {_STRAY_REMEDY}")
    return None


def _categories(table: Table, name: str) -> Decided:
    cells = table.merged_categories(name)
    values = cells.rows
    known = commonest_categories(values, MAX_CATEGORIES)
    twins = sorted(set(near_twins(cells.texts)) - set(known))[:MAX_CATEGORIES]
    return Reading(
        name, "categories", known=known, twins=twins, may_be_missing=not cells.filled.all()
    ), values


def _note_likely_codes(table: Table, name: str, amounts: np.ndarray) -> None:
    """Tell of a column in which only a few values are negative, and those far too often to be amounts."""
    negative = amounts[amounts < 0]
    if not 0 < (codes := len(pd.unique(negative[:1000]))) <= 3:
        return
    different = len(pd.unique(amounts))
    if different >= 20 and len(negative) / len(amounts) > max(0.02, 3 * codes / different):
        table.note(
            name,
            f"{listing([name])} has only a few negative values, and those often. If they are special codes, "
            "set data.codes.",
        )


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
