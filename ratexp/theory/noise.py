"""How much sampling noise moves a fit by rank, and whether it could cause the misfit."""

from __future__ import annotations

from functools import partial

import numpy as np

from ratexp.theory import bootstrap
from ratexp.theory.likelihood import fit_one, fit_rows, misfits
from ratexp.theory.ranks import MatchedRanks

RANK_BINS = 30


def of_independent(
    ranks: MatchedRanks, mu: float, rng: np.random.Generator, resamples: int
) -> tuple[float, float]:
    """The standard error of mu, and the chance of so large a residual in samples of a true escort."""
    refit = partial(_refit, min_count=ranks.min_count, start=mu)
    mus, _ = bootstrap.repeat(refit, bootstrap.independent(*ranks.populations, ranks), rng, resamples)
    _, residuals = bootstrap.repeat(refit, _true_escort(ranks, mu), rng, resamples)
    _, observed = fit_one(*ranks.distributions)
    return float(mus.std(ddof=1)), bootstrap.p_value(observed, residuals)


def of_paired(
    shallow_states: np.ndarray,
    deep_states: np.ndarray,
    ranks: MatchedRanks,
    mu: float,
    rng: np.random.Generator,
    resamples: int,
) -> tuple[float, float]:
    """The standard error of mu and a p-value, for one set of samples seen in both layers.

    Sorting leaves a misfit even in a true escort. Its mean hardly depends on the pairing, so independent
    samples supply it. The scatter about that mean does depend on it, so resampling the pairs supplies that.
    """
    bins = _bin_starts(ranks)

    def misfit(shallow: np.ndarray, deep: np.ndarray) -> tuple[np.ndarray]:
        """For counts of shape (resamples, ranks), the misfit on the resolved ranks: (resamples, bins)."""
        _, by_bin = misfits(shallow[:, : ranks.resolved], deep[:, : ranks.resolved], mu, bins)
        return (by_bin,)

    def mu_and_misfit(shallow: np.ndarray, deep: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        refitted, _ = _refit(shallow, deep, ranks.min_count, mu)
        return refitted, *misfit(shallow, deep)

    pairs = bootstrap.paired(shallow_states, deep_states, ranks)
    mus, resampled = bootstrap.repeat(mu_and_misfit, pairs, rng, resamples)
    (of_true_escort,) = bootstrap.repeat(misfit, _true_escort(ranks, mu), rng, resamples)
    (observed,) = misfit(ranks.heads[0][None], ranks.heads[1][None])
    # That mean is an estimate too, so the misfit must stand out both with it and without it.
    excess = min(observed, observed - of_true_escort.mean(axis=0), key=np.linalg.norm)
    scatter = resampled - resampled.mean(axis=0)
    return float(mus.std(ddof=1)), bootstrap.paired_p_value(excess, scatter)


def _bin_starts(ranks: MatchedRanks) -> np.ndarray:
    """The first rank, from 0, of each bin. Bins are equally wide in log rank.

    Their sums even out the steps between whole counts. The deep layer's rare states share the last bin,
    because a resample cannot find states never seen.
    """
    last = min(ranks.resolved - 1, int(np.count_nonzero(ranks.deep >= ranks.min_count)))
    return np.unique(np.geomspace(1, last + 1, RANK_BINS).round().astype(int)) - 1


def _refit(shallow: np.ndarray, deep: np.ndarray, min_count: int, start: float) -> tuple[np.ndarray, ...]:
    """The uncorrected mu and the residual of each resample, which finds its own resolved ranks."""
    width = max(1, int(np.count_nonzero(shallow.max(axis=0) >= min_count)))
    return fit_rows(shallow[:, :width], deep[:, :width], min_count, start)


def _true_escort(ranks: MatchedRanks, mu: float) -> bootstrap.Resampler:
    """Independent samples from the shallow layer's estimated rates and from their exact escort."""
    shallow = ranks.populations[0]
    deep = shallow.escort(mu, ranks.resolved, mass=ranks.heads[1].sum())
    return bootstrap.independent(shallow, deep, ranks)
