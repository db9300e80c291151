"""What the tests and the docstrings' examples share."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import ratexp
import ratexp.testing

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


@pytest.fixture(scope="session")
def data_root():
    root = Path(os.environ.get("RATEXP_DATA") or "no folder")
    if not root.is_dir():
        pytest.skip("set RATEXP_DATA to a folder that holds MNIST/raw and credit/decisions.csv")
    return root
