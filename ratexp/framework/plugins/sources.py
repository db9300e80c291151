"""The files of the user's own code, as this process loaded them.

Each file is read once, just before it is imported. So an edit during a run cannot pass for the code that ran.
"""

from __future__ import annotations

import ast
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ratexp.framework.masking import masked_python, masked_yaml
from ratexp.framework.plugins.discovery import Plugin, forget_plugins, known_plugins

# These are upgraded with ratexp, and so count as part of it.
_OURS = ("ratexp", "ratexp_ising", "ratexp_mlp", "ratexp_prototypes", "ratexp_tree")
_IMPORTS_BY_NAME = {"import_module", "__import__"}

_contents: dict[Path, bytes] = {}  # each file as it was when it was first needed


@dataclass(frozen=True, eq=False)
class SourceModule:
    """A module of the user's. `root` is the folder that its dotted `name` starts from."""

    name: str
    root: Path
    file: Path
    text: str  # with secrets masked
    tree: ast.Module


@dataclass(frozen=True)
class Sources:
    """The user's modules that a target needs, and the top-level names of the libraries that they import.

    `files` holds what a run's folder keeps: the text of a local plugin's modules and config files, by their
    paths inside plugins/.
    """

    modules: tuple[SourceModule, ...]
    libraries: frozenset[str]
    files: dict[str, str]


def owner_of(target: str) -> Plugin | None:
    """The usable plugin whose package holds this dotted name, if any does."""
    plugins = [] if target.startswith("ratexp.") else known_plugins()
    return next((each for each in plugins if target.startswith(f"{each.name}.") and not each.problem), None)


def is_users_file(file: str | None) -> bool:
    """Whether a module's file lies outside Python, the installed libraries and ratexp."""
    if file is None:
        return False
    path = Path(file).resolve()
    libraries = (Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parents[2])
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return not is_installed and not any(map(path.is_relative_to, libraries))


@cache
def sources_of(target: str) -> Sources | None:
    """Read, without importing it, the user's code behind a dotted name. None if it is nowhere to be found.

    That is the target's module, and all that it imports from its own package, from beside that package or
    from the working folder. A target of ratexp's or of a library's has no modules.
    """
    top = target.partition(".")[0]
    owner = owner_of(target)
    if top in _OURS:
        return Sources((), frozenset(), {})
    if owner and owner.folder:
        home = owner.folder.parents[owner.name.count(".")]
    elif (file := _file_on_path(top)) is None:
        return None
    elif not is_users_file(str(file)):
        return Sources((), frozenset([top]), {})
    else:
        home = file.parents[1] if file.name == "__init__.py" else file.parent

    modules: dict[str, SourceModule] = {}
    libraries = set()
    wanted = list(_with_parents(target))
    while wanted:
        name = wanted.pop()
        root = home if name.partition(".")[0] == top else _root_of_neighbour(name.partition(".")[0], home)
        if root is None:
            libraries.add(name.partition(".")[0])
        elif name not in modules and (file := _file_in(root, name)):
            modules[name] = _read_module(name, root, file)
            wanted += _imported_by(modules[name])

    files = {}
    if is_users_file(str(home)):
        kept = [module for module in modules.values() if module.root == home]
        files = {module.file.relative_to(home).as_posix(): module.text for module in kept}
        for file in owner.folder.glob("conf/**/*.yaml") if owner and owner.folder else ():
            files[file.relative_to(home).as_posix()] = masked_yaml(file.read_text(encoding="utf-8"))
    ordered = tuple(modules[name] for name in sorted(modules))
    return Sources(ordered, frozenset(libraries - sys.stdlib_module_names - set(_OURS)), files)


def forget_edited_code() -> None:
    """Let the next command see the user's code as it is now, in a process that outlives one, as a notebook's.

    After an edit, all of the user's modules that were read are imported anew, since they may hold each other.
    """
    forget_plugins()
    sources_of.cache_clear()
    if any(not file.is_file() or file.read_bytes() != content for file, content in _contents.items()):
        files = set(map(str, _contents))
        for name, module in list(sys.modules.items()):
            if getattr(module, "__dict__", {}).get("__file__") in files:
                _forget_package_of(name)
        _contents.clear()


def _forget_package_of(name: str) -> None:
    """Have the top-level package of this module imported anew, with all its modules."""
    top = name.partition(".")[0]
    for loaded in [each for each in sys.modules if each.partition(".")[0] == top]:
        # Python would trust the compiled file after an edit of equal length in the same second.
        if compiled := getattr(sys.modules.pop(loaded), "__cached__", None):
            with suppress(OSError):
                Path(compiled).unlink()


def _read_module(name: str, root: Path, file: Path) -> SourceModule:
    """Read a module's file, once. If it was edited since the user imported it, that import is dropped."""
    if file not in _contents:
        _contents[file] = file.read_bytes()
        if name in sys.modules and file.stat().st_mtime > _earliest_import_time(name):
            _forget_package_of(name)
    source = importlib.util.decode_source(_contents[file])
    tree = ast.parse(source, str(file))  # first, since it names a mistake best
    text = masked_python(source)
    return SourceModule(name, root, file, text, tree if text == source else ast.parse(text))


def _earliest_import_time(name: str) -> float:
    """The time up to which a loaded module is known to match its file: when it was compiled, if known."""
    import psutil

    compiled = Path(getattr(sys.modules[name], "__cached__", None) or "")
    return compiled.stat().st_mtime if compiled.is_file() else psutil.Process().create_time()


def _imported_by(module: SourceModule) -> Iterator[str]:
    """The dotted names that a module may import, inside its functions too. Not all of them are modules."""
    package = module.name if module.file.name == "__init__.py" else module.name.rpartition(".")[0]
    for node in ast.walk(module.tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _with_parents(alias.name)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # too many dots, which the import itself will report
                origin = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                for alias in node.names:
                    yield from _with_parents(f"{origin}.{alias.name}")
        elif package and getattr(node, "attr", getattr(node, "id", None)) in _IMPORTS_BY_NAME:
            for file in module.file.parent.rglob("*.py"):  # any of them may be meant
                if not file.name.startswith(("test_", "conftest")):
                    parts = file.relative_to(module.root).with_suffix("").parts
                    yield ".".join(parts).removesuffix(".__init__")


def _with_parents(name: str) -> Iterator[str]:
    """Yield "a", "a.b" and "a.b.c" for "a.b.c"."""
    parts = name.split(".")
    return (".".join(parts[:length]) for length in range(1, len(parts) + 1))


def _root_of_neighbour(top: str, home: Path) -> Path | None:
    """The folder of this top-level module if it is the user's: `home`, or one in the working folder."""
    if top in _OURS or top in sys.stdlib_module_names:
        return None
    file = _file_on_path(top) or _file_in(home, top)  # a plugin's neighbours shadow no library
    if file is None:
        return home if (home / top).is_dir() else None
    root = file.parents[1] if file.name == "__init__.py" else file.parent
    is_near = root == home or root.is_relative_to(Path.cwd())
    return root if is_near and is_users_file(str(file)) else None


def _file_on_path(top: str) -> Path | None:
    """The file that `import top` would run, if there is one."""
    with suppress(ValueError):  # a loaded module that came from no file
        spec = importlib.util.find_spec(top)
        if spec and spec.has_location and spec.origin:
            return Path(spec.origin).resolve()
    return None


def _file_in(root: Path, name: str) -> Path | None:
    """The source file under `root` of the module with this dotted name, if there is one."""
    path = root.joinpath(*name.split("."))
    return next((file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()), None)
