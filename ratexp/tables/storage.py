"""How a column's cells were stored in training. SQL meets them in that form."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd

from ratexp.tables.table import Table
from ratexp.tables.text import fold, show_number, word_code

Type = Literal["", "text", "integer", "double", "single", "boolean", "temporal"]
Layout = Literal["", "zoned", "digits"]

# The texts that `pandas.read_csv` takes for an empty cell in any column.
_LOST_IN_CSV = {
    *("NA", "N/A", "n/a", "#N/A", "#N/A N/A", "#NA", "<NA>", "None", "NULL", "null"),
    *("NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
}

_TYPES: dict[str, Type] = {  # by what `infer_dtype` calls a column
    "integer": "integer",
    "boolean": "boolean",
    **dict.fromkeys(("floating", "mixed-integer-float", "decimal"), "double"),
    **dict.fromkeys(("datetime64", "datetime", "date", "time"), "temporal"),
}
_WHOLE = r" *(0|-?[1-9]\d{0,17}) *"
_TIME = r"\d\d:\d\d(:\d\d(\.\d+)?)?"
_DAY = r"\d{4}-\d\d-\d\d"
_LAYOUTS: dict[str, dict[Layout, str]] = {  # by kind, the texts that every engine reads
    "times": {"": _TIME},
    "dates": {
        "": rf"{_DAY}([ T]{_TIME})?",
        "zoned": rf"{_DAY}[ T]{_TIME}(Z|[-+]\d\d:\d\d)",
        "digits": r"(19|20|21)\d{6}(\.0)?",
    },
}
_MOST_REMOVED = 12  # different characters around a column's numbers


@dataclass(frozen=True)
class Storage:
    """One column as a database would hold it.

    Parameters
    ----------
    name : str
        As it was written.
    spellings : mapping
        By value, the texts that were read as it. The key is a category, a number as `show_number` writes
        it, or "" for a missing cell. A category that was only ever written as itself is left out, and so is
        a number that `replaced` and a cast recover.
    type : str
        "single" is for floats of 32 bits or fewer, and "" for a type that was not recorded.
    is_typed : bool
        False for a text file's column. Its `type` is then the one that pandas would give it.
    replaced : mapping
        What to put in place of each of these characters, to make its text a plain number.
    has_twins : bool
        Whether texts that differ only in form, such as AA and Aa, have different values.
    layout : str
        "zoned" for dates with a time zone, and "digits" for dates such as 20230406.
    is_opaque : bool
        Whether some cell's value takes more reading than all this describes.
    """

    name: str
    spellings: Mapping[str, Sequence[str]] = field(default_factory=dict)
    type: Type = ""
    is_typed: bool = True
    replaced: Mapping[str, str] = field(default_factory=dict)
    has_twins: bool = False
    layout: Layout = ""
    is_opaque: bool = False


def category_storage(table: Table, name: str, values: np.ndarray) -> Storage:
    """The storage of a column whose rows were read as these texts, with "" for a missing cell."""
    storage = declared_storage(table, name)
    texts, categories = _different_cells(table.as_written(name), values)
    pairs = list(zip(texts, categories, strict=True))
    filled = texts[texts != ""]
    if not storage.is_typed and filled.str.fullmatch(_WHOLE).all():
        storage = replace(storage, type="integer")
    elif not storage.is_typed and filled.isin(["True", "TRUE", "true", "False", "FALSE", "false"]).all():
        storage = replace(storage, type="boolean")
    respelled = [(text, category) for text, category in pairs if text != category]
    return replace(
        storage,
        spellings=_by_value(respelled + [(category, category) for _, category in respelled]),
        has_twins=_has_twins(pairs),
    )


def number_storage(table: Table, name: str, values: np.ndarray, kind: str) -> Storage:
    """The storage of a column of any numeric `kind`, whose rows were read as these floats."""
    storage, written = declared_storage(table, name), table.as_written(name)
    if table.stored_as.get(name) == "days":  # engines share no type for durations
        return replace(storage, is_opaque=True)
    if storage.type == "temporal" and written.dtype.kind == "M":
        return replace(storage, layout="" if pd.DatetimeIndex(written[:1]).tz is None else "zoned")

    has_numbers = kind == "numbers" and storage.type in ("integer", "double", "single")
    rows = np.isnan(values) if has_numbers else slice(None)  # then only a marker, such as -999, is news
    texts, numbers = _different_cells(written[rows], values[rows])
    is_listed = ~np.isfinite(numbers) | (numbers <= word_code(0))
    if kind == "ordered":
        is_listed |= pd.to_numeric(texts, errors="coerce").to_numpy(float) != numbers
    keys = ["" if np.isnan(number) else show_number(number) for number in numbers[is_listed]]
    listed = [(text, key) for text, key in zip(texts[is_listed], keys, strict=True) if text]
    storage = replace(storage, spellings=_by_value(listed), has_twins=_has_twins(listed))
    if has_numbers:
        return storage

    others = texts[~is_listed]
    if kind in _LAYOUTS:
        for layout, pattern in _LAYOUTS[kind].items():
            if others.str.fullmatch(f" *{pattern} *").all():
                return replace(storage, layout=layout)
        return replace(storage, is_opaque=True)
    replaced = _replacements(others.tolist(), numbers[~is_listed])
    if replaced is None:
        return replace(storage, is_opaque=True)
    if storage.is_typed or replaced:
        return replace(storage, replaced=replaced)
    return replace(storage, type=_type_of_numerals(others, [text for text, _ in listed]))


def declared_storage(table: Table, name: str) -> Storage:
    """A column's written name and its type, before its cells are looked at."""
    written = table.as_written(name)
    held = written.cat.categories if isinstance(written.dtype, pd.CategoricalDtype) else written
    stored_type = _TYPES.get(pd.api.types.infer_dtype(held), "text")
    if held.dtype.kind == "f" and held.dtype.itemsize < 8:
        stored_type = "single"
    written_name = str(written.name) if str(written.name).strip() else name
    return Storage(written_name, type=stored_type, is_typed=table.source.has_types)


