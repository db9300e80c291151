"""A sweep's folder, which holds a run folder for each job."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from ratexp.errors import RatexpError
from ratexp.framework.files import sha256, short, write_text
from ratexp.framework.masking import masked_argument, masked_yaml
from ratexp.framework.notices import tell
from ratexp.framework.store.folder import Folder, FolderInUse
from ratexp.framework.store.manifest import Provenance, SweepManifest, new_header
from ratexp.framework.store.outputs import set_aside
from ratexp.framework.store.run_folder import RunFolder

SWEEP = "sweep"  # the name of a sweep's one result
TEXT_TABLES = ("means.md", "means.tex", "contrasts.md", "contrasts.tex")
REPEAT = "repeat-"  # starts the note that a job, whose number follows, repeats another
_MLFLOW_RUN = re.compile("[0-9a-f]{32}")
_AGREED = ".agreed"
_HYDRAS_FILES = ("multirun.yaml", "optimization_results.yaml")


class SweepFolder(Folder[SweepManifest]):
    """Finds a sweep's jobs, and holds what they must agree on."""

    MANIFEST = "sweep.json"
    manifest_type = SweepManifest

    def create(self, name: str, provenance: Provenance, **fields: Any) -> None:
        """Begin the folder. `fields` are those that a SweepManifest adds."""
        self.write_manifest(SweepManifest(**new_header(name, provenance), **fields))

    @contextmanager
    def locked_in_turn(self) -> Iterator[None]:
        """As `locked`, but wait for as long as another command works in the folder, and say so."""
        with ExitStack() as held:
            try:
                held.enter_context(self.locked(patience=1))
            except FolderInUse:
                tell(f"Another command is working in {short(self.path)}. This one waits for it to end.")
                held.enter_context(self.locked(patience=-1))
            yield

    @property
    def has_summary(self) -> bool:
        return (self.path / "analyses" / "sweep.json").exists()

    def runs(self, *, with_dropped: bool = False) -> list[RunFolder]:
        """The jobs that have started. Copies of a job, and other sweeps' runs, are passed over."""
        own = self.manifest
        jobs: dict[int | Path, RunFolder] = {}
        for run in folders_under(self.path, own_too=False):
            if not isinstance(run, RunFolder):
                continue
            try:
                place = run.manifest.sweep
            except RatexpError:  # kept, for its reader to report
                jobs[int(run.path.name) if run.path.name.isdecimal() else run.path] = run
            else:
                if place and place.id == own.id:
                    jobs.setdefault(place.job, run)
        return [run for number, run in jobs.items() if with_dropped or number not in own.dropped]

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


def folders_under(path: Path, *, own_too: bool = True) -> Iterator[RunFolder | SweepFolder]:
    """Yield the outermost folders of runs and sweeps at or below a path, with job 2 before job 10."""
    if own_too and (path / RunFolder.MANIFEST).is_file():
        yield RunFolder(path)
    elif own_too and (path / SweepFolder.MANIFEST).is_file():
        yield SweepFolder(path)
    elif not _MLFLOW_RUN.fullmatch(path.name) or not (path / "artifacts").is_dir():  # which holds copies
        inner = [each for each in path.glob("[!.]*/") if not each.is_symlink()]
        for folder in sorted(inner, key=lambda each: (not each.name.isdecimal(), each.name.zfill(20))):
            if own_too or folder.name != "analyses":  # whose sweep.json is a result
                yield from folders_under(folder)
