"""What is measured of a layer in the middle of training, for `analysis=dynamics`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ratexp.theory.fit import point_fit
from ratexp.theory.information import relevance, resolution


def is_due(epoch: int, snapshots: Sequence[int], epochs: int) -> bool:
    """Whether to measure after `epoch`. If any `snapshots` are asked for, the last of the `epochs` is too."""
    return bool(snapshots) and (epoch in snapshots or epoch == epochs)


def state_counts(packed: np.ndarray) -> np.ndarray:
    """How many rows fall on each state that occurs. `packed` has their bits, as uint8 (rows, bytes)."""
    rows = np.ascontiguousarray(packed)
    states = rows.view(f"V{rows.shape[1]}").ravel()  # each row as one item of raw bytes
    _, counts = np.unique(states, return_counts=True)
    return counts


def measures(counts: np.ndarray, counts_below: np.ndarray | None) -> dict[str, float]:
    """A layer's H[s] and H[k] in bits, and its mu from the hidden layer below where the fit's status is ok.

    The arguments are each layer's `state_counts`. The first hidden layer has None below it.
    """
    measured = {"resolution": resolution(counts), "relevance": relevance(counts)}
    mu = None if counts_below is None else point_fit(counts_below, counts).mu
    if mu is not None:
        measured["mu"] = mu
    return measured
