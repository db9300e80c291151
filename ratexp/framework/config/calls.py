"""Turning a Python call, or the overrides of `ratexp analyze`, into a checked config."""

from __future__ import annotations

import copy
import inspect
import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from ratexp.contracts import Dataset, HasParams, Model, split_rows
from ratexp.errors import InputError
from ratexp.framework.config.composer import Composer, choices_of, composing, foreseen_config
from ratexp.framework.config.overrides import key_of, quoted
from ratexp.framework.config.spec import Analysis, Given, TrackingOptions, analyses_of, section
from ratexp.framework.files import short_hash
from ratexp.framework.options import checked_options, plain
from ratexp.framework.plugins.components import UNRECORDED, component
from ratexp.framework.plugins.declarations import traits_of
from ratexp.framework.plugins.discovery import offered_targets
from ratexp.framework.plugins.inputs import STATE
from ratexp.framework.plugins.objects import inputs_of_object

_ARRAY_TEST_SHARE = 0.2


@dataclass(frozen=True)
class TrainingCall:
    config: dict[str, Any]
    choices: dict[str, str]
    given: Given


def training_call(
    data: Any, model: Any, analysis: Any, seed: Any, folder: Path | None, overrides: Sequence[str]
) -> TrainingCall:
    """Compose the config of `ratexp.train`. `overrides` have the last word."""
    overrides = as_list(overrides)
    model_config = None if model is None or isinstance(model, str) else config_of_model(model)
    model_config = model_config and _with_what_was_set(model_config, model)
    offer = offered_targets("model").get(model_config["_target_"]) if model_config else None
    is_option = offer is not None and UNRECORDED not in (model_config or ())
    data_option = (
        _frame_reader() if isinstance(data, pd.DataFrame) else data if isinstance(data, str) else None
    )
    model_option = offer[0] if offer and is_option else None if model_config else model
    _refuse_options_of_objects(
        overrides, data=data_option is None, model=bool(model_config and not is_option)
    )

    names = None if analysis is None else [analysis] if isinstance(analysis, str) else list(analysis)
    arguments = {
        "data": data_option,
        "model": model_option,
        "analysis": None if names is None else f"[{','.join(map(str, names))}]",
        "seed": repr(plain(seed)) if seed is not None else "null",
    }
    typed = [f"{key}={value}" for key, value in arguments.items() if value is not None]
    typed += [quoted("hydra.run.dir", folder)] if folder else []
    with composing("config", [*typed, *overrides]) as composer:
        if composer.asks_for_a_sweep:
            raise InputError("That is a sweep. Run it with ratexp.sweep.")
        composed = composer.compose(composer.accept_new_keys(composer.overrides))
        config, choices = foreseen_config(composed), choices_of(composed.hydra)

    load_data = make_model = model_inputs = None
    if isinstance(data, pd.DataFrame):
        load_data = partial(
            component(config["data"], "data"), **{str(traits_of(config["data"]).takes_frames): data}
        )
    elif data_option is None:
        choices["data"] = "Dataset" if isinstance(data, Dataset) else "array"
        config["data"], load_data = {"given": choices["data"]}, partial(_dataset_of, data)
    if model_config and offer and is_option:
        config["model"] |= _unless_decided(model_config, type(model), offer[1], overrides)
    elif model_config:
        choices["model"], config["model"] = type(model).__name__, model_config
        untouched = copy.deepcopy(model)  # later changes to the user's object must not reach the run
        make_model, model_inputs = partial(copy.deepcopy, untouched), inputs_of_object(model)
    return TrainingCall(config, choices, Given(load_data, make_model, model_inputs))


def analysis_call(
    run: str, names: Sequence[str], options: Mapping[str, Any], overrides: Sequence[str]
) -> AnalysisRequest:
    """Compose the config of `ratexp.analyze`. `options` belong to the one analysis that is named."""
    if options and len(names) != 1:
        raise InputError("Options belong to one analysis. Call ratexp.analyze for each.")
    typed = [quoted("run", run), f"analysis=[{','.join(map(str, names))}]", *as_list(overrides)]
    with composing("analyze", typed) as composer:
        config = foreseen_config(composer.compose(composer.accept_new_keys(composer.overrides)))
        keys = composer.typed_keys
    if options:
        (name,) = config["analysis"]
        config["analysis"][name] |= {key: plain(value) for key, value in options.items()}
        keys += [f"analysis.{name}.{key}" for key in options]
    return request_of(config, keys)


def config_of_model(model: Any) -> dict[str, Any]:
    """Describe a model object by its class and its constructor's arguments.

    Where an argument is not plain data, or is not kept, a hash of the object stands in for it, so that a
    folder is not continued with another model.
    """
    if isinstance(model, type):
        raise InputError(f"Give a model, as in {model.__name__}(...), and not its class.")
    if not isinstance(model, Model):
        raise InputError(f"A {type(model).__name__} is no model: it needs fit, encode, save and load.")
    kind = type(model)
    names = list(inspect.signature(kind).parameters)
    kept = {name: getattr(model, name) for name in names if hasattr(model, name)}
    told = model.get_params() if isinstance(model, HasParams) else {}
    options = {name: plain(value) for name, value in {**kept, **told}.items() if name in names}
    config = {name: value for name, value in options.items() if _is_json(value)}
    if len(config) < len(names):
        config[UNRECORDED] = inputs_of_object(model).modules[STATE]
    return {"_target_": f"{kind.__module__}.{kind.__qualname__}", **config}


