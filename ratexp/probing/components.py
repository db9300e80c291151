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
    """A uniform random sample of the rows that it is offered, of a size that fits in memory.

    `first` is one batch's activations, which give each layer's width and type. The sample has room for `size`
    rows, the same ones in every layer, and must be large enough to fit so many `components`.
    """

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
        """Offer the rows that the bools `which` mark. `activations` is (rows, units) for each layer."""
        (rows,) = np.nonzero(which)
        # Row number n takes a free slot, or else one drawn from 0 to n. A slot past the end drops it.
        number = self.offered + np.arange(len(rows))
        drawn = (self._random.random(len(rows)) * (number + 1)).astype(np.int64)
        slot = np.where(number < self.size, number, drawn)
        kept = slot < self.size
        for sample, layer in zip(self._rows, activations, strict=True):
            sample[slot[kept]] = layer[rows[kept]]
        self.offered += len(rows)

    @property
    def samples(self) -> list[np.ndarray]:
        """The sampled activations, of shape (rows, units) for each layer."""
        return [rows[: self.offered] for rows in self._rows]


@dataclass(frozen=True, eq=False)
class Components:
    """A layer's principal components: `mean` is (units,), and `axes` (units, components), largest first."""

    mean: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, sample: np.ndarray, count: int, seed: int) -> Components:
        """Up to `count` components of a (rows, units) sample: fewer if it varies in fewer directions."""
        from sklearn.utils.extmath import randomized_svd

        mean = sample.mean(axis=0, dtype=np.float64).astype(sample.dtype)
        centred = sample - mean
        scale = np.abs(centred).max()
        if not np.isfinite(scale):
            raise InputError("A layer gave infinite values, which have no principal components.")
        if not scale:
            return cls(mean, np.zeros((len(mean), 1), mean.dtype))
        centred /= scale
        _, sizes, axes = randomized_svd(centred, count, n_oversamples=20, n_iter=7, random_state=seed)
        return cls(mean, axes[sizes > _NOISE * sizes[0]].T)

    def signs(self, activations: np.ndarray) -> np.ndarray:
        """For activations of shape (rows, units), whether each component is positive: (rows, components)."""
        return (activations - self.mean) @ self.axes > 0
