"""Which MLflow store a folder goes to, and what to say when it cannot."""

from __future__ import annotations

import os
import shlex
import uuid
from pathlib import Path

from ratexp.jobs.recipe import TrackingOptions
from ratexp.store import RunFolder, SweepFolder
from ratexp.tracking.connection import MlflowStore
from ratexp.tracking.mirror import Mirror


def store_for(folder: RunFolder | SweepFolder, options: TrackingOptions) -> MlflowStore | None:
    """The store that the user names, else the one that the folder went to before, else the default."""
    if not options.enabled:
        return None
    before = folder.manifest.get("tracking") if folder.exists else None
    if before and not options.uri and not os.environ.get("MLFLOW_TRACKING_URI"):
        store = MlflowStore(before["location"], options.experiment or before["experiment"])
        if store.file.exists() if store.file else "***" not in store.location:
            return store
    return MlflowStore.at(options.uri, options.experiment or (before and before["experiment"]))


def sync(mirror: Mirror, *, files: bool = True) -> None:
    """Sync, and note in the manifest where to and whether it worked. Passwords are left out."""
    if mirror.store and _is_copy(mirror.folder):
        mirror.folder.update(mirror_id=uuid.uuid4().hex)
    mirror.sync(files=files)
    if mirror.store:
        place = {"location": str(mirror.store), "experiment": mirror.store.experiment}
        tracking = place | {
            "folder": str(mirror.folder.path),
            "run_id": mirror.run_id,
            "problem": mirror.problem,
        }
        if tracking != mirror.folder.manifest.get("tracking"):
            mirror.folder.update(tracking=tracking)


def _is_copy(folder: RunFolder | SweepFolder) -> bool:
    """A moved folder keeps its MLflow run. A copy must not write over the original's."""
    original = type(folder)(folder.manifest.get("tracking", {}).get("folder", folder.path))
    return original.path != folder.path and original.exists and original.mirror_id == folder.mirror_id


def upload_advice(folder: RunFolder | SweepFolder, store: MlflowStore, problem: str) -> str:
    return (
        f"MLflow at {store} is not up to date: {problem}. The folder has everything. Upload it later with:\n"
        f"  ratexp upload {shlex.quote(short(folder.path))} --uri {shlex.quote(str(store))}"
    )


def short(path: Path) -> str:
    """A path as the user would type it."""
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else str(path)
