"""One pass of the rows through the module, of which only bits and labels are kept.

The components can be fitted only after the last row, since data are often sorted and a generator cannot be
read again. So the pooled activations wait in a spool, and are turned into bits from there.
"""

from __future__ import annotations

import hashlib
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from torch import nn

from ratexp.errors import InputError
from ratexp.probing.arguments import Batch, Signature
from ratexp.probing.batches import GivenRows, Spool
from ratexp.probing.files import check_rows, held_out_fifth
from ratexp.probing.modules import tensor_bytes
from ratexp.probing.states import (
    ProbedRows,
    ProbeOptions,
    Signs,
    auto_components,
    sample_size,
    tried_components,
)
from ratexp.probing.taps import Tapped, Taps
from ratexp.probing.trial import tried_layers
from ratexp.toolkit import raise_if_interrupted, warn

MAX_STATE_BYTES = 2**30


class Activations:
    """Every batch's pooled activations, and what came with them. With no components, only their signs.

    `units` has each layer's greatest width: unpooled rows are shorter where they have fewer positions.
    """

    def __init__(self, taps: Taps, options: ProbeOptions) -> None:
        self.rows = 0
        self.layers: list[Tapped] = []
        self.units: list[int] = []
        self._taps, self._options = taps, options
        self._spool: Spool[np.ndarray] = Spool()  # each batch's layers in turn
        self._free_bytes = shutil.disk_usage(tempfile.gettempdir()).free
        self._classes: list[object] = []
        self._any_targets_came = False
        self._digests: dict[int, Any] = {}  # one for each argument, so that the batch size changes nothing

    def read(self, inputs: GivenRows, count: Callable[[int], object] = int) -> None:
        """Pass the rows through the module, whose taps are attached. `count` is told each batch's size."""
        taps, options, signature = self._taps, self._options, Signature(self._taps.module)
        for item in inputs.batches():
            raise_if_interrupted()
            batch = signature.bind(item)
            if not batch.rows:
                continue
            self._note(batch)
            self.layers = self.layers or tried_layers(taps, batch, options.layers, options.pool)
            if taps.takes_time_first and not (inputs.has_rows_first or batch.shows_rows):
                raise InputError(
                    "The module takes its steps first (batch_first=False), and a batch does not show which "
                    "axis holds the rows. Give one tensor with the rows first, or batches with their labels."
                )
            taps.run(batch, {layer.place[0] for layer in self.layers})
            self._add([taps.activations(layer, options.pool) for layer in self.layers], inputs.rows or 0)
            count(batch.rows)

    def of_layer(self, place: int) -> Iterator[np.ndarray]:
        """Each batch's activations in `layers[place]`, of shape (rows, units)."""
        for item in range(place, len(self._spool), len(self.layers)):
            batch = self._spool[item]
            lacking = self.units[place] - batch.shape[1]
            yield np.pad(batch, ((0, 0), (0, lacking))) if lacking else batch

    def inputs_hash(self) -> str:
        return hashlib.sha256(b"".join(each.digest() for each in self._digests.values())).hexdigest()

    def targets(self) -> np.ndarray | None:
        """The classes if every row has one, and else None, with a warning if any targets came."""
        if len(self._classes) == self.rows:
            return np.array(self._classes)
        if self._any_targets_came:
            warn("The batches' targets are left out, since they do not give one class for every row.")
        return None

    def _note(self, batch: Batch) -> None:
        """Hash a batch's inputs, before a module can change them, and keep any classes."""
        for place, tensor in enumerate(batch.tensors.values()):
            start = hashlib.sha256(f"{tensor.dtype}{tuple(tensor.shape[1:])}".encode())
            self._digests.setdefault(place, start).update(tensor_bytes(tensor))
        if (targets := batch.targets) is not None:
            self._any_targets_came = True
            is_real = targets.dtype.kind == "f" and (targets != targets.round()).any()
            if targets.shape == (batch.rows,) and not is_real:
                self._classes += targets.tolist()

    def _add(self, layers: list[np.ndarray], expected_rows: int) -> None:
        """Append one batch's activations. Refuse at once if `expected_rows` of them would not fit."""
        self.rows += len(layers[0])
        widths = [each.shape[1] for each in layers]
        self.units = np.maximum(self.units or widths, widths).tolist()
        rows = max(self.rows, expected_rows)
        if self._options.components is None:
            layers = [each > 0 for each in layers]
            if rows * sum(self.units) > 8 * MAX_STATE_BYTES:
                raise InputError(
                    f"The states of {sum(self.units):,} units in {rows:,} rows would take over "
                    f"{MAX_STATE_BYTES >> 30} GiB. Give wide layers a coarser state, with components='auto'."
                )
        if (needed := rows * sum(each[0].nbytes for each in layers)) > self._free_bytes:
            raise InputError(
                f"The activations of {rows:,} rows need {needed / 2**30:,.0f} GiB in "
                f"{tempfile.gettempdir()}, which has less. Pool them, name fewer layers, or set TMPDIR."
            )
        for layer in layers:
            self._spool.append(layer)


def read(
    module: nn.Module,
    inputs: GivenRows,
    test_inputs: GivenRows | None,
    options: ProbeOptions,
    count: Callable[[int], object] = int,
) -> ProbedRows:
    """Read every row's states. Without test inputs, a fixed random fifth of the rows is held out."""
    taps = Taps(module)
    activations = Activations(taps, options)
    with taps.attached(options.seed):
        activations.read(inputs, count)
        held_out = held_out_fifth(activations.rows)
        if test_inputs is not None:
            activations.read(test_inputs, count)
            held_out = np.arange(activations.rows) >= len(held_out)
    check_rows(held_out)

    train_rows = np.flatnonzero(~held_out)
    k = options.components
    if k == "auto":
        k = auto_components(len(train_rows), activations.units)
    tried = tried_components(k) if k else []
    sampled = min(len(train_rows), sample_size(sum(activations.units), tried[-1])) if k else 0
    is_sampled = np.zeros_like(held_out)
    is_sampled[np.random.default_rng(options.seed).choice(train_rows, sampled, replace=False)] = True
    signs = [
        Signs.of(partial(activations.of_layer, place), units, tried, is_sampled, options.seed)
        for place, units in enumerate(activations.units)
    ]
    names, targets = [layer.name for layer in activations.layers], activations.targets()
    return ProbedRows(options, names, signs, held_out, targets, activations.inputs_hash(), k, sampled)
