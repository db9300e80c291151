"""How each RBM is trained. All engines follow the same recipe and the same plan for each epoch."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, fields
from typing import Literal

import numpy as np

RateSchedule = Literal["linear", "constant", "late"]
Reconstruction = Literal["sample", "probability"]

_SMALL_WEIGHTS_SD = 0.01


@dataclass(frozen=True)
class Recipe:
    """Stochastic gradient ascent on log P(v) + label_weight * log P(y | v) - weight_decay * |W|^2 / 2.

    Each row of a minibatch is paired with one Gibbs chain and counts 1 / batch_size, so a short last batch
    takes a shorter step. A data set smaller than `batch_size` is one full batch.

    The fields are the options of `DBN` and `SupervisedDBN`.
    """

    epochs: int = 10
    batch_size: int = 100
    learning_rate: float = 0.1
    method: Literal["pcd", "cd"] = "pcd"
    gibbs_steps: int = 1
    weight_decay: float = 0.0
    label_weight: float = 1.0
    # Stored checkpoints hold the repr of the fields above, so any further field stays out of it.
    init_scale: float | None = field(default=None, repr=False)
    rate_schedule: RateSchedule = field(default="linear", repr=False)
    reconstruction: Reconstruction = field(default="sample", repr=False)
    snapshots: tuple[int, ...] = field(default=(), repr=False)

    @property
    def fingerprint(self) -> str:
        """Text that a checkpoint must share. A field outside the repr appears only when it is changed."""
        parts = [repr(self)]
        for option in fields(self):
            value = getattr(self, option.name)
            if not option.repr and value != option.default:
                parts.append(f"{option.name}={value}")
        return " ".join(parts)

    def first_weights_sd(self, visible: int, hidden: int) -> float:
        """The standard deviation of the first weights between layers with so many units."""
        if self.init_scale is None:
            return _SMALL_WEIGHTS_SD
        return math.sqrt(self.init_scale / (visible + hidden))

    def batch(self, rows: int) -> int:
        """The size of a full minibatch, and so the number of chains, for so many training rows."""
        return min(self.batch_size, rows)

    def steps(self, rows: int) -> int:
        """The number of minibatches in one epoch over so many training rows."""
        return math.ceil(rows / self.batch_size)

    def rates(self, rows: int, epoch: int) -> np.ndarray:
        """Each minibatch's learning rate in an epoch counted from 1, as float32 of shape (steps,)."""
        steps = self.steps(rows)
        if self.rate_schedule == "linear":
            progress = (epoch - 1 + np.arange(steps) / steps) / self.epochs
            return (self.learning_rate * (1 - progress)).astype(np.float32)
        divisor = 1
        if self.rate_schedule == "late":
            epochs_at_full_rate = self.epochs - self.epochs // 10
            divisor = max(1, epoch - epochs_at_full_rate)
        return np.full(steps, self.learning_rate / divisor, np.float32)


def generator(seed: int, layer: int, epoch: int) -> np.random.Generator:
    """The source of all chance in one epoch, so that a checkpoint needs no generator's state.

    Epoch 0 draws the first weights.
    """
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(layer, epoch)))


@dataclass(frozen=True, eq=False)
class Shuffle:
    """One learner's order of rows in an epoch, and the 63-bit key of its Gibbs samples."""

    order: np.ndarray
    key: int

    @classmethod
    def draw(cls, seed: int, layer: int, epoch: int, rows: int) -> Shuffle:
        """The shuffle of so many rows, which depends on these arguments alone."""
        random = generator(seed, layer, epoch)
        return cls(random.permutation(rows), int(random.integers(2**63)))
