"""What a step, such as a model's fit or an analysis, really read: its modules, libraries and files."""

from __future__ import annotations

import dis
import os
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import packages_distributions, version
from pathlib import Path
from threading import get_ident
from types import FrameType
from typing import Any

import ratexp
from ratexp.errors import InputError
from ratexp.framework.files import LISTING, content_hash, remembered, short, short_hash, user_folder
from ratexp.framework.hiding import revealed, scrubbed
from ratexp.framework.plugins import sources
from ratexp.framework.plugins.declarations import traits_of
from ratexp.framework.plugins.discovery import forget_plugins
from ratexp.framework.plugins.sources import FRAMEWORK, is_library, is_ours, modules_of

OURS = "ratexp"  # among a step's modules, this stands for all that come with ratexp
STATE = "the object's state"

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/", "/usr/lib/", "/System/", "/Library/")
_NO_INPUTS = (".pyc", ".nbi", ".nbc", ".ttf", ".otf", ".ttc")  # compiled code, and fonts
_PYTHONS_READERS = ("importlib.metadata", "linecache")  # of packages' versions, and of lines to quote
_LISTINGS = ("os.listdir", "os.scandir")  # the audit events
_PYTHONS_LISTERS = ("glob", "os", "pathlib")
_IMPORT = dis.opmap["IMPORT_NAME"]
_MOST_FILES_OF_A_FOLDER = 20  # with more, the whole folder stands for them

_watches: list[Watch] = []
_written: set[Path] = set()  # by the steps of this command
_noting: set[int] = set()  # the threads that are noting a file
_read_by: dict[Path, dict[Path, str]] = {}  # the files that a module read outside any step, as on import
_may_be_kept: set[Path] = set()  # the files whose contents the user's modules may hold in memory


@dataclass(frozen=True)
class Inputs:
    """The hash of each module and file that a step read, and the version of each library.

    `targets` are the dotted names from which its modules were found. A file that it missed has the hash "".
    `outputs` are the files that it wrote outside its run's folder. An analysis `follows` the results before
    it, each given by a hash of its options and its code.
    """

    targets: list[str] = field(default_factory=list)
    modules: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)
    follows: dict[str, str] = field(default_factory=dict)

    @property
    def code(self) -> str:
        """One hash of all that was read, free of the step's options and of where its files lie."""
        modules = {name: value for name, value in self.modules.items() if name != STATE}
        files = {(Path(name).name, value) for name, value in self.files.items() if value}
        return short_hash([sorted(modules.items()), sorted(files), sorted(self.versions.items())])

    @property
    def has_users_code(self) -> bool:
        return bool(self.modules.keys() - {OURS})


