"""Replacing a table, figure or page without losing what the user has made of it."""

from __future__ import annotations

import hashlib
from collections.abc import Collection
from itertools import count
from pathlib import Path

from ratexp.framework.files import sha256, short
from ratexp.framework.notices import tell

UNKNOWN = None  # in place of a checksum: ratexp wrote this file once, and kept no checksum


def checksum_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def place_keeping_edits(file: Path, content: bytes, written: Collection[str | None]) -> Path | None:
    """Return where new content for `file` is to be written, or None if the user's version can stand for it.

    `written` are the checksums of what ratexp wrote there before. Any other file is the user's and stays, and
    the content goes to NAME.new.SUFFIX. A file that may be either is renamed to NAME.earlier.SUFFIX.
    """
    ours = {*written, checksum_of(content)}
    if file.is_file() and sha256(file) not in ours and UNKNOWN in written:
        set_aside(file, "earlier")
    place = file
    while place.is_file() and sha256(place) not in ours:
        place = _successor(place)
    if _successor(place).is_file() and sha256(_successor(place)) in ours:
        _successor(place).unlink()  # the user's version has been moved away since
    if place != file:
        if checksum_of(content) in written:
            return None
        tell(f"{short(file)} was edited or added by you, and is kept. The new one is {place.name}.")
    return place


def newest(file: Path) -> Path:
    """The file, or the one beside it that holds ratexp's newer content because the user edited it."""
    return newest(_successor(file)) if _successor(file).is_file() else file


def set_aside(file: Path, label: str) -> Path:
    """Rename NAME.SUFFIX to NAME.LABEL.SUFFIX, with a number if that is taken, and return the new path."""
    names = (f"{file.stem}.{label}{number if number > 1 else ''}{file.suffix}" for number in count(1))
    return file.rename(next(path for path in map(file.with_name, names) if not path.exists()))


def _successor(file: Path) -> Path:
    return file.with_name(f"{file.stem}.new{file.suffix}")
