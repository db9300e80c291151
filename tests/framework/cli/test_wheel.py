"""The built wheel, installed away from the checkout. It borrows this environment's libraries."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[3]


@pytest.mark.slow
def test_the_wheel_trains_sweeps_and_finds_bundled_and_installed_plugins(tmp_path):
    def run(*command, cwd=tmp_path):
        clean = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        done = subprocess.run(command, cwd=cwd, env=clean, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    home = tmp_path / "environment"
    venv.create(home)
    packages = Path(sysconfig.get_path("purelib", vars={"base": home}))
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    scripts = Path(sysconfig.get_path("scripts", "venv", vars={"base": home}))
    python, ratexp = scripts / "python", scripts / "ratexp"
    install = (
        python,
        "-m",
        "pip",
        "install",
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
        "--ignore-installed",
    )
    run(*install, *tmp_path.glob("*.whl"))
    assert run(python, "-c", "import ratexp; print(ratexp.__file__)").startswith(str(packages))

    (tmp_path / "elsewhere").mkdir()
    run(ratexp, "plugins", "new", "shares", "--kind", "analysis", cwd=tmp_path / "elsewhere")
    run(*install, "-e", tmp_path / "elsewhere" / "plugins" / "shares")
    assert "installed" in run(ratexp, "plugins")

    small = ("data=ising", "data.samples=500", "analysis=[prototypes,shares]")
    run(
        ratexp,
        "train",
        *small,
        "model.widths=[8,4]",
        "model.epochs=1",
        "trainer.engine=reference",
        "hydra.run.dir=run",
    )
    assert (tmp_path / "run" / "shares.csv").exists() and (tmp_path / "mlflow.db").exists()
    parallel = ("-m", "seed=0,1", "hydra/launcher=joblib", "hydra.sweep.dir=sweep", "tracking.enabled=false")
    run(ratexp, "train", *small, "model=tree", *parallel)
    assert pd.read_csv(tmp_path / "sweep" / "summary.csv").groupby("seed")["top_share"].count().all()
