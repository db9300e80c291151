"""Two layers' counts matched by rank, and whether they can say anything about mu."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ratexp.theory.checks import as_counts, as_whole
from ratexp.theory.population import Population

FitStatus = Literal["ok", "undersampled", "too_few_states", "too_flat"]

MIN_COUNT = 10
MIN_STATES = 10


class Needs(NamedTuple):
    """The least that a fit needs of the shallow layer's resolved ranks."""

    mass: float  # their share of the samples
    ranks: int
    dispersion: float  # their counts' variance over their mean; sampling noise alone gives 1


MOST_SAMPLES = Needs(mass=0.5, ranks=MIN_STATES, dispersion=4.0)
HEAD = Needs(mass=0.0, ranks=150, dispersion=10.0)  # shorter or flatter planted heads gave a bias above 2%


@dataclass(frozen=True, eq=False)
class MatchedRanks:
    """Both layers' counts in falling order. A rank is resolved where `shallow` reaches `min_count`."""

    shallow: np.ndarray
    deep: np.ndarray
    min_count: int
    needs: Needs = MOST_SAMPLES

    @classmethod
    def of(
        cls, shallow_counts: ArrayLike, deep_counts: ArrayLike, min_count: int = MIN_COUNT
    ) -> MatchedRanks:
        """Check two layers' counts, given in any order, and sort each with its zeros dropped."""
        return cls(
            as_counts(shallow_counts, "shallow_counts"),
            as_counts(deep_counts, "deep_counts"),
            as_whole(min_count, "min_count", 1, 2**53),
        )

    @cached_property
    def resolved(self) -> int:
        """How many ranks are resolved. They are the first ones."""
        return int(np.count_nonzero(self.shallow >= self.min_count))

    @cached_property
    def heads(self) -> tuple[np.ndarray, np.ndarray]:
        """Both layers' counts on the resolved ranks, with zeros where the deep layer has no more states."""
        deep = self.deep[: self.resolved]
        return self.shallow[: self.resolved], np.pad(deep, (0, self.resolved - len(deep)))

    @cached_property
    def distributions(self) -> tuple[np.ndarray, np.ndarray]:
        """q and p on the resolved ranks, each renormalised there."""
        shallow, deep = self.heads
        return shallow / shallow.sum(), deep / deep.sum()

    @cached_property
    def masses(self) -> tuple[float, float]:
        """The share of each layer's samples that lies on the resolved ranks."""
        shallow, deep = self.heads
        return float(shallow.sum() / self.shallow.sum()), float(deep.sum() / self.deep.sum())

    @cached_property
    def populations(self) -> tuple[Population, Population]:
        """The estimated true rates behind the shallow counts, and behind the deep ones."""
        return Population.behind(self.shallow), Population.behind(self.deep)

    @cached_property
    def status(self) -> FitStatus:
        """The first of `needs` that the resolved ranks miss, or "ok"."""
        shallow, deep = self.heads
        if self.masses[0] < self.needs.mass:
            return "undersampled"
        if self.resolved < self.needs.ranks or np.count_nonzero(self.deep >= self.min_count) < MIN_STATES:
            return "too_few_states"
        # If p lies wholly on the ranks that tie for q's maximum, no finite mu is best.
        only_ties_left = not deep[shallow < shallow[0]].any()
        if only_ties_left or shallow.var() < self.needs.dispersion * shallow.mean():
            return "too_flat"
        return "ok"
