"""How a table's cells become bits, each with a readable name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ratexp.contracts.samples import CHUNK_ROWS, Samples
from ratexp.tables.kinds import LEFT_OUT
from ratexp.tables.scale import Scale, show_cut, show_value
from ratexp.tables.schema import Reading, Schema, is_missing
from ratexp.tables.text import quote, show_number

_IMPLIED = Schema(())


@dataclass(frozen=True)
class Column:
    """One column's bits: one for each threshold, category and special code, and then `is missing`.

    Its values are floats with NaN for a missing cell, or texts with "". A missing cell or a code sets no
    bit but its own. `has_gaps` is true if any row, held out or not, had a missing cell, and changes only
    how conditions are worded. `scale` and `spelled` say how its floats are printed, as in `tables.scale`.
    """

    name: str
    is_numeric: bool
    thresholds: Sequence[float] = ()
    categories: Sequence[str] = ()
    missing_bit: bool = False
    has_gaps: bool = False
    codes: Sequence[float] = ()
    scale: Scale = ""
    spelled: Mapping[str, float] = field(default_factory=dict)

    @property
    def bit_names(self) -> list[str]:
        above = ">=" if self.scale else ">"
        return [
            *(f"{self.name} {above} {show_cut(cut, self.scale, self.spelled)}" for cut in self.thresholds),
            *(f"{self.name} is {quote(category)}" for category in self.categories),
            *(f"{self.name} is {show_value(code, self.spelled)}" for code in self.codes),
            *([f"{self.name} is missing"] if self.missing_bit else []),
        ]

    def bits(self, values: np.ndarray) -> np.ndarray:
        """Booleans of shape (rows, bits) for this column's values, in the order of `bit_names`."""
        if self.is_numeric:
            bits = values[:, None] > np.asarray(self.thresholds)
            if self.codes:
                coded = values[:, None] == np.asarray(self.codes)
                bits = np.hstack([bits & ~coded.any(axis=1, keepdims=True), coded])
        else:
            bits = pd.Index(self.categories).get_indexer(values)[:, None] == np.arange(len(self.categories))
        return np.column_stack([bits, is_missing(values)]) if self.missing_bit else bits


@dataclass(frozen=True)
class Encoding:
    """How a table became bits. A Dataset keeps it, as JSON, in its `encoding`.

    Parameters
    ----------
    columns : sequence of Column
        The features, in the order of their bits.
    label : str, optional
        The column of decisions.
    identifiers : sequence of str
        The columns that name a row.
    schema : Schema, optional
        How the cells were read. By default, what the other parameters imply.

    Examples
    --------
    >>> encoding = Encoding([Column("pay", is_numeric=True, thresholds=[900, 2000])])
    >>> encoding.bit_names
    ['pay > 900', 'pay > 2000']
    >>> new = encoding.schema.open(pd.DataFrame({"pay": [1500]}))
    >>> encoding.encode(encoding.schema.read(new), np.arange(1)).take().tolist()
    [[1, 0]]
    """

    columns: Sequence[Column]
    label: str | None = None
    identifiers: Sequence[str] = ()
    schema: Schema = _IMPLIED

    def __post_init__(self) -> None:
        if self.schema is _IMPLIED:
            object.__setattr__(self, "schema", _implied_schema(self.columns, self.label, self.identifiers))

    @staticmethod
    def describes(stored: Mapping[str, Any] | None) -> bool:
        """Whether a Dataset's `encoding` is that of a table. A plugin may keep its own there."""
        return stored is not None and stored.keys() == {"columns", "label", "identifiers", "schema"}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Encoding:
        columns = [Column(**column) for column in stored["columns"]]
        return cls(columns, stored["label"], stored["identifiers"], Schema.from_json(stored["schema"]))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def bit_names(self) -> list[str]:
        return [name for column in self.columns for name in column.bit_names]

    def encode(self, values: Mapping[str, np.ndarray], rows: np.ndarray) -> Samples:
        """The bits of the rows at these positions, given each feature's values by name."""
        return Samples.from_bits(
            np.hstack([column.bits(values[column.name][chunk]) for column in self.columns])
            for chunk in np.split(rows, range(CHUNK_ROWS, len(rows), CHUNK_ROWS))
        )


def _implied_schema(columns: Sequence[Column], label: str | None, identifiers: Sequence[str]) -> Schema:
    """The schema that reads each column as its bits need it, and knows nothing else of the table."""
    features = [
        Reading(column.name, "numbers", codes=column.codes, may_be_missing=column.missing_bit)
        if column.is_numeric
        else Reading(column.name, "categories", known=column.categories, may_be_missing=column.missing_bit)
        for column in columns
    ]
    others = [Reading(name, "identifier", is_identifier=True) for name in identifiers]
    return Schema([*others, *features, *([] if label is None else [Reading(label, "label")])])


def describe_columns(stored: Mapping[str, Any] | None) -> pd.DataFrame | None:
    """What was decided about each column of a run's table.

    Parameters
    ----------
    stored : mapping or None
        A Dataset's `encoding`.

    Returns
    -------
    DataFrame or None
        `column`, `kind`, `bits` and `notices`, with a row for each column of the file, also for those that
        were left out. None if the data is no table.

    Examples
    --------
    >>> from ratexp.data.table import table
    >>> rows = pd.DataFrame({"used": ["5%", "80%"] * 300, "decision": ["yes", "no"] * 300})
    >>> describe_columns(table(rows, "decision").encoding)[["column", "kind", "bits"]]
         column         kind  bits
    0      used  numbers (%)     1
    1  decision        label     0
    """
    if stored is None or not Encoding.describes(stored):
        return None
    encoding = Encoding.from_json(stored)
    bits = {column.name: len(column.bit_names) for column in encoding.columns}
    rows = [
        (reading.name, _kind_in_words(reading), bits.get(reading.name, 0), " ".join(reading.notices))
        for reading in encoding.schema.readings
    ]
    return pd.DataFrame(rows, columns=["column", "kind", "bits", "notices"])


def _kind_in_words(reading: Reading) -> str:
    if reading.kind in (*LEFT_OUT, "ignored"):
        return f"left out: {reading.kind}"
    codes = [code for code in reading.codes if code not in reading.words.values()]
    details = [
        reading.unit,
        "decimal comma" if reading.decimal == "comma" else "",
        {"dmy": "day first", "mdy": "month first", "ymd": "year first"}.get(reading.date_order or "", ""),
        f"codes {' '.join(map(show_number, codes))}" if codes else "",
        "with words" if reading.words else "",
    ]
    return f"{reading.kind} ({', '.join(filter(None, details))})" if any(details) else reading.kind
