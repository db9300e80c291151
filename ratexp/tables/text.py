"""Cells as text: tidying, comparing and quoting it."""

from __future__ import annotations

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pd.StringDtype("pyarrow")
MISSING = ("?", "na", "n/a", "#n/a", "nan", "null")

_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


def tidy(text: str) -> str:
    """One spelling for texts that look alike. No control character survives to reach a terminal."""
    return _BLANKS.sub(" ", _INVISIBLE.sub("", unicodedata.normalize("NFC", text))).strip()


def tidy_cells(cells: pd.Series) -> pd.Series:
    """A column as tidy text, with "" for a missing cell."""
    texts = pc.ascii_trim_whitespace(pc.fill_null(pa.array(cells.astype(TEXT).array), ""))
    if not pc.all(pc.ascii_is_printable(texts)).as_py() or pc.any(pc.match_substring(texts, "  ")).as_py():
        distinct = pc.unique(texts)
        tidied = pa.array(map(tidy, distinct.to_pylist()), texts.type)
        texts = tidied.take(pc.index_in(texts, distinct))
    return text_series(texts, cells.index, cells.name)


def text_series(texts: pa.Array, index: pd.Index, name: object) -> pd.Series:
    return pd.Series(pd.arrays.ArrowStringArray(texts), index, name=name, copy=False)


def matches(texts: pa.Array | pd.Series, pattern: str) -> np.ndarray:
    """Which texts match an RE2 pattern whole. pandas' own `fullmatch` differs from version to version."""
    texts = pa.array(texts.array) if isinstance(texts, pd.Series) else texts
    return np.asarray(pc.match_substring_regex(texts, f"^(?:{pattern})$"), dtype=bool)


def fold(text: str) -> str:
    """What is left of a name when case, spacing and underscores do not count."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", tidy(text)).casefold()).strip()


def respell(values: Iterable[str], known: Collection[str]) -> list[str]:
    """Each value as it is if it is known, else as the one known value that differs from it only in form.

    Case, spacing and underscores are form, and so are 1 and 0 for True and False.
    """
    known = set(known)
    spellings = Counter(map(_gist, known))
    proper = {_gist(text): text for text in known if spellings[_gist(text)] == 1}
    return [value if value in known else proper.get(_gist(value), value) for value in values]


def _gist(text: str) -> str:
    folded = fold(text)
    return {"true": "1", "false": "0"}.get(folded, folded)


def near_twins(values: Iterable[str]) -> list[str]:
    """The values that differ from another only in case, spacing or a full stop."""
    texts = pa.array(list(values), pa.large_string())
    groups = np.asarray(pc.dictionary_encode(pc.ascii_rtrim(_folded(texts), ".")).indices)
    twins = np.flatnonzero(np.bincount(groups)[groups] > 1)
    return list(texts.take(twins[np.argsort(groups[twins], kind="stable")]).to_pylist())


def _folded(texts: pa.Array) -> pa.Array:
    """`fold` of each text. Arrow does the plain ASCII ones, which are most, many times as fast."""
    folded = pc.replace_substring(pc.ascii_lower(texts), "_", " ")
    others = pc.or_(pc.invert(pc.ascii_is_printable(texts)), pc.match_substring(folded, "  "))
    by_python = pa.array(map(fold, texts.filter(others).to_pylist()), texts.type)
    return pc.replace_with_mask(pc.ascii_trim(folded, " "), others, by_python)


def show_number(value: float) -> str:
    """The shortest text that reads back as the same number."""
    return repr(float(value) + 0.0).removesuffix(".0")


def quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def listing(texts: Iterable[str], most: int = 40) -> str:
    """Quoted texts for a message, cut where they are many or long."""
    texts = list(texts)
    shown = ", ".join(quote(text if len(text) <= 60 else text[:57] + "...") for text in texts[:most])
    return shown + (f" and {len(texts) - most:,} more" if len(texts) > most else "")
