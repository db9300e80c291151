"""Contrastive divergence in plain PyTorch: the definition that the other engines are tested against."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot, softplus

from ratexp.models.learner import Learner
from ratexp.models.rbm import RBM
from ratexp.models.recipe import Recipe, Reconstruction, Shuffle

Uniform = Callable[[torch.Size], Tensor]
"""Gives independent draws from [0, 1) in the given shape."""


@dataclass
class TorchRBM:
    """An `RBM` as tensors that training changes in place.

    The methods take `visible` of shape (rows, features), `labels` as one-hot rows of shape (rows, labels),
    and `hidden` of shape (rows, hidden). An unsupervised machine has 0 labels.
    """

    weights: Tensor
    visible_bias: Tensor
    hidden_bias: Tensor
    label_weights: Tensor
    label_bias: Tensor

    @classmethod
    def of(cls, rbm: RBM, device: str = "cpu") -> TorchRBM:
        """A copy of the RBM on a device."""
        no_labels = {"label_weights": rbm.weights[:0], "label_bias": rbm.visible_bias[:0]}
        arrays = {**no_labels, **rbm.arrays()}
        return cls(**{name: torch.tensor(array, device=device) for name, array in arrays.items()})

    def rbm(self) -> RBM:
        """A copy in NumPy."""
        return RBM(**{name: value.cpu().numpy().copy() for name, value in vars(self).items() if len(value)})

    def hidden_probabilities(self, visible: Tensor, labels: Tensor) -> Tensor:
        """P(h_j = 1 | v, y), of shape (rows, hidden)."""
        return torch.sigmoid(visible @ self.weights + labels @ self.label_weights + self.hidden_bias)

    def reconstruct(self, hidden: Tensor, how: Reconstruction, uniform: Uniform) -> tuple[Tensor, Tensor]:
        """(visible, labels) given the hidden states. The label is sampled, whatever `how` says."""
        visible = torch.sigmoid(hidden @ self.weights.T + self.visible_bias)
        if how == "sample":
            visible = bernoulli(visible, uniform)
        scores = hidden @ self.label_weights.T + self.label_bias
        if len(self.label_bias) == 0:
            return visible, scores  # which have no columns
        # The label is the first whose cumulative probability passes one uniform draw.
        cumulative = torch.softmax(scores, 1).cumsum(1)
        draws = uniform(torch.Size([len(scores), 1]))
        label = (cumulative[:, :-1] < draws).sum(1)
        return visible, one_hot(label, len(self.label_bias)).to(scores.dtype)

    def statistics(self, visible: Tensor, labels: Tensor, hidden: Tensor) -> list[Tensor]:
        """The gradient of -E, summed over the rows, in the order of the fields."""
        return [visible.T @ hidden, visible.sum(0), hidden.sum(0), labels.T @ hidden, labels.sum(0)]

    def label_gradient(self, visible: Tensor, labels: Tensor) -> list[Tensor]:
        """The exact gradient of log P(y | v), summed over the rows, in the order of the fields."""
        unlabelled_inputs = visible @ self.weights + self.hidden_bias
        inputs_by_label = unlabelled_inputs[:, None] + self.label_weights  # (rows, labels, hidden)
        label_probabilities = torch.softmax(softplus(inputs_by_label).sum(2) + self.label_bias, 1)
        surprise = labels - label_probabilities
        by_label = surprise[:, :, None] * torch.sigmoid(inputs_by_label)
        by_hidden_input = by_label.sum(1)
        return [
            visible.T @ by_hidden_input,
            torch.zeros_like(self.visible_bias),
            by_hidden_input.sum(0),
            by_label.sum(0),
            surprise.sum(0),
        ]


def bernoulli(probabilities: Tensor, uniform: Uniform) -> Tensor:
    """1.0 with each of the probabilities, and else 0.0."""
    return (uniform(probabilities.shape) < probabilities).to(probabilities.dtype)


def update(
    machine: TorchRBM,
    chains: Tensor,
    visible: Tensor,
    labels: Tensor,
    rate: float,
    recipe: Recipe,
    uniform: Uniform,
) -> None:
    """Learn from one minibatch, changing `machine` and `chains` in place.

    `chains` has the hidden states of a full minibatch, shape (batch, hidden). `visible` and `labels` are the
    data, as `TorchRBM` takes them, and may have fewer rows.
    """
    hidden = machine.hidden_probabilities(visible, labels)
    state = chains[: len(visible)] if recipe.method == "pcd" else bernoulli(hidden, uniform)
    for _ in range(recipe.gibbs_steps):
        dreamt = machine.reconstruct(state, recipe.reconstruction, uniform)
        dreamt_hidden = machine.hidden_probabilities(*dreamt)
        state = bernoulli(dreamt_hidden, uniform)
    chains[: len(visible)] = state

    positive = machine.statistics(visible, labels, hidden)
    negative = machine.statistics(*dreamt, dreamt_hidden)
    gradient = [data - model for data, model in zip(positive, negative, strict=True)]
    if recipe.label_weight != 1:  # log P(v, y) already holds log P(y | v) once
        for total, extra in zip(gradient, machine.label_gradient(visible, labels), strict=True):
            total += (recipe.label_weight - 1) * extra
    for parameter, total in zip(vars(machine).values(), gradient, strict=True):
        parameter += rate / len(chains) * total
    if recipe.weight_decay:
        machine.weights *= 1 - rate * recipe.weight_decay
        machine.label_weights *= 1 - rate * recipe.weight_decay


class ReferenceEngine:
    """An `Engine` for one learner, which calls `update` for each minibatch."""

    steps_at_once = 50

    def __init__(self, learner: Learner, recipe: Recipe) -> None:
        self.learner, self.recipe = learner, recipe
        self.device = "cuda" if learner.training.accelerator == "gpu" else "cpu"
        self.machine = TorchRBM.of(learner.rbm, self.device)
        self.chains = self._tensor(learner.chains)
        self.generator = torch.Generator(self.device)
        self.one_hot = np.eye(len(self.machine.label_bias))

    def start_epoch(self, shuffles: Sequence[Shuffle], rates: np.ndarray) -> None:
        self.order, self.rates = shuffles[0].order, rates
        self.generator.manual_seed(shuffles[0].key)

    def run(self, steps: range) -> None:
        batch, labels = len(self.chains), self.learner.labels
        for step in steps:
            rows = self.order[step * batch : (step + 1) * batch]
            visible = self._tensor(self.learner.inputs.take(rows))
            label_rows = visible[:, :0] if labels is None else self._tensor(self.one_hot[labels[rows]])
            rate = float(self.rates[step])
            update(self.machine, self.chains, visible, label_rows, rate, self.recipe, self._uniform)

    def results(self) -> list[tuple[RBM, np.ndarray]]:
        return [(self.machine.rbm(), self.chains.cpu().numpy().astype(np.uint8))]

    def close(self) -> None:
        """Nothing is held but memory."""

    def _uniform(self, shape: torch.Size) -> Tensor:
        """Draws from [0, 1), from the epoch's generator."""
        return torch.rand(shape, generator=self.generator, device=self.device)

    def _tensor(self, array: np.ndarray) -> Tensor:
        """A float32 copy on the device."""
        return torch.tensor(array, dtype=torch.float32, device=self.device)
