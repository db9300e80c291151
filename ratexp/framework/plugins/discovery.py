"""Where config options come from. Finding a plugin imports none of its code."""

from __future__ import annotations

import importlib.util
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import yaml

from ratexp.errors import RatexpError

ENTRY_POINT_GROUP = "ratexp.plugins"
GROUPS = ("data", "model", "analysis", "trainer", "experiment")
DECLARATIONS = "plugin.yaml"

PACKAGE = Path(__file__).resolve().parents[2]
_IS_WHEEL = (PACKAGE / "conf").is_dir()
CONF = PACKAGE / "conf" if _IS_WHEEL else PACKAGE.parent / "conf"
BUNDLED = PACKAGE / "bundled" if _IS_WHEEL else PACKAGE.parent / "plugins"


@dataclass(frozen=True)
class Plugin:
    """A package with a conf/ folder, a plugin.yaml or both.

    `origin` is "built-in", "bundled", "installed" or "local". `problem` says why it cannot be used.
    """

    name: str
    origin: str
    folder: Path | None
    problem: str | None = None

    @cached_property
    def unchecked_declarations(self) -> dict[str, Any]:
        """Its plugin.yaml, which `declarations.py` checks. That takes pydantic, too slow for `--help`."""
        file = self.folder and self.folder / DECLARATIONS
        content = (read_yaml(file) if file and file.is_file() else None) or {}
        if not isinstance(content, dict):
            raise RatexpError(f"{file} is wrong at the top: it must be a mapping. See docs/plugins.md.")
        return content

    def declared(self, key: str) -> Any:
        """One unchecked part of its plugin.yaml, or None if it has none or the file cannot be read."""
        with suppress(RatexpError):  # the runs that use the plugin report that
            return None if self.problem else self.unchecked_declarations.get(key)
        return None

    def make_importable(self) -> None:
        """Import this very package, even where another of its name is installed."""
        assert self.folder is not None
        if self.name in sys.modules:
            imported_from = getattr(sys.modules[self.name], "__path__", ())
            if self.folder not in {Path(each).resolve() for each in imported_from}:
                raise RatexpError(f"Another module is already called {self.name}. Rename the plugin.")
        elif self.origin in ("built-in", "installed"):
            importlib.import_module(self.name)
        else:
            sys.path.insert(0, str(self.folder.parent))
            try:
                importlib.import_module(self.name)
            finally:
                # Last on the path, it can import its neighbours but they shadow no library.
                sys.path.remove(str(self.folder.parent))
                sys.path.append(str(self.folder.parent))


