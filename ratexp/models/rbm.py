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
    """1 / (1 + exp(-x)), written into `out` if that is given, which may be `x` itself.

    It works in one array, since fresh memory costs more than the arithmetic.
    """
    out = np.maximum(x, -80.0, out=out)  # below that, exp(-x) would overflow a float32
    np.negative(out, out=out)
    np.exp(out, out=out)
    out += 1
    return np.divide(1, out, out=out)


def softplus(x: np.ndarray) -> np.ndarray:
    """log(1 + exp(x)), without overflow or underflow."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.minimum(np.abs(x), 80)))


@dataclass(frozen=True, eq=False)
class RBM:
    """The parameters of one restricted Boltzmann machine. Its methods take a row for each sample.

    Parameters
    ----------
    weights : ndarray of shape (visible, hidden)
    visible_bias : ndarray of shape (visible,)
    hidden_bias : ndarray of shape (hidden,)
    label_weights : ndarray of shape (labels, hidden), optional
    label_bias : ndarray of shape (labels,), optional
        A supervised machine has both of these, and any other has neither.
    """

    weights: np.ndarray
    visible_bias: np.ndarray
    hidden_bias: np.ndarray
    label_weights: np.ndarray | None = None
    label_bias: np.ndarray | None = None

    @property
    def label_count(self) -> int:
        """The number of different labels, which is 0 for an unsupervised machine."""
        return 0 if self.label_bias is None else len(self.label_bias)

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
        largest_sum = np.abs(weights).sum(axis=0, dtype=np.float64).max()
        _, exponent = math.frexp(largest_sum * 1.01)  # every sum lies below 2**exponent, even after rounding
        significant_bits = np.finfo(weights.dtype).nmant + 1
        step = 2.0 ** max(exponent - significant_bits, -100)
        return np.rint(weights / step) * step

    def hidden_input(self, visible: np.ndarray) -> np.ndarray:
        """v'W + c: the hidden units' pre-activations without the label's part, of shape (rows, hidden)."""
        weights = self.summable_weights
        total = np.asarray(visible, dtype=weights.dtype) @ weights
        total += self.hidden_bias
        return total

    def hidden_probabilities(self, visible: np.ndarray) -> np.ndarray:
        """P(h_j = 1 | v), of shape (rows, hidden). With labels, it is sum_y P(y | v) P(h_j = 1 | v, y)."""
        inputs = self.hidden_input(visible)
        if self.label_weights is None:
            return sigmoid(inputs, out=inputs)
        probabilities = np.zeros_like(inputs)
        for rows in _blocks(inputs):
            block, total = inputs[rows], probabilities[rows]
            scores = self._label_scores(block)
            log_posterior = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
            chances_by_label = np.exp(log_posterior).T.astype(inputs.dtype)  # P(y | v): (labels, rows)
            for chance, weights in zip(chances_by_label, self.label_weights, strict=True):
                likely = chance > _NEGLIGIBLE
                total[likely] += chance[likely, None] * sigmoid(block[likely] + weights)
        return probabilities

    def visible_probabilities(self, hidden: np.ndarray) -> np.ndarray:
        """P(v_i = 1 | h), of shape (rows, visible)."""
        hidden = np.asarray(hidden, dtype=np.result_type(self.weights, np.float32))
        return sigmoid(hidden @ self.weights.T + self.visible_bias)

    def free_energy(self, visible: np.ndarray) -> np.ndarray:
        """F(v) = -log sum_{y, h} exp(-E(v, y, h)), in nats, of shape (rows,)."""
        visible_part = np.asarray(visible, dtype=np.float64) @ self.visible_bias
        return -visible_part - self.log_hidden_sum(self.hidden_input(visible))

    def log_hidden_sum(self, inputs: np.ndarray) -> np.ndarray:
        """log sum_{y, h} exp(-E(v, y, h) - b'v), of shape (rows,), given the result of `hidden_input`."""
        if self.label_weights is None:
            return softplus(inputs).sum(axis=1, dtype=np.float64)
        total = np.empty(len(inputs))
        for rows in _blocks(inputs):
            total[rows] = np.logaddexp.reduce(self._label_scores(inputs[rows]), axis=1)
        return total

    def _label_scores(self, inputs: np.ndarray) -> np.ndarray:
        """log P(y | v) up to a constant in each row, of shape (rows, labels), given `hidden_input`."""
        assert self.label_weights is not None and self.label_bias is not None
        sums = [softplus(inputs + weights).sum(axis=1) for weights in self.label_weights]
        return np.stack(sums, axis=1).astype(np.float64) + self.label_bias


def _blocks(matrix: np.ndarray) -> Iterator[slice]:
    """Slices that part the matrix's rows into blocks of about _CACHED_VALUES entries."""
    size = max(1, _CACHED_VALUES // matrix.shape[1])
    return (slice(start, start + size) for start in range(0, len(matrix), size))
