"""Which MLflow store a folder goes to, and what to say when it cannot."""

from __future__ import annotations

import os
import shlex
import uuid
from collections.abc import Iterable

from ratexp.config.spec import TrackingOptions
from ratexp.files import short
from ratexp.jobs.notices import warn
from ratexp.store import RunFolder, SweepFolder
from ratexp.store.manifest import Mirrored
from ratexp.tracking.address import MlflowStore
from ratexp.tracking.mirror import Mirror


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


def sync(mirror: Mirror, *, files: bool = True) -> None:
    """Sync, and note in the manifest where to and whether it worked. Passwords are left out."""
    if mirror.store is None:
        return
    if _is_copy(mirror.folder):
        mirror.folder.update(mirror_id=uuid.uuid4().hex)
    mirror.sync(files=files)
    mirror.folder.update(
        tracking=Mirrored(
            location=str(mirror.store),
            experiment=mirror.store.experiment,
            folder=str(mirror.folder.path),
            run_id=mirror.run_id,
            problem=mirror.problem,
            metrics=sorted(mirror.metrics),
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
