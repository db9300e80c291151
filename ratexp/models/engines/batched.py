"""Several RBMs of one shape, trained at once in batched matrix products: the GPU's engine.

A GPU's time goes on starting kernels, so an update is arranged to need few. The biases are the weights of a
unit on each side that is always on. A unit is sampled by comparing its input with logistic noise, which is
drawn ahead for a whole *block* of steps. Every buffer keeps its address, so that a block can be recorded as
a CUDA graph and replayed, and nothing waits for the GPU before the epoch's end.

Each learner's noise comes from its own generator, in amounts that do not depend on its companions.

In the shapes below, `rows` and `columns` are those of `MatrixLayout`: the visible and the hidden units.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from ratexp.contracts import Samples
from ratexp.models.engines.gpu import replayed
from ratexp.models.learner import Learner
from ratexp.models.rbm import RBM
from ratexp.models.recipe import Recipe, Shuffle

_NOISE_AT_ONCE = 4_000_000  # numbers for each learner
_MOST_STEPS_AT_ONCE = 30  # longer graphs take longer to record, and save little
_ALIGNMENT = 8  # tensor cores want sizes that are multiples of it
_ROWS_AT_ONCE = 8192  # in `thresholded`


@dataclass(frozen=True)
class MatrixLayout:
    """How all parameters of an RBM with so many features, labels and hidden units form one matrix.

    Its rows are the features, the labels, a bias unit and padding. Its columns are the hidden units,
    a bias unit and padding. A bias unit is always on, and padding is always off.
    """

    features: int
    labels: int
    hidden: int

    @classmethod
    def of(cls, rbm: RBM) -> MatrixLayout:
        """The layout for this RBM's shape."""
        return cls(len(rbm.visible_bias), rbm.label_count, len(rbm.hidden_bias))

    @property
    def label_rows(self) -> slice:
        return slice(self.features, self.bias_row)

    @property
    def bias_row(self) -> int:
        return self.features + self.labels

    @property
    def bias_column(self) -> int:
        return self.hidden

    @property
    def rows(self) -> int:
        return _ALIGNMENT * math.ceil((self.bias_row + 1) / _ALIGNMENT)

    @property
    def columns(self) -> int:
        return _ALIGNMENT * math.ceil((self.bias_column + 1) / _ALIGNMENT)

    def join(self, rbm: RBM) -> np.ndarray:
        """The RBM's parameters as one float32 matrix of shape (rows, columns)."""
        matrix = np.zeros((self.rows, self.columns), np.float32)
        places = self._places()
        for name, array in rbm.arrays().items():
            matrix[places[name]] = array
        return matrix

    def split(self, matrix: np.ndarray) -> RBM:
        """The inverse of `join`. The RBM has copies."""
        parts = {name: matrix[place].copy() for name, place in self._places().items()}
        return RBM(**{name: part for name, part in parts.items() if part.size})

    def pad(self, chains: np.ndarray) -> np.ndarray:
        """Hidden states of shape (chains, hidden) as float32 (chains, columns), with the bias unit on."""
        padded = np.zeros((len(chains), self.columns), np.float32)
        padded[:, : self.hidden] = chains
        padded[:, self.bias_column] = 1
        return padded

    def _places(self) -> dict[str, tuple[int | slice, int | slice]]:
        """The index of each of an RBM's arrays in the matrix."""
        features, hidden = slice(self.features), slice(self.hidden)
        return {
            "weights": (features, hidden),
            "visible_bias": (features, self.bias_column),
            "hidden_bias": (self.bias_row, hidden),
            "label_weights": (self.label_rows, hidden),
            "label_bias": (self.label_rows, self.bias_column),
        }


