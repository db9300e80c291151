"""From the rows of a text file or a worksheet to a table: its header and body, less titles and totals."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ratexp.errors import InputError
from ratexp.tables.identifiers import is_named_identifier
from ratexp.tables.source import Source
from ratexp.tables.table import Stored, Table, named_table
from ratexp.tables.text import MISSING, fold, listing, tidy

HEAD_ROWS = 60  # a title lies within so many rows, and so does a footer

_MOST_EMPTY_ROWS = 2**21  # twice the rows of a worksheet
_MOST_CELLS_IN_A_ROW = 2**14  # a worksheet's columns, which may all be saved though most are empty
_SAMPLE_ROWS = 300
_CHUNK_CELLS = 200_000
_CHUNK_ROWS = 250  # so few are freed before the garbage collector has to walk through them
Row = tuple[int, list[str]]  # the line that it starts on, and its cells

_LIKE_A_NUMBER = re.compile(r"\W{0,3}\d")
TOTAL = (
    r"(?i)(grand |sub-?)?(totals?|sum|summe|gesamt|gesamtsumme|totale|totaal|合計|合计|итого)\b\W*(\(.*\))?"
)
_STATISTIC = re.compile(r"(?i)(.* )?(totals?|average|mean|median|count|min|max|all)\b.*")
_WORDS = re.compile(r"[^\W\d](?:[^\W\d]|[ .'-])*")
_LOOKS_LIKE_A_NUMBER = "9"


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


def count_wanted(cells: Sequence[str], wanted: Sequence[str]) -> int:
    return len(set(map(fold, cells)) & set(map(fold, wanted))) if wanted else 0


def find_header(head: Sequence[Row], wanted: Sequence[str]) -> int:
    """The row that has most of the wanted names, among those that are wider than a title. Else the first."""
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in head]
    usual = sorted(filled)[len(filled) // 2]
    is_wide = [
        2 * count + (not cells[0].strip()) > usual for count, (_, cells) in zip(filled, head, strict=True)
    ]
    names = set(map(fold, wanted))
    best, most = 0, -1
    for index in [index for index, wide in enumerate(is_wide) if wide] or range(len(head)):
        found = len(names.intersection(map(fold, head[index][1])))
        if found > most:
            best, most = index, found
        if most == len(names):
            break
    return best


def usual_width(rows: Sequence[Row]) -> int:
    return Counter(len(cells) for _, cells in rows).most_common(1)[0][0]


def fitted_header(source: Source, header: list[str], body: Sequence[Row]) -> list[str]:
    """A text file's header, less trailing separators that its rows lack, and with a gap for any row names."""
    if not body:
        return header
    width = usual_width(body)
    if width < len(header) and not any(map(str.strip, header[width:])):
        return header[:width]
    longer = [cells for _, cells in body if len(cells) == width == len(header) + 1]
    if any(cells[-1].strip() for cells in longer) and _are_row_names(
        [cells[0] for cells in longer], header[0]
    ):
        source.warn("the header has no name for the first column, which is taken to name the rows.")
        return ["", *header]
    return header


def _are_row_names(cells: Sequence[str], first_name: str) -> bool:
    """Whether a first column is as R writes it: different words, or numbers that count rows."""
    if len(set(cells)) < max(len(cells), 2) or is_named_identifier(first_name):
        return False
    if all(cell.strip().isdecimal() for cell in cells):
        numbers = list(map(int, cells))
        return numbers == sorted(numbers) or max(numbers) < 10 * len(numbers)
    return not any(map(_LIKE_A_NUMBER.match, cells))


def given_names(source: Source, head: Sequence[Row], is_sheet: bool) -> list[str] | None:
    """The names for a file that has no header, or None if it is to have one."""
    if source.header is None or source.header is True:
        return None
    width = max(len(cells) for _, cells in head) if is_sheet else usual_width(head[::-1])
    if source.header is False:
        return [f"column_{number}" for number in range(1, width + 1)]
    names = list(map(str, source.header))
    first = head[find_header(head, names)][1]
    if 2 * count_wanted(first, names) > len(first):
        return None  # new rows may bring the names that the training file lacked
    is_trailing = width > len(names) and not any(
        cell.strip() for _, cells in head for cell in cells[len(names) :]
    )
    if len(names) != width and not is_trailing:
        raise source.error(
            f"the rows have {width} cells, and no header, but the names are {listing(names)}. "
            f"Name each column, as in {source.option('header', '[income,home]')}.",
            head[0][0],
        )
    return names


