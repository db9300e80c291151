import ast
import importlib
import re
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import yaml
from omegaconf import OmegaConf
from PIL import Image

from ratexp import Dataset, Report, load_run
from ratexp.framework.plugins.components import component
from ratexp.framework.plugins.discovery import CONF
from ratexp.framework.plugins.scaffold import KINDS
from ratexp.testing import check_analysis, check_data, check_model

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[3]
QUICK = ("train", "experiment=quick", "tracking.enabled=false")


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_plugin_is_listed_runs_and_passes_its_test(ratexp, capfd, kind):
    name, (group, _) = f"fresh_{kind}", KINDS[kind]
    ratexp("plugins", "new", name, "--kind", kind)
    assert f"{group}={name}" in ratexp("plugins").out
    with pytest.raises(SystemExit):
        ratexp("train", "--help")
    assert re.search(rf"^  {group} .*{name}", capfd.readouterr().out, flags=re.M)
    choices = {"data": "synthetic", "model": "quick", "analysis": "[]", "trainer.threads": 1, group: name}
    if kind == "lightning":
        choices["data.samples"] = 500
    ratexp("train", *(f"{key}={value}" for key, value in choices.items()), "tracking.enabled=false")
    tested = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", f"plugins/{name}"], capture_output=True, text=True
    )
    assert "1 passed" in tested.stdout, tested.stdout
    assert "already exists" in ratexp("plugins", "new", name, "--kind", kind, code=1).err


DYING_ONCE = """
    def on_train_batch_start(self, batch, number):
        import os, pathlib, signal

        if (self.current_epoch, number) == (2, 3) and not os.path.exists("died"):
            pathlib.Path("died").touch()
            os.kill(os.getpid(), signal.SIGKILL)

    def on_train_epoch_end(self):
        with open("epochs", "a") as trained:
            trained.write(str(self.current_epoch))
"""


def test_a_new_lightning_plugin_killed_in_training_resumes_to_the_unbroken_weights(ratexp, spawn):
    ratexp("plugins", "new", "mortal", "--kind", "lightning")
    with Path("plugins/mortal/__init__.py").open("a") as source:
        source.write(DYING_ONCE)
    command = ("train", "model=mortal", "data.samples=800", "analysis=[]", "trainer.threads=1", *QUICK[2:])
    killed = spawn(*command, "hydra.run.dir=broken")
    assert killed.wait() == -signal.SIGKILL, killed.output()
    ratexp(*command, "hydra.run.dir=broken")
    assert Path("epochs").read_text() == "01234"
    ratexp(*command, "hydra.run.dir=unbroken")
    broken, unbroken = load_run("broken"), load_run("unbroken")
    for name, weights in unbroken.model.state_dict().items():
        assert weights.equal(broken.model.state_dict()[name])
    assert broken.tables["training"].equals(unbroken.tables["training"])
    assert len(broken.tables["training"]["loss"]) == 5


def test_bundled_and_new_plugins_import_public_names_only():
    public = ("ratexp", "ratexp.contracts", "ratexp.testing", "ratexp.toolkit")
    templates = [ROOT / "ratexp/framework/plugins/templates" / f"{kind}.py.txt" for kind in KINDS]
    for file in [*(ROOT / "plugins").rglob("*.py"), *templates]:
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                assert all(each.name in public for each in node.names if each.name.startswith("ratexp.")), (
                    file
                )
            elif isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "ratexp":
                assert node.module in public, file
                offered = {*importlib.import_module(node.module).__all__, "LightningModel", "toolkit"}
                assert {each.name for each in node.names} <= offered, file


@pytest.mark.parametrize("name", ["my-plugin", "../up", "json", "class", "dbn"])
def test_a_name_that_could_not_work_is_refused(ratexp, name):
    ratexp("plugins", "new", name, "--kind", "model", code=1)
    assert [path.name for path in Path("plugins").iterdir()] == ["quick"]


