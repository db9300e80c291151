"""xlsx. Read with openpyxl, since pandas turns errors and uncalculated formulas into empty cells."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any
from xml.parsers import expat

import pandas as pd

from ratexp.tables.grid import Row, read_grid
from ratexp.tables.source import Source, Table
from ratexp.tables.text import fold, listing, show_number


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
            sheet = _choose_sheet(source, typed.worksheets)
            cells = read_grid(source, _rows(source, sheet, calculated[sheet.title]), wanted, pad=True)
            _refuse_merged_cells(source, sheet, cells.index)
            return Table(source, cells)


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


def _choose_sheet(source: Source, sheets: list[Any]) -> Any:
    if source.sheet is not None:
        chosen = [sheet for sheet in sheets if fold(sheet.title) == fold(source.sheet)]
    else:
        visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        chosen = [sheet for sheet in visible if any(map(any, sheet.values))] or sheets[:1]
    if len(chosen) != 1:
        raise source.error(
            f"the sheets are {listing(sheet.title for sheet in sheets)}. "
            f"Choose one with {source.option('sheet', 'NAME')}."
        )
    return chosen[0]


def _rows(source: Source, typed: Any, calculated: Any) -> Iterator[Row]:
    """The second reading of the sheet, for the results of formulas, goes only as far as there are any."""
    results = enumerate(calculated.rows, start=1)
    for line, cells in enumerate(typed.rows, start=1):
        if formulas := [place for place, cell in enumerate(cells) if cell.data_type == "f"]:
            cells = next(row for number, row in results if number == line)
            if any(cells[place].value is None and cells[place].data_type == "n" for place in formulas):
                raise source.error(
                    "a formula has no stored result. Open the file in a spreadsheet and save it.", line
                )
        texts = [_text(source, cell.value) for cell in cells]
        while texts and not texts[-1].strip():
            texts.pop()
        yield line, texts


def _text(source: Source, value: Any) -> str:
    if isinstance(value, float):
        return show_number(value).replace(".", "," if source.decimal == "comma" else ".")
    return "" if value is None else str(value)
