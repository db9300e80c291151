"""One pass of the rows through the module, of which only bits and labels are kept.

The components can be fitted only after the last row, since data are often sorted and a generator cannot be
read again. So the pooled activations wait in a spool, and are turned into bits from there.
"""

from __future__ import annotations

import hashlib
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from torch import nn

from ratexp.contracts import Layer, Samples
from ratexp.contracts.layer import ranked_layer
from ratexp.errors import InputError
from ratexp.interrupts import raise_if_interrupted
from ratexp.notices import warn
from ratexp.probing.arguments import Batch, Signature
from ratexp.probing.batches import GivenRows, Spool
from ratexp.probing.components import (
    Components,
    auto_components,
    neighbouring_sizes,
    sample_size,
    tried_components,
)
from ratexp.probing.modules import tensor_bytes
from ratexp.probing.options import ProbeOptions
from ratexp.probing.split import check_rows, held_out_fifth
from ratexp.probing.taps import Taps

MAX_STATE_BYTES = 2**30


@dataclass(eq=False)
class Signs:
    """One layer's packed bits: of its units, of its components, or of both.

    They grow in one buffer. A small array for each batch would be placed in the memory that the activations
    have just left, and keep it from being used again.
    """

    units: int
    components: Components | None
    keeps_units: bool
    of_units: bytearray = field(default_factory=bytearray)
    of_components: bytearray = field(default_factory=bytearray)

    def add(self, activations: np.ndarray) -> None:
        """Append the bits of one batch's activations, of shape (rows, units)."""
        if self.keeps_units:
            self.of_units += _packed(activations > 0)
        if self.components:
            self.of_components += _packed(self.components.signs(activations))

    def states(self, k: int | None) -> Samples:
        """The signs of the first k components if the layer has more units than that, else of its units."""
        if k is None or self.units <= k:
            return _as_samples(self.of_units, self.units)
        assert self.components
        every = _as_samples(self.of_components, self.components.axes.shape[1])
        return Samples.from_bits(bits[:, :k] for bits in every.chunks())


@dataclass(frozen=True, eq=False)
class ProbedRows:
    """All that is kept of a pass, with the rows in the order in which they were read.

    `names` and `signs` have an entry for each layer, and `held_out` a bool for each row. `targets` are the
    classes that came with the batches. `components` is the k of the states, fitted on `sampled` rows.
    """

    options: ProbeOptions
    names: list[str]
    signs: list[Signs]
    held_out: np.ndarray
    targets: np.ndarray | None
    inputs_hash: str
    components: int | None
    sampled: int

    def layers(self) -> tuple[Layer, ...]:
        """The run's layers. Where their k was our choice, each has its neighbours."""
        layers = self.layers_at(self.components)
        if self.components is None or self.options.components != "auto":
            return layers
        by_size = {k: self.layers_at(k) for k in neighbouring_sizes(self.components)}
        return tuple(
            replace(layer, neighbours={k: others[place] for k, others in by_size.items()})
            for place, layer in enumerate(layers)
        )

    def layers_at(self, k: int | None) -> tuple[Layer, ...]:
        """The layers, numbered from 1, with the states that `Signs.states` gives for k components."""
        training_first = np.argsort(self.held_out, kind="stable")
        train_rows = int(np.sum(~self.held_out))
        layers = []
        for number, (name, signs) in enumerate(zip(self.names, self.signs, strict=True), start=1):
            states = signs.states(k)
            layer = ranked_layer(number, ((states.stored[training_first], states.width),), train_rows)
            layers.append(replace(layer, name=name))
        return tuple(layers)


