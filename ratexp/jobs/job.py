"""What one run is to do, and how its end is recorded and scored."""

from __future__ import annotations

import math
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ratexp.config.spec import Given, Objective, RunSpec, UnknownObjective
from ratexp.contracts import Dataset, Run
from ratexp.contracts.result import by_layer, tables_of
from ratexp.errors import InputError, RatexpError, describe
from ratexp.files import short, write_text
from ratexp.report.run_page import write_run_page
from ratexp.store import RunFolder, SweepFolder
from ratexp.store.manifest import Status, SweepPlace
from ratexp.tracking.address import MlflowStore

ERROR_LOG = "error.log"
DIED = "Its process died."


@dataclass(frozen=True)
class Job:
    """A run's config and its circumstances.

    `choices` names the option that was chosen from each config group. `place` is the job's place in `sweep`.
    `core_share` is the number of cores that it may use beside other jobs. `companions` differ from it in seed
    alone, and train together with it.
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
        """Return the job of a run that is no part of a sweep, named after its model, data and seed."""
        name = f"{choices['model']} on {choices['data']}, seed {config.get('seed')}"
        return cls(name, config, choices, given or Given())

    def spec(self) -> RunSpec:
        """Check the config, and return what it says to call."""
        return RunSpec.of(self.config, self.given)

    def load(self, folder: RunFolder) -> Run:
        """Read the job's stored run. A model that was given as an object is rebuilt from that object."""
        run = folder.load()
        make_model = self.given.make_model
        if make_model is None:
            return run
        return replace(
            run,
            load_model=partial(folder.load_model, make_model),
            train_again=partial(folder.train_again, make_model=make_model),
        )


def load_dataset(spec: RunSpec) -> Dataset:
    """Read the data from their source, and refuse a component that returns anything but a Dataset."""
    dataset = spec.load_data()
    if not isinstance(dataset, Dataset):
        raise InputError(
            f"The data component returned {type(dataset).__name__}. It must return a ratexp.Dataset."
        )
    return dataset


def describe_and_log(error: BaseException, folder: RunFolder) -> str:
    """Return an error's short message. An unforeseen error's traceback goes to the folder's error.log."""
    if not isinstance(error, RatexpError | OSError | MemoryError):
        log = folder.path / ERROR_LOG
        with suppress(OSError):
            write_text(log, "".join(traceback.format_exception(error)))
            return f"{describe(error)} (details: {short(log)})"
    return describe(error)


def mark_ended(folder: RunFolder, status: Status, reason: str) -> None:
    """Record a bad end at the top of the page, as far as the folder's state allows, and in the manifest."""
    with suppress(Exception):  # the reason for the end is what the user must hear of
        write_run_page(folder, status, reason)
    # Last, because joblib may kill a worker here, and a sweep settles only the jobs that claim to be running.
    folder.mark(status, reason)


def objective_value(folder: RunFolder, objective: Objective) -> float | None:
    """Return the number that a stored run hands to a sweeper, or None where it has none (an unfitted mu).

    A per-layer column gives its value at the objective's layer, or else at the deepest layer that has one.
    Raises UnknownObjective if the run has no column or metric of that name.
    """
    results = folder.results()
    layers = by_layer(tables_of(results)).set_index("layer")
    number_columns = [
        str(name) for name, column in layers.items() if column.dtype.kind in "iuf" or column.isna().all()
    ]
    if objective.metric in number_columns:
        values = layers[objective.metric].dropna()
        if objective.layer is not None:
            values = values[values.index == objective.layer]
        return float(values.iloc[-1]) if len(values) else None

    metrics = {name: value for result in results for name, value in result.metrics.items()}
    if objective.metric not in metrics:
        raise UnknownObjective(objective.metric, [*number_columns, *metrics])
    value = metrics[objective.metric]
    return None if math.isnan(value) else value
