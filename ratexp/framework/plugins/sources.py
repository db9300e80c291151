"""The modules behind a component, as this process loaded them.

Each is read once, before it is imported. So an edit during a run cannot pass for the code that ran.
"""

from __future__ import annotations

import ast
import importlib.util
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from ratexp.framework.files import remembered, short_hash
from ratexp.framework.plugins.discovery import PACKAGE, Plugin, is_bundled, known_plugins, offered_targets

FRAMEWORK = PACKAGE / "framework"
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()


@dataclass(frozen=True)
class Module:
    """A source file. Its `hash` leaves out comments, docstrings and layout.

    `uses` are the dotted names that it imports, and `texts` its strings. `exports` are the names that a
    package imports only to pass them on, each with its origin.
    """

    name: str
    file: Path
    content: bytes
    hash: str
    uses: list[str]
    exports: dict[str, str]
    texts: list[str]


loaded: dict[Path, Module] = {}  # each module as it was when it was first needed


def owner_of(target: str) -> Plugin | None:
    """The usable plugin whose package holds this dotted name, if any does."""
    plugins = [] if target.startswith("ratexp.") else known_plugins()
    return next((each for each in plugins if target.startswith(f"{each.name}.") and not each.problem), None)


@cache
def is_ours(file: Path) -> bool:
    """Whether a file comes with ratexp, and so is upgraded with it."""
    return file.is_relative_to(PACKAGE) or is_bundled(file)


@cache
def is_installed(file: Path) -> bool:
    """Whether a file lies among Python's own modules or the packages that pip installed."""
    return file.is_relative_to(_STANDARD_LIBRARY) or bool({"site-packages", "dist-packages"} & {*file.parts})


@cache
def is_library(file: Path) -> bool:
    """Whether a file is installed, and belongs neither to ratexp nor to a plugin."""
    folders = [PACKAGE, *(plugin.folder for plugin in known_plugins() if plugin.folder)]
    return is_installed(file) and not any(map(file.is_relative_to, folders))


def modules_of(targets: Iterable[str]) -> tuple[list[Module], dict[str, Path]]:
    """The modules that these dotted names need, and the libraries that those import. None is run."""
    return _modules_of(tuple(targets), tuple(sys.path))


def forget_modules() -> None:
    """Have the packages of all modules that were read imported anew, since they may hold each other."""
    for module in list(loaded.values()):
        if not is_ours(module.file) or is_edited(module):
            _forget_package_of(module.name)


def forget_places() -> None:
    """Look for each module anew, since files may have come or gone."""
    for function in (_modules_of, _place_of, _analyses, is_library):
        function.cache_clear()


def is_edited(module: Module) -> bool:
    """Whether a module's file is no longer what was read."""
    return not module.file.is_file() or module.file.read_bytes() != module.content


@cache
def _modules_of(targets: tuple[str, ...], path: tuple[str, ...]) -> tuple[list[Module], dict[str, Path]]:
    """Follow every import, but for two kinds.

    The framework only runs and records a component. And an analysis that a package merely passes on is no
    part of that package's other components.
    """
    analyses = _analyses()
    modules: dict[str, Module] = {}
    libraries: dict[str, Path] = {}
    wanted, seen = [name for target in targets for name in _with_parents(target)], set()
    while wanted:
        if (name := wanted.pop()) in seen:
            continue
        seen.add(name)
        parent, _, last = name.rpartition(".")
        found = []
        if (package := _module(parent, path)) and last in package.exports:
            found.append(package.exports[last])
        if module := _module(name, path):
            modules[name] = module
            found += module.uses
            if "importlib.import_module" in module.uses and not is_ours(module.file):
                # Any sibling may be meant.
                home = name if module.file.name == "__init__.py" else parent
                found += [f"{home}.{file.stem}" for file in module.file.parent.glob("[!_]*.py") if home]
            if not module.file.with_suffix(".pyi").is_file():  # a stub lists what is imported on first use
                exports = module.exports.items()
                found += [origin for key, origin in exports if analyses.isdisjoint([origin, f"{name}.{key}"])]
        elif not parent and name not in sys.stdlib_module_names and (place := _place_of(name, path)):
            libraries[name] = place
        found = [each for each in found if not each.startswith("ratexp.framework")]
        wanted += [part for each in found for part in _with_parents(each)]
    return [modules[name] for name in sorted(modules)], libraries


@cache
def _analyses() -> set[str]:
    return set(offered_targets("analysis"))


@cache
def _place_of(name: str, path: tuple[str, ...]) -> Path | None:
    """The file of a module, or the folder of a package. `path` is sys.path, for the cache's sake."""
    parent, _, last = name.rpartition(".")
    if not parent:
        return None if name in ("", "__main__") else _place_of_top(name)
    above = _place_of(parent, path)
    return _place_in([above], last) if above and above.suffix != ".py" else None


