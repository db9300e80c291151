import os
import shlex
import signal
import sys
from functools import partialmethod
from pathlib import Path

import pytest

from ratexp.framework.jobs.job import mark_ended
from ratexp.framework.store import RunFolder


def statuses(tracked):
    return sorted(run.info.status for run in tracked()[1].values())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_in_training_kills_the_run_and_prints_how_to_continue(
    ratexp, spawn, wait_until, tracked, monkeypatch, number
):
    command = ("train", "model.widths=[32,16]", "model.epochs=4", "data.samples=5000", "analysis=[]")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    process = spawn(*command, module="pause_in_training")
    wait_until(Path("paused").exists)
    process.send_signal(number)
    assert process.wait() == 128 + number
    assert "Traceback" not in process.output()
    assert statuses(tracked) == ["KILLED"]
    (page,) = Path("outputs").glob("*/report.html")
    assert "This run was stopped" in page.read_text()

    ratexp(*shlex.split(process.output().strip().splitlines()[-1])[1:])
    assert statuses(tracked) == ["FINISHED"]
    assert "This run was stopped" not in page.read_text()
    ratexp(*command, "tracking.enabled=false", "hydra.run.dir=unbroken")
    (folder,) = Path("outputs").iterdir()
    for table in ("layers.csv", "pairs.csv", "training.csv"):
        assert (folder / table).read_bytes() == Path("unbroken", table).read_bytes()


@pytest.mark.parametrize(
    ("table", "curve_seconds", "status"),
    [("tags", "inf", "KILLED"), ("metrics", "0", "KILLED"), ("metrics", "inf", "FINISHED")],
    ids=["at the start", "in training", "in the last upload"],
)
def test_a_signal_inside_a_write_leaves_the_store_unlocked(
    spawn, tracked, monkeypatch, table, curve_seconds, status
):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    process = spawn(
        f"INSERT INTO {table}", curve_seconds, "train", "experiment=quick", module="signal_in_write"
    )
    assert process.wait() == 128 + signal.SIGTERM
    assert "Continue with" in process.output() and "Traceback" not in process.output()
    assert statuses(tracked) == [status]


@pytest.mark.parametrize(
    ("launcher", "number", "whole_group"),
    [("basic", signal.SIGKILL, False), ("joblib", signal.SIGKILL, False), ("joblib", signal.SIGINT, True)],
)
def test_a_stopped_sweep_continues_and_leaves_nothing_running(
    ratexp, spawn, wait_until, tracked, launcher, number, whole_group
):
    command = ("train", "-m", "experiment=quick", "model.wait_for=null,go", "hydra.sweep.dir=sweep")
    process = spawn(*command, f"hydra/launcher={launcher}")
    wait_until(Path("training").exists)
    (os.killpg if whole_group else os.kill)(process.pid, number)
    assert process.wait() != 0
    for page in ("sweep/report.html", "sweep/1/report.html"):
        assert ("had not finished" if number == signal.SIGKILL else "was stopped") in Path(page).read_text()
    if number != signal.SIGKILL:
        assert "RUNNING" not in statuses(tracked)
        assert "Continue with" in process.output() and "Traceback" not in process.output()

    Path("go").touch()
    ratexp(*command)
    client, runs = tracked()
    assert statuses(tracked) == ["FINISHED"] * 3
    losses = client.get_metric_history(runs["model.wait_for=go"].info.run_id, "train/loss/layer_01")
    assert sorted(point.step for point in losses) == [1, 2]


def test_a_job_that_dies_while_it_records_its_end_is_left_for_the_sweep_to_settle(ratexp, monkeypatch):
    ratexp("train", "experiment=quick", "tracking.enabled=false", "hydra.run.dir=run")
    folder = RunFolder(Path("run"))
    folder.mark("running")
    monkeypatch.setattr("ratexp.framework.jobs.job.write_run_page", lambda *_: sys.exit())
    with pytest.raises(SystemExit):
        mark_ended(folder, "killed", "interrupted")
    assert folder.manifest.status == "running"


def test_two_processes_cannot_work_in_one_folder(ratexp, spawn, wait_until, monkeypatch):
    monkeypatch.setattr(RunFolder, "locked", partialmethod(RunFolder.locked, patience=0))
    command = (
        "train",
        "experiment=quick",
        "model.wait_for=go",
        "tracking.enabled=false",
        "hydra.run.dir=run",
    )
    first = spawn(*command)
    wait_until(Path("training").exists)
    assert "Another process" in ratexp(*command, code=1).err
    Path("go").touch()
    assert first.wait() == 0
