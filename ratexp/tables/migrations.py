"""The tables of formats 1 and 2, whose folders kept only bits, and kept those only once training was done."""

from __future__ import annotations

import copy
import json
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ratexp.contracts import Dataset, Samples
from ratexp.errors import InputError, RatexpWarning

if TYPE_CHECKING:
    from ratexp.tables.encoding import Column, Encoding

_MOST_DOUBTFUL_COLUMNS = 4


def manifest(stored: dict[str, Any], version: int) -> dict[str, Any]:
    """A run's manifest that was stored in format `version`. Before format 3, a table had only its bits."""
    data = stored["config"].get("data")
    if version > 2 or not isinstance(data, dict) or data.get("_target_") != "ratexp.data.table.table":
        return stored
    config = stored["config"] | {"data": {key: data[key] for key in data if key != "edition"}}
    newer = dict(stored.get("newer_defaults", {}))
    if data.get("thresholds") == 255 and stored["choices"].get("model") == "rules":
        newer["data.thresholds"] = 15
    return stored | {"config": config, "source_hash": "unknown", "newer_defaults": newer}


def current_encoding(stored: Mapping[str, Any] | None, folder: Path) -> Encoding | None:
    """An older run's encoding, with a schema that reads new rows as that run did. None if it had no table."""
    if stored is None or stored.keys() - {"schema"} != {"columns", "label", "identifiers"}:
        return None
    from ratexp.tables.encoding import Column, Encoding
    from ratexp.tables.source import markers_in_every_column

    if "schema" in stored:
        encoding = Encoding.from_json(stored)
        schema = encoding.schema
    else:  # format 1, where only the config has the decimal mark
        columns = [Column(**column) for column in stored["columns"]]
        encoding = Encoding(columns, stored["label"], stored["identifiers"])
        config = json.loads((folder / "manifest.json").read_bytes())["config"]
        decimal = config["data"].get("decimal")
        schema = replace(
            encoding.schema, readings=[replace(r, decimal=decimal) for r in encoding.schema.readings]
        )
    missing = markers_in_every_column(schema.missing, [reading.name for reading in schema.readings])
    return replace(encoding, schema=replace(schema, missing=missing))


def stored_label_names(folder: Path) -> list[str]:
    """The decisions of a run's data. A folder that came from MLflow has no data, and gives none."""
    if not (folder / "data.npz").exists():
        return []
    with np.load(folder / "data.npz") as file:
        return json.loads(file["description"].tobytes())["label_names"]


def with_table_values(
    description: dict[str, Any], train: Samples, test: Samples, folder: Path
) -> dict[str, Any]:
    """An older data.npz's description, with today's encoding and with `values` if its rows are a table's.

    The real values were not kept. Each stand-in has its cell's bits, and so meets every condition that cuts
    where the bits do, as all of that run's rules and those of a later analysis do.
    """
    if (encoding := current_encoding(description["encoding"], folder)) is None:
        return description
    from ratexp.tables.schema import UsualRange

    values = stand_ins(encoding.columns, train), stand_ins(encoding.columns, test)
    ranges = {}
    for column in encoding.columns:
        if column.thresholds:
            low, high, cells = column.thresholds[0], column.thresholds[-1], values[0][column.name]
            outside = np.sum((cells <= low) | (cells > high))
            ranges[column.name] = UsualRange(low, high, float((outside + 2) / len(cells)))
    readings = [replace(reading, usual=ranges.get(reading.name)) for reading in encoding.schema.readings]
    encoding = replace(encoding, schema=replace(encoding.schema, readings=readings))
    return description | {"encoding": encoding.to_json(), "values": values}


def rebuilt_table(load_table: Callable[..., Dataset], recorded: Any) -> Dataset | None:
    """The rows that an older run began with, for a folder that has only their `data_hash` and `names_hash`.

    Today's reader reads the table, with the run's `data` options bound, and the columns are cut as they were
    then. None means that no such cut has those hashes: the file has changed, or is now read differently.
    """
    from ratexp.tables import Encoding
    from ratexp.tables.source import markers_in_every_column

    options = getattr(load_table, "keywords", {})

    def load(**changes: Any) -> tuple[Dataset, Encoding]:
        with warnings.catch_warnings(action="ignore", category=RatexpWarning):  # the run has given them
            dataset = load_table(**changes)
        assert dataset.encoding is not None
        return dataset, Encoding.from_json(dataset.encoding)

    try:
        schema = load()[1].schema
        missing = markers_in_every_column(options.get("missing"), [each.name for each in schema.readings])
        # Format 1 took fewer columns for identifiers.
        doubtful = [each.name for each in schema.readings if each.kind == "identifier"][
            :_MOST_DOUBTFUL_COLUMNS
        ]
        for count in range(len(doubtful) + 1):
            for kept in combinations(doubtful, count):
                dataset, encoding = load(missing=missing, keep=[*options.get("keep", ()), *kept])
                for candidate in _earlier_cuts(dataset, encoding, options.get("thresholds", 15)):
                    if _has_hashes(candidate, recorded):
                        return candidate
    except InputError:  # today's reader refuses the file
        pass
    return None


