"""Telling a table's rows from what stands around them: a title, a row of units, totals and notes.

One rule serves for all. A row is data if one of its cells looks like others in its column.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache

from ratexp.tables.text import MISSING

TOTAL = (
    r"(?i)(grand |sub-?)?(totals?|sum|summe|gesamt|gesamtsumme|totale|totaal|合計|合计|итого)\b\W*(\(.*\))?"
)
_STATISTIC = re.compile(r"(?i)(.* )?(totals?|average|mean|median|count|min|max|all)\b.*")
_WORDS = re.compile(r"[^\W\d](?:[^\W\d]|[ .'-])*")
_LOOKS_LIKE_A_NUMBER = "9"


class BodySample:
    """Some rows that are surely data, each with a cell for every column."""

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
