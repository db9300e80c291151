"""The two cheap signs of progress that are logged after each epoch."""

from __future__ import annotations

import numpy as np

from ratexp.models.rbm import RBM, softplus

SCORE_NAMES = ("reconstruction_error", "pseudo_likelihood")


def scores(rbm: RBM, rows: np.ndarray, flipped: np.ndarray) -> tuple[float, float]:
    return reconstruction_error(rbm, rows), pseudo_likelihood(rbm, rows, flipped)


def reconstruction_error(rbm: RBM, rows: np.ndarray) -> float:
    """The mean squared difference, for each unit, after passing probabilities up and down again."""
    return float(np.mean((rbm.visible_probabilities(rbm.hidden_probabilities(rows)) - rows) ** 2))


def pseudo_likelihood(rbm: RBM, rows: np.ndarray, flipped: np.ndarray) -> float:
    """Estimate sum_i log P(v_i | the other units), in nats a row, from one unit i in each row.

    Real values are rounded first, since the machine gives probabilities to binary rows only.
    """
    bits = rows > 0.5
    change = np.where(bits[np.arange(len(bits)), flipped], -1, 1).astype(np.float32)
    inputs = rbm.hidden_input(bits)
    flipped_inputs = inputs + change[:, None] * rbm.weights[flipped]
    gain = (
        change * rbm.visible_bias[flipped] + rbm.log_hidden_sum(flipped_inputs) - rbm.log_hidden_sum(inputs)
    )
    return float(-bits.shape[1] * softplus(gain).mean())
