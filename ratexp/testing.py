"""Contract checks for plugins. Each raises AssertionError with what to change."""

from __future__ import annotations

import copy
import re
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ratexp.contracts import Dataset, Layer, Model, Report, Run, Training, encode_layers
from ratexp.contracts.numbers import Numbers
from ratexp.contracts.result import CORE, HEADLINE, Result
from ratexp.errors import RatexpError, RatexpWarning
from ratexp.framework.api.runs import analyze
from ratexp.framework.comparing.gathering import jobs_of
from ratexp.framework.comparing.summary import summarize
from ratexp.framework.core import layer_table
from ratexp.framework.figures.style import paper_style
from ratexp.framework.pages.glossary import usable_glossary
from ratexp.framework.plugins.components import import_everything
from ratexp.framework.plugins.declarations import traits_of
from ratexp.framework.plugins.discovery import (
    Plugin,
    forget_plugins,
    known_plugins,
    misdeclared,
    offered_targets,
    options_of,
    targets_in,
)
from ratexp.framework.plugins.presenting import presented
from ratexp.framework.store.arrays import read_dataset, write_dataset
from ratexp.framework.store.results import read_result, write_result
from ratexp.models.dbn import DBN

__all__ = ["check_analysis", "check_data", "check_model", "check_plugin", "example_dataset", "example_run"]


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
        core = Result.of(CORE, Report(tables={CORE: layer_table(run)}), {})
        target = next((name for name in offered_targets("analysis") if _is_target(name, analyse)), None)
        results, _ = presented([core, replace(first, options={"_target_": target})])
        given = Numbers.of([results]).of_result("checked")
        undeclared = {name for name in given if not name.startswith(HEADLINE)} - {*declared}
        undeclared = {name for name in undeclared if name.partition("_")[2] not in declared}
        _require(not undeclared, f"Add these to the analysis's @gives: {', '.join(sorted(undeclared))}.")
    same_tables = all(table.equals(second.tables.get(name)) for name, table in first.tables.items())
    same_metrics = pd.Series(first.metrics, dtype=float).equals(pd.Series(second.metrics, dtype=float))
    _require(
        same_tables and same_metrics, "Two calls gave different numbers. Draw random numbers from run.seed."
    )


def check_plugin(name: str) -> None:
    """Check all that a plugin declares in its plugin.yaml and its glossary.yaml.

    Every function that it names is imported. Each of its analyses is run with its default options on a small
    sweep, to try its `conclude` and its `summary`, and to see that the columns that it names exist.

    Parameters
    ----------
    name : str
        The plugin's package, which must be installed or lie in ``plugins/``.

    Raises
    ------
    AssertionError
        With the file and the key to change.

    Examples
    --------
    >>> check_plugin("ratexp_prototypes")
    """
    forget_plugins()
    plugin = next((each for each in known_plugins() if each.name == name), None)
    assert plugin and plugin.folder, (
        f"There is no plugin {name} here. Install it, or work in the folder above plugins/."
    )
    _require(not plugin.problem, f"{name} cannot be used: {plugin.problem}.")
    try:
        import_everything(plugin)
        for problem in usable_glossary([plugin])[1]:
            raise RatexpError(problem)
        for option, file in options_of(plugin, ["analysis"]).items():
            _check_traits(plugin, option.removeprefix("analysis="), targets_in(file))
    except RatexpError as error:
        raise AssertionError(str(error)) from error


def _check_traits(plugin: Plugin, option: str, targets: Sequence[str]) -> None:
    """Analyse two settings of two seeds with an option, and raise if its traits name what is not there."""
    runs = []
    for widths, seed in product([(12, 8, 4), (12, 6)], range(2)):
        run = copy.deepcopy(_small_run(widths, labelled=True, seed=seed))
        runs.append(analyze(replace(run, config={"model": {"widths": list(widths)}}), option))
    summary = summarize(jobs_of(runs, Path.cwd()))
    for problem in summary.problems:
        raise RatexpError(problem)
    overviews = [result.shown.overview for result in runs[0].results if result.shown.overview is not None]
    columns = {name for table in (*summary.result.tables.values(), *overviews) for name in table}
    for target in targets:
        traits, tables = traits_of(target), runs[0].tables
        unknown = {
            "leading": set(traits.leading or ()) - columns,
            "compared": set(traits.compared or ()) - columns,
            "headlines": set(traits.headlines) - runs[0].metrics.keys(),
            "row_keys": {
                key
                for name, keys in traits.row_keys.items()
                for key in keys
                if key not in tables.get(name, ())
            },
        }
        for trait, names in unknown.items():
            if names:
                raise misdeclared(
                    plugin, f"components: {target}: {trait}", f"the analysis gives no {min(names)}"
                )


def _is_target(name: str, analyse: Callable[..., Report]) -> bool:
    """Whether a config's `_target_` names this analysis. No other plugin is imported to find that out."""
    function = getattr(analyse, "func", analyse)
    module, _, attribute = name.rpartition(".")
    return getattr(sys.modules.get(module), attribute, None) is function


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
def _small_run(widths: tuple[int, ...], labelled: bool, seed: int = 0) -> Run:
    data = example_dataset()
    with warnings.catch_warnings(action="ignore", category=RatexpWarning):  # it is meant to be small
        network = partial(DBN, widths, epochs=5, batch_size=20)
        return Run.fit(network, data if labelled else Dataset(data.train, data.test), seed)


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
