"""What run folders and sweep folders share: a versioned manifest and a lock."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from filelock import FileLock, Timeout
from pydantic import ValidationError

from ratexp.errors import InputError, RatexpError
from ratexp.framework.files import PARTIAL_PREFIX, atomic, remove, sha256, short, when_free, write_json
from ratexp.framework.store.manifest import Manifest, Provenance, Status
from ratexp.framework.store.migrations import migrated
from ratexp.framework.store.outputs import checksum_of, place_keeping_edits

OwnManifest = TypeVar("OwnManifest", bound=Manifest)
REPORT = "report.html"


class DamagedFile(RatexpError):
    def __init__(self, path: Path, remedy: str = "train again in a new folder") -> None:
        super().__init__(f"{path} is {'damaged' if path.exists() else 'missing'}. Restore it, or {remedy}.")


class FolderInUse(RatexpError):
    """Another process holds the folder's lock."""


def read_json(
    path: Path, keys: tuple[str, ...], remedy: str = "train again in a new folder"
) -> dict[str, Any]:
    """Read a JSON object that must have these keys."""
    try:
        content = json.loads(when_free(path.read_bytes))
    except (FileNotFoundError, ValueError) as error:
        raise DamagedFile(path, remedy) from error
    if not isinstance(content, dict) or not all(key in content for key in keys):
        raise DamagedFile(path, remedy)
    return content


class Folder(Generic[OwnManifest]):
    MANIFEST: ClassVar[str]
    manifest_type: type[OwnManifest]

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().resolve()

    @property
    def exists(self) -> bool:
        return (self.path / self.MANIFEST).is_file()

    @property
    def manifest(self) -> OwnManifest:
        """The manifest as it is on disk now."""
        file = self.path / self.MANIFEST
        try:
            return self.manifest_type(**migrated(read_json(file, ("format_version",)), self.path))
        except ValidationError as error:
            raise DamagedFile(file) from error

    @property
    def mirror_id(self) -> str:
        """What this folder's MLflow run is tagged with. A copy of the folder gets its own."""
        manifest = self.manifest
        return manifest.mirror_id or manifest.id

    def update(self, **fields: Any) -> None:
        """Change fields of the manifest, on disk."""
        before = self.manifest
        assert fields.keys() <= type(before).model_fields.keys(), fields.keys()
        if (after := self.manifest_type(**(dict(before) | fields))) != before:
            self.write_manifest(after)

    def write_manifest(self, manifest: OwnManifest) -> None:
        write_json(self.path / self.MANIFEST, manifest.model_dump(warnings=False))

    def label(self, name: str | None, tags: Mapping[str, str]) -> bool:
        """Give the folder this name, if there is one, and add these tags. Returns whether that changed it."""
        before = self.manifest
        self.update(name=name or before.name, tags=before.tags | dict(tags))
        return self.manifest != before

    def note_command(self, provenance: Provenance) -> None:
        """Record a command that adds to the folder, unless it is as the last one was."""
        manifest = self.manifest
        last = manifest.later[-1] if manifest.later else manifest
        if any(getattr(last, name) != value for name, value in provenance):
            self.update(later=[*manifest.later, provenance])

    def write_report(self, page: str) -> None:
        """Write report.html. If the user has edited it, it stays, and the page is written beside it."""
        content, outputs = page.encode(), self.manifest.outputs
        written = outputs.get(REPORT, [])
        place = place_keeping_edits(self.path / REPORT, content, written)
        if place is None:
            return
        with atomic(place) as draft:
            draft.write_bytes(content)
            if written[-1:] != [checksum_of(content)]:
                # With the one that it replaces, so that a kill in between does not pass for an edit.
                replaced = [sha256(place)] if place.is_file() else []
                self.update(outputs=outputs | {REPORT: [*replaced, checksum_of(content)]})

    def mark(self, status: Status, reason: str | None = None) -> None:
        now = int(time.time() * 1000)
        started = self.manifest.started_ms or now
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
        """Refuse a folder that holds other files, so that nobody's config.yaml or report.html is replaced."""
        if self.path.is_file():
            raise InputError(f"{self.path} is a file. Choose a new or empty folder.")
        if not self.exists and any(file.suffix not in (".log", ".out") for file in self.path.glob("[!.]*")):
            raise InputError(
                f"{self.path} holds other files and no {self.MANIFEST}. Choose a new or empty folder."
            )

    def refuse_any_files(self) -> None:
        """Refuse a folder that is not new or empty, for a run that cannot continue another."""
        if self.path.is_file() or any(self.path.glob("*")):
            raise InputError(f"{short(self.path)} is in use. Choose a new or empty folder.")

    def _remove_partial_files(self) -> None:
        for folder in ("", "figures/", "analyses/", "code/**/"):
            for partial in self.path.glob(f"{folder}{PARTIAL_PREFIX}*"):
                remove(partial)
