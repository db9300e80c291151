"""Greedy training, layer by layer, of one network or of several that differ in their seed."""

from __future__ import annotations

import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from ratexp.contracts import Dataset, Samples, Training
from ratexp.contracts.layer import warn_of_collapse
from ratexp.errors import InputError
from ratexp.models import engines, snapshots
from ratexp.models.learner import Learner, Progress, checkpoint_of, checksum, log_progress, rbm_of, untrained
from ratexp.models.rbm import RBM
from ratexp.models.recipe import Recipe
from ratexp.models.states import StateRule, as_bits
from ratexp.toolkit import shared

if TYPE_CHECKING:
    from ratexp.models.lightning import QuietTrainer

_FEW_ROWS = 100  # that are looked at first, to see whether a layer has collapsed


@dataclass(frozen=True, eq=False)
class PartialNetwork:
    """One network in training: its finished `rbms`, and the `inputs` that they pass up to the next layer.

    An engine may round those. If snapshots are wanted, `encoded` has them exactly as encoding gives them,
    so that the states which are counted are the finished network's. Otherwise it is `inputs`.
    """

    training: Training
    inputs: Samples
    encoded: Samples
    rbms: tuple[RBM, ...] = ()

    @cached_property
    def top_counts(self) -> np.ndarray | None:
        """How many rows fall on each state of the last finished layer; None if there is none yet."""
        return _state_counts(self.encoded) if self.rbms else None


@dataclass(frozen=True, eq=False)
class GreedyTrainer:
    """Trains networks that share all of these fields.

    `label_counts` says how many training rows have each label, and is None for unsupervised networks.
    """

    widths: tuple[int, ...]
    recipe: Recipe
    rule: StateRule
    dataset: Dataset
    label_counts: np.ndarray | None

    def train(self, trainings: Sequence[Training]) -> list[tuple[RBM, ...]]:
        """One network for each of the `trainings`, as its RBMs from the input up. Checkpoints are resumed.

        Networks that do not fit in the GPU's memory together go on in two halves.
        """
        import torch

        _check(trainings)
        try:
            return self._train_at_once(trainings)
        except torch.OutOfMemoryError as error:
            if len(trainings) == 1:
                raise InputError(
                    "The GPU is out of memory. Use narrower layers, a smaller model.batch_size or "
                    "trainer=cpu, or see with nvidia-smi what else holds its memory."
                ) from error
        gc.collect()  # the error's frames may still hold buffers
        half = len(trainings) // 2
        return self.train(trainings[:half]) + self.train(trainings[half:])

    def _train_at_once(self, trainings: Sequence[Training]) -> list[tuple[RBM, ...]]:
        get_trainer = cache(partial(_new_trainer, trainings[0]))
        with engines.limited_threads(trainings[0]):
            if len(trainings) == 1:
                return [self._train_alone(trainings[0], get_trainer)]
            rows = self.dataset.train_samples
            networks = [PartialNetwork(training, rows, rows) for training in trainings]
            for _ in self.widths:
                learners = [self._started_learner(network) for network in networks]
                self._finish(learners, get_trainer)
                networks = [self._grown(*both) for both in zip(networks, learners, strict=True)]
        return [network.rbms for network in networks]

    def _train_alone(self, training: Training, get_trainer: Callable[[], QuietTrainer]) -> tuple[RBM, ...]:
        """One network, with each layer that another job of the sweep has trained taken from there.

        The rows pass up through such layers only if a layer above them has to be trained here.
        """
        rows = self.dataset.train_samples
        network = PartialNetwork(training, rows, rows)
        data = [rows.fingerprint(), self._labels]
        layers: list[Progress] = []

        def train_next() -> Progress:
            nonlocal network
            for reused in layers[len(network.rbms) :]:
                learner = self._new_learner(network)
                learner.restore(reused)
                network = self._grown(network, learner)
            learner = self._started_learner(network)
            self._finish([learner], get_trainer)
            network = self._grown(network, learner)
            return learner.progress() | {"has_collapsed": np.array(self._has_collapsed(network))}

        for layer, width in enumerate(self.widths, start=1):
            if _can_share(training, layer):
                options = [width, self.recipe, self.rule, training.seed, training.engine]
                key = [data, list(map(rbm_of, layers)), options]
                progress = shared("layer", key, train_next, any_threads=training.engine == "fast")
            else:
                progress = train_next()
            if len(network.rbms) < layer:
                log_progress(training, layer, progress)
            if progress["has_collapsed"] and not any(below["has_collapsed"] for below in layers):
                warn_of_collapse(layer)
            layers.append(progress)
        return tuple(map(rbm_of, layers))

    def _started_learner(self, network: PartialNetwork) -> Learner:
        """The learner of a network's next layer, as far as its checkpoint has come."""
        learner = self._new_learner(network)
        learner.start()
        return learner

    def _new_learner(self, network: PartialNetwork) -> Learner:
        """The untrained learner of a network's next layer."""
        layer = len(network.rbms) + 1
        inputs, training = network.inputs, network.training
        hidden = self.widths[layer - 1]
        rbm, chains = untrained(inputs, hidden, self.label_counts, self.recipe, training.seed, layer)
        learner = Learner(layer, inputs, self._labels, training, self.recipe.fingerprint, rbm, chains)
        learner.take_snapshot = partial(self._snapshot, network)
        if training.checkpoints and (self.rule == "probability" or layer == 1):
            # Another CPU rounds probabilities differently, and must still accept the checkpoint.
            weight_checksums = [checksum(below.weights) for below in network.rbms]
            learner.input_checksums = (self._data_checksum, *weight_checksums)
        return learner

    def _grown(self, network: PartialNetwork, learner: Learner) -> PartialNetwork:
        """The network with the learner's finished RBM on top."""
        rbm, training = learner.rbm, network.training
        inputs = encoded = engines.next_inputs(rbm, network.inputs, self.rule, training)
        if self.recipe.snapshots and engines.rounds_inputs(rbm, network.inputs, self.rule, training):
            encoded = engines.passed_up(rbm, network.encoded, self.rule, training)
        return PartialNetwork(training, inputs, encoded, (*network.rbms, rbm))

    def _has_collapsed(self, network: PartialNetwork) -> bool:
        """Whether every training row has the same state in the network's last layer."""
        if not _has_one_state(network.inputs):
            return False
        rows = self.dataset.train_samples  # the engine's rounding may be the cause, so they are encoded too
        for rbm in network.rbms:
            rows = engines.passed_up(rbm, rows, self.rule, network.training)
        return _has_one_state(rows)

    def _snapshot(self, network: PartialNetwork, learner: Learner) -> dict[str, float]:
        """The measures of the layer that `learner` is adding to `network`, or {} if none are due."""
        if not snapshots.is_due(learner.epochs_done, self.recipe.snapshots, self.recipe.epochs):
            return {}
        counts = _state_counts(engines.passed_up(learner.rbm, network.encoded, self.rule, network.training))
        return snapshots.measures(counts, network.top_counts)

    def _finish(self, learners: Sequence[Learner], get_trainer: Callable[[], QuietTrainer]) -> None:
        """Train each learner's remaining epochs, together with those that are equally far."""
        unfinished_epochs = {learner.epochs_done for learner in learners} - {self.recipe.epochs}
        for epochs_done in sorted(unfinished_epochs):
            from ratexp.models.lightning import train_layer

            equally_far = [learner for learner in learners if learner.epochs_done == epochs_done]
            title = f"layer {equally_far[0].layer}/{len(self.widths)}"
            for group in engines.groups(equally_far):
                train_layer(get_trainer(), group, self.recipe, title)

    @cached_property
    def _data_checksum(self) -> int:
        return checksum(self.dataset.train_samples.stored)

    @cached_property
    def _labels(self) -> np.ndarray | None:
        """The training labels as int64, numbered from 0 without gaps; None for unsupervised networks."""
        if self.label_counts is None or self.dataset.train_labels is None:
            return None
        _, numbers = np.unique(self.dataset.train_labels, return_inverse=True)
        return numbers.astype(np.int64)


