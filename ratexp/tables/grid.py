"""From the rows of a text file or a worksheet to a table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice

import numpy as np
import pandas as pd
import pyarrow as pa

from ratexp.tables.header import Row, find_header, given_names, refuse_data_as_header
from ratexp.tables.source import Source
from ratexp.tables.table import Stored, Table, named_table
from ratexp.tables.text import listing, matches, text_series, tidy, tidy_cells

HEAD_ROWS = 60
TOTAL = r"(?i)(grand |sub-?)?(totals?|sum|summe|gesamt|totale|totaal):?"

_CHUNK_CELLS = 200_000
_CHUNK_ROWS = 250  # so few are freed before the garbage collector has to walk through them


def filled_rows(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if any(map(str.strip, row[1])))


def read_grid(
    source: Source, rows: Iterable[Row], wanted: Sequence[str], stored: Mapping[int, Stored] | None = None
) -> Table:
    """The table in these rows. Only a worksheet has `stored` types, by column, and rows that end early."""
    pad = stored is not None
    rows = filled_rows(rows)
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        raise source.error("the file is empty.")
    header = given_names(source, head, max(len(cells) for _, cells in (head if pad else head[:1])))
    has_header = header is None
    if header is None:
        start = find_header(head, wanted)
        line, header = head[start]
        source.check_size(columns=len(header))
        head = [*head[start + 1 :], *islice(rows, _CHUNK_CELLS // len(header))]
        if source.header is None:
            refuse_data_as_header(source, (line, header), head, wanted)
        if start:
            source.warn(f"took line {line} as the header, and skipped what is above it.")
    written = _columns(source, chain(head, rows), header, pad)
    columns = [tidy_cells(cells) for cells in written]
    names = [tidy(name) for name in header]
    used = [place for place, name in enumerate(names) if name or (columns[place] != "").any()]
    if not used:
        raise source.error("the file is empty.")
    _refuse_other_rows(source, [(names[place], columns[place]) for place in used])
    named = {place: names[place] or f"column {place + 1}" for place in used}
    stored_as = {named[place]: kind for place, kind in (stored or {}).items() if place in named}
    as_written = {named[place]: written[place] for place in used}
    cells = [(named[place], columns[place]) for place in used]
    return named_table(source, cells, as_written, stored_as, has_header)


def _columns(source: Source, rows: Iterator[Row], header: Sequence[str], pad: bool) -> list[pd.Series]:
    """The rows' cells as written, in a Series for each name in `header`, indexed by line.

    With `pad`, a short row is filled with empty cells. Rows are packed a chunk at a time, since Python's
    strings are large.
    """
    width = len(header)
    lines, blocks, count = [], [], 0
    while chunk := list(islice(rows, min(max(_CHUNK_CELLS // width, 1), _CHUNK_ROWS))):
        for line, cells in chunk:
            if pad:
                cells.extend([""] * (width - len(cells)))
            if len(cells) != width:
                raise source.error(
                    f"this row has {len(cells)} cells and the header has {width}. Correct or remove the row"
                    + ("." if pad else "; a cell that holds the separator needs quotes."),
                    line,
                )
        lines.append(np.array([line for line, _ in chunk]))
        blocks.append(pa.array([cells for _, cells in chunk], pa.list_(pa.large_string())).flatten())
        count += len(chunk)
        source.check_size(count, width)
    if not blocks:
        raise source.error("there are no rows under the header.")
    index, every_cell = pd.Index(np.concatenate(lines)), pa.concat_arrays(blocks)
    blocks.clear()
    starts = np.arange(len(index)) * width
    return [text_series(every_cell.take(starts + place), index, name) for place, name in enumerate(header)]


def _refuse_other_rows(source: Source, columns: list[tuple[str, pd.Series]]) -> None:
    """Refuse rows that are no data: the header again, or a total."""
    lines = columns[0][1].index
    again = np.ones(len(lines), dtype=bool)
    for name, cells in columns:
        if not (again := again & (cells == name).to_numpy(bool)).any():
            break
    else:
        raise source.error(
            "the header appears again. Keep one table in the file, or if this row is data, give the "
            "columns other names.",
            lines[again][0],
        )
    first_words = next((cells for _, cells in columns if cells.iloc[-1]), columns[0][1])
    last = first_words.iloc[-1:]
    if matches(last, TOTAL)[0] and (first_words == last.iloc[0]).sum() == 1:
        raise source.error(f"{listing(last)} looks like a total. Remove it.", lines[-1])
