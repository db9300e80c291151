"""Fixtures for tests that run commands, in this process or in another."""

import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.request import urlopen

import pytest
from matplotlib.figure import Figure

from ratexp.framework.cli import main
from ratexp.framework.tracking.address import MlflowStore
from ratexp.framework.tracking.connection import connect

collect_ignore = [] if os.name == "posix" else ["framework/jobs/test_interruptions.py"]

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
TESTS = Path(__file__).parent
QUICK = TESTS / "quick"
COMMAND_FOLDERS = [
    TESTS / "framework" / name for name in ("api", "cli", "config", "jobs", "plugins", "tracking")
]


def _wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


@pytest.fixture
def wait_until():
    return _wait_until


@pytest.fixture(autouse=True)
def command_setting(request):
    """Every test in COMMAND_FOLDERS works in `workspace` and saves blank figures."""
    if request.path.parent in COMMAND_FOLDERS:
        request.getfixturevalue("workspace")
        request.getfixturevalue("figures")


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """A working folder with the quick plugin. Its name is one that breaks careless URIs."""
    folder = tmp_path / "my runs %20é"
    (folder / "plugins").mkdir(parents=True)
    (folder / "plugins" / "quick").symlink_to(QUICK)
    monkeypatch.chdir(folder)
    # MLflow's server looks for a Docker daemon if it finds the client.
    paths = [path for path in os.environ["PATH"].split(os.pathsep) if not Path(path, "docker").exists()]
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), *paths]))
    return folder


@pytest.fixture
def figures(request, monkeypatch):
    """Drawing is half the time of a small run, so this process saves blanks unless a test is marked."""
    save = Figure.savefig
    if not request.node.get_closest_marker("real_figures"):
        monkeypatch.setattr(Figure, "get_layout_engine", lambda _: None)
        monkeypatch.setattr(
            Figure, "savefig", lambda _, *args, **options: save(Figure((0.1, 0.1)), *args, **options)
        )


@pytest.fixture
def ratexp(capfd):
    """Run a command in this process, and check its exit code."""

    def run(*arguments, code=0):
        capfd.readouterr()
        exit_code = main([str(argument) for argument in arguments])
        logging.getLogger("optuna").handlers.clear()  # they keep the stream of the test that imported it
        out, err = capfd.readouterr()
        assert exit_code == code, out + err
        assert "Traceback" not in err and "Error executing job" not in err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def spawn(workspace):
    """Start a command in a process group of its own, which ends with the test."""
    if os.name != "posix":
        pytest.skip("needs POSIX signals and process groups")
    started = []

    def start(*arguments, module="ratexp"):
        log = workspace.parent / f"process-{len(started)}.log"
        with log.open("w") as output:
            command = [sys.executable, "-m", module, *map(str, arguments)]
            blank = os.environ | {"QUICK_BLANK_FIGURES": "1"}
            process = subprocess.Popen(
                command, stdout=output, stderr=output, start_new_session=True, env=blank
            )
        process.output = log.read_text
        started.append(process)
        return process

    yield start
    for process in started:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(15)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def store(workspace, empty_store):
    """A ready mlflow.db in the working folder, which spares other processes making one."""
    return shutil.copy(empty_store, workspace / "mlflow.db")


@pytest.fixture
def tracked(store, look_into):
    return look_into


@pytest.fixture
def look_into():
    """The client and the runs, by name, of a store."""

    def look(uri=None):
        client, experiment = connect(MlflowStore.at(uri))
        runs = client.search_runs([experiment])
        assert len({run.info.run_name for run in runs}) == len(runs), "a run was logged twice"
        return client, {run.info.run_name: run for run in runs}

    return look


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium on the PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=120_000)  # on a busy machine, the default 5 s is too little
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def start_server(spawn, free_port, monkeypatch, tmp_path, empty_store):
    """A real MLflow server on loopback. Starting it again brings back the same store."""
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    shutil.copy(empty_store, tmp_path / "server.db")
    url = f"http://127.0.0.1:{free_port}"

    def answers():
        with suppress(OSError), urlopen(f"{url}/health", timeout=5):
            return True
        return False

    def start():
        places = [
            "--backend-store-uri",
            f"sqlite:///{tmp_path}/server.db",
            "--artifacts-destination",
            tmp_path / "served",
        ]
        server = spawn(
            "server", "--host", "127.0.0.1", "--port", free_port, "--workers", 1, *places, module="mlflow"
        )
        _wait_until(lambda: answers() or server.poll() is not None)
        assert server.poll() is None, server.output()
        server.url, server.answers = url, answers
        return server

    return start
