"""xlsx. Read with openpyxl, since pandas turns errors and uncalculated formulas into empty cells."""

from __future__ import annotations

import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import timedelta
from itertools import islice
from typing import Any
from xml.parsers import expat

import pandas as pd

from ratexp.tables.grid import HEAD_ROWS, read_grid
from ratexp.tables.header import Row, count_wanted
from ratexp.tables.source import Source
from ratexp.tables.table import Stored, Table
from ratexp.tables.text import fold, listing, show_number

_ESCAPED_CONTROL = re.compile("_x00[01][0-9A-F]_")  # as in _x000D_, a carriage return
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
            _refuse_merged_cells(source, sheet, table.cells.index)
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
            chosen = [sheet for sheet in chosen if _has_any_column(sheet, wanted)] or chosen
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


def _has_any_column(sheet: Any, wanted: Sequence[str]) -> bool:
    top = islice(sheet.values, HEAD_ROWS)
    return any(count_wanted([str(cell) for cell in row], wanted) for row in top)


def _rows(source: Source, typed: Any, calculated: Any, stored: dict[int, Stored]) -> Iterator[Row]:
    """The sheet's rows as text. `stored` is filled with the types that the text does not show, by column."""
    results = enumerate(calculated.rows, start=1)  # read only as far as there are formulas
    first_formula: dict[int, int] = {}
    has_results: set[int] = set()
    for line, cells in enumerate(typed.rows, start=1):
        if formulas := [place for place, cell in enumerate(cells) if cell.data_type == "f"]:
            cells = next(row for number, row in results if number == line)
            for place in formulas:
                if cells[place].value is None and cells[place].data_type == "n":
                    raise source.error(_UNCALCULATED, line)
                first_formula.setdefault(place, line)
                if cells[place].value != 0:
                    has_results.add(place)
        texts = [_text(source, cell.value, place, stored) for place, cell in enumerate(cells)]
        while texts and not texts[-1].strip():
            texts.pop()
        yield line, texts
    all_zero = [line for place, line in first_formula.items() if place not in has_results]
    if all_zero and _asks_to_be_calculated(source):
        raise source.error(_UNCALCULATED, min(all_zero))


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