def read_yaml(file: Path) -> Any:
    """The content of a YAML file, or an error that names it."""
    try:
        return yaml.load(file.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except yaml.YAMLError as error:
        raise RatexpError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from error


def find_plugins() -> list[Plugin]:
    """Built-in, bundled, installed and local plugins. Of two copies of one package, the later is used."""
    built_in = [
        Plugin(f"ratexp.{file.parent.name}", "built-in", file.parent)
        for file in sorted(PACKAGE.glob(f"*/{DECLARATIONS}"))
    ]
    plugins = (*built_in, *_in_folder(BUNDLED), *_installed(), *_in_folder(Path("plugins").resolve()))
    return list({plugin.name: plugin for plugin in plugins}.values())


def is_bundled(path: Path) -> bool:
    """Whether a path lies in a plugin that ships with ratexp. In a checkout, users' own lie beside those."""
    return any(each.parent == BUNDLED and each.name.startswith("ratexp_") for each in (path, *path.parents))


def known_plugins() -> list[Plugin]:
    """`find_plugins`, once for each working folder until `forget_plugins` is called."""
    return _plugins_seen_from(Path.cwd())


def forget_plugins() -> None:
    """Let the next command see the plugins as they are then, in a process that outlives this one."""
    _plugins_seen_from.cache_clear()


@cache
def _plugins_seen_from(working_folder: Path) -> list[Plugin]:
    return find_plugins()


def config_groups(plugins: list[Plugin]) -> list[str]:
    """The framework's config groups, and those that plugins declare."""
    declared = [groups for plugin in plugins if isinstance(groups := plugin.declared("groups"), list)]
    return list(dict.fromkeys([*GROUPS, *(str(group) for groups in declared for group in groups)]))


def options_of(plugin: Plugin, groups: Sequence[str] = GROUPS) -> dict[str, Path]:
    """A plugin's config files by `group=option`, or none if it has a problem."""
    return {} if plugin.problem or plugin.folder is None else _options_in(plugin.folder / "conf", groups)


def all_options(plugins: list[Plugin]) -> dict[str, list[Path]]:
    """The files that offer each `group=option`. More than one is a clash."""
    groups = config_groups(plugins)
    offers = defaultdict(list)
    for options in (_options_in(CONF, groups), *(options_of(plugin, groups) for plugin in plugins)):
        for option, file in options.items():
            offers[option].append(file)
    return offers


def group_options(group: str) -> dict[str, Path]:
    """Find the options of a config group that a plugin declares, in every plugin.

    Parameters
    ----------
    group : str
        A name under ``groups`` in a plugin.yaml.

    Returns
    -------
    dict of str to pathlib.Path
        Each file conf/GROUP/NAME.yaml, by NAME.

    Examples
    --------
    >>> list(group_options("trainer"))
    ['cpu', 'gpu']
    """
    offers = all_options(known_plugins())
    return {files[0].stem: files[0] for option, files in offers.items() if option.startswith(f"{group}=")}


def offered_targets(group: str) -> dict[str, tuple[str, Path]]:
    """Each target that a group's options name, with the first option that does and its file."""
    offered: dict[str, tuple[str, Path]] = {}
    for option, (file, *_) in all_options(known_plugins()).items():
        if option.startswith(f"{group}="):
            with suppress(RatexpError):  # a broken plugin harms only its own runs
                for target in targets_in(file):
                    offered.setdefault(target, (file.stem, file))
    return offered


def targets_in(file: Path) -> list[str]:
    """The targets that an option's file names, at the top or, for an analysis, one level down."""
    content = read_yaml(file)
    nodes = [content, *content.values()] if isinstance(content, dict) else []
    return [str(node["_target_"]) for node in nodes if isinstance(node, dict) and "_target_" in node]


def _options_in(conf: Path, groups: Sequence[str]) -> dict[str, Path]:
    return {
        f"{group}={file.stem}": file for group in groups for file in sorted((conf / group).glob("*.yaml"))
    }


def refuse_clashes(plugins: list[Plugin]) -> None:
    """Refuse an option that two files offer, since Hydra would take the first without a word."""
    for option, files in all_options(plugins).items():
        if len(files) > 1:
            raise RatexpError(f"Name clash: {option} is defined by {files[0]} and by {files[1]}. Rename one.")


def _in_folder(folder: Path) -> Iterator[Plugin]:
    """Packages in the folder, also where each still sits in its own project."""
    for child in sorted(folder.glob("[!._]*/")):
        origin = "bundled" if is_bundled(child) else "local"
        places = [child, *child.glob("*/"), *child.glob("src/*/")]
        if package := next((place.resolve() for place in places if _is_plugin(place)), None):
            problem = None if package.name.isidentifier() else "Python cannot import that name. Rename it"
            yield Plugin(package.name, origin, package, problem)
        elif (child / "__init__.py").exists():
            yield Plugin(child.name, origin, child, "it has no conf/ folder")


def _installed() -> Iterator[Plugin]:
    """The packages that an entry point names. Their folders are found without importing them."""
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        top, *inner = entry.module.split(".")
        spec = importlib.util.find_spec(top)
        locations = spec.submodule_search_locations if spec else None
        folders = [Path(location, *inner).resolve() for location in locations or ()]
        folder = next((folder for folder in folders if _is_plugin(folder)), None)
        problem = None if folder else "its entry point names no package with a conf/ folder. Reinstall it"
        yield Plugin(entry.module, "installed", folder, problem)


def _is_plugin(package: Path) -> bool:
    return (package / "conf").is_dir() or (package / DECLARATIONS).is_file()


def misdeclared(plugin: Plugin, key: str, problem: str) -> RatexpError:
    """The error for a mistake under one key of a plugin's plugin.yaml."""
    assert plugin.folder is not None
    return RatexpError(
        f"{plugin.folder / DECLARATIONS} is wrong at `{key}`: {problem.rstrip('.')}. See docs/plugins.md."
    )