class Watch:
    """Gathers the inputs of the component with these options. Within `with`, it sees files being opened.

    What lies in `own_folder` is the run's own work. `known` is what is known of the step already.
    """

    def __init__(self, options: Any, own_folder: Path | None = None, known: Inputs | None = None) -> None:
        self._own_folder, self._known = own_folder, known or Inputs()
        self._targets = list(self._known.targets)
        self.read = {path_of(name): value for name, value in self._known.files.items()}
        self.written = {path_of(name) for name in self._known.outputs}
        self._opened: set[Path] = set()  # for reading, before any writing
        self.add(options)

    def __enter__(self) -> Watch:
        listen()
        _watches.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        _watches.remove(self)
        if not all(is_ours(module.file) for module in modules_of(self._targets)[0]):
            _may_be_kept.update(path for path in self.read if not self.is_own(path))

    def add(self, options: Any) -> None:
        """Count a component's modules, the files and folders that its options name, and its modules' files.

        Those are the files that their strings name, since Python cannot see every library open a file.
        """
        if not isinstance(options, Mapping):
            return
        if "_target_" in options and options["_target_"] not in self._targets:
            self._targets.append(str(options["_target_"]))
        ignored = traits_of(options).ignored
        given = _texts_in(revealed({key: value for key, value in options.items() if key not in ignored}))
        named = [Path.home() / text[2:] if text.startswith("~/") else Path(text) for text in given]
        for module in modules_of(self._targets)[0]:
            texts = [text for text in module.texts if not text.endswith(".py")]
            beside = [folder / text for text in texts for folder in (Path(), module.file.parent)]
            named += {*map(_absolute, filter(os.path.isfile, beside))} - _written
        for path in {*map(_absolute, filter(os.path.exists, named))} - self._around():
            if not self.is_own(path) and (path.is_dir() or path.stat().st_size):  # an empty file is a signal
                self.read.setdefault(path, content_hash(path))

    def note(self, path: Path, is_written: bool) -> None:
        """Count a file that the step opens."""
        if self.is_own(path):
            return
        if is_written:
            self.written.add(path)
            _written.add(path)
        elif path not in self.written and path not in self._opened and path.is_file():
            self._opened.add(path)
            self.read.setdefault(path, content_hash(path))
        elif path not in self.written:
            self.read.setdefault(path, "")

    def note_listing(self, folder: Path) -> None:
        """Count the names in a folder that the step searches, since a further file there could change it."""
        if folder not in self._around() and not self.is_own(folder):
            self.read.setdefault(folder / LISTING, content_hash(folder / LISTING))

    def _around(self) -> set[Path]:
        """The folders that hold the work itself, and so change with every command."""
        return {Path.cwd(), *Path.cwd().parents, *(self._own_folder or Path()).parents}

    def inputs(self) -> Inputs:
        """What the step has read so far."""
        modules, libraries = modules_of(self._targets)
        hashes = {module.name: module.hash for module in modules if not is_ours(module.file)}
        if ours := [(module.name, module.hash) for module in modules if is_ours(module.file)]:
            hashes[OURS] = short_hash(ours)
        versions = {name: number for name, place in libraries.items() if (number := _version(name, place))}
        versions = {"ratexp": ratexp.__version__, **dict(sorted(versions.items()))}
        files = {scrubbed(short(path)): value for path, value in sorted(self._files(modules).items())}
        known = self._known
        outputs = sorted(scrubbed(short(path)) for path in self._outputs())
        return Inputs(list(self._targets), hashes | known.modules, files, versions | known.versions, outputs)

    def _files(self, modules: list[sources.Module]) -> dict[Path, str]:
        """The files that were read, less the modules, temporary files and all that the step wrote itself."""
        read, readers = dict(self.read), [module.file for module in modules]
        module_files = set(readers)
        for reader in readers:  # it grows, since a module may import another by a computed name
            readers += _read_by.get(reader, {}).keys() - read.keys()
            read |= _read_by.get(reader, {})
        read |= {path: content_hash(path) for path in self._opened & self.written}  # as the step leaves it
        no_inputs = module_files.union(*([path, *path.parents] for path in self._outputs()))
        no_inputs |= {folder / LISTING for folder in no_inputs - module_files}
        gone = {path for path, value in read.items() if value and not _exists(path)}
        read = {path: read[path] for path in read.keys() - no_inputs - gone if not self.is_own(path)}
        for folder, count in Counter(path.parent for path in read).items():
            if count > _MOST_FILES_OF_A_FOLDER and not Path.cwd().is_relative_to(folder):
                read[folder] = self.read.setdefault(folder, content_hash(folder))
        return {path: value for path, value in read.items() if read.keys().isdisjoint(path.parents)}

    def _outputs(self) -> list[Path]:
        return [path for path in self.written - self._opened if path.exists() and not self.is_own(path)]

    def is_own(self, path: str | Path) -> bool:
        """Whether an absolute path lies in the run's own folder."""
        own = self._own_folder
        return own is not None and f"{os.path.normpath(path)}{os.sep}".startswith(f"{own}{os.sep}")


def path_of(name: str) -> Path:
    """The path here of one of the `files` of Inputs, whose name may hold a variable."""
    with suppress(InputError):
        name = revealed(name)
    return _absolute(name)


def note_component(options: Mapping[str, Any]) -> None:
    """Count a component that the step under way makes for itself among that step's inputs."""
    for watch in _watches:
        watch.add(options)


def current_watch() -> Watch | None:
    """The watch of the innermost step under way, if any is."""
    return _watches[-1] if _watches else None


def note_inputs(inputs: Inputs) -> None:
    """Count what another job read and wrote among the inputs of the step under way, which reuses its work."""
    for watch in _watches:
        for target in inputs.targets:
            watch.add({"_target_": target})
        watch.read = {path_of(name): value for name, value in inputs.files.items()} | watch.read
        watch.written.update(map(path_of, inputs.outputs))


def forget_edited_code() -> None:
    """Let the next command see the user's code as it is now, in a process that outlives one."""
    forget_plugins()
    _written.clear()
    sources.forget_places()
    if any(map(sources.is_edited, sources.loaded.values())):
        _forget_modules()
    forget_read_files()


def forget_read_files() -> None:
    """Import the user's modules anew if they have read a file, so that the next job reads it too."""
    if _may_be_kept.union(*_read_by.values()) - sources.loaded.keys():
        _forget_modules()


def _forget_modules() -> None:
    sources.forget_modules()
    sources.forget_places()
    _may_be_kept.clear()
    _read_by.clear()


