"""The parts of one update for visible units with real values: the data's, the chains' or both.

Such a row keeps its features as multiples of 1 / LEVELS, and only its label as a bit. Its sums are dense
products of int16s, which the other kernels add to their sparse sums. A product takes 64 pairs of terms at a
time, which fit in the nearest cache and in 32 bits, and skips those that are 0 in all of its ROWS rows.

The arguments are named as in `gibbs`.
"""

from typing import Any

from numpy import float32, int16, int32, uint64

from ratexp.compiled.compiling import kernel
from ratexp.compiled.products import ROWS, add_products
from ratexp.compiled.simd import LANES, convert, filled, load, store
from ratexp.models.engines.fast.arithmetic import LEVELS
from ratexp.models.engines.fast.workspace import RealSpace, Workspace

_ROWS_MASK = 2**ROWS - 1  # a bit for each of the rows of one product


@kernel
def load_values(space: Workspace, real: RealSpace, step: int, size: int, start: int, stop: int) -> None:
    """Round the minibatch's real-valued data into `real.values`.

    Beyond a short batch, the data's and the chains' rows are set to 0.
    """
    for row in range(start, stop):
        if row >= size:
            for visible_tile in range(len(real.row_pairs)):
                store(filled(int16(0)), real.values[row], visible_tile)
                store(filled(int16(0)), real.values[space.first_chain + row], visible_tile)
        elif real.data:
            sample = real.inputs[space.order[step * space.batch + row]]
            values = real.values[row]
            for unit in range(len(sample)):
                values[unit] = int16(int32(sample[unit] * float32(LEVELS) + float32(0.5)))


@kernel
def pair_rows(space: Workspace, real: RealSpace, visible_tile: int) -> None:
    """Fill a tile of `real.row_pairs` and `real.nonzero` from `real.values`, and add to its `excess`."""
    excess = filled(int32(0))
    for pair in range(len(real.paired_rows)):
        row = real.paired_rows[pair]
        first = load(real.values[row], visible_tile)
        second = load(real.values[row + 1], visible_tile)
        store(_paired(first, second), real.row_pairs, visible_tile, pair)
        both = first + second
        real.nonzero[visible_tile, pair] = filled(int16(0)) < both  # no value is negative
        sign = 1 if row < space.first_chain else -1
        excess = excess + convert(both, int32) * sign
    total = load(space.excess, visible_tile) + convert(excess, float32) * (1 / LEVELS)
    store(total, space.excess, visible_tile)


@kernel
def pair_activity(real: RealSpace, activity: Any, hidden_tile: int, pairs: int) -> None:
    """Fill the first `pairs` of a tile of `real.activity_pairs`, from int16 (hidden tiles, rows, 64)."""
    for pair in range(pairs):
        row = real.paired_rows[pair]
        first = load(activity, hidden_tile, row)
        second = load(activity, hidden_tile, row + 1)
        store(_paired(first, second), real.activity_pairs, hidden_tile, pair)


@kernel
def pair_weights(space: Workspace, real: RealSpace, hidden_tile: int, visible_tile: int) -> None:
    """Copy the weights between two tiles from `space.up` to `real.up_pairs`."""
    first_unit = visible_tile * LANES
    for unit in range(first_unit, first_unit + space.units[visible_tile], 2):
        first = load(space.up, hidden_tile, unit)
        second = load(space.up, hidden_tile, unit + 1)
        store(_paired(first, second), real.up_pairs, hidden_tile, unit // 2)


@kernel
def sum_inputs(real: RealSpace, hidden_tile: int, first_row: int, size: int) -> None:
    """Set `real.sums[hidden_tile, i]` to row `first_row + i` of `values` times `up`, for i below `size`."""
    rows = real.unit_pairs[first_row:]
    sums = _cleared(real.sums[hidden_tile], size)
    for first_pair in range(0, rows.shape[1], LANES):
        for row in range(0, size, ROWS):
            together = filled(int32(0))
            for offset in range(ROWS):
                together = together + load(rows[row + offset], first_pair // LANES)
            nonzero_pairs = filled(int32(0)) < together
            if nonzero_pairs != 0:
                weights = real.up_pairs[hidden_tile, first_pair:]
                add_products(rows[row:, first_pair:], weights, sums[row:], nonzero_pairs)


@kernel
def sum_gradients(space: Workspace, real: RealSpace, hidden_tile: int, visible_tile: int, pairs: int) -> None:
    """Set `real.sums[hidden_tile, lane]` to the gradient of the weights of each lane of a visible tile.

    That is the lane's value times the hidden tile's activity, summed over the first `pairs` pairs of rows.
    `pair_rows` and `pair_activity` must have run.
    """
    values = real.row_pairs[visible_tile].T  # (64, pairs of rows)
    sums = _cleared(real.sums[hidden_tile], space.units[visible_tile])
    for first_pair in range(0, pairs, LANES):
        pairs_past_the_end = max(0, first_pair + LANES - pairs)
        wanted_pairs = ~uint64(0) >> uint64(pairs_past_the_end)
        for lane in range(0, space.units[visible_tile], ROWS):
            nonzero_lanes = load(real.nonzero[visible_tile], first_pair // LANES)  # a word for each pair
            nonzero_pairs = filled(uint64(0)) < ((nonzero_lanes >> lane) & _ROWS_MASK)
            chosen = nonzero_pairs & wanted_pairs
            if chosen != 0:
                activity = real.activity_pairs[hidden_tile, first_pair:]
                add_products(values[lane:, first_pair:], activity, sums[lane:], chosen)


@kernel
def plus_sum(sparse_sum: Any, real: RealSpace, hidden_tile: int, index: int) -> Any:
    """A float32 vector from `sum_rows`, plus the dense sum at `index` of the last product, in its units."""
    return sparse_sum + load(real.sums, hidden_tile, index) * (1 / LEVELS)


@kernel
def _cleared(sums: Any, rows: int) -> Any:
    """The float32 array `sums` of shape (at least rows, 64), with its first `rows` set to 0."""
    for row in range(rows):
        store(filled(float32(0)), sums, row)
    return sums


@kernel
def _paired(first: Any, second: Any) -> Any:
    """Two int16 vectors as one of int32, with `first` in the low half of each lane."""
    return (convert(first, int32) & 0xFFFF) ^ (convert(second, int32) << 16)
