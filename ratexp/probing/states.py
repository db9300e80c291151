"""From a layer's activations to its states: the signs of its units, or of its first principal components.

Nothing here needs torch, so a config can be checked and a stored run described without it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveInt

from ratexp.contracts import Layer, Samples
from ratexp.contracts.layer import ranked_layer
from ratexp.errors import InputError
from ratexp.theory.ranks import MIN_COUNT

Pool = Literal["mean", "first", "last", "none"]
ComponentCount = Annotated[int, Field(ge=1, le=256)] | Literal["auto"] | None

_MOST_ROWS = 4096
_MOST_VALUES = 2**27  # in the samples of all layers together
_ROWS_PER_COMPONENT = 2
_NOISE = 1e-5  # of the first singular value; a component below it is rounding error, with random signs
_ROWS_PER_STATE = 4 * MIN_COUNT  # so that one more component still leaves twice what resolves a state
_LEAST_AUTO = 5  # one fewer must still give the 10 states that a fit needs


@dataclass(frozen=True)
class ProbeOptions:
    """As `ratexp.probe` describes them."""

    layers: Sequence[str] = ()
    pool: Pool = "mean"
    components: ComponentCount = "auto"
    batch_size: PositiveInt = 256
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0


def auto_components(train_rows: int, units: Sequence[int]) -> int | None:
    """The most components whose states so many rows can count, or None if no layer needs any.

    None does if each has no more possible states than there are rows.
    """
    if max(units) <= math.log2(train_rows):
        return None
    return max(_LEAST_AUTO, math.floor(math.log2(train_rows / _ROWS_PER_STATE)))


def tried_components(chosen: int) -> list[int]:
    """The values of k in the report: the neighbours of `chosen`, and from a quarter of it to twice it."""
    spread = {round(chosen * factor) for factor in (0.25, 0.5, 0.75, 1, 1.5, 2)}
    return sorted({max(1, k) for k in (*spread, chosen - 1, chosen + 1)})


def sample_size(units: int, components: int) -> int:
    """The most rows to fit so many components on, where all layers together have so many units."""
    size = min(_MOST_ROWS, _MOST_VALUES // units)
    if size < _ROWS_PER_COMPONENT * components:
        raise InputError(
            f"These layers have {units:,} values a row, which is too many to fit the components. "
            "Pool them, or name fewer layers."
        )
    return size


@dataclass(frozen=True, eq=False)
class Signs:
    """One layer's bits for every row: of its units, of its components, or of both."""

    units: int
    of_units: Samples | None
    of_components: Samples | None

    @classmethod
    def of(
        cls,
        batches: Callable[[], Iterable[np.ndarray]],
        units: int,
        tried: Sequence[int],
        is_sampled: np.ndarray,
        seed: int,
    ) -> Signs:
        """The bits that serve every k in the rising `tried`, or the units' signs alone if it is empty.

        `batches` gives the activations, as (rows, units). Components are fitted on the rows `is_sampled`.
        """
        of_units = of_components = None
        if not tried or units <= tried[-1]:
            of_units = _packed(each > 0 for each in batches())
        if tried and units > tried[0]:
            mean, axes = _principal_axes(_rows_of(batches(), is_sampled), min(tried[-1], units), seed)
            of_components = _packed((each - mean) @ axes > 0 for each in batches())
        return cls(units, of_units, of_components)

    def states(self, k: int | None) -> Samples:
        """The signs of the first k components if the layer has more units than that, else of its units."""
        signs = self.of_units if k is None or self.units <= k else self.of_components
        assert signs is not None
        return signs if signs is self.of_units else _packed(bits[:, :k] for bits in signs.chunks())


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
        """The run's layers. Where their k was our choice, each has its neighbours at k - 1 and k + 1."""
        layers = self.layers_at(self.components)
        if self.components is None or self.options.components != "auto":
            return layers
        by_size = {k: self.layers_at(k) for k in (self.components - 1, self.components + 1)}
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


def _rows_of(batches: Iterable[np.ndarray], is_chosen: np.ndarray) -> np.ndarray:
    """The chosen rows of all batches, as one array."""
    chosen, start = [], 0
    for batch in batches:
        chosen.append(batch[is_chosen[start : start + len(batch)]])
        start += len(batch)
    return np.concatenate(chosen)


def _principal_axes(sample: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A (rows, units) sample's mean, and up to `count` axes as columns: fewer if it has fewer directions."""
    from sklearn.utils.extmath import randomized_svd

    mean = sample.mean(axis=0, dtype=np.float64).astype(sample.dtype)
    centred = sample - mean
    scale = np.abs(centred).max()
    if not np.isfinite(scale):
        raise InputError("A layer gave infinite values, which have no principal components.")
    if not scale:
        return mean, np.zeros((len(mean), 1), mean.dtype)
    centred /= scale
    _, sizes, axes = randomized_svd(centred, count, n_oversamples=20, n_iter=7, random_state=seed)
    return mean, axes[sizes > _NOISE * sizes[0]].T


def _packed(blocks: Iterable[np.ndarray]) -> Samples:
    """Blocks of bits, each of shape (rows, width), packed into one growing buffer.

    A small array for each would be placed in the memory that the activations have just left, and keep it from
    being used again.
    """
    packed, width = bytearray(), 0
    for bits in blocks:
        packed += np.packbits(bits, axis=1, bitorder="little").tobytes()
        width = bits.shape[1]
    return Samples(np.frombuffer(packed, np.uint8).reshape(-1, (width + 7) // 8), width)
