"""From the rows of a text file or a worksheet to a header and its cells."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import pandas as pd

from ratexp.tables.source import Source
from ratexp.tables.text import TEXT, fold, listing, tidy, tidy_cells

Row = tuple[int, list[str]]  # the line that it starts on, and its cells

HEAD_ROWS = 60
_CHUNK_CELLS = 200_000
TOTAL = r"(?i)(grand |sub-?)?(totals?|sum|summe|gesamt|totale|totaal):?"


def filled_rows(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if "".join(row[1]).strip())


def count_wanted(cells: Sequence[str], wanted: Sequence[str]) -> int:
    return len(set(map(fold, cells)) & set(map(fold, wanted)))


def find_header(head: Sequence[Row], wanted: Sequence[str]) -> int:
    """The row that has most of the wanted names, among those that are wider than a title. Else the first."""
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in head]
    usual = sorted(filled)[len(filled) // 2]

    def merit(index: int) -> tuple[bool, int]:
        cells = head[index][1]
        unnamed_index = not cells[0].strip()
        return 2 * filled[index] + unnamed_index > usual, count_wanted(cells, wanted)

    return max(range(len(head)), key=merit)


def read_grid(
    source: Source, rows: Iterable[Row], wanted: Sequence[str], *, pad: bool = False
) -> pd.DataFrame:
    """The cells under the header. `pad` is for worksheets, which do not store a row's empty end."""
    rows = filled_rows(rows)
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        raise source.error("the file is empty.")
    start = find_header(head, wanted)
    line, header = head[start]
    source.check_size(columns=len(header))
    if start:
        source.warn(f"took line {line} as the header, and skipped what is above it.")
    if all(re.fullmatch(r"[-+\d.,eE ]*\d", name) for name in header):
        source.warn(f"took the numbers on line {line} as the header. If they are data, add a row of names.")
    body = chain(head[start + 1 :], rows)
    blocks: list[pd.DataFrame] = []
    while chunk := list(islice(body, _CHUNK_CELLS // min(len(header), 100))):
        blocks.append(_block(source, chunk, len(header), pad))
        source.check_size(len(blocks) * len(blocks[0]), len(header))
    if not blocks:
        raise source.error("there are no rows under the header.")
    return _checked(source, pd.concat(blocks).apply(tidy_cells), [tidy(name) for name in header])


def unique_names(source: Source, names: Sequence[str]) -> list[str]:
    twice = [name for name, count in Counter(names).items() if count > 1]
    if twice:
        raise source.error(f"more than one column is named {listing(twice)}. Give each its own name.")
    return list(names)


def _block(source: Source, rows: list[Row], width: int, pad: bool) -> pd.DataFrame:
    for line, cells in rows:
        if pad:
            cells.extend([""] * (width - len(cells)))
        if len(cells) != width:
            raise source.error(
                f"this row has {len(cells)} cells and the header has {width}. Correct or remove the row"
                + ("." if pad else "; a cell that holds the separator needs quotes."),
                line,
            )
    return pd.DataFrame([cells for _, cells in rows], index=[line for line, _ in rows], dtype=TEXT)


def _checked(source: Source, cells: pd.DataFrame, header: list[str]) -> pd.DataFrame:
    """Name the columns, and refuse rows that are no data: the header again, or a total."""
    used = [index for index, name in enumerate(header) if name or (cells[index] != "").any()]
    if not used:
        raise source.error("the file is empty.")
    again = np.all([cells[index] == header[index] for index in used], axis=0)
    if again.any():
        raise source.error(
            "the header appears again. Keep one table in the file, or if this row is data, give the "
            "columns other names.",
            cells.index[again][0],
        )
    last = cells.iloc[-1]
    first_words = cells[(last != "").idxmax()]
    totals = first_words[first_words.str.fullmatch(TOTAL)]
    if cells.index[-1] in totals.index and (totals == totals.iloc[-1]).sum() == 1:
        raise source.error(f"{listing([totals.iloc[-1]])} looks like a total. Remove it.", cells.index[-1])
    names = unique_names(source, [header[index] or f"column {index + 1}" for index in used])
    return cells[used].set_axis(names, axis="columns")
