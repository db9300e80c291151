"""MLflow is the user's too, and none of its faults holds training up."""

import shutil
import socket
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock

from ratexp import load_run
from ratexp.framework.tracking import connection, mirror
from ratexp.framework.tracking.address import MlflowStore
from ratexp.framework.tracking.description import describe_run, description_tags
from ratexp.framework.tracking.time_limits import NoAnswer
from ratexp.framework.tracking.ui import runs_link

TRAIN = ("train", "experiment=quick", "hydra.run.dir=run")
NOTE = "mlflow.note.content"


def chart(client, run, key):
    return sorted((point.step, point.value) for point in client.get_metric_history(run.info.run_id, key))


@pytest.mark.parametrize("behind_a_server", [False, True])
def test_analysing_again_keeps_the_user_s_additions_and_only_current_values(
    ratexp, tracked, request, behind_a_server
):
    uri = request.getfixturevalue("start_server")().url if behind_a_server else "mlflow.db"
    ratexp(*TRAIN, "analysis=[tradeoff,echo]", f"tracking.uri={uri}")
    client, runs = tracked(uri)
    (run,) = runs.values()
    client.set_tag(run.info.run_id, NOTE, run.data.tags[NOTE] + "\n\n- my note")
    client.set_tag(run.info.run_id, "mine", "kept")
    client.log_metric(run.info.run_id, "my score", 0.5)
    client.log_text(run.info.run_id, "kept", "mine.txt")
    before = chart(client, run, "above_curve")

    options = ("analysis.tradeoff.min_count=25", "analysis.echo.text=other")
    ratexp("analyze", f"run={run.info.run_id}", "analysis=[tradeoff,echo]", *options, f"tracking.uri={uri}")
    (now,) = tracked(uri)[1].values()
    current = load_run("run").tables["tradeoff"].dropna(subset="above_curve")
    assert chart(client, now, "above_curve") == list(
        zip(current["deep"], current["above_curve"], strict=True)
    )
    assert before and before != chart(client, now, "above_curve")
    assert "hello" not in now.data.metrics and now.data.metrics["my score"] == 0.5
    assert "- my note" in now.data.tags[NOTE] and "- other" in now.data.tags[NOTE]
    assert "- hello" not in now.data.tags[NOTE] and now.data.tags["mine"] == "kept"
    assert "mine.txt" in {artifact.path for artifact in client.list_artifacts(now.info.run_id)}
    assert (now.info.status, now.info.run_id == run.info.run_id) == ("FINISHED", not behind_a_server)


@pytest.mark.parametrize("kept_a_copy", [True, False])
def test_a_note_survives_wherever_it_was_typed(kept_a_copy):
    first_release = "**run**\n\n- old finding\n\nThe figures are in report.html, under Artifacts."
    old = describe_run("run", ["An answer."], ["old finding"]) if kept_a_copy else first_release
    new = describe_run("run", ["An answer."], ["new finding"])
    tags = description_tags(old, {}) if kept_a_copy else {}
    typed_inside = old.replace("- old", "Mine.\n- old")
    for edited in (f"Mine.\n{old}", f"{old} Mine.", typed_inside, "Mine."):
        note = description_tags(new, tags | {NOTE: edited})[NOTE]
        assert note.count("Mine.") == 1 and note.endswith(new)
        # With no copy to compare it with, a text that was edited inside is all the user's.
        assert ("old finding" in note) == (edited == typed_inside and not kept_a_copy)


def test_an_experiment_made_in_the_ui_gets_its_artifacts(ratexp, tracked):
    client, _ = tracked()
    experiment = client.create_experiment("by hand", "mlflow-artifacts:/7")
    assert "warning" not in ratexp(*TRAIN, "tracking.experiment=by hand").err
    (run,) = client.search_runs([experiment])
    assert run.info.status == "FINISHED"
    assert Path("mlartifacts/7", run.info.run_id, "artifacts/report.html").exists()
    shutil.rmtree("run")
    ratexp("analyze", f"run={run.info.run_id}", "analysis=echo")


