"""Reading a table from any of the supported files."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from ratexp.errors import InputError, MissingData
from ratexp.tables.delimited import read_delimited
from ratexp.tables.grid import unique_names
from ratexp.tables.source import Source, Table
from ratexp.tables.text import listing, tidy, tidy_cells
from ratexp.tables.workbook import read_workbook

_UNSUPPORTED = (".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".pkl", ".gz", ".zip", ".feather")


def read_table(source: Source, wanted: Sequence[str] = ()) -> Table:
    """Read a file by its suffix. The `wanted` column names help to tell the header from a title above it."""
    suffix = source.file.suffix.lower()
    if source.file.is_dir():
        raise source.error("this is a folder. Name one file, or join its parts into one first.")
    if not source.file.exists():
        raise MissingData(f"There is no file {source.file.absolute()}. Check the path.")
    if suffix in _UNSUPPORTED:
        raise source.error(f"{suffix} files are not read. Save it as CSV, TSV, Parquet, xlsx, .npy or .npz.")
    try:
        codecs.lookup(source.encoding)
        source.check_size(size=source.file.stat().st_size)
        return _READERS.get(suffix, read_delimited)(source, wanted)
    except (InputError, MemoryError, Warning):
        raise
    except Exception as problem:  # each format's library has errors of its own for a damaged file
        if re.search("Object arrays|Python objects", str(problem)):
            raise source.error(
                "an array of Python objects cannot be read safely. Convert it with .astype(str) or "
                ".astype(float) before saving."
            ) from problem
        raise source.error(f"the file cannot be read ({problem}). Check it, or save it again.") from problem


def _read_parquet(source: Source, wanted: Sequence[str]) -> Table:
    from pyarrow import parquet

    shape = parquet.read_metadata(source.file)
    source.check_size(shape.num_rows, shape.num_columns)
    return read_frame(pd.read_parquet(source.file), source)


def read_frame(frame: pd.DataFrame, source: Source | None = None) -> Table:
    """Take a DataFrame's columns, and any named index, as a table. The DataFrame is left as it is."""
    frame = frame.reset_index(drop=all(not name or name in frame.columns for name in frame.index.names))
    return _typed(source or Source(None), [(str(name), column) for name, column in frame.items()])


def _read_npy(source: Source, wanted: Sequence[str]) -> Table:
    return _typed(source, _array_columns(source, "x", np.load(source.file, mmap_mode="r")))


def _read_npz(source: Source, wanted: Sequence[str]) -> Table:
    source.check_unpacked_size()
    with np.load(source.file) as arrays:
        columns = [column for name in arrays for column in _array_columns(source, name, arrays[name])]
        if len({len(column) for _, column in columns}) > 1:
            raise source.error(f"the arrays {listing(arrays)} differ in length. Give each one row a sample.")
    return _typed(source, columns)


def _array_columns(source: Source, name: str, array: np.ndarray) -> list[tuple[str, pd.Series]]:
    if array.ndim not in (1, 2):
        raise source.error(f"{listing([name])} has the shape {array.shape}. Reshape it to rows and columns.")
    source.check_size(len(array), array.shape[1] if array.ndim == 2 else 1)
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype.names:
        return [(field, pd.Series(array[field])) for field in array.dtype.names]
    if array.ndim == 1:
        return [(name, pd.Series(array))]
    return [(f"{name}{index}", pd.Series(column)) for index, column in enumerate(array.T)]


def _typed(source: Source, columns: list[tuple[str, pd.Series]]) -> Table:
    """A table from a format that knows its numbers from its text."""
    if not columns or columns[0][1].empty:
        raise source.error("the file holds no rows.")
    source.check_size(len(columns[0][1]), len(columns))
    names = unique_names(source, [tidy(name) for name, _ in columns])
    cells = pd.DataFrame({name: _plain(column) for name, (_, column) in zip(names, columns, strict=True)})
    return Table(source, cells.set_axis(cells.index + 1))


def _plain(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "iu" and not column.hasnans:
        return column
    if column.dtype.kind == "f" and column.dtype.itemsize < 8:
        # Widening 0.1 in binary would put it above the 0.1 of a text file.
        column = (
            pa.array(column.to_numpy(np.float32, na_value=np.nan)).cast("string").cast("float64").to_pandas()
        )
    if column.dtype.kind in "iuf":
        return pd.Series(column.to_numpy(np.float64, na_value=np.nan))
    return tidy_cells(column)


_READERS: dict[str, Callable[[Source, Sequence[str]], Table]] = {
    ".xlsx": read_workbook,
    ".xlsm": read_workbook,
    ".parquet": _read_parquet,
    ".npy": _read_npy,
    ".npz": _read_npz,
}
