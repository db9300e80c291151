"""Gibbs chains on the path from independent units (beta = 0) to an RBM (beta = 1). Logarithms are natural."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import logit

from ratexp.models.rbm import RBM, softplus

Beta = np.float32 | np.ndarray  # one for all chains, or a column with one for each


@dataclass(frozen=True, eq=False)
class Annealer:
    """A chain's state is a row of visible units, followed by a one-hot label where the RBM has labels."""

    weights: np.ndarray
    visible_bias: np.ndarray
    hidden_bias: np.ndarray
    base_bias: np.ndarray
    labels: int
    rng: np.random.Generator

    @classmethod
    def of(cls, rbm: RBM, rates: np.ndarray, rng: np.random.Generator) -> Annealer:
        """At beta = 0 the visible units fire at `rates`, and hidden units and labels are uniform."""
        weights, bias, base = rbm.weights, rbm.visible_bias, logit(np.clip(rates, 1e-3, 1 - 1e-3))
        if rbm.label_weights is not None and rbm.label_bias is not None:
            weights, bias = np.vstack([weights, rbm.label_weights]), np.concatenate([bias, rbm.label_bias])
        labels = len(bias) - len(base)
        weights, bias, hidden_bias, base = (
            np.asarray(array, dtype=np.float32)
            for array in (weights, bias, rbm.hidden_bias, np.pad(base, (0, labels)))
        )
        return cls(weights, bias, hidden_bias, base, labels, rng)

    @property
    def base_log_partition(self) -> float:
        units = self.base_bias[: len(self.base_bias) - self.labels].astype(np.float64)
        return float(softplus(units).sum()) + len(self.hidden_bias) * math.log(2) + math.log(self.labels or 1)

    def from_base(self, chains: int) -> np.ndarray:
        return self._visible(np.tile(self.base_bias, (chains, 1)))

    def from_rows(self, rows: np.ndarray) -> np.ndarray:
        """Chains that start at the given visible rows, each with a label drawn from the RBM's p(label | row)."""
        states = np.pad(rows.astype(np.float32), ((0, 0), (0, self.labels)))
        if self.labels:
            field = self._field(states)
            scores = [softplus(field + weights).sum(axis=1) for weights in self.weights[-self.labels :]]
            states[:, -self.labels :] = self._one_hot(
                np.transpose(scores) + self.visible_bias[-self.labels :]
            )
        return states

    def run(self, states: np.ndarray, betas: np.ndarray) -> np.ndarray:
        """The hidden states after one Gibbs step at each beta, of which the last should be 1."""
        for beta in betas.astype(np.float32):
            states = self._step(self._field(states), beta)
        return self._bits(self._field(states))

    def log_weights(self, states: np.ndarray, betas: np.ndarray) -> np.ndarray:
        """Each chain's importance weight, an estimate of Z(last beta) / Z(first beta) (Neal, 2001).

        `betas` has a row for each step and a column for each chain.
        """
        total = np.zeros(len(states))
        shift = self.visible_bias - self.base_bias
        for old, new in pairwise(betas.astype(np.float32)[:, :, None]):
            field = self._field(states)
            total += (softplus(new * field) - softplus(old * field)).sum(axis=1)
            total += (new - old)[:, 0] * (states @ shift)
            states = self._step(field, new)
        return total

    def _field(self, states: np.ndarray) -> np.ndarray:
        return states @ self.weights + self.hidden_bias

    def _step(self, field: np.ndarray, beta: Beta) -> np.ndarray:
        logits = self._bits(beta * field) @ self.weights.T
        logits += self.visible_bias - self.base_bias
        logits *= beta
        logits += self.base_bias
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
