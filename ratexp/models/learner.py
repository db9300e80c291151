"""One RBM in training: its data, its progress and its checkpoint."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from ratexp.contracts import Samples, Training
from ratexp.errors import InputError, RatexpError
from ratexp.models.rbm import RBM
from ratexp.models.recipe import Recipe, Shuffle, generator
from ratexp.models.scores import SCORE_NAMES, scores
from ratexp.models.storage import read_arrays, write_arrays

MAX_PARAMETER = 1000.0  # sound training stays far below; a sigmoid is saturated by 20
_SCORED_ROWS = 256
_MEAN_ROWS = 4096


@dataclass(eq=False)
class Learner:
    """`chains` holds the hidden state of each persistent chain, and `history` each finished epoch's scores.

    A checkpoint must share `options`, which describes the recipe, and `sources`, the checksums of what
    decides the inputs (by default their own). `snapshots` holds what `take_snapshot` measured, by epoch.
    """

    layer: int
    inputs: Samples
    labels: np.ndarray | None
    training: Training
    options: str
    rbm: RBM
    chains: np.ndarray
    history: list[tuple[float, ...]] = field(default_factory=list)
    snapshots: dict[int, dict[str, float]] = field(default_factory=dict)
    take_snapshot: Callable[[Learner], dict[str, float]] = lambda learner: {}
    sources: tuple[int, ...] = ()

    @property
    def epochs_done(self) -> int:
        return len(self.history)

    def next_shuffle(self) -> Shuffle:
        return Shuffle.draw(self.training.seed, self.layer, self.epochs_done + 1, len(self.inputs))

    def finish_epoch(self, rbm: RBM, chains: np.ndarray) -> None:
        """Take over an engine's result, score it and write the checkpoint."""
        if not all(np.abs(array).max() <= MAX_PARAMETER for array in rbm.arrays().values()):
            raise RatexpError(
                f"Training diverged in layer {self.layer}, epoch {self.epochs_done + 1}: a parameter is not "
                f"finite or is beyond ±{MAX_PARAMETER:g}. Lower model.learning_rate."
            )
        self.rbm, self.chains = rbm, chains
        self.history.append(scores(rbm, *self._scored_rows))
        self._keep_snapshot()
        if self._checkpoint:
            write_arrays(self._checkpoint, self._arrays())

    def log(self, epoch: int) -> None:
        scored = dict(zip(SCORE_NAMES, self.history[epoch - 1], strict=True)) if epoch else {}
        if point := scored | self.snapshots.get(epoch, {}):
            self.training.log(self.layer, epoch, point)

    def start(self) -> None:
        """Continue from the checkpoint, if there is one, and log the points so far."""
        if self._checkpoint and self._checkpoint.exists():
            self._resume(self._checkpoint)
        else:
            self._keep_snapshot()
        for epoch in range(self.epochs_done + 1):
            self.log(epoch)

    def _resume(self, checkpoint: Path) -> None:
        remedy = f"Delete it and any later layer's checkpoint to train again from layer {self.layer}."
        saved = read_arrays(checkpoint, remedy)
        if not saved.keys() >= self._arrays().keys() or str(saved["fingerprint"]) != self._fingerprint:
            raise InputError(f"{checkpoint} was written with other options, data or seed. {remedy}")
        self.rbm = RBM(**{name: saved[name] for name in self.rbm.arrays()})
        self.chains = saved["chains"]
        self.history = [tuple(row) for row in saved["history"].tolist()]
        self.snapshots = dict(json.loads(str(saved.get("snapshots", "[]"))))

    def _keep_snapshot(self) -> None:
        if measured := self.take_snapshot(self):
            self.snapshots[self.epochs_done] = measured

    @property
    def _checkpoint(self) -> Path | None:
        folder = self.training.checkpoints
        return None if folder is None else folder / f"layer-{self.layer}.npz"

    @cached_property
    def _fingerprint(self) -> str:
        """It covers the layer's own inputs, so a checkpoint cannot outlive a change in a layer below."""
        sums = list(self.sources or [checksum(self.inputs.stored)])
        sums += [] if self.labels is None else [checksum(self.labels)]
        return f"{self.options} {self.training.seed} {self.layer} {self.rbm.weights.shape} {sums}"

    def _arrays(self) -> dict[str, np.ndarray]:
        progress = {"chains": self.chains, "history": np.array(self.history)}
        if self.snapshots:
            progress["snapshots"] = np.array(json.dumps(list(self.snapshots.items())))
        return {**self.rbm.arrays(), **progress, "fingerprint": np.array(self._fingerprint)}

    @cached_property
    def _scored_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that every epoch is scored on, and the unit to flip in each. No seed changes them."""
        random = np.random.default_rng(0)
        rows = random.choice(len(self.inputs), min(_SCORED_ROWS, len(self.inputs)), replace=False)
        return self.inputs.take(rows), random.integers(self.inputs.width, size=len(rows))


def checksum(array: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(array).data)


def untrained(
    inputs: Samples, hidden: int, label_counts: np.ndarray | None, recipe: Recipe, seed: int, layer: int
) -> tuple[RBM, np.ndarray]:
    """Random weights, biases that give the data's frequencies, and chains with every unit off."""
    random = generator(seed, layer, 0)
    sample = inputs.take(random.choice(len(inputs), min(_MEAN_ROWS, len(inputs)), replace=False))
    mean = (sample.sum(axis=0, dtype=np.float32) + 1) / (len(sample) + 2)
    spread = recipe.first_weights_sd(inputs.width, hidden)
    arrays = [
        spread * random.standard_normal((inputs.width, hidden), dtype=np.float32),
        np.log(mean / (1 - mean)),
        np.zeros(hidden),
    ]
    if label_counts is not None:
        arrays.append(spread * random.standard_normal((len(label_counts), hidden)))
        arrays.append(np.log((label_counts + 1) / (label_counts + 1).sum()))
    chains = np.zeros((recipe.batch(len(inputs)), hidden), dtype=np.uint8)
    return RBM(*(array.astype(np.float32, copy=False) for array in arrays)), chains
