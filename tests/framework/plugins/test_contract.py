"""A stranger's plugin gets all that a built-in gets."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ratexp as package
from ratexp import load_run, load_runs
from ratexp.testing import check_plugin
from tests import made_up

ROOT = Path(__file__).parents[3]
QUICK = ("data.samples=400", "data.test_samples=50", "model=quick")
UNTRACKED = "tracking.enabled=false"
NUMBERS = """
import pandas as pd
from ratexp import Report

def numbers(run):
    table = pd.DataFrame({"layer": [1, 2, 3], "knots": run.seed + 1.0, "verdict": "holds"})
    return Report({"score": 10.0 * run.seed}, {"numbers": table})
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def plugin(name, declarations="", code=NUMBERS):
    option = f"{name}:\n  _target_: {name}.numbers\n"
    files = {"__init__.py": code, f"conf/analysis/{name}.yaml": option, "plugin.yaml": declarations}
    write({f"plugins/{name}/{file}": text for file, text in files.items()})


@pytest.mark.slow
@pytest.mark.real_figures
def test_the_manual_s_plugin_works_step_by_step_and_installed_elsewhere(
    ratexp, tracked, tmp_path, monkeypatch
):
    page = (ROOT / "docs" / "plugins.md").read_text()
    files = dict(re.findall(r"^`(plugins/\S+)`\n\n```\w+\n(.*?)```", page, flags=re.S | re.M))
    first, sweep, summarise, command = (
        shlex.split(each) for each in re.findall(r"^ratexp (.*)$", page, re.M)[:4]
    )
    write(dict(list(files.items())[:2]))
    ratexp(*first, *QUICK, UNTRACKED, "hydra.run.dir=run")
    run = load_run("run")
    assert run.tables["busiest"]["top_share"][0] == pytest.approx(np.mean(run.layers[0].train == 0))

    write(files)
    install = [
        "install",
        "-q",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        tmp_path / "site",
    ]
    subprocess.run(
        [sys.executable, "-m", "pip", *install, "plugins/busiest"], check=True, capture_output=True
    )
    shutil.rmtree("plugins/busiest")
    monkeypatch.syspath_prepend(tmp_path / "site")
    for name in [name for name in sys.modules if name.partition(".")[0] == "busiest"]:
        monkeypatch.delitem(sys.modules, name)  # as in a new process
    assert re.search(r"busiest +installed +analysis=busiest, ratexp busiest", ratexp("plugins").out)
    assert "print a sweep's top shares" in ratexp("--help").out

    printed = ratexp(*sweep, *QUICK).out
    assert "top_share" in printed and "Where do the last layer's top states hold the most?" in printed
    means, summary = pd.read_csv("tops/means.csv"), load_runs("tops")
    expected = summary.groupby(["analysis.busiest.top", "layer"])["top_share"].mean()
    assert means["top_share"].tolist() == pytest.approx(expected.tolist())
    assert Path("tops/figures/top_share_by_layer.png").stat().st_size > 10_000
    html = Path("tops/report.html").read_text(encoding="utf-8")
    assert "<h1>Where do the last" in html and "<dt>top state</dt>" in html
    metrics = {name: each.data.metrics for name, each in tracked()[1].items()}
    assert "headline/last_share" in metrics["analysis.busiest.top=1 seed=0"]
    parent = next(own for name, own in metrics.items() if name.startswith("sweep"))
    for name in ("top_share", "headline/last_share"):
        assert parent[f"setting_means/{name}/analysis.busiest.top 3"] == pytest.approx(means[name].iloc[-1])

    ratexp(*summarise, UNTRACKED)
    assert "analysis.busiest.top=3" in ratexp(*command).out
    runpy.run_path(tmp_path / "site/busiest/test_busiest.py")["test_it_keeps_the_contract"]()


