"""Turning a config with a `_target_` into something to call."""

from __future__ import annotations

import pkgutil
import sys
from collections.abc import Callable, Mapping
from functools import partial
from inspect import ismodule
from typing import Any

from ratexp.contracts import Model
from ratexp.errors import InputError, MissingData, MissingModel, RatexpError, describe
from ratexp.framework.hiding import revealed
from ratexp.framework.masking import masked_config
from ratexp.framework.options import checked_options
from ratexp.framework.plugins.commands import COMMANDS
from ratexp.framework.plugins.declarations import declarations_of, declarer_of
from ratexp.framework.plugins.discovery import (
    Plugin,
    misdeclared,
    offered_targets,
    options_of,
    read_yaml,
    targets_in,
)
from ratexp.framework.plugins.inputs import listen, note_component
from ratexp.framework.plugins.sources import modules_of, owner_of

UNRECORDED = "_unrecorded_"  # in a model's config: a hash that stands in for arguments that are not plain


def component(config: Mapping[str, Any], key: str) -> partial[Any]:
    """Import a config's `_target_`, and bind its other options, checked against the target's signature.

    Parameters
    ----------
    config : mapping
        A `_target_` and its options, as in a config file.
    key : str
        The config's place, such as ``"model"``, for messages.

    Returns
    -------
    functools.partial

    Examples
    --------
    >>> component({"_target_": "ratexp.DBN", "widths": [8, 4]}, "model")()
    DBN(widths=[8, 4])
    """
    bound = _bound(config, key)
    note_component(config)
    return bound


def _bound(config: Mapping[str, Any], key: str) -> partial[Any]:
    """As `component`, but a step that is under way does not count it among its own inputs."""
    if not isinstance(config, Mapping) or "_target_" not in config:
        raise InputError(f"{key} has no _target_. Choose an option from the lists in --help.")
    target = import_target(str(config["_target_"]))
    check_declarations(str(config["_target_"]))
    options = {name: value for name, value in revealed(config).items() if name != "_target_"}
    return partial(target, **checked_options(target, options, f"{key}.", skip=key.startswith("analysis.")))


def stored_component(config: Mapping[str, Any], group: str) -> partial[Any]:
    """As `component`, for a config that a run folder holds.

    Folders get shared, so one can name only what an option offers, or a model class that is already loaded.
    """
    name = config.get("_target_")
    error_class = {"model": MissingModel, "data": MissingData}.get(group, RatexpError)
    try:
        revealed(config)
    except InputError as error:
        raise error_class(f"This run's {group} cannot be made again. {error}") from None
    if offer := offered_targets(group).get(str(name)):
        masked_config(read_yaml(offer[1]))  # so the secrets that were typed in that file are known again
        return _bound(config, "analysis.stored" if group == "analysis" else group)
    known = _loaded_model_class(str(name)) if group == "model" else None
    if known and UNRECORDED not in config:
        return partial(known, **{key: value for key, value in revealed(config).items() if key != "_target_"})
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
    raise error_class(problem)


def import_target(name: str) -> Callable[..., Any]:
    """The function or class with this dotted name. A plugin's is imported from its own folder."""
    owner = owner_of(name)
    try:
        modules_of([name])  # read first, so that the record knows the code that runs
        listen()
        if owner:
            owner.make_importable()
        found = pkgutil.resolve_name(name)
        package, _, last = name.rpartition(".")
        return getattr(sys.modules[package], last) if ismodule(found) else found  # as in `from .f import f`
    except (Exception, SystemExit) as error:
        subject = f"The plugin {owner.name} ({owner.folder}) is broken" if owner else f"Cannot import {name}"
        raise RatexpError(f"{subject}: {describe(error)}") from error


def declared_function(plugin: Plugin, key: str, name: str) -> Callable[..., Any]:
    """Import the function that a plugin names under `key`. An error names its plugin.yaml and that key."""
    try:
        function = import_target(name)
    except RatexpError as error:
        raise misdeclared(
            plugin, key, f"cannot import {name}: {describe(error.__cause__ or error)}"
        ) from error
    if not callable(function):
        raise misdeclared(plugin, key, f"{name} is no function")
    return function


def hook_of(target: str | None, trait: str) -> Callable[..., Any] | None:
    """The function that a component names as this trait, such as its `summary`, if it names one."""
    plugin = declarer_of(target)
    traits = declarations_of(plugin).components.get(str(target)) if plugin else None
    if plugin is None or (name := getattr(traits, trait, None)) is None:
        return None
    return declared_function(plugin, f"components: {target}: {trait}", name)


def check_declarations(target: str) -> None:
    """Raise for a mistake in what a component's plugin declares, so that it shows before any training."""
    if owner := owner_of(target):
        declared = declarations_of(owner)
        offered = [name for file in options_of(owner).values() for name in targets_in(file)]
        for name in declared.components.keys() - {target, *offered, *declared.every_run}:
            raise misdeclared(owner, f"components: {name}", "no file in its conf/ has that _target_")
    for trait in ("conclude", "summary"):
        hook_of(target, trait)


def import_everything(plugin: Plugin) -> None:
    """Import all that a plugin offers or declares, and raise for the first mistake."""
    declared = declarations_of(plugin)
    for file in options_of(plugin).values():
        for target in targets_in(file):
            import_target(target)
            check_declarations(target)
    functions = [("every_run", name) for name in declared.every_run]
    functions += [(f"commands: {name}: run", command.run) for name, command in declared.commands.items()]
    functions += [(f"migrations: {kind}", name) for kind, name in declared.migrations if name]
    for key, name in functions:
        declared_function(plugin, key, name)
    for name in declared.commands.keys() & COMMANDS.keys():
        raise misdeclared(plugin, f"commands: {name}", "ratexp has that command. Choose another name")


def _loaded_model_class(name: str) -> type | None:
    """The model class of that name in a module that is imported already, such as a notebook."""
    module, _, attribute = name.rpartition(".")
    found = getattr(sys.modules.get(module), "__dict__", {}).get(attribute)
    return found if isinstance(found, type) and issubclass(found, Model) else None
