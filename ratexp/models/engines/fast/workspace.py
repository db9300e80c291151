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
    inputs: np.ndarray  # (samples, feature tiles) uint64, without rows if the data is real-valued
    units: np.ndarray  # (visible tiles,): how many lanes of each are units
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


class RealSpace(NamedTuple):
    """A pair is two int16s in one int32."""

    data: bool  # whether the data's features have real values
    chains: bool  # and whether the chains' have
    inputs: np.ndarray  # (samples, features) float32, if `data`
    values: np.ndarray  # (rows, features padded to whole vectors of pairs) int16: LEVELS * each feature
    unit_pairs: np.ndarray  # the same memory as (rows, pairs of features)
    paired_rows: np.ndarray  # the first row of each pair of real-valued rows
    row_pairs: np.ndarray  # (feature tiles, pairs of rows, 64): `values`
    nonzero: np.ndarray  # (feature tiles, pairs of rows padded to whole vectors) uint64, a bit for each unit
    activity_pairs: np.ndarray  # (hidden tiles, pairs of rows, 64): `activity`
    up_pairs: np.ndarray  # (hidden tiles, pairs of features, 64): `up`
    sums: np.ndarray  # (hidden tiles, first_chain, 64) float32: the last product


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
        words(learner.inputs.stored)
        if learner.inputs.is_binary
        else np.zeros((0, tiles(features)), np.uint64),
        np.array(
            [min(LANES, count - first) for count in (features, labels) for first in range(0, count, LANES)]
        ),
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
        aligned((weighed, space.first_chain, LANES), np.int16),
    )


def lay_out_real(learner: Learner, recipe: Recipe, space: Workspace) -> RealSpace | None:
    data, chains = not learner.inputs.is_binary, recipe.reconstruction == "probability"
    if not data and not chains:
        return None
    inputs = np.ascontiguousarray(learner.inputs.stored if data else np.zeros((0, 0)), np.float32).view()
    inputs.flags.writeable = False  # as some data is, which would otherwise be compiled for again
    feature_tiles, hidden_tiles = space.inputs.shape[1], len(space.hidden)
    values = aligned((2 * space.first_chain, -(-feature_tiles // 2) * 2 * LANES), np.int16)
    firsts = [0] * data + [space.first_chain] * chains
    paired_rows = np.concatenate([first + np.arange(0, space.batch, 2) for first in firsts])
    return RealSpace(
        data,
        chains,
        inputs,
        values,
        values.view(np.int32),
        paired_rows,
        aligned((feature_tiles, len(paired_rows), LANES), np.int32),
        aligned((feature_tiles, tiles(len(paired_rows)) * LANES), np.uint64),
        aligned((hidden_tiles, len(paired_rows), LANES), np.int32),
        aligned((hidden_tiles, -(-learner.inputs.width // 2), LANES), np.int32),
        aligned((hidden_tiles, space.first_chain, LANES), np.float32),
    )


def round_weights(space: Workspace, real: RealSpace | None) -> None:
    """Derive the 16-bit tables from the master copy alone, so that a checkpoint need not hold them."""
    np.abs(space.weights).max(axis=1, out=space.peaks)
    space.grids[0] = max(space.peaks.max(), 1e-6) / LEVELS
    space.up[...] = np.rint(space.weights / space.grids[0])
    squares = space.up.reshape(len(space.up), -1, LANES, LANES)
    space.down.reshape(len(space.down), -1, LANES, LANES)[...] = squares.transpose(1, 0, 3, 2)
    if real is not None:
        halves = real.up_pairs.view(np.int16)
        halves[..., 0::2], halves[..., 1::2] = (space.up[:, odd : 2 * halves.shape[1] : 2] for odd in (0, 1))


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
