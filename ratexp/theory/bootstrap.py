"""Fresh samples of two layers, from which the fit's uncertainty is read."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from ratexp.theory.likelihood import fit_rows
from ratexp.theory.population import Population
from ratexp.theory.ranks import MatchedRanks

BATCH = 20  # resamples held in memory at once

# Gives that many resamples of both layers, as rows of falling counts.
Resampler = Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray]]


def independent(shallow: Population, deep: Population, ranks: MatchedRanks) -> Resampler:
    """Sample each layer on its own."""
    width = _most_resolved(ranks)

    def resample(rng: np.random.Generator, samples: int) -> tuple[np.ndarray, np.ndarray]:
        return shallow.draw(rng, samples, width), deep.draw(rng, samples, width)

    return resample


def paired(shallow_states: np.ndarray, deep_states: np.ndarray, ranks: MatchedRanks) -> Resampler:
    """Resample the samples, each with both of its states, which are numbered from 0."""
    width = _most_resolved(ranks)
    deep_size = int(deep_states.max()) + 1
    cells, counts = np.unique(shallow_states * deep_size + deep_states, return_counts=True)
    shallow_of_cell, deep_of_cell = np.divmod(cells, deep_size)

    def largest(state_of_cell: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        totals = np.array([np.bincount(state_of_cell, row, minlength=width) for row in drawn])
        return -np.sort(-totals, axis=1)[:, :width]

    def resample(rng: np.random.Generator, samples: int) -> tuple[np.ndarray, np.ndarray]:
        drawn = rng.multinomial(counts.sum(), counts / counts.sum(), samples)
        return largest(shallow_of_cell, drawn), largest(deep_of_cell, drawn)

    return resample


def refit(
    resample: Resampler, rng: np.random.Generator, resamples: int, min_count: int, start: float
) -> tuple[np.ndarray, np.ndarray]:
    """The uncorrected mu and the residual of each resample, which finds its own resolved ranks."""

    def batches() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for done in range(0, resamples, BATCH):
            shallow, deep = resample(rng, min(BATCH, resamples - done))
            width = max(1, int(np.count_nonzero(shallow.max(axis=0) >= min_count)))
            yield fit_rows(shallow[:, :width], deep[:, :width], min_count, start)

    mus, residuals = zip(*batches(), strict=True)
    return np.concatenate(mus), np.concatenate(residuals)


def _most_resolved(ranks: MatchedRanks) -> int:
    """More ranks than any resample resolves."""
    return 2 * ranks.resolved + 20
