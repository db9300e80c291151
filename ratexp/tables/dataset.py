"""`data=table`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt

from ratexp.contracts import Dataset
from ratexp.errors import InputError
from ratexp.tables.bits import fit_columns
from ratexp.tables.encoding import Column, Encoding
from ratexp.tables.formats import read_table
from ratexp.tables.frames import read_frame
from ratexp.tables.kinds import LEFT_OUT, MAX_CATEGORIES, Codes, infer_schema, knowing, note_left_out
from ratexp.tables.schema import Reading, Schema
from ratexp.tables.source import Mark, Markers, Source
from ratexp.tables.table import Table
from ratexp.tables.text import listing

MIN_ROWS = 10
FEW_ROWS = 500
MAX_LABELS = 200


def table(
    path: str | Path | pd.DataFrame | None = None,
    label: str | int | None = None,
    *,
    ignore: Sequence[str | int] = (),
    categories: Sequence[str | int] = (),
    thresholds: Annotated[int, Field(ge=1, le=255)] = 15,
    max_categories: Annotated[int, Field(ge=1, le=MAX_CATEGORIES)] = 50,
    test_share: Annotated[float, Field(gt=0, lt=1)] = 0.2,
    sheet: str | int | None = None,
    encoding: str = "utf-8-sig",
    decimal: Mark | None = None,
    seed: NonNegativeInt = 0,
    header: bool | Sequence[str] | None = None,
    missing: Markers | None = None,
    codes: Codes | None = None,
    keep: Sequence[str | int] = (),
    edition: Literal[1, 2] = 2,
) -> Dataset:
    """A table's rows as named bits, which are fitted on the training rows.

    Parameters
    ----------
    path : str, Path or DataFrame
        A CSV, TSV, Parquet, xlsx, .npy or .npz file, or the table itself.
    label : str, optional
        The column of decisions. Rows that have none are left out.
    ignore, categories : sequence of str
        Columns to leave out, and columns to read as categories whatever they hold.
    thresholds, max_categories : int
        The most bits for a column of numbers, and for a column of categories.
    test_share : float
        The share of the rows that is held out.
    sheet, encoding, decimal
        The worksheet, the text's encoding, and the decimal mark ("point" or "comma") where it is unclear.
    seed : int
        Chooses the held-out rows.
    header : bool or sequence of str, optional
        Whether the file has a row of names, or the names for a file that has none.
    missing : sequence of str, or a mapping from column to such a sequence, optional
        What marks a missing cell, in place of ?, NA, N/A, #N/A, NaN and null.
    codes : sequence of float, or a mapping from column to such a sequence, optional
        Numbers that are no amounts, such as -7 for "never". Each gets a bit of its own.
    keep : sequence of str
        Columns to use though they look like identifiers or dates.
    edition : {1, 2}
        1 gives the bits that ratexp 0.1.0 gave.

    Returns
    -------
    Dataset
        Its `encoding` records how the table was read. `ratexp.tables.describe_columns` shows it.

    Examples
    --------
    >>> rows = pd.DataFrame({"pay": ["$873", "$2,450.50"] * 300, "decision": ["no", "yes"] * 300})
    >>> dataset = table(rows, "decision")
    >>> dataset.feature_names, dataset.label_names
    (('pay > 1000',), ('no', 'yes'))
    """
    if path is None:
        raise InputError(
            "data=table needs a file. Add data.path=FILE, and data.label=COLUMN for its decisions."
        )
    file = None if isinstance(path, pd.DataFrame) else Path(path).expanduser()
    sheet = None if sheet is None else str(sheet)
    source = Source(file, sheet, encoding, decimal, header=header, missing=missing, edition=edition)
    named = [str(name) for name in (label, *ignore, *categories) if name is not None]
    rows = read_frame(path, source) if isinstance(path, pd.DataFrame) else read_table(source, named)
    label = None if label is None else rows.require(str(label))
    if label is not None:
        rows = rows.drop_missing(label)
    _check_length(rows)
    train, test = split_rows(len(rows), test_share, seed)
    labels, label_names = (None, None) if label is None else _read_labels(rows, label)

    schema, values = infer_schema(
        rows,
        label,
        ignore=map(str, ignore),
        categories=map(str, categories),
        keep=map(str, keep),
        codes=codes,
    )
    columns = fit_columns(rows, schema, values, train, thresholds, max_categories)
    bits = _encoding(rows, schema, columns, values)
    return Dataset(
        bits.encode(values, train),
        bits.encode(values, test),
        None if labels is None else labels[train],
        None if labels is None else labels[test],
        feature_names=bits.bit_names,
        label_names=label_names,
        encoding=bits.to_json(),
    )


def split_rows(count: int, test_share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the training and the held-out rows, each in the file's order."""
    order = np.random.default_rng(seed).permutation(count)
    held_out = min(max(round(count * test_share), 1), count - 2)
    return np.sort(order[held_out:]), np.sort(order[:held_out])


def _check_length(rows: Table) -> None:
    if len(rows) < MIN_ROWS:
        raise rows.source.error(f"a run needs at least {MIN_ROWS} rows, and this has {len(rows)}.")
    if len(rows) < FEW_ROWS:
        rows.source.warn(f"with only {len(rows)} rows every figure is rough. Bring thousands if you can.")


def _read_labels(rows: Table, name: str) -> tuple[np.ndarray, list[str]]:
    labels, values = pd.factorize(rows.texts(name), sort=True)
    if len(values) > MAX_LABELS:
        raise rows.source.error(
            f"the label {listing([name])} has {len(values):,} values, over the limit of {MAX_LABELS}. "
            "Choose a column of decisions, or cut a score into bands first."
        )
    if len(values) == 1:
        rows.source.warn(f"every row has the label {listing(values)}, so there is nothing to explain.")
    elif 2 * len(values) > len(rows):
        rows.source.warn(f"the label {listing([name])} hardly repeats. Is it a column of decisions?")
    rows.warn_of_near_twins(name, list(values))
    return labels, list(values)


def _encoding(rows: Table, schema: Schema, columns: list[Column], values: dict[str, np.ndarray]) -> Encoding:
    """The columns that have bits, with a schema that knows only what those bits know."""
    useful = {column.name: column for column in columns if column.bit_names}
    constant = {column.name: Reading(column.name, "constant") for column in columns if not column.bit_names}
    readings = []
    for reading in schema.readings:
        if (column := useful.get(reading.name)) is not None:
            reading = replace(reading, may_be_missing=column.missing_bit)
            if not column.is_numeric:
                reading = knowing(reading, column.categories, pd.unique(values[column.name]))
        readings.append(constant.get(reading.name, reading))
    if not useful:
        left_out = [f"{listing([one.name])} ({one.kind})" for one in readings if one.kind in LEFT_OUT]
        raise rows.source.error(
            f"no column is left to learn from. Left out: {', '.join(left_out[:20]) or 'none'}."
        )
    note_left_out(rows, constant.values())
    return Encoding(list(useful.values()), schema.label, schema.identifiers, Schema.of(rows, readings))
