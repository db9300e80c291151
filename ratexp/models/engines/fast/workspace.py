"""One RBM's parameters and scratch space, laid out for the kernels.

- A *tile* is 64 units, and a *lane* a unit's place in its tile. The labels are visible units in tiles of
  their own, after the features'. The units that fill up a tile have a bias so low that they never fire, so
  their weights stay 0.
- A *step* is one update, from one minibatch. Steps are counted from the start of the epoch.
- The *rows* are the minibatch's data from 0, and then its chains' visible units from `first_chain`.
- The *grid* is the weight that 1 stands for in the int16 tables. Each step has its own.
- The binary units of a row are kept both as bits, one uint64 for each tile, and as a *list* of the numbers
  of those that are on. A set of lists is a uint16 array with a row for each, and an array of their lengths.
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

_NEVER_FIRES = -1e4  # as a bias


class Workspace(NamedTuple):
    """The arrays that every RBM needs. They are float32 unless noted. Counts of units include the filling."""

    inputs: np.ndarray  # (samples, feature tiles) uint64: the data's bits; no samples if it is real-valued
    units: np.ndarray  # (visible tiles,) int: how many lanes of each are true units
    order: np.ndarray  # (samples,) int64: this epoch's
    rates: np.ndarray  # (steps,): this epoch's learning rates

    weights: np.ndarray  # (hidden tiles, visible units, 64): the master copy
    visible_bias: np.ndarray  # (visible tiles, 64)
    hidden_bias: np.ndarray  # (hidden tiles, 64)
    up: np.ndarray  # `weights` as int16 multiples of the step's grid
    down: np.ndarray  # the same, transposed: (visible tiles, hidden units, 64)
    grids: np.ndarray  # (steps + 1,)
    peaks: np.ndarray  # (hidden tiles, 64): the largest |weight| of each hidden unit

    visible: np.ndarray  # (visible tiles, rows) uint64: a bit for each unit
    visible_by_unit: np.ndarray  # the same, transposed: (visible tiles, rows / 64, 64), a bit for each row
    hidden: np.ndarray  # (hidden tiles, first_chain) uint64: the chains' states
    visible_on: np.ndarray  # for each row, a list of its visible units that are on
    visible_counts: np.ndarray  # the lengths of those lists
    hidden_on: np.ndarray  # for each chain, a list of its hidden units that are on
    hidden_counts: np.ndarray  # the lengths of those lists
    rows_on: np.ndarray  # for each visible unit, a list of the rows in which it is on, the data's first
    row_counts: np.ndarray  # the lengths of those lists
    data_counts: np.ndarray  # how many rows of each of those lists are data
    activity: np.ndarray  # (hidden tiles, rows, 64) int16: LEVELS * P(h | row), negated for chains
    excess: np.ndarray  # (visible tiles, 64): times on in the data, less times on in the chains
    data_inputs: np.ndarray  # (hidden tiles, batch, 64): pre-activations; empty unless `extra_label_weight`

    batch: int  # rows in a full minibatch, and the number of chains
    first_chain: int  # `batch`, rounded up to a multiple of 64
    weight_decay: float
    extra_label_weight: float  # of log P(y | v), beyond the 1 that the joint likelihood gives it


class LabelSpace(NamedTuple):
    """The further arrays of a supervised RBM. The last three serve the gradient of log P(y | v)."""

    size: int  # the number of different labels
    of_sample: np.ndarray  # (samples,) int64
    of_row: np.ndarray  # (batch,) int64: the labels of the minibatch's data
    chances: np.ndarray  # (label tiles * 64,): scratch for one chain's P(y | h)
    scores: np.ndarray  # (hidden tiles, batch, labels): each tile's share of log P(y | v)
    surprise: np.ndarray  # (batch, labels): the one-hot label less P(y | v)
    activity: np.ndarray  # (hidden tiles, first_chain, 64) int16: LEVELS * the gradient by the hidden inputs


class RealSpace(NamedTuple):
    """The further arrays for visible units with real values. A *pair* is two int16s in one int32."""

    data: bool  # whether the data's features have real values
    chains: bool  # and whether the chains' have
    inputs: np.ndarray  # (samples, features) float32: the data; empty unless `data`
    values: np.ndarray  # (rows, features padded to whole vectors of pairs) int16: LEVELS * each feature
    unit_pairs: np.ndarray  # the same memory as (rows, pairs of features)
    nonzero_units: np.ndarray  # (rows, pairs of features / 64) uint64: which of `unit_pairs` are not 0
    paired_rows: np.ndarray  # (pairs of rows,): the first of each two real-valued rows, the data's first
    row_pairs: np.ndarray  # (feature tiles, pairs of rows, 64): `values`
    nonzero_rows: np.ndarray  # (feature tiles, pairs of rows / 64, 64) uint64: the same for `row_pairs`
    activity_pairs: np.ndarray  # (hidden tiles, pairs of rows, 64): `Workspace.activity`
    up_pairs: np.ndarray  # (hidden tiles, pairs of features, 64): `Workspace.up`
    sums: np.ndarray  # (hidden tiles, first_chain, 64) float32: `values` times `up`, for one half


def tiles(units: int) -> int:
    """How many tiles so many units need."""
    return math.ceil(units / LANES)


def aligned(shape: tuple[int, ...], dtype: type, fill: float = 0) -> np.ndarray:
    """Like `np.full`, but starting on a cache line, so that no vector straddles more lines than it must."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    array: np.ndarray = memory[start : start + size].view(dtype).reshape(shape)
    if fill:
        array[...] = fill
    return array


