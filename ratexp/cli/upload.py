"""`ratexp upload`."""

from __future__ import annotations

import argparse
import sys

from ratexp.errors import RatexpError


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "ratexp upload", description="Send a run or sweep folder to MLflow. Repeating it adds no duplicates."
    )
    parser.add_argument("folder")
    parser.add_argument(
        "--uri", help="default: MLFLOW_TRACKING_URI, else the folder's earlier store, else mlflow.db"
    )
    parser.add_argument("--experiment", help="default: the folder's earlier experiment, else ratexp")
    arguments = parser.parse_args(argv)

    from ratexp.jobs.mirroring import store_for, sync
    from ratexp.jobs.recipe import TrackingOptions
    from ratexp.store import RunFolder, SweepFolder, open_folder
    from ratexp.tracking.mirror import Mirror

    top = open_folder(arguments.folder)
    store = store_for(top, TrackingOptions(True, arguments.uri, arguments.experiment))
    folders: list[RunFolder | SweepFolder] = [top, *(top.runs() if isinstance(top, SweepFolder) else ())]
    skipped = 0
    for folder in folders:
        mirror = Mirror(store, folder)
        try:
            with folder.locked():
                if folder.manifest["status"] == "running":  # yet nobody holds the lock
                    folder.mark("killed", "its process died")
                if isinstance(folder, RunFolder):
                    folder.verify()
                sync(mirror)
        except RatexpError as error:
            skipped += 1
            print(f"error: {error}", file=sys.stderr)
        if mirror.problem:
            raise RatexpError(f"Cannot upload to {store}: {mirror.problem}. Try again, or check --uri.")
    print(f"Uploaded {len(folders) - skipped} of {len(folders)} folders to {store}.")
    return int(skipped > 0)
