"""From the rows of a text file or a worksheet to a table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ratexp.errors import InputError
from ratexp.tables.source import Source
from ratexp.tables.surroundings import (
    BodySample,
    Row,
    find_header,
    fitted_header,
    given_names,
    refuse_data_as_header,
)
from ratexp.tables.table import Stored, Table, named_table
from ratexp.tables.text import tidy

HEAD_ROWS = 60  # a title lies within so many rows, and so does a footer

_MOST_EMPTY_ROWS = 2**21  # twice the rows of a worksheet
_MOST_CELLS_IN_A_ROW = 2**14  # a worksheet's columns, which may all be saved though most are empty
_SAMPLE_ROWS = 300
_CHUNK_CELLS = 200_000
_CHUNK_ROWS = 250  # so few are freed before the garbage collector has to walk through them


def filled_rows(source: Source, rows: Iterable[Row]) -> Iterator[Row]:
    """The rows that are not empty. There may be an empty one for each of those, and very many more."""
    allowed = _MOST_EMPTY_ROWS
    for row in rows:
        cells = row[1]
        if len(cells) > _MOST_CELLS_IN_A_ROW:
            source.check_size(columns=len(cells))
        if "".join(cells).strip():
            allowed += 1
            yield row
        elif (allowed := allowed - 1) < 0:
            raise source.error(f"the empty rows are over the limit of {_MOST_EMPTY_ROWS:,}. Remove them.")


def read_grid(
    source: Source, rows: Iterable[Row], wanted: Sequence[str], stored: Mapping[int, Stored] | None = None
) -> Table:
    """The table in these rows. Only a worksheet has `stored` types, by column, and rows that end early."""
    is_sheet = stored is not None
    rows = filled_rows(source, rows)
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        raise source.error("the file is empty.")
    header = given_names(source, head, is_sheet)
    has_header = header is None
    if header is None:
        start = find_header(head, wanted)
        line, header = head[start]
        source.check_size(columns=len(header))
        head = [*head[start + 1 :], *islice(rows, _CHUNK_CELLS // len(header))]
        if not is_sheet:
            header = fitted_header(source, header, head)
        if source.header is None:
            refuse_data_as_header(source, (line, header), head, wanted)
        if start:
            source.warn(f"took {source.line_word} {line} as the header, and skipped what is above it.")
    cells = _Cells(source, len(header), is_sheet)
    cells.read(chain(head, rows))
    written = cells.columns(_body(source, cells, has_header), header)
    names = [tidy(name) for name in header]
    used = [place for place, name in enumerate(names) if name or (written[place].str.strip() != "").any()]
    if not used:
        raise source.error("the file is empty.")
    _refuse_repeated_header(source, [written[place] for place in used])
    named = {place: names[place] or f"column {place + 1}" for place in used}
    stored_as = {named[place]: kind for place, kind in (stored or {}).items() if place in named}
    return named_table(source, [(named[place], written[place]) for place in used], stored_as, has_header)


class _Cells:
    """Rows of `width` cells, packed a chunk at a time, since Python's strings are large.

    `ragged` holds the rows that had another width, by their place. They are cut or filled to fit.
    """

    def __init__(self, source: Source, width: int, may_be_short: bool) -> None:
        self.source, self.width, self.may_be_short = source, width, may_be_short
        self.ragged: dict[int, Row] = {}

    def read(self, rows: Iterator[Row]) -> None:
        width, lines, blocks, count = self.width, [], [], 0
        while chunk := list(islice(rows, min(max(_CHUNK_CELLS // width, 1), _CHUNK_ROWS))):
            own_lines, own_cells = zip(*chunk, strict=True)
            if set(map(len, own_cells)) != {width}:
                for place, (line, cells) in enumerate(chunk, count):
                    self._fit(place, line, cells)
            lines.append(np.array(own_lines))
            blocks.append(pa.array(own_cells, pa.list_(pa.large_string())).flatten())
            count += len(chunk)
            self.source.check_size(count, width)
        if not blocks:
            raise self.source.error("there are no rows under the header.")
        self.lines, self._texts = np.concatenate(lines), pa.concat_arrays(blocks)

    def _fit(self, place: int, line: int, cells: list[str]) -> None:
        """Give a row the header's width. Empty cells beyond it are only trailing separators."""
        is_short = len(cells) < self.width and not self.may_be_short
        if is_short or any(map(str.strip, cells[self.width :])):
            self.ragged[place] = line, cells.copy()
            if len(self.ragged) > 2 * HEAD_ROWS:
                raise self.ragged_error(list(self.ragged))
        cells[self.width :] = [""] * (self.width - len(cells))

    def ragged_error(self, places: list[int]) -> InputError:
        (line, cells), *others = (self.ragged[place] for place in places)
        return self.source.error(
            f"this row has {len(cells)} cells and the header has {self.width}. Correct or remove the row"
            + ("." if self.may_be_short else "; a cell that holds the separator needs quotes.")
            + self.source.also_on([line for line, _ in others]),
            line,
        )

    def row(self, place: int) -> list[str]:
        """One row's cells, as they were written."""
        if place in self.ragged:
            return self.ragged[place][1]
        return self._texts[place * self.width : (place + 1) * self.width].to_pylist()

    def columns(self, body: range, header: Sequence[str]) -> list[pd.Series]:
        """The rows at these places, in a Series for each name in `header`, indexed by line."""
        if misfits := [place for place in self.ragged if place in body]:
            raise self.ragged_error(misfits)
        index, starts = (
            pd.Index(self.lines[body.start : body.stop]),
            np.arange(body.start, body.stop) * self.width,
        )
        columns = (
            pd.arrays.ArrowStringArray(self._texts.take(starts + place)) for place in range(self.width)
        )
        return [
            pd.Series(cells, index, name=name, copy=False)
            for cells, name in zip(columns, header, strict=True)
        ]


def _body(source: Source, cells: _Cells, has_header: bool) -> range:
    """The places of the rows that are data. The user is told of those before and after them."""
    count = len(cells.lines)
    margin = min(count // 3, HEAD_ROWS)
    inner = range(margin, count - margin)[: min(_SAMPLE_ROWS, _CHUNK_CELLS // 10 // cells.width + 5)]
    sure = [cells.row(place) for place in inner if margin and place not in cells.ragged]
    sample = BodySample(sure, cells.width)
    start, stop = 0, count
    while start < margin and sample.is_note(cells.row(start), may_be_full=True):
        start += 1
    while stop > count - margin and (sample.is_total(last := cells.row(stop - 1)) or sample.is_note(last)):
        stop -= 1
    if start:
        what = "units or notes" if has_header else "a title"
        source.warn(f"skipped what stands above {source.line_word} {cells.lines[start]}, as {what}.")
    if stop < count:
        source.warn(f"skipped {source.line_word} {cells.lines[stop]} and all below it, as totals or notes.")
    return range(start, stop)


def _refuse_repeated_header(source: Source, columns: list[pd.Series]) -> None:
    again = np.ones(len(columns[0]), dtype=bool)
    for cells in columns:
        again &= np.asarray(pc.equal(pc.utf8_trim_whitespace(pa.array(cells.array)), str(cells.name).strip()))
        if not again.any():
            return
    raise source.error(
        "the header appears again. Keep one table in the file, or if this row is data, give the columns "
        "other names.",
        columns[0].index[again][0],
    )