def _place_of_top(name: str) -> Path | None:
    """As `_place_of`, for a name with no dot. A plugin comes first, and its neighbours shadow no library."""
    plugins = {each.name: each.folder for each in known_plugins() if each.folder and not each.problem}
    if name in plugins:
        return plugins[name]
    with suppress(ValueError):  # a loaded module that came from no file
        spec = importlib.util.find_spec(name)
        if spec and (spec.submodule_search_locations or spec.has_location):
            return Path(next(iter(spec.submodule_search_locations or [str(spec.origin)]))).resolve()
    return _place_in([folder.parent for folder in plugins.values() if folder.parent != PACKAGE], name)


def _place_in(folders: list[Path], name: str) -> Path | None:
    candidates = [place for folder in folders for place in (folder / f"{name}.py", folder / name)]
    return next((place for place in candidates if place.exists()), None)


def _module(name: str, path: tuple[str, ...]) -> Module | None:
    """The module of this name, or None if there is none or it is a library's."""
    place = _place_of(name, path)
    if place is None or is_library(place):
        return None
    file = place / "__init__.py" if place.is_dir() else place
    if file not in loaded and file.suffix == ".py" and file.is_file():
        content = file.read_bytes()
        stub = file.with_suffix(".pyi").read_bytes() if file.with_suffix(".pyi").is_file() else b""
        parse = partial(_parsed, name, file, content, stub)
        # ratexp's own modules are many, and hold no secret that a cache could keep.
        parsed = remembered([name, content, stub], parse) if is_ours(file) else parse()
        if name in sys.modules and file.stat().st_mtime > _earliest_import_time(name):
            _forget_package_of(name)
            if name in sys.modules:
                parsed["hash"] = "edited after it was imported"
        loaded[file] = Module(name, file, content, **parsed)
    return loaded.get(file)


def _parsed(name: str, file: Path, content: bytes, stub: bytes) -> dict[str, Any]:
    """The fields of a Module that come from its source and its stub."""
    tree = ast.parse(content, str(file))
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = filter(_has_effect, body)
    nodes = list(ast.walk(tree))
    package = name if file.name == "__init__.py" else name.rpartition(".")[0]
    names = {node.id for node in nodes if isinstance(node, ast.Name)}

    imports = list(_imports(nodes, package))
    exports = dict(_imports(ast.parse(stub).body, package))
    if file.name == "__init__.py":
        exports |= {bound: origin for bound, origin in imports if bound not in {"*", *names}}
    uses = {origin for bound, origin in imports if exports.get(bound) != origin}
    origins = dict(imports)
    for node in nodes:
        if isinstance(node, ast.Attribute):  # as in toolkit.mosaic
            first, _, rest = ast.unparse(node).partition(".")
            if first in origins and rest.replace(".", "").isidentifier():
                uses.add(f"{origins[first]}.{rest}")
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    texts = set() if is_ours(file) else texts
    return {"hash": short_hash(ast.unparse(tree)), "uses": [*uses], "exports": exports, "texts": [*texts]}


def _has_effect(statement: ast.stmt) -> bool:
    """Whether a statement is neither a docstring nor for type checkers alone."""
    if isinstance(statement, ast.If) and not statement.orelse:
        return not ast.unparse(statement.test).endswith("TYPE_CHECKING")
    return not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant))


def _imports(nodes: Iterable[ast.AST], package: str) -> Iterator[tuple[str, str]]:
    """Yield each name that these nodes import, with the dotted name that it stands for."""
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield alias.asname or "*", alias.name
                if not alias.asname:
                    yield alias.name.partition(".")[0], alias.name.partition(".")[0]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # too many dots, which the import itself will report
                origin = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from ((alias.asname or alias.name, f"{origin}.{alias.name}") for alias in node.names)


def _with_parents(name: str) -> list[str]:
    """The names "a", "a.b" and "a.b.c" for "a.b.c"."""
    parts = name.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)]


def _forget_package_of(name: str) -> None:
    """Have the top-level package of this module imported anew, unless that is ratexp itself."""
    top = name.partition(".")[0]
    if top == "ratexp":
        return
    for module in [each for each in loaded.values() if each.name.partition(".")[0] == top]:
        del loaded[module.file]
    for each in [each for each in sys.modules if each.partition(".")[0] == top]:
        # Python would trust the compiled file after an edit of equal length in the same second.
        if compiled := getattr(sys.modules.pop(each), "__cached__", None):
            with suppress(OSError):
                Path(compiled).unlink()


def _earliest_import_time(name: str) -> float:
    """The time up to which a loaded module is known to match its file."""
    import psutil

    compiled = Path(getattr(sys.modules[name], "__cached__", None) or "")
    started = psutil.Process().create_time() + 1  # it may be rounded down by a second
    return max(compiled.stat().st_mtime if compiled.is_file() else 0, started)
