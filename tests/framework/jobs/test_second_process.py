import os
import threading
from functools import partial
from io import BytesIO
from pathlib import Path

import matplotlib
import psutil
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread

from ratexp import Report
from ratexp.contracts.result import Result
from ratexp.framework.jobs.background import Backlog, second_process, submit
from ratexp.framework.store.results import renderers

pytestmark = pytest.mark.slow


def test_calls_go_to_the_second_process_and_come_back_if_they_must(monkeypatch):
    with second_process(threads=2):
        other = submit(os.getpid).value()
        assert other != os.getpid()
        assert submit(partial(print, "no answer")).value() is None
        assert submit(lambda: os.getpid()).value() == os.getpid()  # cannot be pickled
        with pytest.raises(ValueError, match="one"):
            submit(partial(int, "one")).value()

        backlog, taken, first_taken = Backlog(), [], threading.Event()
        backlog.add("first", [os.getpid], lambda pids: (taken.append(pids), first_taken.set()))
        assert first_taken.wait(240), "a step must not wait for the end"
        backlog.add("bad", [partial(int, "one")], taken.append)
        backlog.add("last", [partial(int, "1"), partial(int, "2")], taken.append)
        assert [(name, type(error)) for name, error in backlog.finish()] == [("bad", ValueError)]
        assert taken == [[other], [1, 2]]

        monkeypatch.setenv("SET_BY_A_JOB", "yes")
        assert submit(partial(os.getenv, "SET_BY_A_JOB")).value() == "yes"

        psutil.Process(other).kill()
        assert submit(os.getpid).value() == os.getpid()
        numbers = [1, 2]
        total = submit(partial(sum, numbers))
        numbers.append(4)
        assert total.value() == 3, "a call that comes back must see what the second process would have"
    assert not psutil.pid_exists(other)


@pytest.mark.real_figures
def test_a_plugin_s_matplotlib_settings_go_along():
    report = Report(figures={"plain": Figure((1, 1))})
    backlog, rendered, done = Backlog(), [], threading.Event()
    with second_process(threads=2):
        with matplotlib.rc_context({"savefig.facecolor": "red"}):
            calls = renderers(Result.of("own", report, {}), report.plots)
            backlog.add("own", calls, lambda files: (rendered.extend(files), done.set()))
        assert done.wait(240)
    picture = imread(BytesIO(rendered[1]["figures/plain.png"]))
    assert picture[0, 0].tolist() == [1, 0, 0, 1]


def test_one_thread_means_one_process():
    with second_process(threads=1):
        assert submit(os.getpid).value() == os.getpid()


@pytest.mark.real_figures
def test_two_processes_leave_the_files_and_metrics_of_one(ratexp, tracked):
    command = ("train", "experiment=quick", "analysis=relevance", "trainer.threads=2")
    ratexp(*command, "hydra.run.dir=two")
    ratexp(*command[:-1], "hydra.run.dir=one", "tracking.enabled=false")
    outputs = [
        file.relative_to("one") for file in Path("one/figures").iterdir() if "training" not in file.name
    ]
    assert {file.suffix for file in outputs} == {".png", ".pdf", ".csv"}
    for file in (*outputs, "layers.csv", "relevance.csv"):
        assert Path("one", file).read_bytes() == Path("two", file).read_bytes(), file
    client, runs = tracked()
    (run,) = runs.values()
    assert run.info.status == "FINISHED"
    assert len(client.get_metric_history(run.info.run_id, "resolution")) == 3
    assert len(client.list_artifacts(run.info.run_id, "figures")) == len(list(Path("two/figures").iterdir()))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_second_process_ends_with_a_killed_command(spawn, wait_until):
    command = spawn("train", "experiment=quick", "model.wait_for=go", "trainer.threads=2")
    wait_until(Path("training").exists)
    children = psutil.Process(command.pid).children()  # the pool also has processes that track its locks
    assert children
    printed = command.output()
    command.kill()
    for child in children:
        wait_until(partial(has_ended, child))
    assert command.output() == printed
    assert not list(Path().glob(".partial-*")), "half a store was left"
