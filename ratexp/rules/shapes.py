"""How a column's effect runs along its ordered bins: where it rises, falls or turns."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.optimize import isotonic_regression

_TURN_SHARE = 0.15  # an effect turns only where a rise or a fall alone would miss this much of its variance


def shaped(values: np.ndarray, weights: np.ndarray, rises: bool | None) -> np.ndarray:
    """A term's steps, with no turn but those that are clear. If `rises` is given, they only rise or fall.

    `weights` says how many rows each step has, and must be above 0.
    """
    if rises is not None:
        return isotonic_regression(values, weights=weights, increasing=rises).x
    variance = weights @ (values - np.average(values, weights=weights)) ** 2
    return _turning(values, weights, _TURN_SHARE * variance)


def plateaus(values: np.ndarray) -> Iterator[tuple[int, int, float]]:
    """For each run of equal steps, the widest range(low, high) around it that is no lower, and its value."""
    edges = [0, *np.flatnonzero(np.diff(values)) + 1, len(values)]
    for start, end in pairwise(edges):
        lower = np.flatnonzero(values < values[start])
        low = lower[lower < start].max(initial=-1) + 1
        high = lower[lower >= end].min(initial=len(values))
        yield int(low), int(high), float(values[start])


def _turning(values: np.ndarray, weights: np.ndarray, tolerance: float) -> np.ndarray:
    """The values as stretches that each rise or fall, each within a squared error of `tolerance`."""
    fitted, error = _monotone(values, weights)
    if error <= tolerance or len(values) < 3:
        return fitted

    def error_of_turn(turn: int) -> float:
        return _monotone(values[:turn], weights[:turn])[1] + _monotone(values[turn:], weights[turn:])[1]

    turn = min(range(1, len(values)), key=error_of_turn)
    parts = slice(turn), slice(turn, None)
    return np.concatenate([_turning(values[part], weights[part], tolerance) for part in parts])


def _monotone(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The nearest values that only rise or only fall, and their weighted squared error."""
    fits = [isotonic_regression(values, weights=weights, increasing=rises).x for rises in (True, False)]
    return min(((fit, float(weights @ (fit - values) ** 2)) for fit in fits), key=lambda each: each[1])
