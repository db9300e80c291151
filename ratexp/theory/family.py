"""All escorts of one distribution. It trusts its input: the public functions are in escort.py."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

LN2 = math.log(2)
UNDERFLOW = -750.0  # exp gives 0 below it


class EscortFamily:
    """p_mu = q^mu / Z for mu from 0 to infinity.

    It works with the gaps ln(q_s / q_max), so that no power overflows, and treats equal outcomes together.

    `support` has the indices of the possible outcomes, and `outcome_gaps` their gaps. `gaps` has the distinct
    ones, rising to 0, and `multiplicity` how many outcomes have each. `likeliest` has the indices of those
    with gap 0, and `least_surprise` is their -log2 q_max.
    """

    def __init__(self, q: np.ndarray) -> None:
        self.q = q
        self.support = np.flatnonzero(q)
        self.outcome_gaps = np.log(q[self.support] / q.max())
        self.gaps, self.multiplicity = np.unique(self.outcome_gaps, return_counts=True)
        self.likeliest = self.support[self.outcome_gaps == 0]
        self.least_surprise = max(0.0, -math.log2(q.max()))

    def distribution(self, mu: float) -> np.ndarray:
        """p_mu, in q's order."""
        if mu == 1:
            return self.q.copy()
        p = np.zeros_like(self.q)
        p[self.support] = _powers(self.outcome_gaps, mu)
        return p / p.sum()

    def entropy(self, mu: float) -> float:
        """H[p_mu] in bits, which falls as mu rises."""
        return self.point(mu)[0]

    def distortion(self, mu: float) -> float:
        """D(p_mu||q) in bits, which is 0 at mu = 1."""
        return self.point(mu)[1]

    def point(self, mu: float) -> tuple[float, float]:
        """H[p_mu] and D(p_mu||q), in bits."""
        # The powers that underflow to 0 are the slowest to compute, and often the most.
        first = np.searchsorted(self.gaps, UNDERFLOW / mu) if mu else 0
        weights = np.zeros_like(self.gaps)
        np.multiply(self.multiplicity[first:], _powers(self.gaps[first:], mu), out=weights[first:])
        total = float(weights.sum())
        mean_gap = float(weights @ self.gaps) / total / LN2
        entropy = math.log2(total) - (mu * mean_gap if mean_gap else 0.0)
        distortion = 0.0 if mu == 1 else max(0.0, self.least_surprise - mean_gap - entropy)
        return entropy, distortion

    def mu_range(self) -> tuple[float, float]:
        """Below the first mu an escort is uniform to rounding, and above the second it has one value left."""
        if len(self.gaps) == 1:
            return 1.0, 1.0
        return min(1.0, 1e-9 / -self.gaps[0]), max(1.0, 800 / -self.gaps[-2])

    def mu_with_entropy(self, entropy: float) -> float:
        """The mu of the escort with this entropy, or the limit that comes nearest."""
        if entropy <= self.entropy(math.inf):
            return math.inf
        if entropy >= self.entropy(0):
            return 0.0
        return self._solve(lambda mu: entropy - self.entropy(mu), *self.mu_range())

    def mu_with_distortion(self, distortion: float) -> float:
        """The mu from 1 up of the escort with this distortion, or the limit that comes nearest."""
        if distortion >= self.distortion(math.inf):
            return math.inf
        return self._solve(lambda mu: self.distortion(mu) - distortion, 1.0, self.mu_range()[1])

    @staticmethod
    def _solve(rising: Callable[[float], float], low: float, high: float) -> float:
        """The mu from `low` to `high` at which `rising(mu)` is 0, searched on a log scale."""
        return math.exp(root(lambda log_mu: rising(math.exp(log_mu)), math.log(low), math.log(high)))


def root(rising: Callable[[float], float], low: float, high: float) -> float:
    """Where a rising function crosses zero, or the nearer end if rounding hides the crossing."""
    from scipy.optimize import brentq  # slow to import

    if rising(low) >= 0:
        return low
    if rising(high) <= 0:
        return high
    return float(brentq(rising, low, high, xtol=1e-15, maxiter=500))


def _powers(gaps: np.ndarray, mu: float) -> np.ndarray:
    """(q_s / q_max)^mu for these gaps. At mu = inf it is 1 for the likeliest outcomes, and else 0."""
    if math.isinf(mu):
        return (gaps == 0).astype(np.float64)
    with np.errstate(over="ignore"):  # -inf is the right exponent there
        return np.exp(mu * gaps)
