"""What the next layer trains on, where real-valued rows pass up as probabilities.

They come from the products of `dense`, so from rows and weights that are rounded as in training. They lie
near those of `states.next_states`, but do not equal them, so no state is ever counted from them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from ratexp.compiled.compiling import compiled
from ratexp.compiled.simd import LANES, load, store
from ratexp.contracts import Samples
from ratexp.models.engines.fast import dense, workspace
from ratexp.models.engines.fast.arithmetic import LEVELS, sigmoid
from ratexp.models.engines.fast.workspace import aligned
from ratexp.models.rbm import RBM
from ratexp.models.states import in_threads

_ROWS_AT_ONCE = 2048  # in one thread's call
_ROUNDED_ROWS = 64  # so many rows use one block of weights while it is in the cache


class _PairedWeights(NamedTuple):
    """What the hidden units' inputs need, in tiles and pairs as in `workspace`."""

    pairs: np.ndarray  # (hidden tiles, pairs of features, 64): multiples of each hidden unit's grid
    scales: np.ndarray  # (hidden tiles, 64) float32: the input that 1 stands for in a sum of products
    bias: np.ndarray  # (hidden tiles, 64) float32


class _Scratch(NamedTuple):
    """One thread's room for _ROUNDED_ROWS rows. The arrays are named as in `workspace.RealSpace`."""

    values: np.ndarray
    unit_pairs: np.ndarray
    nonzero_units: np.ndarray
    sums: np.ndarray


def probabilities(rbm: RBM, below: Samples, threads: int) -> Samples:
    """P(h | v) for each real-valued row. The RBM is unsupervised and float32."""
    rough, grids = workspace.on_own_grids(workspace.tiled(rbm.weights))
    weights = _PairedWeights(workspace.paired(rough), grids / LEVELS, workspace.tiled_bias(rbm.hidden_bias))
    rows = workspace.read_only(below.stored)
    passed = np.empty((len(rows), len(rbm.hidden_bias)), np.float32)
    fill = compiled(_fill, weights, rows, _new_scratch(below.width), passed)

    def fill_from(first_row: int) -> None:
        chosen = slice(first_row, first_row + _ROWS_AT_ONCE)
        fill(weights, rows[chosen], _new_scratch(below.width), passed[chosen])

    in_threads(fill_from, range(0, len(rows), _ROWS_AT_ONCE), threads)
    return Samples(passed, passed.shape[1])


def _new_scratch(features: int) -> _Scratch:
    values, nonzero_units = workspace.empty_values(_ROUNDED_ROWS, features)
    return _Scratch(values, values.view(np.int32), nonzero_units, aligned((_ROUNDED_ROWS, LANES), np.float32))


def _fill(weights: _PairedWeights, rows: Any, scratch: _Scratch, passed: Any) -> None:
    """Write `passed`, float32 (rows, hidden), from the float32 `rows`."""
    for first in range(0, len(rows), _ROUNDED_ROWS):
        size = min(_ROUNDED_ROWS, len(rows) - first)
        for row in range(size):
            dense.round_row(rows[first + row], scratch.values[row])
        dense.mark_pairs(scratch, 0, size)
        for tile in range(len(weights.pairs)):
            dense.sum_inputs(scratch, 0, size, weights.pairs[tile], scratch.sums)
            scales, bias = load(weights.scales, tile), load(weights.bias, tile)
            for row in range(size):
                store(sigmoid(load(scratch.sums, row) * scales + bias), scratch.sums, row)
            units = min(LANES, passed.shape[1] - tile * LANES)
            for row in range(size):
                if units == LANES:
                    store(load(scratch.sums, row), passed[first + row], tile)
                else:
                    for lane in range(units):
                        passed[first + row, uint64(tile * LANES + lane)] = scratch.sums[row, uint64(lane)]
