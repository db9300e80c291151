"""A sweep's folder, which holds a run folder for each job."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from filelock import FileLock

from ratexp.errors import RatexpError
from ratexp.files import write_text
from ratexp.store.folder import Folder
from ratexp.store.manifest import SweepManifest, new_header
from ratexp.store.run_folder import RunFolder


class SweepFolder(Folder[SweepManifest]):
    """Finds a sweep's jobs, and holds what they must agree on."""

    MANIFEST = "sweep.json"
    manifest_type = SweepManifest

    def create(self, name: str, fingerprint: str, planned: Sequence[Mapping[str, str]]) -> None:
        jobs = [dict(swept) for swept in planned]
        self.write_manifest(SweepManifest(**new_header(name), fingerprint=fingerprint, planned=jobs))

    @property
    def has_summary(self) -> bool:
        return (self.path / "analyses" / "sweep.json").exists()

    def runs(self) -> list[RunFolder]:
        """The jobs that have started. Copies of a job, and other sweeps' runs, are passed over."""
        own_id = self.manifest.id
        jobs: dict[int | Path, RunFolder] = {}
        for run in runs_under(self.path):
            try:
                place = run.manifest.sweep
            except RatexpError:
                jobs[run.path] = run  # kept, for its reader to report
            else:
                if place and place.id == own_id:
                    jobs.setdefault(place.job, run)
        return list(jobs.values())

    def agreed(self, question: str, answer: str) -> str:
        """Return the first answer that any job gave to this question, which is a file's name."""
        file = self.path / ".agreed" / question
        file.parent.mkdir(exist_ok=True)
        with FileLock(file.with_name(".lock")):
            if not file.exists():
                write_text(file, answer)
            return file.read_text(encoding="utf-8")

    @classmethod
    def around(cls, run: RunFolder) -> SweepFolder | None:
        """The sweep that made this run, if the run still lies in it."""
        if (place := run.manifest.sweep) is None:
            return None
        sweeps = map(cls, run.path.parents)
        return next((each for each in sweeps if each.exists and each.manifest.id == place.id), None)


def runs_under(path: Path) -> list[RunFolder]:
    """The run folders at or below a path, with job 2 before job 10."""
    folders = {file.parent for file in path.rglob(RunFolder.MANIFEST)}
    outermost = (folder for folder in folders if folders.isdisjoint(folder.parents))
    return [RunFolder(folder) for folder in sorted(outermost, key=lambda f: (f.parent, len(f.name), f.name))]
