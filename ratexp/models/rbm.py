"""A Bernoulli restricted Boltzmann machine's parameters, and what follows from them exactly.

    E(v, y, h) = -v'Wh - b'v - c'h - U[y]'h - d[y]

The label y is one of several values. Its terms are absent when the machine is unsupervised.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

_CACHED_VALUES = 1 << 16  # rows are worked through in blocks of this size, which stay in the CPU's cache
_NEGLIGIBLE = 1e-9  # a label this unlikely cannot move a float32 probability across 1/2


def sigmoid(x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """It works in one array, since fresh memory costs more than the arithmetic."""
    out = np.maximum(x, -80.0, out=out)
    np.exp(np.negative(out, out=out), out=out)
    out += 1
    return np.divide(1, out, out=out)


def softplus(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.minimum(np.abs(x), 80)))


@dataclass(frozen=True, eq=False)
class RBM:
    """`weights` is (visible, hidden) and `label_weights` is (labels, hidden). Methods take rows."""

    weights: np.ndarray
    visible_bias: np.ndarray
    hidden_bias: np.ndarray
    label_weights: np.ndarray | None = None
    label_bias: np.ndarray | None = None

    def arrays(self) -> dict[str, np.ndarray]:
        """The parameters that this machine has, by name."""
        named = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: array for name, array in named.items() if array is not None}

    @cached_property
    def summable_weights(self) -> np.ndarray:
        """The weights on the finest grid on which every sum down a column is exact.

        A matrix product adds in an order that depends on the CPU and on a row's place in the matrix. On this
        grid the order cannot matter, so equal binary rows get equal states. The grid is about as fine as the
        rounding error that it replaces.
        """
        weights = self.weights.astype(np.result_type(self.weights, np.float32), copy=False)
        _, exponent = math.frexp(np.abs(weights).sum(axis=0, dtype=np.float64).max() * 1.01)
        step = 2.0 ** max(exponent - np.finfo(weights.dtype).nmant - 1, -100)
        return np.rint(weights / step) * step

    def hidden_input(self, visible: np.ndarray) -> np.ndarray:
        """v'W + c: the hidden units' pre-activations, without the label's part."""
        weights = self.summable_weights
        total = np.asarray(visible, dtype=weights.dtype) @ weights
        total += self.hidden_bias
        return total

    def hidden_probabilities(self, visible: np.ndarray) -> np.ndarray:
        """P(h_j = 1 | v), summed over the labels."""
        inputs = self.hidden_input(visible)
        if self.label_weights is None:
            return sigmoid(inputs, out=inputs)
        probabilities = np.zeros_like(inputs)
        for rows in _blocks(inputs):
            block, total = inputs[rows], probabilities[rows]
            scores = self._label_scores(block)
            posterior = np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))
            for chance, weights in zip(posterior.T.astype(inputs.dtype), self.label_weights, strict=True):
                likely = chance > _NEGLIGIBLE
                total[likely] += chance[likely, None] * sigmoid(block[likely] + weights)
        return probabilities

    def visible_probabilities(self, hidden: np.ndarray) -> np.ndarray:
        """P(v_i = 1 | h)."""
        hidden = np.asarray(hidden, dtype=np.result_type(self.weights, np.float32))
        return sigmoid(hidden @ self.weights.T + self.visible_bias)

    def free_energy(self, visible: np.ndarray) -> np.ndarray:
        """F(v) = -log sum_{y, h} exp(-E(v, y, h)), in nats."""
        visible_part = np.asarray(visible, dtype=np.float64) @ self.visible_bias
        return -visible_part - self.log_hidden_sum(self.hidden_input(visible))

    def log_hidden_sum(self, inputs: np.ndarray) -> np.ndarray:
        """The log of the sum over labels and hidden states, given `hidden_input`."""
        if self.label_weights is None:
            return softplus(inputs).sum(axis=1, dtype=np.float64)
        total = np.empty(len(inputs))
        for rows in _blocks(inputs):
            total[rows] = np.logaddexp.reduce(self._label_scores(inputs[rows]), axis=1)
        return total

    def _label_scores(self, inputs: np.ndarray) -> np.ndarray:
        """log P(y | v) for each row and label, up to a constant in each row."""
        assert self.label_weights is not None and self.label_bias is not None
        sums = [softplus(inputs + weights).sum(axis=1) for weights in self.label_weights]
        return np.stack(sums, axis=1).astype(np.float64) + self.label_bias


def _blocks(matrix: np.ndarray) -> Iterator[slice]:
    size = max(1, _CACHED_VALUES // matrix.shape[1])
    return (slice(start, start + size) for start in range(0, len(matrix), size))
