"""`data=table`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt

from ratexp.contracts import Dataset, split_rows
from ratexp.errors import InputError
from ratexp.tables.encoding import Column, Encoding, amounts_of, uncut_columns, with_thresholds
from ratexp.tables.formats import read_table
from ratexp.tables.kinds import LEFT_OUT, MAX_CATEGORIES, Codes, infer_schema, note_left_out
from ratexp.tables.schema import Reading, Schema
from ratexp.tables.source import DateOrder, Mark, Markers, Source
from ratexp.tables.table import Table, read_frame
from ratexp.tables.text import MISSING, listing

MAX_BITS = 20_000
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
    dates: DateOrder | None = None,
) -> Dataset:
    """A table's rows as values, and as named bits that are fitted on the training rows.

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
        What marks a missing cell. By default ?, NA, N/A, #N/A, NaN and null do, but only among numbers.
    codes : sequence of float, or a mapping from column to such a sequence, optional
        Numbers that are no amounts, such as -7 for "never". Each gets a bit of its own.
    keep : sequence of str
        Columns to use though they seem to identify people or rows.
    dates : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year, where the cells do not show it.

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
    source = Source(file, sheet, encoding, decimal, header=header, missing=missing, dates=dates)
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
    train_values = {name: cells[train] for name, cells in values.items()}
    test_values = {name: cells[test] for name, cells in values.items()}
    columns = _fit_within_limit(rows, schema, train_values, thresholds, max_categories)
    _note_rare_categories(rows, columns, train_values)
    bits = _encoding(rows, schema, columns)
    return Dataset(
        bits.encode(values, train),
        bits.encode(values, test),
        None if labels is None else labels[train],
        None if labels is None else labels[test],
        feature_names=bits.bit_names,
        label_names=label_names,
        encoding=bits.to_json(),
        values=(train_values, test_values),
    )


def _check_length(rows: Table) -> None:
    """Refuse a table that is too short to split, and warn of one that is too short to trust."""
    if len(rows) < MIN_ROWS:
        raise rows.source.error(f"a run needs at least {MIN_ROWS} rows, and this has {len(rows)}.")
    if len(rows) < FEW_ROWS:
        rows.source.warn(f"with only {len(rows)} rows every figure is rough. Bring thousands if you can.")


def _read_labels(rows: Table, name: str) -> tuple[np.ndarray, list[str]]:
    """Each row's label as a number, and the labels' names in sorted order."""
    cells = rows.merged_categories(name)
    places, values = pd.factorize(np.array(cells.texts, dtype=object), sort=True)
    if len(values) > MAX_LABELS:
        raise rows.source.error(
            f"the label {listing([name])} has {len(values):,} values, over the limit of {MAX_LABELS}. "
            "Choose a column of decisions, or cut a score into bands first."
        )
    if len(values) == 1:
        rows.source.warn(f"every row has the label {listing(values)}, so there is nothing to explain.")
    elif 2 * len(values) > len(rows):
        rows.source.warn(f"the label {listing([name])} hardly repeats. Is it a column of decisions?")
    if like_gaps := [value for value in values if value.lower() in MISSING]:
        rows.note(
            name,
            f"{listing(like_gaps)} counts as a decision. If it marks a gap, list it in data.missing.",
        )
    return places[cells.places], list(values)


def _fit_within_limit(
    rows: Table, schema: Schema, values: dict[str, np.ndarray], thresholds: int, max_categories: int
) -> list[Column]:
    """Each feature's bits. Where they would pass MAX_BITS, columns of numbers get fewer thresholds."""
    uncut = uncut_columns(schema.features, values, max_categories)
    room = MAX_BITS - sum(len(column.bit_names) for column in uncut)
    numeric = [column for column in uncut if column.is_numeric]
    most = thresholds
    if thresholds * len(numeric) > room:
        gaps = np.array([max(len(pd.unique(amounts_of(c, values[c.name]))) - 1, 0) for c in numeric])
        most = next((n for n in range(thresholds, 0, -1) if np.minimum(gaps, n).sum() <= room), thresholds)
    if most < thresholds:
        rows.source.warn(
            f"each column gets at most {most} thresholds, not {thresholds}, to keep within {MAX_BITS:,} bits."
        )
    columns = [with_thresholds(column, values[column.name], most) for column in uncut]
    if (width := sum(len(column.bit_names) for column in columns)) > MAX_BITS:
        raise rows.source.error(
            f"the columns make {width:,} bits, over the limit of {MAX_BITS:,}. "
            "Lower data.thresholds or data.max_categories, or list columns in data.ignore."
        )
    return columns


def _note_rare_categories(rows: Table, columns: list[Column], values: dict[str, np.ndarray]) -> None:
    """Tell of each column in which only some of the training rows' categories have a bit."""
    for column in columns:
        if not column.categories:
            continue
        counts = pd.Series(values[column.name], dtype=object).value_counts().drop("", errors="ignore")
        rare = counts.drop(list(column.categories))
        if len(rare):
            rows.note(
                column.name,
                f"{listing([column.name])} has {len(counts):,} values, and the {len(column.categories)} "
                f"commonest get a bit. The rest, in {rare.sum():,} training rows, count as none of those.",
            )


def _encoding(rows: Table, schema: Schema, columns: list[Column]) -> Encoding:
    """The columns that have bits, with a schema that leaves out the others."""
    useful = {column.name: column for column in columns if column.bit_names}
    constant = {column.name: Reading(column.name, "constant") for column in columns if not column.bit_names}
    readings = []
    for reading in schema.readings:
        if (column := useful.get(reading.name)) is not None:
            reading = replace(reading, may_be_missing=column.missing_bit)
        readings.append(constant.get(reading.name, reading))
    if not useful:
        left_out = [f"{listing([one.name])} ({one.kind})" for one in readings if one.kind in LEFT_OUT]
        raise rows.source.error(
            f"no column is left to learn from. Left out: {', '.join(left_out[:20]) or 'none'}."
        )
    note_left_out(rows, constant.values())
    return Encoding(list(useful.values()), schema.label, schema.identifiers, Schema.of(rows, readings))
