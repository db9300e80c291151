import filecmp
import shutil
import signal
from pathlib import Path

import pandas as pd
import pytest
import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from joblib import cpu_count

from ratexp import load_run
from ratexp.errors import Interrupted
from ratexp.framework import process
from ratexp.framework.config import launching
from ratexp.framework.config.composer import composing
from ratexp.framework.config.planning import plan_sweep
from ratexp.framework.jobs.train import train
from ratexp.framework.jobs.worker import Progress

pytestmark = pytest.mark.slow

SWEEP = ("train", "-m", "experiment=quick", "hydra.sweep.dir=sweep")
UNTRACKED = "tracking.enabled=false"


def test_a_sweep_is_one_parent_with_a_child_for_each_job(ratexp, tracked):
    command = (*SWEEP, "seed=0,1", "model.widths=[10,8],[10,8,6]")
    ratexp(*command)

    client, runs = tracked()
    parent = runs.pop("sweep seed=0,1 model.widths=[10,8],[10,8,6]")
    assert set(runs) == {f"seed={s} model.widths={w}" for s in (0, 1) for w in ("[10,8]", "[10,8,6]")}
    assert {run.data.tags["mlflow.parentRunId"] for run in runs.values()} == {parent.info.run_id}
    assert {"summary.csv", "report.html"} <= {file.path for file in client.list_artifacts(parent.info.run_id)}

    summary = pd.read_csv("sweep/summary.csv")
    assert list(summary.columns[:7]) == [
        "seed",
        "model.widths",
        "layer",
        "width",
        "states",
        "resolution",
        "relevance",
    ]
    assert len(summary) == 10
    mu = [load_run(f"sweep/{job}").tables["pairs"].set_index("deep")["mu"][3] for job in (1, 3)]
    assert summary.query("layer == 3")["mu"].tolist() == pytest.approx(mu)
    mean = pd.read_csv("sweep/means.csv").query("layer == 3").iloc[0]
    assert (mean["mu"], mean["mu_sd"]) == pytest.approx((sum(mu) / 2, abs(mu[0] - mu[1]) / 2**0.5))

    assert parent.data.params["data.samples"] == "2000"
    assert not {"seed", "model.widths"} & set(parent.data.params)
    assert "mu" not in parent.data.metrics, "a mean over unlike settings"
    data_hash = runs["seed=0 model.widths=[10,8]"].data.tags["data_hash"]
    for run in (parent, *runs.values()):
        (used,) = run.inputs.dataset_inputs
        assert (used.dataset.name, used.dataset.digest) == ("synthetic", data_hash[:12])
        assert "with the layer as the step" in run.data.tags["mlflow.note.content"]

    assert "4 jobs had already finished" in ratexp(*command).out

    ratexp("analyze", "run=sweep", "analysis=echo")
    assert (pd.read_csv("sweep/summary.csv")["hello"] == 1.5).all()
    assert all("hello" in run.data.metrics for name, run in tracked()[1].items() if name.startswith("seed"))


def test_failing_jobs_stop_nothing_and_are_reported(ratexp, tracked):
    result = ratexp(*SWEEP, "model.fail=raise,exit,null,[1]", code=1)
    assert "1 of 4 jobs will fail" in result.err
    assert pd.read_csv("sweep/jobs.csv")["outcome"].tolist() == ["failed", "failed", "finished", "failed"]
    assert set(pd.read_csv("sweep/summary.csv")["job"]) == {2}
    assert "ZeroDivisionError: as asked" in Path("sweep/report.html").read_text()
    assert sorted(run.info.status for run in tracked()[1].values()) == ["FAILED"] * 4 + ["FINISHED"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.widht=[3],[4]", "Did you mean model.widths?"),
        ("+sede=1,2", "Did you mean seed?"),
        ("seed=range(100000000)", "limited to 10,000 jobs"),
        ("objective.metric=resolutoin", "Did you mean resolution?"),
        ("seed=interval(0,1)", "optuna"),
        ("hydra.run.dir=here", "hydra.sweep.dir"),
    ],
)
def test_a_sweep_that_cannot_work_never_starts(ratexp, override, message):
    assert message in ratexp(*SWEEP, override, code=1).err
    assert not Path("sweep").exists()