def _with_what_was_set(config: dict[str, Any], model: Model) -> dict[str, Any]:
    """A model object's config, marked as incomplete if its constructor would not give a plain attribute."""
    if UNRECORDED in config:
        return config
    made = type(model)(**{name: value for name, value in config.items() if name != "_target_"})
    own = {name: value for name, value in getattr(model, "__dict__", {}).items() if _is_json(value)}
    differing = {name: value for name, value in own.items() if plain(getattr(made, name, None)) != value}
    return config | {UNRECORDED: short_hash(differing)} if differing else config


def _unless_decided(
    options: Mapping[str, Any], kind: type, file: Path, overrides: Sequence[str]
) -> dict[str, Any]:
    """A model object's options, less those that an override sets or that follow another key by default."""
    typed, written = set(map(key_of, overrides)), yaml.safe_load(file.read_bytes())
    parameters = inspect.signature(kind).parameters

    def follows(name: str) -> bool:
        return str(written.get(name)).startswith("${") and options[name] == plain(parameters[name].default)

    return {
        name: value for name, value in options.items() if f"model.{name}" not in typed and not follows(name)
    }


def _frame_reader() -> str:
    """The first `data` option that takes a DataFrame."""
    for target, (option, _) in offered_targets("data").items():
        if traits_of(target).takes_frames:
            return option
    raise InputError("No data option here takes a DataFrame. Give an array or a ratexp.Dataset.")


def _dataset_of(data: Any) -> Dataset:
    """A Dataset as it is, or an array's rows with a fixed random fifth held out."""
    if isinstance(data, Dataset):
        return data
    rows = np.asarray(data)
    if rows.ndim < 2 or len(rows) < 3:
        raise InputError(
            "Give the data as an option's name, a Dataset, a DataFrame, or an array with a row for each of "
            f"at least 3 samples, not a {type(data).__name__} of shape {rows.shape}."
        )
    train, test = (rows[part].reshape(len(part), -1) for part in split_rows(len(rows), _ARRAY_TEST_SHARE, 0))
    return Dataset(train, test, image_shape=rows.shape[1:] if rows.ndim == 3 else None)


def _refuse_options_of_objects(overrides: Sequence[str], data: bool, model: bool) -> None:
    for key in map(key_of, overrides):
        group = key.partition(".")[0]
        if key.startswith("hydra"):
            raise InputError(f"{key} belongs to the command line. For the run's folder, give folder=.")
        if key in ("data", "model") or (data and group == "data") or (model and group == "model"):
            remedy = "For labels or a split of your own, give a ratexp.Dataset." if group == "data" else ""
            raise InputError(f"The override {key} cannot change the {group} that was given. {remedy}".strip())


def as_list(overrides: Sequence[str]) -> list[str]:
    """Overrides as a list, also where they were given as one text."""
    if isinstance(overrides, Mapping):
        raise InputError('Give the overrides as on the command line, as in ["model.epochs=5"].')
    return shlex.split(overrides) if isinstance(overrides, str) else list(map(str, overrides))


def _is_json(value: Any) -> bool:
    try:
        return json.loads(json.dumps(value)) == value
    except (TypeError, ValueError):
        return False


@dataclass(frozen=True)
class AnalysisRequest:
    """`run` is a folder's path or an MLflow run id."""

    run: str
    analyses: Mapping[str, Analysis]
    tracking: TrackingOptions


def analysis_requests(composer: Composer, multirun: bool) -> list[AnalysisRequest]:
    """Check and return what is to be analysed: one request, or with -m one for each combination."""
    for override in composer.parse(composer.overrides):
        if override.key_or_group.startswith("hydra"):
            raise InputError(
                f"analyze works in each run's own folder, in turn. Leave out {override.input_line}."
            )
        if override.is_sweep_override() and override.key_or_group.startswith("analysis."):
            raise InputError("A run keeps one result of each analysis. To sweep its options, use train -m.")
    return [
        request_of(foreseen_config(composer.compose(composer.accept_new_keys(each))), composer.typed_keys)
        for each in (composer.expand(composer.overrides) if multirun else [composer.overrides])
    ]


def request_of(config: Mapping[str, Any], typed_keys: list[str]) -> AnalysisRequest:
    checked = checked_options(_top_level, config, "")
    tracking = section(TrackingOptions, checked["tracking"], "tracking")
    return AnalysisRequest(checked["run"], analyses_of(checked.get("analysis"), typed_keys), tracking)


def _top_level(run: str, tracking: dict[str, Any], analysis: dict[str, Any] | None = None) -> None:
    """The keys of this config, as a signature to check them against."""
