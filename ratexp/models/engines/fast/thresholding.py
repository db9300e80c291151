"""Thresholded states of binary rows by sparse sums. They equal those of `states.next_states`.

A sum of 16-bit weights settles most states. Where it lies within its rounding error of the threshold, the
sum of the summable weights decides, which is exact.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, uint64

from ratexp.compiled.compiling import compiled
from ratexp.compiled.intrinsics import append_set_bits
from ratexp.compiled.simd import LANES, filled, load
from ratexp.contracts import Samples
from ratexp.models.engines.fast import workspace
from ratexp.models.engines.fast.arithmetic import magnitude, sum_rows
from ratexp.models.rbm import RBM
from ratexp.models.states import in_threads

_ROWS_AT_ONCE = 4096  # in one thread's call
_LISTED_ROWS = 256  # so many rows use one tile of weights while it is in the cache
_ERROR = 0.51  # of one term, in steps of the grid: half a step, and a margin for float32's own error


class _TiledWeights(NamedTuple):
    """What the hidden units' inputs need, in tiles as in `workspace`."""

    exact: np.ndarray  # (hidden tiles, visible, 64) float32: `RBM.summable_weights`
    rough: np.ndarray  # the same, as int16 multiples of each hidden unit's grid
    grids: np.ndarray  # (hidden tiles, 64) float32
    bias: np.ndarray  # (hidden tiles, 64) float32


def thresholded(rbm: RBM, below: Samples, threads: int) -> Samples:
    """For each binary row, which hidden units have a positive input. The RBM is unsupervised and float32."""
    width = len(rbm.hidden_bias)
    exact = workspace.tiled(rbm.summable_weights)
    rough, grids = workspace.on_own_grids(exact)
    weights = _TiledWeights(exact, rough, grids, workspace.tiled_bias(rbm.hidden_bias))
    example_bits = np.empty((1, 1), np.uint64)
    threshold = compiled(_threshold, weights, example_bits, *workspace.empty_lists(1, 1), example_bits)

    def packed_states(first_row: int) -> np.ndarray:
        rows = workspace.as_words(below.stored[first_row : first_row + _ROWS_AT_ONCE])
        units_on, counts = workspace.empty_lists(_LISTED_ROWS, below.width)
        states = np.empty((len(rows), len(exact)), np.uint64)
        threshold(weights, rows, units_on, counts, states)
        return states.view(np.uint8)[:, : math.ceil(width / 8)]

    blocks = in_threads(packed_states, range(0, len(below), _ROWS_AT_ONCE), threads)
    return Samples(np.concatenate(blocks), width)


def _threshold(weights: _TiledWeights, rows: Any, units_on: Any, counts: Any, states: Any) -> None:
    """Write `states`, uint64 (rows, hidden tiles), from the bits `rows`, uint64 (rows, visible tiles).

    `units_on` and `counts` are scratch: lists, for as many rows as are to be taken at a time.
    """
    for first in range(0, len(rows), len(units_on)):
        listed = min(len(units_on), len(rows) - first)
        for row in range(listed):
            length = 0
            for tile in range(rows.shape[1]):
                length = append_set_bits(rows[first + row, tile], tile * LANES, units_on, row, length)
            counts[row] = length
        for tile in range(len(weights.exact)):
            grids, bias = load(weights.grids, tile), load(weights.bias, tile)
            for row in range(listed):
                inputs = sum_rows(weights.rough, tile, units_on, counts, row) * grids + bias
                doubtful_lanes = magnitude(inputs) < grids * (counts[row] * _ERROR)
                if doubtful_lanes != 0:
                    total = filled(float32(0))
                    for position in range(counts[row]):
                        total = total + load(weights.exact, tile, units_on[uint64(row), uint64(position)])
                    inputs = total + bias
                states[first + row, tile] = filled(float32(0)) < inputs
