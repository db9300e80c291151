"""The parts of one update for visible units with real values: the data's, the chains' or both.

Such a row keeps its features as multiples of 1 / LEVELS, and only its label as a bit. Its sums are dense
products of int16s, which the other kernels add to their sparse sums. A product takes 64 pairs of terms at a
time, which fit in the nearest cache and in 32 bits, and skips those that are 0.

The arguments are named as in `gibbs`.
"""

from typing import Any

from numpy import float32, int16, int32, uint64

from ratexp.compiled.compiling import kernel
from ratexp.compiled.intrinsics import prefetch
from ratexp.compiled.products import sum_products
from ratexp.compiled.simd import LANES, convert, filled, load, store
from ratexp.models.engines.fast.arithmetic import LEVELS, transpose_bits
from ratexp.models.engines.fast.workspace import RealSpace, Workspace

_ROWS_AHEAD = 2  # the data's rows lie scattered in main memory, so each is asked for this early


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
            coming = space.order[step * space.batch + min(row + _ROWS_AHEAD, size - 1)]
            for unit in range(0, real.inputs.shape[1], LANES):
                prefetch(real.inputs, coming, unit)
            round_row(real.inputs[space.order[step * space.batch + row]], real.values[row])


@kernel
def round_row(sample: Any, values: Any) -> None:
    """Write a float32 row into the start of an int16 one, as multiples of 1 / LEVELS."""
    for unit in range(len(sample)):
        values[unit] = int16(int32(sample[unit] * float32(LEVELS) + float32(0.5)))


@kernel
def mark_pairs(rows: Any, start: int, stop: int) -> None:
    """Fill these rows of `rows.nonzero_units` from `rows.unit_pairs`, in which nothing is negative."""
    for row in range(start, stop):
        for block in range(rows.nonzero_units.shape[1]):
            rows.nonzero_units[row, block] = filled(int32(0)) < load(rows.unit_pairs[row], block)


@kernel
def pair_rows(space: Workspace, real: RealSpace, visible_tile: int) -> None:
    """Fill a tile of `real.row_pairs` and `real.nonzero_rows` from `real.values`, and add to its `excess`."""
    excess = filled(int32(0))
    nonzero = real.nonzero_rows[visible_tile]  # first a word for each pair of rows, and then turned
    for pair in range(len(real.paired_rows)):
        row = real.paired_rows[pair]
        first = load(real.values[row], visible_tile)
        second = load(real.values[row + 1], visible_tile)
        store(_paired(first, second), real.row_pairs, visible_tile, pair)
        both = first + second
        nonzero[pair // LANES, pair % LANES] = filled(int16(0)) < both  # no value is negative
        sign = 1 if row < space.first_chain else -1
        excess = excess + convert(both, int32) * sign
    total = load(space.excess, visible_tile) + convert(excess, float32) * (1 / LEVELS)
    store(total, space.excess, visible_tile)
    for block in range(len(nonzero)):
        transpose_bits(load(nonzero, block), space.units[visible_tile], nonzero[block])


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
def sum_inputs(rows: Any, first_row: int, size: int, weights: Any, sums: Any) -> None:
    """Set `sums[i]` to row `first_row + i` times one tile of paired `weights`, for i below `size`.

    `rows` has `unit_pairs` and `nonzero_units`, as a RealSpace does, and `mark_pairs` must have run.
    """
    for block in range(rows.nonzero_units.shape[1]):
        for row in range(size):
            values = rows.unit_pairs[first_row + row, block * LANES :]
            total = sum_products(weights[block * LANES :], values, rows.nonzero_units[first_row + row, block])
            if block > 0:
                total = total + load(sums, row)
            store(total, sums, row)


@kernel
def gradient(real: RealSpace, hidden_tile: int, visible_tile: int, lane: int, pairs: int) -> Any:
    """A visible unit's value times a hidden tile's activity, summed over the first `pairs` pairs of rows.

    It is a float32 vector in the units of the activity. `pair_rows` and `pair_activity` must have run.
    """
    total = filled(float32(0))
    for first_pair in range(0, pairs, LANES):
        pairs_past_the_end = max(0, first_pair + LANES - pairs)
        wanted = ~uint64(0) >> uint64(pairs_past_the_end)  # the other bits may be left from earlier steps
        nonzero = real.nonzero_rows[visible_tile, first_pair // LANES, lane]
        activity = real.activity_pairs[hidden_tile, first_pair:]
        values = real.row_pairs[visible_tile, first_pair:, lane]
        total = total + sum_products(activity, values, nonzero & wanted)
    return total * (1 / LEVELS)


@kernel
def _paired(first: Any, second: Any) -> Any:
    """Two int16 vectors as one of int32, with `first` in the low half of each lane."""
    return (convert(first, int32) & 0xFFFF) ^ (convert(second, int32) << 16)
