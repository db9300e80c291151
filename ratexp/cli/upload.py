"""`ratexp upload`."""

from __future__ import annotations

import argparse
import sys


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "ratexp upload", description="Send a run or sweep folder to MLflow. Repeating it adds no duplicates."
    )
    parser.add_argument("folder")
    parser.add_argument(
        "--uri", help="default: MLFLOW_TRACKING_URI, else the folder's earlier store, else mlflow.db"
    )
    parser.add_argument(
        "--experiment", help="default: MLFLOW_EXPERIMENT_NAME, else the folder's earlier one, else ratexp"
    )
    arguments = parser.parse_args(argv)

    from ratexp.config.spec import TrackingOptions
    from ratexp.jobs.mirror import store_for, upload
    from ratexp.store import open_folder

    folder = open_folder(arguments.folder)
    store = store_for(folder, TrackingOptions(True, arguments.uri, arguments.experiment))
    errors = upload(folder, store)
    for error in filter(None, errors):
        print(f"error: {error}", file=sys.stderr)
    print(f"Uploaded {errors.count(None)} of {len(errors)} folders to {store}.")
    return int(any(errors))
