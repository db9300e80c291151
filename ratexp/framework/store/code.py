"""Holding a run to the code that made it, and the copy of that code in its folder, which is never run."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ratexp.errors import ChangedCode
from ratexp.framework.files import short, write_text
from ratexp.framework.notices import tell
from ratexp.framework.plugins.fingerprints import NO_OWN_CODE, are_comparable, fingerprint_of
from ratexp.framework.plugins.sources import Sources, sources_of
from ratexp.framework.store.outputs import checksum_of
from ratexp.probing.sources import NAMED_NETWORK, network_fingerprint, networks_in

CODE = "code"
TRAINED_BY = ("data", "model")


def target_of(options: Any) -> str | None:
    """The `_target_` in one component's options. Data that were given as an object have none."""
    return str(options["_target_"]) if isinstance(options, Mapping) and "_target_" in options else None


def name_of(options: Any) -> str | None:
    """What a component's fingerprint is of: its target, or the networks that a probe reads."""
    target = target_of(options)
    return f"{' and '.join(networks_in(options))} (with its weights)" if target == NAMED_NETWORK else target


def code_here(options: Any) -> str | None:
    """The fingerprint of a component's code as it is here, given its options. None if it is not here."""
    target = target_of(options)
    if target == NAMED_NETWORK:
        return network_fingerprint(options)
    return NO_OWN_CODE if target is None else fingerprint_of(target)


def libraries_of(components: Iterable[Any]) -> list[str]:
    """The top-level names of the libraries that the user's code imports, given each component's options."""
    found = filter(None, map(_sources_of, components))
    return sorted({library for sources in found for library in sources.libraries})


def has_changed(recorded: str | None, now: str | None) -> bool:
    """Whether two fingerprints show a change. One that is unknown shows none."""
    return recorded is not None and now is not None and are_comparable(recorded, now) and recorded != now


def changed_code(folder: Path, what: str) -> ChangedCode:
    """The error for a run or a sweep, now that the code of `what` ("the model my.Model") differs."""
    return ChangedCode(
        f"The code of {what} has changed since it made {short(folder)}. Undo the edit, or train with the new "
        f"code in a new folder: ratexp rerun {shlex.quote(short(folder))}"
    )


def refuse_changed(folder: Path, what: str, recorded: str | None, now: str | None) -> None:
    """Raise `changed_code` if the fingerprints show a change, and say so if they cannot tell."""
    if has_changed(recorded, now):
        raise changed_code(folder, what)
    if now and recorded != now:
        tell(
            f"{short(folder)} cannot be checked against the code of {what}, since an earlier release "
            "or another version of Python made it. If you have edited that code, use a new folder."
        )


def keep_source(folder: Path, options: Any, place: str = "plugins") -> None:
    """Copy the source of a component, if it is a local plugin's, to code/`place` in a run's folder.

    A file there that differs, because it is an earlier version or was edited, moves to code/earlier.
    """
    sources = _sources_of(options)
    for name, text in sources.files.items() if sources else ():
        file = folder / CODE / place / name
        if file.is_file():
            if file.read_text(encoding="utf-8", errors="replace") == text:
                continue
            earlier = folder / CODE / "earlier" / checksum_of(file.read_bytes())[:8] / name
            earlier.parent.mkdir(parents=True, exist_ok=True)
            file.replace(earlier)
        write_text(file, text)


def _sources_of(options: Any) -> Sources | None:
    """A component's sources. A script's own classes have none: the rest of that file is not ours to keep."""
    target = target_of(options)
    return sources_of(target) if target and not target.startswith("__main__.") else None
