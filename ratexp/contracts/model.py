"""What a model component gives, and what it is told about its training."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Protocol, runtime_checkable

import numpy as np

from ratexp.contracts.dataset import Dataset


def _discard(layer: int, epoch: int, metrics: Mapping[str, float]) -> None:
    """The default `Training.log`."""


@dataclass(frozen=True)
class Training:
    """The circumstances of one fit. A model uses what it needs, often `seed` alone.

    Parameters
    ----------
    seed : int, default 0
        The only source of randomness that the model should use.
    checkpoints : pathlib.Path, optional
        A folder that outlives an interruption, for a model that can continue from it.
    log : callable, optional
        ``log(layer, epoch, metrics)`` records a point of the training curves. Layers count from 1, and
        epoch 0 is before training. A model that continues logs its earlier points again.
    accelerator : {"cpu", "gpu"}
        Where to train. This and the next three are the keys of the config group ``trainer``.
    engine : {"fast", "reference", "batched"}
        How a DBN's updates are carried out.
    threads : int, optional
        The most threads to use. By default, all cores.
    progress : bool
        Whether to show progress: a bar on a terminal, and elsewhere a line for each stage.

    Examples
    --------
    >>> points = []
    >>> training = Training(seed=1, log=lambda layer, epoch, metrics: points.append((layer, epoch)))
    >>> ratexp.DBN([4], epochs=2).fit(ratexp.testing.example_dataset(), training)
    >>> points
    [(1, 1), (1, 2)]
    """

    seed: int = 0
    checkpoints: Path | None = None
    log: Callable[[int, int, Mapping[str, float]], None] = _discard
    accelerator: Literal["cpu", "gpu"] = "cpu"
    engine: Literal["fast", "reference", "batched"] = "fast"
    threads: int | None = None
    progress: bool = False

    def repeatable(self) -> Training:
        """Return the same circumstances for a further fit, which must leave this one's record alone."""
        return replace(self, checkpoints=None, log=_discard, progress=False)


@runtime_checkable
class Model(Protocol):
    """Fits a data set, and gives each sample one discrete state in each layer, finest layer first.

    Any object with these four methods is one. `ratexp.contracts.abilities` has the optional ones.

    Examples
    --------
    >>> class FirstBits:
    ...     def fit(self, dataset, training): pass
    ...     def encode(self, samples): return [samples[:, :4], samples[:, :2]]
    ...     def save(self, folder): pass
    ...     def load(self, folder): pass
    >>> run = ratexp.train(ratexp.testing.example_dataset(), FirstBits(), analysis=[])
    >>> run.tables["layers"]["states"].tolist()
    [16, 4]
    """

    def fit(self, dataset: Dataset, training: Training) -> None:
        """Learn from the training rows, with randomness from `training.seed` alone."""
        ...

    def encode(self, samples: np.ndarray) -> Sequence[np.ndarray]:
        """Return an array for each layer, with a row of bits or one whole number for each sample."""
        ...

    def save(self, folder: Path) -> None:
        """Write into an existing, empty folder. No pickles: run folders get shared."""
        ...

    def load(self, folder: Path) -> None:
        """Restore what `save` wrote into a new model that was made with the same options."""
        ...
