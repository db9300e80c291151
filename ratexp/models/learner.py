"""One RBM in training: its data, its progress, its scores and its checkpoint."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path

import numpy as np

from ratexp.contracts import Samples, Training
from ratexp.errors import InputError, RatexpError
from ratexp.models.rbm import RBM, softplus
from ratexp.models.recipe import Recipe, Shuffle, generator
from ratexp.models.storage import read_arrays, write_arrays

MAX_PARAMETER = 1000.0  # sound training stays far below; a sigmoid is saturated by 20
_SCORE_NAMES = ("reconstruction_error", "pseudo_likelihood")
_SCORED_ROWS = 256
_MEAN_ROWS = 4096  # from which the first visible biases are set

Progress = dict[str, np.ndarray]  # all that a learner has produced, by name
Snapshots = dict[int, dict[str, float]]  # measures by name, for some epochs


@dataclass(eq=False)
class Learner:
    """One layer's RBM with all that its training needs and has produced. An engine makes the updates.

    Attributes
    ----------
    layer : int
        Counted from 1.
    inputs : Samples
        The training rows, as the layer below passes them up.
    labels : int64 array of shape (rows,), or None
        Numbered from 0 without gaps.
    training : Training
    recipe_fingerprint : str
        A checkpoint must have the same.
    rbm : RBM
    chains : uint8 array of shape (batch, hidden)
        The hidden state of each Gibbs chain.
    history : list of tuple
        For each finished epoch, its scores in the order of _SCORE_NAMES.
    snapshots : dict
        What `take_snapshot` measured, by epoch. Epoch 0 is before training.
    take_snapshot : callable
        Gives the learner's measures by name, or {} when none are due.
    input_checksums : tuple of int
        Of whatever decides the inputs. A checkpoint must have the same. If empty, the inputs' own is used.
    """

    layer: int
    inputs: Samples
    labels: np.ndarray | None
    training: Training
    recipe_fingerprint: str
    rbm: RBM
    chains: np.ndarray
    history: list[tuple[float, ...]] = field(default_factory=list)
    snapshots: Snapshots = field(default_factory=dict)
    take_snapshot: Callable[[Learner], dict[str, float]] = lambda learner: {}
    input_checksums: tuple[int, ...] = ()

    @property
    def epochs_done(self) -> int:
        return len(self.history)

    def next_shuffle(self) -> Shuffle:
        """The order of the rows, and the key of the samples, for the next epoch."""
        return Shuffle.draw(self.training.seed, self.layer, self.epochs_done + 1, len(self.inputs))

    def finish_epoch(self, rbm: RBM, chains: np.ndarray) -> None:
        """Take over an engine's result, score it and write the checkpoint."""
        if not all(np.abs(array).max() <= MAX_PARAMETER for array in rbm.arrays().values()):
            raise RatexpError(
                f"Training diverged in layer {self.layer}, epoch {self.epochs_done + 1}: a parameter is not "
                f"finite or is beyond ±{MAX_PARAMETER:g}. Lower model.learning_rate."
            )
        self.rbm, self.chains = rbm, chains
        rows, flipped = self._scored_rows
        self.history.append((reconstruction_error(rbm, rows), pseudo_likelihood(rbm, rows, flipped)))
        self._keep_snapshot()
        self._write_checkpoint()

    def log(self, epoch: int) -> None:
        """Send a finished epoch's scores and snapshot to `training.log`."""
        _log_epoch(self.training, self.layer, epoch, self.history, self.snapshots)

    def start(self) -> None:
        """Continue from the checkpoint, if there is one, and log the points so far."""
        if self._checkpoint and self._checkpoint.exists():
            self._resume(self._checkpoint)
        else:
            self._keep_snapshot()
        log_progress(self.training, self.layer, self.progress())

    def restore(self, saved: Progress) -> None:
        """Take over another learner's `progress`, and write the checkpoint."""
        self._take(saved)
        self._write_checkpoint()

    def progress(self) -> Progress:
        """The parameters, the chains, the scores and the snapshots so far, by name."""
        progress = {**self.rbm.arrays(), "chains": self.chains, "history": np.array(self.history)}
        if self.snapshots:
            progress["snapshots"] = np.array(json.dumps(list(self.snapshots.items())))
        return progress

    def _resume(self, checkpoint: Path) -> None:
        """Take over the checkpoint's state, or raise InputError if it is damaged or another run's."""
        remedy = f"Delete it and any later layer's checkpoint to train again from layer {self.layer}."
        saved = read_arrays(checkpoint, remedy)
        is_complete = saved.keys() >= {*self.progress(), "fingerprint"}
        if not is_complete or str(saved["fingerprint"]) != self._fingerprint:
            raise InputError(f"{checkpoint} was written with other options, data or seed. {remedy}")
        self._take(saved)

    def _take(self, saved: Progress) -> None:
        """Go on from this `progress`."""
        self.rbm = rbm_of(saved)
        self.chains = saved["chains"]
        self.history = [tuple(row) for row in saved["history"].tolist()]
        self.snapshots = _snapshots_of(saved)

    def _keep_snapshot(self) -> None:
        """Measure the learner as it stands, if that is due."""
        measured = self.take_snapshot(self)
        if measured:
            self.snapshots[self.epochs_done] = measured

    @property
    def _checkpoint(self) -> Path | None:
        return checkpoint_of(self.training, self.layer)

    @cached_property
    def _fingerprint(self) -> str:
        """Text that names what is being trained. Checkpoints store it, so its form must not change.

        It covers the layer's own inputs, so a checkpoint cannot outlive a change in a layer below.
        """
        sums = list(self.input_checksums or [checksum(self.inputs.stored)])
        if self.labels is not None:
            sums.append(checksum(self.labels))
        return f"{self.recipe_fingerprint} {self.training.seed} {self.layer} {self.rbm.weights.shape} {sums}"

    def _write_checkpoint(self) -> None:
        if self._checkpoint:
            write_arrays(self._checkpoint, {**self.progress(), "fingerprint": np.array(self._fingerprint)})

    @cached_property
    def _scored_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that every epoch is scored on, and the unit to flip in each. No seed changes them."""
        random = np.random.default_rng(0)
        rows = random.choice(len(self.inputs), min(_SCORED_ROWS, len(self.inputs)), replace=False)
        return self.inputs.take(rows), random.integers(self.inputs.width, size=len(rows))


def checkpoint_of(training: Training, layer: int) -> Path | None:
    """The file of a layer's checkpoint, which may not exist yet; None if the training keeps none."""
    return None if training.checkpoints is None else training.checkpoints / f"layer-{layer}.npz"


