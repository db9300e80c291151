"""A record knows its code and its circumstances, gives no stale number, and can be repeated."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ratexp as api
from ratexp.data.table.example import loans
from ratexp.framework.config.rerunning import RecordedJob, overrides_to_repeat
from ratexp.framework.plugins.discovery import CONF, targets_in

pytestmark = pytest.mark.slow

UNTRACKED = "tracking.enabled=false"
TRAIN = ("train", "model=lab", "data.samples=600", "analysis=score")
SWEEP = (*TRAIN, "-m", "seed=0,1", "hydra.sweep.dir=sweep", UNTRACKED)
PLUGIN = {
    "__init__.py": "from .model import First\nfrom .score import score\n",
    "model.py": """
import os
from pathlib import Path
import numpy as np

class First:
    def __init__(self, iters: int = 1, api_key: str = "", weights: dict | None = None):
        self.iters = iters
    def fit(self, dataset, training):
        self.order = np.random.default_rng(training.seed + self.iters).permutation(dataset.width)
        if Path("edit now").exists():
            Path("edit now").unlink()
            file = Path("plugins/lab/score.py")
            file.write_text(file.read_text().replace("1.5", "2.5"))
    def encode(self, samples):
        return [samples[:, self.order[:width]] for width in (8, 5 + len(os.environ.get("WIDER", "")))]
    def save(self, folder):
        np.save(folder / "order.npy", self.order)
    def load(self, folder):
        self.order = np.load(folder / "order.npy")
""",
    "score.py": """
import pandas as pd
from ratexp import Report

def score(run):
    return Report(tables={"score": pd.DataFrame({"layer": [1, 2], "score": 1.5})})
