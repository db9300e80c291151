"""Serving the MLflow UI on loopback."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

from ratexp.errors import InputError, RatexpError
from ratexp.tracking.connection import MlflowStore, connect, without_password

HOST = "127.0.0.1"
_DEFAULT_PORT = 5000
_START_SECONDS = 180


def runs_link(server: str, store: MlflowStore) -> str:
    """Without the query, the UI opens on its page for generative AI."""
    return f"{server.rstrip('/')}/#/experiments/{connect(store)[1]}/runs?workflowType=machine_learning"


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
    environment = os.environ | {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "PATH": str(Path(sys.executable).parent),  # with docker on it, MLflow would contact that daemon
        "MLFLOW_BACKEND_STORE_URI": store.uri,
    }
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True)
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _answers(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    last_words = without_password(log.read().decode(errors="replace").strip()[-500:])
                    raise RatexpError(f"The MLflow UI did not start. It said: {last_words}")
                time.sleep(0.25)
            yield link, server
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)  # the group, since MLflow starts its worker as a child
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
