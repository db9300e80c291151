"""From a module and its inputs to a Run, which has the states and the labels, and no inputs or model."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from ratexp.contracts import Dataset, Run, Samples
from ratexp.contracts.alignment import in_row_order
from ratexp.errors import InputError, MissingModel, RatexpWarning
from ratexp.notices import collected_warnings
from ratexp.probing.batches import GivenRows, as_labels
from ratexp.probing.description import record_of
from ratexp.probing.reading import ProbedRows, read
from ratexp.probing.taps import Taps


def probed_run(
    module: Any,
    inputs: Any,
    labels: Any,
    test_inputs: Any,
    test_labels: Any,
    *,
    layers: Sequence[str],
    components: int | None,
    batch_size: int,
    seed: int,
) -> tuple[Run, dict[str, Any]]:
    """Read a module, given the arguments of `ratexp.probe`.

    Returns the run, with no analyses yet, and the record that `describe_probe` reads.
    """
    taps = Taps(module, layers)
    train = GivenRows(inputs, batch_size, "inputs")
    test = None if test_inputs is None else GivenRows(test_inputs, batch_size, "test_inputs")
    labels = in_row_order(labels, inputs, "labels")
    test_labels = in_row_order(test_labels, test_inputs, "test_labels")
    given_labels = _given_labels(train, labels, test, test_labels)
    with collected_warnings() as warned:
        probed = read(taps, train, test, components, seed)
        states = probed.layers(components)
        for name, layer in zip(layers, states, strict=True):
            if len(layer.counts) == 1:
                _warn_of_one_state(name)
    kind = type(module).__name__
    run = Run(
        states,
        seed,
        load_dataset=_dataset_maker(probed, given_labels),
        load_model=_no_model,
        train_again=_no_model,
        config={
            "seed": seed,
            "data": {"given": "inputs"},
            "model": {"given": kind, "layers": list(layers), "components": components},
        },
        name=f"probe of {kind}",
        choices={"data": "inputs", "model": kind},
        warnings=list(warned),
    )
    return run, record_of(probed, layers, components)


def _given_labels(
    inputs: GivenRows, labels: Any, test_inputs: GivenRows | None, test_labels: Any
) -> list[np.ndarray]:
    """The labels that were given apart from the batches, checked as far as is possible before reading.

    The list is empty, or has one array for `inputs`, or also a second for `test_inputs`.
    """
    needs_test_labels = labels is not None and test_inputs is not None
    if needs_test_labels != (test_labels is not None):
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
    """Refuse anything but a flat array of `rows` labels. With None, any number of them will do."""
    if labels.ndim != 1 or rows not in (None, len(labels)):
        expected = "row" if rows is None else f"of the {rows:,} rows"
        raise InputError(f"Give one label for each {expected}, not an array of shape {labels.shape}.")


def _dataset_maker(probed: ProbedRows, given: list[np.ndarray]) -> partial[Dataset]:
    """A function that gives the labels as a data set with no features, since the inputs are not kept.

    `given` comes from `_given_labels`. Where it is empty, the batches' own targets are the labels.
    """
    parts = (~probed.held_out, probed.held_out)
    sizes = [int(part.sum()) for part in parts]
    rows_of_given = sizes if len(given) == 2 else [sum(sizes)]
    for array, rows in zip(given, rows_of_given, strict=False):
        _check_labels(array, rows)
    labels = np.concatenate(given) if given else probed.targets
    train, test = (Samples(np.zeros((rows, 0), np.uint8), 0) for rows in sizes)
    train_labels, test_labels = (None if labels is None else labels[part] for part in parts)
    make = partial(Dataset, train, test, train_labels, test_labels)
    make()  # refuses missing labels now
    return make


def _no_model(*arguments: Any, **options: Any) -> NoReturn:
    """Stands in for loading or training the model, which analyses then do without."""
    raise MissingModel("A probed run keeps its module's states, and not the module.")


def _warn_of_one_state(name: str) -> None:
    warnings.warn(
        f"Every training row has the same state in the layer {name!r}. If its output is always positive, "
        "as a sigmoid's is, name the layer before it.",
        RatexpWarning,
        stacklevel=2,
    )
