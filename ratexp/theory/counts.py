"""What the counts k_s of a sample's states say about it. Both entropies are plug-in values, in bits."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ratexp.theory.checks import as_counts
from ratexp.theory.information import entropy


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
