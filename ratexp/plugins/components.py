"""Turning a config with a `_target_` into something to call."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import yaml

from ratexp.errors import InputError, MissingData, MissingModel, RatexpError, describe
from ratexp.options import checked_options
from ratexp.plugins.discovery import Plugin, all_options, find_plugins


def component(config: Mapping[str, Any], key: str) -> Callable[..., Any]:
    """The target with its checked options bound. `key` is the config's place, such as `analysis.mu_fit`."""
    if not isinstance(config, Mapping) or "_target_" not in config:
        raise InputError(f"{key} has no _target_. Choose an option from the lists in --help.")
    target = import_target(str(config["_target_"]))
    options = {name: value for name, value in config.items() if name != "_target_"}
    return partial(target, **checked_options(target, options, f"{key}.", skip=key.startswith("analysis.")))


def stored_component(config: Mapping[str, Any], group: str) -> Callable[..., Any]:
    """As `component`, for a run folder's config. Folders get shared, so it may name only a known target."""
    known = set()
    for option, files in all_options(find_plugins()).items():
        if option.startswith(f"{group}="):
            with suppress(RatexpError):  # a broken plugin harms only its own runs
                known.update(targets_in(files[0]))
    if config.get("_target_") not in known:
        raise (MissingModel if group == "model" else MissingData)(
            f"This run's {group} is {config.get('_target_')}, which no built-in or plugin offers. "
            "Install its plugin, or work in the folder whose plugins/ holds it."
        )
    return component(config, group)


def targets_in(file: Path) -> list[str]:
    """The targets that an option's file names, at the top or, for an analysis, one level down."""
    try:
        content = yaml.safe_load(file.read_bytes())
    except yaml.YAMLError as error:
        raise RatexpError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from error
    nodes = [content, *content.values()] if isinstance(content, dict) else []
    return [str(node["_target_"]) for node in nodes if isinstance(node, dict) and "_target_" in node]


def import_target(name: str) -> Callable[..., Any]:
    plugins = [] if name.startswith("ratexp.") else _plugins_seen_from(Path.cwd())
    owner = next((p for p in plugins if name.startswith(f"{p.name}.") and not p.problem), None)
    try:
        if owner:
            owner.make_importable()
        return pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:
        subject = f"The plugin {owner.name} ({owner.folder}) is broken" if owner else f"Cannot import {name}"
        raise RatexpError(f"{subject}: {describe(error)}") from error


@cache
def _plugins_seen_from(working_folder: Path) -> list[Plugin]:
    return find_plugins()
