"""What a plugin declares in its plugin.yaml. Code is named by dotted names, and imported only when needed.

docs/plugins.md describes every key. A plugin that declares nothing gets the defaults below.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from ratexp.errors import RatexpError
from ratexp.framework.plugins.discovery import Plugin, known_plugins, misdeclared


class _Declared(BaseModel):
    """A part of the file, which cannot be changed and refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Traits(_Declared):
    """What the framework may know of one component: a data set, a model or an analysis."""

    ignored: list[str] = []  # options that change no result, such as where downloads are kept
    name: str | None = None  # what a run's name calls it, with options in braces
    alone: bool = False  # it fills the machine, so a sweep runs one job at a time
    quick_up_to: dict[str, float] | None = None  # the options' limits, within which a job takes seconds
    imports: list[str] = []  # slow libraries that its fit needs, which new workers import while they wait
    stacked: str | None = None  # the option with an entry for each layer, if no layer depends on later ones
    takes_frames: str | None = None  # the option that takes a DataFrame, which `ratexp.train` then hands it
    source: str | None = None  # the option that names the one file that it reads, which may then move
    rebuild: str | None = None  # a function that finds the rows of a run of format 1 or 2 from their hashes

    row_keys: dict[str, list[str]] = {}  # for each table, the columns that tell its rows apart
    leading: list[str] | None = None  # the columns that a brief table shows; by default its first numbers
    compared: list[str] | None = None  # the numbers in which a sweep's settings are compared; by default all
    plotted: bool = True  # whether each compared column gets a plain figure in a sweep
    headlines: list[str] = []  # the metrics that stand for the whole run
    replaces: list[str] = []  # tables that every run has, of which it gives a fuller version
    conclude: str | None = None  # a function from all of a run's results to its answer and page parts
    summary: str | None = None  # a function from a sweep's jobs to a Report


class Command(_Declared):
    """`run` takes the words after the command's name, and returns the exit code."""

    run: str
    help: str = ""


class Migrations(_Declared):
    """Functions that bring what was stored earlier up to date, in memory, each time that it is read."""

    result: str | None = None  # for its analyses' results from before its present `format`
    manifest: str | None = None  # for a manifest in an earlier format of the framework's
    data: str | None = None  # for the description in such a folder's data.npz


class Declarations(_Declared):
    """The content of a plugin.yaml."""

    components: dict[str, Traits] = {}  # by `_target_`
    every_run: list[str] = []  # analyses that add to every run's first result, without being chosen
    commands: dict[str, Command] = {}
    groups: list[str] = []  # config groups to which any plugin may add options
    text_keys: list[str] = []  # keys whose typed value is always text, such as a path
    format: NonNegativeInt = 0  # of the results that its analyses store
    migrations: Migrations = Migrations()


def declarations_of(plugin: Plugin) -> Declarations:
    """Check a plugin's declarations, once. An error names the file and the key of the first mistake."""
    if "declarations" not in vars(plugin):
        try:
            vars(plugin)["declarations"] = Declarations.model_validate(plugin.unchecked_declarations)
        except ValidationError as error:
            first = error.errors()[0]
            is_unknown = first["type"] == "extra_forbidden"
            problem = "there is no such key" if is_unknown else first["msg"].replace("Input", "it")
            raise misdeclared(plugin, ": ".join(map(str, first["loc"])), problem) from None
    return vars(plugin)["declarations"]


def all_declarations() -> Iterator[tuple[Plugin, Declarations]]:
    """Each plugin whose declarations can be read, with them. The runs that use another report its mistake."""
    for plugin in known_plugins():
        with suppress(RatexpError):
            if not plugin.problem:
                yield plugin, declarations_of(plugin)


def declarer_of(target: str | None) -> Plugin | None:
    """The plugin that declares this component's traits, or else the one whose package holds it."""
    plugins = list(all_declarations()) if target else []
    declaring = (
        plugin for plugin, declared in plugins if target in (*declared.components, *declared.every_run)
    )
    holding = (plugin for plugin, _ in plugins if str(target).startswith(f"{plugin.name}."))
    return next(declaring, None) or next(holding, None)


_NO_TRAITS = Traits()


def traits_of(options: Any) -> Traits:
    """The traits of a component, given its options or its target. Nothing is imported."""
    target = options.get("_target_") if hasattr(options, "get") else options
    for _, declared in all_declarations() if isinstance(target, str) else ():
        if target in declared.components:
            return declared.components[target]
    return _NO_TRAITS


def format_of(target: str | None) -> int:
    """The format in which this analysis's plugin now stores its results."""
    plugin = declarer_of(target)
    return declarations_of(plugin).format if plugin else 0
