"""Pairs of layers whose relation is known, for the calibration and for the tests."""

from __future__ import annotations

import heapq
from collections.abc import Callable

import numpy as np

from ratexp.theory.escort import escort

SAMPLES = 60_000


def normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum()


def zipf(states: int, exponent: float = 1.0) -> np.ndarray:
    return normalised(np.arange(1.0, states + 1) ** -exponent)


def log_normal(states: int, sigma: float, seed: int = 0) -> np.ndarray:
    return normalised(-np.sort(-np.random.default_rng(seed).lognormal(0, sigma, states)))


def geometric(states: int, ratio: float) -> np.ndarray:
    return normalised(ratio ** np.arange(states))


def sampler(p: np.ndarray, samples: int = SAMPLES) -> Callable[[np.random.Generator], np.ndarray]:
    """Draws each sample's state, in rising order, which is quick over a million states."""
    edges = np.cumsum(p)[:-1]
    return lambda rng: np.searchsorted(edges, np.sort(rng.random(samples)))


def counts_of(states: np.ndarray) -> np.ndarray:
    return np.unique(states, return_counts=True)[1]


def map_onto(q: np.ndarray, p: np.ndarray) -> np.ndarray:
    """A deep state for each shallow one, such that q becomes p as nearly as whole states allow.

    From the commonest down, each shallow state goes to the deep state that still lacks the most mass.
    """
    lacking = [(-mass, state) for state, mass in enumerate(p.tolist())]
    heapq.heapify(lacking)
    deep_of = np.empty(len(q), dtype=np.int64)
    for shallow, mass in enumerate(q.tolist()):
        lack, deep_of[shallow] = lacking[0]
        heapq.heapreplace(lacking, (lack + mass, int(deep_of[shallow])))
    return deep_of


def rippled(q: np.ndarray, mu: float, size: float) -> np.ndarray:
    """An escort whose logarithm is off by a wave of the given size along log rank."""
    return normalised(escort(q, mu) * np.exp(size * np.sin(2 * np.log(np.arange(1, len(q) + 1)))))


def cut_off(q: np.ndarray, ranks: int) -> np.ndarray:
    return normalised(q[:ranks])


def tail_removed(q: np.ndarray, mu: float) -> np.ndarray:
    """An exact escort on the ranks that will be resolved, which also absorb all the other ranks' mass."""
    return escort(normalised(q[q * SAMPLES >= 9]), mu)


def merged_at_random(q: np.ndarray, states: int, seed: int = 0) -> np.ndarray:
    return np.bincount(np.random.default_rng(seed).integers(states, size=len(q)), q)
