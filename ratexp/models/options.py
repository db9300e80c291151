"""The range of each option of the networks, and the limits on their size."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated

import numpy as np
from pydantic import Field

from ratexp.contracts import Samples
from ratexp.errors import InputError

MAX_WIDTH = 16_384
MAX_INPUTS = 65_000  # the fast engine numbers inputs and labels with 16 bits
MAX_LABELS = 256
MAX_DEPTH = 100
MAX_WEIGHTS = 100_000_000
MAX_BATCH_VALUES = 100_000_000
MAX_PROBABILITIES = 500_000_000  # 2 GB as float32

Width = Annotated[int, Field(ge=1, le=MAX_WIDTH)]
Widths = Annotated[Sequence[Width], Field(min_length=1, max_length=MAX_DEPTH)]
Depth = Annotated[int, Field(ge=1, le=MAX_DEPTH)]
Epochs = Annotated[int, Field(ge=0, le=100_000)]
Snapshots = Sequence[Epochs] | None
BatchSize = Annotated[int, Field(ge=1, le=30_000)]  # rows and chains are numbered with 16 bits too
LearningRate = Annotated[float, Field(gt=0, le=1e30)]
GibbsSteps = Annotated[int, Field(ge=1, le=1000)]
WeightDecay = Annotated[float, Field(ge=0, le=1)]
LabelWeight = Annotated[float, Field(ge=0, le=1000)]
InitScale = Annotated[float, Field(gt=0, le=10_000)] | None


def check_size(inputs: int, widths: Sequence[int], batch: int) -> None:
    """Raise InputError if a network with so many features, units and rows in a minibatch is too large."""
    if inputs > MAX_INPUTS:
        raise InputError(f"A network takes up to {MAX_INPUTS:,} features, not {inputs:,}. Leave some out.")
    widest = max(inputs, *widths)
    if batch * widest > MAX_BATCH_VALUES:
        raise InputError(
            f"With {widest:,} units in a layer, model.batch_size can be "
            f"{MAX_BATCH_VALUES // widest:,} at most."
        )
    weights = sum(visible * hidden for visible, hidden in pairwise([inputs, *widths]))
    if weights > MAX_WEIGHTS:
        raise InputError(
            f"This network would have {weights:,} weights, and the limit is {MAX_WEIGHTS:,}. "
            "Choose narrower or fewer layers."
        )


def check_probabilities(rows: int, widths: Sequence[int]) -> None:
    """Raise InputError if a layer's probabilities for so many training rows would take too much memory.

    They are held for all rows at once, and take 32 times the room of the layer's bits.
    """
    if rows * max(widths) > MAX_PROBABILITIES:
        raise InputError(
            f"With model.states=probability and a layer of {max(widths):,} units, the limit is "
            f"{MAX_PROBABILITIES // max(widths):,} training rows. Use fewer, or model.states=threshold."
        )


def checked_rows(rows: np.ndarray, width: int, what: str) -> np.ndarray:
    """The rows as an array, if they lie in [0, 1] and have `width` columns. `what` names them in errors."""
    given = Samples.of(rows, what).width
    if given != width:
        raise InputError(f"{what} have {given} columns, but the network needs {width}.")
    return np.asarray(rows)
