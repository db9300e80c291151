"""One pass of the rows through the module, of which only bits and labels are kept."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from ratexp.contracts import Layer, Samples
from ratexp.contracts.layer import ranked_layer
from ratexp.errors import InputError, RatexpWarning
from ratexp.probing.batches import Batch, Source, all_batches
from ratexp.probing.components import Components, Reservoir, tried_components
from ratexp.probing.taps import Taps

MAX_STATE_BYTES = 2**30
MIN_ROWS = 10

Passes = Iterator[tuple[Batch, list[np.ndarray]]]
"""Each batch with its layers' activations."""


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
        if self.keeps_units:
            self.of_units += _packed(activations > 0)
        if self.components:
            self.of_components += _packed(self.components.signs(activations))

    def states(self, k: int | None) -> Samples:
        """The signs of the first k components if the layer has more units than that, else of its units."""
        if k is None or self.units <= k:
            return _rows(self.of_units, self.units)
        assert self.components
        every = _rows(self.of_components, self.components.axes.shape[1])
        return Samples.from_bits(bits[:, :k] for bits in every.chunks())


@dataclass(eq=False)
class Targets:
    """What came with the batches beside their inputs, as far as it gives a class for each row."""

    classes: list[object] = field(default_factory=list)
    any_came: bool = False

    def add(self, batch: Batch) -> None:
        if (targets := batch.targets) is not None:
            self.any_came = True
            is_real = targets.dtype.kind == "f" and (targets != targets.round()).any()
            if targets.shape == batch.held_out.shape and not is_real:
                self.classes += targets.tolist()

    def labels(self, rows: int) -> np.ndarray | None:
        if len(self.classes) == rows:
            return np.array(self.classes)
        if self.any_came:
            warnings.warn(
                "The batches' targets are left out, since they do not give one class for every row.",
                RatexpWarning,
                stacklevel=2,
            )
        return None


@dataclass(frozen=True, eq=False)
class Reading:
    """`targets` came with the batches. `fitted_on` says in words which rows gave the components."""

    signs: list[Signs]
    held_out: np.ndarray
    targets: np.ndarray | None
    fitted_on: str

    def layers(self, k: int | None) -> tuple[Layer, ...]:
        order, train_rows = np.argsort(self.held_out, kind="stable"), int(np.sum(~self.held_out))
        states = (signs.states(k) for signs in self.signs)
        return tuple(
            ranked_layer(number, ((each.stored[order], each.width),), train_rows)
            for number, each in enumerate(states, start=1)
        )


def read(taps: Taps, inputs: Source, test_inputs: Source | None, k: int | None, seed: int) -> Reading:
    """Read every row's states: for `k` components and the other values tried, or with None for the units."""

    def passes(test: Source | None) -> Passes:
        return ((each, taps.read(each.inputs, len(each.held_out))) for each in all_batches(inputs, test))

    tried = tried_components(k) if k else []
    with taps.attached(seed):
        stream, sample, fitted_on = passes(test_inputs), None, ""
        if tried and inputs.repeats:
            # Data are often sorted by label, so the sample is drawn from a whole pass of its own.
            sample = _sample(passes(test_inputs), tried[-1], seed, head=None)
            fitted_on = f"{len(sample.samples[0]):,} random training rows"
        elif tried:
            head: list[tuple[Batch, list[np.ndarray]]] = []
            sample = _sample(stream, tried[-1], seed, head)
            stream = chain(_drained(head), stream)
            fitted_on = f"{len(sample.samples[0]):,} training rows from the start of the inputs"
        signs = _fitted_signs(sample, tried, seed) if sample else []
        del sample

        held_out, targets = bytearray(), Targets()
        for batch, activations in stream:
            signs = signs or [Signs(width, None, keeps_units=True) for width in taps.widths]
            _check_size(max(len(held_out) + len(batch.held_out), inputs.rows or 0), signs)
            for kept, layer in zip(signs, activations, strict=True):
                kept.add(layer)
            held_out += batch.held_out.tobytes()
            targets.add(batch)
    marks = np.frombuffer(held_out, bool)
    _check_rows(int(np.sum(~marks)), has_test_rows=bool(marks.any()))
    return Reading(signs, marks, targets.labels(len(marks)), fitted_on)


def _sample(
    stream: Passes, components: int, seed: int, head: list[tuple[Batch, list[np.ndarray]]] | None
) -> Reservoir:
    """Sample the training rows. With a `head`, stop once there are enough, and leave there what was read."""
    sample = None
    for batch, activations in stream:
        sample = sample or Reservoir(activations, components, seed)
        sample.offer(activations, ~batch.held_out)
        if head is not None:
            head.append((Batch({}, batch.targets, batch.held_out), activations))
            if sample.offered >= sample.size:
                break
    _check_rows(sample.offered if sample else 0)
    assert sample
    return sample


def _drained(head: list[tuple[Batch, list[np.ndarray]]]) -> Passes:
    while head:
        yield head.pop(0)


def _fitted_signs(sample: Reservoir, tried: Sequence[int], seed: int) -> list[Signs]:
    signs = []
    for rows in sample.samples:
        units = rows.shape[1]
        components = Components.fit(rows, min(tried[-1], units), seed) if units > tried[0] else None
        signs.append(Signs(units, components, keeps_units=units <= tried[-1]))
    return signs


def _packed(bits: np.ndarray) -> bytes:
    return np.packbits(bits, axis=1, bitorder="little").tobytes()


def _rows(packed: bytearray, width: int) -> Samples:
    return Samples(np.frombuffer(packed, np.uint8).reshape(-1, -(-width // 8)), width)


def _check_rows(train_rows: int, has_test_rows: bool = True) -> None:
    if train_rows < MIN_ROWS:
        raise InputError(
            f"The inputs gave {train_rows} training rows, and probe needs at least {MIN_ROWS}. "
            "An iterator that was used before may be empty."
        )
    if not has_test_rows:
        raise InputError("test_inputs gave no rows. Leave it out to hold out a fifth of the inputs.")


def _check_size(rows: int, signs: Sequence[Signs]) -> None:
    units = sum(each.units for each in signs if each.keeps_units)
    if rows * units > 8 * MAX_STATE_BYTES:
        raise InputError(
            f"The states of {units:,} units in {rows:,} rows would take over {MAX_STATE_BYTES >> 30} GiB. "
            "Give wide layers a coarser state, as with components=16."
        )
