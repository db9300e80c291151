"""A DataFrame that rules are to be fitted on: its columns, their thresholds, and how they were stored."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from ratexp.rules.conditions import Rows
from ratexp.rules.sql import Storage
from ratexp.rules.vocabulary import Vocabulary
from ratexp.tables import Schema, Source, find_thresholds, infer_schema, read_frame
from ratexp.tables.bits import MAX_BITS, fit_columns
from ratexp.tables.encoding import Column
from ratexp.tables.identifiers import is_named_identifier

_FINE_THRESHOLDS = 255
_ROUGH_THRESHOLDS = 15  # enough to tell which of very many columns matter
_MOST_CATEGORIES = 250
_CONFIG_REMEDY = re.compile(r"(?<=\.) [^.]* data\.[a-z_]+\.$")  # a last sentence that only a run can act on
_TREE_LEAVES, _TREE_ROWS = 32, 30_000


def read_training(frame: pd.DataFrame) -> tuple[Schema, Rows, Vocabulary]:
    """How the frame is read, its values, and its columns with rough thresholds.

    A DataFrame marks its own missing cells, so that a text such as "NA" is a category like any other.
    """
    table = read_frame(frame, Source(None, missing=[]))
    # The caller chose these columns, so numbers count as a record number only if they are named like one.
    kept = [
        name for name in table.names if table.stores_numbers(name) and not is_named_identifier(table, name)
    ]
    rough = max(min(_ROUGH_THRESHOLDS, MAX_BITS // (len(table.names) + 1) - 1), 1)
    with warnings.catch_warnings(record=True, action="always") as notices:
        schema, values = infer_schema(table, keep=kept)
        columns = fit_columns(table, schema, values, np.arange(len(frame)), rough, _MOST_CATEGORIES)
    for notice in notices:
        warnings.warn(_CONFIG_REMEDY.sub("", str(notice.message)), notice.category, stacklevel=4)
    return schema, Rows(values, len(frame)), Vocabulary([column for column in columns if column.bit_names])


def with_fine_thresholds(vocabulary: Vocabulary, rows: Rows, classes: np.ndarray) -> Vocabulary:
    """Cut each column at a round number near each 256th of its rows, and wherever a small tree cuts it.

    The tree finds the exact limits of a policy, which seldom lie on a quantile.
    """
    columns = list(vocabulary.columns)
    if not columns:
        return vocabulary
    step = -(-len(rows) // _TREE_ROWS)
    ranks = [pd.factorize(rows.values[column.name][::step], sort=True) for column in columns]
    grower = DecisionTreeClassifier(max_leaf_nodes=_TREE_LEAVES, random_state=0)
    tree = grower.fit(np.column_stack([places for places, _ in ranks]), classes[::step]).tree_
    for number, column in enumerate(columns):
        if column.is_numeric:
            cuts = tree.threshold[(tree.feature == number) & (tree.threshold >= 0)].astype(int)
            columns[number] = _finely_cut(column, rows.values[column.name], ranks[number][1][cuts])
    return replace(vocabulary, columns=columns)


def _finely_cut(column: Column, cells: np.ndarray, exact: np.ndarray) -> Column:
    amounts = cells[~np.isnan(cells) & ~np.isin(cells, column.codes)]
    distinct, cuts = np.unique(amounts), find_thresholds(amounts, _FINE_THRESHOLDS)
    gaps = np.setdiff1d(distinct.searchsorted(exact, "right"), distinct.searchsorted(cuts, "right"))
    more = [cut for gap in gaps for cut in find_thresholds(distinct[gap - 1 : gap + 1], 1)]
    return replace(column, thresholds=sorted([*cuts, *more]))


def storage_of(original: pd.Series, cells: np.ndarray, known: Sequence[str]) -> Storage:
    """How a column was stored, given what its cells were read as."""
    name, dtype = str(original.name), original.dtype
    if cells.dtype.kind == "f":
        is_text = pd.api.types.infer_dtype(original) == "string"
        return Storage(
            name, type="text" if is_text else "single" * (dtype.kind == "f" and dtype.itemsize < 8)
        )
    pairs = pd.DataFrame({"read": cells, "written": original.to_numpy(object)}).dropna()
    pairs = pairs[pairs["read"].isin([*known, ""])].astype(str).drop_duplicates()
    spellings = {read: sorted({read, *written}) for read, written in pairs.groupby("read")["written"]}
    return Storage(name, {read: texts for read, texts in spellings.items() if texts != [read]})
