"""The parts of one update. Each touches one tile of units or one block of rows, so they run side by side.

They read and write the arrays that `workspace` describes, and share these arguments:

step
    The minibatch's number in the epoch.
size
    Its number of rows: `space.batch`, but for a short last one.
start, stop
    The block of rows to work on.
key, draw
    Row i gets the random numbers `uniform(key, draw + i)`.
real
    None where all rows are binary. Numba then leaves out the branches that test it, which is why each such
    test is spelt out.
"""

from typing import Any

from numpy import float32

from ratexp.compiled.compiling import kernel
from ratexp.compiled.intrinsics import (
    SQUARE,
    append_set_bits,
    prefetch,
    prefetch_to_write,
    transpose,
)
from ratexp.compiled.simd import LANES, convert, filled, larger, load, store
from ratexp.models.engines.fast import dense
from ratexp.models.engines.fast.arithmetic import (
    LEVELS,
    magnitude,
    rounded,
    sigmoid,
    sum_rows,
    transpose_bits,
    uniform,
)
from ratexp.models.engines.fast.workspace import RealSpace, Workspace

NO_DRAW = -1  # as `draw`: take no sample


@kernel
def load_data(space: Workspace, step: int, size: int, start: int, stop: int) -> None:
    """Copy the minibatch's binary data into `space.visible`.

    Beyond a short batch, the data's and the chains' rows are set to 0.
    """
    for row in range(start, stop):
        if row >= size:
            for visible_tile in range(len(space.visible)):
                space.visible[visible_tile, row] = 0
                space.visible[visible_tile, space.first_chain + row] = 0
        elif len(space.inputs) > 0:
            sample = space.order[step * space.batch + row]
            for visible_tile in range(space.inputs.shape[1]):
                space.visible[visible_tile, row] = space.inputs[sample, visible_tile]


@kernel
def list_units(bits: Any, lists: Any, lengths: Any, start: int, stop: int) -> None:
    """For each row of `bits`, uint64 (tiles, rows), write the list of its units that are on."""
    for row in range(start, stop):
        length = 0
        for tile in range(len(bits)):
            length = append_set_bits(bits[tile, row], tile * LANES, lists, row, length)
        lengths[row] = length


@kernel
def list_rows(space: Workspace, visible_tile: int) -> None:
    """For each unit of a visible tile, list the rows in which it is on, and set its counts and `excess`."""
    blocks = space.visible.shape[1] // LANES  # of 64 rows: half are the data's, and half the chains'
    by_unit = space.visible_by_unit[visible_tile]
    for block in range(blocks):
        transpose_bits(load(space.visible[visible_tile], block), space.units[visible_tile], by_unit[block])
    for lane in range(space.units[visible_tile]):
        unit = visible_tile * LANES + lane
        length = 0
        for block in range(blocks):
            if 2 * block == blocks:
                space.data_counts[unit] = length
            if by_unit[block, lane] != 0:
                length = append_set_bits(by_unit[block, lane], block * LANES, space.rows_on, unit, length)
        space.row_counts[unit] = length
        in_data = space.data_counts[unit]
        space.excess[visible_tile, lane] = in_data - (length - in_data)


@kernel
def dream_features(
    space: Workspace, real: RealSpace | None, step: int, size: int, visible_tile: int, key: int, draw: int
) -> None:
    """Set one tile of each chain's features from its hidden units, which must have been listed.

    Real-valued chains get P(v | h) in `real.values`, and binary ones a sample from it in `space.visible`.
    """
    bias, grid = load(space.visible_bias, visible_tile), space.grids[step]
    for unit in range(space.down.shape[1]):  # other cores wrote much of it, and the sums jump about
        prefetch(space.down, visible_tile, unit)
    for chain in range(size):
        total = sum_rows(space.down, visible_tile, space.hidden_on, space.hidden_counts, chain)
        probabilities = sigmoid(total * grid + bias)
        row = space.first_chain + chain
        if real is not None and real.chains:
            store(rounded(probabilities * LEVELS), real.values[row], visible_tile)
        else:
            space.visible[visible_tile, row] = uniform(key, draw + chain) < probabilities


