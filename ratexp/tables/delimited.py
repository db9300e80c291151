"""CSV and TSV. The csv module reads them, because pandas pads a short row and forgets line numbers."""

from __future__ import annotations

import bz2
import codecs
import csv
import gzip
import lzma
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import IO, Any

import numpy as np

from ratexp.errors import InputError
from ratexp.tables.grid import HEAD_ROWS, Row, count_wanted, filled_rows, find_header, read_grid
from ratexp.tables.source import Source
from ratexp.tables.table import Table

UNPACKERS: dict[str, Callable[..., IO[Any]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

_SEPARATORS = ",;\t| "
_SIGNATURES = {
    b"PK\x03\x04": "a workbook or a zip archive. End a workbook's name in .xlsx, or unpack the archive",
    b"\xd0\xcf\x11\xe0": "a workbook in the old .xls format. Save it as xlsx or CSV",
    b"PAR1\x15": "a Parquet file. End its name in .parquet",
    b"\x1f\x8b": "packed by gzip. Add .gz to its name",
}
_BLOCK = 2**22
_SMALL = 2**26  # bytes of text, which are parsed in a few seconds
_LONGEST_LINE = 2**20
# A cell such as `"Big" Co`. Quoting cannot give this, and many programs write TSV without any.
_BEGINS_WITH_QUOTATION = re.compile(r'(?<![^\t])"[^"\t\r\n]+"[^"\t\r\n][^\t\r\n]*')


def read_delimited(source: Source, wanted: Sequence[str]) -> Table:
    _refuse_other_formats(source)
    named = source.encoding or "utf-8"
    encoding = "utf-8-sig" if codecs.lookup(named).name == "utf-8" else named
    opener = UNPACKERS.get(source.file.suffix.lower(), open)
    try:
        with opener(source.file, "rt", encoding=encoding, newline="") as file:
            lines = _lines(source, file)
            top = _top(lines)
            separator = max(_SEPARATORS, key=lambda candidate: _merit(source, top, candidate, wanted))
            if opener is not open:
                _check_unpacked_size(source, separator)
            table = read_grid(source, _rows(source, chain(top, lines), separator), wanted)
    except UnicodeError:
        others = [name for name in ("utf-8", "cp1252", "utf-16") if not named.startswith(name)]
        raise source.error(
            f"the text is not valid {named.removesuffix('-sig')}. Name its encoding, as in "
            f"{' or '.join(source.option('encoding', name) for name in others)}."
        ) from None
    return replace(table, point_is_decimal=separator in ", ")


def _refuse_other_formats(source: Source) -> None:
    """Refuse a file that is named as text, and begins as another format does."""
    if source.file.is_file() and source.file.suffix.lower() not in UNPACKERS:
        with source.file.open("rb") as file:
            start = file.read(8)
        for signature, truth in _SIGNATURES.items():
            if start.startswith(signature):
                raise source.error(f"despite its name, this is {truth}.")


def _check_unpacked_size(source: Source, separator: str) -> None:
    """Count what a packed file holds, keeping none of it. Its own size says nothing of that."""
    size = rows = separators = 0
    with UNPACKERS[source.file.suffix.lower()](source.file, "rb") as file:
        while block := file.read(_BLOCK):
            codes = np.frombuffer(block, np.uint8)
            size += len(block)
            rows += max(int(np.count_nonzero(codes == ord(end))) for end in "\r\n")
            separators += int(np.count_nonzero(codes == ord(separator))) if separator != " " else 0
            source.check_size(rows, separators // max(rows, 1) + 1 if rows else 0, size)
            source.check_packing(size, _SMALL)


def _lines(source: Source, file: IO[str]) -> Iterator[str]:
    while line := file.readline(_LONGEST_LINE):
        if len(line) == _LONGEST_LINE:
            raise source.error(f"a line is over the limit of {_LONGEST_LINE:,} characters. Is this a table?")
        yield line


def _top(lines: Iterator[str]) -> list[str]:
    """Take enough lines to try each separator on, and fewer if they are very long."""
    top: list[str] = []
    size = 0
    while len(top) < 4 * HEAD_ROWS and size < _LONGEST_LINE and (line := next(lines, "")):
        top.append(line)
        size += len(line)
    return top


def _quoted(cell: re.Match[str]) -> str:
    return '"' + cell[0].replace('"', '""') + '"'


def _rows(source: Source, lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Each row's first line and its cells. Spaces around a cell are kept, since SQL will meet them."""
    if separator == "\t":
        lines = (_BEGINS_WITH_QUOTATION.sub(_quoted, text) if '"' in text else text for text in lines)
    if separator == " ":
        lines = (text.strip() + "\n" for text in lines)
    # The csv module sees a quote only at the very start of a cell.
    quoted_cell = re.compile(rf'(?<![^{separator}]) *("(?:[^"]|"")*+"?)')
    lines = (quoted_cell.sub(r"\1", text) if ' "' in text and separator != " " else text for text in lines)
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=separator == " ")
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
    """A separator is right if it brings out the wanted names, and then if rows are as wide as the header.

    Spaces stand in cells too, so they come last and must part nearly every row alike.
    """
    head: list[Row] = []
    with suppress(InputError):  # a wrong separator breaks quotes, and `top` may end inside one
        head.extend(islice(filled_rows(source, _rows(source, top, separator)), HEAD_ROWS))
    if not head:
        return 0, False, 0
    header, *body = (cells for _, cells in head[find_header(head, wanted) :])
    alike = sum(len(cells) - len(header) in (0, 1) for cells in body) if len(header) > 1 else 0
    if separator != " ":
        return count_wanted(header, wanted), 2 * alike > len(body), len(header)
    is_regular = alike > 0.9 * len(body)
    return count_wanted(header, wanted) if is_regular else 0, is_regular, 0
