"""How much relevance H[k] M samples can have at a given resolution H[s], and how much chance gives them."""

from __future__ import annotations

import math

import numpy as np
from scipy.optimize import minimize_scalar

from ratexp.theory.counts import relevance, resolution
from ratexp.theory.power_law import power_sum

_BASELINE_POINTS = 60
_MAX_REPEATS = 10


def relevance_bound(bits: float, samples: int) -> float:
    """An upper bound on H[k] at H[s] = `bits`.

    H[s] = log M - E[log k], and the P(k) on 1..M with the most entropy at a given E[log k] is k^-beta / Z.
    So H[k] <= log Z + beta (log M - H[s]) for every beta. And H[k] <= H[s], since k is a function of s.
    """
    mean_log = max(0.0, math.log2(samples) - bits)
    tightest = minimize_scalar(
        lambda beta: math.log2(power_sum(beta, 1, samples)) + beta * mean_log,
        bounds=(0, 64),
        method="bounded",
    )
    return min(float(tightest.fun), bits)


def random_baseline(samples: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Mean (H[s], H[k]) of `samples` draws from N equally likely states, for N from 1 to far above M."""
    rng = np.random.default_rng(seed)
    points = [(0.0, 0.0), (math.log2(samples), 0.0)]
    for states in np.unique(np.geomspace(2, 64 * samples, _BASELINE_POINTS).astype(np.int64)):
        # Draws over few states vary most, and cost least.
        repeats = min(_MAX_REPEATS, math.ceil(20_000 / min(states, samples)))
        draws = [_random_counts(samples, states, rng) for _ in range(repeats)]
        points.append(tuple(np.mean([(resolution(k), relevance(k)) for k in draws], axis=0)))
    resolutions, relevances = np.array(sorted(points)).T
    return resolutions, relevances


def _random_counts(samples: int, states: int, rng: np.random.Generator) -> np.ndarray:
    if states <= samples:
        return rng.multinomial(samples, np.full(states, 1 / states))
    return np.unique(rng.integers(states, size=samples), return_counts=True)[1]
