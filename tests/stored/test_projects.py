"""Whole projects as released versions stored them, made by make_project.py. Never regenerate one."""

import json
from pathlib import Path

import pandas as pd
import pytest

from ratexp import load_run
from ratexp.cli import main
from ratexp.contracts import encode_layers

RUNS = ("rules", "searched", "analysed", "sweep/0", "sweep/1")
UNTRACKED = "tracking.enabled=false"


def results(folder):
    return {file: file.read_bytes() for kind in ("*.csv", "*.npz") for file in Path(folder).rglob(kind)}


def test_every_run_opens_whole(project):
    for name in RUNS:
        run = load_run(name)
        assert run.dataset.digest() == json.loads(Path(name, "manifest.json").read_text())["data_hash"]
        assert run.tables.keys() == {file.stem for file in Path(name).glob("*.csv")}
        assert run.tables["pairs"]["mu"].tolist() == pytest.approx(
            pd.read_csv(f"{name}/pairs.csv")["mu"].tolist(), nan_ok=True
        )
        for kept, encoded in zip(run.layers, encode_layers(run.model, run.dataset), strict=True):
            assert (kept.patterns(kept.test) == encoded.patterns(encoded.test)).all()


@pytest.mark.parametrize("name", ["rules", "searched"])
def test_stored_rules_apply_as_they_did(project, name):
    pd.read_csv("loans.csv", dtype=str).drop(columns="decision").to_csv("new.csv", index=False)
    assert main(["explain", name, "new.csv", "-o", "now.csv"]) == 0
    before = pd.read_csv(f"{name}_reasons.csv")
    pd.testing.assert_frame_equal(pd.read_csv("now.csv")[before.columns], before)


@pytest.mark.slow
def test_the_half_trained_run_ends_as_the_unbroken_one_did(project):
    assert main([*project["half_trained"], UNTRACKED]) == 0
    resumed, unbroken = load_run("half_trained"), load_run("searched")
    for table in ("layers", "training"):
        before = unbroken.tables[table]
        pd.testing.assert_frame_equal(resumed.tables[table][before.columns], before, rtol=1e-4)


@pytest.mark.slow
def test_the_same_commands_find_their_work_finished(project, capfd):
    before = {name: results(name) for name in RUNS}
    for name in ("rules", "searched", "analysed", "sweep"):
        assert main([*project[name], UNTRACKED]) == 0
    assert capfd.readouterr().out.count("had already finished") == len(RUNS)
    assert {name: results(name) for name in RUNS} == before


@pytest.mark.slow
def test_the_mlflow_store_keeps_its_runs_and_takes_more(project):
    from mlflow import MlflowClient
    from mlflow.store.db.utils import _upgrade_db  # what `mlflow db upgrade` runs, for a newer MLflow
    from sqlalchemy import create_engine

    uri = f"sqlite:///{Path('mlflow.db').resolve()}"
    _upgrade_db(create_engine(uri))
    client = MlflowClient(uri)
    before = {run.info.run_id: run.info.run_name for run in client.search_runs(["1"])}
    (parent,) = (run_id for run_id, name in before.items() if name == "sweep seed=0,1")

    assert main(["analyze", "run=sweep", "analysis=relevance"]) == 0
    after = {run.info.run_id: run for run in client.search_runs(["1"])}
    assert len(before) == 7 and after.keys() == before.keys()
    children = [run for run in after.values() if run.data.tags.get("mlflow.parentRunId") == parent]
    assert len(children) == 2
    for child in children:
        artifacts = {artifact.path for artifact in client.list_artifacts(child.info.run_id)}
        assert {"weights", "pairs.csv", "relevance.csv"} <= artifacts
        assert "relevance_bound" in child.data.metrics
