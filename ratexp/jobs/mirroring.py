"""Which MLflow store a folder goes to, and what to say when it cannot."""

from __future__ import annotations

import os
import shlex
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext, suppress
from functools import partial
from typing import ClassVar

from ratexp.config.spec import TrackingOptions
from ratexp.errors import Interrupted
from ratexp.files import short
from ratexp.jobs.second_process import Task, submit
from ratexp.notices import warn
from ratexp.store import RunFolder, SweepFolder
from ratexp.store.manifest import Mirrored, Status
from ratexp.tracking.address import MlflowStore
from ratexp.tracking.mirror import Mirror

_SECONDS_BETWEEN_CURVE_UPLOADS = 5


def store_for(folder: RunFolder | SweepFolder, options: TrackingOptions) -> MlflowStore | None:
    """The store that the user names, else the one that the folder went to before, else the default."""
    if not options.enabled:
        return None
    before = folder.manifest.tracking if folder.exists else None
    experiment = options.experiment or (before.experiment if before else None)
    if before and not options.uri and not os.environ.get("MLFLOW_TRACKING_URI"):
        store = MlflowStore(before.location, experiment or before.experiment)
        if store.file.exists() if store.file else store.is_remote and "***" not in store.location:
            return store
    return MlflowStore.at(options.uri, experiment)


class Mirroring:
    """Keeps MLflow in step with a folder, and notes in its manifest where that is and whether it worked.

    With no store, it does nothing. Only `sync` waits for MLflow, where there is a second process to call it.
    """

    _unanswered: ClassVar[dict[Mirroring, Task[Mirror]]] = {}

    def __init__(self, store: MlflowStore | None, folder: RunFolder | SweepFolder) -> None:
        self._mirror = store and Mirror(store, folder)
        self._curves: list[Mapping[str, float]] = []
        self._last_upload = time.monotonic()
        if store and _is_copy(folder):
            folder.update(mirror_id=uuid.uuid4().hex)

    def begin(self) -> None:
        """Show the folder as running."""
        if self._mirror:
            _note(self._mirror)  # a continued run must find its store, even if no answer comes
            self._ask(partial(self._mirror.synced, files=False, status="running"))

    def log_curve(self, point: Mapping[str, float]) -> None:
        """Send training's progress, in batches."""
        self._curves.append(point)
        is_due = time.monotonic() - self._last_upload > _SECONDS_BETWEEN_CURVE_UPLOADS
        if self._mirror and is_due and not any(task.is_waiting for task in self._unanswered.values()):
            self._await_answers()
            self._ask(partial(self._mirror.with_curves, self._curves))
            self._curves, self._last_upload = [], time.monotonic()

    def sync(self, *, files: bool = True, status: Status | None = None, wait: bool = True) -> str | None:
        """Send all that the folder holds, with its status or the one given. Returns the store's problem.

        Without `wait`, a later sync must follow, of this folder or another.
        """
        if not self._mirror:
            return None
        self._await_answers()
        self._ask(partial(self._mirror.synced, files=files, status=status))
        if wait:
            self._await_answers()
        return self._mirror.problem

    def _ask(self, call: Callable[[], Mirror]) -> None:
        task = self._unanswered[self] = submit(call)
        if task.has_value:
            self._await_answers()

    def _await_answers(self) -> None:
        """Other folders' answers come first, since a job needs its sweep's MLflow run to be there."""
        for other in [each for each in self._unanswered if each is not self]:
            with suppress(Exception):  # no fault of this folder
                try:
                    mirror = other._mirror = self._unanswered.pop(other).value()
                except Interrupted:
                    other.sync(files=False)  # a finished job must not stay RUNNING
                    raise
                is_free = isinstance(mirror.folder, RunFolder)  # a sweep's lock is held until its end
                with mirror.folder.locked(patience=0) if is_free else nullcontext():
                    _note(mirror)
        if self in self._unanswered:
            self._mirror = self._unanswered.pop(self).value()
            with suppress(OSError):  # MLflow has its status even where a full disk keeps no note of it
                _note(self._mirror)


def _note(mirror: Mirror) -> None:
    """Passwords are left out."""
    before = mirror.folder.manifest.tracking
    mirror.folder.update(
        tracking=Mirrored(
            location=str(mirror.store),
            experiment=mirror.store.experiment,
            folder=str(mirror.folder.path),
            run_id=mirror.run_id,
            problem=mirror.problem,
            metrics=sorted(mirror.metrics.union(before.metrics if before else ())),
        )
    )


def warn_if_behind(
    top: RunFolder | SweepFolder, store: MlflowStore | None, jobs: Iterable[RunFolder] = ()
) -> None:
    """Say how to upload a folder later, if it or one of its jobs did not reach the store."""
    folders: list[RunFolder | SweepFolder] = [top, *jobs]
    problems = (tracking.problem for each in folders if (tracking := each.manifest.tracking))
    if store and (problem := next(filter(None, problems), None)):
        warn(
            f"MLflow at {store} is not up to date: {problem}. The folder has everything. Upload it later "
            f"with:\n  ratexp upload {shlex.quote(short(top.path))} --uri {shlex.quote(str(store))}"
        )


def _is_copy(folder: RunFolder | SweepFolder) -> bool:
    """Whether the folder is a copy, which must not write over the MLflow run of its original."""
    before = folder.manifest.tracking
    original = type(folder)((before and before.folder) or folder.path)
    return original.path != folder.path and original.exists and original.mirror_id == folder.mirror_id
