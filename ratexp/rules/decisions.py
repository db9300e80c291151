"""The decisions to be explained, as classes: labels of any type, or a score cut into bands."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ratexp.errors import InputError
from ratexp.rules.conditions import Condition
from ratexp.tables.schema import match_labels
from ratexp.tables.text import commonest_spellings

Bands = Sequence[float] | Mapping[str, float]

MAX_DECISIONS = 1000


def as_column(decisions: ArrayLike, rows: int, what: str = "decisions") -> np.ndarray:
    """A 1-D array, which must have an item for each of the `rows`. `what` names the items in errors."""
    column = np.asarray(decisions, dtype=object if _mixes_text(decisions) else None)
    if column.ndim != 1:
        from sklearn.utils.validation import column_or_1d  # an exported model has no scikit-learn

        column = column_or_1d(column, warn=True)
    if len(column) != rows:
        raise InputError(f"X has {rows:,} rows, but there are {len(column):,} {what}. Give one for each row.")
    return column


def name_bands(bands: Bands) -> dict[str, float | None]:
    """Each band's name and upper edge, which belongs to it. A list of cuts ends in a band with no edge."""
    edges = [float(edge) for edge in (bands.values() if isinstance(bands, Mapping) else bands)]
    if not edges or np.isnan(edges).any() or any(low >= high for low, high in pairwise(edges)):
        raise InputError(f"bands must rise, as in [0.1, 0.5] or {{'low': 0.1, 'high': 1}}, but are {bands}.")
    if isinstance(bands, Mapping):
        return {str(name): edge if edge < np.inf else None for name, edge in zip(bands, edges, strict=True)}
    cuts = [None, *(edge for edge in edges if np.isfinite(edge)), None]
    return {Condition("score", low, high).words(): high for low, high in pairwise(cuts)}


def in_bands(scores: np.ndarray, bands: Mapping[str, float | None]) -> np.ndarray:
    """Each score's band by name, or None for a missing score. Names of bands are left as they are."""
    if pd.api.types.infer_dtype(scores) == "string":
        return scores
    numbers = pd.to_numeric(pd.Series(scores)).to_numpy(float, na_value=np.nan)
    edges = [np.inf if edge is None else edge for edge in bands.values()]
    if (numbers > edges[-1]).any():
        raise InputError(
            f"The score {np.nanmax(numbers):g} lies above the last band, which ends at {edges[-1]:g}."
        )
    return np.array([*bands, None], dtype=object)[np.searchsorted(edges, numbers)]


def find_classes(decisions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different decisions in sorted order, and each row's place among them. Stray case does not count."""
    if (missing := pd.isna(decisions)).any():
        raise InputError(f"{missing.sum():,} of the decisions are NaN or None. Drop those rows.")
    kind = pd.api.types.infer_dtype(decisions)
    if kind not in ("string", "integer", "boolean", "floating"):
        raise InputError(
            f"Unknown label type: the decisions are {kind}. Give all as text, or all as whole numbers."
        )
    classes, labels = pd.factorize(decisions, sort=True)
    has_fractions = kind == "floating" and not all(float(label).is_integer() for label in labels)
    if has_fractions or len(labels) > MAX_DECISIONS:
        raise InputError(
            f"The decisions look like a continuous score, with {len(labels):,} values. Say where to cut it, "
            "as in RuleExplainer(bands=[0.1, 0.5])."
        )
    if kind == "string":
        spellings = commonest_spellings(
            dict(zip(labels.tolist(), np.bincount(classes).tolist(), strict=True))
        )
        merged, labels = pd.factorize(np.array(spellings, dtype=object), sort=True)
        classes = merged[classes]
    return np.array(labels.tolist(), dtype=decisions.dtype if kind == "string" else None), classes


def match_classes(decisions: np.ndarray, known: Sequence[Any]) -> np.ndarray:
    """Each decision's place among the known ones, or -1. Those that are unknown are named in a warning."""
    classes = pd.Index(known, dtype=object).get_indexer(pd.Index(decisions, dtype=object))
    if len(others := np.flatnonzero((classes < 0) & ~pd.isna(decisions))):
        names = pd.Index(list(map(decision_text, known)))
        classes[others] = names.get_indexer(match_labels(decisions[others], list(names)))
    return classes


def as_known(decisions: np.ndarray, classes: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Each decision in the spelling and type of its class among the `known` ones, or else as it came."""
    spelled = known[classes]
    return spelled if (classes >= 0).all() else np.where(classes < 0, decisions, spelled.astype(object))


def decision_text(decision: Any) -> str:
    """A decision as a table's reader would give it."""
    return str(decision).removesuffix(".0") if isinstance(decision, float) else str(decision)


def _mixes_text(decisions: Any) -> bool:
    """Whether this is a list of texts and other things. NumPy would turn a NaN in it into the text "nan"."""
    return isinstance(decisions, list | tuple) and len({isinstance(each, str) for each in decisions}) > 1