def _has_hashes(table: Dataset, recorded: Any) -> bool:
    """Whether a table is the recorded one, by hashes that covered its bits and not its values."""
    bits = copy.copy(table)
    bits.train_values = bits.test_values = None
    return bits.digest() == recorded.data_hash and recorded.names_hash in (None, table.names_digest())


def _earlier_cuts(dataset: Dataset, encoding: Encoding, most: int) -> Iterator[Dataset]:
    """The data set with the thresholds of format 2, and then with those of format 1."""
    from ratexp.tables.encoding import amounts_of

    train, test = dataset.train_values, dataset.test_values
    assert train is not None and test is not None
    for version in (2, 1):
        columns = list(encoding.columns)
        for place, column in enumerate(columns):
            if column.is_numeric:
                thresholds = _earlier_thresholds(amounts_of(column, train[column.name]), most, version)
                columns[place] = replace(column, thresholds=thresholds)
        recut = replace(encoding, columns=columns)
        yield Dataset(
            recut.encode(train, np.arange(len(dataset.train_samples))),
            recut.encode(test, np.arange(len(dataset.test_samples))),
            dataset.train_labels,
            dataset.test_labels,
            feature_names=recut.bit_names,
            label_names=dataset.label_names,
            encoding=recut.to_json(),
            values=(train, test),
        )


def _earlier_thresholds(amounts: np.ndarray, most: int, version: int) -> list[float]:
    """A threshold in the gap above each plain quantile. Format 2 cut a lumpy column as we do today."""
    from ratexp.tables.encoding import find_thresholds, roundest

    distinct, counts = np.unique(amounts, return_counts=True)
    gaps = np.arange(len(distinct) - 1)
    if len(gaps) > most:
        if version == 2 and counts.max() > len(amounts) / (most + 1):
            return find_thresholds(amounts, most)
        ranks = np.floor((len(amounts) - 1) * np.linspace(0, 1, most + 2)[1:-1])
        gaps = np.unique(np.searchsorted(np.cumsum(counts)[:-2], ranks, side="right"))
    thresholds = []
    for low, high in zip(distinct[gaps], distinct[gaps + 1], strict=True):
        takes_first_whole_number = version == 1 and math.ceil(low) < high
        thresholds.append(float(math.ceil(low)) if takes_first_whole_number else roundest(low, high))
    return thresholds


def stand_ins(columns: Sequence[Column], samples: Samples) -> dict[str, np.ndarray]:
    """For each column, a value for each row that would give the bits that the row has."""
    ends = np.cumsum([len(column.bit_names) for column in columns])
    parts: list[list[np.ndarray]] = [[] for _ in columns]
    for bits in samples.chunks():
        for own_parts, column, own_bits in zip(
            parts, columns, np.split(bits, ends[:-1], axis=1), strict=True
        ):
            cuts = len(column.thresholds)
            thresholds_passed = own_bits[:, :cuts].sum(axis=1, dtype=int)
            named_bin = own_bits[:, cuts:] @ np.arange(
                cuts + 1, own_bits.shape[1] + 1
            )  # 0 if no such bit is set
            own_parts.append(_value_in_each_bin(column)[thresholds_passed + named_bin])
    return {column.name: np.concatenate(own) for column, own in zip(columns, parts, strict=True)}


def _value_in_each_bin(column: Column) -> np.ndarray:
    """A value for each step between thresholds, then each category or code, and last the missing cell."""
    if not column.is_numeric:
        return np.array(["\n", *column.categories, ""], dtype=object)  # no category holds a line break
    top = column.thresholds[-1] if column.thresholds else 0.0
    steps = np.array([*column.thresholds, top + max(abs(top), 1) * math.pi])  # pi, to be no special code
    steps = np.where(np.isin(steps, column.codes), np.nextafter(steps, -np.inf), steps)
    return np.array([*steps, *column.codes, np.nan])
