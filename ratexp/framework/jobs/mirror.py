"""Which MLflow store a folder goes to, when it is sent, and what to say when it cannot be."""

from __future__ import annotations

import os
import shlex
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext, suppress
from functools import partial

from ratexp.errors import Interrupted, RatexpError
from ratexp.framework.config.spec import TrackingOptions
from ratexp.framework.files import short
from ratexp.framework.hiding import MASK
from ratexp.framework.jobs.background import Promise, submit
from ratexp.framework.jobs.job import DIED, mark_ended
from ratexp.framework.jobs.resume import remake_missing
from ratexp.framework.jobs.summary import write_interim_page
from ratexp.framework.notices import warn
from ratexp.framework.store import RunFolder, SweepFolder
from ratexp.framework.store.manifest import Mirrored, Status
from ratexp.framework.tracking.address import MlflowStore
from ratexp.framework.tracking.mirror import Mirror

_SECONDS_BETWEEN_CURVE_UPLOADS = 5


# The uploads that nobody has waited for yet, oldest first. A folder has one at most.
_unanswered: dict[Mirroring, Promise[Mirror]] = {}


def store_for(folder: RunFolder | SweepFolder, options: TrackingOptions) -> MlflowStore | None:
    """Return the store that the user names, else the one that the folder went to before, else the default."""
    if not options.enabled:
        return None
    before = folder.manifest.tracking if folder.exists else None
    if before is None:
        return MlflowStore.at(options.uri, options.experiment)
    experiment = options.experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME") or before.experiment
    earlier = MlflowStore(before.location, experiment)
    is_named = options.uri or os.environ.get("MLFLOW_TRACKING_URI")
    if not is_named and _can_be_reopened(earlier):
        return earlier
    return MlflowStore.at(options.uri, experiment)


class Mirroring:
    """Keeps MLflow in step with a folder, and notes in its manifest where that is and whether it worked.

    With no store, it does nothing. `begin` and `log_curve` may return before MLflow has answered.
    """

    def __init__(self, store: MlflowStore | None, folder: RunFolder | SweepFolder) -> None:
        self._mirror = Mirror(store, folder) if store else None
        self._curves: list[Mapping[str, float]] = []
        self._last_upload = time.monotonic()
        if store and _is_copy(folder):
            folder.update(mirror_id=uuid.uuid4().hex)

    def begin(self) -> None:
        """Show the folder as running."""
        if self._mirror:
            _note_in_manifest(self._mirror)  # a continued run must find its store, even if no answer comes
            self._send(partial(self._mirror.synced, files=False, status="running"))

    def log_curve(self, point: Mapping[str, float]) -> None:
        """Keep a point of the training curves. They are sent every few seconds, unless MLflow is busy."""
        self._curves.append(point)
        is_due = time.monotonic() - self._last_upload > _SECONDS_BETWEEN_CURVE_UPLOADS
        is_busy = any(answer.is_waiting for answer in _unanswered.values())
        if self._mirror and is_due and not is_busy:
            self._await_answers()
            self._send(partial(self._mirror.with_curves, self._curves))
            self._curves = []
            self._last_upload = time.monotonic()

    def sync(self, *, files: bool = True, status: Status | None = None, wait: bool = True) -> str | None:
        """Send all that the folder holds, with its status or the one given. Returns the store's problem.

        Without `wait`, a later sync must follow, of this folder or another.
        """
        if not self._mirror:
            return None
        self._await_answers()
        self._send(partial(self._mirror.synced, files=files, status=status))
        if wait:
            self._await_answers()
        return self._mirror.problem

    def _send(self, upload: Callable[[], Mirror]) -> None:
        """Start an upload, which returns the mirror as it is afterwards. Takes its answer if that is in."""
        answer = submit(upload)
        _unanswered[self] = answer
        if answer.has_value:
            self._await_answers()

    def _await_answers(self) -> None:
        """Wait for every upload under way. Other folders' come first: a job needs its sweep's MLflow run."""
        for other in [each for each in _unanswered if each is not self]:
            with suppress(Exception):  # no fault of this folder
                other._take_late_answer()
        if self in _unanswered:
            self._mirror = _unanswered.pop(self).value()
            with suppress(OSError):  # MLflow has its status even where a full disk keeps no note of it
                _note_in_manifest(self._mirror)

    def _take_late_answer(self) -> None:
        """Wait for this folder's upload and note its outcome, after the work has moved to another folder."""
        try:
            self._mirror = _unanswered.pop(self).value()
        except Interrupted:
            self.sync(files=False)  # a finished job must not stay RUNNING
            raise
        folder = self._mirror.folder
        # A job has given up its lock by now, while a sweep holds its own until its end.
        lock = folder.locked(patience=0) if isinstance(folder, RunFolder) else nullcontext()
        with lock:
            _note_in_manifest(self._mirror)


