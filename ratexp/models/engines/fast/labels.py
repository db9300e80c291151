"""The label's parts of one update: sampling it, and the gradient of log P(y | v).

They are compiled only for a supervised machine.
"""

import math
from typing import Any

from numpy import float32

from ratexp.compiled.compiling import kernel
from ratexp.compiled.simd import (
    LANES,
    convert,
    filled,
    lane_product,
    lane_sum,
    larger,
    load,
    store,
)
from ratexp.models.engines.fast import dense
from ratexp.models.engines.fast.arithmetic import LEVELS, magnitude, rounded, sigmoid, sum_rows, uniform
from ratexp.models.engines.fast.workspace import LabelSpace, RealSpace, Workspace


@kernel
def load_labels(space: Workspace, labels: LabelSpace, step: int, start: int, stop: int) -> None:
    for row in range(start, stop):
        labels.current[row] = labels.all[space.order[step * space.batch + row]]
        _set_label(space, row, labels.current[row])


@kernel
def sample_labels(space: Workspace, labels: LabelSpace, step: int, size: int, key: int, draw: int) -> None:
    """Give each chain the first label whose cumulative probability passes a uniform draw."""
    first_tile, chances = space.inputs.shape[1], labels.chances
    for chain in range(size):
        store(uniform(key, draw + chain), chances)
        left = chances[0]
        for tile in range(first_tile, len(space.visible)):
            total = sum_rows(space.down, tile, space.hidden_on, space.hidden_counts, chain)
            store(total * space.grids[step] + load(space.visible_bias, tile), chances, tile - first_tile)
        _softmax(chances, labels.size)
        label = 0
        while left > chances[label] and label + 1 < labels.size:
            left -= chances[label]
            label += 1
        _set_label(space, space.first_chain + chain, label)


@kernel
def score_labels(space: Workspace, labels: LabelSpace, step: int, size: int, tile: int) -> None:
    """One hidden tile's share of log P(y | v): the sum of softplus(v'W + c + U[y]) over its units."""
    for row in range(size):
        inputs = load(space.data_inputs, tile, row) - _weights(space, step, tile, labels.current[row])
        store(inputs, space.data_inputs, tile, row)
        for label in range(labels.size):
            total = inputs + _weights(space, step, tile, label)
            softening = math.log(lane_product(sigmoid(magnitude(total))))  # the product is at least 2^-64
            labels.scores[tile, row, label] = lane_sum(larger(total, 0.0)) - softening


@kernel
def weigh_labels(space: Workspace, labels: LabelSpace, start: int, stop: int) -> None:
    for row in range(start, stop):
        surprise = labels.surprise[row]
        for label in range(labels.size):
            surprise[label] = space.visible_bias[space.inputs.shape[1] + label // LANES, label % LANES]
            for tile in range(len(labels.scores)):
                surprise[label] += labels.scores[tile, row, label]
        _softmax(surprise, labels.size)
        for label in range(labels.size):
            surprise[label] = (label == labels.current[row]) - surprise[label]


@kernel
def follow_labels(
    space: Workspace, labels: LabelSpace, real: RealSpace | None, step: int, size: int, tile: int
) -> None:
    """Add the extra gradient of log P(y | v) to one hidden tile's master weights and biases."""
    first_label = space.inputs.shape[1] * LANES
    scale = space.rates[step] / space.batch * space.extra_label_weight
    for row in range(size):
        hidden = filled(float32(0))
        for label in range(labels.size):
            inputs = load(space.data_inputs, tile, row) + _weights(space, step, tile, label)
            share, unit = sigmoid(inputs) * labels.surprise[row, label], first_label + label
            store(load(space.weights, tile, unit) + share * scale, space.weights, tile, unit)
            hidden = hidden + share
            if tile == 0:
                space.excess[unit // LANES, unit % LANES] += (
                    space.extra_label_weight * labels.surprise[row, label]
                )
        store(load(space.hidden_bias, tile) + hidden * scale, space.hidden_bias, tile)
        store(rounded(hidden * LEVELS), labels.hidden, tile, row)
    data_pairs = (space.batch + 1) // 2
    if real is not None and real.data:
        dense.pair_activity(real, labels.hidden, tile, data_pairs)
    for block in range(space.inputs.shape[1]):
        if real is not None and real.data:
            dense.sum_gradients(space, real, tile, block, data_pairs)
        for lane in range(space.units[block]):
            unit = block * LANES + lane
            gradient = sum_rows(labels.hidden, tile, space.rows_on, space.data_counts, unit)
            if real is not None and real.data:
                gradient = dense.plus_sum(gradient, real, tile, lane)
            store(load(space.weights, tile, unit) + gradient * (scale / LEVELS), space.weights, tile, unit)


@kernel
def _weights(space: Workspace, step: int, tile: int, label: int) -> Any:
    return convert(load(space.up, tile, space.inputs.shape[1] * LANES + label), float32) * space.grids[step]


@kernel
def _set_label(space: Workspace, row: int, label: int) -> None:
    for tile in range(space.inputs.shape[1], len(space.visible)):
        space.visible[tile, row] = 0
    space.visible[space.inputs.shape[1] + label // LANES, row] = 1 << label % LANES


@kernel
def _softmax(scores: Any, length: int) -> None:
    best, total = scores[0], float32(0)
    for label in range(length):
        if scores[label] > best:
            best = scores[label]
    for label in range(length):
        scores[label] = math.exp(scores[label] - best)
        total += scores[label]
    for label in range(length):
        scores[label] /= total
