"""A probed run's model, which is read and not trained: the network that a config names, or Python gave."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import PositiveInt

from ratexp.contracts import Dataset, Layer, Training
from ratexp.errors import InputError, MissingModel
from ratexp.probing.description import record_of
from ratexp.probing.files import files_of
from ratexp.probing.states import ComponentCount, Pool, ProbedRows, ProbeOptions
from ratexp.toolkit import warn, write_json

if TYPE_CHECKING:  # these import torch, which checking a config does not need
    from torch import nn

    from ratexp.probing.batches import Inputs

_RECORD = "probe.json"


class NamedNetwork:
    """Reads a pretrained network on `data=inputs`. conf/model/probe.yaml comments the options.

    It has the abilities `ReadsInputs` and `IsProbed`. It saves what it read, and not the network's weights.
    `ratexp.probe` hands it a module in place of a name, which it knows only while the user keeps it.
    """

    record: Mapping[str, Any]

    def __init__(
        self,
        network: str,
        checkpoint: str | None = None,
        layers: Sequence[str | int | float] = (),
        pool: Pool | None = "mean",
        components: ComponentCount = "auto",
        unrelated: str | None = None,
        size: PositiveInt | None = None,
        batch_size: PositiveInt = 32,
    ) -> None:
        self.network, self.checkpoint, self.unrelated, self.size = network, checkpoint, unrelated, size
        if any(isinstance(name, float) for name in layers):
            raise InputError(
                "A layer's name such as 1.10 would be read as the number 1.1. Put such names in quotes, as "
                "in \"layers=['1.9','1.10']\"."
            )
        self._options = ProbeOptions(list(map(str, layers)), pool or "none", components, batch_size)
        self._training = Training()
        self._layers: tuple[Layer, ...] = ()
        self._unrelated_layers: tuple[Layer, ...] = ()
        self._given: Mapping[nn.Module, Inputs] = {}
        self._given_hash: str | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_given": {}}

    def fit(self, dataset: Dataset, training: Training) -> None:
        self._training = training
        module, inputs = self._open(dataset, self.network, self.checkpoint)
        if self.unrelated:
            self._open(dataset, self.unrelated)  # a wrong name is refused before the work
        self._read_own(module, inputs)

    def read_given(self, module: nn.Module, inputs: Inputs, seed: int) -> ProbedRows:
        """In place of `fit`, read a module and inputs that are in memory."""
        self._training = Training(seed)
        probed = self._read_own(module, inputs)
        self._given, self._given_hash = WeakKeyDictionary({module: inputs}), probed.inputs_hash
        return probed

    def set_unrelated(self, other: nn.Module | tuple[Layer, ...], inputs: Inputs) -> None:
        """Keep another network's layers. A module is read now, at the same names if it has them all."""
        from ratexp.probing.modules import shared_layers

        if not isinstance(other, tuple):
            names = shared_layers(other, self._options.layers)
            other = self._read(other, inputs, names, str(self.unrelated)).layers()
        self._unrelated_layers = other

    def read_layers(self, dataset: Dataset) -> tuple[Layer, ...]:
        if not self._layers:
            self.fit(dataset, self._training)
        return self._layers

    def untrained_layers(self, dataset: Dataset) -> tuple[Layer, ...]:
        from ratexp.probing.modules import untrained_copy

        remedy = "name controls in the analysis of ratexp.probe"
        if self._given_hash and not self._given:
            raise MissingModel(f"the module is no longer in memory: {remedy}")
        given = next(iter(self._given.items()), None)
        module, inputs = given or self._open(dataset, self.network, self.checkpoint)
        if all(rows.repeats for rows in inputs if rows):
            twin = untrained_copy(module, self._training.seed)
            probed = self._read(twin, inputs, self.record["submodules"], "untrained")
            if self._given_hash in (None, probed.inputs_hash):
                return probed.layers()
        raise MissingModel(f"the inputs do not give the same rows again: {remedy}")

    def unrelated_layers(self, dataset: Dataset) -> tuple[Layer, ...]:
        if self.unrelated and not self._unrelated_layers:
            self.set_unrelated(*self._open(dataset, self.unrelated))
        if not self._unrelated_layers:
            raise MissingModel("none was given: add unrelated= to the probe")
        return self._unrelated_layers

    def encode(self, samples: np.ndarray) -> NoReturn:
        raise InputError("A probe has states for its own inputs alone. They are in run.layers.")

    def save(self, folder: Path) -> None:
        write_json(folder / _RECORD, {"seed": self._training.seed, "record": self.record})

    def load(self, folder: Path) -> None:
        stored = json.loads((folder / _RECORD).read_bytes())
        self._training, self.record = Training(stored["seed"]), stored["record"]

    def _open(self, dataset: Dataset, name: str, checkpoint: str | None = None) -> tuple[nn.Module, Inputs]:
        """A network on the run's device, and the data set's files as its inputs."""
        import torch

        from ratexp.probing.batches import prepared_rows
        from ratexp.probing.modules import seeded
        from ratexp.probing.networks import load_network

        files = files_of(dataset)
        with seeded(self._training.seed):  # for what its source leaves to chance
            module, prepare = load_network(name, files.take([0]), self.size, checkpoint)
        if self._training.accelerator == "gpu":
            if not torch.cuda.is_available():
                raise InputError("torch finds no GPU here. Use trainer=cpu.")
            module.cuda()
        train, test = (
            prepared_rows(numbers, lambda rows: prepare(files.take(rows)), self._options.batch_size)
            for numbers in map(np.flatnonzero, (~files.held_out, files.held_out))
        )
        return module, (train, test)

    def _read_own(self, module: nn.Module, inputs: Inputs) -> ProbedRows:
        """Read the probed network itself, and keep its layers and its record."""
        from ratexp.probing.modules import weights_hash

        probed = self._read(module, inputs, self._options.layers, self.network)
        self._layers, self.record = probed.layers(), record_of(probed, weights_hash(module))
        for layer in self._layers:
            if len(layer.counts) == 1:
                warn(
                    f"Every training row has the same state in the layer {layer.name!r}. If its output is "
                    "always positive, as a sigmoid's is, name the layer before it."
                )
        return probed

    def _read(self, module: nn.Module, inputs: Inputs, layers: Sequence[str], title: str) -> ProbedRows:
        """Pass the inputs through a module. `title` stands before the progress bar."""
        from threadpoolctl import threadpool_limits

        from ratexp.probing.reading import read
        from ratexp.toolkit import progress_bar

        options = replace(self._options, layers=layers, seed=self._training.seed)
        rows = sum(each.rows or 0 for each in inputs if each)
        bar = progress_bar(title, rows, "rows", is_shown=self._training.progress)
        with bar, threadpool_limits(self._training.threads):
            return read(module, *inputs, options, bar.update)
