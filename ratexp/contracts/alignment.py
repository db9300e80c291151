"""The one way to pair columns by name, and a Series with a DataFrame's rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ratexp.errors import InputError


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


def with_names_for_numbers(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """A frame whose columns are labelled with numbers, under training's `names` for those: 1 is "1" or "x1".

    Any other frame is unchanged. Labels that fit training's only in part could mean either, and are refused.
    """
    if frame.columns.inferred_type != "integer":
        return frame
    if set(map(str, frame.columns)) == set(names):
        return frame.rename(columns=str)
    if _only_counts(frame.columns) or list(names) != [f"x{number}" for number in range(len(names))]:
        return frame
    if not set(range(len(names))) <= set(frame.columns):
        raise InputError(
            f"The rules need the columns 0 to {len(names) - 1}, but these have other labels. "
            "To take them by position, pass them with .to_numpy()."
        )
    return frame.add_prefix("x")


def in_row_order(column: Any, rows: Any, what: str) -> Any:
    """A Series, or a DataFrame of one column, in the order of a DataFrame's rows. Anything else is unchanged.

    It is paired by index if its index names every row, and by position if its index cannot be meant. Where
    both are plausible and they disagree, it is refused. `what` names it in messages.
    """
    are_indexed = isinstance(rows, pd.DataFrame) and isinstance(column, pd.Series | pd.DataFrame)
    if not are_indexed or column.index.equals(rows.index):
        return column
    own, wanted = column.index.to_flat_index(), rows.index.to_flat_index()
    is_as_long = len(own) == len(wanted)
    by_position = "To pair them by position, pass them with .to_numpy()."

    if not wanted.isin(own).all():
        if is_as_long and (_is_left_from_counting(own) or _is_left_from_counting(wanted)):
            return column
        raise InputError(f"The index of the {what} does not name every row. {by_position}")
    if not own.is_unique:
        raise InputError(f"The index of the {what} repeats, and differs from the rows'. {by_position}")

    by_index = column.iloc[own.get_indexer(wanted)]
    # pandas gives 0, 1, 2, ... to whatever is made from an array, so that index may mean nothing.
    is_position_plausible = is_as_long and (_only_counts(own) or _only_counts(wanted))
    if is_position_plausible and not by_index.set_axis(column.index).equals(column):
        raise InputError(
            f"The {what} are in another order than the rows, and one of the two indexes only counts. "
            f"{by_position} To pair them by index, pass them with .loc[X.index], where X holds the rows."
        )
    return by_index


def _is_left_from_counting(index: pd.Index) -> bool:
    """Whether an index is 0, 1, 2, ..., or what cross-validation leaves of that."""
    return index.dtype.kind in "iu" and index.is_monotonic_increasing and index.is_unique


def _only_counts(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))
