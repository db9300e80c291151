"""Rows of values in [0, 1], packed eight to a byte when they are binary."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from xxhash import xxh3_128_hexdigest

from ratexp.errors import InputError

CHUNK_ROWS = 8192


@dataclass(frozen=True, eq=False)
class Samples:
    """Rows of values in [0, 1]. Make them with `Samples.of`, or with `from_bits` if they are many.

    Parameters
    ----------
    stored : ndarray
        uint8 with the lowest bit first for binary rows, and float32 otherwise.
    width : int
        The number of features.

    Examples
    --------
    >>> samples = Samples.of([[1, 0, 1], [0, 0, 1]])
    >>> samples.stored.tolist(), samples.take().tolist()
    ([[5], [4]], [[1, 0, 1], [0, 0, 1]])
    """

    stored: np.ndarray
    width: int

    @classmethod
    def of(cls, values: ArrayLike | Samples, what: str = "the samples") -> Samples:
        """Check and pack a 2-D array or a DataFrame. `what` names it in errors."""
        if isinstance(values, Samples):
            return values
        array = _as_array(values, what) if isinstance(values, pd.DataFrame) else np.asarray(values)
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
                f"{what} must lie in [0, 1] but span [{low!s}, {high!s}]. Scale or threshold them."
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
        """All rows, unpacked a few thousand at a time."""
        for start in range(0, len(self), CHUNK_ROWS):
            yield self.take(slice(start, start + CHUNK_ROWS))

    def fingerprint(self) -> str:
        """A hash of the rows as they are now, which is quick enough to be taken for each job of a sweep."""
        content = xxh3_128_hexdigest(np.ascontiguousarray(self.stored).data)
        return f"{len(self)} {self.width} {self.stored.dtype} {content}"

    def mean(self) -> np.ndarray:
        """Each column's mean."""
        return np.sum([chunk.sum(axis=0, dtype=np.float64) for chunk in self.chunks()], axis=0) / len(self)


def _as_array(frame: pd.DataFrame, what: str) -> np.ndarray:
    """NumPy alone would turn truth values beside numbers, and pandas' nullable types, into objects."""
    if others := [str(name) for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]:
        raise InputError(
            f"{what} have columns that are not numeric: {', '.join(others[:10])}. "
            "To turn a table into bits, use ratexp.data.table.table(frame, label)."
        )
    if all(isinstance(dtype, np.dtype) for dtype in frame.dtypes) and frame.dtypes.nunique() == 1:
        return frame.to_numpy()
    return frame.to_numpy(np.float64, na_value=np.nan)
