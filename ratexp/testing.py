"""Contract checks for plugins. Each raises AssertionError with what to change."""

from __future__ import annotations

import pickletools
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ratexp.contracts import Dataset, Layer, Model, Report, Run, encode_layers
from ratexp.plots.style import paper_style
from ratexp.store.arrays import read_dataset, write_dataset
from ratexp.store.results import read_result, write_result

__all__ = ["check_analysis", "check_data", "check_model", "example_dataset", "example_run"]


def check_data(load: Callable[..., Dataset], **options: Any) -> None:
    """It gives a Dataset, the same one each time, that a run folder can store."""
    dataset = load(**options)
    _require(isinstance(dataset, Dataset), f"Return a ratexp.Dataset, not {type(dataset).__name__}.")
    _require(
        load(**options).digest() == dataset.digest(), "Two calls gave different data. Seed the randomness."
    )
    with tempfile.TemporaryDirectory() as folder:
        write_dataset(Path(folder, "data.npz"), dataset)
        _require(
            read_dataset(Path(folder, "data.npz")).digest() == dataset.digest(), "Storing changed the data."
        )


def check_model(make: Callable[..., Model], **options: Any) -> None:
    """One seed gives one model, which never sees the test labels and survives saving without a pickle."""
    _require(isinstance(make(**options), Model), "A model needs the methods fit, encode, save and load.")
    dataset = example_dataset()
    run = Run.fit(lambda: make(**options), dataset)
    _require_same(
        run.layers, encode_layers(run.model, dataset), "Encoding the same rows twice gave other states."
    )
    again = encode_layers(run.train_again(dataset), dataset)
    _require_same(run.layers, again, "One seed gave two models. Draw random numbers from training.seed.")

    assert dataset.test_labels is not None
    relabelled = Dataset(
        dataset.train,
        dataset.test,
        dataset.train_labels,
        dataset.test_labels[::-1],
        feature_names=dataset.feature_names,
    )
    leaked = encode_layers(run.train_again(relabelled), dataset)
    _require_same(
        run.layers, leaked, "Changing the test labels changed the states. Fit on the training rows only."
    )

    with tempfile.TemporaryDirectory() as name:
        run.model.save(Path(name))
        for file in Path(name).rglob("*"):
            _require(
                not _holds_pickle(file), f"{file.name} holds a pickle, which runs code. Save arrays or JSON."
            )
        restored = make(**options)
        restored.load(Path(name))
        _require_same(
            run.layers, encode_layers(restored, dataset), "The loaded model differs from the saved one."
        )


def check_analysis(analyse: Callable[..., Report], **options: Any) -> None:
    """It gives a storable Report, the same numbers each time, and copes with one unlabelled layer."""
    run = example_run()
    bare = Run.fit(lambda: _small_dbn([3]), Dataset(run.dataset.train, run.dataset.test))
    results = []
    for each in (run, run, bare):
        with paper_style(), tempfile.TemporaryDirectory() as folder:
            report = analyse(each, **options)
            _require(isinstance(report, Report), f"Return a ratexp.Report, not {type(report).__name__}.")
            for name, table in report.tables.items():
                _require(isinstance(table, pd.DataFrame), f"The table {name} must be a pandas DataFrame.")
            write_result(Path(folder), "checked", report, {})
            results.append(read_result(Path(folder), "checked"))
    first, second, _ = results
    same_tables = all(table.equals(second.tables.get(name)) for name, table in first.tables.items())
    same_metrics = pd.Series(first.metrics, dtype=float).equals(pd.Series(second.metrics, dtype=float))
    _require(
        same_tables and same_metrics, "Two calls gave different numbers. Draw random numbers from run.seed."
    )


def example_dataset() -> Dataset:
    """Noisy copies of six patterns of 24 named bits, with three labels."""
    rng = np.random.default_rng(0)
    pattern = rng.integers(6, size=1500)
    rows = (rng.random((6, 24)) < 0.5)[pattern] ^ (rng.random((1500, 24)) < 0.15)
    names = [f"bit {number}" for number in range(24)]
    return Dataset(rows[:1200], rows[1200:], pattern[:1200] % 3, pattern[1200:] % 3, feature_names=names)


def example_run() -> Run:
    """A small DBN trained on `example_dataset`, for an analysis's own tests."""
    return Run.fit(lambda: _small_dbn([12, 8, 4]), example_dataset())


def _small_dbn(widths: list[int]) -> Model:
    from ratexp.models.dbn import DBN

    return DBN(widths, epochs=5, batch_size=20)


def _holds_pickle(file: Path) -> bool:
    """Alone, as an array of objects, or inside an archive such as torch.save writes."""
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            return any(_is_pickle(archive.read(name)) for name in archive.namelist())
    return file.is_file() and _is_pickle(file.read_bytes())


def _is_pickle(content: bytes) -> bool:
    if content.startswith(b"\x93NUMPY"):
        return b"'|O'" in content[:4096].partition(b"\n")[0]
    try:
        return next(pickletools.genops(content))[0].name == "PROTO"
    except ValueError:
        return False


def _require_same(expected: Sequence[Layer], actual: Sequence[Layer], message: str) -> None:
    def states(layers: Sequence[Layer]) -> list[bytes]:
        return [array.tobytes() for layer in layers for array in (layer.train, layer.test, layer.codes)]

    _require(states(expected) == states(actual), message)


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise AssertionError(message)
