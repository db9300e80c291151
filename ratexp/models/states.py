"""What one layer passes up to the next."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, TypeVar

import numpy as np

from ratexp.contracts import Samples
from ratexp.contracts.samples import CHUNK_ROWS
from ratexp.models.rbm import RBM

StateRule = Literal["threshold", "sample", "probability"]
T = TypeVar("T")


def next_states(rbm: RBM, below: np.ndarray, rule: StateRule = "threshold", seed: int = 0) -> np.ndarray:
    """Each unit's probability, thresholded at 1/2, sampled or as it is.

    `below` has shape (rows, visible). The result has shape (rows, hidden), and is uint8 unless it holds
    probabilities.

    The draws are keyed by the seed, the machine and the whole block of rows. A repeated call repeats them,
    while equal rows, in one block or in different blocks, get draws of their own.
    """
    if rule == "threshold" and rbm.label_weights is None:
        return (rbm.hidden_input(below) > 0).view(np.uint8)
    probabilities = rbm.hidden_probabilities(below)
    if rule == "threshold":
        return as_bits(probabilities)
    if rule == "probability":
        # Adding 1 rounds tiny values to 0. Their products would be subnormal, which slows a CPU tenfold.
        probabilities += 1
        probabilities -= 1
        return np.minimum(probabilities, 1, out=probabilities)
    key = [zlib.crc32(np.asarray(array, dtype=np.float32).tobytes()) for array in (rbm.weights, below)]
    random = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
    return (random.random(probabilities.shape, dtype=np.float32) < probabilities).view(np.uint8)


def as_bits(passed: np.ndarray) -> np.ndarray:
    """The states that are counted, as uint8, given the bits or probabilities that a layer passes up."""
    return passed if passed.dtype == np.uint8 else (passed > 0.5).view(np.uint8)


def pass_up(step: Callable[[np.ndarray], np.ndarray], below: Samples, threads: int = 1) -> Samples:
    """Apply `step`, such as one machine's `next_states`, to all rows, in the chunks that encoding uses.

    `step` maps rows to rows. Where it gives uint8, those are taken as bits, and packed.
    """
    example = step(below.take(slice(1)))
    width = example.shape[1]
    is_binary = example.dtype == np.uint8
    stored_width = math.ceil(width / 8) if is_binary else width
    stored = np.empty((len(below), stored_width), example.dtype)

    def fill(start: int) -> None:
        rows = slice(start, start + CHUNK_ROWS)
        passed = step(below.take(rows))
        stored[rows] = Samples.from_bits([passed]).stored if is_binary else passed

    in_threads(fill, range(0, len(below), CHUNK_ROWS), threads)
    return Samples(stored, width)


def in_threads(work: Callable[[int], T], first_rows: range, threads: int) -> list[T]:
    """What `work` gives for each block of rows. One thread is this one, since another is slow to wake."""
    if threads == 1:
        return [work(first_row) for first_row in first_rows]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, first_rows))
