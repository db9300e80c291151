"""A resolved config, checked and turned into things to call, before any work starts."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, PositiveInt

from ratexp.contracts import Dataset, Model, Report
from ratexp.errors import InputError
from ratexp.options import checked_options
from ratexp.plugins.components import component

T = TypeVar("T")

# These may change between a run's start and its continuation.
_CIRCUMSTANCES = (
    "tracking.",
    "objective.",
    "data.root",
    "trainer.progress",
    "trainer.threads",
    "trainer.seeds_at_once",
)
_RESERVED_ANALYSES = ("layers", "sweep")


@dataclass(frozen=True)
class TrainerOptions:
    accelerator: Literal["cpu", "gpu"]
    engine: Literal["fast", "reference", "batched"]
    threads: PositiveInt | None
    progress: bool
    seeds_at_once: PositiveInt


@dataclass(frozen=True)
class TrackingOptions:
    enabled: bool = True
    uri: str | None = None
    experiment: str | None = None


@dataclass(frozen=True)
class Objective:
    metric: str
    layer: PositiveInt | None


@dataclass(frozen=True)
class Analysis:
    run: Callable[..., Report]
    options: Mapping[str, Any]
    typed: frozenset[str] = frozenset()  # the options given on the command line

    def after(self, earlier: Mapping[str, Any], name: str) -> Analysis:
        """Repeated on a run, an analysis keeps the options that it had there, except those just typed."""
        if earlier.get("_target_") != self.options["_target_"]:
            return self
        options = {**self.options, **{key: value for key, value in earlier.items() if key not in self.typed}}
        return Analysis(component(options, f"analysis.{name}"), options)


@dataclass(frozen=True)
class Recipe:
    seed: int
    load_data: Callable[[], Dataset]
    make_model: Callable[[], Model]
    analyses: Mapping[str, Analysis]
    trainer: TrainerOptions
    objective: Objective

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Recipe:
        checked = checked_options(_top_level, config, "")
        section(TrackingOptions, checked["tracking"], "tracking")
        make_model = component(checked["model"], "model")
        if not isinstance(make_model(), Model):
            raise InputError(
                f"{config['model']['_target_']} is no model: it needs fit, encode, save and load."
            )
        return cls(
            checked["seed"],
            component(checked["data"], "data"),
            make_model,
            analyses_of(checked.get("analysis")),
            section(TrainerOptions, checked["trainer"], "trainer"),
            section(Objective, checked["objective"], "objective"),
        )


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
    return kind(**checked_options(kind, options, f"{key}."))


def analyses_of(config: Mapping[str, Any] | None, typed_keys: Sequence[str] = ()) -> dict[str, Analysis]:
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


def identity(config: Mapping[str, Any]) -> dict[str, str]:
    """The keys that decide a run's results, each with its value as JSON."""
    return {key: value for key, value in _leaves(config, "") if not key.startswith(_CIRCUMSTANCES)}


def _leaves(config: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", json.dumps(value, ensure_ascii=False)
