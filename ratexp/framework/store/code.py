"""Holding a run to what it read, and the copy of its code in its folder, which is never run."""

from __future__ import annotations

import importlib.util
import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ratexp.errors import ChangedCode, RatexpError
from ratexp.framework.files import content_hash, short, write_text
from ratexp.framework.hiding import KEY_DIGITS, MARKS, mark_of
from ratexp.framework.masking import masked_python, masked_yaml
from ratexp.framework.plugins.components import import_target
from ratexp.framework.plugins.discovery import DECLARATIONS, offered_targets
from ratexp.framework.plugins.inputs import OURS, Inputs, Watch, path_of
from ratexp.framework.plugins.origin import git_standing
from ratexp.framework.plugins.sources import is_installed, is_ours, modules_of, owner_of
from ratexp.framework.store.outputs import checksum_of

CODE = "code"
TRAINED_BY = ("data", "model")
CHANGED, GONE, UNKNOWN = "has changed", "is not here", "cannot be compared"


def target_of(options: Any) -> str | None:
    """The `_target_` in one component's options. Data that were given as an object have none."""
    return str(options["_target_"]) if isinstance(options, Mapping) and "_target_" in options else None


def code_of(options: Any, given: Inputs | None = None) -> Inputs:
    """A component's modules and libraries as they are here, before it has read any file."""
    inputs = Watch({"_target_": target} if (target := target_of(options)) else None, known=given).inputs()
    return Inputs(inputs.targets, inputs.modules, versions=inputs.versions)


def changed_inputs(recorded: Inputs, group: str, given: Inputs | None = None) -> dict[str, str]:
    """Each recorded module and file that differs here, with a few words on how.

    `given` is of the model, if that is an object. An upgrade of ratexp or of a library is no change.
    """
    here = replace(given or Inputs(), targets=recorded.targets)
    now = code_of(None, here)
    if recorded.modules.keys() - now.modules.keys():  # importing may add to sys.path
        for target in offered_targets(group).keys() & recorded.targets:
            with suppress(RatexpError):
                import_target(target)
        now = code_of(None, here)
    before = recorded.modules | recorded.files
    after = now.modules | {name: content_hash(path_of(name)) for name in recorded.files}
    is_upgraded = recorded.versions.get(OURS) != now.versions[OURS]
    is_other_python = bool(given) and recorded.versions.get("python") != now.versions.get("python")
    changes = {}
    for name in before | after:
        if after.get(name, "") == before.get(name, "") or (name == OURS and is_upgraded):
            continue
        if not after.get(name):
            changes[name] = GONE
        elif before.get(name, "").startswith("unknown") or is_other_python:
            changes[name] = UNKNOWN
        else:
            changes[name] = CHANGED
    return changes


def changed_variables(options: Any) -> dict[str, str]:
    """As `changed_inputs`, for the environment variables that a component's recorded options read."""
    changes = {}
    for name, mark in options.get(MARKS, {}).items() if isinstance(options, Mapping) else ():
        if name not in os.environ:
            changes[f"the variable {name}"] = GONE
        elif (now := mark_of(os.environ[name])) != mark:
            changes[f"the variable {name}"] = CHANGED if now[:KEY_DIGITS] == mark[:KEY_DIGITS] else UNKNOWN
    return changes


def in_words(changes: Mapping[str, str]) -> str:
    """The first few of `changed_inputs`, as a clause."""
    named = [
        f"{name}'s own source {how}" if name == OURS else f"{name} {how}" for name, how in changes.items()
    ]
    return ", ".join(named[:3])


def changed_code(folder: Path, what: str, changes: Mapping[str, str]) -> ChangedCode:
    """The error for a run or a sweep, now that the inputs of `what` ("the model my.Model") differ."""
    return ChangedCode(
        f"What {what} read has changed since it made {short(folder)}: {in_words(changes)}. Undo that, or "
        f"train anew in a new folder: ratexp rerun {shlex.quote(short(folder))}"
    )


def keep_source(folder: Path, inputs: Inputs, place: str = "plugins") -> dict[str, bool]:
    """Copy the user's source behind a step to code/`place` in a run's folder, but for what git ignores.

    A file there that differs, because it is an earlier version or was edited, moves to code/earlier.
    Returns each copy's path in the run's folder, with whether git tracks its original.
    """
    kept = {}
    for name, original, content in _sources(inputs):
        if is_ours(original) or is_installed(original) or (standing := git_standing(original)) == "ignored":
            continue
        mask = masked_python if original.suffix == ".py" else masked_yaml
        file, text = folder / CODE / place / name, mask(importlib.util.decode_source(content))
        kept[file.relative_to(folder).as_posix()] = standing == "tracked"
        if file.is_file():
            if file.read_text(encoding="utf-8", errors="replace") == text:
                continue
            earlier = folder / CODE / "earlier" / checksum_of(file.read_bytes())[:8] / name
            earlier.parent.mkdir(parents=True, exist_ok=True)
            file.replace(earlier)
        write_text(file, text)
    return kept


def _sources(inputs: Inputs) -> Iterator[tuple[Path, Path, bytes]]:
    """Yield a step's modules and config files, each as its path in plugins/, its file and its content."""
    for module in modules_of(inputs.targets)[0]:
        depth = module.name.count(".") + (module.file.name == "__init__.py")
        yield Path(*module.file.parts[-depth - 1 :]), module.file, module.content
    for plugin in filter(None, map(owner_of, inputs.targets)):
        assert plugin.folder is not None
        for file in [*plugin.folder.glob("conf/**/*.yaml"), *plugin.folder.glob(DECLARATIONS)]:
            yield Path(*plugin.name.split("."), file.relative_to(plugin.folder)), file, file.read_bytes()
