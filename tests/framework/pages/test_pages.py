import html
import re
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ratexp
from ratexp import Report
from ratexp.contracts import Result
from ratexp.framework.cli import main
from ratexp.framework.jobs.summary import write_interim_page, write_summary
from ratexp.framework.pages.answer import answers_of
from ratexp.framework.pages.run_page import write_run_page
from ratexp.framework.store import RunFolder, SweepFolder, open_folder
from ratexp.framework.store.manifest import Provenance
from ratexp.framework.store.results import read_result
from ratexp.framework.text import percent, single_number, text_rows
from ratexp.framework.tracking.metrics import run_points

UNTRACKED = "tracking.enabled=false"


def text_of(folder):
    body = (folder.path / "report.html").read_text(encoding="utf-8").partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", body)).split())


def answer_of(folder):
    is_run = isinstance(folder, RunFolder)
    results = folder.results(but=folder.damaged_results()) if is_run else [read_result(folder.path, "sweep")]
    return answers_of(results)[0][0]


def top_of(folder):
    return text_of(folder).partition(answer_of(folder).question)[0]


@pytest.fixture
def copied(sweep, tmp_path):
    return SweepFolder(shutil.copytree(sweep, tmp_path / "sweep"))


@pytest.mark.parametrize(
    ("status", "reason", "said"),
    [
        ("failed", "No <file>.", "This run failed. No <file>."),
        ("killed", "interrupted", "stopped before it finished"),
        ("running", None, "killed with no time to say so"),
    ],
)
def test_a_run_with_no_results_says_how_it_ended(tmp_path, status, reason, said):
    folder = RunFolder(tmp_path)
    folder.create("a run", {"seed": 0, "data": 3}, {}, Provenance(versions={"ratexp": ratexp.__version__}))
    folder.mark(status, reason)
    write_run_page(folder)
    assert said in top_of(folder) and "there are no results" in text_of(folder)


@pytest.mark.slow
def test_a_damaged_result_and_a_plugins_broken_glossary_are_named_at_the_top(copied, tmp_path, monkeypatch):
    (tmp_path / "plugins/knots/conf").mkdir(parents=True)
    (tmp_path / "plugins/knots/glossary.yaml").write_text("terms: [")
    monkeypatch.chdir(tmp_path)
    job = copied.runs()[0]
    (job.path / "analyses/adequacy.json").write_text("{")
    write_run_page(job, "failed", "It broke.")
    named = (
        "It broke.",
        "lacks the results of adequacy",
        "adequacy.json is damaged",
        "glossary.yaml is not YAML",
    )
    assert all(words in top_of(job) for words in named)


@pytest.mark.slow
def test_no_rule_that_the_findings_name_is_cut_and_a_cut_says_where_the_rest_is(copied, monkeypatch):
    monkeypatch.setattr("ratexp.rules.pages._RULES_FOR_A_DECISION", 3)
    job = copied.runs()[0]
    job.update(headlines=None)  # so that its parts are made anew
    write_run_page(job)
    rules, text = pd.read_csv(job.path / "rules.csv"), text_of(job)
    rules = rules.query("predicts")
    chosen = rules[rules["layer"] == rules["layer"][0]]
    assert len(chosen) > 3 and all(reason in text for reason in chosen["reason"])
    assert all(reason in text for reason in rules.groupby(["layer", "decision"]).head(3)["reason"])
    assert "of 16 rows. All are in rules.csv" in text


@pytest.mark.slow
def test_a_sweep_says_at_the_top_that_it_is_incomplete(copied):
    assert "finish" not in top_of(copied)
    copied.runs()[1].mark("killed", "interrupted")
    write_summary(copied)
    assert "Not every job finished" in top_of(copied) and "See job 1" in top_of(copied)
    write_interim_page(copied, "killed")
    assert "sweep was stopped" in text_of(copied) and "1 of 2 jobs finished, 1 killed" in text_of(copied)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "added", "asked"),
    [("rules", "[mu_fit]", "reasons"), ("analysed", "[]", "theory"), ("sweep", "[]", "theory")],
)
def test_analyze_gives_a_folder_of_format_1_the_new_page(tmp_path, monkeypatch, name, added, asked):
    with tarfile.open(Path(__file__).parents[2] / "stored" / "format_1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    assert main(["analyze", f"run={name}", f"analysis={added}", UNTRACKED]) == 0
    folder = open_folder(name)
    answer, text = answer_of(folder), text_of(folder)
    assert asked in answer.question and f"{answer.question} {answer.text}" in text
    assert "Contents" in text and "No glossary.yaml" not in text and "missing." not in top_of(folder)


@pytest.mark.slow
def test_a_probe_with_no_analyses_claims_nothing(tmp_path):
    import torch

    rows = ratexp.testing.example_dataset().train.astype("float32")
    probed = ratexp.probe(torch.nn.Sequential(torch.nn.Linear(24, 8)), rows, ["0"], analysis=[])
    ratexp.save_run(probed, tmp_path / "run", overrides=[UNTRACKED])
    text = text_of(RunFolder(tmp_path / "run"))
    assert "Which parts of the network were read?" in text and "Sequential, given in Python" in text


@pytest.mark.slow
def test_mlflow_scores_a_tree_by_the_rules_that_its_page_names_and_not_by_its_last_layer(sweep):
    points = run_points(RunFolder(sweep / "0").results())
    scores = pd.read_csv(sweep / "0" / "adequacy.csv").set_index("layer")["rule_fidelity"]
    chosen = pd.read_csv(sweep / "0" / "rules.csv")["layer"][0]

    def series(name):
        return {step: value for key, step, value in points if key == name}

    assert scores[chosen] > scores.iloc[-1]
    assert series("rule_fidelity") == pytest.approx({chosen: scores[chosen]})
    assert series("headline/chosen_rule_fidelity") == pytest.approx({0: scores[chosen]})
    assert series("by_layer/rule_fidelity") == pytest.approx(scores.to_dict())


def test_a_plugin_answers_in_its_own_words_whatever_it_calls_its_tables():
    tables = dict.fromkeys(["rules", "adequacy", "pairs", "controls"], pd.DataFrame({"x": [1]}))
    ((answer, _),) = answers_of([Result.of("knots", Report(tables=tables, findings=["Three knots."]), {})])
    assert (answer.question, answer.text) == ("What did the analysis knots find?", "Three knots.")


def test_numbers_carry_no_rounding_noise_and_no_false_certainty():
    table = pd.DataFrame({"x": [2.2e-16, -1e-13, 1.7e-5, np.nan], "n": [3000.0, np.nan, 1, 0]})
    assert text_rows(table, ",") == [["0.000", "3,000"], ["0.000", ""], ["1.7e-05", "1"], ["", "0"]]
    assert [single_number(x) for x in (2.2e-16, 12345.0, np.inf)] == ["0.000", "12,345", "inf"]
    assert [percent(x) for x in (0.99999, 1, 0.00001, 0)] == ["99.9%", "100.0%", "0.1%", "0.0%"]
