"""Sending a stored run or sweep to MLflow."""

from __future__ import annotations

from ratexp.errors import RatexpError
from ratexp.jobs.mirroring import Mirroring
from ratexp.jobs.repair import mark_ended, repair_outputs
from ratexp.jobs.summary import write_interim_page
from ratexp.store import RunFolder, SweepFolder
from ratexp.tracking.address import MlflowStore


def upload(top: RunFolder | SweepFolder, store: MlflowStore | None) -> list[RatexpError | None]:
    """Send a folder and its jobs. Returns, for each, why it was skipped. A store's failure is raised."""
    folders: list[RunFolder | SweepFolder] = [top, *(top.runs() if isinstance(top, SweepFolder) else ())]
    skipped: list[RatexpError | None] = []
    for folder in folders:
        problem = None
        try:
            with folder.locked():
                if folder.manifest.status == "running":  # yet nobody holds the lock
                    _mark_dead(folder)
                if isinstance(folder, RunFolder):
                    folder.verify()
                    repair_outputs(folder)
                problem = Mirroring(store, folder).sync()
            skipped.append(None)
        except RatexpError as error:
            skipped.append(error)
        if problem:
            raise RatexpError(f"Cannot upload to {store}: {problem}. Then try again, or give --uri.")
    return skipped


def _mark_dead(folder: RunFolder | SweepFolder) -> None:
    reason = "Its process died."
    if isinstance(folder, RunFolder):
        mark_ended(folder, "killed", reason)
    else:
        folder.mark("killed", reason)
        write_interim_page(folder, "killed", reason)
