"""The states' true rates behind a sample's counts.

Sorting noisy counts exaggerates their spread, since luck helps to decide which state comes first. A fit by
rank needs that undone, and so does a bootstrap, which would otherwise add the noise a second time.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

GRID_STEP = 0.2  # in the square root of a rate, where Poisson noise has a standard deviation of 1/2
GRID_REACH = 12  # steps on either side of a count: almost five standard deviations
EM_STEPS = 30  # stopping early keeps the mixture smooth, where its maximum is a few spikes
CROWD_RATE = 5.0  # states below this rate are many, so they are drawn together
CROWD_COUNTS = np.arange(30, 0, -1)  # all that such a state can reach, but for a chance of 1e-14


@dataclass(frozen=True, eq=False)
class Population:
    """`numbers[j]` states, not always a whole number, each expect a count of `rates[j]`. Rates fall."""

    rates: np.ndarray
    numbers: np.ndarray

    @classmethod
    def behind(cls, counts: np.ndarray) -> Population:
        """Fit a mixture of Poisson laws to counts above zero, by expectation-maximisation."""
        k, m_k = np.unique(counts, return_counts=True)
        return cls._behind_spectrum(tuple(k.tolist()), tuple(m_k.tolist()))

    @classmethod
    @lru_cache(maxsize=64)  # a layer is in two pairs, and each of those is fitted at several thresholds
    def _behind_spectrum(cls, distinct_counts: tuple[int, ...], states: tuple[int, ...]) -> Population:
        """As `behind`, given each count k that occurs and the number of states that have it.

        The rates lie on a grid, and each k is shared among the grid's points near it.
        """
        k, m_k = np.array(distinct_counts), np.array(states)
        # `steps` and `near` are (distinct counts, nearby points): a point's number, and its index in `grid`.
        steps = np.rint(np.sqrt(k) / GRID_STEP)[:, None] + np.arange(-GRID_REACH, GRID_REACH + 1)
        grid, near = np.unique(np.maximum(steps, 1), return_inverse=True)
        near = near.reshape(steps.shape)
        rates = (grid * GRID_STEP) ** 2
        chance_seen = -np.expm1(-rates)

        # Poisson's chance of k, given that the state is seen at all. A row may be off by any factor, and
        # dividing by the chance at the rate k keeps the exponent small for any count.
        excess = rates[near] / k[:, None] - 1
        poisson = np.exp(k[:, None] * (np.log1p(excess) - excess))
        likelihood = np.where(steps >= 1, poisson / chance_seen[near], 0)
        seen: np.ndarray = np.ones(len(grid))  # how many of the states that were seen have each rate
        for _ in range(EM_STEPS):
            shares = likelihood * seen[near]
            shares *= (m_k / shares.sum(axis=1))[:, None]
            seen = np.bincount(near.ravel(), shares.ravel())
        numbers = seen / chance_seen  # with the states that no sample reached
        return cls(rates[::-1], numbers[::-1])

    def top(self, ranks: int) -> np.ndarray:
        """The rate at each of the first ranks, which is zero past the last state."""
        states = np.concatenate([[0], np.cumsum(self.numbers)])
        mass = np.concatenate([[0], np.cumsum(self.numbers * self.rates)])
        mass_to_rank = np.interp(np.arange(ranks + 1), states, mass)
        return np.maximum(np.diff(mass_to_rank), 0)

    def head_mass(self, ranks: int) -> float:
        """The share of all samples that the first ranks expect."""
        return min(1.0, float(self.top(ranks).sum() / (self.rates @ self.numbers)))

    def above(self, rate: float) -> Population:
        """The states that expect at least this count."""
        return Population(self.rates[self.rates >= rate], self.numbers[self.rates >= rate])

    def escort(self, mu: float, ranks: int, mass: float) -> Population:
        """Every rate to the power mu, scaled so that the first ranks expect `mass` samples."""
        first = self.top(1)[0]
        states = np.concatenate([[0], np.cumsum(self.numbers)])
        whole = int(min(ranks, states[-1]))  # these ranks become one state each
        rest = np.diff(np.maximum(states - whole, 0))  # how many states are left at each rate
        rates = (np.concatenate([self.top(whole), self.rates[rest > 0]]) / first) ** mu
        numbers = np.concatenate([np.ones(whole), rest[rest > 0]])
        return Population(rates * mass / Population(rates, numbers).top(ranks).sum(), numbers)

    def draw(self, rng: np.random.Generator, samples: int, ranks: int) -> np.ndarray:
        """The largest counts of fresh samples, in falling order: an array of shape (samples, ranks)."""
        # The first `common` states get a count each. Of the crowd behind them, only the number of states
        # with each of CROWD_COUNTS is drawn, which takes the same time however many they are.
        common = int(np.ceil(self.numbers[self.rates >= CROWD_RATE].sum()))
        crowd = np.diff(np.maximum(np.cumsum(self.numbers) - common, 0), prepend=0)  # its states at each rate
        rare = (self.rates < CROWD_RATE) & (self.rates > 0)
        log_factorials = np.cumsum(np.log(CROWD_COUNTS[::-1]))[::-1]
        log_powers = np.outer(CROWD_COUNTS, np.log(self.rates[rare]))
        chances = np.exp(log_powers - self.rates[rare] - log_factorials[:, None])  # (counts, rates)
        spectra = rng.poisson(chances @ crowd[rare], (samples, len(CROWD_COUNTS)))

        counts = np.zeros((samples, common + ranks), dtype=np.int64)
        counts[:, :common] = rng.poisson(self.top(common), (samples, common))
        for row, spectrum in zip(counts, spectra, strict=True):
            largest = np.repeat(CROWD_COUNTS, spectrum)[:ranks]
            row[common : common + len(largest)] = largest
        return -np.sort(-counts, axis=1)[:, :ranks]
