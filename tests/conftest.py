import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""
os.environ.pop("MLFLOW_TRACKING_URI", None)
if os.environ.get("RATEXP_DATA"):  # tests run commands in other folders
    os.environ["RATEXP_DATA"] = str(Path(os.environ["RATEXP_DATA"]).resolve())

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_root():
    if not os.environ.get("RATEXP_DATA"):
        pytest.skip("set RATEXP_DATA to a folder that holds MNIST/raw and credit/decisions.csv")
    return Path(os.environ["RATEXP_DATA"])
