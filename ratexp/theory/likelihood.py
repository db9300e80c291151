"""Maximum likelihood for an escort on matched ranks, for many samples at once: one in each row."""

from __future__ import annotations

import numpy as np

from ratexp.theory.family import LN2


def best_tilt(feature: np.ndarray, allowed: np.ndarray, counts: np.ndarray, start: float = 1.0) -> np.ndarray:
    """For each row, the t >= 0 under which exp(t * feature) / Z on the allowed ranks best predicts counts.

    The three arrays are (rows, ranks), and the result is (rows,). Features are at most 0, with 0 among the
    allowed ones. The likelihood is concave, so Newton's method, from `start` and kept within a bracket, finds
    where the model's mean feature equals the sample's.
    """
    target = (counts * feature).sum(axis=1) / counts.sum(axis=1)
    tilt = np.full(len(counts), start)
    low, high = np.zeros_like(tilt), np.full_like(tilt, np.inf)
    for _ in range(100):
        model = _tilted(feature, allowed, tilt)
        mean = (model * feature).sum(axis=1)
        variance = (model * (feature - mean[:, None]) ** 2).sum(axis=1)
        low = np.where(mean < target, tilt, low)
        high = np.where(mean > target, tilt, high)
        newton = tilt + (target - mean) / np.maximum(variance, 1e-100)
        farthest = 2 * tilt + 1  # limits a step while the bracket has no upper end
        is_trusted = (low <= newton) & (newton <= np.minimum(high, farthest))
        bisection = np.minimum((low + high) / 2, farthest)
        previous = tilt
        tilt = np.where(is_trusted, newton, bisection)
        if (np.abs(tilt - previous) <= 1e-10 + 1e-7 * np.abs(previous)).all():
            break
    return tilt


def _tilted(feature: np.ndarray, allowed: np.ndarray, tilt: np.ndarray) -> np.ndarray:
    """The probabilities exp(tilt * feature) / Z on the allowed ranks, of shape (rows, ranks)."""
    weights = np.exp(tilt[:, None] * feature) * allowed
    return weights / weights.sum(axis=1, keepdims=True)


def fit_rows(
    shallow: np.ndarray, deep: np.ndarray, min_count: float = 0, start: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mu and residual D(p||escort) in bits, on the ranks where `shallow` reaches `min_count`.

    Both arrays hold counts, of shape (rows, ranks), and each column pairs a shallow state with a deep one. A
    row's commonest rank always counts as resolved. The search for mu begins at `start`.
    """
    largest = shallow.max(axis=1, keepdims=True)
    resolved = shallow >= np.minimum(min_count, largest)
    gaps = np.log(shallow / largest, out=np.zeros(shallow.shape), where=resolved)
    p = deep * resolved
    p = p / p.sum(axis=1, keepdims=True)
    mu = best_tilt(gaps, resolved, p, start)
    exponents = mu[:, None] * gaps
    log_escort = exponents - np.log((np.exp(exponents) * resolved).sum(axis=1, keepdims=True))
    log_p = np.log(p, out=np.zeros(p.shape), where=p > 0)
    return mu, np.maximum((p * (log_p - log_escort)).sum(axis=1) / LN2, 0)


def fit_one(shallow: np.ndarray, deep: np.ndarray) -> tuple[float, float]:
    """`fit_rows` for a single sample, with no state left out."""
    mu, residual = fit_rows(shallow[None], deep[None])
    return float(mu[0]), float(residual[0])


def misfits(
    shallow: np.ndarray, deep: np.ndarray, start: float, bins: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mu, and sqrt(p) - sqrt(escort), from counts of shape (rows, ranks).

    The misfit has a column for each rank or, given the ranks at which `bins` start, for each bin. Square
    roots give rare and common states about the same noise.
    """
    mu, _ = fit_rows(shallow, deep, 1, start)
    escort = (shallow / shallow.max(axis=1, keepdims=True)) ** mu[:, None]
    if bins is not None:
        deep = np.add.reduceat(deep, bins, axis=1)
        escort = np.add.reduceat(escort, bins, axis=1)
    p = deep / deep.sum(axis=1, keepdims=True)
    escort = escort / escort.sum(axis=1, keepdims=True)
    return mu, np.sqrt(p) - np.sqrt(escort)
