"""Contract checks for plugins. Each raises AssertionError with what to change."""

from __future__ import annotations

import copy
import re
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ratexp.contracts import Dataset, Layer, Model, Report, Run, Training, encode_layers
from ratexp.contracts.result import CORE_NUMBERS, Result, by_layer
from ratexp.errors import RatexpWarning
from ratexp.framework.figures.style import paper_style
from ratexp.framework.store.arrays import read_dataset, write_dataset
from ratexp.framework.store.results import read_result, write_result
from ratexp.models.dbn import DBN

__all__ = ["check_analysis", "check_data", "check_model", "example_dataset", "example_run"]


def check_data(load: Callable[..., Dataset], **options: Any) -> None:
    """Check that a data component gives a Dataset, the same one each time, that a run folder can store.

    Parameters
    ----------
    load : callable
        The component's `_target_`.
    **options
        Passed to it.

    Raises
    ------
    AssertionError
        With what to change.

    Examples
    --------
    >>> check_data(example_dataset)
    """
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
    """Check that one seed gives one model, which ignores the test labels and is saved with no pickle.

    Parameters
    ----------
    make : callable
        The component's `_target_`.
    **options
        Passed to it.

    Raises
    ------
    AssertionError
        With what to change.

    Examples
    --------
    >>> from ratexp_tree import Tree
    >>> check_model(Tree, leaves=[8, 2])
    """
    _require(isinstance(make(**options), Model), "A model needs the methods fit, encode, save and load.")
    dataset = example_dataset()
    model, training = make(**options), Training(threads=1)  # on so few rows, more threads would only wait
    model.fit(dataset, training)
    run = Run.of(partial(make, **options), dataset, model, training)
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
    """Check that an analysis gives a storable Report, the same each time, also for one unlabelled layer.

    Parameters
    ----------
    analyse : callable
        The component's `_target_`.
    **options
        Passed to it, after the run.

    Raises
    ------
    AssertionError
        With what to change.

    Examples
    --------
    >>> check_analysis(lambda run: ratexp.Report({"depth": len(run.layers)}))
    """
    run = example_run()
    bare = copy.deepcopy(_small_run((3,), labelled=False))
    results = []
    for each in (run, run, bare):
        with paper_style(), tempfile.TemporaryDirectory() as folder:
            report = analyse(each, **options)
            _require(isinstance(report, Report), f"Return a ratexp.Report, not {type(report).__name__}.")
            for name, table in report.tables.items():
                _require(isinstance(table, pd.DataFrame), f"The table {name} must be a pandas DataFrame.")
            write_result(Path(folder), Result.of("checked", report, {}), report.plots)
            results.append(read_result(Path(folder), "checked"))
    first, second, _ = results
    if (declared := getattr(getattr(analyse, "func", analyse), "given_names", None)) is not None:
        layers = pd.DataFrame({"layer": [layer.number for layer in run.layers]})
        numbers = by_layer({"layers": layers, **first.tables}).select_dtypes("number")
        undeclared = {*numbers, *first.metrics} - {*declared, *CORE_NUMBERS}
        _require(not undeclared, f"Add these to the analysis's @gives: {', '.join(sorted(undeclared))}.")
    same_tables = all(table.equals(second.tables.get(name)) for name, table in first.tables.items())
    same_metrics = pd.Series(first.metrics, dtype=float).equals(pd.Series(second.metrics, dtype=float))
    _require(
        same_tables and same_metrics, "Two calls gave different numbers. Draw random numbers from run.seed."
    )


def example_dataset() -> Dataset:
    """Make noisy copies of six patterns of 24 named bits, with three labels.

    Returns
    -------
    Dataset
        The same rows each time.

    Examples
    --------
    >>> example_dataset().train.shape
    (1200, 24)
    """
    rng = np.random.default_rng(0)
    pattern = rng.integers(6, size=1500)
    rows = (rng.random((6, 24)) < 0.5)[pattern] ^ (rng.random((1500, 24)) < 0.15)
    names = [f"bit {number}" for number in range(24)]
    return Dataset(rows[:1200], rows[1200:], pattern[:1200] % 3, pattern[1200:] % 3, feature_names=names)


def example_run() -> Run:
    """Train a small DBN on `example_dataset`, for an analysis's own tests. Later calls reuse the training.

    Returns
    -------
    Run
        With layers, and no tables yet.

    Examples
    --------
    >>> example_run()
    <Run: a run; widths 12-8-4; tables none>
    """
    return copy.deepcopy(_small_run((12, 8, 4), labelled=True))


@cache
def _small_run(widths: tuple[int, ...], labelled: bool) -> Run:
    data = example_dataset()
    with warnings.catch_warnings(action="ignore", category=RatexpWarning):  # it is meant to be small
        network = partial(DBN, widths, epochs=5, batch_size=20)
        return Run.fit(network, data if labelled else Dataset(data.train, data.test))


def _holds_pickle(file: Path) -> bool:
    """Whether a file is a pickle, an array of objects, or an archive with either, as torch.save writes."""
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            return any(_is_pickle(archive.read(name)) for name in archive.namelist())
    return file.is_file() and _is_pickle(file.read_bytes())


def _is_pickle(content: bytes) -> bool:
    """Whether these bytes are a NumPy array of objects, or begin as pickle and joblib write by default."""
    if content.startswith(b"\x93NUMPY"):
        return b"'|O'" in content[:4096].partition(b"\n")[0]
    return re.match(rb"\x80[\x02-\x05][^\x00]", content) is not None  # a protocol, then an instruction


def _require_same(expected: Sequence[Layer], actual: Sequence[Layer], message: str) -> None:
    def states(layers: Sequence[Layer]) -> list[bytes]:
        return [array.tobytes() for layer in layers for array in (layer.train, layer.test, layer.codes)]

    _require(states(expected) == states(actual), message)


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise AssertionError(message)
