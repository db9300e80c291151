"""Tables from columns that know their types: those of a DataFrame, a Parquet file or an array."""

from __future__ import annotations

from collections.abc import Collection
from decimal import Decimal

import pandas as pd

from ratexp.tables.source import Source
from ratexp.tables.table import Stored, Table, named_table
from ratexp.tables.text import fold, tidy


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
    cells, stored_as = [], {}
    for written_name, column in columns:
        name = tidy(written_name)
        column, stored = _by_its_type(column)
        if stored:
            stored_as[name] = stored
        cells.append((name, pd.Series(column.array, rows, column.dtype, written_name, copy=False)))
    return named_table(source, cells, stored_as)


def _by_its_type(column: pd.Series) -> tuple[pd.Series, Stored | None]:
    """The column in a type that keeps its meaning, and what that type does not show."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.ArrowDtype) and str(column.dtype).startswith("dictionary"):
        column = column.array.__arrow_array__().to_pandas()
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.cat.categories
        has_fractions = levels.dtype.kind == "f" and (levels % 1 != 0).any()
        is_rising = levels.dtype.kind in "iuf" and levels.is_monotonic_increasing
        if is_rising if column.cat.ordered else has_fractions:
            return column.astype(levels.dtype if levels.dtype.kind == "f" else float), None
        return column, "categories"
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
            return pd.Series("", column.index), "binary"
    has_fractions = held == "decimal" or any(issubclass(one, float | Decimal) for one in types)
    return column, "numbers" if has_fractions else None


def _decoded(cell: object) -> object:
    return cell.decode() if isinstance(cell, bytes) else cell
