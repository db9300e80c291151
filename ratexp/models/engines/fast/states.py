"""Thresholded states of binary rows by sparse sums. They equal `next_states`.

A sum of 16-bit weights settles most states. Where it lies within its rounding error of the threshold, the
sum of the summable weights decides, which is exact.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, uint64

from ratexp.compiled.compiling import compiled
from ratexp.compiled.intrinsics import append_set_bits
from ratexp.compiled.simd import LANES, filled, load
from ratexp.contracts import Samples
from ratexp.models.engines.fast import workspace
from ratexp.models.engines.fast.arithmetic import LEVELS, magnitude, sum_rows
from ratexp.models.rbm import RBM

_ROWS_AT_ONCE = 4096
_LISTED_ROWS = 256  # so many rows use one tile of weights while it is in the cache
_ERROR = 0.51  # of one term, in steps of the grid: half a step, and a margin for float32's own error


class _Tables(NamedTuple):
    exact: np.ndarray  # (hidden tiles, visible, 64) float32
    rough: np.ndarray  # the same, as int16 multiples of each hidden unit's grid
    grids: np.ndarray  # (hidden tiles, 64)
    bias: np.ndarray


def thresholded(rbm: RBM, below: Samples, threads: int) -> Samples:
    exact, width = workspace.tiled(rbm.summable_weights), len(rbm.hidden_bias)
    grids = np.maximum(np.abs(exact).max(axis=1), 1e-20) / LEVELS
    rough = workspace.aligned(exact.shape, np.int16)
    rough[...] = np.rint(exact / grids[:, None])
    tables = _Tables(exact, rough, grids, workspace.tiled_bias(rbm.hidden_bias))

    def block(start: int) -> np.ndarray:
        rows = workspace.words(below.stored[start : start + _ROWS_AT_ONCE])
        states = np.empty((len(rows), len(exact)), np.uint64)
        threshold(tables, rows, *workspace.lists(_LISTED_ROWS, below.width), states)
        return states.view(np.uint8)[:, : -(-width // 8)]

    no_rows = np.empty((1, 1), np.uint64)
    threshold = compiled(_threshold, tables, no_rows, *workspace.lists(1, 1), no_rows)
    with ThreadPoolExecutor(threads) as pool:
        return Samples(np.concatenate(list(pool.map(block, range(0, len(below), _ROWS_AT_ONCE)))), width)


def _threshold(tables: _Tables, rows: Any, on: Any, counts: Any, states: Any) -> None:
    for first in range(0, len(rows), len(on)):
        listed = len(on) if first + len(on) <= len(rows) else len(rows) - first
        for row in range(listed):
            length = 0
            for tile in range(rows.shape[1]):
                length = append_set_bits(rows[first + row, tile], tile * LANES, on, row, length)
            counts[row] = length
        for tile in range(len(tables.exact)):
            grids, bias = load(tables.grids, tile), load(tables.bias, tile)
            for row in range(listed):
                inputs = sum_rows(tables.rough, tile, on, counts, row) * grids + bias
                if magnitude(inputs) < grids * (counts[row] * _ERROR):  # in any lane
                    total = filled(float32(0))
                    for position in range(counts[row]):
                        total = total + load(tables.exact, tile, on[uint64(row), uint64(position)])
                    inputs = total + bias
                states[first + row, tile] = filled(float32(0)) < inputs
