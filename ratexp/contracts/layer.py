"""A layer's states, counted exactly at any width."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ratexp.contracts.abilities import EncodesValues
from ratexp.contracts.dataset import Dataset
from ratexp.contracts.model import Model
from ratexp.contracts.samples import Samples
from ratexp.errors import InputError, RatexpWarning
from ratexp.theory import information


@dataclass(frozen=True, eq=False)
class Layer:
    """Each sample's state in one layer.

    States are numbered by rank: 0 is the commonest in training, and those that only test rows reach come
    last, from `len(counts)` on.

    Attributes
    ----------
    number : int
        Counted from 1, at the input.
    width : int
        The number of units, or of training states where the model gives numbers.
    train, test : numpy.ndarray
        Each row's state.
    codes : numpy.ndarray
        The model's own name for each state: packed bits or a number.
    name : str
        The submodule's, in a probed network.
    neighbours : mapping of int to Layer
        Where ratexp chose a probed layer's number of components: the layer with one fewer and one more.

    Examples
    --------
    >>> layer = ratexp.testing.example_run().layers[-1]
    >>> layer.number, layer.width, int(layer.counts.sum()), layer.patterns(layer.test).shape
    (3, 4, 1200, (300, 4))
    """

    number: int
    width: int
    train: np.ndarray
    test: np.ndarray
    codes: np.ndarray
    name: str = ""
    neighbours: Mapping[int, Layer] = field(default_factory=dict)

    @cached_property
    def counts(self) -> np.ndarray:
        """k_s for each state seen in training, in falling order."""
        return np.bincount(self.train)

    @cached_property
    def resolution(self) -> float:
        """H[s] in bits: the entropy of the training rows' states."""
        return information.resolution(self.counts)

    @cached_property
    def relevance(self) -> float:
        """H[k] in bits: the entropy of how common a training row's state is."""
        return information.relevance(self.counts)

    @property
    def is_binary(self) -> bool:
        return self.codes.ndim == 2

    def patterns(self, states: slice | np.ndarray = slice(None)) -> np.ndarray:
        """The given states as the model's `encode` returned them."""
        return Samples(self.codes, self.width).take(states) if self.is_binary else self.codes[states]


@runtime_checkable
class IsProbed(Protocol):
    """A network that was read and not trained. `analysis=probe` and `analysis=controls` ask for it.

    `record` says what was read. Each method raises MissingModel, with the reason, where it has no layers.
    """

    record: Mapping[str, Any]

    def untrained_layers(self, dataset: Dataset) -> Sequence[Layer]:
        """The same rows' states in the same architecture, with new random weights."""
        ...

    def unrelated_layers(self, dataset: Dataset) -> Sequence[Layer]:
        """The same rows' states in another network, which the user gave."""
        ...


@runtime_checkable
class ReadsInputs(Protocol):
    """A model that reads rows which its data set only stands for, so that `encode` has nothing to encode."""

    def read_layers(self, dataset: Dataset) -> tuple[Layer, ...]:
        """Every row's state in each layer."""
        ...


def encode_layers(model: Model, dataset: Dataset) -> tuple[Layer, ...]:
    """Pass the training and test rows through a fitted model, chunk by chunk.

    Parameters
    ----------
    model : Model
        Already fitted.
    dataset : Dataset
        The rows to encode.

    Returns
    -------
    tuple of Layer

    Examples
    --------
    >>> run = ratexp.testing.example_run()
    >>> [layer.width for layer in encode_layers(run.model, run.dataset)]
    [12, 8, 4]
    """
    if isinstance(model, ReadsInputs):
        return model.read_layers(dataset)
    encoded = [
        [_checked(states, rows) for states in layers] for layers, rows in _encode_chunks(model, dataset)
    ]
    if not encoded[0] or len({len(layers) for layers in encoded}) > 1:
        raise InputError("The model's encode must return the same number of layers each time, at least one.")
    return tuple(
        ranked_layer(number, blocks, len(dataset.train_samples))
        for number, blocks in enumerate(zip(*encoded, strict=True), start=1)
    )


Encoder = Callable[[Model, Dataset], tuple[Layer, ...]]  # as `encode_layers`


def _encode_chunks(model: Model, dataset: Dataset) -> Iterator[tuple[Sequence[np.ndarray], int]]:
    """For each chunk of rows, training rows first: the model's states in each layer, and the row count."""
    parts = (dataset.train_samples, dataset.train_values), (dataset.test_samples, dataset.test_values)
    for samples, values in parts:
        if values is not None and isinstance(model, EncodesValues):
            yield model.encode_values(values), len(samples)
        else:
            yield from ((model.encode(chunk), len(chunk)) for chunk in samples.chunks())


def warn_of_collapse(layer: int) -> None:
    """Warn that every training row has the same state in this layer."""
    warnings.warn(
        f"Layer {layer} collapsed: every training row has the same state there, so it and any deeper layer "
        "say nothing about the data. For a network, try a lower model.learning_rate, or more epochs.",
        RatexpWarning,
        stacklevel=2,
    )


def _checked(states: np.ndarray, rows: int) -> tuple[np.ndarray, int]:
    """Compact codes for one chunk, with the number of bits in each (0 for numbers)."""
    states = np.asarray(states)
    if states.shape == (rows,) and states.dtype.kind in "biu":
        return states.astype(np.int64), 0
    if states.ndim == 2 and len(states) == rows:
        bits = Samples.of(states, "the model's states")
        if bits.is_binary:
            return bits.stored, bits.width
    raise InputError(
        f"For each layer the model's encode must give {rows} rows of 0s and 1s or {rows} whole numbers, "
        f"but it gave {states.dtype} of shape {states.shape}."
    )


def ranked_layer(number: int, blocks: tuple[tuple[np.ndarray, int], ...], train_rows: int) -> Layer:
    """Number the states by rank. Each block has rows' codes and their bits, with training rows first."""
    codes, bits = np.concatenate([block for block, _ in blocks]), blocks[0][1]
    _, first_row, state = np.unique(_keys(codes) if bits else codes, return_index=True, return_inverse=True)
    counts = np.bincount(state[:train_rows], minlength=len(first_row))
    by_rank = np.argsort(-counts, kind="stable")
    train, test = np.split(np.argsort(by_rank).astype(np.int32)[state], [train_rows])
    return Layer(number, bits or int(np.count_nonzero(counts)), train, test, codes[first_row[by_rank]])


def _keys(packed: np.ndarray) -> np.ndarray:
    """A value for each row that sorts as its bytes do. Where a number can hold them, it sorts far faster."""
    if packed.shape[1] > 8:
        return packed.view(f"V{packed.shape[1]}").ravel()
    size = 2 if packed.shape[1] <= 2 else 8  # NumPy sorts 16-bit numbers by counting
    return np.pad(packed, ((0, 0), (0, size - packed.shape[1]))).view(f">u{size}").ravel().astype(f"u{size}")
