"""How far a sweep has come, and how long the rest will take."""

from __future__ import annotations

import time
from dataclasses import dataclass, field

_JOBS_FOR_AN_ESTIMATE = 4  # the first ones also pay for the imports


@dataclass(frozen=True)
class Progress:
    """Jobs start in the order of their numbers, so any worker can tell the progress from its own job's.

    `total` is 0 where the sweeper chooses its jobs as it goes. `skipped` had finished on an earlier try.
    """

    total: int
    skipped: frozenset[int] = frozenset()
    began: float = field(default_factory=time.time)

    def place(self, number: int) -> str:
        return f"[{number + 1}/{self.total or '?'}]"

    def time_left(self, number: int) -> str:
        """Words to add when this job has finished, or none if there is no telling."""
        done = number + 1 - sum(each < number for each in self.skipped)
        left = self.total - len(self.skipped) - done
        if done < _JOBS_FOR_AN_ESTIMATE or left <= 0:
            return ""
        minutes = (time.time() - self.began) / done * left / 60
        if minutes < 1:
            return ", under a minute left"
        return f", about {minutes:.0f} min left" if minutes < 120 else f", about {minutes / 60:.1f} h left"
