"""What a model component gives, and what it is told about its training."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol, runtime_checkable

import numpy as np

from ratexp.contracts.dataset import Dataset


def _discard(layer: int, epoch: int, metrics: Mapping[str, float]) -> None:
    """The default `Training.log`."""


@dataclass(frozen=True)
class Training:
    """The circumstances of one fit. A model uses what it needs, often `seed` alone.

    `checkpoints` is a folder that outlives an interruption, for a model that can continue from it.
    `log(layer, epoch, metrics)` records a point of the training curves, both numbers counted from 1.
    A model that continues logs its earlier points again. The rest mirrors the `trainer` config group.
    """

    seed: int = 0
    checkpoints: Path | None = None
    log: Callable[[int, int, Mapping[str, float]], None] = _discard
    accelerator: Literal["cpu", "gpu"] = "cpu"
    engine: Literal["fast", "reference", "batched"] = "fast"
    threads: int | None = None
    progress: bool = False


@runtime_checkable
class Model(Protocol):
    """Fits a data set, and gives each sample one discrete state in each layer, finest layer first."""

    def fit(self, dataset: Dataset, training: Training) -> None: ...

    def encode(self, samples: np.ndarray) -> Sequence[np.ndarray]:
        """For each layer, a row of bits for each sample, or one whole number for each sample."""
        ...

    def save(self, folder: Path) -> None:
        """Write into an existing, empty folder. No pickles: run folders get shared."""
        ...

    def load(self, folder: Path) -> None:
        """Restore what `save` wrote into a new model that was made with the same options."""
        ...
