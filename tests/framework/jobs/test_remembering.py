"""A folder knows its data and its results, notices when either changes, and repairs only what is broken."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ratexp import RatexpError, load_run
from ratexp.data.table.example import loans
from ratexp.framework.config.identity import changes
from ratexp.framework.store import migrations

pytestmark = pytest.mark.slow

UNTRACKED = "tracking.enabled=false"
TABLE = ("train", "data=table", "data.path=t.csv", "data.label=decision", "model=tree", "model.leaves=[4]")
TRAIN = (*TABLE, "analysis=adequacy", UNTRACKED, "hydra.run.dir=run")
FRAME = loans(600)


def contents():
    return {file: file.read_bytes() for file in Path("run").rglob("*") if file.is_file()}


@pytest.fixture
def run(ratexp):
    FRAME.to_csv("t.csv", index=False)
    ratexp(*TRAIN)


def test_changed_names_labels_and_units_are_changed_data(ratexp, run):
    before = contents()
    for changed in (
        FRAME.assign(decision=FRAME["decision"] + "d"),
        FRAME.assign(income=FRAME["income"] * 1000),
        FRAME.rename(columns={"income": "debt"}),
    ):
        changed.to_csv("t.csv", index=False)
        assert "have changed" in ratexp(*TRAIN, code=1).err
    Path("t.csv").write_text(FRAME.to_csv(index=False) + "a,1\n" + FRAME.to_csv(index=False, header=False))
    assert "line 602" in ratexp(*TRAIN, code=1).err
    Path("t.csv").unlink()
    assert "already finished" in ratexp(*TRAIN).out
    assert contents() == before


def test_the_jobs_of_a_sweep_agree_on_their_data(ratexp):
    np.save("rows.npy", np.eye(12))
    sweep = ("train", "-m", "data=from_file", "model=quick", "analysis=[]", "seed=0,1", "hydra.sweep.dir=s")
    ratexp(*sweep, UNTRACKED)
    shutil.rmtree("s/1")
    np.save("rows.npy", 1 - np.eye(12))
    assert "The data have changed since" in ratexp(*sweep, UNTRACKED, code=1).err
    assert not Path("s/1").exists()


def test_data_that_change_while_a_sweep_runs_fail_the_later_job(ratexp, monkeypatch):
    from ratexp.framework.jobs.train import train

    def change_and_train(job, folder):
        np.save("rows.npy", np.roll(np.eye(12), job.place.job, axis=0))
        return train(job, folder)

    np.save("rows.npy", np.eye(12))
    monkeypatch.setattr("ratexp.framework.jobs.worker.train", change_and_train)
    sweep = ("train", "-m", "data=from_file", "model=quick", "analysis=[]", "seed=0,1", "hydra.sweep.dir=s")
    error = ratexp(*sweep, "trainer.share=false", "hydra/launcher=basic", UNTRACKED, code=1).err
    assert "since an earlier job of this sweep" in error
    assert pd.read_csv("s/jobs.csv")["outcome"].tolist() == ["finished", "failed"]


@pytest.mark.real_figures
def test_a_missing_output_is_named_and_remade_and_nothing_else_changes(ratexp, run):
    ratexp("analyze", "run=run", "analysis=adequacy", "analysis.adequacy.rules_for=labels", UNTRACKED)
    before = contents()
    figure = next(Path("run/figures").glob("adequacy*.png"))
    figure.unlink()
    Path("run/report.html").unlink()
    Path("run/rules.csv").unlink()
    named = ratexp(*TRAIN).err
    assert all(name in named for name in (figure.name, "report.html", "rules.csv"))
    assert contents() == before

    record = Path("run/analyses/adequacy.json")
    record.write_text(re.sub(r'("guess_fidelity": 0\.)\d', r"\g<1>0", record.read_text()))
    with pytest.raises(RatexpError, match=r"adequacy\.json is damaged"):
        load_run("run")
    assert "adequacy.json is damaged" in ratexp(*TRAIN).err
    assert record.read_bytes() == before[record]


def test_edited_outputs_are_left_alone(ratexp, tracked):
    train = ("train", "experiment=quick", "analysis=relevance", "hydra.run.dir=run")
    ratexp(*train)
    page = Path("run/report.html")
    edited = [Path("run/relevance.csv"), *Path("run/figures").glob("relevance*"), page]
    for file in edited:
        file.write_text("mine")
    assert "warning" not in ratexp(*train).err + ratexp("upload", "run").err
    assert "report.html was edited" in ratexp("analyze", "run=run", "analysis=echo").err
    assert {file.read_text() for file in edited} == {"mine"}

    page.rename("my page.html")
    ratexp(*train)
    assert "hello" in page.read_text()


def test_where_a_download_comes_from_and_keys_added_since_are_no_change():
    before = {"data": {"_target_": "ratexp.data.mnist.mnist", "mirror": None, "timeout": 20}}
    now = {"data": before["data"] | {"mirror": "http://127.0.0.1:1", "timeout": 5, "threshold": 127}}
    assert not changes(before, now)
    assert changes(before, {"data": now["data"] | {"threshold": 5}}) == {"data.threshold": ("unset", "5")}


def test_training_again_uses_the_run_s_own_engine(ratexp):
    small = ("data.samples=500", "model.widths=[6]", "model.epochs=1", "analysis=[]", UNTRACKED)
    ratexp("train", *small, "trainer.engine=reference", "hydra.run.dir=run")
    run = load_run("run")
    assert np.array_equal(run.train_again(run.dataset).rbms[0].weights, run.model.rbms[0].weights)


def test_a_run_from_a_gpu_trains_its_controls_on_a_machine_with_no_card(ratexp, monkeypatch):
    small = ("data.samples=500", "model.widths=[6,3]", "model.epochs=1", "analysis=[]", UNTRACKED)
    ratexp("train", *small, "trainer.engine=batched", "hydra.run.dir=run")
    manifest = Path("run/manifest.json")
    manifest.write_text(manifest.read_text().replace('"accelerator": "cpu"', '"accelerator": "gpu"'))
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    ratexp(
        "analyze", "run=run", "analysis=controls", "analysis.controls.kinds=[unrelated_network]", UNTRACKED
    )
    assert "unrelated_network" in set(pd.read_csv("run/controls.csv")["control"])


def test_migrations_apply_in_turn_and_reading_writes_nothing(tmp_path, monkeypatch):
    stored = shutil.copytree(Path(__file__).parents[2] / "stored" / "format_1", tmp_path / "old")
    current = migrations.FORMAT_VERSION
    monkeypatch.setattr(migrations, "FORMAT_VERSION", current + 1)
    monkeypatch.setitem(migrations._MIGRATIONS, current, lambda old, _: old | {"name": str(old["outputs"])})
    assert load_run(stored).name == "{'report.html': [None]}"
    manifest = json.loads((stored / "manifest.json").read_text())
    assert manifest["format_version"] == 1

    (stored / "manifest.json").write_text(json.dumps(manifest | {"format_version": 0}))
    with pytest.raises(RatexpError, match="no release wrote"):
        load_run(stored)
    (stored / "manifest.json").write_text(json.dumps(manifest | {"status": "lost"}))
    with pytest.raises(RatexpError, match=r"manifest\.json is damaged"):
        load_run(stored)


def test_every_job_has_the_same_columns_however_short_its_training(ratexp):
    small = ("data.samples=300", "model.widths=[6,2]", "analysis=mu_fit", UNTRACKED)
    ratexp("train", "-m", *small, "model.epochs=1,2", "hydra.sweep.dir=sweep")
    summary = pd.read_csv("sweep/summary.csv")
    assert not {"epoch", "account", "first_rank"} & set(summary)
    assert (
        summary.filter(regex="^(?!mu|explained|headline|mean_)").groupby("job").count().nunique().eq(1).all()
    )
