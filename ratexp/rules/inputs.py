"""What the estimator is given beside its rows: decisions, weights, groups and a black box."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ratexp.contracts.alignment import in_row_order
from ratexp.errors import InputError, RatexpWarning
from ratexp.rules.decisions import as_column, decision_text, in_bands, match_classes
from ratexp.tables.schema import Reading
from ratexp.tables.storage import category_storage, declared_storage
from ratexp.tables.table import read_frame
from ratexp.tables.text import listing, tidy

Model = Callable[[Any], Any]  # from rows to their decisions or scores
BandEdges = Mapping[str, float | None]


def read_decisions(X: Any, decisions: Any, rows: int, bands: BandEdges | None) -> np.ndarray:
    """A decision for each of the `rows` of X, in their order. With `bands`, each score's band."""
    column = as_column(in_row_order(decisions, X, "decisions"), rows)
    return column if bands is None else in_bands(column, bands)


def stored_decisions(name: str, decisions: Any, labels: np.ndarray, classes: np.ndarray | None) -> Reading:
    """How a column would hold the decisions, which are `labels[classes]`. Scores have no classes."""
    table = read_frame(pd.DataFrame({name: np.ravel(decisions)}))
    if classes is None:
        return Reading(name, "label", storage=declared_storage(table, tidy(name)))
    texts = np.array(list(map(decision_text, labels.tolist())), dtype=object)
    return Reading(name, "label", storage=category_storage(table, tidy(name), texts[classes]))


def read_groups(X: Any, by: Any, rows: int) -> pd.Series | None:
    """Each row's group, given None, the name of one of X's columns, or the groups themselves."""
    if by is None:
        return None
    if np.ndim(by) == 0:
        names = list(getattr(X, "column_names", getattr(X, "columns", ())))  # Arrow's `columns` are its cells
        if by not in names:
            raise InputError(f"X has no column {by!r} to group by. It has {listing(map(str, names))}.")
        by = X[by]
    by = in_row_order(by.to_pandas() if hasattr(by, "to_pandas") else by, X, "groups")
    column = as_column(by, rows, "groups")
    return by if isinstance(by, pd.Series) else pd.Series(column)


def read_weights(X: Any, sample_weight: Any, rows: int) -> np.ndarray:
    """A weight for each of the `rows` of X, in their order."""
    if sample_weight is None:
        return np.ones(rows)
    column = np.asarray(in_row_order(sample_weight, X, "weights"))
    if column.shape != (rows,):
        raise InputError(f"sample_weight has the shape {column.shape}. Give one for each of {rows:,} rows.")
    weights = pd.to_numeric(column, errors="coerce").astype(float)
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise InputError("sample_weight must be finite numbers, with none negative and not all zero.")
    return weights


def drawn_by_weight(positions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A sample of the positions, in which each occurs in proportion to its weight, to within one.

    It has as many rows as the weighted ones are worth (Kish's effective size), so that a count of them claims
    no more certainty than there is. Equal weights give each position once.
    """
    if not len(positions):
        return positions
    own = weights[positions] / weights[positions].max()
    count = round(own.sum() ** 2 / np.square(own).sum())
    marks = (np.arange(count) + 0.5) * own.sum() / count
    return positions[own.cumsum().searchsorted(marks)]


@dataclass(frozen=True)
class Asker:
    """Asks the user's `model` about rows in a DataFrame, which it is given in the `form_of` the user's."""

    model: Model
    form: Any
    decisions: Sequence[Any]
    bands: BandEdges | None

    def __post_init__(self) -> None:
        if not callable(self.model):
            raise InputError("black_box must be a function from rows to decisions, such as model.predict.")

    def __call__(self, rows: pd.DataFrame) -> np.ndarray:
        """The class of each row, or -1 for a decision that is none of `decisions`."""
        given = self.model(_in_form(self.form, rows))
        if np.ndim(given) == 2 and np.shape(given)[1] > 1:
            raise InputError(
                f"black_box gives {np.shape(given)[1]} numbers for each row, as predict_proba does. Pass a "
                "function that gives each row's decision, such as model.predict, or with bands a score."
            )
        answers = read_decisions(None, given, len(rows), self.bands)
        with warnings.catch_warnings(action="ignore", category=RatexpWarning):  # made-up rows may get any
            return match_classes(answers, self.decisions)


def form_of(X: Any) -> Any:
    """A table of pandas, Polars or Arrow with its columns and no rows. An array gives None."""
    if isinstance(X, pd.DataFrame):
        return X.iloc[:0].copy()
    return X[:0] if hasattr(X, "to_pandas") else None


def _in_form(form: Any, rows: pd.DataFrame) -> Any:
    """The rows with the type and the columns of what `form_of` gave."""
    if form is None:
        return rows.to_numpy()
    if isinstance(form, pd.DataFrame):
        return rows.set_axis(form.columns, axis="columns")
    if hasattr(form, "from_pandas"):  # Arrow
        return form.from_pandas(rows, form.schema, preserve_index=False)
    return type(form)(rows).cast(form.schema)  # Polars
