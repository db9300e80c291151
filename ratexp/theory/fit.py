"""Fit p = q^mu / Z between two layers' counts, matched by rank. Divergences are in bits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ratexp.theory import bootstrap
from ratexp.theory.bootstrap import RESAMPLES
from ratexp.theory.checks import as_paired_states
from ratexp.theory.escort import above_curve
from ratexp.theory.family import EscortFamily
from ratexp.theory.information import entropy, kl_divergence, resolution
from ratexp.theory.likelihood import fit_one
from ratexp.theory.ranks import HEAD, MIN_COUNT, FitStatus, MatchedRanks

LEAST_VISIBLE_RATE = 1.0  # counts say little about states that expect fewer samples than this


@dataclass(frozen=True)
class MuFit:
    """A fit of p = q^mu / Z on the resolved ranks. The fields from `mu` on are None unless `status` is "ok".

    Attributes
    ----------
    status : {"ok", "undersampled", "too_few_states", "too_flat"}
        Whether the counts can say anything about mu.
    resolved : int
        The number of ranks where the shallow layer reaches `min_count`.
    samples : int
        The size of the smaller sample.
    shallow_mass, deep_mass : float
        Each layer's share of samples on the resolved ranks.
    bits_saved : float
        H[s] of the shallow layer less that of the deep one, over all states.
    mu : float
        Maximum likelihood, corrected for the sorting of noisy counts.
    interval : tuple of float
        Its 95% interval.
    p_value : float
        The chance of so large a misfit in samples of a true escort.
    mu_uncorrected : float
        Maximum likelihood on the counts as they are. The next six fields use those counts too.
    mu_entropy, mu_slope : float
        Cross-checks: the mu of the escort with p's entropy, and the slope of log p against log q.
    divergence, residual : float
        D(p||q) and D(p||escort), in bits.
    explained : float
        1 - residual / divergence.
    above_curve : float
        D(p||q) less the least distortion possible at p's entropy.
    excess_mass : float
        The part of `deep_mass` beyond what the escort, taken over all ranks, puts there.
    explained_with_tail : float
        As `explained`, with the unresolved ranks added as one more outcome.

    Examples
    --------
    >>> fit = ratexp.fit_mu([900, 60, 40], [990, 10])
    >>> fit.status, fit.resolved, fit.mu
    ('too_few_states', 3, None)
    """

    status: FitStatus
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
    """Fit p = q^mu / Z to two independent samples, matching their states by rank.

    Parameters
    ----------
    shallow_counts, deep_counts : array_like
        One count for each state of q and of p, in any order. The two need not share states or a size.
    seed : int
        For the resampling.
    min_count : int, default 10
        The fit uses the resolved ranks, where `shallow_counts` reach this.
    resamples : int, default 199
        Behind the interval and the p-value, from 100 to 100,000.

    Returns
    -------
    MuFit
        Look at its `status` first: unless that is "ok", the estimates are None.

    Examples
    --------
    >>> ranks = np.arange(1, 21)
    >>> fit = ratexp.fit_mu(20_000 // ranks, 40_000 // ranks**2)
    >>> fit.status, round(fit.mu, 1), fit.interval[0] < 2 < fit.interval[1]
    ('ok', 2.0, True)
    """
    ranks = MatchedRanks.of(shallow_counts, deep_counts, min_count)
    return _with_uncertainty(ranks, bootstrap.noise_of_independent, seed, resamples)


def fit_mu_paired(
    shallow_states: ArrayLike,
    deep_states: ArrayLike,
    *,
    seed: int = 0,
    min_count: int = MIN_COUNT,
    resamples: int = RESAMPLES,
) -> MuFit:
    """Fit p = q^mu / Z by rank to one set of samples that was seen in both layers, as inside a run.

    The estimates are those of `fit_mu`. The interval and the p-value allow for the pairing.

    Parameters
    ----------
    shallow_states, deep_states : array_like
        Each sample's state in the two layers. Two pandas Series are paired by their index.
    seed : int
        For the resampling.
    min_count : int, default 10
        As in `fit_mu`.
    resamples : int, default 199
        As in `fit_mu`.

    Returns
    -------
    MuFit

    Examples
    --------
    >>> states = np.repeat(np.arange(40), 4000 // np.arange(1, 41))
    >>> fit = fit_mu_paired(states, states // 2)
    >>> round(fit.mu, 1), fit.p_value
    (1.4, 0.005)
    """
    shallow, deep = as_paired_states(shallow_states, deep_states)
    ranks = MatchedRanks.of(np.bincount(shallow), np.bincount(deep), min_count)
    return _with_uncertainty(ranks, partial(bootstrap.noise_of_paired, shallow, deep), seed, resamples)


def fit_head(
    shallow_states: ArrayLike,
    deep_states: ArrayLike,
    *,
    seed: int = 0,
    min_count: int = MIN_COUNT,
    resamples: int = RESAMPLES,
) -> MuFit:
    """Fit the resolved ranks of an undersampled pair, however few of the samples they hold.

    An escort keeps its shape on any set of ranks, so the head alone can refute one. It cannot confirm one,
    since most of the distribution is unseen.

    Parameters
    ----------
    shallow_states, deep_states : array_like
        Each sample's state in the two layers. Two pandas Series are paired by their index.
    seed : int
        For the resampling.
    min_count : int, default 10
        As in `fit_mu`.
    resamples : int, default 199
        As in `fit_mu`.

    Returns
    -------
    MuFit
        Its status is "too_few_states" under 150 resolved ranks. `excess_mass` is the part of `deep_mass`
        beyond the most that an escort within the interval could put there, whatever the unseen states are
        like. `explained_with_tail` repeats `explained`.

    Examples
    --------
    >>> states = np.r_[np.repeat(np.arange(150), 1500 // np.arange(1, 151)), np.arange(150, 20_000)]
    >>> fit_mu_paired(states, states).status
    'undersampled'
    >>> round(fit_head(states, states).mu, 2)
    1.0
    """
    shallow, deep = as_paired_states(shallow_states, deep_states)
    ranks = MatchedRanks.of(np.bincount(shallow), np.bincount(deep), min_count)
    ranks = replace(ranks, needs=HEAD)
    fit = _with_uncertainty(ranks, partial(bootstrap.noise_of_paired, shallow, deep), seed, resamples)
    if fit.interval is None:
        return fit
    # The head gains most where the escort is sharpest, and where it empties all the states too rare to see.
    sharpest = ranks.populations[0].above(LEAST_VISIBLE_RATE).escort(fit.interval[1], ranks.resolved, mass=1)
    excess_mass = max(0.0, fit.deep_mass - sharpest.head_mass(ranks.resolved))
    return replace(fit, excess_mass=excess_mass, explained_with_tail=fit.explained)


def point_fit(shallow_counts: ArrayLike, deep_counts: ArrayLike, *, min_count: int = MIN_COUNT) -> MuFit:
    """Give the estimates of `fit_mu` in milliseconds, by leaving out the resampling.

    Parameters
    ----------
    shallow_counts, deep_counts : array_like
        One count for each state, in any order.
    min_count : int, default 10
        As in `fit_mu`.

    Returns
    -------
    MuFit
        With no interval and no p-value.

    Examples
    --------
    >>> ranks = np.arange(1, 21)
    >>> fit = point_fit(20_000 // ranks, 40_000 // ranks**2)
    >>> round(fit.mu, 1), fit.interval
    (2.0, None)
    """
    return _estimate(MatchedRanks.of(shallow_counts, deep_counts, min_count))


def corrected_mu(ranks: MatchedRanks) -> float:
    """A fit's `mu`, from the states' true rates, which unlike the sorted counts are not spread by luck."""
    shallow, deep = ranks.populations
    mu, _ = fit_one(shallow.top(ranks.resolved), deep.top(ranks.resolved))
    return mu


def share_explained(ranks: MatchedRanks) -> float:
    """A fit's `explained`. As for `corrected_mu`, the status must be ok."""
    q, p = ranks.distributions
    _, residual = fit_one(q, p)
    return _explained(residual, kl_divergence(p, q))


def _estimate(ranks: MatchedRanks) -> MuFit:
    """Every field of the fit but `interval` and `p_value`."""
    samples = int(min(ranks.shallow.sum(), ranks.deep.sum()))
    bits_saved = resolution(ranks.shallow) - resolution(ranks.deep)
    fit = MuFit(ranks.status, ranks.resolved, samples, *ranks.masses, bits_saved)
    if fit.status != "ok":
        return fit
    q, p = ranks.distributions
    uncorrected, residual = fit_one(q, p)
    divergence = kl_divergence(p, q)
    mu = corrected_mu(ranks)

    # The fit above sees only the shape of the resolved ranks. This asks how much mass they get.
    shallow, deep = ranks.populations
    shallow_mass = shallow.head_mass(ranks.resolved)
    deep_mass = deep.head_mass(ranks.resolved)
    escort_mass = shallow.escort(mu, ranks.resolved, mass=1).head_mass(ranks.resolved)
    tail_residual = _split_divergence(deep_mass, escort_mass, samples)
    tail_divergence = _split_divergence(deep_mass, shallow_mass, samples)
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


def _with_uncertainty(
    ranks: MatchedRanks, measure_noise: Callable[..., tuple[float, float]], seed: int, resamples: int
) -> MuFit:
    """The whole fit. `measure_noise(ranks, mu, rng, resamples)` gives mu's standard error and a p-value."""
    rng = bootstrap.generator(seed, resamples)
    fit = _estimate(ranks)
    if fit.mu is None or fit.mu_uncorrected is None:
        return fit
    error, p_value = measure_noise(ranks, fit.mu, rng, resamples)
    # The correction is an estimate too, so the interval is wide enough to hold with it or without it.
    margin = 1.96 * error + abs(fit.mu - fit.mu_uncorrected)
    return replace(fit, interval=(max(0.0, fit.mu - margin), fit.mu + margin), p_value=p_value)


def _slope(ranks: MatchedRanks) -> float | None:
    """The least-squares slope of log p against log q, or None where q is constant.

    It uses the ranks that are resolved in both layers, since the logarithm of a small count is biased.
    """
    both = ranks.heads[1] >= ranks.min_count
    log_q, log_p = (np.log(head[both]) for head in ranks.heads)
    return float(np.polyfit(log_q, log_p, 1)[0]) if np.ptp(log_q) else None


def _split_divergence(mass: float, predicted: float, samples: int) -> float:
    """D in bits between two splits of the samples, which put `mass` and `predicted` on the resolved ranks.

    Each leaves the other ranks at least half a sample, since a tail that was never seen need not be
    impossible.
    """
    mass, predicted = (min(share, 1 - 0.5 / samples) for share in (mass, predicted))
    return kl_divergence([mass, 1 - mass], [predicted, 1 - predicted])


def _explained(residual: float, divergence: float) -> float:
    """1 - residual / divergence, at least 0. With no divergence to account for it is 1."""
    return max(0.0, 1 - residual / divergence) if divergence > 1e-12 else 1.0
