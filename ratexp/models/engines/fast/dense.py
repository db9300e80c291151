"""The parts of one update for visible units with real values: the data's, the chains' or both.

Such a row keeps its features as multiples of 1 / LEVELS, and only its label as a bit. Its sums are dense
products of int16s, which the other kernels add to their sparse sums. A product takes 64 pairs of terms at a
time, which fit in the nearest cache and in 32 bits, and skips those that are 0 in all of its ROWS rows.
"""

from typing import Any

from numpy import float32, int16, int32, uint64

from ratexp.compiled.compiling import kernel
from ratexp.compiled.products import ROWS, add_products
from ratexp.compiled.simd import LANES, convert, filled, load, store
from ratexp.models.engines.fast.arithmetic import LEVELS
from ratexp.models.engines.fast.workspace import RealSpace, Workspace


@kernel
def load_values(space: Workspace, real: RealSpace, step: int, size: int, start: int, stop: int) -> None:
    """Fetch rows of the minibatch. Beyond a short batch, the data's and the chains' rows are blank."""
    for row in range(start, stop):
        if row >= size:
            for tile in range(len(real.row_pairs)):
                store(filled(int16(0)), real.values[row], tile)
                store(filled(int16(0)), real.values[space.first_chain + row], tile)
        elif real.data:
            sample, values = real.inputs[space.order[step * space.batch + row]], real.values[row]
            for unit in range(len(sample)):
                values[unit] = int16(int32(sample[unit] * float32(LEVELS) + float32(0.5)))


@kernel
def pair_rows(space: Workspace, real: RealSpace, tile: int) -> None:
    """Lay out one visible tile's values for the gradient, and add them to its `excess`."""
    excess = filled(int32(0))
    for pair in range(len(real.paired_rows)):
        row = real.paired_rows[pair]
        first, second = load(real.values[row], tile), load(real.values[row + 1], tile)
        store(_paired(first, second), real.row_pairs, tile, pair)
        real.nonzero[tile, pair] = filled(int16(0)) < first + second
        excess = excess + convert(first + second, int32) * (1 if row < space.first_chain else -1)
    store(load(space.excess, tile) + convert(excess, float32) * (1 / LEVELS), space.excess, tile)


@kernel
def pair_activity(real: RealSpace, activity: Any, tile: int, pairs: int) -> None:
    for pair in range(pairs):
        row = real.paired_rows[pair]
        store(
            _paired(load(activity, tile, row), load(activity, tile, row + 1)), real.activity_pairs, tile, pair
        )


@kernel
def pair_weights(space: Workspace, real: RealSpace, tile: int, block: int) -> None:
    first = block * LANES
    for unit in range(first, first + space.units[block], 2):
        store(
            _paired(load(space.up, tile, unit), load(space.up, tile, unit + 1)),
            real.up_pairs,
            tile,
            unit // 2,
        )


@kernel
def sum_inputs(real: RealSpace, tile: int, first: int, size: int) -> None:
    """Leave in `sums` what `size` rows, from `first` on, give a hidden tile."""
    rows, sums = real.unit_pairs[first:], _cleared(real.sums[tile], size)
    for start in range(0, rows.shape[1], LANES):
        for row in range(0, size, ROWS):
            together = filled(int32(0))
            for offset in range(ROWS):
                together = together + load(rows[row + offset], start // LANES)
            chosen = filled(int32(0)) < together
            if chosen != 0:
                add_products(rows[row:, start:], real.up_pairs[tile, start:], sums[row:], chosen)


@kernel
def sum_gradients(space: Workspace, real: RealSpace, tile: int, block: int, pairs: int) -> None:
    """Leave in `sums` the gradient between a visible and a hidden tile, from the first `pairs` of rows."""
    units, sums = real.row_pairs[block].T, _cleared(real.sums[tile], space.units[block])
    for start in range(0, pairs, LANES):
        wanted = ~uint64(0) >> uint64(max(0, start + LANES - pairs))
        for unit in range(0, space.units[block], ROWS):
            together = load(real.nonzero[block], start // LANES) >> unit & (1 << ROWS) - 1
            chosen = (filled(uint64(0)) < together) & wanted
            if chosen != 0:
                add_products(units[unit:, start:], real.activity_pairs[tile, start:], sums[unit:], chosen)


@kernel
def plus_sum(total: Any, real: RealSpace, tile: int, row: int) -> Any:
    """A sparse sum, and the dense one that goes with it."""
    return total + load(real.sums, tile, row) * (1 / LEVELS)


@kernel
def _cleared(sums: Any, rows: int) -> Any:
    for row in range(rows):
        store(filled(float32(0)), sums, row)
    return sums


@kernel
def _paired(first: Any, second: Any) -> Any:
    return (convert(first, int32) & 0xFFFF) ^ (convert(second, int32) << 16)
