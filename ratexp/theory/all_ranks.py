"""The escort that best describes two samples, matched by rank with no state left out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ratexp.theory.escort import ROUNDING_BITS, escort
from ratexp.theory.information import kl_divergence
from ratexp.theory.likelihood import fit_one
from ratexp.theory.ranks import MatchedRanks


@dataclass(frozen=True)
class Description:
    """The escort of q that is nearest to p, with both taken as they were counted.

    Attributes
    ----------
    mu : float or None
        None where no finite mu is best: q is uniform, or p lies wholly on q's commonest states.
    explained : float or None
        1 - residual / divergence, or None where p = q leaves nothing to explain.
    divergence, residual : float
        D(p||q) and D(p||escort), in bits.

    Examples
    --------
    >>> uniform = fit_all_ranks([1, 1, 1, 1], [2, 2])
    >>> uniform.mu, uniform.explained, uniform.divergence
    (None, 0.0, 1.0)
    """

    mu: float | None
    explained: float | None
    divergence: float
    residual: float


def fit_all_ranks(shallow_counts: ArrayLike, deep_counts: ArrayLike) -> Description:
    """Describe two samples by p = q^mu / Z, with q and p their frequencies by rank, however rare a state is.

    This is no estimate of the distributions behind the samples, since rare states bias it. Use `fit_mu` for
    that.

    Parameters
    ----------
    shallow_counts, deep_counts : array_like
        One count for each state, in any order. No escort reaches past q's last state, so where p has more
        states than q, its rarest are left out.

    Returns
    -------
    Description

    Examples
    --------
    >>> fit = fit_all_ranks([3, 2, 1], [9, 4, 1])
    >>> round(fit.mu, 3), round(fit.explained, 3)
    (2.0, 1.0)
    """
    return describe(*MatchedRanks.of(shallow_counts, deep_counts, min_count=1).heads)


def describe(shallow: np.ndarray, deep: np.ndarray) -> Description:
    """Fit counts that are matched already. Every count of `shallow` is above zero."""
    q, p = shallow / shallow.sum(), deep / deep.sum()
    divergence = kl_divergence(p, q)
    mu: float | None
    if deep[shallow < shallow.max()].any():
        mu, residual = fit_one(q, p)
    else:
        mu, residual = None, kl_divergence(p, escort(q, np.inf))
    explained = max(0.0, 1 - residual / divergence) if divergence > ROUNDING_BITS else None
    return Description(mu, explained, divergence, residual)
