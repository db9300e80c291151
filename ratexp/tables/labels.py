"""Matching the decisions of new rows to those of training."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ratexp.tables.frames import read_frame
from ratexp.tables.table import Table
from ratexp.tables.text import listing, respell


def match_labels(decisions: ArrayLike, known: Collection[str]) -> np.ndarray:
    """Spell decisions as the known labels.

    An exact spelling wins. Otherwise case and spacing do not count, and True and False match 1 and 0.

    Parameters
    ----------
    decisions : array_like
    known : collection of str

    Returns
    -------
    ndarray of str
        With "" for a missing decision. An unknown one stays as it is, and is named in a RatexpWarning.

    Examples
    --------
    >>> match_labels([1, 0, None], ["False", "True"]).tolist()
    ['True', 'False', '']
    """
    return matched_labels(read_frame(pd.DataFrame({"decision": pd.Series(decisions)})), "decision", known)


def matched_labels(table: Table, name: str, known: Collection[str]) -> np.ndarray:
    """A table's column as `match_labels` gives it. A known label is never a marker of a missing cell."""
    known = list(map(str, known))
    markers = set(table.source.markers(name)) - {label.lower() for label in known}
    cells = table.categories(name, sorted(markers))
    spelled = np.array(respell(cells.texts, known), dtype=object)
    if (unknown := cells.filled & ~pd.Index(spelled).isin(known)).any():
        table.source.warn(
            f"in {listing([name])}, {cells.counts[unknown].sum():,} of {len(table):,} rows have a decision "
            f"that training did not: {listing(spelled[unknown], 10)}. It had {listing(known, 10)}."
        )
    return spelled[cells.places]
