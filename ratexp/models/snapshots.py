"""What is measured of a layer in the middle of training, for `analysis=dynamics`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ratexp.theory.counts import relevance, resolution
from ratexp.theory.fit import point_fit


def is_due(epoch: int, snapshots: Sequence[int], epochs: int) -> bool:
    """Whether to measure after `epoch`. The last one always joins any that were asked for."""
    return bool(snapshots) and (epoch in snapshots or epoch == epochs)


def state_counts(packed: np.ndarray) -> np.ndarray:
    """How many rows of packed bits fall on each state."""
    rows = np.ascontiguousarray(packed)
    return np.unique(rows.view(f"V{rows.shape[1]}").ravel(), return_counts=True)[1]


def measures(counts: np.ndarray, counts_below: np.ndarray | None) -> dict[str, float]:
    """A layer's H[s] and H[k], and mu from the hidden layer below where the fit's status is ok."""
    measured = {"resolution": resolution(counts), "relevance": relevance(counts)}
    if counts_below is not None and (mu := point_fit(counts_below, counts).mu) is not None:
        measured["mu"] = mu
    return measured
