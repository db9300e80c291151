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

import pandas as pd
from openpyxl import load_workbook
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from ratexp.tables.grid import HEAD_ROWS, Row, count_wanted, filled_rows, find_header, read_grid
from ratexp.tables.source import Source
from ratexp.tables.table import Stored, Table
from ratexp.tables.text import fold, listing, show_number

_ESCAPED_CONTROL = re.compile("_x00[01][0-9A-F]_")  # as in _x000D_, a carriage return
_NOTES_ROWS = 300
_SMALL = 2**22  # bytes of XML, which are parsed in a second or two
_UNCALCULATED = "a formula has no stored result. Open the file in a spreadsheet, recalculate it and save it."

Cell = dict[str, Any]  # its column from 1, value and data_type, and whether it is_formula


class _Sheet(WorkSheetParser):
    """One pass over a worksheet, which leaves its `merged_cells`.

    openpyxl's own rows hold a formula or its result but not both, and run to the last formatted cell.
    """

    def __init__(self, sheet: Any) -> None:
        book = sheet.parent
        formats = {"date_formats": book._date_formats, "timedelta_formats": book._timedelta_formats}
        super().__init__(None, sheet._shared_strings, data_only=True, epoch=book.epoch, **formats)
        self._open = sheet._get_source

    def parse_cell(self, element: Any) -> Cell:
        cell = super().parse_cell(element)
        cell["is_formula"] = element.find(FORMULA_TAG) is not None
        return cell

    def cells_by_row(self) -> Iterator[tuple[int, list[Cell]]]:
        """Each row's number, and those of its cells that hold something."""
        with self._open() as self.source:
            for line, cells in self.parse():
                yield line, [cell for cell in cells if cell["value"] is not None or cell["is_formula"]]


def read_workbook(source: Source, wanted: Sequence[str]) -> Table:
    source.check_packing(source.check_unpacked_size(), _SMALL)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which do not matter here
        with closing(load_workbook(source.file, read_only=True)) as book:
            sheet = _Sheet(_choose_sheet(source, book.worksheets, wanted))
            stored: dict[int, Stored] = {}
            table = read_grid(source, _rows(source, sheet, stored), wanted, stored)
    _refuse_merged_cells(source, sheet, table.lines)
    return table


def _refuse_merged_cells(source: Source, sheet: _Sheet, lines: pd.Index) -> None:
    """Only a range's first cell holds its value, which may be meant for each row or for all together."""
    for merged in sheet.merged_cells.mergeCell if sheet.merged_cells else ():
        if lines.searchsorted(merged.min_row) < lines.searchsorted(merged.max_row, side="right"):
            raise source.error(
                f"the cells {merged.coord} are merged. Unmerge them, and give each its own value.",
                merged.min_row,
            )


def _choose_sheet(source: Source, sheets: list[Any], wanted: Sequence[str]) -> Any:
    """The sheet that is named, or else the only visible one that has the wanted columns."""
    if source.sheet is not None:
        chosen = [sheet for sheet in sheets if fold(sheet.title) == fold(source.sheet)]
    else:
        visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        chosen = visible or sheets[:1]
        if len(chosen) > 1:
            chosen = _sheets_of_data(source, chosen, wanted)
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
    """The sheets whose header has a wanted name, less those that list the columns of another, as notes do.

    If there are none, those that are not empty.
    """
    heads = {}
    for sheet in sheets:
        rows = ((line, _texts(source, cells, {})) for line, cells in _Sheet(sheet).cells_by_row())
        heads[sheet] = [cells for _, cells in islice(filled_rows(source, rows), _NOTES_ROWS)]
    headers = {
        sheet: head[find_header([(0, row) for row in head[:HEAD_ROWS]], wanted)]
        for sheet, head in heads.items()
        if head
    }

    def describes(sheet: Any, names: list[str]) -> bool:
        first_columns = islice(zip_longest(*heads[sheet], fillvalue=""), 3)
        return any(count_wanted(cells, names) > max(len(names) / 2, 1) for cells in first_columns)

    of_data = [
        sheet
        for sheet, header in headers.items()
        if (count_wanted(header, wanted) or not wanted)
        and not any(describes(sheet, names) for other, names in headers.items() if other is not sheet)
    ]
    return of_data or list(headers) or sheets[:1]


def _rows(source: Source, sheet: _Sheet, stored: dict[int, Stored]) -> Iterator[Row]:
    """The sheet's rows as text. `stored` is filled with the types that the text does not show, by column."""
    first_formula: dict[int, int] = {}
    has_results: set[int] = set()
    for line, cells in sheet.cells_by_row():
        for formula in (cell for cell in cells if cell["is_formula"]):
            if formula["value"] is None and formula["data_type"] == "n":
                raise source.error(_UNCALCULATED, line)
            first_formula.setdefault(formula["column"], line)
            if formula["value"] != 0:
                has_results.add(formula["column"])
        yield line, _texts(source, cells, stored)
    all_zero = [line for place, line in first_formula.items() if place not in has_results]
    if all_zero and _asks_to_be_calculated(source):
        raise source.error(_UNCALCULATED, min(all_zero))


def _asks_to_be_calculated(source: Source) -> bool:
    """XlsxWriter stores 0 for each formula, and sets this flag. openpyxl reports it as set where absent."""
    with zipfile.ZipFile(source.file) as archive:
        books = [name for name in archive.namelist() if name.endswith("workbook.xml")]
        return any(re.search(rb'fullCalcOnLoad="(1|true)"', archive.read(name)) for name in books)


def _texts(source: Source, cells: list[Cell], stored: dict[int, Stored]) -> list[str]:
    """A row up to its last cell that is not blank."""
    texts = {cell["column"] - 1: _text(source, cell["value"], cell["column"] - 1, stored) for cell in cells}
    last = max((place for place, text in texts.items() if text.strip()), default=-1)
    return [texts.get(place, "") for place in range(last + 1)]


def _text(source: Source, value: Any, place: int, stored: dict[int, Stored]) -> str:
    if isinstance(value, timedelta):
        value, stored[place] = value / timedelta(days=1), "days"
    if isinstance(value, float):
        stored.setdefault(place, "numbers")
        return show_number(value).replace(".", "," if source.decimal == "comma" else ".")
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(" ", value)
    return "" if value is None else str(value)
