"""A sweep's folder, which holds a run folder for each job."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ratexp.errors import RatexpError
from ratexp.store.folder import Folder
from ratexp.store.run_folder import RunFolder


class SweepFolder(Folder):
    MANIFEST = "sweep.json"

    def create(self, name: str, fingerprint: str, planned: Sequence[Mapping[str, str]]) -> None:
        """`planned` holds each job's swept values, where the sweeper knows them beforehand."""
        self._create(name, fingerprint=fingerprint, planned=list(planned))

    def runs(self) -> list[RunFolder]:
        """The jobs that have started. Copies of a job, and other sweeps' runs, are passed over."""
        folders = {file.parent for file in self.path.rglob(RunFolder.MANIFEST)}
        outermost = sorted(
            (f for f in folders if folders.isdisjoint(f.parents)), key=lambda f: (len(str(f)), f)
        )
        own_id = self.manifest["id"]
        jobs: dict[object, RunFolder] = {}
        for run in map(RunFolder, outermost):
            try:
                place = run.manifest["sweep"]
            except RatexpError:  # kept, for its reader to report
                place = {"id": own_id, "job": run.path}
            if place and place["id"] == own_id:
                jobs.setdefault(place["job"], run)
        return list(jobs.values())

    @classmethod
    def around(cls, run: RunFolder) -> SweepFolder | None:
        """The sweep that made this run, if the run still lies in it."""
        membership: dict[str, Any] | None = run.manifest["sweep"]
        for sweep in map(cls, run.path.parents if membership else ()):
            if membership and sweep.exists and sweep.manifest["id"] == membership["id"]:
                return sweep
        return None
