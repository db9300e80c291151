"""Data sets and layers as .npz files, which hold no pickles."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from ratexp.contracts import Dataset, Layer, Samples
from ratexp.files import atomic

_DESCRIBED_BY = ("feature_names", "label_names", "image_shape", "encoding")
_LAYER_ARRAYS = ("train", "test", "codes")


def write_dataset(path: Path, dataset: Dataset) -> None:
    description = {name: getattr(dataset, name) for name in _DESCRIBED_BY}
    arrays = {
        "train": dataset.train_samples.stored,
        "test": dataset.test_samples.stored,
        "train_labels": dataset.train_labels,
        "test_labels": dataset.test_labels,
        "width": dataset.width,
        "description": np.frombuffer(json.dumps(description).encode(), np.uint8),
    }
    _write(path, {name: array for name, array in arrays.items() if array is not None})


def read_dataset(path: Path) -> Dataset:
    with np.load(path) as file:
        train, test = (Samples(file[part], int(file["width"])) for part in ("train", "test"))
        description = json.loads(file["description"].tobytes())
        return Dataset(train, test, file.get("train_labels"), file.get("test_labels"), **description)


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