""",
    "conf/model/lab.yaml": "_target_: lab.First\niters: 1\n",
    "conf/analysis/score.yaml": "score:\n  _target_: lab.score\n",
}


@pytest.fixture(autouse=True)
def plugin(workspace):
    for name, text in PLUGIN.items():
        file = Path("plugins/lab", name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "lab"]:
        del sys.modules[name]


def edit(name, old, new):
    file = Path("plugins/lab", name)
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def scores(file):
    return set(pd.read_csv(file)["score"].dropna())


def test_the_record_has_the_command_the_commit_and_no_secret(ratexp, tracked, monkeypatch):
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for arguments in (["init"], ["add", "plugins"], ["commit", "-m", "first"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    labels = ("tracking.name=first, by hand", "tracking.tags.version=1.10", "model.api_key=hunter2")
    ratexp(*TRAIN, *labels, "hydra.run.dir=run")
    edit("score.py", "1.5", "2.5")
    ratexp("analyze", "run=run", "analysis=score")

    manifest = json.loads(Path("run/manifest.json").read_text())
    assert manifest["git"] == {"commit": commit, "dirty": False} and manifest["later"][0]["git"]["dirty"]
    assert manifest["command"].startswith("ratexp train model=lab") and manifest["platform"]
    assert manifest["versions"]["pandas"] == pd.__version__
    assert all(
        text in Path("run/report.html").read_text() for text in (commit[:12], "ratexp analyze run=run")
    )
    (run,) = tracked()[1].values()
    assert (run.info.run_name, run.data.tags["version"]) == ("first, by hand", "1.10")
    assert run.data.tags["mlflow.source.git.commit"] == commit
    assert run.data.tags["mlflow.source.name"] == manifest["command"]
    stored = [*contents("run").values(), *contents("mlartifacts").values(), Path("mlflow.db").read_bytes()]
    assert not any(b"hunter2" in content for content in stored)
    assert "lacks model.api_key" in ratexp("rerun", "run", code=1).err

    assert api.load_run(run.info.run_id).tags == {"version": "1.10"}
    assert api.load_runs("run")[["name", "tags.version"]].iloc[0].tolist() == ["first, by hand", "1.10"]
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "team")
    ratexp(*TRAIN, "tracking.name=second")
    assert tracked()[0].get_experiment_by_name("team") and list(tracked()[1]) == ["second"]


def test_a_changed_model_is_refused_and_a_changed_analysis_runs_again(ratexp):
    train = (*TRAIN, UNTRACKED, "hydra.run.dir=run")
    ratexp(*train)
    edit("model.py", "class First:", "# A remark.\n\n\nclass First:")
    assert "already finished" in ratexp(*train).out
    edit("score.py", "1.5})", "2.5})")
    edit("score.py", '{"score": pd', '{"mark": pd')
    assert "runs again" in ratexp(*train).err and scores("run/mark.csv") == {2.5}
    assert not Path("run/score.csv").exists()
    assert "2.5" in Path("run/code/plugins/lab/score.py").read_text()

    before = contents("run")
    edit("model.py", "(8,", "(7,")
    assert "ratexp rerun run" in ratexp(*train, code=1).err
    assert contents("run") == before
    assert "has changed" in ratexp("analyze", "run=run", "analysis=controls", UNTRACKED, code=1).err
    assert not Path("run/controls.csv").exists()
    repeated = ratexp("rerun", "run", UNTRACKED).out
    assert "lab.model has changed" in repeated and "tables differ" in repeated


def test_a_notebook_s_class_is_held_to_its_folder():
    rows = np.random.default_rng(0).random((200, 12)) < 0.5

    def train(source):
        notebook = {"__name__": "__main__"}
        exec(source.replace("self.iters = iters", "self.__dict__.update(locals(), self=None)"), notebook)
        return api.train(rows, notebook["First"](), [], folder="run", overrides=[UNTRACKED])

    train(PLUGIN["model.py"])
    train(f"# A remark.\n{PLUGIN['model.py']}")
    with pytest.raises(api.RatexpError, match="has changed"):
        train(PLUGIN["model.py"].replace("(8,", "(7,"))


def test_a_sweep_never_mixes_versions(ratexp):
    edit("model.py", "def fit(self, dataset, training):", "def fit(self, dataset, training):\n        1 / 0")
    ratexp(*SWEEP, code=1)
    edit("model.py", "\n        1 / 0", "")  # what has trained nothing may be mended
    edit("score.py", "1.5}", "1.5 / (1 - run.seed)}")
    assert "1 of 2 jobs finished" in ratexp(*SWEEP, code=1).out
    edit("score.py", "1.5 / (1 - run.seed)", "3.5")
    assert "2 of 2 jobs finished" in ratexp(*SWEEP).out
    assert scores("sweep/summary.csv") == {3.5}

    edit("score.py", "3.5", "4.5")
    ratexp("analyze", "run=sweep/1", "analysis=score", UNTRACKED)
    means = pd.read_csv("sweep/means.csv")
    assert set(means["score"]) == {3.5, 4.5} and set(means["jobs"]) == {1}
    assert "different versions of analysis.score" in Path("sweep/report.html").read_text()
    shutil.rmtree("sweep/1")
    edit("model.py", "(8,", "(7,")
    assert "ratexp rerun sweep" in ratexp(*SWEEP, code=1).err


def test_an_edit_during_a_sweep_does_not_pass_for_the_code_that_ran(ratexp):
    Path("edit now").touch()
    ratexp(*SWEEP)
    assert (
        scores("sweep/summary.csv") == {1.5}
        and "1.5" in Path("sweep/1/code/plugins/lab/score.py").read_text()
    )
    ratexp(*SWEEP)
    assert scores("sweep/summary.csv") == {2.5}


def test_states_made_again_must_be_the_recorded_ones(ratexp, tracked, monkeypatch):
    ratexp(*TRAIN, "hydra.run.dir=run")
    (run,) = tracked()[1].values()
    shutil.rmtree("run")
    analyze = ("analyze", f"run={run.info.run_id}", "analysis=mu_fit")
    with monkeypatch.context() as patch:
        patch.setenv("WIDER", "x")
        assert "other states" in ratexp(*analyze, code=1).err
    edit("model.py", "(8,", "(7,")
    assert "has changed" in ratexp(*analyze, code=1).err
    assert next(iter(tracked()[1].values())).data.metrics == run.data.metrics
    edit("model.py", "(7,", "(8,")
    ratexp(*analyze)
    assert "came out the same" in ratexp("rerun", run.info.run_id, UNTRACKED).out


def test_a_missing_plugin_never_makes_a_result_poorer(ratexp):
    ratexp(*TRAIN[:-1], "analysis=controls", UNTRACKED, "hydra.run.dir=run")
    before = Path("run/controls.csv").read_bytes()
    shutil.rmtree("plugins/lab")
    assert "lab.First" in ratexp("analyze", "run=run", "analysis=controls", UNTRACKED, code=1).err
    assert Path("run/controls.csv").read_bytes() == before


def test_a_colleague_restores_the_plugin_and_gets_the_same_tables(ratexp, spawn, tmp_path, monkeypatch):
    loans(600).to_csv("loans.csv", index=False)
    table = ("data=table", "data.path=loans.csv", "data.label=decision", "data.codes={income:[-7]}")
    ratexp("train", "model=lab", "model.iters=3", *table, "analysis=score", UNTRACKED, "hydra.run.dir=run")
    ratexp("analyze", "run=run", "analysis=mu_fit", "analysis.mu_fit.min_count=5", UNTRACKED)
    shutil.copytree("run", tmp_path / "colleague" / "run")
    monkeypatch.chdir(tmp_path / "colleague")
    step = "cp -Rn run/code/plugins ."
    assert step in ratexp("rerun", "run", code=1).err
    assert step.replace("run/", "RUN/") in (Path(__file__).parents[3] / "docs" / "repeating.md").read_text()
    subprocess.run(step.split(), check=True)

    process = spawn("rerun", "run", UNTRACKED, "hydra.run.dir=again")
    assert process.wait() == 0, process.output()
    assert all(text in process.output() for text in ("code:     the same", "own rows", "came out the same"))
    for table in Path("run").glob("*.csv"):
        assert Path("again", table.name).read_bytes() == table.read_bytes()


def test_a_rerun_keeps_recorded_values_against_new_defaults_and_takes_overrides(ratexp):
    ratexp(*SWEEP, 'model.weights={"a b":3}')
    edit("conf/model/lab.yaml", "iters: 1", "iters: 2")
    assert "came out the same" in ratexp("rerun", "sweep", UNTRACKED).out
    assert "new folder" in ratexp("rerun", "sweep/0", "hydra.run.dir=sweep/0", code=1).err
    ratexp("rerun", "sweep/0", "seed=1", UNTRACKED, "hydra.run.dir=other")
    assert api.load_run("other").config == api.load_run("sweep/1").config
    assert api.load_run("other").config["model"]["weights"] == {"a b": 3}

    manifest = Path("sweep/0/manifest.json")
    manifest.write_text(manifest.read_text().replace("lab.First", "os.getcwd"))
    assert "no built-in or plugin offers" in ratexp("rerun", "sweep/0", code=1).err


def test_a_rerun_lets_a_key_follow_another_and_leaves_the_first_machine_s_folders(ratexp):
    edit("conf/model/lab.yaml", "iters: 1", "iters: ${seed}")
    ratexp(*TRAIN, "seed=3", UNTRACKED, "hydra.run.dir=run")
    assert "iters: 4" in ratexp("rerun", "run", "seed=4", "--cfg", "job", "--resolve").out
    assert "restore" not in ratexp("rerun", "run", "model=mistyped", code=1).err

    search = RecordedJob(api.load_run("run").config, {}, [*TRAIN[1:], "seed=3,4", "hydra/sweeper=optuna"])
    assert not any("iters" in text for text in overrides_to_repeat(search, [], None))
    config = {
        **search.config,
        "data": {"_target_": targets_in(CONF / "data" / "mnist.yaml")[0], "root": "/gone"},
    }
    moved = RecordedJob(config, {"model": "lab", "data": "mnist"})
    assert not any("gone" in text for text in overrides_to_repeat(moved, [], None))


def test_a_password_in_an_error_stays_out_of_the_record(ratexp):
    failure = "int('http://bob:' + '2retnuh'[::-1] + '@db')"
    edit("model.py", "self.order = np.random", f"{failure}\n        np.random")
    assert "bob:***@db" in ratexp(*TRAIN, UNTRACKED, "hydra.run.dir=run", code=1).err
    assert not any(b"hunter2" in content for content in contents("run").values())


def test_jobs_with_one_config_are_trained_and_counted_once(ratexp):
    sweep = ("model=lab,quick", "seed=0,1", "model.iters=2,10", "data.samples=600", "analysis=[]")
    for _ in range(2):
        assert "6 of 6 jobs finished" in ratexp("train", "-m", *sweep, UNTRACKED, "hydra.sweep.dir=s").out
    assert len(list(Path("s").glob("[0-9]*"))) == 6
    means = pd.read_csv("s/means.csv")
    assert set(means["setting"]) == {"model=lab model.iters=2", "model=lab model.iters=10", "model=quick"}
    assert set(means["jobs"]) == {2}


def test_a_search_ranks_one_layer_and_marks_its_winner(ratexp, tracked):
    search = ("hydra/sweeper=optuna", "hydra.sweeper.n_trials=6", "hydra.sweeper.n_jobs=1")
    space = "model.widths=choice([9,8,6],[10,8,4],[8,1])"
    printed = ratexp("train", "-m", "experiment=quick", *search, space, "hydra.sweep.dir=s").out
    jobs, summary = pd.read_csv("s/jobs.csv"), pd.read_csv("s/summary.csv")
    layer = summary.loc[summary["job"] == 0, "layer"].max()
    ranked = summary[summary["layer"] == layer].set_index("job")["resolution"]
    assert summary.groupby("job")["layer"].max().nunique() > 1 and jobs["model.widths"].is_unique
    assert jobs.loc[jobs["best"], "job"].tolist() == [ranked.idxmin()]
    (winner,) = (run for run in tracked()[1].values() if run.data.tags.get("best") == "true")
    assert f"s/{ranked.idxmin()}, and its MLflow run is {winner.info.run_id}" in printed
    assert f"lowest resolution in layer {layer}" in Path("s/report.html").read_text()


def test_what_the_user_edited_or_added_survives_new_results(ratexp):
    ratexp(*SWEEP)
    theirs = ["summary.csv", "report.html", "0/score.csv", "0/report.html", "0/relevance.csv", "0/notes.txt"]
    for name in (*theirs, "multirun.yaml"):
        Path("sweep", name).write_text("mine")
    edit("score.py", "1.5", "2.5")
    ratexp(*SWEEP)
    assert "report.new.html" in ratexp("analyze", "run=sweep", "analysis=relevance", UNTRACKED).out
    assert {Path("sweep", name).read_text() for name in (*theirs, "multirun.edited.yaml")} == {"mine"}
    assert scores("sweep/summary.new.csv") == scores("sweep/0/score.new.csv") == {2.5}
    assert not api.load_run("sweep/0").warnings


@pytest.mark.parametrize("seeds", ["shuffle(range(1000000000))", "range(1000000000)"])
def test_a_vast_range_meets_the_limit(ratexp, seeds):
    assert "limited to 10,000 jobs" in ratexp("train", "-m", f"seed={seeds}", code=1).err


def test_codes_and_binary_units_of_one_width_share_no_x(ratexp):
    models = ("model=quick,tree", "model.widths=[16,8,4]", "model.leaves=[16,8,4]", "data.samples=2000")
    ratexp("train", "-m", *models, "analysis=[]", UNTRACKED, "hydra.sweep.dir=s")
    widths = pd.read_csv("s/figures/by_width.csv").groupby("setting")["width"].max()
    assert widths.to_dict() == {"model=quick": 16, "model=tree": 4}
