"""Checks at the public functions, so that the kernels behind them can trust their input."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ratexp.errors import InputError

SUM_TOLERANCE = 1e-6  # admits rounding in single precision, but not a forgotten outcome


def as_vector(values: ArrayLike, name: str) -> np.ndarray:
    """A non-empty 1-D float array without NaN."""
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a list or array of numbers: {error}") from error
    if array.ndim != 1 or not array.size:
        raise InputError(f"{name} must be one-dimensional and not empty, but its shape is {array.shape}.")
    if np.isnan(array).any():
        raise InputError(f"There is NaN in {name}. Fill or drop the missing values.")
    return array


def as_distribution(values: ArrayLike, name: str) -> np.ndarray:
    """Probabilities that sum to 1. Only rounding is divided out."""
    array = as_vector(values, name)
    if array.min() < 0:
        raise InputError(f"{name} has a negative entry. For utilities, call choice_probabilities first.")
    total = array.sum()
    if abs(total - 1) > SUM_TOLERANCE:
        raise InputError(f"{name} sums to {total:.9g}, not 1. For counts or weights, divide by their sum.")
    return array / total


def as_counts(values: ArrayLike, name: str = "counts") -> np.ndarray:
    """The counts above zero, in falling order."""
    array = as_vector(values, name)
    if array.min() < 0 or (array != np.floor(array)).any():
        raise InputError(f"{name} must be whole numbers from 0, one for each state, not frequencies.")
    if not 0 < array.sum() < 2**53:
        raise InputError(f"{name} must add up to at least 1 and less than 2^53, not {array.sum():g}.")
    return -np.sort(-array[array > 0].astype(np.int64))


def as_amount(value: float, name: str) -> float:
    """A number from 0 to infinity, both included."""
    if not isinstance(value, numbers.Real) or math.isnan(value) or value < 0:
        raise InputError(f"{name} must be a number from 0 up, not {value!r}.")
    return float(value)


def as_whole(value: int, name: str, least: int, most: int) -> int:
    """An integer from `least` to `most`, both included."""
    if not isinstance(value, int | np.integer) or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
    return int(value)


def by_label(first: Any, second: Any, missing: float | None = None) -> tuple[Any, Any]:
    """Put two pandas Series in one order of labels, and return anything else as it is.

    A label that only one of them has gets the value `missing` in the other. With None, it is an error.
    """
    if not (hasattr(first, "align") and hasattr(second, "align")) or first.index.equals(second.index):
        return first, second
    remedy = "Give them the same labels, or pass .to_numpy() of each to match them by position."
    if not (first.index.is_unique and second.index.is_unique):
        raise InputError(f"The two Series have different labels, and some of them repeat. {remedy}")
    shared = int(first.index.isin(second.index).sum())
    if missing is None and shared < max(len(first), len(second)):
        raise InputError(f"The two Series label different samples: only {shared:,} are in both. {remedy}")
    if not shared and first.index.inferred_type != second.index.inferred_type:
        kinds = f"{first.index.inferred_type} and {second.index.inferred_type}"
        raise InputError(f"The two Series have labels of different kinds, {kinds}. {remedy}")
    labels = first.index.append(second.index[~second.index.isin(first.index)])
    return first.reindex(labels, fill_value=missing), second.reindex(labels, fill_value=missing)


def as_paired_states(x_ids: ArrayLike, y_ids: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's two states, each numbered from 0 without gaps."""
    x, y = map(np.asarray, by_label(x_ids, y_ids))
    if x.ndim != 1 or x.shape != y.shape or not x.size:
        raise InputError(
            f"Give both states of each sample, in two flat arrays, not shapes {x.shape} and {y.shape}."
        )
    return _numbered(x), _numbered(y)


def _numbered(states: np.ndarray) -> np.ndarray:
    """Each state's place among the different ones. A layer's states are that already, and need no sorting."""
    is_in_range = states.dtype.kind == "i" and 0 <= states.min() <= states.max() < len(states)
    if is_in_range and np.bincount(states).all():
        return states.astype(np.intp)
    return np.unique(states, return_inverse=True)[1]
