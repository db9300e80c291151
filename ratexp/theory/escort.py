"""The best explanation p of a decision process q, and the trade-off between its cost and its distortion."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ratexp.errors import InputError
from ratexp.theory.checks import as_amount, as_distribution, as_whole
from ratexp.theory.family import EscortFamily, root
from ratexp.theory.information import entropy, kl_divergence

ROUNDING_BITS = 1e-12


@dataclass(frozen=True, eq=False)
class Rationalization:
    """An optimal explanation of a distribution q.

    Attributes
    ----------
    p : numpy.ndarray
        Its probabilities, in q's order.
    mu : float
        The exponent in p = q^mu / Z.
    price : float
        lambda = 1 - 1/mu: the bits of fidelity lost for each further bit of explanation saved.
    entropy, distortion : float
        H[p] and D(p||q), in bits.

    Examples
    --------
    >>> best = ratexp.rationalize([0.7, 0.2, 0.1], mu=2)
    >>> best.price, round(best.entropy, 3), round(best.distortion, 3)
    (0.5, 0.512, 0.189)
    """

    p: np.ndarray
    mu: float
    price: float
    entropy: float
    distortion: float

    def __post_init__(self) -> None:
        self.p.flags.writeable = False


@dataclass(frozen=True, eq=False)
class Tradeoff:
    """The curve of least distortion against entropy.

    Attributes
    ----------
    mu, price, entropy, distortion : numpy.ndarray
        As in `Rationalization`, for each point of the curve, in order of rising entropy.

    Examples
    --------
    >>> ratexp.tradeoff([0.7, 0.2, 0.1], points=3).mu
    array([inf,  1.,  0.])
    """

    mu: np.ndarray
    price: np.ndarray
    entropy: np.ndarray
    distortion: np.ndarray

    def __post_init__(self) -> None:
        for array in vars(self).values():
            array.flags.writeable = False


def escort(q: ArrayLike, mu: float) -> np.ndarray:
    """Compute the escort p_s = q_s^mu / Z.

    Parameters
    ----------
    q : array_like
        Probabilities that sum to 1.
    mu : float
        Above 1 it sharpens q, and below 1 it flattens q. 0 gives the uniform distribution on q's support,
        and inf the one on q's likeliest outcomes.

    Returns
    -------
    numpy.ndarray
        Probabilities, in q's order.

    Examples
    --------
    >>> ratexp.escort([0.75, 0.25], mu=2).round(3)
    array([0.9, 0.1])
    """
    return EscortFamily(as_distribution(q, "q")).distribution(as_amount(mu, "mu"))


def rationalize(
    q: ArrayLike,
    max_entropy: float | None = None,
    *,
    min_entropy: float | None = None,
    max_distortion: float | None = None,
    mu: float | None = None,
) -> Rationalization:
    """Minimise D(p||q) subject to H[p] <= max_entropy, in bits. The answer is an escort of q.

    Give exactly one of the four budgets. Where g outcomes tie for the maximum, no escort has less than
    log2 g bits. Below that, the first of them takes a larger share than the others; mu is inf and the
    price is 1.

    Parameters
    ----------
    q : array_like
        Probabilities that sum to 1.
    max_entropy : float, optional
        Compress q to at most this many bits.
    min_entropy : float, optional
        Flatten q to at least this many bits.
    max_distortion : float, optional
        Find the least entropy within this distortion.
    mu : float, optional
        Pick the escort directly.

    Returns
    -------
    Rationalization

    Examples
    --------
    >>> best = ratexp.rationalize([0.4, 0.3, 0.2, 0.1], max_entropy=1.0)
    >>> best.p.round(3), round(best.distortion, 3)
    (array([0.741, 0.218, 0.039, 0.002]), 0.455)
    """
    budgets = {
        "max_entropy": (max_entropy, _compress),
        "min_entropy": (min_entropy, _flatten),
        "max_distortion": (max_distortion, _spend),
        "mu": (mu, _at),
    }
    given = [(name, value, solve) for name, (value, solve) in budgets.items() if value is not None]
    if len(given) != 1:
        raise InputError(f"Give exactly one of {', '.join(budgets)}, not {len(given)}.")
    name, value, solve = given[0]
    return solve(EscortFamily(as_distribution(q, "q")), as_amount(value, name))


def tradeoff(q: ArrayLike, points: int = 200) -> Tradeoff:
    """Trace the least D(p||q) at each entropy H[p], a convex curve with slope -price.

    It runs from H = 0 through q itself (mu = 1) to the uniform distribution on q's support (mu = 0).

    Parameters
    ----------
    q : array_like
        Probabilities that sum to 1.
    points : int
        About this many, in even steps of entropy. A straight stretch, which ties cause, is given by its ends.

    Returns
    -------
    Tradeoff

    Examples
    --------
    >>> curve = ratexp.tradeoff([0.7, 0.2, 0.1], points=3)
    >>> curve.entropy.round(2), curve.distortion.round(2)
    (array([0.  , 1.16, 1.58]), array([0.51, 0.  , 0.47]))
    """
    points = as_whole(points, "points", 3, 100_000)
    family = EscortFamily(as_distribution(q, "q"))
    rows = [(mu, _price(mu), *family.point(mu)) for mu in _even_in_entropy(family, points)]
    if len(family.likeliest) > 1:
        rows.insert(0, (math.inf, 1.0, 0.0, family.least_surprise))
    return Tradeoff(*np.array(rows).T)


def large_deviation_rate(q: ArrayLike, max_entropy: float) -> float:
    """Give the rate R: N draws from q have so low an empirical entropy with a chance of about 2^(-N R).

    Parameters
    ----------
    q : array_like
        Probabilities that sum to 1.
    max_entropy : float
        The most that the draws' entropy may be, in bits.

    Returns
    -------
    float
        In bits.

    Examples
    --------
    >>> round(large_deviation_rate([0.7, 0.2, 0.1], max_entropy=0.8), 4)
    0.0672
    """
    return rationalize(q, max_entropy).distortion


def above_curve(p: ArrayLike, q: ArrayLike) -> float:
    """Give D(p||q) - D*, the distortion that the best explanation with p's entropy would avoid.

    Parameters
    ----------
    p, q : array_like
        Probabilities of the same outcomes. Two pandas Series are matched by their index.

    Returns
    -------
    float
        In bits. It is 0 where p is an escort of q.

    Examples
    --------
    >>> round(above_curve([0.6, 0.35, 0.04, 0.01], [0.5, 0.3, 0.15, 0.05]), 4)
    0.0204
    """
    distortion = kl_divergence(p, q)
    if math.isinf(distortion):
        return distortion
    return max(0.0, distortion - best_at_entropy(q, entropy(p)).distortion)


def best_at_entropy(q: ArrayLike, bits: float) -> Rationalization:
    """The point of the curve with exactly this entropy, on whichever side of q that is."""
    return rationalize(q, bits) if bits <= entropy(q) else rationalize(q, min_entropy=bits)


def _price(mu: float) -> float:
    """lambda = 1 - 1/mu, which is -inf at mu = 0."""
    return 1 - 1 / mu if mu else -math.inf


def _at(family: EscortFamily, mu: float) -> Rationalization:
    """The escort with this mu."""
    return Rationalization(family.distribution(mu), mu, _price(mu), *family.point(mu))


def _compress(family: EscortFamily, bits: float) -> Rationalization:
    """The explanation of least distortion with at most so many bits: q itself if it has no more."""
    if bits >= family.entropy(1) - ROUNDING_BITS:
        return _at(family, 1.0)
    if bits < family.entropy(math.inf):
        return _split_ties(family, bits)
    return _at(family, family.mu_with_entropy(bits))


def _flatten(family: EscortFamily, bits: float) -> Rationalization:
    """The explanation of least distortion with at least so many bits: q itself if it has no fewer."""
    most = family.entropy(0)
    if bits > most + ROUNDING_BITS:
        raise InputError(
            f"q has {len(family.support)} possible outcomes, so min_entropy can be at most {most!r} bits, "
            f"not {bits!r}."
        )
    if bits <= family.entropy(1) + ROUNDING_BITS:
        return _at(family, 1.0)
    return _at(family, 0.0 if bits >= most - ROUNDING_BITS else family.mu_with_entropy(bits))


def _spend(family: EscortFamily, distortion: float) -> Rationalization:
    """The explanation of least entropy whose distortion is at most so many bits."""
    if distortion == 0 or len(family.support) == 1:
        return _at(family, 1.0)
    if len(family.likeliest) > 1 and distortion > family.distortion(math.inf):
        return _split_ties(family, max(0.0, family.least_surprise - distortion))
    return _at(family, family.mu_with_distortion(distortion))


def _split_ties(family: EscortFamily, bits: float) -> Rationalization:
    """The best explanation with fewer bits than any escort has, where q's likeliest outcomes tie.

    Any split of this entropy among them is optimal. This one favours the first, and shares the rest equally,
    so that none is dropped above 0 bits.
    """
    ties = len(family.likeliest)

    def split(rest: float) -> np.ndarray:
        return np.concatenate([[1 - rest], np.full(ties - 1, rest / (ties - 1))])

    p = np.zeros_like(family.q)
    rest = root(lambda rest: entropy(split(rest)) - bits, 0.0, 1 - 1 / ties)
    p[family.likeliest] = split(rest)
    return Rationalization(p, math.inf, 1.0, bits, family.least_surprise - bits)


def _even_in_entropy(family: EscortFamily, points: int) -> list[float]:
    """About so many falling values of mu, whose escorts are evenly spaced in entropy.

    They include inf, 1 and 0, except that a uniform q is its own only escort.
    """
    if len(family.gaps) == 1:
        return [1.0]
    low, high = family.mu_range()
    log_mus = np.linspace(math.log(high), math.log(low), 96)
    entropies = np.maximum.accumulate([family.entropy(mu) for mu in np.exp(log_mus).tolist()])
    wanted = np.linspace(entropies[0], entropies[-1], points - 1)[1:-1]
    mus = np.exp(np.interp(wanted, entropies, log_mus))
    return sorted({math.inf, 1.0, 0.0, *mus.tolist()}, reverse=True)