def test_broken_plugins_harm_only_the_runs_that_select_them(ratexp):
    write(
        {
            "plugins/bad_code/__init__.py": "import no_such_library",
            "plugins/bad_code/conf/data/bad_code.yaml": "_target_: bad_code.load",
            "plugins/bad_yaml/__init__.py": "",
            "plugins/bad_yaml/conf/model/bad_yaml.yaml": "_target_: [",
        }
    )
    assert ratexp("plugins").out.count("  broken:") == 2
    ratexp(*QUICK, "hydra.run.dir=run")
    assert load_run("run").model.widths == [10, 8, 6]
    error = ratexp("train", "data=bad_code", code=1).err
    assert "plugin bad_code" in error and "no_such_library" in error
    assert "bad_yaml.yaml" in ratexp("train", "model=bad_yaml", code=1).err


def test_a_name_clash_is_an_error(ratexp):
    write({"plugins/rival/__init__.py": "", "plugins/rival/conf/data/mnist.yaml": "_target_: rival.load"})
    for command in (QUICK, ("plugins",)):
        assert "Name clash: data=mnist" in ratexp(*command, code=1).err


def options(group):
    files = [*(CONF / group).glob("*.yaml"), *(ROOT / "plugins").glob(f"*/conf/{group}/*.yaml")]
    only_together = ("model=probe", "data=inputs")  # neither can work with the checks' example
    files = [file for file in files if f"{group}={file.stem}" not in only_together]
    return pytest.mark.parametrize("file", sorted(files), ids=lambda file: file.stem)


@options("analysis")
def test_built_in_analyses_keep_the_contract(file):
    check_analysis(component(yaml.safe_load(file.read_text())[file.stem], f"analysis.{file.stem}"))


@options("model")
def test_built_in_models_keep_the_contract(file):
    config = OmegaConf.to_container(OmegaConf.load(file), resolve=True)
    check_model(component(config | ({"epochs": 2} if "epochs" in config else {}), "model"))


@options("data")
def test_built_in_data_keep_the_contract(file, request):
    config = yaml.safe_load(file.read_text())
    if file.stem == "table":
        write(
            {
                "table.csv": "age,plan,decision\n"
                + "".join(f"{20 + n},{'ab'[n % 2]},{n % 3}\n" for n in range(200))
            }
        )
        config |= {"path": "table.csv", "label": "decision"}
    elif file.stem in ("array", "images"):
        pixels = np.random.default_rng(0).integers(256, size=(5, 4, 4), dtype=np.uint8)
        np.save("array.npy", pixels)
        Path("images").mkdir()
        for number, picture in enumerate(pixels):
            Image.fromarray(picture).save(f"images/{number}.png")
        config["path"] = "array.npy" if file.stem == "array" else "images"
    elif "root" in config:
        config["root"] = str(request.getfixturevalue("data_root"))
        if not Path(config["root"], {"mnist": "MNIST", "fashion_mnist": "FashionMNIST"}[file.stem]).exists():
            pytest.skip(f"RATEXP_DATA has no {file.stem}")
    else:
        config["samples"] = 500
    check_data(component(config, "data"))


class Cheat:
    def __init__(self, sin):
        self.sin = sin

    def fit(self, dataset, training):
        self.column = {
            "unseeded": next(self.calls),
            "leak": int(dataset.test_labels[:9] @ np.arange(9)) % 24,
        }.get(self.sin, 1)

    def encode(self, samples):
        return [samples[:, self.column]]

    def save(self, folder):
        np.savez(
            folder / "model.npz", column=np.array(self.column, dtype=object if self.sin == "pickle" else int)
        )

    def load(self, folder):
        self.column = 0

    calls = iter(range(24))


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (partial(check_model, Cheat, sin="unseeded"), "One seed gave two models"),
        (partial(check_model, Cheat, sin="leak"), "test labels"),
        (partial(check_model, Cheat, sin="pickle"), "pickle"),
        (partial(check_model, Cheat, sin="forgetful"), "loaded model differs"),
        (partial(check_data, lambda: np.eye(3)), "Return a ratexp.Dataset"),
        (partial(check_data, lambda: Dataset(np.random.default_rng().random((9, 9)), np.eye(9))), "Seed"),
        (partial(check_analysis, lambda run: Report({"x": np.random.default_rng().random()})), "run.seed"),
    ],
)
def test_the_checks_catch_what_they_promise(check, message):
    with pytest.raises(AssertionError, match=message):
        check()