def as_words(packed: np.ndarray) -> np.ndarray:
    """Packed bits, uint8 of shape (rows, bytes), as uint64 of shape (rows, tiles), padded with zeros."""
    rows, byte_count = packed.shape
    padded = np.zeros((rows, 8 * tiles(8 * byte_count)), np.uint8)
    padded[:, :byte_count] = packed
    return padded.view(np.uint64)


def tiled(matrix: np.ndarray) -> np.ndarray:
    """A copy of a matrix of shape (rows, columns) as (column tiles, rows, 64), padded with zeros."""
    table = aligned((tiles(matrix.shape[1]), len(matrix), LANES), matrix.dtype.type)
    for tile, part in enumerate(table):
        columns = matrix[:, tile * LANES : (tile + 1) * LANES]
        part[:, : columns.shape[1]] = columns
    return table


def tiled_bias(bias: np.ndarray) -> np.ndarray:
    """A copy of a bias of shape (units,) as float32 (tiles, 64), padded with units that never fire."""
    vectors = aligned((tiles(len(bias)), LANES), np.float32, _NEVER_FIRES)
    vectors.ravel()[: len(bias)] = bias
    return vectors


def on_own_grids(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Tiled weights as int16 multiples of the finest grid for each lane, and those grids: (tiles, 64)."""
    grids = np.maximum(np.abs(table).max(axis=1), 1e-20) / LEVELS
    multiples = aligned(table.shape, np.int16)
    multiples[...] = np.rint(table / grids[:, None])
    return multiples, grids


def paired(table: np.ndarray) -> np.ndarray:
    """An int16 table of (tiles, rows, 64) as int32, two rows in one. An odd last row is paired with 0."""
    pairs = aligned((len(table), math.ceil(table.shape[1] / 2), LANES), np.int32)
    halves = pairs.view(np.int16)
    halves[..., 0::2] = table[:, 0::2]
    halves[:, : table.shape[1] // 2, 1::2] = table[:, 1::2]
    return pairs


def read_only(rows: np.ndarray) -> np.ndarray:
    """Real-valued rows as contiguous float32 that cannot be written, so that one compiled type serves."""
    view = np.ascontiguousarray(rows, np.float32).view()
    view.flags.writeable = False
    return view


def empty_values(rows: int, features: int) -> tuple[np.ndarray, np.ndarray]:
    """`RealSpace.values` and `RealSpace.nonzero_units` for so many rows."""
    blocks = tiles(math.ceil(features / 2))  # of 64 pairs
    return aligned((rows, 2 * blocks * LANES), np.int16), aligned((rows, blocks), np.uint64)


def empty_lists(count: int, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """Room for `count` lists of up to `longest` entries: uint16 (count, room), and their int32 lengths."""
    entries_in_a_line = CACHE_LINE // np.dtype(np.uint16).itemsize
    lines = math.ceil((longest + LIST_SLACK) / entries_in_a_line)
    if lines % 2 == 0:
        lines += 1  # an odd number of lines each spreads the lists over the cache
    return aligned((count, lines * entries_in_a_line), np.uint16), aligned((count,), np.int32)


def lay_out(learner: Learner, recipe: Recipe) -> Workspace:
    """A workspace with copies of the learner's parameters, chains and binary data.

    Before each epoch, `order` and `rates` must be filled, and `round_weights` called.
    """
    rbm, samples, batch = learner.rbm, len(learner.inputs), len(learner.chains)
    features, hidden = rbm.weights.shape
    labels = rbm.label_count
    steps = recipe.steps(samples)
    visible_tiles, hidden_tiles = tiles(features) + tiles(labels), tiles(hidden)
    visible_units = visible_tiles * LANES
    first_chain = LANES * tiles(batch)
    rows = 2 * first_chain

    weights = np.zeros((visible_units, hidden), np.float32)
    visible_bias = np.full(visible_units, _NEVER_FIRES, np.float32)
    weights[:features] = rbm.weights
    visible_bias[:features] = rbm.visible_bias
    if labels:
        weights[_label_units(features, labels)] = rbm.label_weights
        visible_bias[_label_units(features, labels)] = rbm.label_bias

    chains = aligned((hidden_tiles, first_chain), np.uint64)
    chains[:, :batch] = as_words(np.packbits(learner.chains, axis=1, bitorder="little")).T
    if learner.inputs.is_binary:
        inputs = as_words(learner.inputs.stored)
    else:
        inputs = np.zeros((0, tiles(features)), np.uint64)
    visible_on, visible_counts = empty_lists(rows, features + 1)
    hidden_on, hidden_counts = empty_lists(batch, hidden)
    rows_on, row_counts = empty_lists(visible_units, 2 * batch)
    tiles_with_kept_inputs = hidden_tiles if recipe.label_weight != 1 else 0

    return Workspace(
        inputs=inputs,
        units=np.array(_units_by_tile(features) + _units_by_tile(labels)),
        order=np.zeros(samples, np.int64),
        rates=np.zeros(steps, np.float32),
        weights=tiled(weights),
        visible_bias=tiled_bias(visible_bias),
        hidden_bias=tiled_bias(rbm.hidden_bias),
        up=aligned((hidden_tiles, visible_units, LANES), np.int16),
        down=aligned((visible_tiles, hidden_tiles * LANES, LANES), np.int16),
        grids=np.zeros(steps + 1, np.float32),
        peaks=aligned((hidden_tiles, LANES), np.float32),
        visible=aligned((visible_tiles, rows), np.uint64),
        visible_by_unit=aligned((visible_tiles, tiles(rows), LANES), np.uint64),
        hidden=chains,
        visible_on=visible_on,
        visible_counts=visible_counts,
        hidden_on=hidden_on,
        hidden_counts=hidden_counts,
        rows_on=rows_on,
        row_counts=row_counts,
        data_counts=aligned((visible_units,), np.int32),
        activity=aligned((hidden_tiles, rows, LANES), np.int16),
        excess=aligned((visible_tiles, LANES), np.float32),
        data_inputs=aligned((tiles_with_kept_inputs, batch, LANES), np.float32),
        batch=batch,
        first_chain=first_chain,
        weight_decay=float(recipe.weight_decay),
        extra_label_weight=float(recipe.label_weight - 1),
    )


def lay_out_labels(learner: Learner, space: Workspace) -> LabelSpace | None:
    """The arrays for the learner's labels, or None if it has none."""
    size = learner.rbm.label_count
    if learner.labels is None or size == 0:
        return None
    hidden_tiles = len(space.data_inputs)  # none, unless log P(y | v) has extra weight
    return LabelSpace(
        size=size,
        of_sample=learner.labels.astype(np.int64),
        of_row=aligned((space.batch,), np.int64),
        chances=aligned((tiles(size) * LANES,), np.float32),
        scores=aligned((hidden_tiles, space.batch, size), np.float32),
        surprise=aligned((space.batch, size), np.float32),
        activity=aligned((hidden_tiles, space.first_chain, LANES), np.int16),
    )


def lay_out_real(learner: Learner, recipe: Recipe, space: Workspace) -> RealSpace | None:
    """The arrays for real-valued rows, or None if both the data and the chains are binary."""
    real_data = not learner.inputs.is_binary
    real_chains = recipe.reconstruction == "probability"
    if not real_data and not real_chains:
        return None
    feature_tiles, hidden_tiles = space.inputs.shape[1], len(space.hidden)
    values, nonzero_units = empty_values(2 * space.first_chain, learner.inputs.width)

    every_other_row = np.arange(0, space.batch, 2)
    halves = []
    if real_data:
        halves.append(every_other_row)
    if real_chains:
        halves.append(space.first_chain + every_other_row)
    paired_rows = np.concatenate(halves)
    row_pairs = len(paired_rows)
    feature_pairs = math.ceil(learner.inputs.width / 2)

    return RealSpace(
        data=real_data,
        chains=real_chains,
        inputs=read_only(learner.inputs.stored if real_data else np.zeros((0, 0))),
        values=values,
        unit_pairs=values.view(np.int32),
        nonzero_units=nonzero_units,
        paired_rows=paired_rows,
        row_pairs=aligned((feature_tiles, row_pairs, LANES), np.int32),
        nonzero_rows=aligned((feature_tiles, tiles(row_pairs), LANES), np.uint64),
        activity_pairs=aligned((hidden_tiles, row_pairs, LANES), np.int32),
        up_pairs=aligned((hidden_tiles, feature_pairs, LANES), np.int32),
        sums=aligned((hidden_tiles, space.first_chain, LANES), np.float32),
    )


def round_weights(space: Workspace, real: RealSpace | None) -> None:
    """Set `peaks`, the first grid and the int16 tables for an epoch's first step.

    They follow from the master copy alone, so that a checkpoint need not hold them.
    """
    np.abs(space.weights).max(axis=1, out=space.peaks)
    space.grids[0] = max(space.peaks.max(), 1e-6) / LEVELS
    space.up[...] = np.rint(space.weights / space.grids[0])
    hidden_tiles, visible_tiles = len(space.up), len(space.down)
    up_squares = space.up.reshape(hidden_tiles, visible_tiles, LANES, LANES)
    down_squares = space.down.reshape(visible_tiles, hidden_tiles, LANES, LANES)
    down_squares[...] = up_squares.transpose(1, 0, 3, 2)
    if real is not None:
        real.up_pairs[...] = paired(space.up[:, : 2 * real.up_pairs.shape[1]])


def read_back(space: Workspace, features: int, hidden: int, labels: int) -> tuple[RBM, np.ndarray]:
    """Copies of the RBM, which has so many units of each kind, and of its chains: uint8 (batch, hidden)."""
    weights = np.concatenate(space.weights, axis=1)[:, :hidden]
    visible_bias = space.visible_bias.ravel()
    arrays = [weights[:features], visible_bias[:features], space.hidden_bias.ravel()[:hidden]]
    if labels:
        label_units = _label_units(features, labels)
        arrays += [weights[label_units], visible_bias[label_units]]
    packed = np.ascontiguousarray(space.hidden[:, : space.batch].T).view(np.uint8)
    chains = np.unpackbits(packed, axis=1, count=hidden, bitorder="little")
    return RBM(*(array.copy() for array in arrays)), chains


def _units_by_tile(units: int) -> list[int]:
    """How many of so many units lie in each of their tiles: 64 in all but the last."""
    return [min(LANES, units - first) for first in range(0, units, LANES)]


def _label_units(features: int, labels: int) -> slice:
    """The numbers of the visible units that stand for the labels."""
    first = LANES * tiles(features)
    return slice(first, first + labels)