def test_artifacts_that_cannot_be_written_leave_a_true_status(ratexp, tracked):
    client, _ = tracked()
    Path("a file").touch()
    experiment = client.create_experiment("blocked", Path("a file").resolve().as_uri())
    assert "not up to date" in ratexp(*TRAIN, "tracking.experiment=blocked").err
    assert client.search_runs([experiment])[0].info.status == "FINISHED"


def test_a_held_lock_gets_a_warning_after_training(ratexp, tracked, monkeypatch):
    monkeypatch.setattr(connection, "_SECONDS_FOR_THE_LOCK", 0)
    with FileLock("mlflow.db.lock"):
        assert "holds mlflow.db.lock" in ratexp(*TRAIN).err
    ratexp("upload", "run")
    assert [run.info.status for run in tracked()[1].values()] == ["FINISHED"]


def test_a_store_that_another_program_is_writing_is_given_up_and_filled_later(ratexp, tracked, monkeypatch):
    tracked()
    with monkeypatch.context() as patch, closing(sqlite3.connect("mlflow.db")) as database:
        patch.setattr(mirror, "_SHORT_PATIENCE", 0.2)
        database.execute("begin immediate")
        assert "did not answer" in ratexp(*TRAIN).err
    ratexp("upload", "run")
    assert [run.info.status for run in tracked()[1].values()] == ["FINISHED"]


@pytest.mark.slow
def test_a_silent_server_is_given_up(ratexp, monkeypatch):
    for limit in ("PATIENCE", "_SHORT_PATIENCE"):
        monkeypatch.setattr(mirror, limit, 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        result = ratexp(*TRAIN, f"tracking.uri=http://127.0.0.1:{silent.getsockname()[1]}")
    assert "did not answer" in result.err and len(load_run("run").layers) == 3


def test_a_server_that_freezes_in_an_upload_is_waited_for_once(monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    Path("page.html").write_text("a page")
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        store = MlflowStore.at(f"http://127.0.0.1:{frozen.getsockname()[1]}")
        run = SimpleNamespace(
            info=SimpleNamespace(artifact_uri=f"{store}/api/2.0/mlflow-artifacts/artifacts/1")
        )
        with pytest.raises(NoAnswer, match="within 1 seconds"):
            connection.artifacts_of(store, run).log_artifact("page.html")
        frozen.setblocking(False)
        tries = []
        with suppress(BlockingIOError):
            while True:
                with frozen.accept()[0] as asked:
                    tries.append(asked.recv(3))
    assert tries.count(b"PUT") == 1


@pytest.mark.slow
@pytest.mark.parametrize("address", ["me:hunter2@127.0.0.1:{}/runs", "me@127.0.0.1:{}/runs?password=hunter2"])
def test_an_unreachable_database_is_not_tried_again_and_again(ratexp, free_port, monkeypatch, address):
    monkeypatch.setattr("mlflow.store.db.utils.create_sqlalchemy_engine_with_retry", pytest.fail)
    error = ratexp(*TRAIN, f"tracking.uri=postgresql+psycopg2://{address.format(free_port)}").err
    assert "refused" in error and "hunter2" not in error
    assert not any(b"hunter2" in file.read_bytes() for file in Path("run").rglob("*.*") if file.is_file())


def test_a_deleted_experiment_stops_neither_the_ui_nor_an_analysis(ratexp, tracked):
    ratexp(*TRAIN)
    client, runs = tracked()
    (run,) = runs.values()
    client.delete_experiment(run.info.experiment_id)
    assert "/#/experiments?" in runs_link("http://127.0.0.1:1", MlflowStore.at(None))
    ratexp("analyze", f"run={run.info.run_id}", "analysis=echo")
    assert "echo" in load_run("run").tables


@pytest.mark.slow
def test_another_version_s_store_gets_the_upgrade_command(ratexp, store):
    with closing(sqlite3.connect(store)) as database, database:
        database.execute("update alembic_version set version_num = '4465047574b1'")
    assert "mlflow db upgrade " in ratexp(*TRAIN).err
    for command in (("upload", "run"), ("ui",)):
        assert "mlflow db upgrade " in ratexp(*command, code=1).err


def test_a_drive_letter_is_no_scheme():
    assert MlflowStore.at(r"C:\runs\mlflow.db").file.name.endswith("mlflow.db")
