"""An RBM's log-likelihood: exact where one side is small, otherwise by annealed importance sampling (AIS)."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from ratexp.contracts import Samples
from ratexp.errors import InputError
from ratexp.models.annealing import Annealer, schedule
from ratexp.models.rbm import RBM, softplus

MAX_EXACT_TERMS = 2**26  # states of one side times units of the other: about a second
_BLOCK_TERMS = 2**18  # of those, held at once


@dataclass(frozen=True)
class LogLikelihood:
    """The mean of log2 p(row), in bits.

    AIS errs upwards when its chains miss a mode, and `error`, the standard error between chains, cannot show
    that. `reverse` comes from chains annealed backwards from the rows, and tends to err downwards. A gap
    between the two, either way, asks for more steps. Exact results have no error or gap.
    """

    value: float
    error: float
    reverse: float
    method: Literal["exact", "ais"]


def log_likelihood(
    rbm: RBM, samples: ArrayLike | Samples, seed: int = 0, *, chains: int = 20, steps: int = 3000
) -> LogLikelihood:
    """The likelihood of binary rows, with any labels summed out. AIS runs `chains` chains each way."""
    rows = Samples.of(samples)
    if not rows.is_binary or not len(rows) or rows.width != len(rbm.visible_bias):
        raise InputError(f"This RBM gives a likelihood only to rows of {len(rbm.visible_bias)} 0s and 1s.")
    if chains < 2 or steps < 1:
        raise InputError(f"AIS needs at least 2 chains and 1 step, not {chains} and {steps}.")
    total_energy = sum(float(rbm.free_energy(chunk).sum(dtype=np.float64)) for chunk in rows.chunks())
    mean_energy = total_energy / len(rows)

    def mean_bits(log_z: float) -> float:
        return (-mean_energy - log_z) / math.log(2)

    exact_log_z = exact_log_partition(rbm)
    if exact_log_z is not None:
        return LogLikelihood(mean_bits(exact_log_z), 0.0, mean_bits(exact_log_z), "exact")
    log_z, error, reverse_log_z = annealed_log_partition(rbm, rows, seed, chains, steps)
    return LogLikelihood(mean_bits(log_z), error / math.log(2), mean_bits(reverse_log_z), "ais")


def annealed_log_partition(
    rbm: RBM, rows: Samples, seed: int, chains: int, steps: int
) -> tuple[float, float, float]:
    """ln Z by forward chains, its jackknife standard error, and ln Z by chains that start at the rows."""
    rng = np.random.default_rng(seed)
    annealer = Annealer(rbm, rows, rng)
    forward_starts = annealer.from_base(chains)
    backward_starts = annealer.from_rows(rows.take(rng.integers(len(rows), size=chains)))
    # Both kinds run side by side: the first half of the chains up the schedule, and the second half down it.
    path = schedule(steps)
    betas = np.repeat(np.column_stack([path, path[::-1]]), chains, axis=1)
    log_weights = annealer.log_weights(np.vstack([forward_starts, backward_starts]), betas)
    forward, backward = log_weights[:chains], log_weights[chains:]

    log_z = annealer.base_log_partition + float(logsumexp(forward)) - math.log(chains)
    leave_one_out = [logsumexp(np.delete(forward, chain)) for chain in range(chains)]
    error = math.sqrt((chains - 1) * np.var(leave_one_out))
    reverse_log_z = annealer.base_log_partition - float(backward.mean())
    return log_z, error, reverse_log_z


def exact_log_partition(rbm: RBM) -> float | None:
    """ln Z by summing over the states of one side, or None where both have too many."""
    visible, hidden = rbm.weights.shape
    scores = None
    if visible < hidden:
        terms = hidden * max(rbm.label_count, 1)
        scores = _score_all_states(lambda rows: -rbm.free_energy(rows), visible, terms)
    if scores is None:
        scores = hidden_log_scores(rbm)
    return None if scores is None else float(logsumexp(scores))


def hidden_log_scores(rbm: RBM) -> np.ndarray | None:
    """ln(Z p(h)) for every hidden state, in the order of `numbered_states`, or None if there are too many."""

    def score(hidden: np.ndarray) -> np.ndarray:
        total = hidden @ rbm.hidden_bias + softplus(hidden @ rbm.weights.T + rbm.visible_bias).sum(axis=1)
        if rbm.label_weights is not None:
            total += logsumexp(hidden @ rbm.label_weights.T + rbm.label_bias, axis=1)
        return total

    return _score_all_states(score, len(rbm.hidden_bias), len(rbm.visible_bias) + rbm.label_count)


def numbered_states(numbers: np.ndarray, width: int) -> np.ndarray:
    """The binary digits of each number, lowest first, as float64 of shape (numbers, width)."""
    digits = (numbers[:, None] >> np.arange(width)) & 1
    return digits.astype(np.float64)


def _score_all_states(score: Callable[[np.ndarray], np.ndarray], width: int, terms: int) -> np.ndarray | None:
    """The score of every state of `width` units, of shape (2**width,), or None if that is too much work.

    `score` maps rows of states to a number each, and adds up about so many `terms` for one of them.
    """
    all_terms = 2**width * max(terms, width)
    if all_terms > MAX_EXACT_TERMS:
        return None
    blocks = np.array_split(np.arange(2**width), math.ceil(all_terms / _BLOCK_TERMS))
    return np.concatenate([score(numbered_states(block, width)) for block in blocks])
