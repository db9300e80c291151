"""Sweeps that grow, shrink and join."""

import io
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import ratexp as package
from ratexp import InputError, load_run, load_runs, load_sweep
from ratexp.data.table.example import loans

ROOT = Path(__file__).parents[3]
UNTRACKED = "tracking.enabled=false"
SMALL = ("data.samples=400", "data.test_samples=50", "analysis=[]")
SWEEP = ("train", "-m", *SMALL, "model=quick", "hydra.sweep.dir=sweep")


@pytest.fixture
def trained(monkeypatch):
    """The names of the jobs that were trained, as against found finished."""
    from ratexp.framework.jobs import worker

    names, train = [], worker.train

    def noting(job, folder):
        is_new = train(job, folder)
        names.extend([job.name] * bool(is_new))
        return is_new

    monkeypatch.setattr(worker, "train", noting)
    return names


def files_of(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def listed(ratexp, *arguments):
    return pd.read_csv(io.StringIO(ratexp("ls", *arguments, "--format", "csv").out))


@pytest.mark.slow
def test_the_manual_s_study_ends_with_the_tables_of_one_sweep(ratexp, trained, capfd):
    page = (ROOT / "docs" / "sweeps.md").read_text().partition("## What the folder holds")[0]
    quick = [
        *SMALL,
        "data.bits=24",
        "model.first_width=12",
        "model.epochs=1",
        "trainer.progress=false",
        UNTRACKED,
    ]
    counts = []
    for command in map(shlex.split, re.findall(r"^ratexp (.*)$", page, re.M)):
        before = files_of("study") if command[0] == "summarize" else None
        ratexp(*command, *(quick if command[0] == "train" else ()))
        counts.append(len(trained) - sum(counts))
        assert before is None or files_of("study") == before
    assert counts == [6, 4, 5, 0, 0, 5, 0]
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1])
    assert r"\begin{tabular}" in capfd.readouterr().out and Path("contrasts.pdf").exists()

    once = package.sweep(["model=tapered_dbn", "model.depth=3,5,6", "seed=range(5)", *quick], "once")
    for name in ("summary", "means", "metrics", "contrasts"):
        joined, whole = (
            pd.read_csv(f"{folder}/{name}.csv").drop(columns="job", errors="ignore")
            for folder in ("paper", "once")
        )
        pd.testing.assert_frame_equal(joined, whole)
    assert (
        len(once.runs) == 15
        and Path("paper/contrasts.tex").read_text() == Path("once/contrasts.tex").read_text()
    )


def test_a_folder_trains_only_what_it_lacks_and_mlflow_covers_all(ratexp, trained, tracked):
    ratexp(*SWEEP, "seed=0,1")
    ratexp(*SWEEP, "seed=0,1,2")
    assert trained == ["seed=0", "seed=1", "seed=2"] and load_run("sweep/2").seed == 2
    assert tracked()[1]["sweep seed=0,1,2"].data.params["model.widths"] == "[10, 8, 6]"

    ratexp(*SWEEP, "seed=1", "model.widths=[10,8,6],[6,3]")
    assert trained[3:] == ["seed=1 model.widths=[6,3]"]
    means = pd.read_csv("sweep/means.csv").query("layer == 1").set_index("setting")["jobs"]
    assert means.to_dict() == {"model.widths=[10,8,6]": 3, "model.widths=[6,3]": 1}
    runs = tracked()[1]
    parent = runs.pop("sweep over seed, model.widths")
    assert [run.data.tags["mlflow.parentRunId"] for run in runs.values()] == [parent.info.run_id] * 4
    assert "model.widths" not in parent.data.params and "resolution" not in parent.data.metrics


def test_a_dropped_job_loses_nothing_until_it_is_deleted(ratexp, trained, tracked):
    ratexp(*SWEEP, "seed=0,1,2")
    run_id = tracked()[1]["seed=1"].info.run_id
    assert "There are: 0, 1 and 2" in ratexp("drop", "sweep", "seed=7", code=1).err
    assert "Did you mean seed?" in ratexp("drop", "sweep", "sed=1", code=1).err
    ratexp("drop", "sweep", "seed=1")
    assert set(pd.read_csv("sweep/summary.csv")["seed"]) == set(load_runs(".")["seed"]) == {0, 2}
    assert "seed=1" not in tracked()[1] and listed(ratexp, "sweep")["status"].tolist().count("dropped") == 1

    assert "came out the same" in ratexp("rerun", "sweep", UNTRACKED, "hydra.sweep.dir=again").out
    assert trained[3:] == ["seed=0", "seed=2"]
    ratexp(*SWEEP, "seed=1")
    assert len(trained) == 5 and tracked()[1]["seed=1"].info.run_id == run_id
    assert set(pd.read_csv("sweep/means.csv")["jobs"]) == {3}

    assert re.search(r"Deleting sweep.1 \(0\.\d MB\)", ratexp("drop", "sweep", "job=1", "--delete").out)
    assert not Path("sweep/1").exists()
    assert "3 of 3 jobs finished" in ratexp(*SWEEP, "seed=1,2").out and trained[5:] == ["seed=1"]


