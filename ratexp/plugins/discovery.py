"""Where config options come from. Finding a plugin imports none of its code."""

from __future__ import annotations

import importlib.util
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path

from ratexp.errors import RatexpError

ENTRY_POINT_GROUP = "ratexp.plugins"
GROUPS = ("data", "model", "analysis", "trainer", "experiment")

_PACKAGE = Path(__file__).resolve().parents[1]
_IS_WHEEL = (_PACKAGE / "conf").is_dir()
CONF = _PACKAGE / "conf" if _IS_WHEEL else _PACKAGE.parent / "conf"
_BUNDLED = _PACKAGE / "bundled" if _IS_WHEEL else _PACKAGE.parent / "plugins"


@dataclass(frozen=True)
class Plugin:
    """A package with a conf/ folder.

    `origin` is "bundled", "installed" or "local". `problem` says why one that was found cannot be used.
    """

    name: str
    origin: str
    folder: Path | None
    problem: str | None = None

    @property
    def options(self) -> dict[str, Path]:
        """Its config files by `group=option`, or none if it has a problem."""
        return {} if self.problem or self.folder is None else options_in(self.folder / "conf")

    def make_importable(self) -> None:
        """Import this very package, even where another of its name is installed."""
        assert self.folder is not None
        if self.name in sys.modules:
            imported_from = getattr(sys.modules[self.name], "__path__", ())
            if self.folder not in {Path(each).resolve() for each in imported_from}:
                raise RatexpError(f"Another module is already called {self.name}. Rename the plugin.")
        elif self.origin == "installed":
            importlib.import_module(self.name)
        else:
            sys.path.insert(0, str(self.folder.parent))
            try:
                importlib.import_module(self.name)
            finally:
                # Last on the path, it can import its neighbours but they shadow no library.
                sys.path.remove(str(self.folder.parent))
                sys.path.append(str(self.folder.parent))


def options_in(conf: Path) -> dict[str, Path]:
    """`group=option` for each config file."""
    return {
        f"{group}={file.stem}": file for group in GROUPS for file in sorted((conf / group).glob("*.yaml"))
    }


def find_plugins() -> list[Plugin]:
    """Bundled, installed and local plugins. Of two copies of one package, the later in that order is used."""
    found = {plugin.name: plugin for plugin in (*_in_folder(_BUNDLED, "bundled"), *_installed())}
    local = Path("plugins").resolve()
    if local != _BUNDLED:
        found |= {plugin.name: plugin for plugin in _in_folder(local, "local")}
    return list(found.values())


def all_options(plugins: list[Plugin]) -> dict[str, list[Path]]:
    """The files that offer each `group=option`. More than one is a clash."""
    offers = defaultdict(list)
    for options in (options_in(CONF), *(plugin.options for plugin in plugins)):
        for option, file in options.items():
            offers[option].append(file)
    return offers


def refuse_clashes(plugins: list[Plugin]) -> None:
    """Refuse an option that two files offer, since Hydra would take the first without a word."""
    for option, files in all_options(plugins).items():
        if len(files) > 1:
            raise RatexpError(f"Name clash: {option} is defined by {files[0]} and by {files[1]}. Rename one.")


def _in_folder(folder: Path, origin: str) -> Iterator[Plugin]:
    """Packages in the folder, also where each still sits in its own project."""
    for child in sorted(folder.glob("[!._]*/")):
        confs = [*child.glob("conf/"), *child.glob("*/conf/"), *child.glob("src/*/conf/")]
        if confs:
            package = confs[0].parent.resolve()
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
        folder = next((folder for folder in folders if (folder / "conf").is_dir()), None)
        problem = None if folder else "its entry point names no package with a conf/ folder. Reinstall it"
        yield Plugin(entry.module, "installed", folder, problem)
