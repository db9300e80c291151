"""Training an MLP with Lightning, with a checkpoint after each epoch."""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch
from pytorch_lightning import LightningModule
from scipy.special import logit
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from ratexp.contracts import Dataset, Training
from ratexp.errors import InputError, RatexpError
from ratexp.models import engines, options, snapshots
from ratexp.models.lightning import QuietTrainer, progress_bar
from ratexp.models.recipe import generator
from ratexp.models.storage import read_arrays, write_arrays
from ratexp_mlp.network import Weights, first_weights, hidden_states

if TYPE_CHECKING:
    from ratexp_mlp import MLP

_CHECKPOINT = "mlp.npz"
_RAREST = 1e-4


def train(model: MLP, dataset: Dataset, training: Training) -> Weights:
    """Run the epochs that the checkpoint lacks, and return the weights."""
    engines.check(training)
    with engines.limited_threads(training):
        module = MLPModule(model, dataset, training)
        module.start()
        done, steps = module.epochs_done, module.steps
        if done < model.epochs:
            with progress_bar(model.task, training, done * steps, model.epochs * steps) as module.bar:
                QuietTrainer(training).fit(module, model.epochs - done)
    return module.arrays()


class MLPModule(LightningModule):
    """An epoch's chance comes from the seed and the epoch's number, so a checkpoint needs no generator.

    `points` holds the (layer, epoch, scores) logged so far, and `moments` AdamW's state by parameter.
    """

    bar: tqdm

    def __init__(self, model: MLP, dataset: Dataset, setting: Training) -> None:
        super().__init__()
        self.model, self.dataset, self.setting = model, dataset, setting
        self.steps = math.ceil(len(dataset.train_samples) / model.batch_size)
        self.classifies = model.task == "classifier"
        means = dataset.train_samples.mean()
        # The output starts at the data's frequencies. Learning those first would saturate a deep network.
        output_bias = logit(means.clip(_RAREST, 1 - _RAREST))
        if self.classifies:  # labels that only test rows carry get no unit, so that they reach no state
            self.classes, self.targets = np.unique(np.asarray(dataset.train_labels), return_inverse=True)
            output_bias = np.log(np.bincount(self.targets) / len(self.targets))
        sizes = model.sizes(dataset.width, len(output_bias))
        options.check_size(dataset.width, sizes[1:], min(model.batch_size, len(dataset.train_samples)))
        self.weights = _parameters(
            first_weights(sizes, model.activation, means, output_bias, generator(setting.seed, 0, 0))
        )
        self.epochs_done = 0
        self.points: list[tuple[int, int, dict[str, float]]] = []
        self.moments: dict[str, np.ndarray] = {}
        self.checkpoint = setting.checkpoints / _CHECKPOINT if setting.checkpoints else None
        data = (dataset.train_samples.stored, *([self.targets] if self.classifies else []))
        sums = [zlib.crc32(np.ascontiguousarray(array).data) for array in data]
        self.fingerprint = f"{model!r} {setting.seed} {sums}"

    def start(self) -> None:
        """Continue from the checkpoint, if there is one, and log the points so far."""
        if self.checkpoint and self.checkpoint.exists():
            remedy = "Delete it to train again from the start."
            saved = read_arrays(self.checkpoint, remedy)
            if str(saved.get("fingerprint")) != self.fingerprint:
                raise InputError(f"{self.checkpoint} was written with other options, data or seed. {remedy}")
            self.weights = _parameters({name: saved[name] for name in self.weights})
            self.moments = {name: array for name, array in saved.items() if "." in name}
            self.epochs_done, self.points = json.loads(str(saved["progress"]))
        else:
            self.points = self._snapshot()
        for point in self.points:
            self.setting.log(*point)

    def arrays(self) -> Weights:
        return {name: value.detach().cpu().numpy() for name, value in self.weights.items()}

    def forward(self, rows: Tensor) -> Tensor:
        """The output layer's logits."""
        activate = torch.relu if self.model.activation == "relu" else torch.tanh
        for number in range(1, len(self.weights) // 2 + 1):
            below = activate(rows) if number > 1 else rows - self.weights["centre"].detach()
            rows = torch.addmm(self.weights[f"bias_{number}"], below, self.weights[f"weights_{number}"])
        return rows

    def configure_optimizers(self) -> torch.optim.Optimizer:
        self.optimizer = torch.optim.AdamW(
            self.parameters(), weight_decay=self.model.weight_decay, fused=True
        )
        for key, array in self.moments.items():
            name, moment = key.split(".")
            self.optimizer.state[self.weights[name]][moment] = torch.tensor(array, device=self.device)
        return self.optimizer

    def train_dataloader(self) -> range:
        """A batch is its number in the epoch, and `training_step` unpacks its rows."""
        return range(self.steps)

    def on_train_epoch_start(self) -> None:
        random = generator(self.setting.seed, 0, self.epochs_done + 1)
        self.order = random.permutation(len(self.dataset.train_samples))
        self.total_loss = torch.zeros((), dtype=torch.float64, device=self.device)

    def training_step(self, step: int) -> Tensor:
        progress = (self.epochs_done + step / self.steps) / self.model.epochs
        self.optimizer.param_groups[0]["lr"] = self.model.learning_rate * (1 - progress)
        chosen = self.order[step * self.model.batch_size : (step + 1) * self.model.batch_size]
        rows = self._tensor(self.dataset.train_samples.take(chosen))
        if self.classifies:
            targets = torch.as_tensor(self.targets[chosen], device=self.device)
            loss = functional.cross_entropy(self(rows), targets)
        else:
            loss = functional.binary_cross_entropy_with_logits(self(rows), rows) * self.dataset.width
        self.total_loss += loss.detach() * len(chosen)
        self.bar.update()
        return loss

    def on_train_epoch_end(self) -> None:
        self.epochs_done += 1
        if not all(value.isfinite().all() for value in (self.total_loss, *self.parameters())):
            raise RatexpError(f"Training diverged in epoch {self.epochs_done}. Lower model.learning_rate.")
        scores = {"loss": self.total_loss.item() / len(self.order), **self._held_out_score()}
        # The scores concern the whole network, and stand with its last counted layer.
        points = [(len(self.model.widths), self.epochs_done, scores), *self._snapshot()]
        self.points += points
        if self.checkpoint:
            moments = {
                f"{name}.{moment}": tensor.cpu().numpy()
                for name, value in self.weights.items()
                for moment, tensor in self.optimizer.state[value].items()
            }
            about = {"fingerprint": self.fingerprint, "progress": json.dumps([self.epochs_done, self.points])}
            write_arrays(self.checkpoint, {**self.arrays(), **moments, **about})
        for point in points:
            self.setting.log(*point)

    @torch.no_grad()
    def _held_out_score(self) -> dict[str, float]:
        samples = self.dataset.test_samples
        chunks: Iterator[Tensor] = map(self._tensor, samples.chunks())
        if self.classifies:
            answers = torch.cat([self(rows).argmax(1) for rows in chunks]).cpu().numpy()
            return {"test_accuracy": float(np.mean(self.classes[answers] == self.dataset.test_labels))}
        error = sum((self(rows).sigmoid() - rows).square().sum().item() for rows in chunks)
        return {"test_reconstruction_error": error / (len(samples) * samples.width)}

    def _snapshot(self) -> list[tuple[int, int, dict[str, float]]]:
        model, weights = self.model, self.arrays()
        if not snapshots.is_due(self.epochs_done, model.snapshots or (), model.epochs):
            return []
        packed = []
        for rows in self.dataset.train_samples.chunks():
            states = hidden_states(weights, len(model.widths), model.activation, rows)
            packed.append([np.packbits(bits, axis=1) for bits in states])
        counts = [snapshots.state_counts(np.concatenate(layer)) for layer in zip(*packed, strict=True)]
        return [
            (number, self.epochs_done, snapshots.measures(own, below))
            for number, (own, below) in enumerate(zip(counts, [None, *counts], strict=False), start=1)
        ]

    def _tensor(self, rows: np.ndarray) -> Tensor:
        return torch.tensor(rows, dtype=torch.float32, device=self.device)


def _parameters(weights: Weights) -> torch.nn.ParameterDict:
    return torch.nn.ParameterDict({name: torch.tensor(array) for name, array in weights.items()})
