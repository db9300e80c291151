"""How much relevance H[k] M samples can have at a given resolution H[s], and how much chance gives them."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from ratexp.theory.information import relevance, resolution

_BASELINE_POINTS = 60
_MAX_REPEATS = 10
_STEEPNESS = np.geomspace(0.01, 64, 300)[:, None]  # 1 + beta, where m_k falls as k^-(1 + beta)
_BISECTIONS = 30


def relevance_bound(bits: float, samples: int) -> float:
    """Give an upper bound on the relevance H[k] of any sample of this size and resolution.

    With f_k = k m_k / M, H[k] = -sum f_k log f_k, while sum f_k = 1 and sum f_k log k = log M - H[s].
    Adding any multiples of these two constraints, and choosing the best whole number m_k for each k on its
    own, can only raise the maximum. The bound is the least such maximum.

    Parameters
    ----------
    bits : float
        The resolution H[s].
    samples : int
        M.

    Returns
    -------
    float
        In bits. It is at most H[s], since k is a function of s.

    Examples
    --------
    >>> round(relevance_bound(8.5, 60_000), 2)
    8.24
    """
    slopes, intercepts = _bounding_lines(samples)
    mean_log = max(0.0, math.log2(samples) - bits)
    return max(0.0, min(bits, float((intercepts + slopes * mean_log).min())))


@lru_cache(maxsize=4)
def _bounding_lines(samples: int) -> tuple[np.ndarray, np.ndarray]:
    """Lines that lie above H[k] as a function of E[log k], as slopes and intercepts.

    A line's two multipliers are its slope and the largest count worth using. Any choice gives a true bound,
    and the line is lowest where the counts that it picks add up to M.
    """
    k = np.arange(1, math.isqrt(2 * samples) + 3)  # one state of each of these counts would exceed M

    def best_numbers(log_largest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The best m_k and each k's part in the maximum, both (lines, len(k)), given a (lines, 1) array.

        That part is concave in m_k, so the best whole number is one of the two next to its peak.
        """
        worth = _STEEPNESS * (log_largest - np.log2(k))
        below = np.floor(np.exp2(np.minimum(worth, 60)) / math.e)
        gains = [m * k / samples * (worth - np.log2(np.maximum(m, 1))) for m in (below, below + 1)]
        return np.where(gains[1] > gains[0], below + 1, below), np.maximum(*gains)

    low, high = np.zeros_like(_STEEPNESS), np.full_like(_STEEPNESS, math.log2(k[-1]))
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        too_many = (best_numbers(middle)[0] @ k > samples)[:, None]
        low, high = np.where(too_many, low, middle), np.where(too_many, middle, high)
    intercepts = math.log2(samples) - (_STEEPNESS * low).ravel() + best_numbers(low)[1].sum(axis=1)
    return _STEEPNESS.ravel() - 1, intercepts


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
    """The counts of so many draws from so many equally likely states. Zeros may be left out."""
    if states <= samples:
        return rng.multinomial(samples, np.full(states, 1 / states))
    return np.unique(rng.integers(states, size=samples), return_counts=True)[1]
