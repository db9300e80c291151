"""Rows of values in [0, 1], packed eight to a byte when they are binary."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ratexp.errors import InputError

CHUNK_ROWS = 8192


@dataclass(frozen=True, eq=False)
class Samples:
    """`stored` is uint8 with the lowest bit first for binary rows, and float32 otherwise."""

    stored: np.ndarray
    width: int

    @classmethod
    def of(cls, values: ArrayLike | Samples, what: str = "the samples") -> Samples:
        """Check and pack a 2-D array. `what` names it in errors."""
        if isinstance(values, Samples):
            return values
        array = np.asarray(values)
        if array.ndim != 2 or array.shape[1] == 0 or array.dtype.kind not in "biuf":
            raise InputError(
                f"{what} must be a numeric array with a row for each sample and a column for each feature, "
                f"not {array.dtype} of shape {array.shape}."
            )
        low, high = (array.min(), array.max()) if len(array) else (0, 0)
        if np.isnan(low):
            raise InputError(f"{what} hold NaN. Fill or drop the missing values.")
        if low < 0 or high > 1:
            raise InputError(
                f"{what} must lie in [0, 1] but span [{low:g}, {high:g}]. Scale or threshold them."
            )
        blocks = [array[start : start + CHUNK_ROWS] for start in range(0, max(len(array), 1), CHUNK_ROWS)]
        if array.dtype.kind == "f" and not all(((block == 0) | (block == 1)).all() for block in blocks):
            return cls(np.ascontiguousarray(array, dtype=np.float32), array.shape[1])
        return cls.from_bits(blocks)

    @classmethod
    def from_bits(cls, blocks: Iterable[np.ndarray]) -> Samples:
        """Pack one or more blocks of binary rows, holding only one unpacked at a time."""
        packed, width = [], 0
        for block in blocks:
            packed.append(np.packbits(block != 0, axis=1, bitorder="little"))
            width = block.shape[1]
        return cls(np.ascontiguousarray(np.concatenate(packed)), width)

    @property
    def is_binary(self) -> bool:
        return bool(self.stored.dtype == np.uint8)

    def __len__(self) -> int:
        return len(self.stored)

    def take(self, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """The chosen rows, all by default, as a plain uint8 or float32 array."""
        chosen = self.stored[rows]
        return (
            np.unpackbits(chosen, axis=1, count=self.width, bitorder="little") if self.is_binary else chosen
        )

    def chunks(self) -> Iterator[np.ndarray]:
        for start in range(0, len(self), CHUNK_ROWS):
            yield self.take(slice(start, start + CHUNK_ROWS))

    def mean(self) -> np.ndarray:
        """Each column's mean."""
        return np.sum([chunk.sum(axis=0, dtype=np.float64) for chunk in self.chunks()], axis=0) / len(self)
