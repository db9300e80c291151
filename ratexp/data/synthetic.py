"""Noisy copies of prototypes that descend from one another: data with structure at several scales."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from ratexp.contracts import Dataset
from ratexp.data.generated import check_size, draw_rows
from ratexp.errors import InputError

FlipRate = Annotated[float, Field(ge=0, le=0.5)]
MAX_PROTOTYPE_BITS = 2**27


def hierarchy(
    samples: PositiveInt = 30_000,
    test_samples: PositiveInt = 5_000,
    bits: Annotated[int, Field(ge=1, le=100_000)] = 128,
    branching: Sequence[PositiveInt] = (4, 3, 3, 3),
    flip_rates: Sequence[FlipRate] = (0.25, 0.15, 0.10, 0.07),
    noise: FlipRate = 0.1,
    seed: NonNegativeInt = 0,
) -> Dataset:
    """Samples of the leaves of a tree of binary prototypes, labelled by their top branch.

    The leaves' weights are uniform on the simplex, and so uneven.

    Parameters
    ----------
    samples, test_samples : int
        The numbers of training and held-out rows.
    bits : int
        The width of a row.
    branching : sequence of int
        The children of each prototype, level by level.
    flip_rates : sequence of float
        The chance that a child's bit differs from its parent's, level by level.
    noise : float
        The chance that a sample's bit differs from its leaf's.
    seed : int
        Draws the tree and the rows.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> dataset = hierarchy(100, 20, bits=16, branching=[2, 3], flip_rates=[0.3, 0.1])
    >>> dataset.train.shape, dataset.label_names
    ((100, 16), ('branch 1', 'branch 2'))
    """
    _check_tree(bits, branching, flip_rates)
    check_size(samples + test_samples, bits)
    # Separate streams keep the tree and the test rows the same when `samples` changes.
    rng, test_rng, train_rng = np.random.default_rng(seed).spawn(3)
    leaves = rng.random((1, bits)) < 0.5
    for children, rate in zip(branching, flip_rates, strict=True):
        leaves = _flipped(np.repeat(leaves, children, axis=0), rate, rng)
    cumulative_weights = np.cumsum(rng.exponential(size=len(leaves)))
    leaves_per_label = len(leaves) // branching[0]

    def draw(count: int, stream: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """So many rows, of shape (count, bits), and their labels."""
        leaf = np.searchsorted(cumulative_weights, stream.random(count) * cumulative_weights[-1])
        return _flipped(leaves[leaf], noise, stream), leaf // leaves_per_label

    train, train_labels = draw_rows(lambda count: draw(count, train_rng), samples, bits)
    test, test_labels = draw_rows(lambda count: draw(count, test_rng), test_samples, bits)
    names = [f"branch {number}" for number in range(1, branching[0] + 1)]
    return Dataset(train, test, train_labels, test_labels, label_names=names)


def _flipped(rows: np.ndarray, rate: float, rng: np.random.Generator) -> np.ndarray:
    """A copy of the bools in which each is flipped with the chance `rate`."""
    return rows ^ (rng.random(rows.shape, dtype=np.float32) < rate)


def _check_tree(bits: int, branching: Sequence[int], flip_rates: Sequence[float]) -> None:
    """Refuse a tree whose two lists differ in length, or whose leaves would pass MAX_PROTOTYPE_BITS."""
    if not branching or len(branching) != len(flip_rates):
        raise InputError(
            "data.branching and data.flip_rates need one entry for each level of the tree, at least one, "
            f"but they have {len(branching)} and {len(flip_rates)}."
        )
    if math.prod(branching) * max(bits, 64) > MAX_PROTOTYPE_BITS:
        raise InputError(
            f"A tree of {math.prod(branching):,} leaves is past the limit of "
            f"{MAX_PROTOTYPE_BITS // max(bits, 64):,} at {bits} bits. Lower data.branching."
        )
