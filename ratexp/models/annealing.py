"""Gibbs chains on the path from independent units (beta = 0) to an RBM (beta = 1). Logarithms are natural."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np
from scipy.special import logit

from ratexp.contracts import Samples
from ratexp.models.rbm import RBM, softplus

Beta = np.float32 | np.ndarray  # one for all chains, or a column with one for each
_RATE_ROWS = 2000  # from which the units' firing rates are taken


def schedule(steps: int) -> np.ndarray:
    """`steps + 1` float32 betas from 0 to 1, closest together near 1, where the modes form."""
    return (1 - np.linspace(1, 0, steps + 1) ** 2).astype(np.float32)


class Annealer:
    """Runs chains in the machines whose weights are beta * W, and whose biases are base + beta * shift.

    At beta = 0 the labels are uniform, and visible and hidden units fire as often as they do on `rows`. The
    usual choice, hidden units at 1/2, leads through an abrupt transition that chains cross too late.

    The `states` of chains are float32 of shape (chains, features + labels): each is a row of visible units,
    followed by a one-hot label where the RBM has labels.
    """

    def __init__(self, rbm: RBM, rows: Samples, rng: np.random.Generator) -> None:
        weights, bias = rbm.weights, rbm.visible_bias
        if rbm.label_weights is not None and rbm.label_bias is not None:
            weights = np.vstack([weights, rbm.label_weights])
            bias = np.concatenate([bias, rbm.label_bias])
        self.features, self.labels = rows.width, rbm.label_count
        self.rng = rng
        self.weights = weights.astype(np.float32)
        self.transposed = np.ascontiguousarray(self.weights.T)
        sample = rows.take(rng.integers(len(rows), size=_RATE_ROWS))
        self.visible_base = np.pad(_logit_of_mean(sample), (0, self.labels))
        self.hidden_base = _logit_of_mean(rbm.hidden_probabilities(sample))
        self.visible_shift = bias.astype(np.float32) - self.visible_base
        self.hidden_shift = rbm.hidden_bias.astype(np.float32) - self.hidden_base

    @property
    def base_log_partition(self) -> float:
        """ln Z at beta = 0."""
        biases = np.concatenate([self.hidden_base, self.visible_base[: self.features]])
        return float(softplus(biases.astype(np.float64)).sum()) + math.log(self.labels or 1)

    def from_base(self, chains: int) -> np.ndarray:
        """The states of so many chains, drawn exactly at beta = 0."""
        return self._draw_visible(np.tile(self.visible_base, (chains, 1)))

    def from_rows(self, rows: np.ndarray) -> np.ndarray:
        """The states of chains that start at the given rows, each with a label drawn from p(label | row)."""
        states = np.pad(rows.astype(np.float32), ((0, 0), (0, self.labels)))
        if self.labels:
            label_units = slice(self.features, None)
            inputs = self._scaled_input(states) + self.hidden_base
            sums_by_label = [softplus(inputs + weights).sum(axis=1) for weights in self.weights[label_units]]
            logits = np.transpose(sums_by_label) + self.visible_shift[label_units]
            states[:, label_units] = self._draw_label(logits)
        return states

    def run(self, states: np.ndarray, betas: np.ndarray) -> np.ndarray:
        """Take a Gibbs step at each of the betas, then draw the RBM's hidden units: (chains, hidden)."""
        for beta in betas.astype(np.float32):
            states = self._gibbs_step(beta * self._scaled_input(states) + self.hidden_base, beta)
        return self._draw_bits(self._scaled_input(states) + self.hidden_base)

    def log_weights(self, states: np.ndarray, betas: np.ndarray) -> np.ndarray:
        """Anneal the chains, and return the log of each one's importance weight, of shape (chains,).

        `betas` has shape (steps + 1, chains). A weight estimates Z(last beta) / Z(first beta) (Neal, 2001).
        """
        total = np.zeros(len(states))
        for old_beta, new_beta in pairwise(betas[:, :, None]):
            scaled_input = self._scaled_input(states)
            old_inputs = old_beta * scaled_input + self.hidden_base
            new_inputs = new_beta * scaled_input + self.hidden_base
            total += (softplus(new_inputs) - softplus(old_inputs)).sum(axis=1)
            total += (new_beta - old_beta)[:, 0] * (states @ self.visible_shift)
            states = self._gibbs_step(new_inputs, new_beta)
        return total

    def _scaled_input(self, states: np.ndarray) -> np.ndarray:
        """The part of the hidden units' input that beta multiplies, of shape (chains, hidden)."""
        return states @ self.weights + self.hidden_shift

    def _gibbs_step(self, hidden_inputs: np.ndarray, beta: Beta) -> np.ndarray:
        """Draw the hidden units from their inputs, which are overwritten, and from them the next states."""
        logits = self._draw_bits(hidden_inputs) @ self.transposed
        logits += self.visible_shift
        logits *= beta
        logits += self.visible_base
        return self._draw_visible(logits)

    def _draw_visible(self, logits: np.ndarray) -> np.ndarray:
        """States drawn from logits of the same shape, which are overwritten."""
        if not self.labels:
            return self._draw_bits(logits)
        label = self._draw_label(logits[:, self.features :])
        features = self._draw_bits(logits[:, : self.features])
        return np.hstack([features, label])

    def _draw_bits(self, logits: np.ndarray) -> np.ndarray:
        """Draw 1.0 with probability (1 + tanh(x / 2)) / 2, which is the sigmoid. Overwrites `logits`."""
        logits *= 0.5
        np.tanh(logits, out=logits)
        noise = self.rng.random(logits.shape, dtype=np.float32)
        noise *= 2
        noise -= 1
        return np.less(noise, logits, out=noise)

    def _draw_label(self, logits: np.ndarray) -> np.ndarray:
        """One-hot rows drawn from the softmax of `logits`, (chains, labels), by adding Gumbel noise."""
        chosen = np.argmax(logits + self.rng.gumbel(size=logits.shape), axis=1)
        return (chosen[:, None] == np.arange(self.labels)).astype(np.float32)


def _logit_of_mean(rows: np.ndarray) -> np.ndarray:
    """For each column, the bias at which a unit with no other input fires at the column's mean rate."""
    return logit(np.clip(rows.mean(axis=0), 1e-3, 1 - 1e-3)).astype(np.float32)