def _different_cells(written: pd.Series, values: np.ndarray) -> tuple[pd.Series, np.ndarray]:
    """Each different cell that is not null, as text, and the value that it was read as."""
    if written.dtype == object:  # its cells may be anything, also lists, which cannot be hashed
        written = written.map(str, na_action="ignore")
    first_rows = np.flatnonzero(~written.duplicated() & written.notna())
    return written.iloc[first_rows].astype("string").reset_index(drop=True), values[first_rows]


def _by_value(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Pairs of a text and its value, as each value's sorted texts."""
    texts = defaultdict(set)
    for text, value in pairs:
        texts[value].add(text)
    return {value: sorted(own) for value, own in texts.items()}


def _has_twins(pairs: Iterable[tuple[str, str]]) -> bool:
    """Given pairs of a text and its value: whether two texts that SQL may take for one differ in value."""
    values = {"": ""}
    for text, value in pairs:
        form = fold(text).removesuffix(".0")
        form = {"true": "1", "false": "0"}.get(form, form)
        if values.setdefault(form, value) != value:
            return True
    return False


def _replacements(texts: Sequence[str], numbers: np.ndarray) -> dict[str, str] | None:
    """The replacements of characters after which each text casts to its number, or None if none will do.

    A full stop is never removed: were the column loaded as numbers after all, that would multiply them.
    """
    joined = "".join(texts)
    if re.fullmatch(r"[-+0-9.eE ]*", joined) and _casts_to(texts, numbers):
        return {}
    removed = dict.fromkeys(sorted(set(joined) - set("-0123456789.")), "")
    if len(removed) > _MOST_REMOVED:
        return None
    for comma in ("", "."):
        replaced = removed | {",": comma}
        changes = str.maketrans(replaced)
        if _casts_to([text.translate(changes) for text in texts], numbers):
            return replaced
    return None


def _casts_to(texts: Sequence[str], numbers: np.ndarray) -> bool:
    try:
        return np.array_equal(np.array(texts, dtype=float), numbers)
    except ValueError:
        return False


def _type_of_numerals(numerals: pd.Series, listed: Iterable[str]) -> Type:
    """The type that pandas gives a text file's column of these plain numbers and `listed` other texts."""
    others = pd.Series([text for text in listed if text not in _LOST_IN_CSV], dtype=object)
    if pd.to_numeric(others, errors="coerce").isna().any():
        return "text"
    is_whole = numerals.str.fullmatch(r" *[-+]?\d{1,18} *").all() and others.str.fullmatch(_WHOLE).all()
    return "integer" if is_whole else "double"
