"""What run folders and sweep folders share: a versioned manifest and a lock."""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar

from filelock import FileLock, Timeout

from ratexp.errors import InputError, RatexpError
from ratexp.files import PARTIAL_PREFIX, remove, write_json

FORMAT_VERSION = 1


class DamagedFile(RatexpError):
    def __init__(self, path: Path, remedy: str = "train again in a new folder") -> None:
        super().__init__(f"{path} is {'damaged' if path.exists() else 'missing'}. Restore it, or {remedy}.")


class FolderInUse(RatexpError):
    """Another process holds the folder's lock."""


def read_json(
    path: Path, keys: tuple[str, ...], remedy: str = "train again in a new folder"
) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError) as error:
        raise DamagedFile(path, remedy) from error
    if not isinstance(content, dict) or not all(key in content for key in keys):
        raise DamagedFile(path, remedy)
    return content


class Folder:
    """`status` in the manifest is waiting, running, finished, failed or killed."""

    MANIFEST: ClassVar[str]

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().resolve()

    @property
    def exists(self) -> bool:
        return (self.path / self.MANIFEST).is_file()

    @property
    def manifest(self) -> dict[str, Any]:
        file = self.path / self.MANIFEST
        version = read_json(file, ("format_version",))["format_version"]
        if version != FORMAT_VERSION:
            raise RatexpError(
                f"{self.path} has format {version}, which is newer than {FORMAT_VERSION}. Upgrade ratexp."
            )
        return read_json(file, ("id", "name", "status", "created"))

    @property
    def mirror_id(self) -> str:
        """Names this folder's MLflow run. A copy gets its own."""
        manifest = self.manifest
        return manifest.get("mirror_id", manifest["id"])

    def update(self, **fields: Any) -> None:
        write_json(self.path / self.MANIFEST, self.manifest | fields)

    def mark(self, status: str, reason: str | None = None) -> None:
        now = int(time.time() * 1000)
        started = self.manifest.get("started_ms") or now
        self.update(
            status=status, reason=reason, started_ms=started, ended_ms=None if status == "running" else now
        )

    @contextmanager
    def locked(self, patience: float = 10) -> Iterator[None]:
        """Keep other writers out. The system frees the lock of a process that dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.path / ".lock").acquire(timeout=patience)
        except Timeout:
            raise FolderInUse(
                f"Another process is working in {self.path}. Let it finish, or stop it."
            ) from None
        with held:
            self._remove_partial_files()
            yield

    def refuse_foreign_files(self) -> None:
        """Before a first write, so that nobody's own config.yaml or report.html is replaced."""
        if self.path.is_file():
            raise InputError(f"{self.path} is a file. Choose a new or empty folder.")
        if not self.exists and any(file.suffix not in (".log", ".out") for file in self.path.glob("[!.]*")):
            raise InputError(
                f"{self.path} holds other files and no {self.MANIFEST}. Choose a new or empty folder."
            )

    def _create(self, name: str, **fields: Any) -> None:
        header = {
            "format_version": FORMAT_VERSION,
            "id": uuid.uuid4().hex,
            "name": name,
            "status": "waiting",
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
        }
        write_json(self.path / self.MANIFEST, header | fields)

    def _remove_partial_files(self) -> None:
        for folder in (".", "figures", "analyses"):
            for partial in (self.path / folder).glob(f"{PARTIAL_PREFIX}*"):
                remove(partial)
