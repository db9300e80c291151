"""How the batched engine holds its parameters and its data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ratexp.contracts import Samples
from ratexp.models.learner import Learner
from ratexp.models.rbm import RBM
from ratexp.models.recipe import Shuffle

_ALIGNMENT = 8  # tensor cores want sizes that are multiples of it


@dataclass(frozen=True)
class Layout:
    """All parameters as one matrix.

    Its rows are the features, the labels, a bias unit and padding. Its columns are the hidden units,
    a bias unit and padding.
    """

    features: int
    labels: int
    hidden: int

    @classmethod
    def of(cls, rbm: RBM) -> Layout:
        return cls(len(rbm.visible_bias), len(rbm.arrays().get("label_bias", ())), len(rbm.hidden_bias))

    @property
    def label_rows(self) -> slice:
        return slice(self.features, self.bias_row)

    @property
    def bias_row(self) -> int:
        return self.features + self.labels

    @property
    def rows(self) -> int:
        return (self.bias_row // _ALIGNMENT + 1) * _ALIGNMENT

    @property
    def columns(self) -> int:
        return (self.hidden // _ALIGNMENT + 1) * _ALIGNMENT

    def join(self, rbm: RBM) -> np.ndarray:
        matrix = np.zeros((self.rows, self.columns), np.float32)
        for name, array in rbm.arrays().items():
            matrix[self._places()[name]] = array
        return matrix

    def split(self, matrix: np.ndarray) -> RBM:
        parts = {name: matrix[place].copy() for name, place in self._places().items()}
        return RBM(**{name: part for name, part in parts.items() if part.size})

    def pad(self, chains: np.ndarray) -> np.ndarray:
        padded = np.zeros((len(chains), self.columns), np.float32)
        padded[:, : self.hidden], padded[:, self.hidden] = chains, 1
        return padded

    def _places(self) -> dict[str, tuple[int | slice, int | slice]]:
        features, hidden = slice(self.features), slice(self.hidden)
        return {
            "weights": (features, hidden),
            "visible_bias": (features, self.hidden),
            "hidden_bias": (self.bias_row, hidden),
            "label_weights": (self.label_rows, hidden),
            "label_bias": (self.label_rows, self.hidden),
        }


class Feed:
    """The learners' data on the device, still packed, handed out a block of steps at a time.

    For the selected block, `rates` holds each step's learning rate and `counted` says which rows exist.
    """

    def __init__(
        self, learners: Sequence[Learner], layout: Layout, block: int, steps: int, device: torch.device
    ) -> None:
        self.layout, first, batch = layout, learners[0], len(learners[0].chains)
        shared = all(learner.inputs is first.inputs for learner in learners)
        inputs = learners[:1] if shared else learners
        self.data = torch.from_numpy(np.stack([learner.inputs.stored for learner in inputs])).to(device)
        self.owner = torch.arange(len(inputs), device=device).view(1, -1, 1)
        self.labels = None if first.labels is None else torch.tensor(first.labels, device=device)

        self.epoch_order = torch.zeros((steps, len(learners), batch), dtype=torch.int64, device=device)
        self.epoch_rates = torch.zeros(steps, device=device)
        self.epoch_counted = (torch.arange(steps * batch, device=device) < len(first.inputs)).view(
            steps, batch
        )
        self.order, self.rates, self.counted = (whole[:block].clone() for whole in self._epoch())

    def start_epoch(self, shuffles: Sequence[Shuffle], rates: np.ndarray) -> None:
        steps, count, batch = self.epoch_order.shape
        order = np.zeros((count, steps * batch), np.int64)
        order[:, : len(shuffles[0].order)] = [shuffle.order for shuffle in shuffles]
        self.epoch_order.copy_(torch.from_numpy(order).view(count, steps, batch).transpose(0, 1))
        self.epoch_rates[: len(rates)].copy_(torch.from_numpy(rates))

    def select(self, first_step: int) -> None:
        for part, whole in zip((self.order, self.rates, self.counted), self._epoch(), strict=True):
            part.copy_(whole[first_step : first_step + len(part)])

    def fill(self, visible: Tensor) -> None:
        """Write the block's rows into `visible`, of shape (steps, learners, batch, layout.rows)."""
        layout = self.layout
        visible[..., : layout.features].copy_(unpacked(self.data[self.owner, self.order], layout.features))
        if self.labels is not None:
            numbers = torch.arange(layout.labels, device=visible.device)
            visible[..., layout.label_rows].copy_(self.labels[self.order].unsqueeze(3) == numbers)
        visible[..., layout.bias_row].fill_(1)

    def _epoch(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.epoch_order, self.epoch_rates, self.epoch_counted


def unpacked(stored: Tensor, width: int) -> Tensor:
    """Rows of `Samples.stored` with an entry for each feature."""
    if stored.dtype != torch.uint8:
        return stored
    shifts = torch.arange(8, dtype=torch.uint8, device=stored.device)
    return (stored.unsqueeze(-1) >> shifts & 1).flatten(-2)[..., :width]


def thresholded(rbm: RBM, below: Samples, device: str) -> Samples:
    """`next_states` of binary rows, on a device. Float64 keeps the sums exact whatever precision is set."""
    weights = torch.tensor(rbm.summable_weights, dtype=torch.float64, device=device)
    threshold = torch.tensor(-rbm.hidden_bias, dtype=torch.float64, device=device)
    return Samples.from_bits(
        (unpacked(rows, below.width).double() @ weights > threshold).cpu().numpy()
        for rows in torch.tensor(below.stored, device=device).split(8192)
    )
