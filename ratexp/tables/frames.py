"""Tables from columns that know their types: those of a DataFrame, a Parquet file or an array."""

from __future__ import annotations

from collections.abc import Collection
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa

from ratexp.tables.source import Source
from ratexp.tables.table import Stored, Table, named_table
from ratexp.tables.text import TEXT, fold, tidy, tidy_cells


def read_frame(
    frame: pd.DataFrame, source: Source | None = None, only: Collection[str] | None = None
) -> Table:
    """Take a DataFrame's columns, and any named index, as a table. The DataFrame is left as it is.

    Parameters
    ----------
    frame : DataFrame
    source : Source, optional
        Options such as the markers of missing cells, with None for a path.
    only : collection of str, optional
        Take only these columns, which saves time. If any of them is absent, all columns are taken.

    Returns
    -------
    Table
        Its rows are numbered from 1.

    Examples
    --------
    >>> read_frame(pd.DataFrame({"income": [900, 2500], "home": ["rent", " own"]})).cells
       income  home
    1     900  rent
    2    2500   own
    """
    if any(name and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    columns = [(str(name), column) for name, column in frame.items()]
    wanted = set(map(fold, only or ()))
    if wanted and wanted <= {fold(name) for name, _ in columns}:
        columns = [(name, column) for name, column in columns if fold(name) in wanted]
    return typed_table(source or Source(None), columns)


def typed_table(source: Source, columns: list[tuple[str, pd.Series]]) -> Table:
    """A table of these named columns, which are equally long. Its rows are numbered from 1."""
    if not columns or columns[0][1].empty:
        raise source.error("it holds no rows.")
    rows = pd.RangeIndex(1, len(columns[0][1]) + 1)
    source.check_size(len(rows), len(columns))
    cells, as_written, stored_as = [], {}, {}
    for written_name, column in columns:
        name = tidy(written_name)
        column, stored = _by_its_type(column)
        if stored:
            stored_as[name] = stored
        as_written[name] = pd.Series(column.array, rows, dtype=column.dtype, name=written_name, copy=False)
        cells.append((name, pd.Series(_numbers_or_text(column).array, rows, copy=False)))
    return named_table(source, cells, as_written, stored_as)


def _by_its_type(column: pd.Series) -> tuple[pd.Series, Stored | None]:
    """The column in a type that keeps its meaning, and what that type does not show."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.ArrowDtype) and pa.types.is_dictionary(column.dtype.pyarrow_dtype):
        column = pa.array(column.array).to_pandas()
    if isinstance(column.dtype, pd.CategoricalDtype):
        holds_amounts = column.cat.categories.dtype.kind == "f" and (column.cat.categories % 1 != 0).any()
        return (column.astype(column.cat.categories.dtype), None) if holds_amounts else (column, "categories")
    held = pd.api.types.infer_dtype(column) if column.dtype.kind in "OS" else column.dtype.kind
    if held in ("m", "timedelta"):
        return pd.to_timedelta(column) / pd.Timedelta(days=1), "days"
    if held in ("floating", "mixed-integer-float"):
        return pd.to_numeric(column), None
    types = set(map(type, column.dropna())) if held in ("mixed", "mixed-integer") else set()
    if held == "bytes" or bytes in types:
        try:
            return column.astype(object).map(_decoded), None  # older writers store text as bytes
        except UnicodeDecodeError:
            return pd.Series("", column.index, TEXT), "binary"
    has_fractions = held == "decimal" or any(issubclass(one, float | Decimal) for one in types)
    return column, "numbers" if has_fractions else None


def _decoded(cell: object) -> object:
    return cell.decode() if isinstance(cell, bytes) else cell


def _numbers_or_text(column: pd.Series) -> pd.Series:
    """The column as whole numbers, as float64, or else as tidy text with "" for a missing cell."""
    kind = column.dtype.kind
    if kind in "iu":
        return column
    if kind == "f" and column.dtype.itemsize < 8:
        # Widening 0.1 in binary would put it above the 0.1 of a text file.
        narrow = pa.array(column.to_numpy(np.float32, na_value=np.nan))
        return narrow.cast("string").cast("float64").to_pandas()
    if kind == "f":
        return pd.Series(column.to_numpy(np.float64, na_value=np.nan), copy=False)
    if kind in "bM" or isinstance(column.dtype, pd.CategoricalDtype):  # slow to turn into text cell by cell
        places, values = pd.factorize(column, use_na_sentinel=False)
        return tidy_cells(pd.Series(values)).take(places)
    return tidy_cells(column)
