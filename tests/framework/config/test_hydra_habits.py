"""What users expect of any Hydra program, and of one that Slurm may preempt."""

import signal
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import yaml

from ratexp import load_run

pytestmark = pytest.mark.slow

QUICK = ("train", "experiment=quick", "tracking.enabled=false")
FROM_FILE = ("train", "data=from_file", "model=quick", "analysis=[]", "tracking.enabled=false")


@pytest.mark.parametrize("override", ["data.path=${hydra:runtime.cwd}/rows.npy", "hydra.job.chdir=true"])
def test_a_path_is_found_as_in_any_hydra_program(ratexp, override):
    np.save("rows.npy", np.eye(12))
    ratexp(*FROM_FILE, override, "hydra.run.dir=run")
    assert load_run("run").dataset.width == 12


def test_a_job_s_number_can_be_its_seed(ratexp):
    command = (*QUICK, "-m", "seed=${hydra:job.num}", "model.widths=[4],[5]", "hydra.sweep.dir=sweep")
    ratexp(*command)
    assert [load_run(f"sweep/{job}").seed for job in (0, 1)] == [0, 1]
    assert "2 jobs had already finished" in ratexp(*command).out


def test_a_swept_file_cannot_choose_the_launcher(ratexp):
    Path("conf/experiment").mkdir(parents=True)
    for name in "ab":
        text = "# @package _global_\ndefaults:\n  - override /hydra/launcher: joblib\n"
        Path(f"conf/experiment/{name}.yaml").write_text(text)
    error = ratexp("train", "-m", "experiment=a,b", "--config-dir", "conf", code=1).err
    assert "a swept file cannot choose the launcher" in error


def test_slurm_jobs_are_requeued_after_a_time_out_unless_the_user_says_otherwise(ratexp, monkeypatch):
    from hydra_plugins.hydra_submitit_launcher.submitit_launcher import SlurmLauncher

    monkeypatch.setattr(SlurmLauncher, "launch", lambda *_, **__: [])
    for folder, typed in (("default", []), ("typed", ["hydra.launcher.max_num_timeout=0"])):
        ratexp(*QUICK, "-m", "hydra/launcher=submitit_slurm", *typed, f"hydra.sweep.dir={folder}", code=1)
        launcher = yaml.safe_load(Path(folder, "multirun.yaml").read_text())["hydra"]["launcher"]
        assert launcher["max_num_timeout"] == (0 if typed else 20)


def test_a_preempted_job_continues_from_its_last_epoch(ratexp, spawn, wait_until, tracked):
    job = ("train", "experiment=quick", "model.wait_for=go")
    sweep = spawn(*job, "-m", "hydra/launcher=submitit_local", "hydra.sweep.dir=sweep")
    wait_until(Path("training").exists)
    (task,) = (
        child
        for child in psutil.Process(sweep.pid).children(recursive=True)
        if "submitit.core._submit" in child.cmdline()
    )
    Path("training").unlink()
    task.send_signal(signal.SIGTERM)  # Slurm sends both, and submitit means to ignore this one
    task.send_signal(signal.SIGUSR2)
    wait_until(lambda: Path("training").exists() or sweep.poll() is not None)
    assert Path("sweep/0/checkpoints/starts").read_text() == "xx"
    Path("go").touch()
    assert sweep.wait() == 0, sweep.output()
    assert [run.info.status for run in tracked()[1].values()] == ["FINISHED"] * 2

    ratexp(*job, "tracking.enabled=false", "hydra.run.dir=unbroken")
    assert pd.read_csv("sweep/jobs.csv")["outcome"].tolist() == ["finished"]
    for table in ("layers.csv", "pairs.csv"):
        assert Path("sweep/0", table).read_bytes() == Path("unbroken", table).read_bytes()
