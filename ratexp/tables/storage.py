"""How a column's cells were stored, where reading them changed that. SQL meets them as they were stored."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from ratexp.tables.table import Table


@dataclass(frozen=True)
class Storage:
    """One column as a database would hold it.

    `name` is the column's name as it was written. `spellings` gives for a category, or for "" as the missing
    cell, all the texts that were read as it, unless that is only the category itself. `type` is "text" for
    numbers that were stored as text, and "single" for floats of 32 bits or fewer.
    """

    name: str
    spellings: Mapping[str, Sequence[str]] = field(default_factory=dict)
    type: Literal["", "text", "single"] = ""


def category_storage(table: Table, name: str, values: np.ndarray) -> Storage:
    """The storage of a column whose rows were read as these texts, with "" for a missing cell."""
    written = table.as_written(name)
    if written.dtype == object:  # its cells may be anything, also lists, which cannot be hashed
        written = written.map(str, na_action="ignore")
    first_rows = np.flatnonzero(~written.duplicated() & written.notna())
    spellings: defaultdict[str, set[str]] = defaultdict(set)
    for category, cell in zip(values[first_rows], written.iloc[first_rows], strict=True):
        if str(cell) != category:
            spellings[category] |= {category, str(cell)}
    return Storage(_written_name(written, name), {key: sorted(texts) for key, texts in spellings.items()})


def number_storage(table: Table, name: str, values: np.ndarray) -> Storage:
    """The storage of a column whose rows were read as these floats, with NaN for a missing cell."""
    written = table.as_written(name)
    written_name = _written_name(written, name)
    gaps = written[np.isnan(values)].dropna()
    markers = sorted({str(cell) for cell in gaps.unique()} - {""})
    spellings = {"": markers} if markers else {}
    if table.stores_numbers(name):
        is_single = written.dtype.kind == "f" and written.dtype.itemsize < 8
        return Storage(written_name, spellings, "single" if is_single else "")
    # A text file has no types. Whoever loads it gets numbers, unless a marker such as ? is among them.
    is_text = bool(markers) or (table.source.has_types and pd.api.types.infer_dtype(written) == "string")
    return Storage(written_name, spellings, "text" if is_text else "")


def _written_name(written: pd.Series, name: str) -> str:
    """The header's own text, or `name` where the header left the column's name empty."""
    return str(written.name) if str(written.name).strip() else name
