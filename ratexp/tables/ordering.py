"""Finding the order in a training column: its dates, months, amounts or bands, and the words among them.

A column has an order if all its cells do, apart from a few repeated words. One that fails through a stray
cell, or only looks ordered, is refused, since categories would lose its order.
"""

from __future__ import annotations

import calendar
import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from ratexp.tables.amounts import PERIOD, Amounts, are_in_order, read_band
from ratexp.tables.dates import Dates, month_named
from ratexp.tables.identifiers import rows_to_be_named
from ratexp.tables.schema import Reading
from ratexp.tables.table import Table
from ratexp.tables.text import commonest_spellings, in_ascii_digits, listing, shapes_of, word_code
from ratexp.tables.values import TextColumn, read_numbers, stored_seconds, stored_unit, without_markers

Ordered = tuple[Reading, np.ndarray]  # a reading, and floats with NaN

_SAMPLE = 300  # different texts, which are tried before all of them are
_MOST_WORDS, _MOST_BANDS, _MOST_UNITS = 20, 300, 5
_FEW_NUMBERS = 12  # so few different ones lose little as categories
_MOST_LABELS = 50  # different texts such as 1.10 or 2B. More of them are amounts
_EXACT = 2**53  # whole numbers above this share floats
_MOST = 0.6  # of a column's cells, which give it its look
_TIME_WORD = re.compile(rf"{PERIOD}|[ap]m|uhr|hrs?|mins?|secs?|yrs?|mon?|spring|summer|autumn|fall|winter")
_LIKE_A_TIME = re.compile(  # 8:30-9:00; 14.30.00; 25/12, 12-25 or 25.12.; 2019/20; 1h 5m or 2019 H1
    r".*\d:\d\d\b.{0,12}|\d\d?(\.[0-5]\d){2}|\d\d?/\d\d?|\d\d-\d\d|\d\d?\.\d\d?\.|(19|20)\d\d[/-](20)?\d\d"
    r"|(pt?)?(\d+ ?[ymwdhs'\"] ?){2,}|(19|20)\d\d\W?[hst]\d"
)
_REMEDY = (
    "Correct such cells, list them in data.missing, or list the column in data.categories or data.ignore."
)


def by_its_type(table: Table, name: str) -> Ordered | None:
    """A column of datetimes or numbers, or an ordered Categorical, by row. None if its texts must tell."""
    cells = table.written[name]
    if cells.dtype.kind == "M":
        return Reading(name, "dates"), stored_seconds(cells)
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.ordered:
        texts = table.categories(name)
        ranks = pd.Series(cells.cat.codes.to_numpy(float)).groupby(texts.places).min().sort_values()
        levels = {texts.texts[place]: rank for place, rank in ranks.items() if texts.filled[place]}
        values = np.array([levels.get(text, np.nan) for text in texts.texts], float)
        return Reading(name, "ordered", levels=levels, is_ranked=True), values[texts.places]
    if not table.stores_numbers(name):
        return None
    values, unit = read_numbers(table, name)
    seen = values[np.isfinite(values)]
    may_be_dates = len(seen) and seen.min() >= 1900_01_01 and seen.max() <= 2100_12_31
    may_share_floats = cells.dtype.kind != "f" and (np.abs(seen) >= _EXACT).any()
    return None if may_be_dates or may_share_floats else (Reading(name, "numbers", unit=unit), values)


def by_its_texts(column: TextColumn, may_refuse: bool) -> Ordered | None:
    """A column of dates, times, amounts or bands, by row. None if it is none of those."""
    sample = column.cells.texts[:_SAMPLE]
    shapes = shapes_of(in_ascii_digits(sample))
    with_digits = int(shapes.counts[["9" in shape for shape in shapes.texts]].sum())
    found = _months(column)
    if found is None and with_digits:
        tried = Amounts(sample)
        found = _dates(column, sample, tried, with_digits) or _amounts_or_bands(column, tried, may_refuse)
    return None if found is None else _with_words(column, *found, may_refuse)


