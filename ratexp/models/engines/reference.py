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
class Machine:
    """An RBM's parameters, or their gradients. Labels are one-hot rows, of length 0 when there are none."""

    weights: Tensor
    visible_bias: Tensor
    hidden_bias: Tensor
    label_weights: Tensor
    label_bias: Tensor

    @classmethod
    def of(cls, rbm: RBM, device: str = "cpu") -> Machine:
        no_labels = {"label_weights": rbm.weights[:0], "label_bias": rbm.visible_bias[:0]}
        arrays = {**no_labels, **rbm.arrays()}
        return cls(**{name: torch.tensor(array, device=device) for name, array in arrays.items()})

    def rbm(self) -> RBM:
        return RBM(**{name: value.cpu().numpy().copy() for name, value in vars(self).items() if len(value)})

    def hidden_probabilities(self, visible: Tensor, labels: Tensor) -> Tensor:
        return torch.sigmoid(visible @ self.weights + labels @ self.label_weights + self.hidden_bias)

    def reconstruct(self, hidden: Tensor, how: Reconstruction, uniform: Uniform) -> tuple[Tensor, Tensor]:
        """The visible units, and the label, which is always sampled."""
        visible = torch.sigmoid(hidden @ self.weights.T + self.visible_bias)
        if how == "sample":
            visible = bernoulli(visible, uniform)
        scores = hidden @ self.label_weights.T + self.label_bias
        if not len(self.label_bias):
            return visible, scores
        passed = torch.softmax(scores, 1).cumsum(1)[:, :-1] < uniform(scores[:, :1].shape)
        return visible, one_hot(passed.sum(1), len(self.label_bias)).to(scores.dtype)

    def statistics(self, visible: Tensor, labels: Tensor, hidden: Tensor) -> list[Tensor]:
        """The gradient of -E, summed over the rows, in the order of the fields."""
        return [visible.T @ hidden, visible.sum(0), hidden.sum(0), labels.T @ hidden, labels.sum(0)]

    def label_gradient(self, visible: Tensor, labels: Tensor) -> list[Tensor]:
        """The exact gradient of log P(y | v), summed over the rows."""
        inputs = (visible @ self.weights + self.hidden_bias)[:, None] + self.label_weights
        surprise = labels - torch.softmax(softplus(inputs).sum(2) + self.label_bias, 1)
        by_label = surprise[:, :, None] * torch.sigmoid(inputs)
        hidden = by_label.sum(1)
        unmoved = torch.zeros_like(self.visible_bias)
        return [visible.T @ hidden, unmoved, hidden.sum(0), by_label.sum(0), surprise.sum(0)]


def bernoulli(probabilities: Tensor, uniform: Uniform) -> Tensor:
    return (uniform(probabilities.shape) < probabilities).to(probabilities.dtype)


def update(
    machine: Machine,
    chains: Tensor,
    visible: Tensor,
    labels: Tensor,
    rate: float,
    recipe: Recipe,
    uniform: Uniform,
) -> None:
    """Learn from one minibatch, changing `machine` and `chains` in place."""
    hidden = machine.hidden_probabilities(visible, labels)
    state = chains[: len(visible)] if recipe.method == "pcd" else bernoulli(hidden, uniform)
    for _ in range(recipe.gibbs_steps):
        dreamt = machine.reconstruct(state, recipe.reconstruction, uniform)
        dreamt_hidden = machine.hidden_probabilities(*dreamt)
        state = bernoulli(dreamt_hidden, uniform)
    chains[: len(visible)] = state

    positive, negative = (
        machine.statistics(visible, labels, hidden),
        machine.statistics(*dreamt, dreamt_hidden),
    )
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
    steps_at_once = 50

    def __init__(self, learner: Learner, recipe: Recipe) -> None:
        self.learner, self.recipe = learner, recipe
        self.device = "cuda" if learner.training.accelerator == "gpu" else "cpu"
        self.machine = Machine.of(learner.rbm, self.device)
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
            marked = visible[:, :0] if labels is None else self._tensor(self.one_hot[labels[rows]])
            update(
                self.machine, self.chains, visible, marked, float(self.rates[step]), self.recipe, self.uniform
            )

    def uniform(self, shape: torch.Size) -> Tensor:
        return torch.rand(shape, generator=self.generator, device=self.device)

    def results(self) -> list[tuple[RBM, np.ndarray]]:
        return [(self.machine.rbm(), self.chains.cpu().numpy().astype(np.uint8))]

    def close(self) -> None:
        """Nothing is held but memory."""

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.device)
