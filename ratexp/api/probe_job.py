"""The job behind `ratexp.probe`: a Run that has a module's states and the labels, and no inputs or model."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from ratexp.analyses.probe import measured_at
from ratexp.config.spec import Analysis
from ratexp.contracts import Dataset, Run, Samples
from ratexp.errors import InputError, MissingModel, RatexpWarning
from ratexp.jobs.analyze import analyze_in_memory
from ratexp.notices import collected_warnings
from ratexp.probing.batches import Source, as_labels
from ratexp.probing.components import tried_components
from ratexp.probing.reading import Reading, read
from ratexp.probing.taps import Taps

Part = tuple[Any, Any]
"""Inputs and their labels, as the user gave them."""


def probe_module(
    module: Any,
    train: Part,
    test: Part,
    analyses: Mapping[str, Analysis],
    layers: Sequence[str],
    components: int | None,
    batch_size: int,
    seed: int,
) -> Run:
    """Read the module and run the analyses, among which `probe` describes the reading."""
    taps, inputs = Taps(module, layers), Source(train[0], batch_size, "inputs")
    test_inputs = None if test[0] is None else Source(test[0], batch_size, "test_inputs")
    labels = _given_labels(inputs, train[1], test_inputs, test[1])
    with collected_warnings() as warned:
        reading = read(taps, inputs, test_inputs, components, seed)
        states = reading.layers(components)
        for name, layer in zip(layers, states, strict=True):
            if len(layer.counts) == 1:
                _warn_of_one_state(name)
    tried = tried_components(components) if components else []
    record = {
        "submodules": list(layers),
        "units": taps.widths,
        "components": components,
        "fitted_on": reading.fitted_on,
        "by_components": [row for k in tried for row in measured_at(k, reading.layers(k))],
    }
    kind = type(module).__name__
    run = Run(
        states,
        seed,
        _dataset_maker(reading, labels),
        _no_model,
        _no_model,
        {
            "seed": seed,
            "data": {"given": "inputs"},
            "model": {"given": kind, "layers": list(layers), "components": components},
        },
        name=f"probe of {kind}",
        choices={"data": "inputs", "model": kind},
        warnings=list(warned),
    )
    describe = analyses["probe"]
    with_record = replace(describe, run=lambda run: describe.run(run.with_tables({}, {"probe": record})))
    return analyze_in_memory(run, {**analyses, "probe": with_record})


def _given_labels(
    inputs: Source, labels: Any, test_inputs: Source | None, test_labels: Any
) -> list[np.ndarray]:
    """The labels that were given apart from the batches, checked as far as is possible beforehand."""
    if (test_labels is not None) != (labels is not None and test_inputs is not None):
        raise InputError(
            "With test_inputs, give both labels and test_labels or neither. Without, only labels."
        )
    given = []
    for source, values in ((inputs, labels), (test_inputs, test_labels)):
        if source is None or (array := as_labels(values)) is None:
            continue
        if source.is_shuffled:
            raise InputError(
                f"The DataLoader in {source.name} changes the order of its rows, so separate labels cannot "
                "be matched to them. Let it yield (inputs, labels), or make it with shuffle=False."
            )
        _check_labels(array, source.rows)
        given.append(array)
    return given


def _check_labels(labels: np.ndarray, rows: int | None) -> None:
    if labels.ndim != 1 or rows not in (None, len(labels)):
        expected = "row" if rows is None else f"of the {rows:,} rows"
        raise InputError(f"Give one label for each {expected}, not an array of shape {labels.shape}.")


def _dataset_maker(reading: Reading, given: list[np.ndarray]) -> partial[Dataset]:
    """A data set of rows with no features, since inputs of any size and scale cannot be kept."""
    parts = (~reading.held_out, reading.held_out)
    sizes = [int(part.sum()) for part in parts]
    for array, rows in zip(given, sizes if len(given) == 2 else [sum(sizes)], strict=False):
        _check_labels(array, rows)
    labels = np.concatenate(given) if given else reading.targets
    train, test = (Samples(np.zeros((rows, 0), np.uint8), 0) for rows in sizes)
    train_labels, test_labels = (None if labels is None else labels[part] for part in parts)
    make = partial(Dataset, train, test, train_labels, test_labels)
    make()  # refuses missing labels now
    return make


def _no_model(*arguments: Any, **options: Any) -> NoReturn:
    raise MissingModel("A probed run keeps its module's states, and not the module.")


def _warn_of_one_state(name: str) -> None:
    warnings.warn(
        f"Every training row has the same state in the layer {name!r}. If its output is always positive, "
        "as a sigmoid's is, name the layer before it.",
        RatexpWarning,
        stacklevel=2,
    )
