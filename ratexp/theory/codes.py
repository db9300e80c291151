"""The shortest binary code for a distribution's outcomes."""

from __future__ import annotations

import heapq
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ratexp.theory.checks import as_distribution


@dataclass(frozen=True)
class Code:
    """A binary prefix code.

    Attributes
    ----------
    words : tuple of str or None
        A word of 0s and 1s for each outcome: None for an impossible one, and empty for a certain one.
    mean_length : float
        In bits.

    Examples
    --------
    >>> ratexp.huffman_code([1, 0])
    Code(words=('', None), mean_length=0.0)
    """

    words: tuple[str | None, ...]
    mean_length: float


def huffman_code(p: ArrayLike) -> Code:
    """Find the prefix code of least mean length L, for which H[p] <= L < H[p] + 1.

    Parameters
    ----------
    p : array_like
        Probabilities that sum to 1.

    Returns
    -------
    Code

    Examples
    --------
    >>> ratexp.huffman_code([0.7, 0.2, 0.1]).words
    ('0', '10', '11')
    """
    p = as_distribution(p, "p")
    heap = [(float(p[outcome]), outcome) for outcome in np.flatnonzero(p).tolist()]
    heapq.heapify(heap)
    branches: list[tuple[int, int]] = []  # node len(p) + i joins the two nodes in branches[i]
    mean_length = 0.0
    while len(heap) > 1:
        (lighter, one), (heavier, zero) = heapq.heappop(heap), heapq.heappop(heap)
        heapq.heappush(heap, (lighter + heavier, len(p) + len(branches)))
        branches.append((zero, one))
        mean_length += lighter + heavier

    words = {heap[0][1]: ""}
    for index in reversed(range(len(branches))):
        prefix = words.pop(len(p) + index)
        words.update(zip(branches[index], (prefix + "0", prefix + "1"), strict=True))
    return Code(tuple(words.get(outcome) for outcome in range(len(p))), mean_length)
