"""Turning a config with a `_target_` into something to call."""

from __future__ import annotations

import pkgutil
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from inspect import ismodule
from pathlib import Path
from typing import Any

import yaml

from ratexp.contracts import Model
from ratexp.errors import InputError, MissingData, MissingModel, RatexpError, describe
from ratexp.options import checked_options
from ratexp.plugins.discovery import all_options, find_plugins
from ratexp.plugins.sources import owner_of, sources_of

UNRECORDED = "_unrecorded_"  # in a model's config: a hash that stands in for arguments that are not plain


def component(config: Mapping[str, Any], key: str) -> partial[Any]:
    """The target with its checked options bound. `key` is the config's place, such as `analysis.mu_fit`."""
    if not isinstance(config, Mapping) or "_target_" not in config:
        raise InputError(f"{key} has no _target_. Choose an option from the lists in --help.")
    target = import_target(str(config["_target_"]))
    options = {name: value for name, value in config.items() if name != "_target_"}
    return partial(target, **checked_options(target, options, f"{key}.", skip=key.startswith("analysis.")))


def stored_component(config: Mapping[str, Any], group: str) -> partial[Any]:
    """As `component`, for a config that a run folder holds.

    Folders get shared, so one can name only what an option offers, or a model class that is already loaded.
    """
    name = config.get("_target_")
    if name in offered_targets(group):
        return component(config, "analysis.stored" if group == "analysis" else group)
    known = _loaded_model_class(str(name)) if group == "model" else None
    if known and UNRECORDED not in config:
        return partial(known, **{key: value for key, value in config.items() if key != "_target_"})
    if name is None:
        problem = f"This run's {group} was given from Python, and cannot be made again from its folder."
    elif UNRECORDED in config:
        problem = (
            f"This run's model is {name}, whose arguments could not be recorded. Make it again yourself, and "
            "call its load method with the run's weights folder."
        )
    else:
        problem = (
            f"This run's {group} is {name}, which no built-in or plugin offers. Install its plugin, work in "
            "the folder whose plugins/ holds it or, if it came from a notebook, define it again."
        )
    error_class = {"model": MissingModel, "data": MissingData}.get(group, RatexpError)
    raise error_class(problem)


def offered_targets(group: str) -> dict[str, tuple[str, Path]]:
    """Each target that a group's options name, with the first option that does and its file."""
    offered: dict[str, tuple[str, Path]] = {}
    for option, (file, *_) in all_options(find_plugins()).items():
        if option.startswith(f"{group}="):
            with suppress(RatexpError):  # a broken plugin harms only its own runs
                for target in targets_in(file):
                    offered.setdefault(target, (file.stem, file))
    return offered


def targets_in(file: Path) -> list[str]:
    """The targets that an option's file names, at the top or, for an analysis, one level down."""
    try:
        content = yaml.safe_load(file.read_bytes())
    except yaml.YAMLError as error:
        raise RatexpError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from error
    nodes = [content, *content.values()] if isinstance(content, dict) else []
    return [str(node["_target_"]) for node in nodes if isinstance(node, dict) and "_target_" in node]


def import_target(name: str) -> Callable[..., Any]:
    """The function or class with this dotted name. A plugin's is imported from its own folder."""
    owner = owner_of(name)
    try:
        sources_of(name)  # read first, so that the record knows the code that runs
        if owner:
            owner.make_importable()
        found = pkgutil.resolve_name(name)
        package, _, last = name.rpartition(".")
        return getattr(sys.modules[package], last) if ismodule(found) else found  # as in `from .f import f`
    except (Exception, SystemExit) as error:
        subject = f"The plugin {owner.name} ({owner.folder}) is broken" if owner else f"Cannot import {name}"
        raise RatexpError(f"{subject}: {describe(error)}") from error


def _loaded_model_class(name: str) -> type | None:
    """The model class of that name in a module that is imported already, such as a notebook."""
    module, _, attribute = name.rpartition(".")
    found = getattr(sys.modules.get(module), "__dict__", {}).get(attribute)
    return found if isinstance(found, type) and issubclass(found, Model) else None
