"""How a table's cells become bits, each with a readable name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from ratexp.contracts.samples import CHUNK_ROWS, Samples
from ratexp.tables.text import quote, show_number


@dataclass(frozen=True)
class Column:
    """One column's bits: `value > t` for each threshold or `value is c` for each category, then `is missing`.

    Its values are floats with NaN for a missing cell, or texts with "". A missing cell sets no other bit.
    `has_gaps` is true if any row, held out or not, had one, and changes only how conditions are worded.
    """

    name: str
    is_numeric: bool
    thresholds: Sequence[float] = ()
    categories: Sequence[str] = ()
    missing_bit: bool = False
    has_gaps: bool = False

    @property
    def bit_names(self) -> list[str]:
        return [
            *(f"{self.name} > {show_number(threshold)}" for threshold in self.thresholds),
            *(f"{self.name} is {quote(category)}" for category in self.categories),
            *([f"{self.name} is missing"] if self.missing_bit else []),
        ]

    def bit(self, place: int, values: np.ndarray) -> np.ndarray:
        if place < len(self.thresholds):
            return values > self.thresholds[place]
        return values == self.categories[place] if place < len(self.categories) else is_missing(values)

    def bits(self, values: np.ndarray) -> np.ndarray:
        if self.is_numeric:
            bits = values[:, None] > np.asarray(self.thresholds)
        else:
            bits = pd.Index(self.categories).get_indexer(values)[:, None] == np.arange(len(self.categories))
        return np.column_stack([bits, is_missing(values)]) if self.missing_bit else bits


@dataclass(frozen=True)
class Encoding:
    """The columns in the order of their bits, and the names of those that are no features."""

    columns: Sequence[Column]
    label: str | None = None
    identifiers: Sequence[str] = ()

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Encoding:
        return cls([Column(**column) for column in stored["columns"]], stored["label"], stored["identifiers"])

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def bit_names(self) -> list[str]:
        return [name for column in self.columns for name in column.bit_names]

    def encode(self, values: Mapping[str, np.ndarray], rows: np.ndarray) -> Samples:
        return Samples.from_bits(
            np.hstack([column.bits(values[column.name][chunk]) for column in self.columns])
            for chunk in np.split(rows, range(CHUNK_ROWS, len(rows), CHUNK_ROWS))
        )


def is_missing(values: np.ndarray) -> np.ndarray:
    return np.isnan(values) if values.dtype.kind == "f" else values == ""
