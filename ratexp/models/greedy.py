"""Greedy training, layer by layer, of one network or of several that differ in their seed."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ratexp.contracts import Dataset, Samples, Training
from ratexp.errors import InputError, RatexpWarning
from ratexp.models import engines
from ratexp.models.learner import Learner, untrained
from ratexp.models.rbm import RBM
from ratexp.models.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Stack:
    """What the networks share. `label_counts` is None for those that do not learn from labels."""

    widths: tuple[int, ...]
    recipe: Recipe
    sampled: bool
    dataset: Dataset
    label_counts: np.ndarray | None

    def train(self, trainings: Sequence[Training]) -> list[tuple[RBM, ...]]:
        _check(trainings)
        inputs = [self.dataset.train_samples] * len(trainings)
        layers, collapsed = [], False
        with engines.limited_threads(trainings[0]):
            for layer in range(1, len(self.widths) + 1):
                learners = [self._learner(layer, *each) for each in zip(inputs, trainings, strict=True)]
                self._finish(learners)
                layers.append([learner.rbm for learner in learners])
                inputs = [engines.states(learner, self.sampled) for learner in learners]
                if len(trainings) == 1 and not collapsed and (inputs[0].stored == inputs[0].stored[0]).all():
                    collapsed = True
                    _warn_of_collapse(layer)
        return list(zip(*layers, strict=True))

    def _learner(self, layer: int, inputs: Samples, training: Training) -> Learner:
        start = untrained(
            inputs, self.widths[layer - 1], self.label_counts, self.recipe, training.seed, layer
        )
        learner = Learner(layer, inputs, self._labels, training, repr(self.recipe), *start)
        learner.resume()
        return learner

    def _finish(self, learners: Sequence[Learner]) -> None:
        """Train each learner's remaining epochs, together with those that are equally far."""
        for done in sorted({learner.epochs_done for learner in learners} - {self.recipe.epochs}):
            from ratexp.models.lightning import train_layer

            for group in engines.groups([learner for learner in learners if learner.epochs_done == done]):
                train_layer(group, self.recipe, f"layer {group[0].layer}/{len(self.widths)}")

    @cached_property
    def _labels(self) -> np.ndarray | None:
        """The training labels, numbered without gaps."""
        if self.label_counts is None or self.dataset.train_labels is None:
            return None
        return np.unique(self.dataset.train_labels, return_inverse=True)[1].astype(np.int64)


def _check(trainings: Sequence[Training]) -> None:
    if len({(training.accelerator, training.engine) for training in trainings}) > 1:
        raise InputError("Networks that train together need the same accelerator and engine.")
    if min(training.seed for training in trainings) < 0:
        raise InputError("The seed must be 0 or more.")
    engines.check(trainings[0])


def _warn_of_collapse(layer: int) -> None:
    warnings.warn(
        f"Layer {layer} collapsed: every training row has the same state there, so it and any deeper layer "
        "say nothing about the data. Try a lower model.learning_rate, or more epochs.",
        RatexpWarning,
        stacklevel=2,
    )
