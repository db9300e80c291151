"""Drawing hidden states from an RBM's own distribution."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from ratexp.contracts import Samples
from ratexp.models.annealing import Annealer, schedule
from ratexp.models.likelihood import hidden_log_scores, numbered_states
from ratexp.models.rbm import RBM

PROBES = 200  # chains that start at data rows; see `Draw`
_CHAINS_AT_ONCE = 500


@dataclass(frozen=True, eq=False)
class Draw:
    """Hidden states drawn from an RBM, and a check of the chains that drew them.

    Attributes
    ----------
    states : uint8 array of shape (count, hidden)
    probes : two arrays of shape (PROBES, hidden), or None for an exact draw
        The first and the last states of extra chains that start at data rows. If they end where they began,
        the RBM's chains do not move between its modes.
    """

    states: np.ndarray
    probes: tuple[np.ndarray, np.ndarray] | None = None


def draw_hidden(rbm: RBM, rows: Samples, count: int, steps: int, rng: np.random.Generator) -> Draw:
    """`count` independent states: exact if all states can be listed, else the ends of Gibbs chains.

    A chain is annealed for half of its `steps`, and then settles in the RBM itself. It does not start at
    `rows`, the RBM's training data, or an RBM that cannot mix would simply hand the data back.
    """
    scores = hidden_log_scores(rbm)
    if scores is not None:
        numbers = rng.choice(len(scores), count, p=softmax(scores))
        return Draw(numbered_states(numbers, len(rbm.hidden_bias)).astype(np.uint8))

    annealer = Annealer(rbm, rows, rng)
    rising_betas = schedule(steps // 2)[1:]
    settling_betas = np.ones(steps - steps // 2)
    betas = np.concatenate([rising_betas, settling_betas])
    blocks = []
    for done in range(0, count, _CHAINS_AT_ONCE):
        starts = annealer.from_base(min(_CHAINS_AT_ONCE, count - done))
        blocks.append(annealer.run(starts, betas).astype(np.uint8))

    probe_starts = annealer.from_rows(rows.take(rng.integers(len(rows), size=PROBES)))
    first_states = annealer.run(probe_starts, betas=np.empty(0))
    last_states = annealer.run(probe_starts, settling_betas)
    return Draw(np.vstack(blocks), (first_states, last_states))
