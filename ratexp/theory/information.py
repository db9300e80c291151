"""Choice probabilities, and measures of information in bits. Those of counts are plug-in values."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from ratexp.errors import InputError
from ratexp.theory.checks import as_counts, as_distribution, as_paired_states, as_vector, by_label


def choice_probabilities(utilities: ArrayLike) -> np.ndarray:
    """Turn utilities into the chance of each choice, q_s = exp(u_s) / Z.

    Parameters
    ----------
    utilities : array_like
        One for each outcome. An outcome of utility -inf is never chosen.

    Returns
    -------
    numpy.ndarray
        Probabilities, in the same order.

    Examples
    --------
    >>> ratexp.choice_probabilities([2, 1, 0]).round(3)
    array([0.665, 0.245, 0.09 ])
    """
    values = as_vector(utilities, "utilities")
    if not np.isfinite(values.max()):
        raise InputError(f"The largest utility is {values.max()}. It must be finite.")
    weights = np.exp(values - values.max())
    return weights / weights.sum()


def entropy(p: ArrayLike) -> float:
    """Compute the entropy H[p] = -sum_s p_s log2 p_s.

    Parameters
    ----------
    p : array_like
        Probabilities that sum to 1.

    Returns
    -------
    float
        In bits.

    Examples
    --------
    >>> ratexp.entropy([0.5, 0.25, 0.25])
    1.5
    """
    values = as_distribution(p, "p")
    values = values[values > 0]
    return max(0.0, -float(values @ np.log2(values)))


def kl_divergence(p: ArrayLike, q: ArrayLike) -> float:
    """Compute the divergence D(p||q) = sum_s p_s log2(p_s / q_s).

    Parameters
    ----------
    p, q : array_like
        Probabilities of the same outcomes. Two pandas Series are matched by their index, and a label that
        one of them lacks has probability 0 there.

    Returns
    -------
    float
        In bits. It is infinite where p allows an outcome that q rules out.

    Examples
    --------
    >>> ratexp.kl_divergence([1, 0], [0.25, 0.75])
    2.0
    >>> ratexp.kl_divergence(pd.Series({"deny": 1.0}), pd.Series({"approve": 0.75, "deny": 0.25}))
    2.0
    """
    p, q = by_label(p, q, missing=0.0)
    p, q = as_distribution(p, "p"), as_distribution(q, "q")
    if len(p) != len(q):
        raise InputError(f"p has {len(p)} outcomes and q has {len(q)}. Give both on the same outcomes.")
    p, q = p[p > 0], q[p > 0]
    if not q.all():
        return math.inf
    return max(0.0, float(p @ (np.log2(p) - np.log2(q))))


def mutual_information(x_ids: ArrayLike, y_ids: ArrayLike) -> float:
    """Compute the mutual information I(X; Y) = H[X] + H[Y] - H[X, Y] of paired samples.

    Parameters
    ----------
    x_ids, y_ids : array_like
        Each sample's two values. Two pandas Series are paired by their index.

    Returns
    -------
    float
        In bits. This is the plug-in value, which overstates I where most values are seen only a few times.

    Examples
    --------
    >>> mutual_information([0, 0, 1, 1], ["a", "a", "b", "b"])
    1.0
    """
    x, y = as_paired_states(x_ids, y_ids)
    x_counts, y_counts = np.bincount(x), np.bincount(y)
    _, joint_counts = np.unique(x * len(y_counts) + y, return_counts=True)
    h_x, h_y, h_joint = (entropy(counts / len(x)) for counts in (x_counts, y_counts, joint_counts))
    return max(0.0, h_x + h_y - h_joint)


def spectrum(counts: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """(k, m_k): each count that occurs, in rising order, and how many states have it."""
    return np.unique(as_counts(counts), return_counts=True)


def resolution(counts: ArrayLike) -> float:
    """H[s] = -sum_s (k_s / M) log2(k_s / M)."""
    k = as_counts(counts)
    return entropy(k / k.sum())


def relevance(counts: ArrayLike) -> float:
    """H[k] = -sum_k (k m_k / M) log2(k m_k / M)."""
    k, m_k = spectrum(counts)
    return entropy(k * m_k / (k @ m_k))
