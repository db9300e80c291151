"""Training an MLP, as a LightningModel."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor
from torch.nn import functional

from ratexp import Dataset, LightningModel, Training
from ratexp.toolkit import check_size
from ratexp_mlp.migrations import upgrade_checkpoint
from ratexp_mlp.network import Weights, first_weights, hidden_states

if TYPE_CHECKING:
    from ratexp_mlp import MLP

_RAREST = 1e-4  # the least frequency that an output's first bias stands for


def train(mlp: MLP, dataset: Dataset, training: Training) -> Weights:
    """Run the epochs that the checkpoint lacks, and return the weights."""
    if mlp.task == "autoencoder":
        dataset = Dataset(dataset.train_samples, dataset.test_samples)
    if training.checkpoints:
        upgrade_checkpoint(training.checkpoints, mlp.weight_decay)
    module = MLPModule(mlp, dataset, training.seed)
    module.fit(dataset, training)
    return module.arrays()


class MLPModule(LightningModel):
    """An MLP in training, with parameters named as in `Weights`. With no labels it rebuilds its input."""

    centre: Tensor

    def __init__(self, mlp: MLP, dataset: Dataset, seed: int) -> None:
        super().__init__(mlp.epochs, mlp.batch_size, mlp.snapshots)
        self.mlp, self.dataset, self.seed = mlp, dataset, seed

    def __repr__(self) -> str:
        return repr(self.mlp)

    def build(self, inputs: int, classes: int) -> None:
        # The output starts at the data's frequencies. Learning those first would saturate a deep network.
        means = self.dataset.train_samples.mean()
        if self.dataset.train_labels is None:
            output_bias = logit(means.clip(_RAREST, 1 - _RAREST))
        else:
            _, counts = np.unique(self.dataset.train_labels, return_counts=True)
            output_bias = np.log(counts / counts.sum())
        sizes = self.mlp.sizes(inputs, len(output_bias))
        check_size(inputs, sizes[1:], min(self.batch_size, len(self.dataset.train_samples)))
        random = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(0, 0)))
        for name, array in first_weights(sizes, self.mlp.activation, means, output_bias, random).items():
            self.register_parameter(
                name, torch.nn.Parameter(torch.tensor(array), requires_grad=name != "centre")
            )
        self.linear_layers = len(sizes) - 1

    def arrays(self) -> Weights:
        """The weights as they stand, in NumPy."""
        return {name: tensor.cpu().numpy() for name, tensor in self.state_dict().items()}

    def states(self, rows: Tensor) -> list[Tensor]:
        # In NumPy, so that the last snapshot counts exactly the states that `MLP.encode` gives.
        layers = hidden_states(self.arrays(), len(self.mlp.widths), self.mlp.activation, rows.cpu().numpy())
        return [torch.from_numpy(bits).bool() for bits in layers]

    def forward(self, rows: Tensor) -> Tensor:
        """The output layer's logits."""
        activate = torch.relu if self.mlp.activation == "relu" else torch.tanh
        for number in range(1, self.linear_layers + 1):
            below = activate(rows) if number > 1 else rows - self.centre
            rows = torch.addmm(getattr(self, f"bias_{number}"), below, getattr(self, f"weights_{number}"))
        return rows

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), weight_decay=self.mlp.weight_decay, fused=True)

    def on_train_epoch_start(self) -> None:
        self.total_loss = torch.zeros((), dtype=torch.float64, device=self.device)

    def training_step(self, batch: tuple[Tensor, Tensor | None], step: int) -> Tensor:
        rows, labels = batch
        progress = (self.current_epoch + step / self.trainer.num_training_batches) / self.epochs
        self.trainer.optimizers[0].param_groups[0]["lr"] = self.mlp.learning_rate * (1 - progress)
        if labels is None:
            loss = functional.binary_cross_entropy_with_logits(self(rows), rows) * self.dataset.width
        else:
            loss = functional.cross_entropy(self(rows), labels)
        self.total_loss += loss.detach() * len(rows)  # quicker than logging every step
        return loss

    @torch.no_grad()
    def on_train_epoch_end(self) -> None:
        data = self.dataset
        self.log("loss", self.total_loss / len(data.train_samples))
        chunks = (
            torch.tensor(rows, dtype=torch.float32, device=self.device) for rows in data.test_samples.chunks()
        )
        if data.train_labels is None:
            error = sum((self(rows).sigmoid() - rows).square().sum().item() for rows in chunks)
            name, score = "test_reconstruction_error", error / (len(data.test_samples) * data.width)
        else:
            answers = torch.cat([self(rows).argmax(1) for rows in chunks]).cpu().numpy()
            name, score = "test_accuracy", np.mean(np.unique(data.train_labels)[answers] == data.test_labels)
        self.log(name, torch.tensor(score, dtype=torch.float64, device=self.device))
