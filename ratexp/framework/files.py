"""Hashing files, and writing them so that a crash or a full disk leaves the earlier version whole."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import ratexp

if TYPE_CHECKING:
    import pandas as pd

PARTIAL_PREFIX = ".partial-"
LISTING = "*"
_HIDDEN = re.compile(r"(^|/)(\.|__pycache__)")
_PAUSES = (0.01, 0.03, 0.1, 0.3, 1, 3) if os.name == "nt" else ()  # seconds
_LARGE_FILE = 1_000_000  # bytes
T = TypeVar("T")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name with the same suffix, which replaces `path` once it is written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield partial
        if partial.is_file():
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
        when_free(lambda: partial.replace(path))
    finally:
        remove(partial)


def when_free(access: Callable[[], T]) -> T:
    """Replace or read a file, and wait a few seconds at most while another process is in the way.

    Windows refuses to replace a file that is open, and to open one that is being replaced.
    """
    for pause in _PAUSES:
        try:
            return access()
        except PermissionError:
            time.sleep(pause)
    return access()


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def short_hash(content: Any) -> str:
    """A hash of plain data, short enough to be shown."""
    return hashlib.sha256(ascii(content).encode()).hexdigest()[:16]


def content_hash(path: Path) -> str:
    """A hash of a file, or of a folder's files but the hidden ones. It is "" where there is neither.

    A large file is not read again while its size and its times are unchanged. FOLDER/* stands for the names
    in a folder.
    """
    if path.name == LISTING and path.parent.is_dir():
        return short_hash(
            sorted(each.name for each in path.parent.iterdir() if not _HIDDEN.search(each.name))
        )
    if path.is_dir():
        files = {file.relative_to(path).as_posix(): file for file in path.rglob("*") if file.is_file()}
        shown = [name for name in sorted(files) if not _HIDDEN.search(name)]
        return short_hash([(name, content_hash(files[name])) for name in shown])
    if not path.is_file():
        return ""
    status = path.stat()
    if status.st_size < _LARGE_FILE:
        return sha256(path)[:16]
    stamp = [str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return remembered(stamp, lambda: sha256(path)[:16])


def remembered(key: Any, compute: Callable[[], T]) -> T:
    """What `compute` returns, which is JSON. The user's cache keeps it under this key, if it can."""
    entry = user_folder("cache") / "hashes" / short_hash([ratexp.__version__, key])
    with suppress(OSError, ValueError):
        return json.loads(entry.read_bytes())
    value = compute()
    with suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.write_text(json.dumps(value))  # half of it is no JSON, and is computed again
    return value


def user_folder(kind: str) -> Path:
    """ratexp's folder in the user's "cache" or "config"."""
    return Path(os.environ.get(f"XDG_{kind.upper()}_HOME") or Path.home() / f".{kind}", "ratexp")


def short(path: Path) -> str:
    """A path as the user would type it."""
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else str(path)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    with atomic(path) as partial:
        _to_csv(table, partial)


def csv_bytes(table: pd.DataFrame) -> bytes:
    """What `write_csv` would write."""
    return _to_csv(table, None).encode()


def _to_csv(table: pd.DataFrame, file: Path | None) -> Any:
    return spreadsheet_safe(table).to_csv(file, index=False, lineterminator="\n")


def spreadsheet_safe(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    safe = table.rename(columns=_defuse)
    for position, dtype in enumerate(safe.dtypes):
        if dtype.kind not in "biufM":
            safe.isetitem(position, safe.iloc[:, position].map(_defuse))
    return safe


def _defuse(cell: Any) -> Any:
    if not isinstance(cell, str) or not cell.startswith(_FORMULA_STARTS):
        return cell
    is_signed_number = cell[0] in "+-" and cell[1:].replace(".", "", 1).isdecimal()
    return cell if is_signed_number else "'" + cell
