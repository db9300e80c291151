"""A resolved config, checked and turned into things to call, before any work starts."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, PositiveInt

from ratexp.contracts import Dataset, Model, Report
from ratexp.contracts.numbers import CURVES
from ratexp.contracts.result import HEADLINE
from ratexp.errors import InputError
from ratexp.framework.hiding import MASK, with_marks
from ratexp.framework.options import checked_options
from ratexp.framework.plugins.components import component, declared_function
from ratexp.framework.plugins.declarations import all_declarations, traits_of
from ratexp.framework.plugins.inputs import Inputs

T = TypeVar("T")

_RESERVED_ANALYSES = ("layers", "sweep")


class UnknownObjective(InputError):
    """`objective.metric` names no number that the run gives."""

    def __init__(self, metric: str, known: Sequence[str]) -> None:
        close = difflib.get_close_matches(metric, known, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"It has: {', '.join(known)}."
        super().__init__(f"objective.metric={metric} is not among this run's results. {hint}")


@dataclass(frozen=True)
class TrainerOptions:
    accelerator: Literal["cpu", "gpu"]
    engine: Literal["fast", "reference", "batched"]
    threads: PositiveInt | None
    progress: bool
    seeds_at_once: PositiveInt
    share: bool = True


@dataclass(frozen=True)
class TrackingOptions:
    enabled: bool = True
    uri: str | None = None
    experiment: str | None = None
    name: str | None = None
    tags: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Objective:
    metric: str
    layer: PositiveInt | None


@dataclass(frozen=True)
class Analysis:
    run: Callable[..., Report]
    options: Mapping[str, Any]
    typed: frozenset[str] = frozenset()  # the options that the user has just given

    def after(self, earlier: Mapping[str, Any], name: str) -> Analysis:
        """Return the analysis with the options that it had earlier on a run, except those just typed."""
        if earlier.get("_target_") != self.options["_target_"]:
            return self
        kept = {
            key: value for key, value in earlier.items() if key not in self.typed and MASK not in str(value)
        }
        options = with_marks({**self.options, **kept}, traits_of(self.options).ignored)
        return Analysis(component(options, f"analysis.{name}"), options)


@dataclass(frozen=True)
class Loader:
    """The call that reads a run's data, and their options."""

    call: Callable[[], Dataset]
    options: Mapping[str, Any]


@dataclass(frozen=True)
class Given:
    """What a Python call gave as objects, in place of the config's `data` and `model`."""

    load_data: Callable[[], Dataset] | None = None
    make_model: Callable[[], Model] | None = None
    model_inputs: Inputs | None = None  # that model's class and state


@dataclass(frozen=True)
class RunSpec:
    """Everything that one run will call."""

    seed: int
    load_data: Loader
    make_model: Callable[[], Model]
    analyses: Mapping[str, Analysis]
    trainer: TrainerOptions
    objective: Objective
    tracking: TrackingOptions

    @classmethod
    def of(cls, config: Mapping[str, Any], given: Given | None = None) -> RunSpec:
        checked = checked_options(_top_level, config, "")
        tracking = section(TrackingOptions, checked["tracking"], "tracking")
        given = given or Given()
        make_model = given.make_model or component(checked["model"], "model")
        if not isinstance(make_model(), Model):
            raise InputError(
                f"{config['model']['_target_']} is no model: it needs fit, encode, save and load."
            )
        load_data = Loader(given.load_data or component(checked["data"], "data"), checked["data"])
        analyses = analyses_of(checked.get("analysis"))
        objective = section(Objective, checked["objective"], "objective")
        _check_objective(
            objective.metric, {name: each.run for name, each in analyses.items()} | {CURVES: make_model}
        )
        return cls(
            checked["seed"],
            load_data,
            make_model,
            analyses,
            section(TrainerOptions, checked["trainer"], "trainer"),
            objective,
            tracking,
        )


def _check_objective(metric: str, functions: Mapping[str, Any]) -> None:
    """Raise if the model and every analysis declare their numbers, and this is none of them.

    `functions` has each one's target, by the name that its columns get where theirs is taken.
    """
    names = ["width", "states", "resolution", "relevance"]
    if metric in names or metric.startswith(HEADLINE):
        return
    every_run = [(plugin, target) for plugin, declared in all_declarations() for target in declared.every_run]
    added = {target: declared_function(plugin, "every_run", target) for plugin, target in every_run}
    for name, function in {**added, **functions}.items():
        given = getattr(getattr(function, "func", None) or function, "__dict__", {}).get("given_names")
        if given is None:  # contracts.gives sets it, and a subclass may log more than its base
            return
        names += [*given, *(f"{name}_{number}" for number in given if number in names)]
    if metric not in names:
        raise UnknownObjective(metric, list(dict.fromkeys(names)))


def _top_level(
    seed: Annotated[int, Field(ge=0, lt=2**32)],
    data: dict[str, Any],
    model: dict[str, Any],
    trainer: dict[str, Any],
    tracking: dict[str, Any],
    objective: dict[str, Any],
    analysis: dict[str, Any] | None = None,
) -> None:
    """The keys of a training config, as a signature to check them against."""


def section(kind: type[T], options: Mapping[str, Any], key: str) -> T:
    """Check one section of a config, and return it as the dataclass `kind`."""
    return kind(**checked_options(kind, options, f"{key}."))


def analyses_of(config: Mapping[str, Any] | None, typed_keys: Sequence[str] = ()) -> dict[str, Analysis]:
    """Check the `analysis` section of a config, and return its analyses by name."""
    if config and "_target_" in config:
        raise InputError(
            f"The config of {config['_target_']} must nest under the analysis's name, as in `NAME:`."
        )
    analyses = {}
    for name, options in (config or {}).items():
        if not isinstance(options, Mapping) or "_target_" not in options:
            raise InputError(
                f"analysis.{name} is not a selected analysis. Check its name, or add it to analysis=[...]."
            )
        if name in _RESERVED_ANALYSES or not name.replace("-", "_").isidentifier():
            raise InputError(f"An analysis cannot be called {name!r}. Rename it.")
        typed = frozenset(key.split(".")[2] for key in typed_keys if key.startswith(f"analysis.{name}."))
        analyses[name] = Analysis(component(options, f"analysis.{name}"), options, typed)
    return analyses
