"""Fit p = q^mu / Z state by state, matching each deep state with the shallow state that feeds it most."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ratexp.theory import bootstrap
from ratexp.theory.all_ranks import describe
from ratexp.theory.bootstrap import RESAMPLES
from ratexp.theory.checks import as_paired_states, as_whole
from ratexp.theory.likelihood import misfits
from ratexp.theory.ranks import MIN_COUNT, MIN_STATES

MAX_NOISE_SHARE = 0.03


@dataclass(frozen=True)
class ParentFit:
    """A fit on the resolved shallow states, each against the deep states whose main parent it is.

    Attributes
    ----------
    status : {"ok", "too_noisy", "too_few_states", "too_flat"}
        "too_noisy" has estimates that describe these samples, but no interval. The last two have none.
    resolved : int
        The number of shallow states that reach `min_count`.
    mu : float or None
        Maximum likelihood.
    explained : float or None
        1 - residual / D(p||q), or None where p = q.
    residual : float or None
        D(p||escort), in bits.
    interval : tuple of float or None
        The 95% interval of mu.
    p_value : float or None
        The chance of so large a misfit in samples of a true escort. It errs high.

    Examples
    --------
    >>> fit_by_parent([0, 0, 1], [0, 0, 0]).status
    'too_few_states'
    """

    status: Literal["ok", "too_noisy", "too_few_states", "too_flat"]
    resolved: int
    mu: float | None = None
    explained: float | None = None
    residual: float | None = None
    interval: tuple[float, float] | None = None
    p_value: float | None = None


def fit_by_parent(
    shallow_states: ArrayLike,
    deep_states: ArrayLike,
    *,
    seed: int = 0,
    min_count: int = MIN_COUNT,
    resamples: int = RESAMPLES,
) -> ParentFit:
    """Ask whether the deep layer sharpens the same states that are common in the shallow one.

    A deep state's main parent is the shallow state that sends it the most samples. p gives each resolved
    shallow state all the samples of the deep states whose main parent it is, and 0 if there are none.

    Parameters
    ----------
    shallow_states, deep_states : array_like
        Each sample's state in the two layers. Two pandas Series are paired by their index.
    seed : int
        For the resampling.
    min_count : int, default 10
        As in `ratexp.fit_mu`.
    resamples : int, default 199
        As in `ratexp.fit_mu`.

    Returns
    -------
    ParentFit

    Examples
    --------
    Merging neighbours empties every second state, which no escort does:

    >>> states = np.repeat(np.arange(40), 4000 // np.arange(1, 41))
    >>> fit = fit_by_parent(states, states // 2)
    >>> fit.status, round(fit.explained, 2), fit.p_value
    ('ok', 0.01, 0.005)
    """
    rng = bootstrap.generator(seed, resamples)
    states, parents, resolved = _matched(shallow_states, deep_states, min_count)
    fit = _estimate(states, parents, resolved)
    if fit.status != "ok" or fit.mu is None:
        return fit

    refit = partial(_refit, resolved=resolved, start=fit.mu)
    pairs = bootstrap.paired_by_state(states, parents, resolved)
    mus, resampled = bootstrap.repeat(refit, pairs, rng, resamples)
    shallow, deep = (np.bincount(each, minlength=resolved) for each in (states, parents))
    _, observed = refit(shallow[None], deep[None])
    # Counting noise in q biases mu, by up to about its share in the variance of log q.
    bias = fit.mu * _noise_share(shallow[:resolved], fit.mu)
    margin = 1.96 * float(mus.std(ddof=1)) + bias
    p_value = bootstrap.paired_p_value(observed, resampled - observed)
    return replace(fit, interval=(max(0.0, fit.mu - margin), fit.mu + margin), p_value=p_value)


def point_fit_by_parent(
    shallow_states: ArrayLike, deep_states: ArrayLike, *, min_count: int = MIN_COUNT
) -> ParentFit:
    """`fit_by_parent` without the resampling, and so without `interval` and `p_value`."""
    return _estimate(*_matched(shallow_states, deep_states, min_count))


def _matched(
    shallow_states: ArrayLike, deep_states: ArrayLike, min_count: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """For each sample, the rank of its shallow state and of its deep state's main parent.

    The third result is the number of resolved ranks, which also stands for every rank that is not resolved.
    """
    shallow, deep = as_paired_states(shallow_states, deep_states)
    counts = np.bincount(shallow)
    resolved = int(np.count_nonzero(counts >= as_whole(min_count, "min_count", 1, 2**53)))
    rank_of_state = np.argsort(np.argsort(-counts, kind="stable"))
    rank = rank_of_state[shallow]
    senders, receivers, sent = bootstrap.joint_counts(rank, deep)
    # By deep state, and within each the largest sender first. A tie goes to the commoner shallow state.
    order = np.lexsort((senders, -sent, receivers))
    _, first_of_receiver = np.unique(receivers[order], return_index=True)
    parent = senders[order][first_of_receiver]
    return np.minimum(rank, resolved), np.minimum(parent[deep], resolved), resolved


def _estimate(states: np.ndarray, parents: np.ndarray, resolved: int) -> ParentFit:
    """The fit without `interval` and `p_value`, from what `_matched` gives."""
    shallow, deep = (np.bincount(each, minlength=resolved)[:resolved] for each in (states, parents))
    if resolved < MIN_STATES or not deep.any():
        return ParentFit("too_few_states", resolved)
    fit = describe(shallow, deep)
    if fit.mu is None:
        return ParentFit("too_flat", resolved)
    noisy = _noise_share(shallow, fit.mu) > MAX_NOISE_SHARE
    return ParentFit("too_noisy" if noisy else "ok", resolved, fit.mu, fit.explained, fit.residual)


def _noise_share(shallow: np.ndarray, mu: float) -> float:
    """The share of the variance of log q, under its escort, that is counting noise."""
    weights = (shallow / shallow.max()) ** mu
    spread = float(np.cov(np.log(shallow), aweights=weights, ddof=0))
    return float(np.average(1 / shallow, weights=weights)) / spread if spread else np.inf


def _refit(shallow: np.ndarray, deep: np.ndarray, resolved: int, start: float) -> tuple[np.ndarray, ...]:
    """Each resample's mu and its misfit by state, from counts of shape (resamples, ranks)."""
    return misfits(shallow[:, :resolved], deep[:, :resolved], start)