def upload_folder(top: RunFolder | SweepFolder, store: MlflowStore | None) -> list[RatexpError | None]:
    """Send a folder and its jobs. Returns, for each, why it was skipped or None. A store's failure raises."""
    jobs = top.runs() if isinstance(top, SweepFolder) else []
    folders: list[RunFolder | SweepFolder] = [top, *jobs]
    skipped: list[RatexpError | None] = []
    for folder in folders:
        try:
            with folder.locked():
                if folder.manifest.status == "running":  # yet nobody held the lock
                    _mark_dead(folder)
                if isinstance(folder, RunFolder):
                    folder.verify()
                    remake_missing(folder)
                problem = Mirroring(store, folder).sync()
        except RatexpError as error:
            skipped.append(error)
            continue
        if problem:
            raise RatexpError(f"Cannot upload to {store}: {problem}. Then try again, or give --uri.")
        skipped.append(None)
    return skipped


def warn_if_behind(
    top: RunFolder | SweepFolder, store: MlflowStore | None, jobs: Iterable[RunFolder] = ()
) -> None:
    """Say how to upload a folder later, if it or one of its jobs did not reach the store."""
    if store is None:
        return
    folders: list[RunFolder | SweepFolder] = [top, *jobs]
    for folder in folders:
        tracking = folder.manifest.tracking
        if tracking and tracking.problem:
            command = shlex.join(["ratexp", "upload", short(top.path), "--uri", str(store)])
            warn(
                f"MLflow at {store} is not up to date: {tracking.problem}. The folder has everything. "
                f"Upload it later with:\n  {command}"
            )
            return


def _can_be_reopened(store: MlflowStore) -> bool:
    """Whether a store that a manifest names is a file that exists, or an address that lost no password."""
    if store.file:
        return store.file.exists()
    return store.is_remote and MASK not in store.location


def _note_in_manifest(mirror: Mirror) -> None:
    """Record the folder's store (with its password masked), MLflow run, last problem and logged metrics."""
    before = mirror.folder.manifest.tracking
    earlier_metrics = before.metrics if before else []
    mirror.folder.update(
        tracking=Mirrored(
            location=str(mirror.store),
            experiment=mirror.store.experiment,
            folder=str(mirror.folder.path),
            run_id=mirror.run_id,
            problem=mirror.problem,
            metrics=sorted(mirror.metrics.union(earlier_metrics)),
            is_whole=mirror.is_whole,
        )
    )


def _is_copy(folder: RunFolder | SweepFolder) -> bool:
    """Whether the folder is a copy, which must not write over the MLflow run of its original."""
    before = folder.manifest.tracking
    if before is None or not before.folder:
        return False
    original = type(folder)(before.folder)
    return original.path != folder.path and original.exists and original.mirror_id == folder.mirror_id


def _mark_dead(folder: RunFolder | SweepFolder) -> None:
    """Record, in its manifest and on its page, that the process which worked in a folder is gone."""
    if isinstance(folder, RunFolder):
        mark_ended(folder, "killed", DIED)
    else:
        folder.mark("killed", DIED)
        write_interim_page(folder, "killed", DIED)