def refuse_lost_order(column: TextColumn) -> None:
    """Refuse a column that `by_its_texts` could not read, if most of its texts look ordered all the same.

    Three categories lose nothing, as one of them makes any cut. An unordered Categorical is meant as it is.
    """
    cells = column.cells
    texts = in_ascii_digits(cells.chosen(cells.filled)[:_SAMPLE])
    if len(texts) <= 3 or column.table.stored_as.get(column.name) == "categories":
        return
    counts = cells.counts[cells.filled][:_SAMPLE]
    if 2 * len(cells.texts) < len(cells.places) and _are_like_bands(texts, counts):
        look, remedy = "bands", "Write each as 10-49, <10 or 50+, in one unit and with no overlap"
    elif np.average(list(map(_is_like_a_time, texts)), weights=counts) > _MOST:
        look, remedy = "dates, times or measures", "Write them all as 2023-04-06, as 14:30, or as numbers"
    else:
        return
    otherwise = "list the column in data.categories"
    if column.table.source.path is None:
        otherwise = 'convert the column with .astype("category")'
    error = column.table.source.error(
        f"{listing([column.name])} looks like {look}, but their order cannot be read. {remedy}. "
        f"If it has no order, {otherwise}."
    )
    error.add_note(f"It has {listing(texts, 12)}.")
    raise error


def _is_like_a_time(text: str) -> bool:
    """Whether a short text has a number beside a month or a word of time, or is written as times are."""
    if len(text) > 24 or not re.search(r"\d", text):
        return False
    words = re.findall(r"[^\W\d_]{2,}", text.lower())
    has_time_words = words and all(month_named(word) or _TIME_WORD.fullmatch(word) for word in words)
    return bool(has_time_words or _LIKE_A_TIME.fullmatch(text.lower()))


def _are_like_bands(texts: list[str], counts: np.ndarray) -> bool:
    """Whether most rows hold bands of one number, or numbers among those.

    "men 18-24" beside "women 18-24" are not, and nor are many that mostly overlap, as references do.
    """
    plain = [re.sub(r"^\d+[.:)] ", "", text).replace("_", "-") for text in texts]  # as in "2: 10_49"
    read = [None if re.search(r"\d[a-z]\d", text) else read_band(text) for text in plain]  # 1a9 is a code
    bands = sorted(set(filter(None, read)))
    amounts = Amounts(texts)
    ordered = np.array([band is not None for band in read]) | amounts.in_any_unit
    pairs = list(pairwise(bands))
    are_labelled = any(one[:2] == later[:2] and one.label != later.label for one, later in pairs)
    if are_labelled or len(bands) < (2 if amounts.unit else 1):
        return False
    overlaps = sum(later.low < one.high for one, later in pairs)
    return np.average(ordered, weights=counts) > _MOST and overlaps <= max(_FEW_NUMBERS, len(bands) / 2)


def _months(column: TextColumn) -> Ordered | None:
    """A reading as the months of the year, by different text, if most texts are their names."""
    texts = column.cells.texts
    months = [month_named(text.lower().rstrip(".")) for text in texts] if len(texts) <= _MOST_LABELS else []
    levels = {text: float(month) for text, month in zip(texts, months, strict=False) if month}
    if len(set(levels.values())) <= 3 or len(levels) <= _MOST * column.cells.filled.sum():
        return None
    names = calendar.month_abbr if max(map(len, levels)) <= 3 else calendar.month_name
    unseen = {names[month]: float(month) for month in range(1, 13) if month not in months}  # for new rows
    rising = dict(sorted((levels | unseen).items(), key=lambda level: level[1]))
    return Reading(column.name, "ordered", levels=rising), np.array(
        [month or np.nan for month in months], float
    )


def _dates(column: TextColumn, sample: list[str], tried: Amounts, with_digits: int) -> Ordered | None:
    """A reading as dates or times, by different text, if most texts `with_digits` in the sample are such."""
    is_date = Dates(sample).found
    are_numbers_too = tried.in_any_unit[is_date].all()  # as 20230406 and 04.2023 are
    if is_date.sum() <= (0.95 if are_numbers_too else 0.5) * with_digits:
        return None
    dates = Dates(column.cells.texts)
    order = column.date_order(dates)
    if (doubtful := dates.in_doubtful_century(order)).any():
        raise column.error(doubtful, "could be in either century. Write the years with four digits.")
    reading = Reading(column.name, "times" if dates.are_times else "dates", date_order=order)
    return reading, dates.seconds[order]


