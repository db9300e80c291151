import io
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.stats import entropy

from ratexp import load_run

QUICK = ("train", "experiment=quick", "tracking.enabled=false", "hydra.run.dir=run")


@pytest.mark.real_figures
def test_the_default_experiment_is_recorded_in_its_folder_and_in_mlflow(ratexp, tracked):
    result = ratexp("train", "hydra.run.dir=run")

    layers, pairs = pd.read_csv("run/layers.csv"), pd.read_csv("run/pairs.csv")
    run = load_run("run")
    for row, states in zip(layers.itertuples(), run.model.encode(run.dataset.train), strict=True):
        counts = list(Counter(map(bytes, states)).values())
        assert (row.width, row.states) == (states.shape[1], len(counts))
        assert row.resolution == pytest.approx(entropy(counts, base=2))
    assert (pairs["status"] == "ok").sum() >= 2
    assert (pairs["mu"].notna() == (pairs["status"] == "ok")).all()

    manifest = json.loads(Path("run/manifest.json").read_text())
    assert (manifest["format_version"], manifest["status"], manifest["seed"]) == (4, "finished", 0)
    assert manifest["data_hash"] == run.dataset.digest()
    assert yaml.safe_load(Path("run/config.yaml").read_text())["model"]["widths"] == layers["width"].tolist()
    for figure in Path("run/figures").glob("*.png"):
        assert figure.with_suffix(".pdf").exists() and figure.with_suffix(".csv").exists()
    page = Path("run/report.html").read_text()
    assert (
        page.count("<img")
        == page.count('src="data:image/png')
        == len(list(Path("run/figures").glob("*.png")))
    )
    assert result.out.strip().splitlines()[-1].endswith("ratexp analyze run=run analysis=controls")

    client, runs = tracked()
    (mirrored,) = runs.values()
    assert mirrored.info.status == "FINISHED"
    assert mirrored.data.params["model.epochs"] == "10"
    assert mirrored.data.tags["data_hash"] == manifest["data_hash"]
    mu = {metric.step: metric.value for metric in client.get_metric_history(mirrored.info.run_id, "mu")}
    assert mu == pytest.approx(pairs.dropna(subset="mu").set_index("deep")["mu"].to_dict())
    curve = client.get_metric_history(mirrored.info.run_id, "train/pseudo_likelihood/layer_01")
    assert sorted(metric.step for metric in curve) == list(range(1, 11))
    artifacts = {artifact.path for artifact in client.list_artifacts(mirrored.info.run_id)}
    assert {"report.html", "weights", "distributions.csv", "figures"} <= artifacts
    assert not {"data.npz", "states.npz"} & artifacts


