"""The commands that deal with MLflow: `ratexp ui` and `ratexp upload`."""

from __future__ import annotations

import argparse
import sys
import time

from ratexp.errors import InputError, Interrupted, RatexpError


def ui(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("ratexp ui", description="Serve the MLflow UI to this machine only.")
    parser.add_argument("--uri", help="the store (default: MLFLOW_TRACKING_URI, else mlflow.db)")
    parser.add_argument("--experiment", help="the experiment to open on (default: ratexp)")
    parser.add_argument("--port", type=int, help="default: 5000, or a free port if that is taken")
    arguments = parser.parse_args(argv)

    from ratexp.framework.tracking.address import MlflowStore
    from ratexp.framework.tracking.ui import runs_link, serving

    store = MlflowStore.at(arguments.uri, arguments.experiment)
    if store.is_server:
        print(f"The tracking server has its own UI: {runs_link(str(store), store)}")
        return 0
    if store.file and not store.file.exists():
        raise InputError(
            f"There is no MLflow store at {store}. Run `ratexp train` here first, or give --uri."
        )
    print("Starting MLflow...", flush=True)
    try:
        with serving(store, arguments.port) as (link, server):
            print(f"Open {link}\nCtrl-C stops it.", flush=True)
            while server.poll() is None:  # a plain wait would miss a signal that another thread is handed
                time.sleep(0.2)
    except Interrupted:
        return 0
    raise RatexpError(f"The MLflow UI stopped with exit code {server.returncode}. Start it again.")


def upload(argv: list[str]) -> int:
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

    from ratexp.framework.config.spec import TrackingOptions
    from ratexp.framework.jobs.mirror import store_for, upload_folder
    from ratexp.framework.store import open_folder

    folder = open_folder(arguments.folder)
    store = store_for(folder, TrackingOptions(True, arguments.uri, arguments.experiment))
    errors = upload_folder(folder, store)
    for error in filter(None, errors):
        print(f"error: {error}", file=sys.stderr)
    print(f"Uploaded {errors.count(None)} of {len(errors)} folders to {store}.")
    return int(any(errors))
