"""One RBM's parameters and scratch space, laid out for the kernels.

Units are grouped in tiles of 64. Labels are visible units in tiles of their own, after the features'.
The units that fill up a tile have a bias so low that they never fire, so their weights stay 0.
"Rows" are a minibatch's data rows from 0, then its chains' visible samples from `first_chain`.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ratexp.compiled.intrinsics import CACHE_LINE, LIST_SLACK
from ratexp.compiled.simd import LANES
from ratexp.models.engines.fast.arithmetic import LEVELS
from ratexp.models.learner import Learner
from ratexp.models.rbm import RBM
from ratexp.models.recipe import Recipe

_NEVER = -1e4


class Workspace(NamedTuple):
    inputs: np.ndarray  # (samples, feature tiles) uint64
    order: np.ndarray  # (samples,), this epoch's
    rates: np.ndarray  # (steps,), this epoch's

    weights: np.ndarray  # (hidden tiles, visible, 64) float32, the master copy
    visible_bias: np.ndarray  # (visible tiles, 64)
    hidden_bias: np.ndarray  # (hidden tiles, 64)
    up: np.ndarray  # `weights` as int16 multiples of the step's grid
    down: np.ndarray  # the same, transposed: (visible tiles, hidden, 64)
    grids: np.ndarray  # (steps + 1,)
    peaks: np.ndarray  # (hidden tiles, 64), the largest |weight| of each hidden unit

    visible: np.ndarray  # (visible tiles, rows) uint64, a bit for each unit
    hidden: np.ndarray  # (hidden tiles, chains) uint64
    visible_on: np.ndarray  # (rows, ...) uint16: for each row, a list of its visible units that are on
    visible_counts: np.ndarray  # the lengths of those lists
    hidden_on: np.ndarray  # the same for each chain's hidden units
    hidden_counts: np.ndarray
    rows_on: np.ndarray  # for each visible unit, a list of the rows in which it is on
    row_counts: np.ndarray
    data_counts: np.ndarray  # how many of those rows are data
    activity: np.ndarray  # (hidden tiles, rows, 64) int16: LEVELS * P(h | row), negated for chains
    excess: np.ndarray  # (visible tiles, 64): times on in the data, less times on in the chains
    data_inputs: np.ndarray  # (hidden tiles, batch, 64): pre-activations, kept if `extra_label_weight`

    batch: int
    first_chain: int
    weight_decay: float
    extra_label_weight: float  # beyond the 1 that the joint likelihood gives


class LabelSpace(NamedTuple):
    size: int  # the number of different labels
    all: np.ndarray  # (samples,)
    current: np.ndarray  # (batch,)
    chances: np.ndarray  # scratch for one chain's softmax
    scores: np.ndarray  # (hidden tiles, batch, labels): each tile's share of log P(y | v)
    surprise: np.ndarray  # (batch, labels): the one-hot label less P(y | v)
    hidden: np.ndarray  # like `activity`, for the gradient of log P(y | v)


def tiles(units: int) -> int:
    return -(-units // LANES)


def aligned(shape: tuple[int, ...], dtype: type, fill: float = 0) -> np.ndarray:
    """An array that starts on a cache line, so that no vector straddles more lines than it must."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    array: np.ndarray = memory[start : start + size].view(dtype).reshape(shape)
    if fill:
        array[...] = fill
    return array


def words(packed: np.ndarray) -> np.ndarray:
    """Rows of packed bits as rows of uint64."""
    padded = np.zeros((len(packed), 8 * tiles(8 * packed.shape[1])), np.uint8)
    padded[:, : packed.shape[1]] = packed
    return padded.view(np.uint64)


def tiled(matrix: np.ndarray) -> np.ndarray:
    """(rows, columns) as (column tiles, rows, 64)."""
    table = aligned((tiles(matrix.shape[1]), len(matrix), LANES), matrix.dtype.type)
    for tile, part in enumerate(table):
        columns = matrix[:, tile * LANES : (tile + 1) * LANES]
        part[:, : columns.shape[1]] = columns
    return table


def tiled_bias(bias: np.ndarray) -> np.ndarray:
    vectors = aligned((tiles(len(bias)), LANES), np.float32, _NEVER)
    vectors.ravel()[: len(bias)] = bias
    return vectors


