"""A column as its different texts, so that each is looked at once."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ratexp.tables.text import show_number, tidy

_MINUS_SIGNS_AND_ARABIC_MARKS = {"−": "-", "–": "-", "—": "-", "٫": ".", "٬": ","}


@dataclass(frozen=True, eq=False)
class Distinct:
    """A column's different tidy `texts`, with "" for a missing cell, and each row's place among them."""

    texts: list[str]
    places: np.ndarray

    @classmethod
    def of(cls, cells: pd.Series) -> Distinct:
        if cells.dtype == object:  # its cells may be anything, also lists, which cannot be hashed
            cells = cells.astype("string")
        places, values = pd.factorize(cells)
        texts = np.asarray(values, dtype=object).tolist()
        if not isinstance(cells.dtype, pd.StringDtype):
            texts = [show_number(value) if isinstance(value, float) else str(value) for value in texts]
        if (places < 0).any():
            return cls([*texts, ""], places).replaced([*map(tidy, texts), ""], merge=True)
        written = cls(texts, places)
        return written if _are_tidy(texts) else written.replaced(list(map(tidy, texts)))

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.places, minlength=len(self.texts))

    @cached_property
    def filled(self) -> np.ndarray:
        return np.fromiter(map(bool, self.texts), bool, len(self.texts))

    @property
    def rows(self) -> np.ndarray:
        """Each row's text."""
        return np.array(self.texts, dtype=object)[self.places]

    def replaced(self, texts: list[str], merge: bool = False) -> Distinct:
        """With other texts in the place of these. Those that are now equal become one."""
        if texts == self.texts and not merge:
            return self
        places, different = pd.factorize(np.array(texts, dtype=object))
        return Distinct(different.tolist(), places[self.places])

    def without(self, markers: Collection[str]) -> Distinct:
        """With "" in place of each marker of a missing cell. The markers are in lower case."""
        markers = set(markers)
        if not markers or markers.isdisjoint(map(str.lower, self.texts)):
            return self
        return self.replaced(["" if text.lower() in markers else text for text in self.texts])

    def chosen(self, is_chosen: np.ndarray) -> list[str]:
        return [self.texts[place] for place in np.flatnonzero(is_chosen)]

    def first_row(self, is_chosen: np.ndarray) -> int:
        return int(is_chosen[self.places].argmax())


def _are_tidy(texts: Sequence[str]) -> bool:
    """A quick test, which only plain ASCII can pass."""
    joined = "|".join(["", *texts, ""])
    has_stray_space = " " in joined and any(stray in joined for stray in ("  ", " |", "| "))
    return joined.isascii() and joined.isprintable() and not has_stray_space


def in_ascii_digits(texts: list[str]) -> list[str]:
    """Tidy texts with ASCII for the digits and signs of any script. NFKC would also turn 10² into 102."""
    joined = "\n".join(texts)
    if joined.isascii():
        return texts
    plain = dict(_MINUS_SIGNS_AND_ARABIC_MARKS)
    for sign in set(joined):
        if sign.isdecimal():
            plain[sign] = str(int(sign))
        elif "！" <= sign <= "￦":  # the full-width forms
            plain[sign] = unicodedata.normalize("NFKC", sign)
    return joined.translate(str.maketrans(plain)).split("\n")


def shapes_of(texts: Sequence[str], digits: str = "123456789") -> Distinct:
    """Tidy texts with a 9 for each of these digits. A million amounts or dates have only a few shapes."""
    as_nines = bytes.maketrans(digits.encode(), b"9" * len(digits))
    shapes = "\n".join(texts).encode().translate(as_nines).decode().split("\n")[: len(texts)]
    places, different = pd.factorize(np.array(shapes, dtype=object))
    return Distinct(different.tolist(), places)
