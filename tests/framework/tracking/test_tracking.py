import os
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from ratexp import load_run
from ratexp.framework.tracking.address import MlflowStore
from ratexp.framework.tracking.connection import connect

pytestmark = pytest.mark.slow


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no ? in a file's name")
def test_many_processes_open_an_empty_store_at_once():
    code = (
        "from ratexp.framework.tracking.connection import *; print(connect(MlflowStore.at('odd?name.db'))[1])"
    )
    processes = [subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) for _ in range(4)]
    assert {process.communicate()[0].strip() for process in processes} == {b"1"}
    assert Path("odd?name.db").exists()


def test_submitit_logs_to_a_server_and_a_run_outlives_that_server(
    ratexp, spawn, start_server, look_into, wait_until
):
    server = start_server()
    uri = f"tracking.uri={server.url}"
    sweep = spawn("train", "-m", "experiment=quick", "seed=0,1", "hydra/launcher=submitit_local", uri)
    assert sweep.wait() == 0, sweep.output()
    _, runs = look_into(server.url)
    assert [run.info.status for run in runs.values()] == ["FINISHED"] * 3
    assert runs["seed=1"].data.tags["mlflow.parentRunId"] == runs["sweep seed=0,1"].info.run_id

    training = spawn("train", "experiment=quick", "model.wait_for=go", "hydra.run.dir=run", uri)
    wait_until(Path("training").exists)
    os.killpg(server.pid, signal.SIGKILL)
    wait_until(lambda: not server.answers())
    Path("go").touch()
    assert training.wait() == 0, training.output()
    assert len(load_run("run").tables["layers"]) == 3
    upload = shlex.split(training.output().strip().splitlines()[-1])[1:]
    assert "does not answer" in ratexp(*upload, code=1).err

    start_server()
    ratexp(*upload)
    ratexp(*upload)
    client, runs = look_into(server.url)
    late = runs["quick on synthetic, seed 0"]
    assert late.info.status == "FINISHED"
    assert len(client.get_metric_history(late.info.run_id, "resolution")) == 3
    assert "report.html" in {artifact.path for artifact in client.list_artifacts(late.info.run_id)}
    assert not Path("mlflow.db").exists()


def test_a_password_is_written_nowhere(ratexp, free_port):
    uri = f"tracking.uri=http://me:hunter2@127.0.0.1:{free_port}"
    result = ratexp("train", "-m", "experiment=quick", uri, "hydra.sweep.dir=run")
    assert "ratexp upload run" in result.err and "hunter2" not in result.out + result.err
    assert not [
        file for file in Path("run").rglob("*.*") if file.is_file() and b"hunter2" in file.read_bytes()
    ]


def test_a_deleted_experiment_is_explained(ratexp):
    client, experiment = connect(MlflowStore.at(None))
    client.delete_experiment(experiment)
    assert "was deleted" in ratexp("train", "experiment=quick", "hydra.run.dir=run").err
    ratexp("upload", "run", "--experiment", "another")


@pytest.mark.real_figures
def test_the_ui_shows_a_sweep_its_children_and_its_report(browser, ratexp, spawn, wait_until, free_port):
    from playwright.sync_api import expect

    ratexp("train", "-m", "experiment=quick", "seed=0,1", "hydra.sweep.dir=my/study")
    ui = spawn("ui", "--port", free_port)
    wait_until(lambda: "Ctrl-C" in ui.output() or ui.poll() is not None)
    (link,) = [word for word in ui.output().split() if word.startswith("http://127.0.0.1")]

    with browser.new_context(viewport={"width": 1500, "height": 900}) as context:
        page = context.new_page()
        page.context.route(
            lambda url: url.startswith("http") and "//127.0.0.1:" not in url, lambda route: route.abort()
        )
        page.set_default_timeout(120_000)
        page.goto(link)
        parent = page.get_by_role("link", name="sweep seed=0,1")
        expect(parent).to_be_visible()
        page.get_by_role("gridcell").filter(has=parent).get_by_role("button").click()
        for child in ("seed=0", "seed=1"):
            expect(page.get_by_role("link", name=child, exact=True)).to_be_visible()
        command = "train -m experiment=quick seed=0,1 hydra.sweep.dir=my/study"
        expect(page.get_by_role("gridcell").filter(has_text=command).first).to_be_visible()
        parent.click()
        expect(page.get_by_role("tab", name="Overview")).to_be_visible()
        expect(page.get_by_text(command).first).to_be_visible()
        with page.expect_popup() as opened:
            page.get_by_role("link", name="Compare the jobs").click()
        expect(opened.value.get_by_test_id("experiment-view-compare-runs-card").first).to_contain_text(
            "by_layer/mu"
        )
        expect(opened.value.get_by_role("link", name="seed=1", exact=True)).to_be_visible()
        opened.value.close()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("report.html", exact=True).first.click()
        report = page.frame_locator("iframe")
        expect(report.locator("#answer").get_by_text("2 of 2 jobs finished")).to_be_visible()
        widths = report.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)")
        assert widths and all(widths)

    ui.send_signal(signal.SIGINT)
    assert ui.wait() == 0


def test_a_moved_project_keeps_its_artifacts_and_a_copied_run_leaves_the_original_alone(
    ratexp, spawn, tracked, workspace
):
    ratexp("train", "experiment=quick", "hydra.run.dir=run")
    os.chdir(workspace.rename(workspace.with_name("moved")))
    assert spawn("upload", "run").wait() == 0  # this process's MLflow remembers the old place
    client, runs = tracked()
    (original,) = runs.values()
    assert not workspace.exists() and "/moved/" in original.info.artifact_uri

    shutil.copytree("run", "copy")
    ratexp("analyze", "run=copy", "analysis=echo")
    assert "hello" not in client.get_run(original.info.run_id).data.metrics
    assert len(client.search_runs([original.info.experiment_id])) == 2


def test_a_database_that_refuses_writes_is_named_without_a_traceback(spawn, store):
    connect(MlflowStore.at(None))
    with closing(sqlite3.connect("mlflow.db")) as database:
        database.execute("create trigger refuse before insert on metrics begin select * from gone; end")
    process = spawn("train", "experiment=quick")
    assert process.wait() == 0
    assert "no such table" in process.output() and "ratexp upload" in process.output()
    assert "Traceback" not in process.output()