def test_depth_and_width_sweep_as_numbers_and_the_flag_may_stand_anywhere(ratexp):
    shape = ("model=tapered_dbn", "model.first_width=16", "model.last_width=4", "model.epochs=1")
    ratexp("train", "experiment=quick", *shape, "-m", "model.depth=2,3", UNTRACKED, "hydra.sweep.dir=sweep")
    widths = pd.read_csv("sweep/summary.csv").groupby("model.depth")["width"].agg(list)
    assert widths.to_dict() == {2: [16, 4], 3: [16, 8, 4]}


def test_seeds_trained_at_once_are_ordinary_runs(ratexp, monkeypatch):
    from ratexp.models.dbn import DBN

    batches, fit_together = [], DBN.fit_together

    def spy(model, dataset, trainings):
        batches.append([training.seed for training in trainings])
        fit_together(model, dataset, trainings)

    monkeypatch.setattr(DBN, "fit_together", spy)
    batched = ("model=dbn", "model.widths=[12,6]", "model.epochs=2", "trainer.engine=batched", UNTRACKED)
    ratexp(*SWEEP, *batched, "seed=0,1,2", "trainer.seeds_at_once=3")
    ratexp("train", "experiment=quick", *batched, "seed=1", "hydra.run.dir=alone")
    assert [0, 1, 2] in batches
    for table in ("layers", "training"):
        pd.testing.assert_frame_equal(
            load_run("sweep/1").tables[table], load_run("alone").tables[table], rtol=1e-3
        )


def test_optuna_ranks_settings_by_their_mean_over_the_seeds_and_outlives_a_failed_trial(ratexp):
    search = ("hydra/sweeper=optuna", "hydra.sweeper.n_trials=6", "hydra.sweeper.direction=maximize")
    objective = ("objective.metric=relevance", "objective.layer=2")
    swept = ("seed=0,1", "model.fail=null,raise", "model.widths=[8,4],[8,6]")
    printed = ratexp(*SWEEP, *search, *objective, *swept, UNTRACKED, code=1).out
    jobs, means = pd.read_csv("sweep/jobs.csv"), pd.read_csv("sweep/means.csv").query("layer == 2")
    assert set(jobs["outcome"]) == {"finished", "failed"} and set(means["jobs"]) == {2}
    best = yaml.safe_load(Path("sweep/optimization_results.yaml").read_text())["best_value"]
    assert best == pytest.approx(means["relevance"].max())
    assert sorted(jobs.query("best")["seed"]) == [0, 1] and "on average over 2 seeds" in printed


