import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ratexp import RatexpError, load_run

pytestmark = pytest.mark.slow

UNTRACKED = "tracking.enabled=false"


@pytest.fixture
def run(ratexp):
    ratexp("train", "experiment=quick", "analysis=tradeoff", UNTRACKED, "hydra.run.dir=run")
    return Path("run")


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_a_later_analysis_equals_one_made_with_training_and_needs_no_torch(ratexp):
    small = ("train", "model.widths=[24,16]", "model.epochs=2", "data.samples=3000", UNTRACKED)
    ratexp(*small, "analysis=mu_fit", "hydra.run.dir=first")
    ratexp(*small, "analysis=[]", "hydra.run.dir=later")
    Path("later").rename("moved (2)")
    code = (
        f"import sys; from ratexp.framework.cli import main;"
        f"assert not main(['analyze', 'run=moved (2)', '{UNTRACKED}']);"
        "assert 'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
    assert Path("moved (2)/pairs.csv").read_bytes() == Path("first/pairs.csv").read_bytes()


def test_an_mlflow_id_finds_the_folder_or_rebuilds_it(ratexp, tracked):
    ratexp("train", "experiment=quick", "hydra.run.dir=run")
    client, runs = tracked()
    run_id = next(iter(runs.values())).info.run_id
    ratexp("analyze", f"run={run_id}", "analysis=echo")
    states = load_run("run").layers[0].train
    shutil.rmtree("run")

    ratexp("analyze", f"run={run_id}", "analysis=[echo,mu_fit]")
    assert (load_run(f"outputs/{run_id}").layers[0].train == states).all()
    assert len(tracked()[1]) == 1
    assert sorted(point.step for point in client.get_metric_history(run_id, "hello")) == [1, 2, 3]
    assert "Check the id" in ratexp("analyze", "run=" + "12e4" * 8, code=1).err


@pytest.mark.parametrize(
    ("arguments", "message"), [((), "run needs a value"), (("run=nowhere",), "not a folder")]
)
def test_no_run(ratexp, arguments, message):
    assert message in ratexp("analyze", *arguments, code=1).err


@pytest.mark.parametrize("name", ["states.npz", "manifest.json", "analyses/tradeoff.json"])
def test_a_damaged_file_is_named(ratexp, run, name):
    (run / name).write_bytes((run / name).read_bytes()[:200])
    before = contents(run)
    assert f"{name} is damaged" in ratexp("analyze", "run=run", "analysis=echo", UNTRACKED, code=1).err
    assert contents(run) == before


def test_damaged_results_are_made_again(ratexp, run):
    before = contents(run)
    for name in ("layers", "tradeoff"):
        (run / "analyses" / f"{name}.json").write_text("{")
    ratexp("analyze", "run=run", "analysis=tradeoff", UNTRACKED)
    assert contents(run) == before


def test_a_full_disk_spoils_no_earlier_result(ratexp, run, monkeypatch):
    before, write = contents(run), Path.write_bytes

    def fill_up(path, content):
        write(path, content[:4] if path.suffix == ".pdf" else content)
        if path.suffix == ".pdf":
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    assert "disk is full" in ratexp("analyze", "run=run", "analysis=mu_fit", UNTRACKED, code=1).err
    assert contents(run) == before


def edit_manifest(run, change):
    manifest = json.loads((run / "manifest.json").read_text())
    change(manifest)
    (run / "manifest.json").write_text(json.dumps(manifest))


def test_a_folder_cannot_name_code_to_run(run):
    edit_manifest(
        run, lambda manifest: manifest["config"].update(model={"_target_": "os.mkdir", "path": "ran"})
    )
    with pytest.raises(RatexpError, match="no built-in or plugin offers"):
        _ = load_run(run).model
    assert not Path("ran").exists()


def test_a_newer_format_asks_for_an_upgrade(run):
    edit_manifest(run, lambda manifest: manifest.update(format_version=99))
    with pytest.raises(RatexpError, match="Upgrade ratexp"):
        load_run(run)


def test_training_again_restores_deleted_outputs(ratexp, run):
    before = contents(run).keys()
    shutil.rmtree(run / "figures")
    (run / "report.html").unlink()
    ratexp("train", "experiment=quick", "analysis=tradeoff", UNTRACKED, "hydra.run.dir=run")
    assert contents(run).keys() == before
