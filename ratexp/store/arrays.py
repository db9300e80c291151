"""Data sets and layers as .npz files, which hold no pickles."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd

from ratexp.contracts import Dataset, Layer, Samples
from ratexp.contracts.dataset import Values
from ratexp.files import atomic
from ratexp.store.migrations.tables import with_table_values

_DESCRIBED_BY = ("feature_names", "label_names", "image_shape", "encoding")
_LAYER_ARRAYS = ("train", "test", "codes")


def write_dataset(path: Path, dataset: Dataset) -> None:
    """Write the rows, labels and names. A table's values follow as `values_0`, `values_1` and so on."""
    description = {name: getattr(dataset, name) for name in _DESCRIBED_BY}
    arrays = {
        "train": dataset.train_samples.stored,
        "test": dataset.test_samples.stored,
        "train_labels": dataset.train_labels,
        "test_labels": dataset.test_labels,
        "width": dataset.width,
    }
    # For each column of values, its different texts, or None for numbers. Texts are stored by their places.
    texts: dict[str, list[str] | None] = {}
    if dataset.train_values is not None and dataset.test_values is not None:
        for number, name in enumerate(dataset.train_values):
            cells = np.concatenate([dataset.train_values[name], dataset.test_values[name]])
            texts[name] = None
            if cells.dtype.kind != "f":
                places, different = pd.factorize(cells)
                cells, texts[name] = places.astype(np.int32), different.tolist()
            arrays[f"values_{number}"] = cells
    arrays["description"] = np.frombuffer(json.dumps(description | {"values": texts}).encode(), np.uint8)
    _write(path, {name: array for name, array in arrays.items() if array is not None})


def read_dataset(path: Path) -> Dataset:
    """Read what `write_dataset` wrote, in this release or an earlier one."""
    with np.load(path) as file:
        train, test = (Samples(file[part], int(file["width"])) for part in ("train", "test"))
        description = json.loads(file["description"].tobytes())
        if "values" in description:
            description["values"] = _read_values(file, description["values"], len(train))
        else:
            description = with_table_values(description, train, test, path.parent)
        return Dataset(train, test, file.get("train_labels"), file.get("test_labels"), **description)


def _read_values(
    file: Mapping[str, np.ndarray], texts: Mapping[str, list[str] | None], train_rows: int
) -> tuple[Values, Values] | None:
    """A table's values in the training and in the test rows, or None for data that are no table."""
    train, test = {}, {}
    for number, (name, different) in enumerate(texts.items()):
        cells = file[f"values_{number}"]
        if different is not None:
            cells = np.array(different, dtype=object)[cells]
        train[name], test[name] = cells[:train_rows], cells[train_rows:]
    return (train, test) if texts else None


def write_layers(path: Path, layers: Sequence[Layer]) -> None:
    arrays = {f"{name}_{layer.number}": getattr(layer, name) for layer in layers for name in _LAYER_ARRAYS}
    _write(path, arrays | {"widths": [layer.width for layer in layers]})


def read_layers(path: Path) -> tuple[Layer, ...]:
    with np.load(path) as file:
        return tuple(
            Layer(number, int(width), *(file[f"{name}_{number}"] for name in _LAYER_ARRAYS))
            for number, width in enumerate(file["widths"], start=1)
        )


def _write(path: Path, arrays: dict[str, Any]) -> None:
    """As np.savez_compressed, which has no option for the level. The lowest is several times as fast."""
    with atomic(path) as partial, ZipFile(partial, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
