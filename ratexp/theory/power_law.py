"""Fitting P(k) ~ k^-alpha to the counts of states, by the exact discrete likelihood."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import exprel

from ratexp.errors import InputError
from ratexp.theory.information import spectrum

MIN_STATES = 50  # below this the estimate's bias and the search for k_min are out of hand
MIN_SIZES = 3  # some alpha fits any two sizes
MAX_CANDIDATES = 200
_SUMMED_TERMS = 128


@dataclass(frozen=True)
class PowerLawFit:
    """A fit of P(k) ~ k^-alpha. Unless `status` is "ok", every other field is None.

    Attributes
    ----------
    status : {"ok", "too_few_states", "too_few_sizes", "not_falling"}
        "ok" says that there was something to fit, not that a power law fits it well.
    alpha : float
        The exponent. Zipf's law is 2.
    error : float
        alpha's standard error for the given range, so it leaves out the search for `k_min`.
    k_min, k_max : int
        The range of counts. `k_max` is None where there is no limit.
    states : int
        How many lie in that range.
    distance : float
        Their Kolmogorov-Smirnov distance from the fitted law.

    Examples
    --------
    >>> ratexp.fit_power_law([4, 2, 2, 1, 1]).status
    'too_few_states'
    """

    status: Literal["ok", "too_few_states", "too_few_sizes", "not_falling"]
    alpha: float | None = None
    error: float | None = None
    k_min: int | None = None
    k_max: int | None = None
    states: int | None = None
    distance: float | None = None


def fit_power_law(counts: ArrayLike, k_min: int | None = None, k_max: int | None = None) -> PowerLawFit:
    """Fit P(k) = k^-alpha / Z to the counts of states, by the exact discrete likelihood.

    Parameters
    ----------
    counts : array_like
        One count k_s for each state.
    k_min : int, optional
        The least count to fit. By default, the one whose fit is nearest to the counts (Clauset, Shalizi and
        Newman, 2009).
    k_max : int, optional
        The largest count to fit. By default there is no limit.

    Returns
    -------
    PowerLawFit

    Examples
    --------
    >>> counts = np.repeat([1, 2, 3, 4, 5, 7, 12], [400, 61, 20, 9, 5, 3, 1])
    >>> round(ratexp.fit_power_law(counts, k_min=1).alpha, 2)
    2.88
    """
    _check_range(k_min, k_max)
    last = math.inf if k_max is None else int(k_max)
    k, m_k = spectrum(counts)
    inside = (k >= (k_min or 1)) & (k <= last)
    k, m_k = k[inside], m_k[inside]
    if m_k.sum() < MIN_STATES:
        return PowerLawFit("too_few_states")
    if len(k) < MIN_SIZES:
        return PowerLawFit("too_few_sizes")
    if k_min is not None:
        return _fit(k, m_k, int(k_min), last)
    fits = [_fit(k[start:], m_k[start:], int(k[start]), last) for start in _candidates(m_k)]
    return min(fits, key=lambda fit: math.inf if fit.distance is None else fit.distance)


def power_sum(alpha: float, first: int, last: ArrayLike) -> np.ndarray:
    """The sum of (k / first)^-alpha from `first` to each `last`, for alpha >= 0, in constant time.

    Hurwitz's zeta function would underflow for steep laws, and has no value for alpha <= 1.
    """
    terms = np.exp(-alpha * np.log1p(np.arange(_SUMMED_TERMS) / first))
    heads = terms.cumsum()
    # Euler-Maclaurin for the terms after `start`, up to `end`.
    start = float(first + _SUMMED_TERMS - 1)
    if isinstance(last, float) and math.isinf(last):  # as in every step of a fit, where arrays would be slow
        head, end, integral = heads[-1], last, 1 / (alpha - 1)
    else:
        last = np.asarray(last, dtype=np.float64)
        head = np.concatenate([[0], heads])[np.minimum(last - first + 1, _SUMMED_TERMS).astype(int)]
        end = np.maximum(last, start)
        span = np.log(end / start)
        integral = 1 / (alpha - 1) if np.isinf(span).all() else span * exprel((1 - alpha) * span)

    def edge(x: float | np.ndarray) -> float | np.ndarray:
        """The formula's correction at one end of the integral, up to the third derivative."""
        third_order = (alpha + 1) * (alpha + 2) / (60 * x * x)
        return (x / start) ** -alpha * (0.5 - alpha / (12 * x) * (1 - third_order))

    return head + (start / first) ** -alpha * (start * integral + edge(end) - edge(start))


def _check_range(k_min: int | None, k_max: int | None) -> None:
    """Refuse limits that are not whole numbers from 1, or that are in the wrong order."""
    for name, value in (("k_min", k_min), ("k_max", k_max)):
        if value is not None and not (isinstance(value, numbers.Integral) and 1 <= value < 2**53):
            raise InputError(f"{name} must be a whole number from 1 and below 2^53, or None, not {value!r}.")
    if k_min is not None and k_max is not None and k_max < k_min:
        raise InputError(f"k_max ({k_max}) is below k_min ({k_min}). Swap them, or leave one out.")


def _candidates(m_k: np.ndarray) -> np.ndarray:
    """The indices into `m_k` from which a tail has MIN_SIZES sizes and MIN_STATES states.

    Past MAX_CANDIDATES they are thinned to even steps on a log scale, which keeps most of the first ones.
    """
    states_in_tail = np.cumsum(m_k[::-1])
    count = int((states_in_tail[MIN_SIZES - 1 :] >= MIN_STATES).sum())
    if count <= MAX_CANDIDATES:
        return np.arange(count)
    return np.unique(np.geomspace(1, count, MAX_CANDIDATES).round().astype(int)) - 1


def _fit(k: np.ndarray, m_k: np.ndarray, first: int, last: float) -> PowerLawFit:
    """Fit the law on the counts from `first` to `last`, which may be inf.

    `k` has the distinct counts in that range, rising, and `m_k` how many states have each.
    """
    states = int(m_k.sum())
    mean_log = float(m_k @ np.log1p((k - first) / first)) / states

    def loss(alpha: float) -> float:
        """The negative log-likelihood of one state, in nats."""
        return alpha * mean_log + math.log(power_sum(alpha, first, last))

    # An endless law needs alpha > 1, and any other alpha > 0. The search is in x = log(alpha - floor).
    floor = 1 if math.isinf(last) else 0
    best = minimize_scalar(
        lambda x: loss(floor + math.exp(x)),
        bounds=(-12, math.log(100 * first)),
        method="bounded",
        options={"xatol": 1e-7},
    )
    if best.x < -9:
        return PowerLawFit("not_falling")
    alpha = floor + math.exp(best.x)
    step = 1e-3 * (alpha - 1 if floor else max(alpha, 1))
    # Fisher's information for one state is the second derivative of the loss.
    information = (loss(alpha + step) - 2 * loss(alpha) + loss(alpha - step)) / step**2

    # The empirical distribution function steps at each k, so the largest gap is at a k or just before it.
    seen = np.cumsum(m_k) / states
    fitted = power_sum(alpha, first, np.r_[k, k - 1]) / power_sum(alpha, first, last)
    distance = float(np.abs(fitted - np.r_[seen, 0, seen[:-1]]).max())
    error = 1 / math.sqrt(states * information) if information > 0 else math.inf
    return PowerLawFit("ok", alpha, error, first, None if math.isinf(last) else int(last), states, distance)
