"""The framework's commands, and those that plugins declare. Listing them takes no slow import."""

from __future__ import annotations

from collections import defaultdict
from pkgutil import resolve_name
from typing import NamedTuple

from ratexp.errors import describe
from ratexp.framework.plugins.discovery import Plugin, find_plugins, misdeclared

# The framework's own commands, each with its function in `ratexp.framework.cli` and its line of help.
COMMANDS = {
    "train": ("train.main", "train a model, analyse its layers and record the run (-m: a sweep)"),
    "analyze": ("analyze.main", "add analyses to a stored run or sweep, with no retraining"),
    "rerun": ("rerun.main", "train a stored run or sweep again from its record"),
    "ls": ("folders.ls", "list runs with their status, differing options, headlines and size"),
    "drop": ("folders.drop", "take jobs out of a sweep"),
    "summarize": ("folders.summarize", "compare any runs and sweeps on one page"),
    "figures": ("folders.figures", "draw the figures and PDFs that a sweep's jobs leave out"),
    "ui": ("tracking.ui", "browse the runs in MLflow"),
    "upload": ("tracking.upload", "send a run or sweep folder to MLflow"),
    "plugins": ("plugins.main", "list the plugins, or write a new one"),
}


class Offer(NamedTuple):
    """One plugin's version of a command. `run` is the dotted name of its function."""

    plugin: Plugin
    run: str
    help: str


def declared_commands() -> dict[str, list[Offer]]:
    """The plugins' commands by name. More than one offer is a clash, unless the first is built in."""
    offers = defaultdict(list)
    for plugin in find_plugins():
        commands = plugin.declared("commands")
        for name, entry in commands.items() if isinstance(commands, dict) else ():
            entry = entry if isinstance(entry, dict) else {}
            offers[str(name)].append(Offer(plugin, str(entry.get("run", "")), str(entry.get("help", ""))))
    return offers


def run_command(name: str, offers: list[Offer], arguments: list[str]) -> int:
    """Call a plugin's command with the words that follow its name, and return the exit code."""
    plugin, function, _ = offers[0]
    if len(offers) > 1 and plugin.origin != "built-in":
        raise misdeclared(plugin, f"commands: {name}", f"{offers[1].plugin.folder} has that command too")
    if not function:
        raise misdeclared(plugin, f"commands: {name}", "it needs `run`, the dotted name of a function")
    try:
        plugin.make_importable()
        run = resolve_name(function)
    except Exception as error:
        problem = f"cannot import {function}: {describe(error)}"
        raise misdeclared(plugin, f"commands: {name}: run", problem) from error
    return run(arguments) or 0
