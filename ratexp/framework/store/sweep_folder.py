"""A sweep's folder, which holds a run folder for each job."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from ratexp.errors import RatexpError
from ratexp.framework.files import sha256, short, write_text
from ratexp.framework.masking import masked_argument, masked_yaml
from ratexp.framework.notices import tell
from ratexp.framework.store.folder import Folder
from ratexp.framework.store.manifest import Provenance, SweepManifest, new_header
from ratexp.framework.store.outputs import set_aside
from ratexp.framework.store.run_folder import RunFolder

REPEAT = "repeat-"  # starts the note that a job, whose number follows, repeats another
_AGREED = ".agreed"
_HYDRAS_FILES = ("multirun.yaml", "optimization_results.yaml")


class SweepFolder(Folder[SweepManifest]):
    """Finds a sweep's jobs, and holds what they must agree on."""

    MANIFEST = "sweep.json"
    manifest_type = SweepManifest

    def create(self, name: str, provenance: Provenance, **fields: Any) -> None:
        """Begin the folder. `fields` are those that a SweepManifest adds."""
        self.write_manifest(SweepManifest(**new_header(name, provenance), **fields))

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

    def set_once(self, question: str, answer: str) -> str:
        """Return the first answer that any job gave to this question, which is a file's name."""
        file = self.path / _AGREED / question
        if not file.exists():
            file.parent.mkdir(exist_ok=True)
            with FileLock(file.with_name(".lock")):
                if not file.exists():
                    write_text(file, answer)
        return file.read_text(encoding="utf-8")

    def answers(self, prefix: str) -> dict[str, str]:
        """The answer to each question that starts with `prefix`, by the rest of the question."""
        files = (self.path / _AGREED).glob(f"{prefix}*")
        return {file.name.removeprefix(prefix): file.read_text(encoding="utf-8") for file in files}

    def forget_answers(self, prefix: str) -> None:
        """Reopen the questions that start with `prefix`."""
        for file in (self.path / _AGREED).glob(f"{prefix}*"):
            file.unlink()

    @property
    def repeats(self) -> set[int]:
        """The numbers of the jobs that were not trained, because another has the same config."""
        return set(map(int, self.answers(REPEAT)))

    @contextmanager
    def guarding_hydras_files(self) -> Iterator[None]:
        """Let Hydra write its own files within the block. One that the user edited is first renamed."""
        outputs = dict(self.manifest.outputs)
        files = [self.path / name for name in _HYDRAS_FILES]
        for file in files:
            written = outputs.pop(file.name, None)
            if written and file.is_file() and sha256(file) not in written:
                tell(f"{short(file)} was edited, and is kept as {set_aside(file, 'edited').name}.")
        self.update(outputs=outputs)
        try:
            yield
        finally:
            with suppress(OSError):  # a full disk is reported by what failed first
                for file in filter(Path.is_file, files):
                    lines = masked_yaml(file.read_text(encoding="utf-8")).splitlines()
                    write_text(file, "".join(f"{masked_argument(line)}\n" for line in lines))
                    self.update(outputs=self.manifest.outputs | {file.name: [sha256(file)]})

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
