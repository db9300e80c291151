"""Serving the MLflow UI on loopback."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import psutil

from ratexp.errors import InputError, RatexpError
from ratexp.framework.masking import masked_addresses
from ratexp.framework.tracking.address import MlflowStore
from ratexp.framework.tracking.connection import open_client, summarised
from ratexp.framework.tracking.time_limits import SETTINGS

HOST = "127.0.0.1"
_DEFAULT_PORT = 5000
_START_SECONDS = 180


def runs_link(server: str, store: MlflowStore) -> str:
    """Link to the experiment's runs or, where it is deleted or not yet made, to the list of experiments."""
    try:
        experiment = open_client(store).get_experiment_by_name(store.experiment)
    except Exception as error:  # drivers, HTTP and MLflow each have their own
        raise RatexpError(f"Cannot open MLflow at {store}: {summarised(error, store)}.") from error
    page = (
        f"/{experiment.experiment_id}/runs" if experiment and experiment.lifecycle_stage == "active" else ""
    )
    # Without the query, the UI opens on its page for generative AI, and with the last filter that was used.
    return f"{server.rstrip('/')}/#/experiments{page}?workflowType=machine_learning&searchFilter="


@contextmanager
def serving(store: MlflowStore, port: int | None) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Yield the link and the server once it answers. With one worker and no job runner it stays lean."""
    port = _free_port(port)
    link = runs_link(f"http://{HOST}:{port}", store)
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--host",
        HOST,
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    if store.artifact_folder:
        command += ["--artifacts-destination", store.artifact_folder.as_uri()]
    environment = (
        SETTINGS
        | os.environ
        | {
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "PATH": str(Path(sys.executable).parent),  # with docker on it, MLflow would contact that daemon
            "MLFLOW_BACKEND_STORE_URI": store.uri,
        }
    )
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True)
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _answers(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    last_words = masked_addresses(log.read().decode(errors="replace").strip()[-500:])
                    raise RatexpError(f"The MLflow UI did not start. It said: {last_words}")
                time.sleep(0.25)
            yield link, server
        finally:
            _stop(server)


def _stop(server: subprocess.Popen[bytes]) -> None:
    """End the server and the worker that MLflow starts as its child."""
    if server.poll() is None:
        for child in psutil.Process(server.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.terminate()
        server.terminate()
    server.wait()


def _free_port(wanted: int | None) -> int:
    for port in [_DEFAULT_PORT, 0] if wanted is None else [wanted]:
        with suppress(OSError, OverflowError), socket.create_server((HOST, port)) as probe:
            return probe.getsockname()[1]
    raise InputError(f"Port {wanted} is not free. Choose another with --port, or leave that out.")


def _answers(port: int) -> bool:
    connection = HTTPConnection(HOST, port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()
