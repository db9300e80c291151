"""A LightningModule as a model, with checkpoints, exact resuming and curves. Importing this loads torch."""

from __future__ import annotations

import inspect
import math
import pickle
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from ratexp.contracts import Dataset, Samples, Training
from ratexp.errors import InputError, RatexpError
from ratexp.models import engines, options, snapshots
from ratexp.models.learner import checksum
from ratexp.models.lightning import QuietTrainer
from ratexp.models.recipe import generator
from ratexp.models.storage import read_arrays, write_arrays
from ratexp.toolkit import atomic, checked, describe_call, progress_bar, warn

WEIGHTS_FILE = "weights.npz"
UNSEEN_LABEL = -100  # which torch's cross-entropy ignores

_SIZES = "build.sizes"  # in the weights' file: the arguments of `build`
_UNREADABLE = (OSError, RuntimeError, EOFError, KeyError, zipfile.BadZipFile, pickle.UnpicklingError)

Point = tuple[int, int, dict[str, float]]  # the arguments of `Training.log`


class LightningModel(LightningModule):
    """A LightningModule that is a `Model`: it gains checkpoints, exact resuming, curves and snapshots.

    A subclass defines `build` and `states`, and Lightning's `training_step` and `configure_optimizers`. It
    keeps each of its arguments as an attribute of the same name.

    A batch is ``(rows, labels)``: float32 of shape (rows, inputs), and int64 or None. Labels count the
    training rows' classes from 0. A `validation_step`, if there is one, gets the held-out rows, where any
    other class is -100. What `self.log` holds at an epoch's end is a point of the training curves.

    Parameters
    ----------
    epochs : int, default 10
        Passes over the training rows. 0 leaves the network untrained.
    batch_size : int, default 100
        Rows in a minibatch.
    snapshots : sequence of int, optional
        The epochs after which each layer is measured, for `analysis=dynamics`. They change no weight.

    Examples
    --------
    >>> import torch
    >>> class Bottleneck(ratexp.LightningModel):
    ...     def build(self, inputs, classes):
    ...         self.hidden, self.output = torch.nn.Linear(inputs, 4), torch.nn.Linear(4, classes)
    ...     def states(self, rows):
    ...         return [self.hidden(rows) > 0]
    ...     def training_step(self, batch):
    ...         rows, labels = batch
    ...         return torch.nn.functional.cross_entropy(self.output(self.hidden(rows).tanh()), labels)
    ...     def configure_optimizers(self):
    ...         return torch.optim.Adam(self.parameters())
    >>> ratexp.testing.check_model(Bottleneck, epochs=1)
    """

    CHECKPOINT_FILE = "lightning.ckpt"

    @checked("model")
    def __init__(
        self,
        epochs: options.Epochs = 10,
        batch_size: options.BatchSize = 100,
        snapshots: options.Snapshots = None,
    ) -> None:
        super().__init__()
        self.epochs = epochs
        self.batch_size = batch_size
        self.snapshots = snapshots
        self._sizes: tuple[int, int] | None = None  # the arguments of `build`, once it has been called

    def build(self, inputs: int, classes: int) -> None:
        """Make the layers, for rows of so many `inputs`. `classes` is 0 for data with no labels.

        Make none in the constructor: only here and in training is torch's generator seeded.
        """
        raise InputError(
            f"{type(self).__name__} needs a method build(inputs, classes) that makes its layers."
        )

    def states(self, rows: Tensor) -> Sequence[Tensor]:
        """Return a bool tensor of shape (rows, units) for each layer, from the input up."""
        raise InputError(f"{type(self).__name__} needs a method states(rows) that gives each layer's bits.")

    def get_params(self) -> dict[str, Any]:
        """Return the arguments that would make this model again, by name."""
        names = inspect.signature(type(self)).parameters
        return {name: getattr(self, name) for name in names if hasattr(self, name)}

    def __repr__(self) -> str:
        return describe_call(type(self), self.get_params())

    def fit(self, dataset: Dataset, training: Training) -> None:
        """Build and train, continuing from the checkpoint in `training.checkpoints`, if there is one."""
        engines.check(training)
        gpus = [torch.cuda.current_device()] if training.accelerator == "gpu" else []
        with engines.limited_threads(training), torch.random.fork_rng(gpus):
            _Fitting(self, dataset, training).run()

    def encode(self, samples: np.ndarray) -> list[np.ndarray]:
        """Each layer's `states` in evaluation mode, as rows of 0s and 1s."""
        if self._sizes is None:
            raise RatexpError("This network has no weights yet. Call fit or load first.")
        rows = options.checked_rows(samples, self._sizes[0], "the samples")
        in_training_mode = [part for part in self.modules() if part.training]
        try:
            self.eval()
            with torch.no_grad():
                layers = self.states(torch.tensor(rows, dtype=torch.float32, device=self.device))
        finally:
            for part in in_training_mode:
                part.training = True
        if len(layers) == 0 or any(layer.dtype != torch.bool or layer.ndim != 2 for layer in layers):
            raise InputError(
                f"{type(self).__name__}.states must give a list of bool tensors of shape (rows, units), "
                "as in [hidden > 0]."
            )
        return [layer.cpu().numpy().astype(np.uint8) for layer in layers]

    def save(self, folder: Path) -> None:
        """Write the `state_dict` to a file in the folder, as plain arrays."""
        arrays = {name: tensor.cpu().numpy() for name, tensor in self.state_dict().items()}
        write_arrays(folder / WEIGHTS_FILE, {**arrays, _SIZES: self._sizes})

    def load(self, folder: Path) -> None:
        """Build the layers, and read what `save` wrote into them."""
        path = folder / WEIGHTS_FILE
        saved = read_arrays(path, "Train the model again.")
        try:
            inputs, classes = saved.pop(_SIZES).tolist()
            with torch.random.fork_rng([]):
                self.build(inputs, classes)
            self.load_state_dict({name: torch.tensor(array) for name, array in saved.items()})
        except (KeyError, RuntimeError):
            raise InputError(
                f"{path} does not hold a {self!r}. Load it with the code and options that trained it."
            ) from None
        self._sizes = (inputs, classes)


