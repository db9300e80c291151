"""The label's parts of one update: sampling it, and the gradient of log P(y | v).

They are compiled only for a supervised machine. That gradient takes three phases: `score_labels` for each
hidden tile, `weigh_labels` for each block of rows, and `follow_labels` for each hidden tile again.

The arguments are named as in `gibbs`. The labels' tiles follow the `space.inputs.shape[1]` of the features.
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
    """Copy the minibatch's labels into `labels.of_row`, and turn on their visible units."""
    for row in range(start, stop):
        sample = space.order[step * space.batch + row]
        labels.of_row[row] = labels.of_sample[sample]
        _set_label(space, row, labels.of_row[row])


@kernel
def sample_labels(space: Workspace, labels: LabelSpace, step: int, size: int, key: int, draw: int) -> None:
    """Give each chain a label from P(y | h): the first whose cumulative probability passes a uniform draw."""
    first_tile, chances = space.inputs.shape[1], labels.chances
    for chain in range(size):
        store(uniform(key, draw + chain), chances)  # only to read one lane
        remaining = chances[0]
        for visible_tile in range(first_tile, len(space.visible)):
            total = sum_rows(space.down, visible_tile, space.hidden_on, space.hidden_counts, chain)
            inputs = total * space.grids[step] + load(space.visible_bias, visible_tile)
            store(inputs, chances, visible_tile - first_tile)
        _softmax(chances, labels.size)
        label = 0
        while remaining > chances[label] and label + 1 < labels.size:
            remaining -= chances[label]
            label += 1
        _set_label(space, space.first_chain + chain, label)


@kernel
def score_labels(space: Workspace, labels: LabelSpace, step: int, size: int, hidden_tile: int) -> None:
    """Set one hidden tile's `labels.scores`: the sum of softplus(v'W + c + U[y]) over its units.

    `space.data_inputs` comes with each row's own label in it, and is left without: v'W + c.
    """
    for row in range(size):
        own_label_part = _label_weights(space, step, hidden_tile, labels.of_row[row])
        unlabelled = load(space.data_inputs, hidden_tile, row) - own_label_part
        store(unlabelled, space.data_inputs, hidden_tile, row)
        for label in range(labels.size):
            inputs = unlabelled + _label_weights(space, step, hidden_tile, label)
            # softplus(x) = max(x, 0) - log(sigmoid(|x|)), so one logarithm serves all 64 units.
            product = lane_product(sigmoid(magnitude(inputs)))  # at least 2^-64
            labels.scores[hidden_tile, row, label] = lane_sum(larger(inputs, 0.0)) - math.log(product)


@kernel
def weigh_labels(space: Workspace, labels: LabelSpace, start: int, stop: int) -> None:
    """Set each row's `labels.surprise`, from the labels' biases and the scores of all hidden tiles."""
    first_tile = space.inputs.shape[1]
    for row in range(start, stop):
        surprise = labels.surprise[row]  # holds the scores first, and then P(y | v)
        for label in range(labels.size):
            surprise[label] = space.visible_bias[first_tile + label // LANES, label % LANES]
            for hidden_tile in range(len(labels.scores)):
                surprise[label] += labels.scores[hidden_tile, row, label]
        _softmax(surprise, labels.size)
        for label in range(labels.size):
            is_true_label = label == labels.of_row[row]
            surprise[label] = is_true_label - surprise[label]


@kernel
def follow_labels(
    space: Workspace, labels: LabelSpace, real: RealSpace | None, step: int, size: int, hidden_tile: int
) -> None:
    """Add the extra gradient of log P(y | v) to one hidden tile's master weights and biases.

    The first tile's task also adds that of the labels' biases, to `space.excess`.
    """
    feature_tiles = space.inputs.shape[1]
    scale = space.rates[step] / space.batch * space.extra_label_weight

    # The labels' weights and the hidden biases, a row at a time.
    for row in range(size):
        hidden_gradient = filled(float32(0))
        for label in range(labels.size):
            unit = feature_tiles * LANES + label
            surprise = labels.surprise[row, label]
            label_part = _label_weights(space, step, hidden_tile, label)
            label_gradient = sigmoid(load(space.data_inputs, hidden_tile, row) + label_part) * surprise
            weights = load(space.weights, hidden_tile, unit) + label_gradient * scale
            store(weights, space.weights, hidden_tile, unit)
            hidden_gradient = hidden_gradient + label_gradient
            if hidden_tile == 0:
                space.excess[unit // LANES, unit % LANES] += space.extra_label_weight * surprise
        bias = load(space.hidden_bias, hidden_tile) + hidden_gradient * scale
        store(bias, space.hidden_bias, hidden_tile)
        store(rounded(hidden_gradient * LEVELS), labels.activity, hidden_tile, row)

    # The features' weights, as in `gibbs.update_weights`, but from the data's rows alone.
    data_pairs = (space.batch + 1) // 2
    if real is not None and real.data:
        dense.pair_activity(real, labels.activity, hidden_tile, data_pairs)
    for visible_tile in range(feature_tiles):
        for lane in range(space.units[visible_tile]):
            unit = visible_tile * LANES + lane
            gradient = sum_rows(labels.activity, hidden_tile, space.rows_on, space.data_counts, unit)
            if real is not None and real.data:
                gradient = gradient + dense.gradient(real, hidden_tile, visible_tile, lane, data_pairs)
            weights = load(space.weights, hidden_tile, unit) + gradient * (scale / LEVELS)
            store(weights, space.weights, hidden_tile, unit)


@kernel
def _label_weights(space: Workspace, step: int, hidden_tile: int, label: int) -> Any:
    """U[label] for one hidden tile, as a float32 vector, rounded to the step's grid."""
    unit = space.inputs.shape[1] * LANES + label
    return convert(load(space.up, hidden_tile, unit), float32) * space.grids[step]


@kernel
def _set_label(space: Workspace, row: int, label: int) -> None:
    """Turn on this label's unit in a row of `space.visible`, and turn off the other labels'."""
    first_tile = space.inputs.shape[1]
    for visible_tile in range(first_tile, len(space.visible)):
        space.visible[visible_tile, row] = 0
    space.visible[first_tile + label // LANES, row] = 1 << (label % LANES)


@kernel
def _softmax(scores: Any, length: int) -> None:
    """Replace the float32 array `scores[:length]` by its softmax."""
    best, total = scores[0], float32(0)
    for label in range(length):
        if scores[label] > best:
            best = scores[label]
    for label in range(length):
        scores[label] = math.exp(scores[label] - best)
        total += scores[label]
    for label in range(length):
        scores[label] /= total
