"""From an MLflow run id back to a folder."""

from __future__ import annotations

from pathlib import Path

from ratexp.errors import InputError
from ratexp.files import atomic
from ratexp.store import RunFolder, SweepFolder
from ratexp.tracking.address import MlflowStore
from ratexp.tracking.connection import artifacts_of, open_client, summarised
from ratexp.tracking.mirror import FOLDER_TAG, ID_TAG


def fetch_folder(store: MlflowStore, run_id: str, downloads: Path) -> RunFolder | SweepFolder:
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
    copy = RunFolder(downloads / run_id)
    for folder in (RunFolder(tags[FOLDER_TAG]), SweepFolder(tags[FOLDER_TAG]), copy):
        if folder.exists and folder.mirror_id == tags[ID_TAG]:
            return folder
    artifacts = artifacts_of(store, run)
    if "weights" not in {artifact.path for artifact in artifacts.list_artifacts("")}:
        raise InputError(
            f"{tags[FOLDER_TAG]} is gone and MLflow has no weights for it. Give the folder's new path."
        )
    with atomic(copy.path) as partial:
        partial.mkdir()
        artifacts.download_artifacts("", str(partial))
    return copy
