"""xlsx. Read with openpyxl, since pandas turns errors and uncalculated formulas into empty cells."""

from __future__ import annotations

import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import timedelta
from itertools import islice, zip_longest
from typing import Any
from xml.parsers import expat

import pandas as pd

from ratexp.tables.grid import HEAD_ROWS, filled_rows, read_grid
from ratexp.tables.header import Row, count_wanted, find_header
from ratexp.tables.source import Source
from ratexp.tables.table import Stored, Table
from ratexp.tables.text import fold, listing, show_number

_ESCAPED_CONTROL = re.compile("_x00[01][0-9A-F]_")  # as in _x000D_, a carriage return
_NOTES_ROWS = 300
_UNCALCULATED = "a formula has no stored result. Open the file in a spreadsheet, recalculate it and save it."


def read_workbook(source: Source, wanted: Sequence[str]) -> Table:
    from openpyxl import load_workbook

    source.check_unpacked_size()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which do not matter here
        with (
            closing(load_workbook(source.file, read_only=True)) as typed,
            closing(load_workbook(source.file, read_only=True, data_only=True)) as calculated,
        ):
            for sheet in (*typed.worksheets, *calculated.worksheets):
                sheet.reset_dimensions()  # some writers state too few rows
            sheet = _choose_sheet(source, typed.worksheets, wanted)
            stored: dict[int, Stored] = {}
            table = read_grid(source, _rows(source, sheet, calculated[sheet.title], stored), wanted, stored)
            _refuse_merged_cells(source, sheet, table.lines)
            return table


def _refuse_merged_cells(source: Source, sheet: Any, lines: pd.Index) -> None:
    """Only a range's first cell holds its value, which may be meant for each row or for all together."""
    from openpyxl.utils import range_boundaries

    def check(tag: str, attributes: dict[str, str]) -> None:
        if tag.endswith("mergeCell"):
            _, first, _, last = range_boundaries(attributes["ref"])
            if lines.searchsorted(first) < lines.searchsorted(last, side="right"):
                raise source.error(
                    f"the cells {attributes['ref']} are merged. Unmerge them, and give each its own value.",
                    first,
                )

    parser = expat.ParserCreate()
    parser.StartElementHandler = check
    with sheet._get_source() as xml:  # openpyxl lists merged ranges only with the whole sheet in memory
        parser.ParseFile(xml)


def _choose_sheet(source: Source, sheets: list[Any], wanted: Sequence[str]) -> Any:
    """The sheet that is named, or else the only visible one that has the wanted columns."""
    if source.sheet is not None:
        chosen = [sheet for sheet in sheets if fold(sheet.title) == fold(source.sheet)]
    else:
        visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        chosen = [sheet for sheet in visible if any(map(any, sheet.values))] or sheets[:1]
        if len(chosen) > 1:
            chosen = _sheets_of_data(source, chosen, wanted) or chosen
        if len(chosen) > 1 and source.usual_sheet is not None:
            chosen = [sheet for sheet in chosen if fold(sheet.title) == fold(source.usual_sheet)]
            if chosen:
                source.warn(
                    f"read the sheet {listing([chosen[0].title])}, as in training. "
                    f"{source.option('sheet', 'NAME')} chooses another."
                )
    if len(chosen) != 1:
        raise source.error(
            f"the sheets are {listing(sheet.title for sheet in sheets)}. "
            f"Choose one with {source.option('sheet', 'NAME')}."
        )
    return chosen[0]


def _sheets_of_data(source: Source, sheets: list[Any], wanted: Sequence[str]) -> list[Any]:
    """The sheets whose header has a wanted name, less those that list the columns of another, as notes do."""
    heads = {}
    for sheet in sheets:
        rows = ((0, [str(cell or "") for cell in _trimmed(tuple(cells))]) for cells in sheet.values)
        heads[sheet] = [cells for _, cells in islice(filled_rows(source, rows), _NOTES_ROWS)]
    headers = {
        sheet: head[find_header([(0, row) for row in head[:HEAD_ROWS]], wanted)]
        for sheet, head in heads.items()
        if head
    }

    def describes(sheet: Any, names: list[str]) -> bool:
        first_columns = islice(zip_longest(*heads[sheet], fillvalue=""), 3)
        return any(count_wanted(cells, names) > max(len(names) / 2, 1) for cells in first_columns)

    return [
        sheet
        for sheet, header in headers.items()
        if (count_wanted(header, wanted) or not wanted)
        and not any(describes(sheet, names) for other, names in headers.items() if other is not sheet)
    ]


def _trimmed(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """A row less most of its empty end. A formatted cell far to the right makes that very long."""
    filled, end = len(values) - values.count(None), 16
    while end < len(values) and end - values[:end].count(None) < filled:
        end *= 2
    return values[:end]


def _rows(source: Source, typed: Any, calculated: Any, stored: dict[int, Stored]) -> Iterator[Row]:
    """The sheet's rows as text. `stored` is filled with the types that the text does not show, by column."""
    results = enumerate(calculated.rows, start=1)  # read only as far as there are formulas
    first_formula: dict[int, int] = {}
    has_results: set[int] = set()
    for line, row in enumerate(typed.values, start=1):
        values = list(_trimmed(tuple(row)))
        if formulas := [place for place, value in enumerate(values) if _may_be_formula(value)]:
            cells = next(row for number, row in results if number == line)
            values = [cell.value for cell in cells[: len(values)]]
            for place in formulas:
                if values[place] is None and cells[place].data_type == "n":
                    raise source.error(_UNCALCULATED, line)
                first_formula.setdefault(place, line)
                if values[place] != 0:
                    has_results.add(place)
        texts = [_text(source, value, place, stored) for place, value in enumerate(values)]
        while texts and not texts[-1].strip():
            texts.pop()
        yield line, texts
    all_zero = [line for place, line in first_formula.items() if place not in has_results]
    if all_zero and _asks_to_be_calculated(source):
        raise source.error(_UNCALCULATED, min(all_zero))


def _may_be_formula(value: Any) -> bool:
    """openpyxl gives a formula as its text or, for an array or a data table, as an object with a range."""
    return value.startswith("=") if isinstance(value, str) else hasattr(value, "ref")


def _asks_to_be_calculated(source: Source) -> bool:
    """XlsxWriter stores 0 for each formula, and sets this flag. openpyxl reports it as set where absent."""
    with zipfile.ZipFile(source.file) as archive:
        books = [name for name in archive.namelist() if name.endswith("workbook.xml")]
        return any(re.search(rb'fullCalcOnLoad="(1|true)"', archive.read(name)) for name in books)


def _text(source: Source, value: Any, place: int, stored: dict[int, Stored]) -> str:
    if isinstance(value, timedelta):
        value, stored[place] = value / timedelta(days=1), "days"
    if isinstance(value, float):
        stored.setdefault(place, "numbers")
        return show_number(value).replace(".", "," if source.decimal == "comma" else ".")
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(" ", value)
    return "" if value is None else str(value)
