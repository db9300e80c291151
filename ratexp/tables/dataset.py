"""`data=table`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt

from ratexp.contracts import Dataset
from ratexp.errors import InputError
from ratexp.tables import columns
from ratexp.tables.encoding import Column, Encoding
from ratexp.tables.formats import read_frame, read_table
from ratexp.tables.numbers import holds_numbers, read_numbers
from ratexp.tables.source import Mark, Source, Table
from ratexp.tables.text import listing

MIN_ROWS = 10
FEW_ROWS = 500
MAX_LABELS = 200
MAX_BITS = 20_000

_IDENTIFIER = "they identify rows"
_NOT_NUMBERS = "Correct such cells, or list the column in data.categories or data.ignore."


def table(
    path: str | Path | pd.DataFrame | None = None,
    label: str | int | None = None,
    *,
    ignore: Sequence[str | int] = (),
    categories: Sequence[str | int] = (),
    thresholds: Annotated[int, Field(ge=1, le=255)] = 15,
    max_categories: Annotated[int, Field(ge=1, le=1000)] = 50,
    test_share: Annotated[float, Field(gt=0, lt=1)] = 0.2,
    sheet: str | int | None = None,
    encoding: str = "utf-8-sig",
    decimal: Mark | None = None,
    seed: NonNegativeInt = 0,
) -> Dataset:
    """A file's rows as named bits, fitted on the training rows. conf/data/table.yaml has the options."""
    if path is None:
        raise InputError(
            "data=table needs a file. Add data.path=FILE, and data.label=COLUMN for its decisions."
        )
    file = None if isinstance(path, pd.DataFrame) else Path(path).expanduser()
    source = Source(file, None if sheet is None else str(sheet), encoding, decimal)
    named = [str(name) for name in (label, *ignore, *categories) if name is not None]
    rows = read_frame(path, source) if isinstance(path, pd.DataFrame) else read_table(source, named)
    label = None if label is None else rows.require(str(label))
    ignored, as_categories = ({rows.require(str(name)) for name in names} for names in (ignore, categories))
    if label is not None:
        rows = rows.drop_missing(label)
    _check_length(rows)
    train, test = split_rows(len(rows), test_share, seed)
    labels, label_names = (None, None) if label is None else _read_labels(rows, label)

    features = [name for name in rows.names if name != label and name not in ignored]
    values, left_out = _read_features(rows, features, as_categories)
    fitted = [
        columns.fit_numbers(name, column, train, thresholds)
        if column.dtype.kind == "f"
        else columns.fit_categories(rows, name, column, train, max_categories)
        for name, column in values.items()
    ]
    ignored_ids = [name for name in rows.names if name in ignored and columns.is_named_identifier(rows, name)]
    bits = Encoding(_useful(source, fitted, left_out), label, [*left_out[_IDENTIFIER], *ignored_ids])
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


def _read_features(
    rows: Table, names: list[str], as_categories: set[str]
) -> tuple[dict[str, np.ndarray], defaultdict[str, list[str]]]:
    """Each usable column's values, and the other columns under the reason for leaving them out."""
    values, left_out = {}, defaultdict(list)
    for name in names:
        if name in as_categories:
            values[name] = rows.texts(name).to_numpy(object)
        elif columns.is_named_identifier(rows, name):
            left_out[_IDENTIFIER].append(name)
        elif rows.cells[name].dtype.kind not in "iuf" and columns.holds_dates(rows, name):
            left_out["they hold dates; to use one, turn it into a number such as an age"].append(name)
        else:
            is_numeric = holds_numbers(rows, name, most_categories=0.9 * len(rows))
            column = (
                read_numbers(rows, name, _NOT_NUMBERS) if is_numeric else rows.texts(name).to_numpy(object)
            )
            if columns.identifies_rows(column):
                left_out[_IDENTIFIER].append(name)
            else:
                values[name] = column
    return values, left_out


def _useful(source: Source, fitted: list[Column], left_out: defaultdict[str, list[str]]) -> list[Column]:
    """The columns that have bits, with a notice of all the others."""
    for column in fitted:
        if not column.bit_names:
            left_out["they are constant in the training rows, or no value repeats"].append(column.name)
    notices = [f"left out these columns, as {why}: {listing(names)}." for why, names in left_out.items()]
    width = sum(len(column.bit_names) for column in fitted)
    if not width:
        raise source.error(
            " ".join(["no column is left to learn from.", *(f"It {text}" for text in notices)])
        )
    if width > MAX_BITS:
        raise source.error(
            f"the columns make {width:,} bits, over the limit of {MAX_BITS:,}. "
            "Lower data.thresholds or data.max_categories, or list columns in data.ignore."
        )
    for notice in notices:
        source.warn(notice)
    return [column for column in fitted if column.bit_names]