def _can_share(training: Training, layer: int) -> bool:
    """Whether this layer comes out as any other job's with the same key would.

    A checkpoint may come from another machine, and the batched engine rounds by the size of its group.
    """
    checkpoint = checkpoint_of(training, layer)
    is_begun = checkpoint is not None and checkpoint.exists()
    return not is_begun and training.engine != "batched" and training.accelerator == "cpu"


def _new_trainer(training: Training) -> QuietTrainer:
    """Lightning's trainer. It is made on first need, since finished checkpoints need no Lightning."""
    from ratexp.models.lightning import QuietTrainer

    return QuietTrainer(training)


def _packed_states(passed: Samples) -> np.ndarray:
    """Each row's state as packed bits, uint8 (rows, bytes), given the bits or probabilities passed up."""
    if passed.is_binary:
        return passed.stored
    return Samples.from_bits(map(as_bits, passed.chunks())).stored


def _state_counts(passed: Samples) -> np.ndarray:
    """How many rows fall on each state that occurs, given the bits or probabilities passed up."""
    return snapshots.state_counts(_packed_states(passed))


def _has_one_state(passed: Samples) -> bool:
    """Whether every row has the same state. The first few rows nearly always show that they do not."""
    first_few = Samples(passed.stored[:_FEW_ROWS], passed.width)
    for rows in (first_few, passed):
        packed = _packed_states(rows)
        if (packed != packed[0]).any():
            return False
    return True


def _check(trainings: Sequence[Training]) -> None:
    """Raise InputError unless these trainings can run together on this machine."""
    if len({(training.accelerator, training.engine) for training in trainings}) > 1:
        raise InputError("Networks that train together need the same accelerator and engine.")
    for training in trainings:
        engines.check(training)
