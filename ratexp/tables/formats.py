"""Reading a table from any of the supported files."""

from __future__ import annotations

import base64
import codecs
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ratexp.errors import InputError, MissingData
from ratexp.tables.delimited import UNPACKERS, read_delimited
from ratexp.tables.source import Source
from ratexp.tables.table import Table, read_frame, typed_table
from ratexp.tables.text import listing

_UNSUPPORTED = (".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".pkl", ".feather")
_ARCHIVES = (".zip", ".tar", ".tgz", ".7z", ".zst")


def read_table(source: Source, wanted: Sequence[str] = ()) -> Table:
    """Read a CSV, TSV, Parquet, xlsx, .npy or .npz file, by its suffix.

    Parameters
    ----------
    source : Source
        The file, and the options for reading it.
    wanted : sequence of str
        Names of columns that the file should have. They help to tell the header from a title above it.

    Returns
    -------
    Table

    Raises
    ------
    MissingData
        If there is no such file.
    InputError
        If the file is no table. The message names the line.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("loans.csv").write_text("income;home\\n900;rent\\n")
    >>> read_table(Source(Path("loans.csv"))).names
    ['income', 'home']
    """
    if source.file.is_dir():
        raise source.error("this is a folder. Name one file, or join its parts into one first.")
    if not source.file.exists():
        raise MissingData(f"There is no file {source.file.absolute()}. Check the path.")
    suffix = source.format
    is_packed = source.file.suffix.lower() in UNPACKERS
    reader = _READERS.get(suffix, read_delimited)
    # Parquet is packed inside, whatever its name says.
    if suffix in _ARCHIVES or (is_packed and reader not in (read_delimited, _read_parquet)):
        raise source.error("unpack this file first. Only text in .gz, .bz2 or .xz is read as it is.")
    if suffix in _UNSUPPORTED:
        raise source.error(f"{suffix} files are not read. Save it as CSV, TSV, Parquet, xlsx, .npy or .npz.")
    try:
        codecs.lookup(source.encoding or "utf-8")
        source.check_size(size=source.file.stat().st_size)
        return reader(source, wanted)
    except (InputError, MemoryError, Warning):
        raise
    except Exception as problem:  # each format's library has errors of its own for a damaged file
        if re.search("Object arrays|Python objects", str(problem)):
            raise source.error(
                "an array of Python objects cannot be read safely. Convert it with .astype(str) or "
                ".astype(float) before saving."
            ) from problem
        raise source.error(f"the file cannot be read ({problem}). Check it, or save it again.") from problem


def _read_workbook(source: Source, wanted: Sequence[str]) -> Table:
    from ratexp.tables.workbook import read_workbook  # openpyxl is slow to load

    return read_workbook(source, wanted)


def _read_parquet(source: Source, wanted: Sequence[str]) -> Table:
    from pyarrow import parquet

    shape = parquet.read_metadata(source.file)
    _check_parquet_size(source, shape)
    stored = parquet.read_table(source.file)
    frame = stored.to_pandas(types_mapper=_whole_number_type)
    # Arrow restores only categories of text, though the schema that it stored names all of them.
    written = (shape.metadata or {}).get(b"ARROW:schema")
    if written:
        for field in pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written))):
            is_lost = field.name in frame.columns and frame[field.name].dtype != "category"
            if pa.types.is_dictionary(field.type) and is_lost:
                frame[field.name] = frame[field.name].astype(pd.CategoricalDtype(ordered=field.type.ordered))
    return read_frame(frame, source)


def _check_parquet_size(source: Source, shape: Any) -> None:
    """Add up what the cells unpack to. A long text that is stored once may stand in every row."""
    from pyarrow import parquet

    source.check_size(shape.num_rows, shape.num_columns)
    size = 0
    texts: set[str] = set()
    prefixed: set[str] = set()  # texts that each begin as the one before, which Arrow cannot keep packed
    for place in range(shape.num_columns):
        column = shape.schema.column(place)
        for chunk in (shape.row_group(group).column(place) for group in range(shape.num_row_groups)):
            size += max(chunk.total_uncompressed_size, chunk.num_values * max(column.length, 8))
            if column.physical_type == "BYTE_ARRAY":
                (prefixed if "DELTA_BYTE_ARRAY" in chunk.encodings else texts).add(column.path)
    source.check_size(size=size)
    file = parquet.ParquetFile(source.file, read_dictionary=sorted(texts - prefixed))
    batches = file.iter_batches(64 if prefixed else 2**16, columns=sorted(texts | prefixed))
    for batch in batches if texts or prefixed else ():
        size += sum(map(_unpacked_bytes, batch.columns))
        source.check_size(size=size)


def _unpacked_bytes(cells: pa.Array) -> int:
    """The size of an Arrow array once every dictionary in it is spelled out."""
    if pa.types.is_dictionary(cells.type):
        return pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0
    if pa.types.is_struct(cells.type):
        return sum(map(_unpacked_bytes, cells.flatten()))
    return _unpacked_bytes(cells.values) if pa.types.is_nested(cells.type) else cells.nbytes


def _whole_number_type(stored: pa.DataType) -> pd.ArrowDtype | None:
    """Keeps whole numbers whole. With a null among them they would become floats, and lose digits."""
    return pd.ArrowDtype(stored) if pa.types.is_integer(stored) else None


def _read_npy(source: Source, wanted: Sequence[str]) -> Table:
    return typed_table(source, _array_columns(source, "x", np.load(source.file, mmap_mode="r")))


def _read_npz(source: Source, wanted: Sequence[str]) -> Table:
    source.check_unpacked_size()
    with np.load(source.file) as arrays:
        columns = [column for name in arrays for column in _array_columns(source, name, arrays[name])]
        if len({len(column) for _, column in columns}) > 1:
            raise source.error(f"the arrays {listing(arrays)} differ in length. Give each one row a sample.")
    return typed_table(source, columns)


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


_READERS: dict[str, Callable[[Source, Sequence[str]], Table]] = {
    ".xlsx": _read_workbook,
    ".xlsm": _read_workbook,
    ".parquet": _read_parquet,
    ".parq": _read_parquet,
    ".pq": _read_parquet,
    ".npy": _read_npy,
    ".npz": _read_npz,
}