def test_with_nothing_declared_every_number_is_averaged_drawn_and_an_objective(ratexp, tracked):
    plugin("knots")
    sweep = ("train", "-m", *QUICK, "analysis=knots", "seed=0,1,2", "hydra.sweep.dir=sweep")
    printed = ratexp(*sweep, "objective.metric=loss").out
    means = pd.read_csv("sweep/means.csv")
    assert means[["knots", "knots_sd", "score", "score_sd"]].iloc[-1].tolist() == [2, 1, 10, 10]
    assert means["loss"].tolist()[0] == 1, "the curve's last value"
    assert {"knots", "score", "loss"} <= set(load_runs("sweep")) and "knots" in printed and "score" in printed
    assert Path("sweep/figures/knots_by_layer.png").exists()
    parent = tracked()[1]["sweep seed=0,1,2"].data.metrics
    assert (parent["knots"], parent["score"], parent["loss"]) == (2, 10, 1)
    assert "theory" not in printed and "<NA>" not in Path("sweep/report.html").read_text(), "its own verdict"


def test_columns_that_share_a_name_are_never_confused():
    def run(seed):
        return made_up.run(
            seed=seed,
            ours={"x": [1.0 + seed] * 2, "x_sd": 7.0, "seed": 9},
            theirs={"x": [5.0] * 2, "width": 0},
        )

    means = made_up.sweep(run(0), run(2)).tables["means"].iloc[0]
    assert means[["x", "ours_x_sd", "ours_seed", "theirs_x", "width"]].tolist() == [2, 7, 9, 5, 8]
    assert means["x_sd"] == pytest.approx(2**0.5)


def test_an_analysis_keeps_its_traits_under_another_name(ratexp):
    write({"plugins/alias/conf/analysis/fit.yaml": "fit:\n  _target_: ratexp.analyses.mu_fit.mu_fit\n"})
    for name in ("fit", "mu_fit"):
        assert "theory" in ratexp("train", *QUICK, f"analysis={name}", UNTRACKED, f"hydra.run.dir={name}").out
    assert Path("fit/pairs.csv").read_text() == Path("mu_fit/pairs.csv").read_text()


def test_an_option_is_ignored_only_where_its_own_component_says_so(ratexp):
    code = """
import numpy as np
import ratexp

def load(mirror):
    rows = np.eye(24)[::-1] if mirror else np.eye(24)
    return ratexp.Dataset(rows, rows)
"""
    write(
        {"plugins/eye/__init__.py": code, "plugins/eye/conf/data/eye.yaml": "_target_: eye.load\nmirror: 0\n"}
    )
    sweep = ("train", "-m", "data=eye", "data.mirror=0,1", "model=quick", "analysis=[]", UNTRACKED)
    assert "2 of 2 jobs finished" in ratexp(*sweep).out


def test_an_answer_and_its_parts_outlive_their_plugin(ratexp):
    code = """
from ratexp import Answer, Report
from ratexp.contracts import Section

def numbers(run):
    return Report(answer=Answer("Any <knots>?", ["Three."]), parts=[Section("ropes", findings=["Frayed."])])
"""
    plugin("knots", code=code)
    assert (
        "Any <knots>?\nThree."
        in ratexp("train", *QUICK, "analysis=knots", UNTRACKED, "hydra.run.dir=run").out
    )
    shutil.rmtree("plugins/knots")
    ratexp("analyze", "run=run", "analysis=relevance", UNTRACKED)
    page = Path("run/report.html").read_text()
    assert "<h1>Any &lt;knots&gt;?</h1>" in page and "Frayed." in page


def test_a_plugin_migrates_the_results_that_it_stored_earlier(ratexp):
    plugin("knots")
    ratexp("train", *QUICK, "analysis=knots", UNTRACKED, "hydra.run.dir=run")
    migration = (
        "def result(content, folder):\n    return content | {'findings': [f'Was {content[\"format\"]}.']}"
    )
    plugin("knots", "format: 1\nmigrations: {result: knots.older.result}")
    write({"plugins/knots/older.py": migration})
    ratexp("train", *QUICK, "analysis=knots", UNTRACKED, "hydra.run.dir=new")
    assert "Was 0." in load_run("run").findings and "Was 0." not in load_run("new").findings


