"""Drawing hidden states from an RBM's own distribution."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from ratexp.contracts import Samples
from ratexp.models.annealing import Annealer, schedule
from ratexp.models.likelihood import hidden_log_scores, numbered_states
from ratexp.models.rbm import RBM

PROBES = 200
_CHAINS_AT_ONCE = 500


@dataclass(frozen=True, eq=False)
class Draw:
    """`probes` is None for an exact draw. Otherwise it has the first and last states of extra chains.

    Those start at data rows. If they end where they began, the RBM's chains do not move between its modes.
    """

    states: np.ndarray
    probes: tuple[np.ndarray, np.ndarray] | None = None


def draw_hidden(rbm: RBM, rows: Samples, count: int, steps: int, rng: np.random.Generator) -> Draw:
    """Independent states: exact if they can be listed, else the ends of annealed Gibbs chains.

    The chains do not start at `rows`, or an RBM that cannot mix would simply hand the data back.
    """
    if (scores := hidden_log_scores(rbm)) is not None:
        numbers = rng.choice(len(scores), count, p=softmax(scores))
        return Draw(numbered_states(numbers, len(rbm.hidden_bias)).astype(np.uint8))
    annealer = Annealer(rbm, rows, rng)
    settling = np.ones(steps - steps // 2)
    betas = np.r_[schedule(steps // 2)[1:], settling]
    sizes = [min(_CHAINS_AT_ONCE, count - start) for start in range(0, count, _CHAINS_AT_ONCE)]
    states = np.vstack([annealer.run(annealer.from_base(size), betas).astype(np.uint8) for size in sizes])
    starts = annealer.from_rows(rows.take(rng.integers(len(rows), size=PROBES)))
    return Draw(states, (annealer.run(starts, settling[:0]), annealer.run(starts, settling)))
