"""Which of a probe's rows are held out, and the Dataset that stands for rows which are not kept."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ratexp.contracts import Dataset, Samples
from ratexp.errors import InputError

MIN_ROWS = 10
_HELD_OUT_ONE_IN = 5


def held_out_fifth(rows: int) -> np.ndarray:
    """A bool for each row, which marks one of every five in turn. It does not depend on the seed."""
    places = np.random.default_rng(0).integers(_HELD_OUT_ONE_IN, size=(-(-rows // _HELD_OUT_ONE_IN), 1))
    return (places == np.arange(_HELD_OUT_ONE_IN)).ravel()[:rows]


def check_rows(held_out: np.ndarray) -> None:
    """Refuse too few training rows, or no held-out ones."""
    if (train_rows := int(np.sum(~held_out))) < MIN_ROWS:
        raise InputError(
            f"The inputs gave {train_rows} training rows, and a probe needs at least {MIN_ROWS}. "
            "An iterator that was used before may be empty."
        )
    if not held_out.any():
        raise InputError("The held-out inputs gave no rows. Without any, a fifth of the inputs is held out.")


def labels_alone(held_out: np.ndarray, labels: np.ndarray | None, inputs: Mapping[str, Any]) -> Dataset:
    """A data set with no features. `labels` has one for each row, in the order of `held_out`."""
    parts = (~held_out, held_out)
    train, test = (Samples(np.zeros((int(part.sum()), 0), np.uint8), 0) for part in parts)
    train_labels, test_labels = (None if labels is None else labels[part] for part in parts)
    return Dataset(train, test, train_labels, test_labels, inputs=inputs)