@pytest.mark.slow
def test_a_seed_decides_the_tables_and_zero_is_a_seed(ratexp):
    def tables(seed, folder):
        small = ["model.widths=[16,8]", "model.epochs=2", "data.samples=2000", "analysis=mu_fit"]
        ratexp("train", *small, "tracking.enabled=false", f"seed={seed}", f"hydra.run.dir={folder}")
        return [Path(folder, name).read_bytes() for name in ("layers.csv", "pairs.csv", "training.csv")]

    assert tables(0, "a") == tables(0, "b") != tables(1, "c")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.widht=[3]", "Did you mean model.widths?"),
        ("+model.widht=[3]", "Did you mean model.widths?"),
        ("+sede=1", "Did you mean seed?"),
        ("modle=dbn", "Did you mean model?"),
        ("+trainer.thread=1", "Did you mean trainer.threads?"),
        ("+analysis.mu_fit.nonsense=1", "Unknown key analysis.mu_fit.nonsense"),
        ("analysis.adequacy.target=0.9", "not a selected analysis"),
        ("model.widths=[8,0]", "model.widths=[8, 0] is not allowed"),
        ("model.widths=8", "should be a list"),
        ("model.widths=[8,4", "brackets closed"),
        ("model.epochs=true", "should be a number"),
        ("seed=-1", "seed=-1 is not allowed"),
        ("seed=0,1", "Add -m"),
        ("objective.metric=fidelity", "not among this run's results"),
        ("seed", "key=value"),
        ("data=minst", "Choose from:"),
        ("data=table", "data.path"),
        ("data=from_file", "rows.npy: No such file"),
        ("hydra/launcher=joblib", "Add -m"),
        ("tracking.uri=file:///somewhere", "SQLite"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(ratexp, workspace, override, message):
    assert message in ratexp("train", override, "hydra.run.dir=run", code=1).err
    assert [path.name for path in workspace.iterdir()] == ["plugins"]


def test_a_used_folder_keeps_its_run(ratexp):
    ratexp(*QUICK)
    before = {file: file.read_bytes() for file in Path("run").rglob("*.*")}
    assert "already finished" in ratexp(*QUICK, "trainer.threads=1").out
    assert "seed was 0 and is now 1" in ratexp(*QUICK, "seed=1", code=1).err
    assert before == {file: file.read_bytes() for file in Path("run").rglob("*.*")}


def test_a_folder_of_other_files_is_refused(ratexp):
    Path("run").mkdir()
    Path("run/config.yaml").write_text("mine")
    assert "other files" in ratexp(*QUICK, code=1).err
    assert Path("run/config.yaml").read_text() == "mine"


def test_changed_data_are_not_passed_off_as_finished(ratexp):
    command = (
        "train",
        "data=from_file",
        "model=quick",
        "analysis=[]",
        "tracking.enabled=false",
        "hydra.run.dir=run",
    )
    np.save("rows.npy", np.eye(12))
    ratexp(*command)
    np.save("rows.npy", 1 - np.eye(12))
    assert "data have changed" in ratexp(*command, code=1).err


@pytest.mark.parametrize("how", ["raise", "exit"])
def test_a_failing_model_fails_its_run(ratexp, how):
    assert "run/error.log" in ratexp(*QUICK, f"model.fail={how}", code=1).err
    assert json.loads(Path("run/manifest.json").read_text())["status"] == "failed"
    assert "in fit" in Path("run/error.log").read_text()


def test_a_failing_analysis_costs_neither_the_training_nor_the_others(ratexp):
    error = ratexp(*QUICK, "analysis=[echo,mu_fit]", "analysis.echo.fail=true", code=1).err
    assert "The analysis echo failed" in error
    assert "verdict" in load_run("run").tables["pairs"]


@pytest.mark.parametrize("text", ["<script>alert(1)</script>", "=1+1", "$x^$", "a[0] (b)"])
def test_text_stays_text(ratexp, tracked, text):
    ratexp("train", "experiment=quick", "analysis=echo", f"analysis.echo.text='{text}'", "hydra.run.dir=run")
    assert "<script>" not in Path("run/report.html").read_text()
    assert not any(
        cell.startswith("=") for cell in Path("run/echo.csv").read_text().replace("\n", ",").split(",")
    )
    assert load_run("run").tables["echo"]["note"][0] == text
    (mirrored,) = tracked()[1].values()
    assert (mirrored.info.status, mirrored.data.params["analysis.echo.text"]) == ("FINISHED", text)
    assert not set("<[$") & set(mirrored.data.tags["mlflow.note.content"])
    assert 1.5 in mirrored.data.metrics.values() and "endless" not in mirrored.data.metrics


@pytest.mark.parametrize(
    "code",
    [
        "import ratexp; ratexp.rationalize([0.7, 0.3], max_entropy=0.5); ratexp.load_run",
        "from ratexp.framework.cli import main; assert main(['train', 'model.widths=[0]']) == 1",
    ],
)
@pytest.mark.slow
def test_theory_and_config_errors_load_neither_torch_nor_mlflow(code):
    check = "; import sys; assert not {'torch', 'mlflow'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code + check], check=False).returncode == 0


@pytest.mark.slow
def test_a_table_typed_as_it_is_reaches_reasons_with_its_identifiers(ratexp):
    rows = [f"c{n},{'ab'[n % 2]},{n % 3 == 0},{'yes' if n % 3 == 0 else 'no'}\n" for n in range(300)]
    Path("données.csv").write_text("client_id,région,flag,décision (x)\n" + "".join(rows), encoding="utf-8")
    table = (
        "data=table",
        "data.path=données.csv",
        "data.label=décision (x)",
        "data.ignore=[région, client_id]",
    )
    result = ratexp(
        "train", *table, "model=tree", "analysis=adequacy", "tracking.enabled=false", "hydra.run.dir=run"
    )
    assert "the rules of layer" in result.out and "± 0.0%" not in result.out
    Path("new.csv").write_text("client_id,flag\nx,0\ny,1\n")
    reasons = pd.read_csv(io.StringIO(ratexp("explain", "run", "new.csv").out))
    assert reasons[["client_id", "decision"]].to_numpy().tolist() == [["x", "no"], ["y", "yes"]]
