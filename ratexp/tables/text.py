"""Cells as text: tidying, comparing and quoting it."""

from __future__ import annotations

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable

import pandas as pd

TEXT = pd.StringDtype("pyarrow")
MISSING = ("", "?", "na", "n/a", "#n/a", "nan", "null")

_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


def tidy(text: str) -> str:
    """One spelling for texts that look alike. No control character survives to reach a terminal."""
    return _BLANKS.sub(" ", _INVISIBLE.sub("", unicodedata.normalize("NFC", text))).strip()


def tidy_cells(cells: pd.Series) -> pd.Series:
    cells = cells.astype(TEXT).fillna("").str.strip()
    untidy = cells.str.contains("[^ -~]|  ")
    if not untidy.any():
        return cells
    return cells.mask(untidy, cells[untidy].map({text: tidy(text) for text in cells[untidy].unique()}))


def fold(text: str) -> str:
    """What is left of a name when case, spacing and underscores do not count."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", tidy(text)).casefold()).strip()


def respell(values: Iterable[str], known: Collection[str]) -> list[str]:
    """Each value in its known spelling, where exactly one folds to the same."""
    spellings = Counter(map(fold, known))
    proper = {fold(text): text for text in known if spellings[fold(text)] == 1}
    return [proper.get(fold(value), value) for value in values]


def show_number(value: float) -> str:
    """The shortest text that reads back as the same number."""
    return repr(float(value) + 0.0).removesuffix(".0")


def quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def listing(texts: Iterable[str], most: int = 40) -> str:
    """Quoted texts for a message, cut where they are many or long."""
    shown = [quote(text if len(text) <= 60 else text[:57] + "...") for text in texts]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")
