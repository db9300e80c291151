"""Fresh samples of two layers: how much noise moves a fit, and whether it could cause the misfit."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ratexp.theory.checks import as_whole
from ratexp.theory.likelihood import fit_one, fit_rows, misfits
from ratexp.theory.population import Population
from ratexp.theory.ranks import MatchedRanks

RESAMPLES = 199
# Resamples carry the luck of the sample that they come from. On planted escorts, a paired sample's squared
# misfit averaged up to 1.8 times the scatter of its resamples.
SCATTER_ALLOWANCE = 2
ROUNDING = 1e-12  # a layer that copies the one below has no misfit and no scatter but this
BATCH = 20  # resamples held in memory at once

# resample(rng, n) gives n resamples of the shallow and of the deep layer: counts of shape (n, states) each.
Resampler = Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray]]
RANK_BINS = 30


def independent(shallow: Population, deep: Population, ranks: MatchedRanks) -> Resampler:
    """Sample each layer on its own, and sort its counts."""
    width = _most_resolved(ranks)

    def resample(rng: np.random.Generator, samples: int) -> tuple[np.ndarray, np.ndarray]:
        return shallow.draw(rng, samples, width), deep.draw(rng, samples, width)

    return resample


def paired(shallow_states: np.ndarray, deep_states: np.ndarray, ranks: MatchedRanks) -> Resampler:
    """Resample the samples, each with both of its states, and sort each layer's counts."""
    width = _most_resolved(ranks)
    unsorted = paired_by_state(shallow_states, deep_states, width)

    def resample(rng: np.random.Generator, samples: int) -> tuple[np.ndarray, np.ndarray]:
        shallow, deep = (-np.sort(-counts, axis=1)[:, :width] for counts in unsorted(rng, samples))
        return shallow, deep

    return resample


def paired_by_state(shallow_states: np.ndarray, deep_states: np.ndarray, least_states: int) -> Resampler:
    """Resample the samples, each with both of its states.

    The two arrays number each sample's state from 0. Column s of the counts belongs to state s, and there are
    at least `least_states` columns.
    """
    shallow_of_cell, deep_of_cell, counts = joint_counts(shallow_states, deep_states)

    def totals(state_of_cell: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        """Add up counts of shape (resamples, cells) by each cell's state in one layer."""
        return np.array([np.bincount(state_of_cell, row, minlength=least_states) for row in drawn])

    def resample(rng: np.random.Generator, samples: int) -> tuple[np.ndarray, np.ndarray]:
        drawn = rng.multinomial(counts.sum(), counts / counts.sum(), samples)
        return totals(shallow_of_cell, drawn), totals(deep_of_cell, drawn)

    return resample


def joint_counts(shallow_states: np.ndarray, deep_states: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each pair of states that occurs, as the shallow state, the deep state and the number of samples."""
    deep_size = int(deep_states.max()) + 1
    cells, counts = np.unique(shallow_states * deep_size + deep_states, return_counts=True)
    return *np.divmod(cells, deep_size), counts


def repeat(
    statistics: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, ...]],
    resample: Resampler,
    rng: np.random.Generator,
    resamples: int,
) -> tuple[np.ndarray, ...]:
    """Compute the statistics of that many resamples, a batch at a time.

    `statistics` takes what `resample` gives. Its arrays, and those that come back, have a row for each
    resample.
    """
    by_batch = []
    for done in range(0, resamples, BATCH):
        shallow, deep = resample(rng, min(BATCH, resamples - done))
        by_batch.append(statistics(shallow, deep))
    return tuple(np.concatenate(parts) for parts in zip(*by_batch, strict=True))


def p_value(observed: float, by_chance: np.ndarray) -> float:
    """The share of resamples that reach the observed value, counting the observation as one of them."""
    return (1 + int(np.count_nonzero(by_chance >= observed))) / (1 + len(by_chance))


def paired_p_value(misfit: np.ndarray, scatter: np.ndarray) -> float:
    """The chance that sampling noise gives so long a misfit. It errs high.

    `misfit` has a number for each bin, and `scatter` is (resamples, bins): each resample's misfit less their
    centre. Squared lengths are compared.
    """
    return p_value(float((misfit**2).sum()) - ROUNDING, SCATTER_ALLOWANCE * (scatter**2).sum(axis=1))


def generator(seed: int, resamples: int) -> np.random.Generator:
    """Check a fit's two options, and give its random numbers."""
    as_whole(resamples, "resamples", 100, 100_000)
    return np.random.default_rng(as_whole(seed, "seed", 0, 2**64 - 1))


def _most_resolved(ranks: MatchedRanks) -> int:
    """More ranks than any resample resolves."""
    return 2 * ranks.resolved + 20


def noise_of_independent(
    ranks: MatchedRanks, mu: float, rng: np.random.Generator, resamples: int
) -> tuple[float, float]:
    """The standard error of mu, and the chance of so large a residual in samples of a true escort."""
    refit = partial(_refit, min_count=ranks.min_count, start=mu)
    mus, _ = repeat(refit, independent(*ranks.populations, ranks), rng, resamples)
    _, residuals = repeat(refit, _true_escort(ranks, mu), rng, resamples)
    _, observed = fit_one(*ranks.distributions)
    return float(mus.std(ddof=1)), p_value(observed, residuals)


def noise_of_paired(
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

    pairs = paired(shallow_states, deep_states, ranks)
    mus, resampled = repeat(mu_and_misfit, pairs, rng, resamples)
    (of_true_escort,) = repeat(misfit, _true_escort(ranks, mu), rng, resamples)
    (observed,) = misfit(ranks.heads[0][None], ranks.heads[1][None])
    # That mean is an estimate too, so the misfit must stand out both with it and without it.
    excess = min(observed, observed - of_true_escort.mean(axis=0), key=np.linalg.norm)
    scatter = resampled - resampled.mean(axis=0)
    return float(mus.std(ddof=1)), paired_p_value(excess, scatter)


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


def _true_escort(ranks: MatchedRanks, mu: float) -> Resampler:
    """Independent samples from the shallow layer's estimated rates and from their exact escort."""
    shallow = ranks.populations[0]
    deep = shallow.escort(mu, ranks.resolved, mass=ranks.heads[1].sum())
    return independent(shallow, deep, ranks)
