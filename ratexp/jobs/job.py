"""What one run is to do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ratexp.config.spec import Given, RunSpec
from ratexp.contracts import Run
from ratexp.store import RunFolder, SweepFolder
from ratexp.store.manifest import SweepPlace
from ratexp.tracking.address import MlflowStore


@dataclass(frozen=True)
class Job:
    """A run's config and its circumstances.

    `place` is its place in `sweep`. `companions` differ from it in seed alone, and train together with it.
    `core_share` is the number of cores that it may use beside other jobs.
    """

    name: str
    config: Mapping[str, Any]
    choices: Mapping[str, str]
    given: Given = field(default_factory=Given)
    store: MlflowStore | None = None
    sweep: SweepFolder | None = None
    place: SweepPlace | None = None
    core_share: int | None = None
    show_progress: bool = True
    companions: Sequence[tuple[Job, RunFolder]] = ()

    @classmethod
    def alone(cls, config: Mapping[str, Any], choices: Mapping[str, str], given: Given | None = None) -> Job:
        """A run that is no part of a sweep."""
        name = f"{choices['model']} on {choices['data']}, seed {config.get('seed')}"
        return cls(name, config, choices, given or Given())

    def spec(self) -> RunSpec:
        """Check the config, and return what it says to call."""
        return RunSpec.of(self.config, self.given)

    def load(self, folder: RunFolder) -> Run:
        """Read the job's stored run. A model that was given as an object is rebuilt from that object."""
        run, make_model = folder.load(), self.given.make_model
        if make_model is None:
            return run
        return replace(
            run,
            load_model=partial(folder.load_model, make_model),
            train_again=partial(folder.train_again, make_model=make_model),
        )
