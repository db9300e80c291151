"""No secret reaches a folder or MLflow by any route, and a change in one is still noticed."""

import json
import pickle
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import ratexp as api
from ratexp.framework.plugins import sources
from ratexp.framework.tracking.address import MlflowStore

pytestmark = pytest.mark.slow

UNTRACKED = "tracking.enabled=false"
TRAIN = ("train", "data=vault", "model=vault", "analysis=peek")
PLANTED = re.compile(rb"qz\dx")
VARIABLES = {"KEY": "qz1x", "PART": "qz2x", "LISTED": "[qz3x,b]", "COPIED": "qz4x", "WIDTH": "5"}
FILES = {
    ".gitignore": "local_settings.py\n",
    "plugins/local_settings.py": "LOGIN = ('bob', 'qz5x')\n\ndef connect():\n    return 1 / ('qz5x' == '')\n",
    "helper.py": "SHIFT = 1\n",
    "plugins/vault/__init__.py": """
import warnings, zlib
from pathlib import Path
import numpy as np
import helper, local_settings
from ratexp import Dataset, RatexpWarning, Report

def rows(key, url, headers, api_key, password, token=None):
    assert (key[:2], url[-7:-3], headers[0][:2], password[:2]) == ("qz", "qz" + "2x", "qz", "qz")
    if hydras := next(Path().glob("*/multirun.yaml"), None):  # as a kill would leave it
        hydras.with_name("as_it_was.yaml").write_bytes(hydras.read_bytes())
    warnings.warn(f"Slow: {url}", RatexpWarning)
    bits = np.random.default_rng(zlib.crc32(f"{key}{api_key}".encode())).random((200, 12)) < 0.5
    return Dataset(bits, bits)

class Model:
    def __init__(self, width: int, login: str):
        self.width, self.login = width + helper.SHIFT, login
    def fit(self, dataset, training):
        if training.seed == 7:
            try:
                local_settings.connect()
            except ZeroDivisionError:
                raise ValueError(f"{self.login!r} was refused")
    def encode(self, samples):
        return [samples[:, : self.width], samples[:, :2]]
    def save(self, folder): ...
    def load(self, folder): ...

def peek(run, header):
    return Report({"width": run.model.width}, findings=[f"Sent {header}."])
""",
    "plugins/vault/conf/data/vault.yaml": """
_target_: vault.rows
key: ${oc.env:KEY}
url: https://host/${oc.env:PART}/v1
headers: ${oc.decode:${oc.env:LISTED}}
api_key: qz6x
password: qz7x
""",
    "plugins/vault/conf/model/vault.yaml": """
_target_: vault.Model
width: ${oc.env:WIDTH}
login: ${data.key}
""",
    "plugins/vault/conf/analysis/peek.yaml": "peek:\n  _target_: vault.peek\n  header: Key ${oc.env:KEY}\n",
}


@pytest.fixture(autouse=True)
def plugin(workspace, monkeypatch):
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    for name, value in (VARIABLES | {"XDG_CONFIG_HOME": str(workspace.parent)}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.syspath_prepend(workspace)
    for arguments in (["init"], ["add", "plugins/vault/__init__.py"]):
        subprocess.run(["git", *arguments], check=True, capture_output=True)
    yield
    sources.forget_modules()


def leaks(*folders):
    files = [file for folder in map(Path, folders) for file in [folder, *folder.rglob("*")] if file.is_file()]
    assert files
    return {str(file): found[0] for file in files if (found := PLANTED.search(file.read_bytes()))}


def test_no_route_leaves_a_secret_in_a_folder_a_message_or_mlflow(ratexp, tracked):
    typed = ("+data.token=qz8x", "hydra.job.env_copy=[COPIED]")
    sweep = (*TRAIN, "-m", "data.api_key=qz9x,qz0x", "seed=0,7", *typed, "hydra.sweep.dir=sweep")
    said = ratexp(*sweep, code=1)
    assert "2 of 4 jobs finished" in said.out and "'${oc.env:KEY}' was refused" in said.err
    assert not PLANTED.search((said.out + said.err).encode())
    assert leaks("sweep", "mlartifacts", "mlflow.db") == {} and Path("sweep/as_it_was.yaml").exists()

    first, second = api.load_run("sweep/0"), api.load_run("sweep/2")
    assert first.dataset.digest() != second.dataset.digest()
    assert first.config["data"]["url"] == "https://host/${oc.env:PART}/v1" and first.model.width == 6
    assert first.config["data"]["headers"] == "${oc.decode:${oc.env:LISTED}}"
    assert {file.name for file in Path("sweep/0/code").rglob("*.py")} == {"__init__.py", "helper.py"}
    assert {file.name for file in Path("mlartifacts").rglob("*.py")} == {"__init__.py"}
    assert not PLANTED.search(pickle.dumps(store := MlflowStore("http://bob:qz1x@127.0.0.1")))
    assert pickle.loads(pickle.dumps(store)) == store


def test_a_changed_or_missing_variable_is_noticed(ratexp, monkeypatch):
    train = (*TRAIN, UNTRACKED, "hydra.run.dir=run")
    ratexp(*train)
    assert "already finished" in ratexp(*train).out
    monkeypatch.setenv("WIDTH", "4")
    assert "the variable WIDTH has changed" in ratexp(*train, code=1).err
    with pytest.raises(api.RatexpError, match="the variable WIDTH has changed"):
        api.load_run("run").model  # noqa: B018
    repeated = ratexp("rerun", "run", UNTRACKED).out
    assert "code:     the variable WIDTH has changed" in repeated and "tables differ" in repeated
    monkeypatch.delenv("PART")
    assert "variable PART" in ratexp("rerun", "run", code=1).err


def test_a_run_that_recorded_the_environment_s_text_still_continues(ratexp):
    train = (*TRAIN, UNTRACKED, "hydra.run.dir=run")
    ratexp(*train)
    manifest = json.loads(Path("run/manifest.json").read_text())
    manifest["config"]["model"] = {"_target_": "vault.Model", "width": "5", "login": "qz1x"}
    manifest["config"]["data"] |= {"api_key": "***", "password": "***"}
    Path("run/manifest.json").write_text(json.dumps(manifest))
    assert "already finished" in ratexp(*train).out


def test_a_restored_plugin_has_its_helper_and_hears_first_of_what_was_not_kept(ratexp, monkeypatch):
    ratexp(*TRAIN, UNTRACKED, "hydra.run.dir=run")
    sources.forget_modules()
    settings = Path("plugins/local_settings.py").read_text()
    shutil.rmtree("plugins")
    Path("helper.py").unlink()
    shutil.copytree("run/code/plugins", "plugins")
    rerun = ("rerun", "run", "data.api_key=qz6x", "data.password=qz7x", UNTRACKED)
    said = ratexp(*rerun, code=1).err
    assert said.startswith("warning: The run needs the module local_settings") and "helper" not in said
    Path("plugins/local_settings.py").write_text(settings)
    repeated = ratexp(*rerun).out
    assert "code:     the same" in repeated and "came out the same" in repeated
