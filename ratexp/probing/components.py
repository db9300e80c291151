"""A coarser state for a wide layer: the signs of its first principal components."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ratexp.errors import InputError
from ratexp.theory.ranks import MIN_COUNT

_MOST_ROWS = 4096
_MOST_VALUES = 2**27  # in the sample of all layers together: 512 MB as float32
_ROWS_PER_COMPONENT = 2
_NOISE = 1e-5  # of the first singular value; a component below it is rounding error, with random signs
_ROWS_PER_STATE = 4 * MIN_COUNT  # so that one more component still leaves twice what resolves a state
_LEAST_AUTO = 5  # one fewer must still give the 10 states that a fit needs


def auto_components(train_rows: int, units: Sequence[int]) -> int | None:
    """The most components whose states so many rows can count, or None if no layer needs any.

    None does if each has no more possible states than there are rows.
    """
    if max(units) <= math.log2(train_rows):
        return None
    return max(_LEAST_AUTO, math.floor(math.log2(train_rows / _ROWS_PER_STATE)))


def neighbouring_sizes(chosen: int) -> list[int]:
    """The values of k at which a verdict must stand too, where k was our choice."""
    return [k for k in (chosen - 1, chosen + 1) if k]


def tried_components(chosen: int) -> list[int]:
    """The values of k in the report: the neighbours, and from a quarter of `chosen` to twice it."""
    spread = {max(1, round(chosen * factor)) for factor in (0.25, 0.5, 0.75, 1, 1.5, 2)}
    return sorted(spread.union(neighbouring_sizes(chosen)))


def sample_size(units: int, components: int) -> int:
    """The most rows to fit so many components on, where all layers together have so many units."""
    size = min(_MOST_ROWS, _MOST_VALUES // units)
    if size < _ROWS_PER_COMPONENT * components:
        raise InputError(
            f"These layers have {units:,} values a row, which is too many to fit the components. "
            "Pool them, or name fewer layers."
        )
    return size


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
