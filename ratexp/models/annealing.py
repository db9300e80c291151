"""Gibbs chains on the path from independent units (beta = 0) to an RBM (beta = 1). Logarithms are natural."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np
from scipy.special import logit

from ratexp.contracts import Samples
from ratexp.models.rbm import RBM, softplus

Beta = np.float32 | np.ndarray  # one for all chains, or a column with one for each
_RATE_ROWS = 2000


def schedule(steps: int) -> np.ndarray:
    """Betas from 0 to 1, closest together near 1, where the modes form."""
    return (1 - np.linspace(1, 0, steps + 1) ** 2).astype(np.float32)


class Annealer:
    """A chain's state is a row of visible units, followed by a one-hot label where the RBM has labels.

    At beta = 0 the labels are uniform, and visible and hidden units fire as often as they do on `rows`. The
    usual choice, hidden units at 1/2, leads through an abrupt transition that chains cross too late.
    """

    def __init__(self, rbm: RBM, rows: Samples, rng: np.random.Generator) -> None:
        weights, bias = rbm.weights, rbm.visible_bias
        if rbm.label_weights is not None and rbm.label_bias is not None:
            weights, bias = np.vstack([weights, rbm.label_weights]), np.concatenate([bias, rbm.label_bias])
        self.labels = len(bias) - rows.width
        self.rng = rng
        self.weights = weights.astype(np.float32)
        self.transposed = np.ascontiguousarray(self.weights.T)
        some = rows.take(rng.integers(len(rows), size=_RATE_ROWS))
        self.visible_base = np.pad(_logit_of_mean(some), (0, self.labels))
        self.hidden_base = _logit_of_mean(rbm.hidden_probabilities(some))
        self.visible_shift = bias.astype(np.float32) - self.visible_base
        self.hidden_shift = rbm.hidden_bias.astype(np.float32) - self.hidden_base

    @property
    def base_log_partition(self) -> float:
        units = np.r_[self.hidden_base, self.visible_base[: len(self.visible_base) - self.labels]]
        return float(softplus(units.astype(np.float64)).sum()) + math.log(self.labels or 1)

    def from_base(self, chains: int) -> np.ndarray:
        return self._visible(np.tile(self.visible_base, (chains, 1)))

    def from_rows(self, rows: np.ndarray) -> np.ndarray:
        """Chains that start at the given rows, each with a label drawn from the RBM's p(label | row)."""
        states = np.pad(rows.astype(np.float32), ((0, 0), (0, self.labels)))
        if self.labels:
            last = slice(-self.labels, None)
            inputs = self._field(states) + self.hidden_base
            scores = [softplus(inputs + weights).sum(axis=1) for weights in self.weights[last]]
            states[:, last] = self._one_hot(np.transpose(scores) + self.visible_shift[last])
        return states

    def run(self, states: np.ndarray, betas: np.ndarray) -> np.ndarray:
        """The RBM's hidden states, drawn after one Gibbs step at each beta."""
        for beta in betas.astype(np.float32):
            states = self._step(beta * self._field(states) + self.hidden_base, beta)
        return self._bits(self._field(states) + self.hidden_base)

    def log_weights(self, states: np.ndarray, betas: np.ndarray) -> np.ndarray:
        """Each chain's importance weight, an estimate of Z(last beta) / Z(first beta) (Neal, 2001).

        `betas` has a row for each step and a column for each chain.
        """
        total = np.zeros(len(states))
        for old, new in pairwise(betas[:, :, None]):
            field = self._field(states)
            inputs = new * field + self.hidden_base
            total += (softplus(inputs) - softplus(old * field + self.hidden_base)).sum(axis=1)
            total += (new - old)[:, 0] * (states @ self.visible_shift)
            states = self._step(inputs, new)
        return total

    def _field(self, states: np.ndarray) -> np.ndarray:
        """The part of the hidden units' input that beta scales."""
        return states @ self.weights + self.hidden_shift

    def _step(self, hidden_inputs: np.ndarray, beta: Beta) -> np.ndarray:
        logits = self._bits(hidden_inputs) @ self.transposed
        logits += self.visible_shift
        logits *= beta
        logits += self.visible_base
        return self._visible(logits)

    def _visible(self, logits: np.ndarray) -> np.ndarray:
        if not self.labels:
            return self._bits(logits)
        label = self._one_hot(logits[:, -self.labels :])
        return np.hstack([self._bits(logits[:, : -self.labels]), label])

    def _bits(self, logits: np.ndarray) -> np.ndarray:
        """Draw 1 with probability (1 + tanh(x / 2)) / 2, which is the sigmoid. Overwrites `logits`."""
        logits *= 0.5
        np.tanh(logits, out=logits)
        noise = self.rng.random(logits.shape, dtype=np.float32)
        noise *= 2
        noise -= 1
        return np.less(noise, logits, out=noise)

    def _one_hot(self, logits: np.ndarray) -> np.ndarray:
        chosen = np.argmax(logits + self.rng.gumbel(size=logits.shape), axis=1)
        return (chosen[:, None] == np.arange(self.labels)).astype(np.float32)


def _logit_of_mean(rows: np.ndarray) -> np.ndarray:
    return logit(np.clip(rows.mean(axis=0), 1e-3, 1 - 1e-3)).astype(np.float32)
