"""Data sets and layers as .npz files, which hold no pickles."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
import pandas as pd

from ratexp.contracts import Dataset, Layer, Samples
from ratexp.contracts.dataset import Values
from ratexp.framework.files import atomic
from ratexp.framework.store.migrations import migrated_data

_DESCRIBED_BY = ("feature_names", "label_names", "image_shape", "encoding", "inputs")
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


def read_dataset(path: Path, rows: tuple[Samples, Samples] | None = None) -> Dataset:
    """Read what `write_dataset` wrote, in this release or an earlier one.

    `rows` are its training and test rows, if they are in memory already.
    """
    with np.load(path) as file:
        train, test = rows or (Samples(file[part], int(file["width"])) for part in ("train", "test"))
        description = json.loads(file["description"].tobytes())
        if "values" in description:
            description["values"] = _read_values(file, description["values"], len(train))
        else:
            description = migrated_data(description, train, test, path.parent)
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
    """Write each layer's states. A neighbour's, with 7 components, follow as `k7_train_1` and so on."""
    arrays = _arrays_of(layers, "")
    for k in layers[0].neighbours:
        arrays |= _arrays_of([layer.neighbours[k] for layer in layers], f"k{k}_")
    if any(layer.name for layer in layers):
        arrays |= {"names": [layer.name for layer in layers], "neighbours": list(layers[0].neighbours)}
    _write(path, arrays)


def _arrays_of(layers: Sequence[Layer], prefix: str) -> dict[str, Any]:
    arrays = {f"{name}_{layer.number}": getattr(layer, name) for layer in layers for name in _LAYER_ARRAYS}
    arrays["widths"] = [layer.width for layer in layers]
    return {prefix + name: array for name, array in arrays.items()}


def read_layers(path: Path) -> tuple[Layer, ...]:
    with np.load(path) as file:

        def layer(number: int, prefix: str = "") -> Layer:
            width = int(file[f"{prefix}widths"][number - 1])
            train, test, codes = (file[f"{prefix}{name}_{number}"] for name in _LAYER_ARRAYS)
            name = str(file["names"][number - 1]) if "names" in file else ""
            sizes = () if prefix else file.get("neighbours", ())
            return Layer(
                number, width, train, test, codes, name, {int(k): layer(number, f"k{k}_") for k in sizes}
            )

        return tuple(layer(number + 1) for number in range(len(file["widths"])))


def read_layer_kinds(path: Path) -> list[str]:
    """For each layer "units" if its states are bits, and else "codes". Only the arrays' headers are read."""
    kinds = []
    with ZipFile(path) as archive:
        for name in (each for each in archive.namelist() if each.startswith("codes_")):
            with archive.open(name) as member:
                np.lib.format.read_magic(member)
                shape, _, _ = np.lib.format.read_array_header_1_0(member)
            kinds.append("units" if len(shape) == 2 else "codes")
    return kinds


def layers_digest(layers: Sequence[Layer]) -> str:
    """SHA-256 of each row's state in each layer, and of the model's own name for each state."""
    digest = hashlib.sha256()
    for layer in layers:
        for name in _LAYER_ARRAYS:
            digest.update(np.ascontiguousarray(getattr(layer, name)).data)
    return digest.hexdigest()


def _write(path: Path, arrays: dict[str, Any]) -> None:
    """As np.savez_compressed, which has no option for the level. The lowest is several times as fast.

    The states' packed bits stay as they are. On MNIST they would shrink by a third, in most of the time.
    """
    with atomic(path) as partial, ZipFile(partial, "w", compresslevel=1) as archive:
        for name, array in arrays.items():
            archive.compression = ZIP_STORED if "codes_" in name else ZIP_DEFLATED
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
