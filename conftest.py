"""What the tests and the docstrings' examples share."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from hypothesis import settings

import ratexp
import ratexp.testing
from ratexp.framework.config import launching
from ratexp.framework.jobs import background
from ratexp.framework.tracking import connection

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""
os.environ.pop("MLFLOW_TRACKING_URI", None)
if os.environ.get("RATEXP_DATA"):  # tests run commands in other folders
    os.environ["RATEXP_DATA"] = str(Path(os.environ["RATEXP_DATA"]).resolve())

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def example_setting(request, doctest_namespace):
    """A docstring's example may use `ratexp`, `np` and `pd`, and runs in an empty folder."""
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace.update(ratexp=ratexp, np=np, pd=pd)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))


@pytest.fixture(scope="session", autouse=True)
def copied_stores(tmp_path_factory):
    """Making an MLflow store takes seconds, so this process copies one that is made once for all workers."""
    base = tmp_path_factory.getbasetemp()
    template = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "empty.db"
    write = connection._write_empty_store

    def copy(file):
        with FileLock(f"{template}.lock"):
            if not template.exists():
                write(template)
        shutil.copy(template, file)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(connection, "_write_empty_store", copy)
        yield


@pytest.fixture(scope="session", autouse=True)
def one_process():
    """Other processes import everything anew, so a command run here has them only if it asks for them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(background, "cpu_count", lambda: 1)
        patch.setattr(launching, "cpu_count", lambda: 1)
        yield


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    file = tmp_path_factory.mktemp("store") / "mlflow.db"
    connection._write_empty_store(file)
    return file


def pytest_collection_modifyitems(items):
    for item in items:
        is_example = isinstance(item, pytest.DoctestItem) and "theory" not in item.path.parts
        if is_example or {"spawn", "tracked", "data_root"} & set(item.fixturenames):
            item.add_marker("slow")


@pytest.fixture(scope="session")
def data_root():
    root = Path(os.environ.get("RATEXP_DATA") or "no folder")
    if not root.is_dir():
        pytest.skip("set RATEXP_DATA to a folder that holds MNIST/raw and credit/decisions.csv")
    return root
