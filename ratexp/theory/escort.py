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
    """An optimal explanation `p`, with its `entropy` H[p] and `distortion` D(p||q) in bits.

    `price` is lambda = 1 - 1/mu: the bits of fidelity lost for each further bit of explanation saved.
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
    """The fields of `Rationalization` but p, as arrays along the curve, in order of rising entropy."""

    mu: np.ndarray
    price: np.ndarray
    entropy: np.ndarray
    distortion: np.ndarray

    def __post_init__(self) -> None:
        for array in vars(self).values():
            array.flags.writeable = False


def escort(q: ArrayLike, mu: float) -> np.ndarray:
    """p_s = q_s^mu / Z.

    mu = 0 is uniform on q's support, and mu = inf is uniform on its likeliest outcomes.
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

    Give exactly one budget. `min_entropy` flattens q instead, `max_distortion` asks for the least entropy
    within that distortion, and `mu` picks the escort directly.

    Where g outcomes tie for the maximum, no escort has less than log2 g bits. Below that, the first of them
    takes a larger share than the others; mu is inf and the price is 1.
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
    """The least D(p||q) at each entropy H[p], a convex curve with slope -price.

    It runs from H = 0 through q itself (mu = 1) to the uniform distribution on q's support (mu = 0), in
    about `points` even steps of entropy. A straight stretch, which ties cause, is given by its two ends.
    """
    points = as_whole(points, "points", 3, 100_000)
    family = EscortFamily(as_distribution(q, "q"))
    rows = [(mu, _price(mu), *family.point(mu)) for mu in _even_in_entropy(family, points)]
    if len(family.likeliest) > 1:
        rows.insert(0, (math.inf, 1.0, 0.0, family.least_surprise))
    return Tradeoff(*np.array(rows).T)


def large_deviation_rate(q: ArrayLike, max_entropy: float) -> float:
    """D*, such that N draws from q have empirical entropy <= max_entropy with chance about 2^(-N D*)."""
    return rationalize(q, max_entropy).distortion


def above_curve(p: ArrayLike, q: ArrayLike) -> float:
    """D(p||q) - D*: the bits of distortion that the best explanation with p's entropy would avoid."""
    distortion = kl_divergence(p, q)
    if math.isinf(distortion):
        return distortion
    return max(0.0, distortion - best_at_entropy(q, entropy(p)).distortion)


def best_at_entropy(q: ArrayLike, bits: float) -> Rationalization:
    """The point of the curve with exactly this entropy, on whichever side of q that is."""
    return rationalize(q, bits) if bits <= entropy(q) else rationalize(q, min_entropy=bits)


def _price(mu: float) -> float:
    return 1 - 1 / mu if mu else -math.inf


def _at(family: EscortFamily, mu: float) -> Rationalization:
    return Rationalization(family.distribution(mu), mu, _price(mu), *family.point(mu))


def _compress(family: EscortFamily, bits: float) -> Rationalization:
    if bits >= family.entropy(1) - ROUNDING_BITS:
        return _at(family, 1.0)
    if bits < family.entropy(math.inf):
        return _split_ties(family, bits)
    return _at(family, family.mu_with_entropy(bits))


def _flatten(family: EscortFamily, bits: float) -> Rationalization:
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
    if distortion == 0 or len(family.support) == 1:
        return _at(family, 1.0)
    if len(family.likeliest) > 1 and distortion > family.distortion(math.inf):
        return _split_ties(family, max(0.0, family.least_surprise - distortion))
    return _at(family, family.mu_with_distortion(distortion))


def _split_ties(family: EscortFamily, bits: float) -> Rationalization:
    """Any split of this entropy among the likeliest outcomes is optimal. This one drops none above 0 bits."""
    ties = len(family.likeliest)

    def split(rest: float) -> np.ndarray:
        return np.concatenate([[1 - rest], np.full(ties - 1, rest / (ties - 1))])

    p = np.zeros_like(family.q)
    p[family.likeliest] = split(root(lambda rest: entropy(split(rest)) - bits, 0.0, 1 - 1 / ties))
    return Rationalization(p, math.inf, 1.0, bits, family.least_surprise - bits)


def _even_in_entropy(family: EscortFamily, points: int) -> list[float]:
    """Falling values of mu, with inf, 1 and 0 among them. A uniform q is its only escort."""
    if len(family.gaps) == 1:
        return [1.0]
    low, high = family.mu_range()
    log_mus = np.linspace(math.log(high), math.log(low), 96)
    entropies = np.maximum.accumulate([family.entropy(mu) for mu in np.exp(log_mus).tolist()])
    wanted = np.linspace(entropies[0], entropies[-1], points - 1)[1:-1]
    return sorted({math.inf, 1.0, 0.0, *np.exp(np.interp(wanted, entropies, log_mus)).tolist()}, reverse=True)
