"""How often ratexp.compare's interval covers a planted mu, and what a long stream costs.

    python benchmarks/compare.py

Each stream is read in a new process on one thread, as batches of 100 rows of float32 logits. One batch is
given again and again, so the clock counts the comparison alone.
"""

from __future__ import annotations

import multiprocessing
import resource
import time
from itertools import repeat

import numpy as np
from scipy.special import softmax

import ratexp

MU, TRIALS, TOKENS, OUTCOMES = 1.5, 2000, 10, 5


def sampled(rng: np.random.Generator, texts: int) -> tuple[np.ndarray, np.ndarray]:
    """p is half the escort and half one draw from it. A text's tokens share that draw's random number."""
    logits = np.sort(2 * rng.normal(size=(texts, TOKENS, OUTCOMES)), axis=2)
    escort = softmax(MU * logits, axis=2)
    drawn = (escort.cumsum(axis=2) > rng.random((texts, 1, 1))).argmax(axis=2)
    return softmax(logits, axis=2), (escort + np.eye(OUTCOMES)[drawn]) / 2


def tempered(rng: np.random.Generator, texts: int) -> tuple[np.ndarray, np.ndarray]:
    """Each text has a mu of its own, and each logit some noise."""
    logits = 2 * rng.normal(size=(texts, TOKENS, OUTCOMES))
    changed = rng.normal(MU, 0.3, (texts, 1, 1)) * logits + rng.normal(0, 0.3, logits.shape)
    return softmax(logits, axis=2), softmax(changed, axis=2)


def stream(rows: int) -> tuple[float, float, float | None]:
    """CPU seconds, the process's peak in MB, and the fitted mu, for so many rows of 50,000 outcomes."""
    q = 3 * np.random.default_rng(0).standard_normal((100, 50_000), np.float32)
    p = np.float32(MU) * q
    ratexp.compare(q[:2], p[:2], logits=True)  # does the imports
    start = time.process_time()
    fit = ratexp.compare(repeat(q, rows // 100), repeat(p, rows // 100), logits=True)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, fit.mu


if __name__ == "__main__":
    # First, since a new process begins with its parent's peak.
    print("| rows | CPU seconds | peak memory, MB | mu |\n| --- | --- | --- | --- |")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for rows in (2_000, 20_000):
            seconds, memory, mu = pool.apply(stream, (rows,))
            print(f"| {rows:,} | {seconds:.1f} | {memory:.0f} | {mu:.6f} |", flush=True)

    print("\n| noise | texts | coverage |\n| --- | --- | --- |")
    rng = np.random.default_rng(0)
    for make in (sampled, tempered):
        # The mean of noisy escorts is no escort, so there the truth is the fit on very many texts.
        truth = MU if make is sampled else ratexp.compare(*make(rng, 100_000)).mu
        for texts in (20, 100):
            intervals = np.array([ratexp.compare(*make(rng, texts)).interval for _ in range(TRIALS)])
            covered = (intervals[:, 0] <= truth) & (truth <= intervals[:, 1])
            print(f"| {make.__name__} | {texts} | {covered.mean():.1%} |", flush=True)
