"""From a module and its inputs to a Run, which has the states and the labels, and no inputs or weights."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import numpy as np
from torch import nn

from ratexp.contracts import Dataset, Layer, Run
from ratexp.contracts.alignment import in_column_order, in_row_order
from ratexp.errors import InputError, MissingModel
from ratexp.probing.arguments import as_labels
from ratexp.probing.batches import GivenRows
from ratexp.probing.description import record_of, warn_of_one_state
from ratexp.probing.files import check_labels, labels_alone
from ratexp.probing.modules import shared_layers, untrained_copy, weights_hash
from ratexp.probing.reading import read
from ratexp.probing.states import ProbedRows, ProbeOptions
from ratexp.toolkit import collected_warnings

Inputs = tuple[GivenRows, GivenRows | None]
"""The training rows, and any held-out ones that were given apart."""


class GivenModule:
    """Stands for the model of a run that `ratexp.probe` made. It has the ability `IsProbed`.

    It knows the module and its inputs only for as long as the user keeps the module, and is pickled without.
    """

    def __init__(self, module: nn.Module, inputs: Inputs, probed: ProbedRows) -> None:
        self.record = record_of(probed, weights_hash(module))
        self.unrelated: tuple[Layer, ...] | None = None
        self._options, self._inputs_hash = probed.options, probed.inputs_hash
        self._inputs_of = WeakKeyDictionary({module: inputs})

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_inputs_of": {}}

    def untrained_layers(self, dataset: Dataset) -> tuple[Layer, ...]:
        remedy = "name controls in the analysis of ratexp.probe"
        for module, inputs in self._inputs_of.items():
            if all(each.repeats for each in inputs if each):
                probed = read(untrained_copy(module, self._options.seed), *inputs, self._options)
                if probed.inputs_hash == self._inputs_hash:
                    return probed.layers()
            raise MissingModel(f"the inputs do not give the same rows again: {remedy}")
        raise MissingModel(f"the module is no longer in memory: {remedy}")

    def unrelated_layers(self, dataset: Dataset) -> tuple[Layer, ...]:
        if self.unrelated is None:
            raise MissingModel("none was given: add unrelated= to the probe")
        return self.unrelated


def probed_run(
    module: Any,
    inputs: Any,
    labels: Any,
    test_inputs: Any,
    test_labels: Any,
    options: ProbeOptions,
    unrelated: Any = None,
    *,
    has_controls: bool = False,
) -> Run:
    """Read a module, given the arguments of `ratexp.probe`, and return the run with no analyses yet."""
    if not isinstance(unrelated, nn.Module | Run | None):
        raise InputError(f"unrelated must be a module or its probed run, not a {type(unrelated).__name__}.")
    train, test = GivenRows(inputs, options.batch_size, "inputs"), None
    if test_inputs is not None:
        test = GivenRows(in_column_order(test_inputs, inputs), options.batch_size, "test_inputs")
    labels = in_row_order(labels, inputs, "labels")
    test_labels = in_row_order(test_labels, test_inputs, "test_labels")
    given_labels = _given_labels(train, labels, test, test_labels)
    if has_controls:
        for rows in filter(None, (train, test)):
            rows.make_repeatable()

    with collected_warnings() as warned:
        probed = read(module, train, test, options)
        layers = probed.layers()
        warn_of_one_state(layers)
    dataset = _dataset(probed, given_labels)
    model = GivenModule(module, (train, test), probed)
    if isinstance(unrelated, nn.Module):
        own_options = replace(options, layers=shared_layers(unrelated, options.layers))
        model.unrelated = read(unrelated, train, test, own_options).layers()
    elif unrelated is not None:
        model.unrelated = _layers_on_the_same_rows(unrelated, dataset)

    kind, weights, rows_hash = type(module).__name__, model.record["weights_hash"], probed.inputs_hash
    settings = {"layers": probed.names, "pool": options.pool, "components": options.components}
    return Run(
        layers,
        options.seed,
        load_dataset=partial(_same, dataset),
        load_model=partial(_same, model),
        train_again=_no_model,
        config={
            "seed": options.seed,
            "data": {"given": "inputs"},
            "model": {"given": kind, "weights_hash": weights[:12], **settings},
        },
        name=f"probe of {kind} {weights[:6]} on inputs {rows_hash[:6]}",
        choices={"data": "inputs", "model": kind},
        warnings=list(warned),
    )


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
        check_labels(array, source.rows)
        given.append(array)
    return given


def _dataset(probed: ProbedRows, given: list[np.ndarray]) -> Dataset:
    """The labels as a data set. `given` is from `_given_labels`: if empty, the batches' targets serve."""
    test_rows = int(probed.held_out.sum())
    sizes = [len(probed.held_out) - test_rows, test_rows]
    for array, rows in zip(given, sizes if len(given) == 2 else [sum(sizes)], strict=False):
        check_labels(array, rows)
    labels = np.concatenate(given) if given else probed.targets
    return labels_alone(probed.held_out, labels, {"hash": probed.inputs_hash})


def _layers_on_the_same_rows(other: Run, dataset: Dataset) -> tuple[Layer, ...]:
    """Another run's layers. Its inputs may be prepared otherwise, so only its rows and labels are checked."""
    own, theirs = ([len(each.train_samples), len(each.test_samples)] for each in (dataset, other.dataset))
    labels = dataset.train_labels, other.dataset.train_labels
    if own != theirs or (all(each is not None for each in labels) and np.any(labels[0] != labels[1])):
        raise InputError("The unrelated run must be a probe of the same rows, in the same order.")
    return other.layers


def _same(value: Any) -> Any:
    """With `partial`, a function that returns a fixed value and can be pickled."""
    return value


def _no_model(*arguments: Any, **options: Any) -> NoReturn:
    """Stands in for training the model, which analyses then do without."""
    raise MissingModel("A probed module was not trained here.")
