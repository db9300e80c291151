"""Pairs of layers whose relation is known, for the calibration and for the tests."""

from __future__ import annotations

import heapq
from collections.abc import Callable

import numpy as np

from ratexp.theory.escort import escort

SAMPLES = 60_000
PairSampler = Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]


def normalised(weights: np.ndarray) -> np.ndarray:
    """The weights divided by their sum."""
    return weights / weights.sum()


def zipf(states: int, exponent: float = 1.0) -> np.ndarray:
    """Falling probabilities, proportional to rank^-exponent."""
    return normalised(np.arange(1.0, states + 1) ** -exponent)


def log_normal(states: int, sigma: float, seed: int = 0) -> np.ndarray:
    """Falling probabilities, whose logarithms are drawn with the standard deviation `sigma`."""
    return normalised(-np.sort(-np.random.default_rng(seed).lognormal(0, sigma, states)))


def geometric(states: int, ratio: float) -> np.ndarray:
    """Falling probabilities, each `ratio` times the one before."""
    return normalised(ratio ** np.arange(states))


def sampler(p: np.ndarray, samples: int = SAMPLES) -> Callable[[np.random.Generator], np.ndarray]:
    """Draws each sample's state, in rising order, which is quick over a million states."""
    edges = np.cumsum(p)[:-1]
    return lambda rng: np.searchsorted(edges, np.sort(rng.random(samples)))


def counts_of(states: np.ndarray) -> np.ndarray:
    """The number of samples in each state that occurs."""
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
    """q on its first ranks alone."""
    return normalised(q[:ranks])


def tail_removed(q: np.ndarray, mu: float) -> np.ndarray:
    """An exact escort on the ranks that will be resolved, which also absorb all the other ranks' mass."""
    return escort(normalised(q[q * SAMPLES >= 9]), mu)


def merged_at_random(q: np.ndarray, states: int, seed: int = 0) -> np.ndarray:
    """The probabilities of so many deep states, after each of q's states goes to a random one."""
    return np.bincount(np.random.default_rng(seed).integers(states, size=len(q)), q)


def dealt_anew(q: np.ndarray, mu: float, seed: int = 0) -> np.ndarray:
    """An exact escort by rank, but the 300 commonest states swap their shares at random."""
    p = escort(q, mu)
    np.random.default_rng(seed).shuffle(p[:300])
    return p


def fixed_map(q: np.ndarray, p: np.ndarray) -> PairSampler:
    """Draws both states of each sample, where the deep one is the function `map_onto` of the shallow one."""
    return _through(q, map_onto(q, p))


def merging_map(q: np.ndarray, deep_states: int, seed: int = 0) -> PairSampler:
    """The same, where each shallow state goes to a deep one that was picked at random."""
    return _through(q, np.random.default_rng(seed).integers(deep_states, size=len(q)))


def _through(q: np.ndarray, deep_of: np.ndarray) -> PairSampler:
    """Draws each sample's shallow state from q, and looks its deep state up in `deep_of`."""
    draw = sampler(q)

    def draw_pairs(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        states = draw(rng)
        return states, deep_of[states]

    return draw_pairs


def random_map(q: np.ndarray, p: np.ndarray, samples: int = SAMPLES) -> PairSampler:
    """Draws both states of each sample, such that state s has exactly the chances q_s and p_s.

    A sample keeps its state if it can. Otherwise it moves to one of the states that gain mass.
    """
    p = np.pad(p, (0, len(q) - len(p)))
    draw, gains = sampler(q, samples), np.cumsum(np.maximum(p - q, 0))

    def draw_pairs(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        states = draw(rng)
        stays = rng.random(samples) * q[states] < p[states]
        return states, np.where(stays, states, np.searchsorted(gains, gains[-1] * rng.random(samples)))

    return draw_pairs