def test_a_grown_sweep_is_rerun_whole_and_rerun_adds_seeds_to_every_setting(ratexp, trained):
    ratexp(*SWEEP, "seed=0", "model.widths=[8,4],[6,3]", UNTRACKED)
    ratexp(*SWEEP, "seed=0", "data.noise=0.3", "model.widths=[8,4]", UNTRACKED)
    assert "came out the same" in ratexp("rerun", "sweep", UNTRACKED, "hydra.sweep.dir=again").out
    ratexp("rerun", "sweep", "seed=5", UNTRACKED, "hydra.sweep.dir=sweep")
    assert len(trained) == 9 and set(pd.read_csv("sweep/means.csv")["jobs"]) == {2}


def test_jobs_that_differ_in_anything_are_never_one_mean(ratexp, tracked):
    ratexp(*SWEEP, "seed=0,1", "data.seed=${seed}", "analysis=mu_fit")
    assert set(pd.read_csv("sweep/means.csv")["setting"]) == {"all jobs"}
    ratexp("analyze", "run=sweep/1", "analysis=mu_fit", "analysis.mu_fit.min_count=5")
    settings = set(pd.read_csv("sweep/means.csv")["setting"])
    assert settings == {"analysis.mu_fit.min_count=10", "analysis.mu_fit.min_count=5"}
    assert "The jobs differ in analysis.mu_fit.min_count" in Path("sweep/report.html").read_text()
    client, runs = tracked()
    found = client.search_runs(
        [runs["seed=1"].info.experiment_id], "params.`analysis.mu_fit.min_count` = '5'"
    )
    assert [run.info.run_name for run in found] == ["seed=1"]


def test_a_key_that_follows_the_seed_makes_other_jobs(ratexp, trained):
    ratexp(*SWEEP, "seed=0,1,2", UNTRACKED)
    ratexp(*SWEEP, "seed=0,1,2", "data.seed=${seed}", UNTRACKED)
    assert trained[3:] == ["seed=1", "seed=2"]


def test_a_repeated_command_mends_what_is_gone_and_fills_an_emptied_store(ratexp, tracked):
    ratexp(*SWEEP, "seed=0,1")
    Path("sweep/1/layers.csv").unlink()
    client, runs = tracked()
    for run in runs.values():
        client.delete_run(run.info.run_id)
    assert "1 job had already finished" in ratexp(*SWEEP, "seed=0,1").out
    assert Path("sweep/1/layers.csv").exists() and tracked()[1].keys() == runs.keys()


def test_two_keys_that_changed_together_get_no_contrast(ratexp):
    ratexp(*SWEEP, "seed=0,1", "model.widths=[8,4],[6,3]", UNTRACKED)
    ratexp(*SWEEP, "seed=0,1", "model.widths=[5,2]", "data.noise=0.3", UNTRACKED)
    contrasts = pd.read_csv("sweep/contrasts.csv")
    assert set(contrasts["value"]) == {"[6,3]"} and set(contrasts["key"]) == {"model.widths"}


def test_a_job_in_two_sweeps_counts_once(ratexp):
    for folder, seeds in (("a", "0,1"), ("b", "1,2")):
        ratexp(*SWEEP[:-1], f"seed={seeds}", f"hydra.sweep.dir={folder}", UNTRACKED)
    assert load_runs("a", "b").groupby("seed")["run"].nunique().to_dict() == {0: 1, 1: 1, 2: 1}
    both = load_sweep("a", load_sweep("b"), load_run("a/0"))
    assert [run.seed for run in both.runs] == [0, 1, 2] and set(both.tables["means"]["jobs"]) == {3}
    assert "holds a sweep of its own" in ratexp("summarize", "a", "--into", "b", code=1).err
    assert (
        "holds no runs" in ratexp("summarize", "plugins", "--into", "c", code=1).err
        and not Path("c").exists()
    )
    with pytest.raises(InputError, match="no swept key 'depth'"):
        both.contrast("depth")


def test_ls_filters_sorts_and_keeps_text_as_text(ratexp):
    ratexp(*SWEEP, "seed=0,1", "analysis=echo", "analysis.echo.text='=a|b_%',plain", UNTRACKED)
    table = listed(ratexp, "sweep", "--sort", "deepest_resolution")
    assert list(table) == ["folder", "status", "seed", "analysis.echo.text", "deepest_resolution", "size_mb"]
    assert table["deepest_resolution"].is_monotonic_decreasing and "'=a|b_%" in set(
        table["analysis.echo.text"]
    )
    sizes = [sum(map(len, files_of(folder).values())) / 1e6 for folder in table["folder"]]
    assert table["size_mb"].tolist() == pytest.approx(sizes)
    assert listed(ratexp, "sweep", "--where", "seed=1", "--sort", "relevance")["relevance"].count() == 2
    assert r"=a\|b\_%" in ratexp("ls", "sweep", "--format", "markdown").out
    assert r"=a\textbar{}b\_\%" in ratexp("ls", "sweep", "--format", "latex").out
    assert "Did you mean relevance?" in ratexp("ls", "sweep", "--sort", "relevanse", code=1).err
    assert "model.widths" in ratexp("ls", "sweep", "--where", "model.width=3", code=1).err

    code = "import sys; from ratexp.framework.cli import main; main(['ls', 'sweep']); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"torch", "mlflow", "matplotlib", "hydra"}.isdisjoint(modules.split())


