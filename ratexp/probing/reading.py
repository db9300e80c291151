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
from ratexp.probing.batches import Batch, GivenRows, all_batches
from ratexp.probing.components import Components, Reservoir, tried_components
from ratexp.probing.taps import Taps

MAX_STATE_BYTES = 2**30
MIN_ROWS = 10

ReadBatch = tuple[Batch, list[np.ndarray]]
"""A batch with its activations, of shape (rows, units) for each layer."""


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


@dataclass(eq=False)
class Targets:
    """What came with the batches beside their inputs, as far as it gives a class for each row."""

    classes: list[object] = field(default_factory=list)
    any_came: bool = False

    def add(self, batch: Batch) -> None:
        """Keep a batch's targets if they are one class for each row: no fractions, and no further axis."""
        if (targets := batch.targets) is not None:
            self.any_came = True
            is_real = targets.dtype.kind == "f" and (targets != targets.round()).any()
            if targets.shape == batch.held_out.shape and not is_real:
                self.classes += targets.tolist()

    def labels(self, rows: int) -> np.ndarray | None:
        """The classes if all `rows` rows have one, and else None, with a warning if any targets came."""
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
class ProbedRows:
    """All that is kept of a pass, with the rows in the order in which they were read.

    `signs` has an entry for each layer, and `held_out` a bool for each row. `targets` are the classes that
    came with the batches. `fitted_on` says in words which rows gave the components.
    """

    signs: list[Signs]
    held_out: np.ndarray
    targets: np.ndarray | None
    fitted_on: str

    def layers(self, k: int | None) -> tuple[Layer, ...]:
        """The layers, numbered from 1, with the states that `Signs.states` gives for k components."""
        training_first = np.argsort(self.held_out, kind="stable")
        train_rows = int(np.sum(~self.held_out))
        layers = []
        for number, signs in enumerate(self.signs, start=1):
            states = signs.states(k)
            layers.append(ranked_layer(number, ((states.stored[training_first], states.width),), train_rows))
        return tuple(layers)


def read(
    taps: Taps, inputs: GivenRows, test_inputs: GivenRows | None, k: int | None, seed: int
) -> ProbedRows:
    """Read every row's states: for `k` components and the other values tried, or with None for the units."""

    def one_pass() -> Iterator[ReadBatch]:
        for batch in all_batches(inputs, test_inputs):
            yield batch, taps.read(batch.inputs, len(batch.held_out))

    with taps.attached(seed):
        stream = one_pass()
        signs: list[Signs] = []
        fitted_on = ""
        if k:
            tried = tried_components(k)
            if inputs.repeats:
                # Data are often sorted by label, so the sample is drawn from a whole pass of its own.
                sample = _sample(one_pass(), tried[-1], seed, head=None)
                fitted_on = f"{len(sample.samples[0]):,} random training rows"
            else:
                head: list[ReadBatch] = []
                sample = _sample(stream, tried[-1], seed, head)
                stream = chain(_drained(head), stream)
                fitted_on = f"{len(sample.samples[0]):,} training rows from the start of the inputs"
            signs = _fitted_signs(sample, tried, seed)
            del sample  # frees its memory for the pass

        held_out, targets = bytearray(), Targets()
        for batch, activations in stream:
            if not signs:  # the widths are known only from the first batch on
                signs = [Signs(width, None, keeps_units=True) for width in taps.widths]
            rows_so_far = len(held_out) + len(batch.held_out)
            _check_size(max(rows_so_far, inputs.rows or 0), signs)
            for kept, layer in zip(signs, activations, strict=True):
                kept.add(layer)
            held_out += batch.held_out.tobytes()
            targets.add(batch)
    is_held_out = np.frombuffer(held_out, bool)
    _check_rows(int(np.sum(~is_held_out)), has_test_rows=bool(is_held_out.any()))
    return ProbedRows(signs, is_held_out, targets.labels(len(is_held_out)), fitted_on)


def _sample(
    stream: Iterator[ReadBatch], components: int, seed: int, head: list[ReadBatch] | None
) -> Reservoir:
    """Sample the activations of a stream's training rows, to fit so many components to.

    With `head` None the whole stream is used up. Given a list, it stops once the sample is full, and appends
    the batches that it took, without their inputs, so that a stream which cannot be repeated loses none.
    """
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


def _drained(head: list[ReadBatch]) -> Iterator[ReadBatch]:
    """The list's batches in order, each removed as it is given, so that its memory is freed."""
    while head:
        yield head.pop(0)


def _fitted_signs(sample: Reservoir, tried: Sequence[int], seed: int) -> list[Signs]:
    """Empty `Signs` for each layer, which will serve every number of components in the rising `tried`.

    A layer gets components if some k is below its width, and keeps its units' signs if some k is not.
    """
    signs = []
    for rows in sample.samples:
        units = rows.shape[1]
        components = Components.fit(rows, min(tried[-1], units), seed) if units > tried[0] else None
        signs.append(Signs(units, components, keeps_units=units <= tried[-1]))
    return signs


def _packed(bits: np.ndarray) -> bytes:
    """Bools of shape (rows, width) as bytes, eight to a byte, with each row starting a new one."""
    return np.packbits(bits, axis=1, bitorder="little").tobytes()


def _as_samples(packed: bytearray, width: int) -> Samples:
    """A view of what `_packed` gave, as rows of `width` bits."""
    bytes_per_row = (width + 7) // 8
    return Samples(np.frombuffer(packed, np.uint8).reshape(-1, bytes_per_row), width)


def _check_rows(train_rows: int, has_test_rows: bool = True) -> None:
    """Refuse too few training rows, or no held-out ones."""
    if train_rows < MIN_ROWS:
        raise InputError(
            f"The inputs gave {train_rows} training rows, and probe needs at least {MIN_ROWS}. "
            "An iterator that was used before may be empty."
        )
    if not has_test_rows:
        raise InputError("test_inputs gave no rows. Leave it out to hold out a fifth of the inputs.")


def _check_size(rows: int, signs: Sequence[Signs]) -> None:
    """Refuse so many rows if their units' signs, at a bit each, would pass MAX_STATE_BYTES."""
    units = sum(each.units for each in signs if each.keeps_units)
    if rows * units > 8 * MAX_STATE_BYTES:
        raise InputError(
            f"The states of {units:,} units in {rows:,} rows would take over {MAX_STATE_BYTES >> 30} GiB. "
            "Give wide layers a coarser state, as with components=16."
        )
