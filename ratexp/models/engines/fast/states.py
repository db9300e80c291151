"""Thresholded states of binary rows by sparse sums. They equal `next_states`, because the sums are exact."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy import float32, uint64

from ratexp.compiled.compiling import compiled
from ratexp.compiled.intrinsics import append_set_bits
from ratexp.compiled.simd import LANES, filled, load
from ratexp.contracts import Samples
from ratexp.models.engines.fast import workspace
from ratexp.models.rbm import RBM

_ROWS_AT_ONCE = 4096
_LISTED_ROWS = 256  # so many rows use one tile of weights while it is in the cache


def thresholded(rbm: RBM, below: Samples, threads: int) -> Samples:
    weights, bias = workspace.tiled(rbm.summable_weights), workspace.tiled_bias(rbm.hidden_bias)
    width = len(rbm.hidden_bias)

    def arguments(start: int) -> tuple[np.ndarray, ...]:
        rows = workspace.words(below.stored[start : start + _ROWS_AT_ONCE])
        states = np.empty((len(rows), len(weights)), np.uint64)
        return weights, bias, rows, *workspace.lists(_LISTED_ROWS, below.width), states

    def block(start: int) -> np.ndarray:
        given = arguments(start)
        threshold(*given)
        return given[-1].view(np.uint8)[:, : -(-width // 8)]

    threshold = compiled(_threshold, *arguments(0))
    with ThreadPoolExecutor(threads) as pool:
        return Samples(np.concatenate(list(pool.map(block, range(0, len(below), _ROWS_AT_ONCE)))), width)


def _threshold(weights: Any, bias: Any, rows: Any, on: Any, counts: Any, states: Any) -> None:
    for first in range(0, len(rows), len(on)):
        listed = len(on) if first + len(on) <= len(rows) else len(rows) - first
        for row in range(listed):
            counts[row] = 0
            for tile in range(rows.shape[1]):
                counts[row] = append_set_bits(rows[first + row, tile], tile * LANES, on, row, counts[row])
        for tile in range(len(weights)):
            for row in range(listed):
                total = filled(float32(0))
                for position in range(counts[row]):
                    total = total + load(weights, tile, on[uint64(row), uint64(position)])
                states[first + row, tile] = filled(float32(0)) < total + load(bias, tile)