def _amounts_or_bands(column: TextColumn, tried: Amounts, may_refuse: bool) -> Ordered | None:
    """A reading as amounts or, if bands are among them, as ordered, by different text."""
    table, name, cells = column.table, column.name, column.cells
    if len(cells.texts) > _MOST_BANDS and tried.in_any_unit.mean() < 0.5:
        return None
    amounts = column.amounts()
    if amounts.are_labels:
        return None
    mark = column.mark(amounts)
    values = amounts.values(mark or "point")
    if _are_merged(cells.texts, values):
        return None
    reading = Reading(name, "numbers", mark, amounts.unit or stored_unit(table, name))

    others = np.flatnonzero(cells.filled & ~amounts.in_any_unit)[:_MOST_BANDS]
    texts = in_ascii_digits([cells.texts[place] for place in others])
    bands = {
        place: band for place, text in zip(others, texts, strict=True) if (band := read_band(text, mark))
    }
    for place in [place for place in bands if cells.counts[place] == 1]:
        if ((values > bands[place].low) & (values < bands[place].high)).any():
            del bands[place]  # one cell of 40+, among plain numbers that go past it, is a stray
    if bands and any(re.search(r"\d-$", text) for text in cells.texts):  # beside 18-24, 25- is no -25
        return None
    if bands and are_in_order(bands.values(), values, amounts.unit):
        values[list(bands)] = [band.position for band in bands.values()]
        rising = sorted(bands, key=lambda place: (values[place], -cells.counts[place], cells.texts[place]))
        levels = {cells.texts[place]: float(values[place]) for place in rising}
        return replace(reading, kind="ordered", levels=levels), values

    are_all_amounts = amounts.in_any_unit.sum() > max(0.9 * len(values), _MOST_LABELS)
    if may_refuse and are_all_amounts and 1 < amounts.unit_count <= _MOST_UNITS:
        raise column.error_at_each(np.isnan(values) & amounts.in_any_unit, f"is in another unit. {_REMEDY}")
    is_categorical = table.stored_as.get(name) == "categories" and not amounts.unit
    return None if is_categorical else (reading, values)


def _are_merged(texts: list[str], values: np.ndarray) -> bool:
    """Whether values that differ would share a float: very long whole numbers, or versions 1.1 and 1.10."""
    if len(texts) > _MOST_LABELS and not (np.abs(values) >= _EXACT).any():
        return False
    is_shared = pd.Series(values).duplicated(keep=False).to_numpy() & np.isfinite(values)
    alike = {texts[place] for place in np.flatnonzero(is_shared)}
    long_numbers = [text for text in alike if re.fullmatch(r"-?\d{16,}", text)]
    versions = [text for text in alike if re.fullmatch(r"\D*\d+\.[1-9]", text) and f"{text}0" in alike]
    return len(long_numbers) > 1 or bool(versions)


def _is_code(text: str, rows: int, all_rows: int) -> bool:
    """Whether a text that so many rows share stands for a kind of row. A rare remark may name someone."""
    fewest = rows_to_be_named(all_rows) if re.search("[ @]", text) else 2
    return rows >= fewest and not re.search("[1-9]", text)


def _with_words(column: TextColumn, reading: Reading, values: np.ndarray, may_refuse: bool) -> Ordered | None:
    """The reading with a code for each repeated word, by row. None if categories suit the column better.

    `values` is by different text, with NaN for those that are not of the reading's kind.
    """
    cells = column.cells
    odd = np.flatnonzero(cells.filled & np.isnan(values))
    different = np.count_nonzero(~np.isnan(values))
    may_be_references = reading.kind != "dates" and reading.decimal is None
    if may_be_references and len(odd) > max(2 * _MOST_WORDS, different / 10):
        return None
    spellings = commonest_spellings({cells.texts[place]: int(cells.counts[place]) for place in odd})
    rows: Counter[str] = Counter()
    for place, word in zip(odd, spellings, strict=True):
        rows[word] += int(cells.counts[place])
    if different <= len(rows):
        return None

    words = sorted(word for word in rows if _is_code(word, rows[word], len(cells.places)))
    codes = {word: word_code(place) for place, word in enumerate(words[:_MOST_WORDS])}
    values[odd] = [codes.get(word, np.nan) for word in spellings]
    strays = cells.filled & np.isnan(values)
    if not strays.any():
        values = without_markers(column.table, column.name, values)
        return replace(reading, words=codes, codes=sorted(codes.values())), values[cells.places]

    are_masked = all(re.fullmatch(r"\d+[xX*]+", text) for text in cells.chosen(strays))
    are_slips = cells.counts[strays].max() == 1 and 2 * different < len(cells.places)
    if may_refuse and not are_masked and (different > _FEW_NUMBERS or are_slips):
        expected = {"dates": "date", "times": "time"}.get(
            reading.kind, "number in the column's mark and unit"
        )
        raise column.error_at_each(strays, f"is no {expected}. {_REMEDY}")
    return None
