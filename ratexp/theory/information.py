"""Choice probabilities and measures of information, in bits."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from ratexp.errors import InputError
from ratexp.theory.checks import as_distribution, as_paired_states, as_vector


def choice_probabilities(utilities: ArrayLike) -> np.ndarray:
    """q_s = exp(u_s) / Z. An outcome of utility -inf is never chosen."""
    values = as_vector(utilities, "utilities")
    if not np.isfinite(values.max()):
        raise InputError(f"The largest utility is {values.max()}. It must be finite.")
    weights = np.exp(values - values.max())
    return weights / weights.sum()


def entropy(p: ArrayLike) -> float:
    """H[p] = -sum_s p_s log2 p_s."""
    values = as_distribution(p, "p")
    values = values[values > 0]
    return max(0.0, -float(values @ np.log2(values)))


def kl_divergence(p: ArrayLike, q: ArrayLike) -> float:
    """D(p||q) = sum_s p_s log2(p_s / q_s), which is infinite where p allows an outcome that q rules out."""
    p, q = as_distribution(p, "p"), as_distribution(q, "q")
    if len(p) != len(q):
        raise InputError(f"p has {len(p)} outcomes and q has {len(q)}. Give both on the same outcomes.")
    p, q = p[p > 0], q[p > 0]
    if not q.all():
        return math.inf
    return max(0.0, float(p @ (np.log2(p) - np.log2(q))))


def mutual_information(x_ids: ArrayLike, y_ids: ArrayLike) -> float:
    """I(X; Y) = H[X] + H[Y] - H[X, Y] from paired samples.

    This is the plug-in value, which overstates I where most values are seen only a few times.
    """
    x, y = as_paired_states(x_ids, y_ids)
    x_counts, y_counts = np.bincount(x), np.bincount(y)
    _, joint_counts = np.unique(x * len(y_counts) + y, return_counts=True)
    h_x, h_y, h_joint = (entropy(counts / len(x)) for counts in (x_counts, y_counts, joint_counts))
    return max(0.0, h_x + h_y - h_joint)
