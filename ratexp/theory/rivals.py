"""The escort against other accounts of the deep layer, on samples that none of them was fitted to."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ratexp.theory.likelihood import best_tilt
from ratexp.theory.ranks import MatchedRanks

PRIOR_COUNT = 0.5  # Krichevsky and Trofimov's, so that a rank unseen in training is not impossible


@dataclass(frozen=True)
class Score:
    """An account's mean code length for a held-out sample, in bits.

    `excess` is that less the escort's, so it is negative where the rival wins. `error` is its standard error.
    """

    account: str
    loss: float
    excess: float
    error: float


def held_out_scores(ranks: MatchedRanks, mu: float, held_out_ranks: np.ndarray) -> list[Score]:
    """Score each account on the held-out samples that land on resolved ranks: none if under two do.

    `held_out_ranks` gives each sample's deep state by its rank in training, from 0. The status must be ok.
    """
    counts = np.bincount(held_out_ranks[held_out_ranks < ranks.resolved], minlength=ranks.resolved)
    samples = counts.sum()
    if samples < 2:
        return []
    lengths = {account: -log2_p for account, log2_p in _accounts(ranks, mu).items()}
    scores = []
    for account, length in lengths.items():
        difference = length - lengths["escort"]
        excess = counts @ difference / samples
        error = np.sqrt(counts @ (difference - excess) ** 2 / (samples - 1) / samples)
        scores.append(Score(account, float(counts @ length / samples), float(excess), float(error)))
    return scores


def _accounts(ranks: MatchedRanks, mu: float) -> dict[str, np.ndarray]:
    """log2 of each account's probabilities on the resolved ranks, by the account's name."""
    q, deep = ranks.distributions[0], ranks.heads[1]
    depth = -np.arange(len(q), dtype=np.float64)
    decay = best_tilt(depth[None], np.ones((1, len(q))), deep[None], start=0.0)[0]
    exponents = {
        "escort": mu * np.log2(q),
        "no change": np.log2(q),
        "cut-off": np.log2(_cut_off(q, deep)),
        "geometric": decay * depth / np.log(2),
        "own counts": np.log2(deep + PRIOR_COUNT),
    }
    return {account: values - np.logaddexp2.reduce(values) for account, values in exponents.items()}


def _cut_off(q: np.ndarray, deep: np.ndarray) -> np.ndarray:
    """q scaled up on its top ranks and down on the rest, cut where the likelihood is highest.

    A cut to exactly zero would lose infinitely to a single held-out sample below it.
    """
    q_above, deep_above = np.cumsum(q)[:-1], np.cumsum(deep)[:-1]
    q_below = np.cumsum(q[::-1])[::-1][1:]
    share = (deep_above + PRIOR_COUNT) / (deep.sum() + 2 * PRIOR_COUNT)
    above, below = share / q_above, (1 - share) / q_below
    cut = np.argmax(deep_above * np.log(above) + (deep.sum() - deep_above) * np.log(below))
    return q * np.where(np.arange(len(q)) <= cut, above[cut], below[cut])
