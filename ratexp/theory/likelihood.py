"""Maximum likelihood for an escort on matched ranks, for many samples at once: one in each row."""

from __future__ import annotations

import numpy as np

from ratexp.theory.family import LN2


def best_tilt(feature: np.ndarray, allowed: np.ndarray, counts: np.ndarray, start: float = 1.0) -> np.ndarray:
    """For each row, the t >= 0 under which exp(t * feature) / Z on the allowed ranks best predicts counts.

    Features are at most 0, with 0 among the allowed ones. The likelihood is concave, so Newton's method,
    kept within a bracket, finds where the model's mean feature equals the sample's.
    """
    target = (counts * feature).sum(axis=1) / counts.sum(axis=1)
    tilt = np.full(len(counts), start)
    low, high = np.zeros_like(tilt), np.full_like(tilt, np.inf)
    for _ in range(100):
        model = _tilted(feature, allowed, tilt)
        mean = (model * feature).sum(axis=1)
        variance = (model * (feature - mean[:, None]) ** 2).sum(axis=1)
        low, high = np.where(mean < target, tilt, low), np.where(mean > target, tilt, high)
        newton = tilt + (target - mean) / np.maximum(variance, 1e-100)
        trusted = (low <= newton) & (newton <= np.minimum(high, 2 * tilt + 1))
        previous, tilt = tilt, np.where(trusted, newton, np.minimum((low + high) / 2, 2 * tilt + 1))
        if np.allclose(tilt, previous, rtol=1e-7, atol=1e-10):
            break
    return tilt


def _tilted(feature: np.ndarray, allowed: np.ndarray, tilt: np.ndarray) -> np.ndarray:
    weights = np.exp(tilt[:, None] * feature) * allowed
    return weights / weights.sum(axis=1, keepdims=True)


def fit_rows(
    shallow: np.ndarray, deep: np.ndarray, min_count: float = 0, start: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """mu and the residual D(p||escort) in bits, on the ranks where a row of `shallow` reaches min_count.

    Both arrays hold counts, and each column pairs a shallow state with a deep one.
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
    """Each row's mu, and sqrt(p) - sqrt(escort) for each column, or for the bins that start at `bins`.

    Square roots give rare and common states about the same noise.
    """
    mu, _ = fit_rows(shallow, deep, 1, start)
    escort = (shallow / shallow.max(axis=1, keepdims=True)) ** mu[:, None]
    p, escort = (rows if bins is None else np.add.reduceat(rows, bins, axis=1) for rows in (deep, escort))
    p, escort = (rows / rows.sum(axis=1, keepdims=True) for rows in (p, escort))
    return mu, np.sqrt(p) - np.sqrt(escort)
