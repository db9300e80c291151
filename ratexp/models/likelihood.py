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
_BLOCK_TERMS = 2**18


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
    score = -sum(float(rbm.free_energy(chunk).sum(dtype=np.float64)) for chunk in rows.chunks()) / len(rows)
    if (log_z := exact_log_partition(rbm)) is not None:
        value = (score - log_z) / math.log(2)
        return LogLikelihood(value, 0.0, value, "exact")
    log_z, error, reverse_log_z = annealed_log_partition(rbm, rows, seed, chains, steps)
    value, error, reverse = (nats / math.log(2) for nats in (score - log_z, error, score - reverse_log_z))
    return LogLikelihood(value, error, reverse, "ais")


def annealed_log_partition(
    rbm: RBM, rows: Samples, seed: int, chains: int, steps: int
) -> tuple[float, float, float]:
    """ln Z by forward chains, its jackknife standard error, and ln Z by chains that start at the rows."""
    rng = np.random.default_rng(seed)
    annealer = Annealer(rbm, rows, rng)
    starts = [annealer.from_base(chains), annealer.from_rows(rows.take(rng.integers(len(rows), size=chains)))]
    path = schedule(steps)
    betas = np.repeat(np.column_stack([path, path[::-1]]), chains, axis=1)
    forward, backward = np.split(annealer.log_weights(np.vstack(starts), betas), 2)
    leave_one_out = [logsumexp(np.delete(forward, chain)) for chain in range(chains)]
    return (
        annealer.base_log_partition + float(logsumexp(forward)) - math.log(chains),
        math.sqrt((chains - 1) * np.var(leave_one_out)),
        annealer.base_log_partition - float(backward.mean()),
    )


def exact_log_partition(rbm: RBM) -> float | None:
    """ln Z by summing over the states of one side, or None where both have too many."""
    visible, hidden = rbm.weights.shape
    labels = 1 if rbm.label_bias is None else len(rbm.label_bias)
    scores = None
    if visible < hidden:
        scores = _score_all_states(lambda rows: -rbm.free_energy(rows), visible, hidden * labels)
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

    labels = 0 if rbm.label_bias is None else len(rbm.label_bias)
    return _score_all_states(score, len(rbm.hidden_bias), len(rbm.visible_bias) + labels)


def numbered_states(numbers: np.ndarray, width: int) -> np.ndarray:
    """The binary digits of each number, lowest first."""
    return (numbers[:, None] >> np.arange(width) & 1).astype(np.float64)


def _score_all_states(score: Callable[[np.ndarray], np.ndarray], width: int, terms: int) -> np.ndarray | None:
    terms = max(terms, width)
    if 2**width * terms > MAX_EXACT_TERMS:
        return None
    blocks = np.array_split(np.arange(2**width), math.ceil(2**width * terms / _BLOCK_TERMS))
    return np.concatenate([score(numbered_states(block, width)) for block in blocks])
