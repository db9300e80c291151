"""Greedy training, layer by layer, of one network or of several that differ in their seed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from ratexp.contracts import Dataset, Samples, Training
from ratexp.contracts.layer import warn_of_collapse
from ratexp.errors import InputError
from ratexp.models import engines, snapshots
from ratexp.models.learner import Learner, checksum, untrained
from ratexp.models.rbm import RBM
from ratexp.models.recipe import Recipe
from ratexp.models.states import StateRule, as_bits

if TYPE_CHECKING:
    from ratexp.models.quiet_trainer import QuietTrainer

_FEW_ROWS = 100


@dataclass(frozen=True, eq=False)
class Climb:
    """How far one network has come: its finished machines, and the input of the next."""

    training: Training
    inputs: Samples
    rbms: tuple[RBM, ...] = ()

    @cached_property
    def counts(self) -> np.ndarray | None:
        """The counts of the last finished layer's states, if there is one."""
        return _counts(self.inputs) if self.rbms else None


@dataclass(frozen=True, eq=False)
class Stack:
    """What the networks share. `label_counts` is None for those that do not learn from labels."""

    widths: tuple[int, ...]
    recipe: Recipe
    rule: StateRule
    dataset: Dataset
    label_counts: np.ndarray | None

    def train(self, trainings: Sequence[Training]) -> list[tuple[RBM, ...]]:
        _check(trainings)
        climbs = [Climb(training, self.dataset.train_samples) for training in trainings]
        collapsed, trainer = False, cache(partial(_trainer, trainings[0]))
        with engines.limited_threads(trainings[0]):
            for layer in range(1, len(self.widths) + 1):
                learners = [self._learner(layer, climb) for climb in climbs]
                self._finish(learners, trainer)
                climbs = [
                    Climb(climb.training, self._passed_up(learner), (*climb.rbms, learner.rbm))
                    for climb, learner in zip(climbs, learners, strict=True)
                ]
                if len(climbs) == 1 and not collapsed and _has_one_state(climbs[0].inputs):
                    collapsed = True
                    warn_of_collapse(layer)
        return [climb.rbms for climb in climbs]

    def _learner(self, layer: int, climb: Climb) -> Learner:
        inputs, training = climb.inputs, climb.training
        start = untrained(
            inputs, self.widths[layer - 1], self.label_counts, self.recipe, training.seed, layer
        )
        learner = Learner(layer, inputs, self._labels, training, self.recipe.fingerprint, *start)
        learner.take_snapshot = partial(self._snapshot, climb)
        if training.checkpoints and (self.rule == "probability" or not climb.rbms):
            # Another CPU rounds probabilities differently, and must still accept the checkpoint.
            learner.sources = (self._data_checksum, *(checksum(rbm.weights) for rbm in climb.rbms))
        learner.start()
        return learner

    def _passed_up(self, learner: Learner) -> Samples:
        return engines.passed_up(learner.rbm, learner.inputs, self.rule, learner.training)

    def _snapshot(self, climb: Climb, learner: Learner) -> dict[str, float]:
        if not snapshots.is_due(learner.epochs_done, self.recipe.snapshots, self.recipe.epochs):
            return {}
        return snapshots.measures(_counts(self._passed_up(learner)), climb.counts)

    def _finish(self, learners: Sequence[Learner], trainer: Callable[[], QuietTrainer]) -> None:
        """Train each learner's remaining epochs, together with those that are equally far."""
        for done in sorted({learner.epochs_done for learner in learners} - {self.recipe.epochs}):
            from ratexp.models.lightning import train_layer

            for group in engines.groups([learner for learner in learners if learner.epochs_done == done]):
                train_layer(trainer(), group, self.recipe, f"layer {group[0].layer}/{len(self.widths)}")

    @cached_property
    def _data_checksum(self) -> int:
        return checksum(self.dataset.train_samples.stored)

    @cached_property
    def _labels(self) -> np.ndarray | None:
        """The training labels, numbered without gaps."""
        if self.label_counts is None or self.dataset.train_labels is None:
            return None
        return np.unique(self.dataset.train_labels, return_inverse=True)[1].astype(np.int64)


def _trainer(training: Training) -> QuietTrainer:
    from ratexp.models.quiet_trainer import QuietTrainer  # finished checkpoints need no Lightning

    return QuietTrainer(training)


def _packed_states(passed: Samples) -> np.ndarray:
    return (passed if passed.is_binary else Samples.from_bits(map(as_bits, passed.chunks()))).stored


def _counts(passed: Samples) -> np.ndarray:
    return snapshots.state_counts(_packed_states(passed))


def _has_one_state(passed: Samples) -> bool:
    """The first few rows nearly always settle it."""
    parts = (Samples(passed.stored[:rows], passed.width) for rows in (_FEW_ROWS, None))
    return all((packed == packed[0]).all() for packed in map(_packed_states, parts))


def _check(trainings: Sequence[Training]) -> None:
    if len({(training.accelerator, training.engine) for training in trainings}) > 1:
        raise InputError("Networks that train together need the same accelerator and engine.")
    for training in trainings:
        engines.check(training)
