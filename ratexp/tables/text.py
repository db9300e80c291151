"""Cells as text: tidying, comparing and quoting it, and looking at each different text once."""

from __future__ import annotations

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

MISSING = ("?", "na", "n/a", "#n/a", "nan", "null")

_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_SHORT_WORDS = ("y", "n", "no", "ok", "ja", "si", "sí", "on", "off", "non", "nee", "all")
_FIRST_WORD_CODE = -1e300
_MINUS_SIGNS_AND_ARABIC_MARKS = {"−": "-", "–": "-", "—": "-", "٫": ".", "٬": ","}


def tidy(text: str) -> str:
    """One spelling for texts that look alike. No control character survives to reach a terminal."""
    if text.isascii() and text.isprintable():
        return " ".join(text.split())
    return _BLANKS.sub(" ", _INVISIBLE.sub("", unicodedata.normalize("NFC", text))).strip()


def fold(text: str) -> str:
    """What is left of a name when case, spacing and underscores do not count."""
    return " ".join(unicodedata.normalize("NFKC", tidy(text)).casefold().replace("_", " ").split())


def gist(text: str) -> str:
    """What is left of a category: as `fold`, less a final full stop, and with 1 and 0 for True and False."""
    folded = fold(text).rstrip(".") or tidy(text)
    return {"true": "1", "false": "0"}.get(folded, folded)


def respell(values: Iterable[str], known: Collection[str]) -> list[str]:
    """Each value as it is if it is known, else as the one known value that has its gist."""
    known = set(known)
    spellings = Counter(map(gist, known))
    proper = {gist(text): text for text in known if spellings[gist(text)] == 1}
    return [value if value in known else proper.get(gist(value), value) for value in values]


def commonest_spellings(counts: Mapping[str, int]) -> list[str]:
    """For each of these counted texts, the commonest one with its gist. In a short code, case counts."""
    keys = {text: tidy(text) if _is_short_code(text) else gist(text) for text in counts}
    commonest: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        commonest.setdefault(keys[text], text)
    return [commonest[key] for key in keys.values()]


def _is_short_code(text: str) -> bool:
    """Whether a text has at most two different letters in at most three, as the ratings Aa and Baa1 do."""
    letters = [sign for sign in text.lower() if sign.isalpha()]
    return 0 < len(letters) <= 3 and len(set(letters)) <= 2 and gist(text) not in _SHORT_WORDS


def near_twins(values: Collection[str]) -> list[str]:
    """Those of these different values that have the gist of another."""
    gists = list(map(gist, values))
    spellings = Counter(gists)
    return sorted(value for value, own in zip(values, gists, strict=True) if spellings[own] > 1)


def word_code(place: int) -> float:
    """The float that stands for one of the words in a column of numbers. It lies below any real amount."""
    return _FIRST_WORD_CODE * (place + 1)


def is_word_code(value: float) -> bool:
    return float("-inf") < value <= _FIRST_WORD_CODE


def show_number(value: float) -> str:
    """The shortest text that reads back as the same number."""
    return repr(float(value) + 0.0).removesuffix(".0")


def show_value(value: float, spelled: Mapping[str, float]) -> str:
    """A number, or the user's own words if `spelled` has some for it."""
    return next((quote(text) for text, own in spelled.items() if own == value), show_number(value))


def quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def listing(texts: Iterable[str], most: int = 40) -> str:
    """Quoted texts for a message, cut where they are many or long."""
    texts = list(texts)
    shown = ", ".join(quote(text if len(text) <= 60 else text[:57] + "...") for text in texts[:most])
    return shown + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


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
