"""The escorts of many rows' distributions under one mu, kept in a few kB a row. All values are in nats."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ratexp.theory.family import root

_MOST_EXACT = 256  # a row with more outcomes is binned
_BIN_GROWTH = 0.04  # a bin's width, as a share of its distance from the likeliest outcome
_FINEST_GAP = 0.05  # nearer to the likeliest outcome than this, bins shrink no further
_LEAST_BLOCK = 2**14  # values; a smaller block is joined with the next, since each costs some calls
_LOG_MU_LIMIT = 32


class Moments(NamedTuple):
    """Of each row's escort: ln Z with q scaled to a maximum of 1, and the mean and variance of the gap."""

    log_z: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


class RowEscorts:
    """A row is given as its gaps ln(q_s / q_max), with -inf for an impossible outcome.

    The best mu is known only after the last row, and a stream cannot be read again. So a long row is kept as
    bins, each of two equal points with the mean and the variance of its gaps. Bins widen with the gap, which
    makes them equally good at any mu.
    """

    def __init__(self) -> None:
        self._blocks: list[tuple[np.ndarray, np.ndarray]] = []  # gaps and how many outcomes each stands for

    def add(self, gaps: np.ndarray) -> None:
        """Append rows, of shape (rows, outcomes)."""
        possible = gaps > -np.inf
        finite = np.where(possible, gaps, 0)
        block = (finite, possible) if gaps.shape[1] <= _MOST_EXACT else _binned(finite, possible)
        if self._blocks and self._blocks[-1][0].size < _LEAST_BLOCK:
            earlier = self._blocks.pop()
            block = _stacked(earlier[0], block[0]), _stacked(earlier[1], block[1])
        self._blocks.append(block)

    def moments(self, mu: float) -> Moments:
        """Each row's values at a mu from 0 to infinity."""
        parts = []
        for stored, outcomes in self._blocks:
            gaps = stored.astype(np.float64, copy=False)
            weights = outcomes * (gaps == 0 if math.isinf(mu) else np.exp(mu * gaps))
            z = weights.sum(axis=1, dtype=np.float64)
            mean = (weights * gaps).sum(axis=1) / z
            variance = (weights * (gaps - mean[:, None]) ** 2).sum(axis=1) / z
            parts.append((np.log(z), mean, variance))
        return Moments(*map(np.concatenate, zip(*parts, strict=True)))

    def entropy(self, mu: float) -> float:
        """The mean of the escorts' entropies."""
        log_z, mean, _ = self.moments(mu)
        return float(log_z.mean() if math.isinf(mu) else (log_z - mu * mean).mean())

    def mu_with_mean_gap(self, gap: float) -> float:
        """The mu at which the mean gap over all rows is this, or the limit that comes nearest."""
        return _solve(lambda mu: float(self.moments(mu).mean.mean()) - gap)

    def mu_with_entropy(self, entropy: float) -> float:
        """The mu at which the mean entropy is this, or the limit that comes nearest."""
        return _solve(lambda mu: entropy - self.entropy(mu))


def _binned(gaps: np.ndarray, possible: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two points for each bin that any row uses, and half of the bin's outcomes for each: (rows, points).

    Bin 0 has the likeliest outcomes alone. Impossible outcomes come with a gap of 0, and are not counted.
    """
    bins = np.ceil(np.log1p(gaps / -_FINEST_GAP) / _BIN_GROWTH).astype(np.intp)
    rows, width = len(gaps), int(bins.max()) + 1
    cells = (bins + width * np.arange(rows)[:, None]).ravel()
    count, total, squares = (
        np.bincount(cells, values.ravel(), rows * width).reshape(rows, width)
        for values in (possible, gaps, gaps**2)
    )
    used = count.any(axis=0)
    divisor = np.maximum(count[:, used], 1)
    mean = total[:, used] / divisor
    spread = np.sqrt(np.maximum(squares[:, used] / divisor - mean**2, 0))
    spread = np.minimum(spread, -mean / 2)  # no point may reach the likeliest outcome
    points = np.hstack([mean - spread, mean + spread])
    return points.astype(np.float32), np.tile(count[:, used] / 2, 2).astype(np.float32)


def _stacked(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """Two tables as one, with zeros after the narrower."""
    width = max(upper.shape[1], lower.shape[1])
    return np.vstack([np.pad(each, ((0, 0), (0, width - each.shape[1]))) for each in (upper, lower)])


def _solve(rising: Callable[[float], float]) -> float:
    """The mu from 0 to infinity at which a rising function is 0. Most lie near 1, where the search begins."""
    if rising(math.inf) <= 0:
        return math.inf
    if rising(0) >= 0:
        return 0.0
    near, far = 0.0, 0.5 if rising(1) < 0 else -0.5
    while abs(far) < _LOG_MU_LIMIT and rising(math.exp(far)) * far < 0:
        near, far = far, 2 * far
    return math.exp(root(lambda log_mu: rising(math.exp(log_mu)), min(near, far), max(near, far)))