def test_a_range_of_floats_and_an_experiment_s_name_are_as_typed(ratexp, store):
    ratexp(*SWEEP, "data.noise=range(0.1,0.31,0.1)", "tracking.experiment=2024_01")
    assert pd.read_csv("sweep/jobs.csv", dtype=str)["data.noise"].tolist() == ["0.1", "0.2", "0.3"]
    assert load_run("sweep/2").config["data"]["noise"] == 0.3
    assert json.loads(Path("sweep/sweep.json").read_text())["tracking"]["experiment"] == "2024_01"


def test_a_search_and_a_grid_share_a_folder(ratexp, trained):
    ratexp(*SWEEP, "model.widths=[8,4],[6,3]", UNTRACKED)
    search = ("hydra/sweeper=optuna", "hydra.sweeper.n_trials=4", "model.widths=[8,4],[7,3]", UNTRACKED)
    for _ in range(2):
        assert "3 of 3 jobs finished" in ratexp(*SWEEP, *search).out
    assert trained[2:] == ["model.widths=[7,3]"]


def test_jobs_from_before_an_edit_get_the_analysis_that_the_new_ones_have(ratexp):
    Path("plugins/mine/conf/analysis").mkdir(parents=True)
    Path("plugins/mine/conf/analysis/mine.yaml").write_text("mine: {_target_: mine.mine}")
    for seed in (0, 1):
        code = f"import ratexp\ndef mine(run):\n    return ratexp.Report({{'score': {seed + 5}}})"
        Path("plugins/mine/__init__.py").write_text(code)
        ratexp(*SWEEP, f"seed={seed}", "analysis=mine", UNTRACKED)
    assert pd.read_csv("sweep/metrics.csv")[["jobs", "score"]].to_numpy().tolist() == [[2, 6]]


CACHING = """
import functools, pathlib, ratexp

@functools.cache
def factor():
    return float(pathlib.Path("factor" + ".txt").read_text())

def mine(run, times):
    return ratexp.Report({"score": times * factor()})
"""


def test_every_job_knows_the_file_that_its_analysis_keeps_in_memory(ratexp):
    Path("plugins/mine/conf/analysis").mkdir(parents=True)
    Path("plugins/mine/conf/analysis/mine.yaml").write_text("mine: {_target_: mine.mine, times: 1}")
    Path("plugins/mine/__init__.py").write_text(CACHING)
    grow = (*SWEEP, "analysis=mine", UNTRACKED)
    commands = [
        (*SWEEP, "seed=0,1", UNTRACKED),
        ("analyze", "run=sweep", "analysis=mine", UNTRACKED),
        (*grow, "seed=2"),
        (*grow, "seed=3", "analysis.mine.times=1.0"),
    ]
    for factor, command in enumerate(commands):
        Path("factor.txt").write_text(str(factor))
        ratexp(*command)
        assert not factor or set(load_runs("sweep")["score"]) == {factor}


def test_an_edited_file_is_not_taken_for_the_effect_of_a_data_option(ratexp):
    command = ("train", "-m", "data=table", "data.path=t.csv", "model=quick", "analysis=[]", UNTRACKED)
    loans(300).to_csv("t.csv", index=False)
    ratexp(*command, "seed=0,1", "hydra.sweep.dir=a")
    loans(400).to_csv("t.csv", index=False)
    command += ("seed=0,1", "data.max_categories=40")
    assert "have changed" in ratexp(*command, "hydra.sweep.dir=a", code=1).err
    ratexp(*command, "hydra.sweep.dir=b")
    assert "read different data" in " ".join(load_sweep("a", "b").findings)
    assert load_sweep("a", "b").tables["contrasts"].empty


def test_commands_at_once_and_a_kill_lose_no_job_and_count_none_twice(ratexp, spawn, wait_until):
    sweep = (*SWEEP, "model.wait_for=go", "hydra/launcher=basic", UNTRACKED)
    first = spawn(*sweep, "seed=0,1")
    wait_until(Path("training").exists)
    second = spawn(*sweep, "seed=1,2")
    wait_until(lambda: "waits for it to end" in second.output())
    first.kill()
    first.wait()
    Path("go").touch()
    assert second.wait() == 0, second.output()
    assert pd.read_csv("sweep/jobs.csv")["outcome"].tolist() == ["failed", "finished", "finished"]
    assert "3 of 3 jobs finished" in ratexp(*sweep, "seed=0,1").out
    assert sorted(path.name for path in Path("sweep").glob("[0-9]")) == ["0", "1", "2"]