def lists(count: int, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """Room for lists and their lengths. An odd number of cache lines each spreads them over the cache."""
    lines = -(-2 * (longest + LIST_SLACK) // CACHE_LINE) | 1
    return aligned((count, lines * CACHE_LINE // 2), np.uint16), aligned((count,), np.int32)


def lay_out(learner: Learner, recipe: Recipe) -> Workspace:
    rbm, samples, batch = learner.rbm, len(learner.inputs), len(learner.chains)
    labels = 0 if rbm.label_bias is None else len(rbm.label_bias)
    features, hidden = rbm.weights.shape
    first_label, first_chain = LANES * tiles(features), LANES * tiles(batch)
    visible_tiles, hidden_tiles, rows = tiles(features) + tiles(labels), tiles(hidden), 2 * first_chain

    weights = np.zeros((visible_tiles * LANES, hidden), np.float32)
    visible_bias = np.full(len(weights), _NEVER, np.float32)
    weights[:features], visible_bias[:features] = rbm.weights, rbm.visible_bias
    if labels:
        weights[first_label : first_label + labels] = rbm.label_weights
        visible_bias[first_label : first_label + labels] = rbm.label_bias
    chains = aligned((hidden_tiles, first_chain), np.uint64)
    chains[:, :batch] = words(np.packbits(learner.chains, axis=1, bitorder="little")).T
    weighed = hidden_tiles if recipe.label_weight != 1 else 0

    return Workspace(
        words(learner.inputs.stored),
        np.zeros(samples, np.int64),
        np.zeros(recipe.steps(samples), np.float32),
        tiled(weights),
        tiled_bias(visible_bias),
        tiled_bias(rbm.hidden_bias),
        aligned((hidden_tiles, visible_tiles * LANES, LANES), np.int16),
        aligned((visible_tiles, hidden_tiles * LANES, LANES), np.int16),
        np.zeros(recipe.steps(samples) + 1, np.float32),
        aligned((hidden_tiles, LANES), np.float32),
        aligned((visible_tiles, rows), np.uint64),
        chains,
        *lists(rows, features + 1),
        *lists(batch, hidden),
        *lists(visible_tiles * LANES, 2 * batch),
        aligned((visible_tiles * LANES,), np.int32),
        aligned((hidden_tiles, rows, LANES), np.int16),
        aligned((visible_tiles, LANES), np.float32),
        aligned((weighed, batch, LANES), np.float32),
        batch,
        first_chain,
        float(recipe.weight_decay),
        float(recipe.label_weight - 1),
    )


def lay_out_labels(learner: Learner, space: Workspace) -> LabelSpace | None:
    if learner.labels is None or learner.rbm.label_bias is None:
        return None
    size, weighed = len(learner.rbm.label_bias), len(space.data_inputs)
    return LabelSpace(
        size,
        learner.labels.astype(np.int64),
        aligned((space.batch,), np.int64),
        aligned((tiles(size) * LANES,), np.float32),
        aligned((weighed, space.batch, size), np.float32),
        aligned((space.batch, size), np.float32),
        aligned((weighed, space.batch, LANES), np.int16),
    )


def round_weights(space: Workspace) -> None:
    """Derive the 16-bit tables from the master copy alone, so that a checkpoint need not hold them."""
    np.abs(space.weights).max(axis=1, out=space.peaks)
    space.grids[0] = max(space.peaks.max(), 1e-6) / LEVELS
    space.up[...] = np.rint(space.weights / space.grids[0])
    squares = space.up.reshape(len(space.up), -1, LANES, LANES)
    space.down.reshape(len(space.down), -1, LANES, LANES)[...] = squares.transpose(1, 0, 3, 2)


def read_back(space: Workspace, features: int, hidden: int, label_count: int) -> tuple[RBM, np.ndarray]:
    """Copies of the parameters and the chains in their plain form."""
    weights, bias = np.concatenate(space.weights, axis=1)[:, :hidden], space.visible_bias.ravel()
    arrays = [weights[:features], bias[:features], space.hidden_bias.ravel()[:hidden]]
    if label_count:
        labels = slice(LANES * tiles(features), LANES * tiles(features) + label_count)
        arrays += [weights[labels], bias[labels]]
    packed = np.ascontiguousarray(space.hidden[:, : space.batch].T).view(np.uint8)
    chains = np.unpackbits(packed, axis=1, count=hidden, bitorder="little")
    return RBM(*(array.copy() for array in arrays)), chains
