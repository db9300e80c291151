"""CSV and TSV. The csv module reads them, because pandas pads a short row and forgets line numbers."""

from __future__ import annotations

import codecs
import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from ratexp.errors import InputError
from ratexp.tables.grid import HEAD_ROWS, Row, count_wanted, filled_rows, find_header, read_grid
from ratexp.tables.source import Source, Table

_SEPARATORS = ",;\t|"


def read_delimited(source: Source, wanted: Sequence[str]) -> Table:
    encoding = "utf-8-sig" if codecs.lookup(source.encoding).name == "utf-8" else source.encoding
    try:
        with source.file.open(encoding=encoding, newline="") as file:
            top = list(islice(file, 4 * HEAD_ROWS))
            separator = max(_SEPARATORS, key=lambda candidate: _merit(source, top, candidate, wanted))
            cells = read_grid(source, _rows(source, chain(top, file), separator), wanted)
    except UnicodeError:
        raise source.error(
            f"the text is not valid {source.encoding.removesuffix('-sig')}. Save it as CSV UTF-8, "
            f"or name its encoding, as in {source.option('encoding', 'cp1252')} or "
            f"{source.option('encoding', 'utf-16')}."
        ) from None
    return Table(source, cells, point_is_decimal=separator == ",")


def _rows(source: Source, lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as problem:
        raise source.error(
            f"a quote is misplaced or never closed, or a cell is too long ({problem}).", line
        ) from None


def _merit(source: Source, top: list[str], separator: str, wanted: Sequence[str]) -> tuple[int, bool, int]:
    """A separator is right if it brings out the wanted names, and then if rows are as wide as the header."""
    head: list[Row] = []
    with suppress(InputError):  # a wrong separator breaks quotes, and `top` may end inside one
        head.extend(islice(filled_rows(_rows(source, top, separator)), HEAD_ROWS))
    if not head:
        return 0, False, 0
    header, *body = (cells for _, cells in head[find_header(head, wanted) :])
    regular = 2 * sum(len(cells) == len(header) for cells in body) > len(body)
    return count_wanted(header, wanted), regular and len(header) > 1, len(header)
