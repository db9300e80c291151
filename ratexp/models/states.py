"""From the states of one layer to those of the next."""

from __future__ import annotations

import zlib

import numpy as np

from ratexp.models.rbm import RBM


def next_states(rbm: RBM, below: np.ndarray, seed: int | None = None) -> np.ndarray:
    """Threshold each unit's probability at 1/2, or sample it when there is a seed.

    The draws are keyed by the seed, the machine and the whole block of rows. A repeated call repeats them,
    while equal rows, in one block or in different blocks, get draws of their own.
    """
    if seed is None and rbm.label_weights is None:
        return (rbm.hidden_input(below) > 0).view(np.uint8)
    probabilities = rbm.hidden_probabilities(below)
    if seed is None:
        return (probabilities > 0.5).view(np.uint8)
    key = [zlib.crc32(np.asarray(array, dtype=np.float32).tobytes()) for array in (rbm.weights, below)]
    random = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
    return (random.random(probabilities.shape, dtype=np.float32) < probabilities).view(np.uint8)
