"""`ratexp ui`."""

from __future__ import annotations

import argparse
import time

from ratexp.errors import InputError, Interrupted, RatexpError


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("ratexp ui", description="Serve the MLflow UI to this machine only.")
    parser.add_argument("--uri", help="the store (default: MLFLOW_TRACKING_URI, else mlflow.db)")
    parser.add_argument("--experiment", help="the experiment to open on (default: ratexp)")
    parser.add_argument("--port", type=int, help="default: 5000, or a free port if that is taken")
    arguments = parser.parse_args(argv)

    from ratexp.tracking.address import MlflowStore
    from ratexp.tracking.ui import runs_link, serving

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
