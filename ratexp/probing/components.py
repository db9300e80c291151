"""A coarser state for a wide layer: the signs of its first principal components."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ratexp.errors import InputError

_MOST_ROWS = 4096
_MOST_VALUES = 2**27  # in the sample of all layers together: 512 MB as float32
_ROWS_PER_COMPONENT = 2
_NOISE = 1e-5  # of the first singular value; a component below it is rounding error, with random signs


def tried_components(chosen: int) -> list[int]:
    """The values of k that the report compares: from a quarter of the chosen one to twice it."""
    return sorted({max(1, round(chosen * factor)) for factor in (0.25, 0.5, 0.75, 1, 1.5, 2)})


class Reservoir:
    """A uniform random sample of the rows that it is offered, of a size that fits in memory."""

    def __init__(self, first: Sequence[np.ndarray], components: int, seed: int) -> None:
        values = sum(each.shape[1] for each in first)
        self.size = min(_MOST_ROWS, _MOST_VALUES // values)
        if self.size < _ROWS_PER_COMPONENT * components:
            raise InputError(
                f"These layers have {values:,} values a row, which is too many to fit the components. "
                "Name fewer or smaller layers, or lower components."
            )
        self.offered = 0
        self._random = np.random.default_rng(seed)
        self._rows = [np.empty((self.size, each.shape[1]), each.dtype) for each in first]

    def offer(self, activations: Sequence[np.ndarray], which: np.ndarray) -> None:
        """Offer the rows that `which` marks, of each layer alike."""
        (rows,) = np.nonzero(which)
        number = self.offered + np.arange(len(rows))
        drawn = (self._random.random(len(rows)) * (number + 1)).astype(np.int64)
        slot = np.where(number < self.size, number, drawn)
        kept = slot < self.size
        for sample, layer in zip(self._rows, activations, strict=True):
            sample[slot[kept]] = layer[rows[kept]]
        self.offered += len(rows)

    @property
    def samples(self) -> list[np.ndarray]:
        return [rows[: self.offered] for rows in self._rows]


@dataclass(frozen=True, eq=False)
class Components:
    """`axes` has a column for each component, the one with the most variance first."""

    mean: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, sample: np.ndarray, count: int, seed: int) -> Components:
        """Up to `count` components: fewer where the sample does not vary in so many directions."""
        from sklearn.utils.extmath import randomized_svd

        mean = sample.mean(axis=0, dtype=np.float64).astype(sample.dtype)
        centred = sample - mean
        if not np.isfinite(scale := np.abs(centred).max()):
            raise InputError("A layer gave infinite values, which have no principal components.")
        if not scale:
            return cls(mean, np.zeros((len(mean), 1), mean.dtype))
        centred /= scale
        _, sizes, axes = randomized_svd(centred, count, n_oversamples=20, n_iter=7, random_state=seed)
        return cls(mean, axes[sizes > _NOISE * sizes[0]].T)

    def signs(self, activations: np.ndarray) -> np.ndarray:
        return (activations - self.mean) @ self.axes > 0
