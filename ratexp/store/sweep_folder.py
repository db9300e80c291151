"""A sweep's folder, which holds a run folder for each job."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ratexp.store.folder import Folder
from ratexp.store.run_folder import RunFolder


class SweepFolder(Folder):
    MANIFEST = "sweep.json"

    def create(self, name: str, fingerprint: str, planned: Sequence[Mapping[str, str]]) -> None:
        """`planned` holds each job's swept values, where the sweeper knows them beforehand."""
        self._create(name, fingerprint=fingerprint, planned=list(planned))

    def runs(self) -> list[RunFolder]:
        """The jobs that have started, in the order of their folders' names."""
        folders = [file.parent for file in self.path.rglob(RunFolder.MANIFEST)]
        outermost = [f for f in folders if not set(f.parents).intersection(folders)]
        return [RunFolder(f) for f in sorted(outermost, key=lambda f: (len(str(f)), str(f)))]

    @classmethod
    def around(cls, run: RunFolder) -> SweepFolder | None:
        """The sweep that made this run, if the run still lies in it."""
        membership: dict[str, Any] | None = run.manifest["sweep"]
        for sweep in map(cls, run.path.parents if membership else ()):
            if membership and sweep.exists and sweep.manifest["id"] == membership["id"]:
                return sweep
        return None
