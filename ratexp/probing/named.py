"""`model=probe`: a network that a config names, as a Model whose fit only reads it."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from pydantic import PositiveInt

from ratexp.contracts import Dataset, Layer, Training
from ratexp.errors import InputError, MissingModel
from ratexp.probing.description import record_of, warn_of_one_state
from ratexp.probing.files import InputFiles, files_of
from ratexp.probing.states import ComponentCount, Pool, ProbedRows, ProbeOptions
from ratexp.toolkit import write_json

if TYPE_CHECKING:  # these import torch, which checking a config does not need
    from ratexp.probing.networks import Network

_RECORD = "probe.json"


class NamedNetwork:
    """Reads a pretrained network on `data=inputs`. conf/model/probe.yaml comments the options.

    It has the abilities `ReadsInputs` and `IsProbed`. It saves what it read, and not the network's weights.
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

    def fit(self, dataset: Dataset, training: Training) -> None:
        from ratexp.probing.modules import weights_hash

        self._training = training
        files = files_of(dataset)
        network = self._load(files, self.network, self.checkpoint)
        if self.unrelated:
            self._load(files, self.unrelated)  # a wrong name is refused before the work
        probed = self._read(network, files, self._options.layers, self.network)
        self._layers, self.record = probed.layers(), record_of(probed, weights_hash(network.module))
        warn_of_one_state(self._layers)

    def read_layers(self, dataset: Dataset) -> tuple[Layer, ...]:
        if not self._layers:
            self.fit(dataset, self._training)
        return self._layers

    def untrained_layers(self, dataset: Dataset) -> tuple[Layer, ...]:
        from ratexp.probing.modules import untrained_copy

        files = files_of(dataset)
        network = self._load(files, self.network, self.checkpoint)
        twin = replace(network, module=untrained_copy(network.module, self._training.seed))
        return self._read(twin, files, self.record["submodules"], "untrained").layers()

    def unrelated_layers(self, dataset: Dataset) -> tuple[Layer, ...]:
        from ratexp.probing.modules import shared_layers

        if self.unrelated is None:
            raise MissingModel("none was given: add unrelated= to the probe")
        files = files_of(dataset)
        network = self._load(files, self.unrelated)
        layers = shared_layers(network.module, self._options.layers)
        return self._read(network, files, layers, self.unrelated).layers()

    def encode(self, samples: np.ndarray) -> NoReturn:
        raise InputError("A probe has states for its own inputs alone. They are in run.layers.")

    def save(self, folder: Path) -> None:
        write_json(folder / _RECORD, {"seed": self._training.seed, "record": self.record})

    def load(self, folder: Path) -> None:
        stored = json.loads((folder / _RECORD).read_bytes())
        self._training, self.record = Training(stored["seed"]), stored["record"]

    def _load(self, files: InputFiles, name: str, checkpoint: str | None = None) -> Network:
        """A network on the run's device. What its source leaves to chance comes from the run's seed."""
        import torch

        from ratexp.probing.modules import seeded
        from ratexp.probing.networks import load_network

        with seeded(self._training.seed):
            network = load_network(name, files.take(slice(1)), self.size, checkpoint)
        if self._training.accelerator == "gpu":
            if not torch.cuda.is_available():
                raise InputError("torch finds no GPU here. Use trainer=cpu.")
            network.module.cuda()
        return network

    def _read(self, network: Network, files: InputFiles, layers: Sequence[str], title: str) -> ProbedRows:
        """Pass the files through a network. `title` stands before the progress bar."""
        from threadpoolctl import threadpool_limits

        from ratexp.probing.batches import GivenRows
        from ratexp.probing.reading import read
        from ratexp.toolkit import progress_bar

        options = replace(self._options, layers=layers, seed=self._training.seed)
        rows, train_rows = len(files.held_out), int(np.sum(~files.held_out))

        def batches(first: int, end: int) -> Iterator[Any]:
            for start in range(first, end, options.batch_size):
                taken = files.take(slice(start, min(start + options.batch_size, end)))
                yield network.prepare(taken)
                bar.update(len(taken))

        parts = [GivenRows(batches(*ends), 0, "inputs") for ends in ((0, train_rows), (train_rows, rows))]
        parts[0].rows = rows  # so that too many are refused at once
        parts[0].has_rows_first = parts[1].has_rows_first = True
        bar = progress_bar(title, rows, "rows", is_shown=self._training.progress)
        with bar, threadpool_limits(self._training.threads):
            return read(network.module, parts[0], parts[1], options)