@pytest.mark.parametrize(
    ("declarations", "key"),
    [
        ("componets: {}", "`componets`: there is no such key"),
        ("components: {knots.numbers: {leading: knots}}", "`components: knots.numbers: leading`"),
        ("components: {knots.numbres: {}}", "`components: knots.numbres`: no file in its conf/"),
        (
            "components: {knots.numbers: {summary: knots.gone}}",
            "`components: knots.numbers: summary`: cannot",
        ),
        ("commands: [", "is not valid YAML"),
    ],
)
def test_a_misdeclared_plugin_names_its_file_and_key_and_fails_only_its_own_runs(ratexp, declarations, key):
    plugin("knots", declarations)
    error = ratexp("train", *QUICK, "analysis=knots", UNTRACKED, "hydra.run.dir=run", code=1).err
    assert str(Path("knots", "plugin.yaml")) in error and key in error and not Path("run").exists()
    assert key in ratexp("plugins").out
    with pytest.raises(AssertionError, match=re.escape(key)):
        check_plugin("knots")
    ratexp("train", *QUICK, "analysis=[]", UNTRACKED)


def test_a_summary_or_a_command_that_fails_costs_nothing_else(ratexp):
    traits = "components: {knots.numbers: {summary: knots.numbers, leading: [nots]}}"
    plugin("knots", traits + "\ncommands: {tie: {run: knots.tie}}")
    error = ratexp(
        "train", "-m", *QUICK, "analysis=knots", "seed=0,1", UNTRACKED, "hydra.sweep.dir=s", code=1
    ).err
    assert "`components: knots.numbers: summary`: its function failed" in error
    assert pd.read_csv("s/means.csv")["knots"].tolist() == [1.5] * 3
    assert "`commands: tie: run`: cannot import knots.tie" in ratexp("tie", code=1).err

    plugin("knots", "components: {knots.numbers: {leading: [nots]}}")
    with pytest.raises(AssertionError, match=r"leading`: the analysis gives no nots"):
        check_plugin("knots")


def test_finding_plugins_imports_none(ratexp):
    plugin(
        "knots",
        "commands: {tie: {run: knots.tie, help: tie a knot}}\ngroups: [ropes]",
        code="raise SystemError",
    )
    write({"plugins/knots/conf/ropes/hemp.yaml": "{}"})
    assert "tie a knot" in ratexp("--help").out
    ratexp("train", *QUICK, "analysis=[]", UNTRACKED)
    assert list(package.toolkit.group_options("ropes")) == ["hemp"]


@pytest.mark.slow
def test_the_framework_works_without_the_rules_the_probe_and_the_tables(tmp_path):
    bare = tmp_path / "bare"
    for name in ("ratexp", "conf", "plugins"):
        shutil.copytree(ROOT / name, bare / name, ignore=shutil.ignore_patterns("rules", "probing", "tables"))
    shutil.copy(ROOT / "train.py", bare)
    small = [
        "data.samples=400",
        "model.widths=[8,4]",
        "model.epochs=1",
        "trainer.engine=reference",
        "trainer.threads=1",
    ]
    command = [
        sys.executable,
        "train.py",
        "-m",
        "seed=0,1",
        *small,
        "analysis=mu_fit",
        UNTRACKED,
        "hydra.sweep.dir=s",
    ]
    done = subprocess.run(command, cwd=bare, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "plugin.yaml" not in done.stderr, done.stderr
    assert "theory" in (bare / "s" / "report.html").read_text(encoding="utf-8")
    assert "Cannot import" not in done.stderr and not (bare / "ratexp" / "rules").exists()


def test_the_framework_holds_no_feature_s_name():
    names = r"\b(mu|mu_fit|escort|adequacy|rule_fidelity|verdict|controls|pairs\.csv|dbn|mnist|probe)\b"
    found = []
    for file in (ROOT / "ratexp" / "framework").rglob("*.py"):
        code = re.sub(
            r'''(?s)""".*?"""|#[^\n]*''', "", file.read_text(encoding="utf-8")
        )  # help and examples may
        found += [(file.name, text) for text in re.findall(r'"[^"\n]*"', code) if re.search(names, text)]
    assert found == []
