"""Whole projects as released versions stored them, made by make_project.py. Never regenerate one."""

import io
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

from ratexp import RuleExplainer, load_run
from ratexp.contracts import encode_layers
from ratexp.framework.cli import main

UNTRACKED = "tracking.enabled=false"


def finished_runs(project):
    return [*(project.keys() - {"sweep", "half_trained"}), "sweep/0", "sweep/1"]


def results(folder):
    return {file: file.read_bytes() for kind in ("*.csv", "*.npz") for file in Path(folder).rglob(kind)}


def test_every_run_opens_whole(project):
    for name in finished_runs(project):
        run = load_run(name)
        assert run.tables.keys() == {file.stem for file in Path(name).glob("*.csv")}
        assert run.tables["pairs"]["mu"].tolist() == pytest.approx(
            pd.read_csv(f"{name}/pairs.csv")["mu"].tolist(), nan_ok=True
        )
        for kept, encoded in zip(run.layers, encode_layers(run.model, run.dataset), strict=True):
            assert (kept.patterns(kept.test) == encoded.patterns(encoded.test)).all()


def test_stored_rules_apply_as_they_did(project):
    if not Path("new.csv").exists():  # the first project's reasons are for rows in which pandas made NA a gap
        pd.read_csv("loans.csv", dtype=str).drop(columns="decision").to_csv("new.csv", index=False)
    asked = {f"{name}_reasons.csv": (name, "new.csv") for name in ("rules", "searched", "own_rules")}
    asked |= {f"{name}_real_reasons.csv": (name, "loans.csv") for name, _ in asked.values()}
    stored = [file for file in asked if Path(file).exists()]
    assert len(stored) in (2, 6)
    for file in stored:
        assert main(["explain", *asked[file], "-o", f"now_{file}"]) == 0
        before = pd.read_csv(file)
        pd.testing.assert_frame_equal(pd.read_csv(f"now_{file}")[before.columns], before)


@pytest.mark.parametrize("project", ["format_2.tar.xz", "format_3.tar.xz"], indirect=True)
@pytest.mark.parametrize("name", ["explainer.json", "exported_model"])
def test_saved_explainers_give_the_reasons_that_they_gave(project, name):
    rows = pd.read_csv("loans.csv", keep_default_na=False, na_values=[""])
    explainer = RuleExplainer.load(name)
    for kind, decisions in (("implied", None), ("reasons", rows["decision"])):
        before = pd.read_csv(f"{Path(name).stem}_{kind}.csv")
        now = pd.read_csv(io.StringIO(explainer.explain(rows, decisions).to_csv(index=False)))
        pd.testing.assert_frame_equal(now[before.columns], before)


@pytest.mark.slow
@pytest.mark.parametrize("project", ["format_2.tar.xz", "format_3.tar.xz"], indirect=True)
def test_the_exported_model_still_loads_in_mlflow(project, request):
    import mlflow.pyfunc

    rows = pd.read_csv("loans.csv", keep_default_na=False, na_values=[""])
    model = mlflow.pyfunc.load_model("exported_model")
    answers = model.predict(rows)
    if request.node.callspec.params["project"] != "format_3.tar.xz":  # whose own code refuses these rows
        assert model.predict(rows.rename(columns={"decision": "Decision"})).equals(answers)
        assert model.predict(rows.drop(columns="decision"))["code"].notna().all()
    with pytest.raises(mlflow.MlflowException, match='no column "decision"'):
        model.predict(rows.rename(columns={"decision": "outcome"}))
    assert (
        answers["code"].fillna("").tolist()
        == pd.read_csv("exported_model_reasons.csv")["code"].fillna("").tolist()
    )


@pytest.mark.slow
def test_the_half_trained_run_ends_as_the_unbroken_one_did(project):
    assert main([*project["half_trained"], UNTRACKED]) == 0
    resumed, unbroken = load_run("half_trained"), load_run("searched")
    for table in ("layers", "training"):
        before = unbroken.tables[table]
        pd.testing.assert_frame_equal(resumed.tables[table][before.columns], before, rtol=1e-4)


@pytest.mark.slow
def test_the_same_commands_find_their_work_finished(project, capfd):
    runs = finished_runs(project)
    before = {name: results(name) for name in runs}
    for name in project.keys() - {"half_trained"}:
        assert main([*project[name], UNTRACKED]) == 0
    printed = capfd.readouterr()
    counts = re.findall(r"(\d+ jobs? )?had already finished", printed.out)
    assert sum(int(count.split()[0]) if count else 1 for count in counts) == len(runs)
    assert "cannot be checked" not in printed.err
    assert {name: results(name) for name in runs} == before


@pytest.mark.slow
@pytest.mark.parametrize("project", ["format_1.tar.xz", "format_2.tar.xz"], indirect=True)
def test_a_table_that_cannot_be_checked_is_said_to_be_so(project, capfd):
    pd.read_csv("loans.csv")[:700].to_csv("loans.csv", index=False)
    before = results("rules")
    for name in ("rules", "half_trained"):
        assert main([*project[name], UNTRACKED]) == 0
        assert "cannot be checked against its source" in capfd.readouterr().err
    assert results("rules") == before
    assert len(load_run("half_trained").dataset.train) == 560
    assert any(Path("half_trained/checkpoints.earlier").iterdir())


@pytest.mark.slow
def test_an_older_sweep_is_completed_repeated_and_grown(project, capfd):
    before = pd.read_csv("sweep/summary.csv")
    assert main(["rerun", "sweep", UNTRACKED, "hydra.sweep.dir=again"]) == 0
    shutil.rmtree("sweep/1")
    assert main([*project["sweep"], UNTRACKED]) == 0
    for folder in ("sweep", "again"):
        now = pd.read_csv(f"{folder}/summary.csv")
        pd.testing.assert_frame_equal(now[["resolution", "mu"]], before[["resolution", "mu"]])

    capfd.readouterr()
    assert main([word.replace("seed=0,1", "seed=0,1,2") for word in project["sweep"]] + [UNTRACKED]) == 0
    assert "2 jobs had already finished" in capfd.readouterr().out
    assert set(pd.read_csv("sweep/means.csv")["jobs"]) == {3}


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
    assert len(before) == len(project) + 2 + Path("probed").exists() and after.keys() == before.keys()
    children = [run for run in after.values() if run.data.tags.get("mlflow.parentRunId") == parent]
    assert len(children) == 2
    for child in children:
        artifacts = {artifact.path for artifact in client.list_artifacts(child.info.run_id)}
        assert {"weights", "pairs.csv", "relevance.csv"} <= artifacts
        assert "relevance_bound" in child.data.metrics


@pytest.mark.parametrize("project", ["format_3.tar.xz"], indirect=True)
def test_a_probe_opens_and_takes_an_analysis(project):
    assert main(["analyze", "run=probed", "analysis=[probe,relevance]", UNTRACKED]) == 0
    run = load_run("probed")
    assert run.tables["probed"]["submodule"].tolist() == ["0", "1"] and "pairs" in run.tables
