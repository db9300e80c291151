"""Several RBMs of one shape, trained at once in batched matrix products: the GPU's engine.

A GPU's time goes on starting kernels, so an update is arranged to need few. The biases are the weights of a
unit on each side that is always on. A unit is sampled by comparing its input with logistic noise, which is
drawn ahead for a whole block of steps. Every buffer keeps its address, so that a block can be recorded as
a CUDA graph and replayed, and nothing waits for the GPU before the epoch's end.

Each learner's noise comes from its own generator, in amounts that do not depend on its companions.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from ratexp.models.engines.batched_layout import Feed, Layout
from ratexp.models.engines.graphs import replayed
from ratexp.models.learner import Learner
from ratexp.models.rbm import RBM
from ratexp.models.recipe import Recipe, Shuffle

_NOISE_AT_ONCE = 4_000_000  # numbers for each learner
_MOST_STEPS_AT_ONCE = 30  # longer graphs take longer to record, and save little


class BatchedEngine:
    def __init__(self, learners: Sequence[Learner], recipe: Recipe) -> None:
        self.recipe, self.layout = recipe, Layout.of(learners[0].rbm)
        device = torch.device("cuda" if learners[0].training.accelerator == "gpu" else "cpu")
        count, batch, layout = len(learners), len(learners[0].chains), self.layout

        def zeros(*shape: int) -> Tensor:
            return torch.zeros(shape, device=device)

        self.weights = torch.tensor(np.stack([layout.join(each.rbm) for each in learners]), device=device)
        self.chains = torch.tensor(np.stack([layout.pad(each.chains) for each in learners]), device=device)
        self.decaying = self.weights[:, : layout.bias_row, : layout.hidden]  # all but the biases
        # Visible units that keep their probabilities need no noise, so then only a label gets any.
        self.samples_visible = recipe.reconstruction == "sample"
        self.visible_noise_width = layout.rows if self.samples_visible else min(layout.labels, 1)
        self.draws = recipe.gibbs_steps + (recipe.method == "cd")
        per_step = self.draws * batch * (layout.rows + layout.columns)
        steps = recipe.steps(len(learners[0].inputs))
        blocks = -(-steps // max(1, min(_NOISE_AT_ONCE // per_step, _MOST_STEPS_AT_ONCE)))
        self.steps_at_once = block = -(-steps // blocks)

        self.feed = Feed(learners, layout, block, block * blocks, device)
        self.generators = [torch.Generator(device) for _ in learners]
        self.noise = zeros(count, block, self.draws, batch, self.visible_noise_width + layout.columns)
        self.visible = zeros(block, count, 2 * batch, layout.rows)  # each step's data, then its chains
        self.is_unit, self.is_bias_unit = zeros(layout.columns), zeros(layout.columns)
        self.is_unit[: layout.hidden], self.is_bias_unit[layout.hidden] = 1, 1
        self.label_numbers = torch.arange(layout.labels, device=device)
        self.learn_block = replayed(self._learn_block, [self.weights, self.chains])

    def start_epoch(self, shuffles: Sequence[Shuffle], rates: np.ndarray) -> None:
        self.feed.start_epoch(shuffles, rates)
        for generator, shuffle in zip(self.generators, shuffles, strict=True):
            generator.manual_seed(shuffle.key)

    def run(self, steps: range) -> None:
        self.feed.select(steps.start)
        for noise, generator in zip(self.noise, self.generators, strict=True):
            noise.uniform_(generator=generator)
        self.learn_block()

    def results(self) -> list[tuple[RBM, np.ndarray]]:
        weights, chains = self.weights.cpu().numpy(), self.chains[..., : self.layout.hidden].cpu().numpy()
        return [(self.layout.split(w), c.astype(np.uint8)) for w, c in zip(weights, chains, strict=True)]

    def close(self) -> None:
        del self.learn_block  # it refers back to the engine, which would keep the GPU's memory taken

    def _learn_block(self) -> None:
        """The epoch is padded to whole blocks with rows that count for nothing."""
        batch = self.chains.shape[1]
        self.feed.fill(self.visible[:, :, :batch])
        visible_noise, hidden_noise = self._thresholds()
        counted = self.feed.counted.unsqueeze(2)
        shares = counted * (self.feed.rates / batch).view(-1, 1, 1)
        signed = torch.cat([shares, -shares], 1)
        scales, offsets = signed * self.is_unit, signed * self.is_bias_unit
        for step, visible in enumerate(self.visible):
            inputs, state = self._gibbs(visible, visible_noise[:, step], hidden_noise[:, step])
            torch.where(counted[step], state, self.chains, out=self.chains)
            if self.recipe.label_weight != 1:
                self._follow_labels(visible[:, :batch], inputs[:, :batch], shares[step])
            hidden = torch.addcmul(offsets[step], inputs.sigmoid_(), scales[step])
            self.weights.baddbmm_(visible.mT, hidden)
            if self.recipe.weight_decay:
                self.decaying.mul_(1 - self.feed.rates[step] * self.recipe.weight_decay)

    def _thresholds(self) -> tuple[Tensor, Tensor]:
        """Turn uniform noise into what a unit's input must exceed: -inf for a bias unit, inf for padding.

        The labels' noise stays uniform.
        """
        layout = self.layout
        visible, hidden = self.noise.split([self.visible_noise_width, layout.columns], dim=-1)
        hidden.logit_()
        _fix_extra_units(hidden, layout.hidden, -torch.inf, torch.inf)
        if self.samples_visible:
            visible[..., : layout.features].logit_()
            _fix_extra_units(visible, layout.bias_row, -torch.inf, torch.inf)
        return visible, hidden

    def _gibbs(self, visible: Tensor, visible_noise: Tensor, hidden_noise: Tensor) -> tuple[Tensor, Tensor]:
        """Fill in the chains' half of `visible`. Return every row's hidden inputs, and the chains' states."""
        batch, labels = self.chains.shape[1], self.layout.label_rows
        data, dreamt = visible[:, :batch], visible[:, batch:]
        state, sampled = self.chains, torch.empty_like(self.chains)
        if self.recipe.method == "cd":
            state = torch.gt(data @ self.weights, hidden_noise[:, 0], out=sampled)
        for draw in range(self.draws - self.recipe.gibbs_steps, self.draws):
            inputs, noise = state @ self.weights.mT, visible_noise[:, draw]
            if self.samples_visible:
                torch.gt(inputs, noise, out=dreamt)
            else:
                torch.sigmoid(inputs, out=dreamt)
                _fix_extra_units(dreamt, self.layout.bias_row, 1, 0)
            if self.layout.labels:
                chance = noise[..., labels][..., :1] if self.samples_visible else noise
                passed = inputs[..., labels].softmax(2).cumsum(2)[..., :-1] < chance
                dreamt[..., labels].copy_(passed.sum(2, keepdim=True) == self.label_numbers)
            inputs = (visible if draw == self.draws - 1 else dreamt) @ self.weights
            state = torch.gt(inputs[:, -batch:], hidden_noise[:, draw], out=sampled)
        return inputs, state

    def _follow_labels(self, data: Tensor, inputs: Tensor, shares: Tensor) -> None:
        """Add the part of the gradient of log P(y | v) that the joint likelihood does not hold."""
        rows, hidden = self.layout.label_rows, self.layout.hidden
        labels, weights = data[..., rows], self.weights[:, rows]
        by_label = (inputs - labels @ weights).unsqueeze(2) + weights.unsqueeze(1)
        scores = softplus(by_label[..., :hidden]).sum(3) + weights[..., hidden].unsqueeze(1)
        surprise = (labels - scores.softmax(2)) * (shares * (self.recipe.label_weight - 1))
        by_label = torch.addcmul(self.is_bias_unit, by_label.sigmoid_(), self.is_unit) * surprise.unsqueeze(3)
        unlabelled = data.clone()
        unlabelled[..., rows].zero_()
        self.weights.baddbmm_(unlabelled.mT, by_label.sum(2))
        weights.add_(by_label.sum(1))


def _fix_extra_units(values: Tensor, bias_unit: int, for_bias: float, for_padding: float) -> None:
    values[..., bias_unit].fill_(for_bias)
    values[..., bias_unit + 1 :].fill_(for_padding)
