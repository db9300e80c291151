"""Matching pandas objects by their labels. Anything else is matched by position."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd

from ratexp.errors import InputError, RatexpWarning


def column_names(rows: Any) -> list[str] | None:
    """A DataFrame's column names, unless they are only the columns' numbers."""
    has_names = isinstance(rows, pd.DataFrame) and not _only_counts(rows.columns)
    return list(map(str, rows.columns)) if has_names else None


def in_column_order(test: Any, train: Any) -> Any:
    """The test rows with their columns in the training rows' order, where both have names."""
    if not isinstance(test, pd.DataFrame) or not isinstance(train, pd.DataFrame):
        return test
    if test.columns.equals(train.columns):
        return test
    unshared = train.columns.symmetric_difference(test.columns, sort=False)
    if len(unshared) and (_only_counts(train.columns) or _only_counts(test.columns)):
        return test
    if len(unshared):
        raise InputError(
            f"Only one of the training and the test rows has the columns {list(unshared[:10])}. Give both "
            "the same; after get_dummies, use test.reindex(columns=train.columns, fill_value=0)."
        )
    if not (train.columns.is_unique and test.columns.is_unique):
        raise InputError("Columns share a name, so the test rows cannot be matched. Give each its own name.")
    return test[train.columns]


def in_row_order(labels: Any, rows: Any, what: str) -> np.ndarray:
    """The labels as an array. A Series is put in the order of a DataFrame's index. `what` names it."""
    are_indexed = isinstance(labels, pd.Series) and isinstance(rows, pd.DataFrame)
    if not are_indexed or len(labels) != len(rows) or labels.index.equals(rows.index):
        return np.asarray(labels)
    if labels.index.is_unique and rows.index.is_unique and rows.index.isin(labels.index).all():
        return np.asarray(labels.reindex(rows.index))
    problem = f"The index of {what} is not that of its rows"
    if not (_only_counts(labels.index) or _only_counts(rows.index)):
        raise InputError(f"{problem}. Give both one index, or pass {what}.to_numpy() to match by position.")
    warnings.warn(f"{problem}, so they are matched by position.", RatexpWarning, stacklevel=3)
    return np.asarray(labels)


def _only_counts(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))