def rbm_of(progress: Progress) -> RBM:
    """The machine in a learner's `progress`."""
    return RBM(**{each.name: progress[each.name] for each in fields(RBM) if each.name in progress})


def log_progress(training: Training, layer: int, progress: Progress) -> None:
    """Send the scores and the snapshots of every epoch in a layer's `progress` to `training.log`."""
    history, snapshots = progress["history"].tolist(), _snapshots_of(progress)
    for epoch in range(len(history) + 1):
        _log_epoch(training, layer, epoch, history, snapshots)


def _log_epoch(
    training: Training, layer: int, epoch: int, history: Sequence[Sequence[float]], snapshots: Snapshots
) -> None:
    """Send one epoch's point, if it has one. Epoch 0 can only have a snapshot."""
    scores = dict(zip(_SCORE_NAMES, history[epoch - 1], strict=True)) if epoch > 0 else {}
    if point := scores | snapshots.get(epoch, {}):
        training.log(layer, epoch, point)


def _snapshots_of(progress: Progress) -> Snapshots:
    return dict(json.loads(str(progress.get("snapshots", "[]"))))


def checksum(array: np.ndarray) -> int:
    """The CRC-32 of the array's bytes."""
    return zlib.crc32(np.ascontiguousarray(array).data)


def untrained(
    inputs: Samples, hidden: int, label_counts: np.ndarray | None, recipe: Recipe, seed: int, layer: int
) -> tuple[RBM, np.ndarray]:
    """A learner's first `rbm` and `chains`, for a layer of `hidden` units.

    The weights are random, the biases give the data's frequencies, and the chains have every unit off.
    `label_counts` says how many rows have each label, and is None for an unsupervised machine.
    """
    random = generator(seed, layer, 0)
    sample = inputs.take(random.choice(len(inputs), min(_MEAN_ROWS, len(inputs)), replace=False))
    mean = (sample.sum(axis=0, dtype=np.float32) + 1) / (len(sample) + 2)
    spread = recipe.first_weights_sd(inputs.width, hidden)
    arrays = {
        "weights": spread * random.standard_normal((inputs.width, hidden), dtype=np.float32),
        "visible_bias": np.log(mean / (1 - mean)),
        "hidden_bias": np.zeros(hidden),
    }
    if label_counts is not None:
        arrays["label_weights"] = spread * random.standard_normal((len(label_counts), hidden))
        arrays["label_bias"] = np.log((label_counts + 1) / (label_counts + 1).sum())
    rbm = RBM(**{name: array.astype(np.float32, copy=False) for name, array in arrays.items()})
    chains = np.zeros((recipe.batch(len(inputs)), hidden), dtype=np.uint8)
    return rbm, chains


def reconstruction_error(rbm: RBM, rows: np.ndarray) -> float:
    """The mean squared difference, for each unit, after passing probabilities up and down again."""
    reconstructed = rbm.visible_probabilities(rbm.hidden_probabilities(rows))
    return float(np.mean((reconstructed - rows) ** 2))


def pseudo_likelihood(rbm: RBM, rows: np.ndarray, flipped: np.ndarray) -> float:
    """Estimate sum_i log P(v_i | the other units), in nats a row, from one unit i in each row.

    `rows` has shape (rows, visible), and `flipped`, of shape (rows,), has each row's i. Real values are
    rounded first, since the machine gives probabilities to binary rows only.
    """
    bits = rows > 0.5
    was_on = bits[np.arange(len(bits)), flipped]
    change = np.where(was_on, -1, 1).astype(np.float32)
    inputs = rbm.hidden_input(bits)
    flipped_inputs = inputs + change[:, None] * rbm.weights[flipped]
    bias_change = change * rbm.visible_bias[flipped]
    log_odds_of_flip = bias_change + rbm.log_hidden_sum(flipped_inputs) - rbm.log_hidden_sum(inputs)
    return float(-bits.shape[1] * softplus(log_odds_of_flip).mean())