@cache
def listen() -> None:
    """From now on, hear of each file that this process opens and each module that it runs."""
    sys.addaudithook(_hear)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    """Pass on those of Python's audit events that may be of an input, but not those that this causes."""
    if event == "exec":
        name, is_written = getattr(arguments[0], "co_filename", "<"), False
    elif event == "open" and not isinstance(arguments[0], int):
        name, is_written = os.fsdecode(arguments[0]), bool(arguments[2] & (os.O_WRONLY | os.O_CREAT))
    elif event in _LISTINGS and not isinstance(arguments[0], int):
        name, is_written = f"{os.fsdecode(arguments[0] or os.curdir)}/{LISTING}", False
    else:
        return
    is_noise = name.endswith(_NO_INPUTS) or (name.endswith(".py") and "site-packages" in name)
    if is_noise or name.startswith(("<", *_SYSTEM)) or get_ident() in _noting:
        return
    if not _watches and all(map(is_ours, list(sources.loaded))):
        return
    if _watches and all(watch.is_own(name) for watch in _watches):  # most are, and it is quickly seen
        return
    _noting.add(get_ident())
    try:
        with suppress(OSError, ValueError):  # the caller meets that error itself
            if event in _LISTINGS:
                _note_listing(_absolute(name).parent, sys._getframe().f_back)
            else:
                _note(_absolute(name), is_written, event == "exec", sys._getframe().f_back)
    finally:
        _noting.remove(get_ident())


def _note_listing(folder: Path, frame: FrameType | None) -> None:
    """Note a folder that the user's own code lists. What a library lists is mostly its own."""
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _PYTHONS_LISTERS:
        frame = frame.f_back
    if frame is None or frame.f_code.co_filename.startswith("<frozen"):  # as the search for a module is
        return
    caller = _resolved(frame.f_code.co_filename)
    if not (is_library(caller) or is_ours(caller) or is_library(folder)):
        for watch in _watches:
            watch.note_listing(folder)


def _note(path: Path, is_written: bool, is_import: bool, caller: FrameType | None) -> None:
    """Note a file for the steps under way, or else for the user's module that reads it."""
    is_our_source = is_ours(path) and (is_import or path.suffix == ".py")  # its modules' hashes cover that
    if is_library(path) or path.is_relative_to(user_folder("cache").parent) or is_our_source:
        return
    reader = _reader(caller, path if is_import else None)
    if reader is None or path.is_dir():
        return
    for watch in _watches:
        watch.note(path, is_written)
    is_known = reader in sources.loaded or any(reader in files for files in _read_by.values())
    if is_known and not (_watches or is_written or is_ours(reader)):
        _read_by.setdefault(reader, {}).setdefault(path, content_hash(path))


def _reader(frame: FrameType | None, imported: Path | None) -> Path | None:
    """The file of the code that reads: the module being imported, or else the nearest caller but libraries.

    None means Python itself, the framework, a library on import, or an import that `modules_of` has judged.
    """
    callers: list[Path] = []
    while frame:
        code = frame.f_code
        file = _resolved(code.co_filename)
        module = frame.f_globals.get("__name__")
        if module in _PYTHONS_READERS or (code.co_name == "get_code" and not imported):
            return None
        if file.is_relative_to(FRAMEWORK):
            return callers[0] if callers else None
        if imported and not callers and not is_library(file) and code.co_code[frame.f_lasti] == _IMPORT:
            return None if imported in sources.loaded or file.name == "__init__.py" else file
        if code.co_name == "<module>" and module != "__main__":
            return None if is_library(file) or is_ours(file) else file
        if not is_library(file) and not code.co_filename.startswith("<frozen"):
            callers.append(file)
        frame = frame.f_back
    return callers[0] if callers else Path()  # a thread of a pool


@cache
def _resolved(file: str) -> Path:
    return Path(file).resolve()


def _exists(path: Path) -> bool:
    return (path.parent if path.name == LISTING else path).exists()


def _absolute(path: str | Path) -> Path:
    return Path(os.path.normpath(Path(path).absolute()))  # a link may yet be pointed elsewhere


def _texts_in(value: Any) -> Iterator[str]:
    """Yield each string in an option's value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _texts_in(inner)


@cache
def _version(module: str, place: Path) -> str:
    """The version of the library that has this top-level module. Finding its package is slow."""

    def look_up() -> str:
        return ", ".join(sorted(set(map(version, _packages().get(module, ())))))

    return remembered([str(place), place.parent.stat().st_mtime_ns], look_up)


_packages = cache(packages_distributions)