class BlockFeed:
    """The learners' data on the device, still packed, handed out a block of steps at a time.

    An epoch has `blocks` blocks of `block_steps` steps, padded with rows that count for nothing.

    Attributes
    ----------
    order : int64 (block steps, learners, batch)
        The samples in each minibatch of the selected block.
    rates : float32 (block steps,)
        Its learning rates.
    is_counted : bool (block steps, batch)
        False for its rows that are padding.
    """

    def __init__(
        self,
        learners: Sequence[Learner],
        layout: MatrixLayout,
        block_steps: int,
        blocks: int,
        device: torch.device,
    ) -> None:
        first = learners[0]
        steps, batch = block_steps * blocks, len(first.chains)
        self.layout = layout
        share_inputs = all(learner.inputs is first.inputs for learner in learners)  # as in the first layer
        owners = [first] if share_inputs else learners
        self.data = torch.from_numpy(np.stack([owner.inputs.stored for owner in owners])).to(device)
        self.data_of_learner = torch.arange(len(owners), device=device).view(1, -1, 1)  # to go with `order`
        self.labels = None if first.labels is None else torch.tensor(first.labels, device=device)

        self.epoch_order = torch.zeros((steps, len(learners), batch), dtype=torch.int64, device=device)
        self.epoch_rates = torch.zeros(steps, device=device)
        positions = torch.arange(steps * batch, device=device).view(steps, batch)
        self.epoch_is_counted = positions < len(first.inputs)
        self.order = self.epoch_order[:block_steps].clone()
        self.rates = self.epoch_rates[:block_steps].clone()
        self.is_counted = self.epoch_is_counted[:block_steps].clone()

    def start_epoch(self, shuffles: Sequence[Shuffle], rates: np.ndarray) -> None:
        """Send each learner's order of samples, and each step's learning rate, to the device."""
        steps, learners, batch = self.epoch_order.shape
        order = np.zeros((learners, steps * batch), np.int64)
        order[:, : len(shuffles[0].order)] = [shuffle.order for shuffle in shuffles]
        self.epoch_order.copy_(torch.from_numpy(order).view(learners, steps, batch).transpose(0, 1))
        self.epoch_rates[: len(rates)].copy_(torch.from_numpy(rates))

    def select(self, first_step: int) -> None:
        """Overwrite the attributes with those of the block that starts at this step."""
        steps = slice(first_step, first_step + len(self.order))
        self.order.copy_(self.epoch_order[steps])
        self.rates.copy_(self.epoch_rates[steps])
        self.is_counted.copy_(self.epoch_is_counted[steps])

    def fill(self, visible: Tensor) -> None:
        """Write the block's data into `visible`, of shape (block steps, learners, batch, rows)."""
        layout = self.layout
        stored = self.data[self.data_of_learner, self.order]
        visible[..., : layout.features].copy_(_unpacked(stored, layout.features))
        if self.labels is not None:
            label_numbers = torch.arange(layout.labels, device=visible.device)
            one_hot = self.labels[self.order].unsqueeze(3) == label_numbers
            visible[..., layout.label_rows].copy_(one_hot)
        visible[..., layout.bias_row].fill_(1)