def test_joblib_workers_share_the_cores_and_an_empty_store(spawn, look_into):
    sweep = spawn(*SWEEP, "seed=0,1,2,3", "hydra/launcher=joblib", "hydra.launcher.n_jobs=4")
    assert sweep.wait() == 0, sweep.output()
    assert [run.info.status for run in look_into()[1].values()] == ["FINISHED"] * 5
    assert load_run("sweep/0").tables["training"]["threads"][0] == max(1, cpu_count() // 4)


def test_a_worker_that_crashes_stops_no_later_job(spawn, wait_until):
    two_workers = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=2", UNTRACKED)
    sweep = spawn(*SWEEP, "model.fail=crash,null", "seed=0,1", "model.wait_for=go", *two_workers)
    # A crash ends every running job, so the two that crash must be the two that run.
    wait_until(lambda: all(Path(f"sweep/{job}/checkpoints").exists() for job in (0, 1)))
    Path("go").touch()
    assert sweep.wait() == 1, sweep.output()
    assert pd.read_csv("sweep/jobs.csv")["outcome"].tolist() == ["failed", "failed", "finished", "finished"]


@pytest.mark.parametrize(
    ("overrides", "gigabytes", "at_once"),
    [
        ([], 64, 8),
        (["seed=0,1,2"], 64, 3),
        (["seed=0,1,2", "model=dbn"], 64, None),
        (["seed=0,1,2", "model=dbn", "model.epochs=200"], 64, 3),
        (["model=dbn"], 64, 8),
        (["seed=range(9)", "model=dbn"], 4, None),
        (["seed=range(10)", "model=dbn"], 4, 2),
        (["seed=range(11)", "model=dbn"], 4, 2),
        (["seed=0", "analysis=echo", "analysis.echo.text=a,b,c"], 64, None),
        ([], 7, 4),
        ([], 2, None),
        (["hydra/launcher=basic"], 64, None),
        (["trainer.threads=2"], 64, None),
        (["trainer.engine=batched"], 64, None),
    ],
)
def test_a_plain_sweep_fills_the_cores_within_the_memory(monkeypatch, overrides, gigabytes, at_once):
    monkeypatch.setattr(launching, "cpu_count", lambda: 8)
    monkeypatch.setattr(launching, "free_memory", lambda: gigabytes * 1e9)
    swept = [] if any(text.startswith("seed=") for text in overrides) else ["seed=range(20)"]
    with composing("config", ["experiment=quick", *swept, *overrides], True, None) as composer:
        assert launching.launcher_of(composer, plan_sweep(composer)).at_once == at_once


@pytest.mark.parametrize(
    ("overrides", "order"),
    [
        (["seed=0,1", "model.epochs=1,2"], [0, 2, 1, 3]),
        (["model.widths=[8],[8,6,4],[8,6]", "seed=0,1"], [2, 3, 4, 5, 0, 1]),
    ],
)
def test_workers_take_a_setting_s_seeds_together_and_the_deepest_networks_first(overrides, order):
    with composing("config", overrides, True, None) as composer:
        assert plan_sweep(composer).side_by_side(range(len(order))) == order


def test_a_job_that_finished_before_its_upload_is_sent_by_the_next_command(ratexp, tracked, monkeypatch):
    def killed(*_, **__):
        raise Interrupted(signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr("ratexp.framework.jobs.mirror.Mirroring.sync", killed)
        ratexp(*SWEEP, "seed=0", code=143)
    ratexp(*SWEEP, "seed=0")
    assert {run.info.status for run in tracked()[1].values()} == {"FINISHED"}


def test_free_memory_keeps_to_a_container_s_limit(monkeypatch, tmp_path):
    if not Path("/proc/self/cgroup").exists():
        pytest.skip("needs Linux")
    monkeypatch.setattr(process, "_CONTROL_GROUPS", tmp_path)
    (tmp_path / "memory.stat").write_text("anon 300\nfile 650\n")
    (tmp_path / "memory.max").write_text("1000\n")
    assert process.free_memory() == 700
    (tmp_path / "memory.max").write_text("max\n")
    assert process.free_memory() > 1000


@pytest.mark.skipif(cpu_count() < 2, reason="needs two cores")
def test_in_a_plain_sweep_only_the_job_that_crashes_fails(ratexp, spawn, wait_until):
    command = (*SWEEP, "model.fail=crash,null", "model.wait_for=go", UNTRACKED)
    sweep = spawn(*command)
    wait_until(lambda: all(Path(f"sweep/{job}/checkpoints/starts").exists() for job in (0, 1)))
    Path("go").touch()
    assert sweep.wait() == 1 and "goes on, 1 at a time" in sweep.output(), sweep.output()
    assert pd.read_csv("sweep/jobs.csv")["outcome"].tolist() == ["failed", "finished"]

    threads = f"trainer.threads={cpu_count() // 2}"
    ratexp("train", "experiment=quick", "model.wait_for=go", threads, UNTRACKED, "hydra.run.dir=alone")
    tables = [file.name for file in Path("alone").glob("*.csv")]
    assert tables and filecmp.cmpfiles("alone", "sweep/1", tables, shallow=False)[0] == tables


def test_a_job_s_page_is_whole_without_pdfs_which_come_on_request(ratexp):
    def figures(job, kind):
        return {file.stem for file in Path(f"sweep/{job}/figures").glob(f"*.{kind}")}

    ratexp(*SWEEP, "seed=0,1", UNTRACKED)
    page = Path("sweep/0/report.html").read_text()
    assert page.count("data:image/png") == len(figures(0, "png")) > 0
    assert ".pdf" not in page and not figures(0, "pdf") and figures("", "pdf")

    ratexp("figures", "sweep/0")
    assert "figures/distributions.pdf" in Path("sweep/0/report.html").read_text()
    ratexp("analyze", "run=sweep", "analysis=relevance", UNTRACKED)
    assert figures(0, "pdf") == figures(0, "png") >= {"relevance_plane"} and not figures(1, "pdf")
    ratexp("figures", "sweep")
    assert figures(1, "pdf") == figures(1, "png")


def test_a_key_reaches_the_options_that_have_it(ratexp):
    ratexp(*SWEEP, "model=quick,tree", "model.widths=[5,3]", "model.leaves=[4,2]", UNTRACKED)
    widths = pd.read_csv("sweep/summary.csv").groupby("model")["width"].agg(list)
    assert widths.to_dict() == {"quick": [5, 3], "tree": [4, 2]}
    assert "Did you mean" in ratexp(*SWEEP, "model=quick,tree", "model.widht=[3]", code=1).err


def test_analysing_again_keeps_each_job_s_own_options(ratexp):
    ratexp(*SWEEP, "analysis=echo", "analysis.echo.text=a,b", UNTRACKED)
    ratexp("analyze", "run=sweep", "analysis=echo", UNTRACKED)
    summary = pd.read_csv("sweep/summary.csv")
    assert (summary["note"] == summary["analysis.echo.text"]).all()
    assert (
        "was swept"
        in ratexp("analyze", "run=sweep", "analysis=echo", "analysis.echo.text=c", UNTRACKED, code=1).err
    )


def test_a_repaired_job_rejoins_the_summary_and_a_copied_one_does_not(ratexp):
    ratexp(*SWEEP, "seed=0,1", "analysis=echo", "analysis.echo.fail=true", UNTRACKED, code=1)
    assert len(pd.read_csv("sweep/summary.csv")) == 6
    shutil.copytree("sweep/0", "sweep/0_backup")
    ratexp("analyze", "run=sweep/1", "analysis=echo", "analysis.echo.fail=false", UNTRACKED)
    assert pd.read_csv("sweep/jobs.csv")["outcome"].tolist() == ["failed", "finished"]
    assert pd.read_csv("sweep/summary.csv")["hello"].count() == 3


def test_a_mistyped_objective_stops_the_sweep_and_costs_no_result(ratexp):
    command = (*SWEEP, "seed=0,1", "analysis=echo", UNTRACKED)  # echo does not declare its numbers
    assert "resolution" in ratexp(*command, "objective.metric=resolutoin", code=1).err
    assert pd.read_csv("sweep/jobs.csv")["outcome"].tolist() == ["finished", "not started"]
    assert ratexp(*command).out.count("had already finished") == 1


def test_a_large_sweep_starts_after_composing_a_few_jobs(ratexp, monkeypatch):
    composed, load = [], ConfigLoaderImpl.load_configuration

    def counting(*arguments, **options):
        composed.append(None)
        return load(*arguments, **options)

    def stop(job, folder):
        raise Interrupted(signal.SIGINT)

    monkeypatch.setattr(ConfigLoaderImpl, "load_configuration", counting)
    monkeypatch.setattr("ratexp.framework.jobs.worker.train", stop)
    result = ratexp(*SWEEP, "seed=range(500)", "model.fail=null,[1]", UNTRACKED, code=130)
    assert len(composed) < 20
    assert "Jobs such as" in result.err and "model.fail=[1] will fail" in result.err


def test_the_time_left_counts_only_the_jobs_of_this_try(monkeypatch):
    monkeypatch.setattr("time.time", lambda: 600.0)
    progress = Progress(total=100, skipped=frozenset(range(50)), began=0.0)
    assert progress.time_left(59) == ", about 40 min left"  # ten jobs took ten minutes
    assert progress.time_left(50) == progress.time_left(99) == Progress(total=0).time_left(9) == ""


def test_a_value_that_cannot_compose_is_met_before_a_large_sweep_starts(ratexp):
    ratexp(*SWEEP, "model.widths=[2],[3],{a:1}," + ",".join(f"[{n}]" for n in range(4, 17)), code=1)
    assert not Path("sweep").exists()


def test_a_stopped_sweep_lists_its_waiting_jobs_and_a_finished_one_keeps_its_page(ratexp, monkeypatch):
    def stopped_at(number, *overrides):
        def train_or_stop(job, folder):
            if job.place.job == number:
                raise Interrupted(signal.SIGINT)
            return train(job, folder)

        with monkeypatch.context() as patch:
            patch.setattr("ratexp.framework.jobs.worker.train", train_or_stop)
            ratexp(*command, *overrides, code=130)

    command = (*SWEEP, "model=tree,quick", "seed=0,1", UNTRACKED)
    stopped_at(3, "model.widths=[6,3]")
    assert "1 not started" in Path("sweep/report.html").read_text()
    ratexp(*command, "model.widths=[6,3]")
    page = Path("sweep/report.html").read_bytes()
    Path("sweep/0/layers.csv").unlink()  # or the job would be passed over
    stopped_at(0, "model.widths=[6,3]")
    assert Path("sweep/report.html").read_bytes() == page
