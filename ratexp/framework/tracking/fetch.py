"""From an MLflow run id back to a folder."""

from __future__ import annotations

import re
from pathlib import Path

from ratexp.errors import InputError
from ratexp.framework.files import atomic
from ratexp.framework.store import RunFolder, SweepFolder, open_folder
from ratexp.framework.tracking.address import MlflowStore
from ratexp.framework.tracking.connection import artifacts_of, open_client, summarised
from ratexp.framework.tracking.mirror import FOLDER_TAG, ID_TAG


def is_run_id(run: str) -> bool:
    """Whether the text is an MLflow run's id, and no path that exists."""
    return re.fullmatch(r"[0-9a-f]{32}", run) is not None and not Path(run).exists()


def find_folder(run: str, uri: str | None) -> RunFolder | SweepFolder:
    """Return the folder at this path, or that of the run with this id in the store at `uri`."""
    return _fetch(MlflowStore.at(uri), run, Path("outputs")) if is_run_id(run) else open_folder(run)


def _fetch(store: MlflowStore, run_id: str, downloads: Path) -> RunFolder | SweepFolder:
    """Return the run's own folder where this machine has it, else its artifacts, saved under `downloads`."""
    if store.file and not store.file.exists():
        raise InputError(f"There is no MLflow store at {store}. Set tracking.uri, or give the run's folder.")
    try:
        run = open_client(store).get_run(run_id)
    except Exception as error:  # drivers, HTTP and MLflow each have their own
        raise InputError(
            f"Cannot get run {run_id} from {store}: {summarised(error, store)}. "
            "Check the id and tracking.uri."
        ) from error
    tags = run.data.tags
    if ID_TAG not in tags:
        raise InputError(f"The MLflow run {run_id} was not made by ratexp. Give one that was.")
    copy = downloads / run_id
    for path in (tags[FOLDER_TAG], copy):
        for folder in (RunFolder(path), SweepFolder(path)):
            if folder.exists and folder.mirror_id == tags[ID_TAG]:
                return folder
    artifacts = artifacts_of(store, run)
    if {"weights", SweepFolder.MANIFEST}.isdisjoint(each.path for each in artifacts.list_artifacts("")):
        raise InputError(
            f"{tags[FOLDER_TAG]} is gone and MLflow has no weights for it. Give the folder's new path."
        )
    with atomic(copy) as partial:
        partial.mkdir()
        artifacts.download_artifacts("", str(partial))
    return open_folder(copy)