class BatchedEngine:
    """An `Engine` for any number of learners with the same shapes and labels, on the GPU or the CPU.

    Attributes
    ----------
    weights : float32 (learners, rows, columns)
    chains : float32 (learners, batch, columns)
    visible : float32 (block steps, learners, 2 * batch, rows)
        For each step, the data and then the chains' visible units.
    noise : float32 (learners, block steps, draws, batch, visible noise width + columns)
        A *draw* is a Gibbs step, or with CD first the start of the chains from the data.
    is_unit, is_bias_unit : float32 (columns,)
        1 in the columns of the hidden units, or in that of the bias unit, and 0 elsewhere.
    """

    def __init__(self, learners: Sequence[Learner], recipe: Recipe) -> None:
        first = learners[0]
        device = torch.device("cuda" if first.training.accelerator == "gpu" else "cpu")
        layout = MatrixLayout.of(first.rbm)
        self.recipe, self.layout, self.batch = recipe, layout, len(first.chains)

        self.weights = torch.tensor(np.stack([layout.join(each.rbm) for each in learners]), device=device)
        self.chains = torch.tensor(np.stack([layout.pad(each.chains) for each in learners]), device=device)
        self.decaying = self.weights[:, : layout.bias_row, : layout.hidden]  # a view of all but the biases

        # Visible units that keep their probabilities need no noise, so then only a label gets any.
        self.samples_visible = recipe.reconstruction == "sample"
        self.visible_noise_width = layout.rows if self.samples_visible else min(layout.labels, 1)
        self.first_gibbs_draw = 1 if recipe.method == "cd" else 0
        self.draws = self.first_gibbs_draw + recipe.gibbs_steps

        # As few blocks as the limits allow, and then as short as can be, so that little is padding.
        noise_per_step = self.draws * self.batch * (layout.rows + layout.columns)
        longest_block = max(1, min(_NOISE_AT_ONCE // noise_per_step, _MOST_STEPS_AT_ONCE))
        steps = recipe.steps(len(first.inputs))
        blocks = math.ceil(steps / longest_block)
        self.steps_at_once = math.ceil(steps / blocks)

        def zeros(*shape: int) -> Tensor:
            return torch.zeros(shape, device=device)

        self.feed = BlockFeed(learners, layout, self.steps_at_once, blocks, device)
        self.generators = [torch.Generator(device) for _ in learners]
        noise_width = self.visible_noise_width + layout.columns
        self.noise = zeros(len(learners), self.steps_at_once, self.draws, self.batch, noise_width)
        self.visible = zeros(self.steps_at_once, len(learners), 2 * self.batch, layout.rows)
        self.is_unit = zeros(layout.columns)
        self.is_unit[: layout.hidden] = 1
        self.is_bias_unit = zeros(layout.columns)
        self.is_bias_unit[layout.bias_column] = 1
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
        rbms = [self.layout.split(matrix) for matrix in self.weights.cpu().numpy()]
        chains = self.chains[..., : self.layout.hidden].cpu().numpy().astype(np.uint8)
        return list(zip(rbms, chains, strict=True))

    def close(self) -> None:
        vars(self).clear()  # Lightning keeps the engine for a while, and so would keep the GPU's memory

    def _learn_block(self) -> None:
        """Take the selected block's steps, changing `weights` and `chains` in place."""
        data_rows = slice(self.batch)
        self.feed.fill(self.visible[:, :, data_rows])
        visible_noise, hidden_noise = self._noise_to_thresholds()

        # What each row adds to the update: rate / batch for data, minus that for a chain, and 0 for padding.
        is_counted = self.feed.is_counted.unsqueeze(2)
        row_rates = is_counted * (self.feed.rates / self.batch).view(-1, 1, 1)  # (block steps, batch, 1)
        signed_rates = torch.cat([row_rates, -row_rates], dim=1)
        unit_rates = signed_rates * self.is_unit
        bias_unit_rates = signed_rates * self.is_bias_unit

        for step, visible in enumerate(self.visible):
            inputs, states = self._gibbs(visible, visible_noise[:, step], hidden_noise[:, step])
            torch.where(is_counted[step], states, self.chains, out=self.chains)
            if self.recipe.label_weight != 1:
                self._follow_labels(visible[:, data_rows], inputs[:, data_rows], row_rates[step])
            # P(h | row), with 1 for the bias unit, times the row's signed rate.
            weighted_hidden = torch.addcmul(bias_unit_rates[step], inputs.sigmoid_(), unit_rates[step])
            self.weights.baddbmm_(visible.mT, weighted_hidden)
            if self.recipe.weight_decay:
                self.decaying.mul_(1 - self.feed.rates[step] * self.recipe.weight_decay)

    def _noise_to_thresholds(self) -> tuple[Tensor, Tensor]:
        """Turn the uniform `noise`, in place, into what a unit's input must exceed for the unit to be on.

        That is -inf for a bias unit, and inf for padding. The labels' noise stays uniform. Returns views of
        the visible and the hidden units' parts.
        """
        layout = self.layout
        visible, hidden = self.noise.split([self.visible_noise_width, layout.columns], dim=-1)
        hidden.logit_()
        _fill_extra_units(hidden, layout.bias_column, for_bias=-torch.inf, for_padding=torch.inf)
        if self.samples_visible:
            visible[..., : layout.features].logit_()
            _fill_extra_units(visible, layout.bias_row, for_bias=-torch.inf, for_padding=torch.inf)
        return visible, hidden

    def _gibbs(self, visible: Tensor, visible_noise: Tensor, hidden_noise: Tensor) -> tuple[Tensor, Tensor]:
        """Run one step's Gibbs chains, and leave their visible units in the second half of `visible`.

        Parameters
        ----------
        visible : (learners, 2 * batch, rows)
        visible_noise, hidden_noise : (learners, draws, batch, their widths)

        Returns
        -------
        inputs : (learners, 2 * batch, columns)
            The hidden units' inputs, for the data and then for the chains.
        states : (learners, batch, columns)
            The chains' new hidden states.
        """
        data, dreamt = visible[:, : self.batch], visible[:, self.batch :]
        states, sampled = self.chains, torch.empty_like(self.chains)
        if self.recipe.method == "cd":
            states = torch.gt(data @ self.weights, hidden_noise[:, 0], out=sampled)
        for draw in range(self.first_gibbs_draw, self.draws):
            self._dream(states, visible_noise[:, draw], dreamt)
            is_last = draw == self.draws - 1
            inputs = (visible if is_last else dreamt) @ self.weights  # the last product serves the data too
            states = torch.gt(inputs[:, -self.batch :], hidden_noise[:, draw], out=sampled)
        return inputs, states

    def _dream(self, states: Tensor, noise: Tensor, dreamt: Tensor) -> None:
        """Write the chains' visible units into `dreamt`, (learners, batch, rows), from their `states`."""
        inputs = states @ self.weights.mT
        if self.samples_visible:
            torch.gt(inputs, noise, out=dreamt)
        else:
            torch.sigmoid(inputs, out=dreamt)
            _fill_extra_units(dreamt, self.layout.bias_row, for_bias=1, for_padding=0)
        if self.layout.labels:
            # The label is the first whose cumulative probability passes one uniform draw.
            label_rows = self.layout.label_rows
            uniform = noise[..., label_rows][..., :1] if self.samples_visible else noise
            cumulative = inputs[..., label_rows].softmax(2).cumsum(2)
            label = (cumulative[..., :-1] < uniform).sum(2, keepdim=True)
            dreamt[..., label_rows].copy_(label == self.label_numbers)

    def _follow_labels(self, data: Tensor, inputs: Tensor, row_rates: Tensor) -> None:
        """Add to `weights` the part of the gradient of log P(y | v) that the joint likelihood does not hold.

        Parameters
        ----------
        data : (learners, batch, rows)
        inputs : (learners, batch, columns)
            The hidden units' inputs from that data, with its labels.
        row_rates : (batch, 1)
            The learning rate for each row.
        """
        layout = self.layout
        one_hot = data[..., layout.label_rows]  # (learners, batch, labels)
        label_weights = self.weights[:, layout.label_rows]  # a view: (learners, labels, columns)

        # The inputs with each label in place of the true one: (learners, batch, labels, columns).
        unlabelled_inputs = inputs - one_hot @ label_weights
        inputs_by_label = unlabelled_inputs.unsqueeze(2) + label_weights.unsqueeze(1)
        label_bias = label_weights[..., layout.bias_column].unsqueeze(1)
        scores = softplus(inputs_by_label[..., : layout.hidden]).sum(3) + label_bias
        weighted_surprise = (one_hot - scores.softmax(2)) * (row_rates * (self.recipe.label_weight - 1))

        hidden_by_label = torch.addcmul(self.is_bias_unit, inputs_by_label.sigmoid_(), self.is_unit)
        change_by_label = hidden_by_label * weighted_surprise.unsqueeze(3)
        unlabelled_data = data.clone()
        unlabelled_data[..., layout.label_rows].zero_()
        self.weights.baddbmm_(unlabelled_data.mT, change_by_label.sum(2))
        label_weights.add_(change_by_label.sum(1))


def thresholded(rbm: RBM, below: Samples, device: str) -> Samples:
    """`next_states` of binary rows, on a device. Float64 keeps the sums exact whatever precision is set."""
    weights = torch.tensor(rbm.summable_weights, dtype=torch.float64, device=device)
    threshold = torch.tensor(-rbm.hidden_bias, dtype=torch.float64, device=device)

    def states_of(stored: Tensor) -> np.ndarray:
        rows = _unpacked(stored, below.width).double()
        return (rows @ weights > threshold).cpu().numpy()

    blocks = torch.tensor(below.stored, device=device).split(_ROWS_AT_ONCE)
    return Samples.from_bits(map(states_of, blocks))


def _unpacked(stored: Tensor, width: int) -> Tensor:
    """Rows as `Samples.stored` holds them, on the last axis, with an entry for each of `width` features."""
    if stored.dtype != torch.uint8:
        return stored
    shifts = torch.arange(8, dtype=torch.uint8, device=stored.device)
    bits = (stored.unsqueeze(-1) >> shifts) & 1
    return bits.flatten(-2)[..., :width]


def _fill_extra_units(values: Tensor, bias_unit: int, for_bias: float, for_padding: float) -> None:
    """Along the last axis of `values`, set the entry at `bias_unit`, and those of the padding after it."""
    values[..., bias_unit].fill_(for_bias)
    values[..., bias_unit + 1 :].fill_(for_padding)
