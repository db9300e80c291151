"""The parts of one update. Each touches one tile of units or one block of rows, so they run side by side.

`size` is the number of rows in the minibatch, and `draw` the first counter of a task's random numbers.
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
from ratexp.models.engines.fast.arithmetic import LEVELS, magnitude, rounded, sigmoid, sum_rows, uniform
from ratexp.models.engines.fast.workspace import RealSpace, Workspace


@kernel
def load_data(space: Workspace, step: int, size: int, start: int, stop: int) -> None:
    """Fetch rows of the minibatch. Beyond a short batch, the data's and the chains' rows are blank."""
    for row in range(start, stop):
        if row >= size:
            for tile in range(len(space.visible)):
                space.visible[tile, row] = space.visible[tile, space.first_chain + row] = 0
        elif len(space.inputs):
            sample = space.order[step * space.batch + row]
            for tile in range(space.inputs.shape[1]):
                space.visible[tile, row] = space.inputs[sample, tile]


@kernel
def list_units(bits: Any, lists: Any, lengths: Any, start: int, stop: int) -> None:
    """For each row, list the units that are on."""
    for row in range(start, stop):
        length = 0
        for tile in range(len(bits)):
            length = append_set_bits(bits[tile, row], tile * LANES, lists, row, length)
        lengths[row] = length


@kernel
def list_rows(space: Workspace, tile: int) -> None:
    """For each visible unit of a tile, list the rows in which it is on."""
    blocks = space.visible.shape[1] // LANES
    for lane in range(space.units[tile]):
        unit, length = tile * LANES + lane, 0
        for block in range(blocks):
            if 2 * block == blocks:
                space.data_counts[unit] = length
            on = load(space.visible, 0, tile * blocks + block) << LANES - 1 - lane < 0
            length = append_set_bits(on, block * LANES, space.rows_on, unit, length)
        space.row_counts[unit] = length
        space.excess[tile, lane] = 2 * space.data_counts[unit] - length


@kernel
def dream_features(
    space: Workspace, real: RealSpace | None, step: int, size: int, tile: int, key: int, draw: int
) -> None:
    bias, grid = load(space.visible_bias, tile), space.grids[step]
    for unit in range(space.down.shape[1]):  # other cores wrote much of it, and the sums jump about
        prefetch(space.down, tile, unit)
    for chain in range(size):
        inputs = sum_rows(space.down, tile, space.hidden_on, space.hidden_counts, chain) * grid + bias
        probabilities, row = sigmoid(inputs), space.first_chain + chain
        if real is not None and real.chains:
            store(rounded(probabilities * LEVELS), real.values[row], tile)
        else:
            space.visible[tile, row] = uniform(key, draw + chain) < probabilities


@kernel
def hidden_activity(
    space: Workspace, real: RealSpace | None, step: int, size: int, tile: int, first: int, key: int, draw: int
) -> None:
    """P(h | v) for the data's rows or the chains'. The chains take a sample, unless `draw` is negative."""
    bias, grid = load(space.hidden_bias, tile), space.grids[step]
    levels = float32(-LEVELS if first else LEVELS)
    keep_inputs = first == 0 and space.extra_label_weight != 0
    if real is not None and (real.chains if first else real.data):
        dense.sum_inputs(real, tile, first, size)
    for row in range(size):
        total = sum_rows(space.up, tile, space.visible_on, space.visible_counts, first + row)
        if real is not None and (real.chains if first else real.data):
            total = dense.plus_sum(total, real, tile, row)
        inputs = total * grid + bias
        probabilities = sigmoid(inputs)
        store(rounded(probabilities * levels), space.activity, tile, first + row)
        if draw >= 0:
            space.hidden[tile, row] = uniform(key, draw + row) < probabilities
        if keep_inputs:
            store(inputs, space.data_inputs, tile, row)


@kernel
def choose_grid(space: Workspace, step: int) -> None:
    """The finest grid that is sure to hold every weight after this step's update."""
    peak, rate = float32(0), space.rates[step]
    for tile in range(len(space.peaks)):
        for lane in range(LANES):
            if space.peaks[tile, lane] > peak:
                peak = space.peaks[tile, lane]
    bound = (peak + rate * (1 + abs(space.extra_label_weight))) * abs(1 - rate * space.weight_decay)
    space.grids[step + 1] = (bound + 1e-6) / LEVELS


@kernel
def update_weights(space: Workspace, real: RealSpace | None, step: int, tile: int) -> None:
    """Follow the gradient in one hidden tile, and round the new weights into both tables."""
    rate = space.rates[step]
    kept, scale = float32(1 - rate * space.weight_decay), float32(rate / space.batch / LEVELS)
    inverse_grid, peak = float32(1) / space.grids[step + 1], filled(float32(0))
    if real is not None:
        dense.pair_activity(real, space.activity, tile, len(real.paired_rows))
    for block in range(len(space.down)):
        has_features = block < space.inputs.shape[1]
        if real is not None and has_features:
            dense.sum_gradients(space, real, tile, block, len(real.paired_rows))
        for lane in range(space.units[block]):
            unit = block * LANES + lane
            prefetch_to_write(space.down, block, tile * LANES + lane)
            prefetch_to_write(space.weights, tile, unit + 4)
            gradient = sum_rows(space.activity, tile, space.rows_on, space.row_counts, unit)
            if real is not None and has_features:
                gradient = dense.plus_sum(gradient, real, tile, lane)
            weights = (load(space.weights, tile, unit) + gradient * scale) * kept
            store(weights, space.weights, tile, unit)
            store(rounded(weights * inverse_grid), space.up, tile, unit)
            peak = larger(peak, magnitude(weights))
        if real is not None and has_features:
            dense.pair_weights(space, real, tile, block)
        for square in range(4 if space.units[block] > SQUARE else 2):
            row, lane = square // 2 * SQUARE, square % 2 * SQUARE
            transpose(space.up, tile, block * LANES + row, lane, space.down, block, tile * LANES + lane, row)
    store(peak, space.peaks, tile)


@kernel
def update_biases(space: Workspace, step: int, size: int, tile: int) -> None:
    """Update one hidden tile's biases. The first tile's task takes the visible biases too."""
    scale, total = space.rates[step] / space.batch, filled(float32(0))
    for row in range(size):
        pair = load(space.activity, tile, row) + load(space.activity, tile, space.first_chain + row)
        total = total + convert(pair, float32)
    store(load(space.hidden_bias, tile) + total * (scale / LEVELS), space.hidden_bias, tile)
    for visible_tile in range(len(space.excess) if tile == 0 else 0):
        bias = load(space.visible_bias, visible_tile) + load(space.excess, visible_tile) * scale
        store(bias, space.visible_bias, visible_tile)
