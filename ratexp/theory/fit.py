"""Fit p = q^mu / Z between two layers' counts, matched by rank. Divergences are in bits."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ratexp.theory import bootstrap
from ratexp.theory.checks import as_paired_states, as_whole
from ratexp.theory.counts import resolution
from ratexp.theory.escort import above_curve
from ratexp.theory.family import EscortFamily
from ratexp.theory.information import entropy, kl_divergence
from ratexp.theory.likelihood import fit_rows
from ratexp.theory.ranks import MIN_COUNT, MatchedRanks, Status

RESAMPLES = 199


@dataclass(frozen=True)
class MuFit:
    """A fit on the `resolved` ranks. The fields from `mu` on are None unless `status` is "ok".

    samples                  the size of the smaller sample
    shallow_mass, deep_mass  each layer's share of samples on the resolved ranks
    bits_saved               H[s] of the shallow layer less that of the deep one, over all states
    mu, interval             maximum likelihood, corrected for the sorting of noisy counts; its 95% interval
    p_value                  the chance of so large a residual from independent samples of a true escort
    mu_uncorrected           maximum likelihood on the counts as they are, as are the next six
    mu_entropy, mu_slope     cross-checks: the escort with p's entropy; the slope of log p against log q
    divergence, residual     D(p||q) and D(p||escort)
    explained                1 - residual / divergence
    above_curve              D(p||q) less the least distortion possible at p's entropy
    excess_mass              the part of deep_mass beyond what the escort, taken over all ranks, puts there
    explained_with_tail      as `explained`, with the unresolved ranks added as one more outcome
    """

    status: Status
    resolved: int
    samples: int
    shallow_mass: float
    deep_mass: float
    bits_saved: float
    mu: float | None = None
    interval: tuple[float, float] | None = None
    p_value: float | None = None
    mu_uncorrected: float | None = None
    mu_entropy: float | None = None
    mu_slope: float | None = None
    divergence: float | None = None
    residual: float | None = None
    explained: float | None = None
    above_curve: float | None = None
    excess_mass: float | None = None
    explained_with_tail: float | None = None


def fit_mu(
    shallow_counts: ArrayLike,
    deep_counts: ArrayLike,
    *,
    seed: int = 0,
    min_count: int = MIN_COUNT,
    resamples: int = RESAMPLES,
) -> MuFit:
    """Fit p = q^mu / Z to two independent samples, on the ranks where `shallow_counts` reach `min_count`.

    Each argument has one count for each state, in any order. The two need not share states or a size.
    """
    ranks = MatchedRanks.of(shallow_counts, deep_counts, min_count)
    return _with_uncertainty(ranks, bootstrap.independent(*ranks.populations, ranks), seed, resamples)


def fit_mu_paired(
    shallow_states: ArrayLike,
    deep_states: ArrayLike,
    *,
    seed: int = 0,
    min_count: int = MIN_COUNT,
    resamples: int = RESAMPLES,
) -> MuFit:
    """`fit_mu` for one set of samples seen in both layers, given as each sample's two states.

    The interval resamples the pairs. The p-value still assumes independent samples, so it is approximate.
    """
    shallow, deep = as_paired_states(shallow_states, deep_states)
    ranks = MatchedRanks.of(np.bincount(shallow), np.bincount(deep), min_count)
    return _with_uncertainty(ranks, bootstrap.paired(shallow, deep, ranks), seed, resamples)


def point_fit(shallow_counts: ArrayLike, deep_counts: ArrayLike, *, min_count: int = MIN_COUNT) -> MuFit:
    """`fit_mu` without resampling: the same estimates in milliseconds, but no interval or p-value."""
    return _estimate(MatchedRanks.of(shallow_counts, deep_counts, min_count))


def _estimate(ranks: MatchedRanks) -> MuFit:
    samples = int(min(ranks.shallow.sum(), ranks.deep.sum()))
    bits_saved = resolution(ranks.shallow) - resolution(ranks.deep)
    fit = MuFit(ranks.status, ranks.resolved, samples, *ranks.masses, bits_saved)
    if fit.status != "ok":
        return fit
    q, p = ranks.distributions
    uncorrected, residual = _fit_one(q, p)
    mu, _ = _fit_one(*(population.top(ranks.resolved) for population in ranks.populations))
    divergence = kl_divergence(p, q)

    shallow, deep = ranks.populations
    shallow_mass, deep_mass, escort_mass = (
        population.head_mass(ranks.resolved)
        for population in (shallow, deep, shallow.escort(mu, ranks.resolved, mass=1))
    )
    tail_residual, tail_divergence = (
        _split_divergence(deep_mass, mass, samples) for mass in (escort_mass, shallow_mass)
    )
    return replace(
        fit,
        mu=mu,
        mu_uncorrected=uncorrected,
        mu_entropy=EscortFamily(q).mu_with_entropy(entropy(p)),
        mu_slope=_slope(ranks),
        divergence=divergence,
        residual=residual,
        explained=_explained(residual, divergence),
        above_curve=above_curve(p, q),
        excess_mass=deep_mass - escort_mass,
        explained_with_tail=_explained(
            deep_mass * residual + tail_residual, deep_mass * divergence + tail_divergence
        ),
    )


def _with_uncertainty(ranks: MatchedRanks, resample: bootstrap.Resampler, seed: int, resamples: int) -> MuFit:
    rng = np.random.default_rng(as_whole(seed, "seed", 0, 2**64 - 1))
    resamples = as_whole(resamples, "resamples", 100, 100_000)
    fit = _estimate(ranks)
    if fit.mu is None or fit.mu_uncorrected is None:
        return fit
    mus, _ = bootstrap.refit(resample, rng, resamples, ranks.min_count, fit.mu)
    # The correction is an estimate too, so the interval is wide enough to hold with it or without it.
    margin = 1.96 * float(mus.std(ddof=1)) + abs(fit.mu - fit.mu_uncorrected)

    shallow = ranks.populations[0]
    true_escort = shallow.escort(fit.mu, ranks.resolved, mass=ranks.heads[1].sum())
    null = bootstrap.independent(shallow, true_escort, ranks)
    _, residuals = bootstrap.refit(null, rng, resamples, ranks.min_count, fit.mu)
    p_value = (1 + int(np.count_nonzero(residuals >= fit.residual))) / (1 + resamples)
    return replace(fit, interval=(max(0.0, fit.mu - margin), fit.mu + margin), p_value=p_value)


def _fit_one(shallow: np.ndarray, deep: np.ndarray) -> tuple[float, float]:
    mu, residual = fit_rows(shallow[None], deep[None])
    return float(mu[0]), float(residual[0])


def _slope(ranks: MatchedRanks) -> float | None:
    """Least squares on the ranks resolved in both layers, since the logarithm of a small count is biased."""
    both = ranks.heads[1] >= ranks.min_count
    log_q, log_p = (np.log(head[both]) for head in ranks.heads)
    return float(np.polyfit(log_q, log_p, 1)[0]) if np.ptp(log_q) else None


def _split_divergence(mass: float, predicted: float, samples: int) -> float:
    """D between two splits into resolved and unresolved ranks. A tail never seen need not be impossible."""
    mass, predicted = (min(share, 1 - 0.5 / samples) for share in (mass, predicted))
    return kl_divergence([mass, 1 - mass], [predicted, 1 - predicted])


def _explained(residual: float, divergence: float) -> float:
    """With nothing to account for, nothing is left over."""
    return max(0.0, 1 - residual / divergence) if divergence > 1e-12 else 1.0
