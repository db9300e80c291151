"""What one run is to do, and how its end is recorded and scored."""

from __future__ import annotations

import re
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from ratexp.contracts import Run
from ratexp.contracts.numbers import Numbers
from ratexp.contracts.result import CORE, Result
from ratexp.errors import RatexpError, describe
from ratexp.framework.config.identity import digest
from ratexp.framework.config.spec import Given, Objective, RunSpec, TrackingOptions, UnknownObjective, section
from ratexp.framework.files import short, write_text
from ratexp.framework.hiding import scrubbed
from ratexp.framework.masking import masked_message, masked_remark
from ratexp.framework.pages.run_page import write_run_page
from ratexp.framework.plugins.declarations import traits_of
from ratexp.framework.plugins.inputs import Watch
from ratexp.framework.plugins.origin import git_standing
from ratexp.framework.plugins.sources import is_installed
from ratexp.framework.store import RunFolder, SweepFolder
from ratexp.framework.store.code import TRAINED_BY, code_of
from ratexp.framework.store.manifest import Provenance, Status, SweepPlace
from ratexp.framework.store.provenance import provenance_here
from ratexp.framework.tracking.address import MlflowStore

ERROR_LOG = "error.log"
RANKED_LAYER = "layer-"  # starts the question of the layer at which a search ranks its trials
DIED = "Its process died."


@dataclass(frozen=True)
class Job:
    """A run's config and its circumstances.

    `choices` names the option that was chosen from each config group. `place` is the job's place in `sweep`.
    `core_share` is the number of cores that it may use beside other jobs. `companions` differ from it in seed
    alone, and train together with it. `is_named` says that the user chose its name.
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
    tags: Mapping[str, str] = field(default_factory=dict)
    is_named: bool = False

    @classmethod
    def alone(cls, config: Mapping[str, Any], choices: Mapping[str, str], given: Given | None = None) -> Job:
        """Return the job of a run that is no part of a sweep. By default it is named for what it trains."""
        tracking = section(TrackingOptions, config.get("tracking") or {}, "tracking")
        model, data = (_name_of(config.get(group), choices[group]) for group in ("model", "data"))
        name = tracking.name or f"{model} on {data}, seed {config.get('seed')}"
        return cls(name, config, choices, given or Given(), tags=tracking.tags, is_named=bool(tracking.name))

    def spec(self) -> RunSpec:
        """Check the config, and return what it says to call."""
        return RunSpec.of(self.config, self.given)

    def watch_model(self, folder: RunFolder | None = None) -> Watch:
        """Return the watch for the model's fit, which goes on from what the folder's checkpoints rest on."""
        known = folder.inputs_of("model") if folder and folder.has_training else None
        own_folder = self.sweep or folder
        return Watch(
            self.config.get("model"),
            own_folder.path if own_folder else None,
            known or self.given.model_inputs,
        )

    def components(self) -> list[Any]:
        """Return the options of the data, of the model and of each analysis, which may be unchecked."""
        analyses = self.config.get("analysis")
        trained = [self.config.get(group) for group in TRAINED_BY]
        return [*trained, *(analyses.values() if isinstance(analyses, Mapping) else ())]

    def provenance(self, spec: RunSpec) -> Provenance:
        """Return the circumstances in which the job runs here."""
        return provenance_here(spec.trainer.threads or self.core_share, map(code_of, self.components()))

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


def _name_of(options: Any, choice: str) -> str:
    """What a run's name calls its data or its model: the chosen option, unless its traits give a name."""
    template = traits_of(options).name or ""
    with suppress(LookupError, AttributeError, ValueError):  # the config is not checked yet
        return template.format(**{key: PurePath(str(value)) for key, value in options.items()}) or choice
    return choice


def describe_and_log(error: BaseException, folder: RunFolder) -> str:
    """Return an error's short message. An unforeseen error's traceback goes to the folder's error.log."""
    message = masked_message(describe(error))
    if not isinstance(error, RatexpError | OSError | MemoryError):
        log = folder.path / ERROR_LOG
        with suppress(OSError):
            write_text(log, masked_remark(scrubbed(_traceback_of(error))))
            return f"{message} (details: {short(log)})"
    return message


def _traceback_of(error: BaseException) -> str:
    """An error's traceback, without the lines that it would quote from files that git ignores."""

    def entry(found: re.Match[str]) -> str:
        file = Path(found[2])
        return found[1] if not is_installed(file) and git_standing(file) == "ignored" else found[0]

    return re.sub(
        r'(  File "(.+)", line .*\n)(?:    .*\n)*', entry, "".join(traceback.format_exception(error))
    )


def mark_ended(folder: RunFolder, status: Status, reason: str) -> None:
    """Record a bad end at the top of the page, as far as the folder's state allows, and in the manifest."""
    with suppress(Exception):  # the reason for the end is what the user must hear of
        write_run_page(folder, status, reason)
    # Last, because joblib may kill a worker here, and a sweep settles only the jobs that claim to be running.
    folder.mark(status, reason)


def objective_value(
    results: Sequence[Result], objective: Objective, search: SweepFolder | None = None
) -> float | None:
    """Return the number that a run's results hand to a sweeper, or None if they have none.

    A per-layer column gives its value at the objective's layer, or else at the deepest layer that has one.
    In a `search`, the first trial with a value decides that layer for all, so that like meets like.
    Raises UnknownObjective if the run has no column or metric of that name.
    """
    is_of_every_run = objective.metric in results[0].tables[CORE]  # then the others need not be joined
    numbers = Numbers.of([results[:1] if is_of_every_run else results])
    layers = numbers.table.set_index("layer")
    known = [*numbers.numeric, *(str(name) for name, column in layers.items() if column.isna().all())]
    if objective.metric not in known:
        raise UnknownObjective(objective.metric, known)
    values = layers[objective.metric].dropna()
    if values.empty:
        return None
    if objective.metric in numbers.singles:
        return float(values.iloc[0])
    layer = objective.layer or int(values.index[-1])
    if search and objective.layer is None:
        layer = int(search.set_once(f"{RANKED_LAYER}{digest(objective.metric)}", str(layer)))
    return float(values[layer]) if layer in values else None