@kernel
def hidden_activity(
    space: Workspace,
    real: RealSpace | None,
    step: int,
    size: int,
    hidden_tile: int,
    first_row: int,
    key: int,
    draw: int,
) -> None:
    """Set one tile of `space.activity` from P(h | v), for rows whose visible units have been listed.

    `first_row` is 0 for the data's rows, and `space.first_chain` for the chains'. Unless `draw` is NO_DRAW,
    a sample from those probabilities becomes the chains' state.
    """
    bias, grid = load(space.hidden_bias, hidden_tile), space.grids[step]
    is_data = first_row == 0
    levels = float32(LEVELS if is_data else -LEVELS)
    keep_inputs = is_data and space.extra_label_weight != 0
    if real is not None and (real.data if is_data else real.chains):
        dense.sum_inputs(real, first_row, size, real.up_pairs[hidden_tile], real.sums[hidden_tile])
    for row in range(size):
        total = sum_rows(space.up, hidden_tile, space.visible_on, space.visible_counts, first_row + row)
        if real is not None and (real.data if is_data else real.chains):
            total = total + load(real.sums, hidden_tile, row) * (1 / LEVELS)
        inputs = total * grid + bias
        probabilities = sigmoid(inputs)
        store(rounded(probabilities * levels), space.activity, hidden_tile, first_row + row)
        if draw != NO_DRAW:
            space.hidden[hidden_tile, row] = uniform(key, draw + row) < probabilities
        if keep_inputs:
            store(inputs, space.data_inputs, hidden_tile, row)


@kernel
def choose_grid(space: Workspace, step: int) -> None:
    """Set the next step's grid: the finest that is sure to hold every weight after this step's update."""
    peak = float32(0)
    for hidden_tile in range(len(space.peaks)):
        for lane in range(LANES):
            if space.peaks[hidden_tile, lane] > peak:
                peak = space.peaks[hidden_tile, lane]
    rate = space.rates[step]
    largest_change = rate * (1 + abs(space.extra_label_weight))  # each mean gradient lies within ±1
    bound = (peak + largest_change) * abs(1 - rate * space.weight_decay)
    space.grids[step + 1] = (bound + 1e-6) / LEVELS


@kernel
def update_weights(space: Workspace, real: RealSpace | None, step: int, hidden_tile: int) -> None:
    """Follow the gradient in one hidden tile's weights, and round them into the tables for the next step.

    A visible unit's gradient is the sum of `activity` over the rows in which it is on. That is the data's
    statistic less the chains', since the chains' activity is negated.
    """
    rate = space.rates[step]
    decay = float32(1 - rate * space.weight_decay)
    scale = float32(rate / space.batch / LEVELS)
    inverse_grid = float32(1) / space.grids[step + 1]
    peak = filled(float32(0))
    if real is not None:
        dense.pair_activity(real, space.activity, hidden_tile, len(real.paired_rows))
    for visible_tile in range(len(space.down)):
        has_features = visible_tile < space.inputs.shape[1]
        for lane in range(space.units[visible_tile]):
            unit = visible_tile * LANES + lane
            prefetch_to_write(space.down, visible_tile, hidden_tile * LANES + lane)
            prefetch_to_write(space.weights, hidden_tile, unit + 4)
            gradient = sum_rows(space.activity, hidden_tile, space.rows_on, space.row_counts, unit)
            if real is not None and has_features:
                pairs = len(real.paired_rows)
                gradient = gradient + dense.gradient(real, hidden_tile, visible_tile, lane, pairs)
            weights = (load(space.weights, hidden_tile, unit) + gradient * scale) * decay
            store(weights, space.weights, hidden_tile, unit)
            store(rounded(weights * inverse_grid), space.up, hidden_tile, unit)
            peak = larger(peak, magnitude(weights))
        if real is not None and has_features:
            dense.pair_weights(space, real, hidden_tile, visible_tile)
        _copy_down(space, hidden_tile, visible_tile)
    store(peak, space.peaks, hidden_tile)


@kernel
def _copy_down(space: Workspace, hidden_tile: int, visible_tile: int) -> None:
    """Copy the 64 x 64 weights between two tiles from `space.up` to `space.down`, a quarter at a time."""
    up, down = space.up, space.down
    quarters = 4 if space.units[visible_tile] > SQUARE else 2  # the others hold only filling
    for quarter in range(quarters):
        visible_lane = quarter // 2 * SQUARE
        hidden_lane = quarter % 2 * SQUARE
        up_row = visible_tile * LANES + visible_lane
        down_row = hidden_tile * LANES + hidden_lane
        transpose(up, hidden_tile, up_row, hidden_lane, down, visible_tile, down_row, visible_lane)


@kernel
def update_biases(space: Workspace, step: int, size: int, hidden_tile: int) -> None:
    """Follow the gradient in one hidden tile's biases. The first tile's task takes the visible biases too."""
    scale = space.rates[step] / space.batch
    gradient = filled(float32(0))
    for row in range(size):
        of_data = load(space.activity, hidden_tile, row)
        of_chain = load(space.activity, hidden_tile, space.first_chain + row)  # negative
        gradient = gradient + convert(of_data + of_chain, float32)
    hidden_bias = load(space.hidden_bias, hidden_tile) + gradient * (scale / LEVELS)
    store(hidden_bias, space.hidden_bias, hidden_tile)
    if hidden_tile == 0:
        for visible_tile in range(len(space.excess)):
            visible_bias = load(space.visible_bias, visible_tile) + load(space.excess, visible_tile) * scale
            store(visible_bias, space.visible_bias, visible_tile)