def refuse_data_as_header(source: Source, header: Row, body: Sequence[Row], wanted: Sequence[str]) -> None:
    """Refuse a header whose cells look like those below them.

    A word above numbers is surely a name, and so is one that was asked for and is not among its cells.
    """
    line, names = header[0], [name.strip() for name in header[1]]
    if len(names) > 1 and names in ([str(n + start) for n in range(len(names))] for start in (0, 1)):
        return  # as pandas numbers the columns of an array
    rows = [cells for _, cells in body if len(names) == 1 or cells != header[1]]
    asked_for, like_data, like_names = set(map(fold, wanted)), 0, 0
    for place, name in enumerate(names):
        below = Counter(cells[place].strip() for cells in rows if place < len(cells))
        del below[""]
        if name.lower() in ("", *MISSING) or not below:
            continue
        over_numbers = 2 * sum(n for cell, n in below.items() if _LIKE_A_NUMBER.match(cell)) > below.total()
        if name in below or (over_numbers and _LIKE_A_NUMBER.match(name)):
            like_data += 1
        elif over_numbers or fold(name) in asked_for:
            return
        elif 2 * len(below) <= below.total():  # among values that never repeat, a new one shows nothing
            like_names += 1
    if like_data > like_names:
        raise source.error(
            f"the header seems to be missing, since this row looks like data. Add a row of names, "
            f"or give {source.option('header', 'false')} to call the columns column_1, column_2 and so on. "
            f"If these are the names, give {source.option('header', 'true')}.",
            line,
            names,
        )


class BodySample:
    """Some rows that are surely data, each with a cell for every column.

    Another row is data if one of its cells looks like others in its column.
    """

    def __init__(self, rows: Sequence[Sequence[str]], width: int) -> None:
        self.width, self.count = width, len(rows)
        self._looks = cache(lambda place: Counter(_look(row[place]) for row in rows if row[place].strip()))

    def is_note(self, cells: Sequence[str], may_be_full: bool = False) -> bool:
        """Whether a row at the table's edge is no data.

        None of its cells looks like its column. It also has words where numbers belong, or is a short row or
        a lone sentence. Unless it `may_be_full`, as a row of units is, a row with no gap is data.
        """
        filled = self._filled(cells)
        if len(cells) < self.width:
            if self._may_begin_a_row(cells[0]):
                return False
            # The separator may have cut a sentence before a number, as in "Source: the bank, 2024".
            filled = [
                (place, cell) for place, cell in filled if not (place and re.match(r" \d", cells[place]))
            ]
        if not self.count or self.width < 2 or any(self._fits(place, cell) for place, cell in filled):
            return False
        if len(cells) != self.width:
            return True
        if len(filled) == self.width and not (may_be_full and self.width > 2):
            return False
        is_sentence = len(filled) == 1 and self.width > 2 and re.search(r"\w[ :]", filled[0][1])
        return bool(is_sentence) or any(self._holds_numbers(place) for place, _ in filled)

    def is_total(self, cells: Sequence[str]) -> bool:
        """Whether a row begins with a word such as Total or, if it has gaps, such as Average.

        A row with a word that its column has is data, though it be of the firm Total.
        """
        filled = self._filled(cells)
        words = [(place, cell) for place, cell in filled if _look(cell) != _LOOKS_LIKE_A_NUMBER]
        if not self.count or not words or self._fits(*words[0]):
            return False
        if any(self._fits(place, cell) for place, cell in words if _WORDS.fullmatch(cell)):
            return False
        has_gaps = len(words) == 1 < len(filled) < self.width and filled[0] == words[0]
        return bool(re.fullmatch(TOTAL, words[0][1]) or (has_gaps and _STATISTIC.fullmatch(words[0][1])))

    def _filled(self, cells: Sequence[str]) -> list[tuple[int, str]]:
        stripped = enumerate(map(str.strip, cells[: self.width]))
        return [(place, cell) for place, cell in stripped if cell.lower() not in ("", *MISSING)]

    def _fits(self, place: int, cell: str) -> bool:
        return _look(cell) in self._looks(place)

    def _may_begin_a_row(self, cell: str) -> bool:
        """Whether a first cell may be that of a row which was cut short, perhaps within this cell."""
        looks, own = self._looks(0), _look(cell)
        is_among_names = 2 * len(looks) > looks.total() > 0 and len(own) <= max(map(len, looks))
        is_a_beginning = own != "" and any(look.startswith(own) for look in looks)
        return is_a_beginning or (is_among_names and _WORDS.fullmatch(own) is not None)

    def _holds_numbers(self, place: int) -> bool:
        looks = self._looks(place)
        return 2 * sum(count for look, count in looks.items() if _LOOKS_LIKE_A_NUMBER in look) > looks.total()


def _look(cell: str) -> str:
    """A cell less its case and signs, with a 9 for each number: -1,200.50 and (7) look alike."""
    return re.sub(r"\d[\d.,' ]*", _LOOKS_LIKE_A_NUMBER, cell.casefold()).strip(" ()+-")