class _Batches:
    """Rows and labels in minibatches, in the `order` that stands when an epoch takes its first."""

    def __init__(self, samples: Samples, labels: np.ndarray | None, size: int) -> None:
        self.samples, self.labels, self.size = samples, labels, size
        self.order = np.arange(len(samples))

    def __len__(self) -> int:
        return math.ceil(len(self.order) / self.size)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor | None]]:
        for start in range(0, len(self.order), self.size):
            chosen = self.order[start : start + self.size]
            rows = torch.tensor(self.samples.take(chosen), dtype=torch.float32)
            yield rows, None if self.labels is None else torch.from_numpy(self.labels[chosen])


class _Fitting(Callback):
    """One fit of a LightningModel.

    An epoch's chance comes from the seed and the epoch's number, so a checkpoint needs no generator's state.
    A checkpoint is Lightning's own, with `fingerprint`, `epochs_done` and `points` under the key "ratexp".
    """

    def __init__(self, model: LightningModel, dataset: Dataset, training: Training) -> None:
        self.model, self.training = model, training
        self.checkpoint = training.checkpoints / model.CHECKPOINT_FILE if training.checkpoints else None
        train_labels, test_labels = _numbered_labels(dataset)
        self.batches = _Batches(dataset.train_samples, train_labels, model.batch_size)
        self.held_out = _Batches(dataset.test_samples, test_labels, model.batch_size)
        sums = [
            checksum(array) for array in (dataset.train_samples.stored, train_labels) if array is not None
        ]
        self.fingerprint = f"{model!r} {training.seed} {sums}"
        self.epochs_done = 0
        self.points: list[Point] = []

    def run(self) -> None:
        """Build the model, and train the epochs that the checkpoint lacks."""
        model, samples, labels = self.model, self.batches.samples, self.batches.labels
        self._seed(epoch=0)
        model._sizes = (samples.width, 0 if labels is None else int(labels.max()) + 1)
        model.build(*model._sizes)
        self.depth = len(model.encode(samples.take(slice(2))))

        resumed = self.checkpoint if self.checkpoint and self.checkpoint.exists() else None
        if resumed:
            self._resume(resumed)
        else:
            self.points = self._snapshot()
        for point in self.points:
            self.training.log(*point)
        if self.epochs_done == model.epochs:
            return

        steps = len(self.batches)
        validates = type(model).validation_step is not LightningModule.validation_step
        total, done = model.epochs * steps, self.epochs_done * steps
        with progress_bar(
            "training", total, "batches", is_shown=self.training.progress, done=done
        ) as self.bar:
            QuietTrainer(self.training, [self]).fit(
                model,
                model.epochs,
                train_dataloaders=self.batches,
                val_dataloaders=self.held_out if validates else None,
                ckpt_path=resumed,
                weights_only=True,
            )

    # An epoch is closed only when the next starts, or training ends, since Lightning steps some schedulers
    # after `on_train_epoch_end`.

    def on_train_epoch_start(self, trainer: Trainer, model: LightningModule) -> None:
        self._close_epoch(trainer)
        self._seed(self.epochs_done + 1)

    def on_train_end(self, trainer: Trainer, model: LightningModule) -> None:
        self._close_epoch(trainer)

    def on_train_batch_end(self, *_: Any) -> None:
        self.bar.update()

    def on_save_checkpoint(
        self, trainer: Trainer, model: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint["ratexp"] = {
            "fingerprint": self.fingerprint,
            "epochs_done": self.epochs_done,
            "points": self.points,
        }

    def on_load_checkpoint(
        self, trainer: Trainer, model: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        # Lightning had counted the next epoch as begun, and would resume it with the last one's batches done.
        between_epochs = dict.fromkeys(("ready", "started", "processed", "completed"), self.epochs_done)
        checkpoint["loops"]["fit_loop"]["epoch_progress"] = {
            "total": between_epochs,
            "current": between_epochs,
        }

    def _close_epoch(self, trainer: Trainer) -> None:
        """If Lightning has finished another epoch: check it, measure it, write the checkpoint and log it."""
        if trainer.current_epoch <= self.epochs_done:
            return
        self.epochs_done = trainer.current_epoch
        if not all(parameter.isfinite().all() for parameter in self.model.parameters()):
            raise RatexpError(f"Training diverged in epoch {self.epochs_done}. Lower model.learning_rate.")
        # The scores concern the whole network, and stand with its last counted layer.
        scores = {name: float(value) for name, value in trainer.callback_metrics.items()}
        points = [(self.depth, self.epochs_done, scores)] if scores else []
        points += self._snapshot()
        self.points += points
        if self.checkpoint:
            self._write(trainer, self.checkpoint)
        for point in points:
            self.training.log(*point)

    def _seed(self, epoch: int) -> None:
        """Set the rows' order and torch's generators for an epoch, counted from 1. 0 is for building."""
        random = generator(self.training.seed, 0, epoch)
        self.batches.order = random.permutation(len(self.batches.samples))
        torch_seed = int(random.integers(2**63))
        torch.default_generator.manual_seed(torch_seed)
        if self.training.accelerator == "gpu":
            torch.cuda.manual_seed(torch_seed)

    def _snapshot(self) -> list[Point]:
        """Each layer's measures on the training rows as the model stands, or [] if none are due."""
        if not snapshots.is_due(self.epochs_done, self.model.snapshots or (), self.model.epochs):
            return []
        packed_by_chunk = []
        for rows in self.batches.samples.chunks():
            packed_by_chunk.append([np.packbits(bits, axis=1) for bits in self.model.encode(rows)])
        points, counts_below = [], None
        for layer, packed in enumerate(zip(*packed_by_chunk, strict=True), start=1):
            counts = snapshots.state_counts(np.concatenate(packed))
            points.append((layer, self.epochs_done, snapshots.measures(counts, counts_below)))
            counts_below = counts
        return points

    def _write(self, trainer: Trainer, checkpoint: Path) -> None:
        """Replace the checkpoint whole. After the first epoch, warn if it could not be read again."""
        with atomic(checkpoint) as partial:
            trainer.save_checkpoint(partial, weights_only=False)  # here False means with the optimizers
        if self.epochs_done == 1:
            objects = torch.serialization.get_unsafe_globals_in_checkpoint(checkpoint)
            if objects:
                warn(
                    f"This model cannot be resumed, since its checkpoint holds {', '.join(sorted(objects))}, "
                    "whose loading could run code. Keep to tensors and Python's own numbers."
                )

    def _resume(self, checkpoint: Path) -> None:
        """Take the checkpoint's weights and record, or raise InputError if damaged or another run's."""
        remedy = "Delete it to train again from the start."
        try:
            with zipfile.ZipFile(checkpoint) as archive:
                if archive.testzip():
                    raise zipfile.BadZipFile
            saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
            record = saved["ratexp"]
        except _UNREADABLE:
            raise InputError(f"{checkpoint} is damaged, or holds more than plain data. {remedy}") from None
        if record["fingerprint"] != self.fingerprint:
            raise InputError(f"{checkpoint} was written with other options, data or seed. {remedy}")
        self.model.load_state_dict(saved["state_dict"])
        self.epochs_done, self.points = record["epochs_done"], record["points"]


def _numbered_labels(dataset: Dataset) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The training and held-out labels as int64, numbered without gaps by the training rows' classes alone.

    So a class that only held-out rows have gets no unit, and can reach no state.
    """
    if dataset.train_labels is None or dataset.test_labels is None:
        return None, None
    classes = np.unique(dataset.train_labels)
    numbers = np.full(len(dataset.label_names), UNSEEN_LABEL, np.int64)
    numbers[classes] = np.arange(len(classes))
    return numbers[dataset.train_labels], numbers[dataset.test_labels]