class _Activations:
    """Every batch's activations, and what came with them. With `only_signs`, bools stand for the values.

    `units` has each layer's greatest width: unpooled rows are shorter where they have fewer positions.
    """

    def __init__(self, only_signs: bool) -> None:
        self.rows = 0
        self.units: list[int] = []
        self._only_signs = only_signs
        self._spool: Spool[list[np.ndarray]] = Spool()
        self._free_bytes = shutil.disk_usage(tempfile.gettempdir()).free
        self._classes: list[object] = []
        self._any_targets_came = False
        self._digests: dict[int, Any] = {}  # one for each argument, so that the batch size changes nothing

    def note(self, batch: Batch) -> None:
        """Hash a batch's inputs, before a module can change them, and keep any classes."""
        for place, tensor in enumerate(batch.tensors.values()):
            start = hashlib.sha256(f"{tensor.dtype}{tuple(tensor.shape[1:])}".encode())
            self._digests.setdefault(place, start).update(tensor_bytes(tensor))
        if (targets := batch.targets) is not None:
            self._any_targets_came = True
            is_real = targets.dtype.kind == "f" and (targets != targets.round()).any()
            if targets.shape == (batch.rows,) and not is_real:
                self._classes += targets.tolist()

    def add(self, layers: list[np.ndarray], expected_rows: int) -> None:
        """Append one batch's activations. Refuse at once if `expected_rows` of them would not fit."""
        self.rows += len(layers[0])
        widths = [each.shape[1] for each in layers]
        self.units = np.maximum(self.units or widths, widths).tolist()
        rows = max(self.rows, expected_rows)
        if self._only_signs and rows * sum(self.units) > 8 * MAX_STATE_BYTES:
            raise InputError(
                f"The states of {sum(self.units):,} units in {rows:,} rows would take over "
                f"{MAX_STATE_BYTES >> 30} GiB. Give wide layers a coarser state, with components='auto'."
            )
        layers = [each > 0 for each in layers] if self._only_signs else layers
        if (needed := rows * sum(each[0].nbytes for each in layers)) > self._free_bytes:
            raise InputError(
                f"The activations of {rows:,} rows need {needed / 2**30:,.0f} GiB in "
                f"{tempfile.gettempdir()}, which has less. Pool them, name fewer layers, or set TMPDIR."
            )
        self._spool.append(layers)

    def __iter__(self) -> Iterator[list[np.ndarray]]:
        """Each batch's activations, of shape (rows, units) for each layer."""
        for layers in self._spool:
            yield [
                each if each.shape[1] == units else np.pad(each, ((0, 0), (0, units - each.shape[1])))
                for each, units in zip(layers, self.units, strict=True)
            ]

    def of_rows(self, chosen: np.ndarray) -> list[np.ndarray]:
        """The activations of the rows with these rising numbers, of shape (rows, units) for each layer."""
        samples: list[np.ndarray] = []
        start = 0
        for layers in self:
            samples = samples or [np.empty((len(chosen), each.shape[1]), each.dtype) for each in layers]
            first, last = np.searchsorted(chosen, [start, start + len(layers[0])])
            for sample, layer in zip(samples, layers, strict=True):
                sample[first:last] = layer[chosen[first:last] - start]
            start += len(layers[0])
        return samples

    def inputs_hash(self) -> str:
        return hashlib.sha256(b"".join(each.digest() for each in self._digests.values())).hexdigest()

    def targets(self) -> np.ndarray | None:
        """The classes if every row has one, and else None, with a warning if any targets came."""
        if len(self._classes) == self.rows:
            return np.array(self._classes)
        if self._any_targets_came:
            warn("The batches' targets are left out, since they do not give one class for every row.")
        return None


def read(
    module: nn.Module, inputs: GivenRows, test_inputs: GivenRows | None, options: ProbeOptions
) -> ProbedRows:
    """Read every row's states. Without test inputs, a fixed random fifth of the rows is held out."""
    taps = Taps(module, options.layers, options.pool)
    activations = _Activations(only_signs=options.components is None)
    with taps.attached(options.seed):
        _pass_through(taps, inputs, activations)
        held_out = held_out_fifth(activations.rows)
        if test_inputs is not None:
            _pass_through(taps, test_inputs, activations)
            held_out = np.arange(activations.rows) >= len(held_out)
    check_rows(held_out)

    train_rows = np.flatnonzero(~held_out)
    k = options.components
    if k == "auto":
        k = auto_components(len(train_rows), activations.units)
    if k is None:
        signs, sampled = [Signs(units, None, keeps_units=True) for units in activations.units], 0
    else:
        tried = tried_components(k)
        sampled = min(len(train_rows), sample_size(sum(activations.units), tried[-1]))
        chosen = np.sort(np.random.default_rng(options.seed).choice(train_rows, sampled, replace=False))
        signs = [_fitted_signs(sample, tried, options.seed) for sample in activations.of_rows(chosen)]
    for layers in activations:
        for kept, layer in zip(signs, layers, strict=True):
            kept.add(layer)
    targets, inputs_hash = activations.targets(), activations.inputs_hash()
    return ProbedRows(options, taps.names, signs, held_out, targets, inputs_hash, k, sampled)


def _pass_through(taps: Taps, inputs: GivenRows, activations: _Activations) -> None:
    """Add the activations of all these rows."""
    signature = Signature(taps.module)
    for item in inputs.batches():
        raise_if_interrupted()
        batch = signature.bind(item)
        if not batch.rows:
            continue
        activations.note(batch)
        activations.add(taps.read(batch), inputs.rows or 0)
        if taps.takes_time_first and not (inputs.has_rows_first or batch.shows_rows):
            raise InputError(
                "The module takes its steps first (batch_first=False), and a batch does not show which "
                "axis holds the rows. Give one tensor with the rows first, or batches with their labels."
            )


def _fitted_signs(sample: np.ndarray, tried: Sequence[int], seed: int) -> Signs:
    """Empty `Signs` for a layer's sample of (rows, units), to serve every k in the rising `tried`.

    The layer gets components if some k is below its width, and keeps its units' signs if some k is not.
    """
    units = sample.shape[1]
    components = Components.fit(sample, min(tried[-1], units), seed) if units > tried[0] else None
    return Signs(units, components, keeps_units=units <= tried[-1])


def _packed(bits: np.ndarray) -> bytes:
    """Bools of shape (rows, width) as bytes, eight to a byte, with each row starting a new one."""
    return np.packbits(bits, axis=1, bitorder="little").tobytes()


def _as_samples(packed: bytearray, width: int) -> Samples:
    """A view of what `_packed` gave, as rows of `width` bits."""
    bytes_per_row = (width + 7) // 8
    return Samples(np.frombuffer(packed, np.uint8).reshape(-1, bytes_per_row), width)


def warn_of_one_state(layers: Sequence[Layer]) -> None:
    for layer in layers:
        if len(layer.counts) == 1:
            warn(
                f"Every training row has the same state in the layer {layer.name!r}. If its output is always "
                "positive, as a sigmoid's is, name the layer before it."
            )
