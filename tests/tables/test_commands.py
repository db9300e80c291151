"""Tables through the command line: the guide, `ratexp explain`, and names that must stay text."""

import io
import re
import shlex
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest

from ratexp.cli import main
from ratexp.cli.explain import _choose
from ratexp.data.table import example
from ratexp.errors import InputError
from ratexp.rules.rulebook import LayerRules, Rulebook

GUIDE = Path(__file__).parents[2] / "docs" / "guide.md"
NAMES = {"income": "<script>", "debt_ratio": "=1+1", "late_payments": "$x^$", "home": "a[0] (b)"}
VALUES = {"approve": "=2+2", "review": "<script>alert(1)</script>", "decline": "$y^$", "rent": "@loué"}
FRAME = (
    example.loans(600)
    .rename(columns=NAMES)
    .replace(VALUES)
    .assign(applicant_id="=" + pd.RangeIndex(600).astype(str))
)


def test_the_guide_prints_what_it_shows(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    printed = []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL):
        if language == "text":
            assert set(block.splitlines()) <= set(printed)
            continue
        program, *arguments = shlex.split(block)
        if program == "python":
            subprocess.run([sys.executable, *arguments], check=True)
        else:
            assert main(arguments) == 0
        printed = capfd.readouterr().out.splitlines()
    assert len(pd.read_csv("reasons.csv")) == 5
    with pytest.raises(SystemExit):
        example.main([])  # it would overwrite loans.csv


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("odd names")):
        FRAME.to_csv("table.csv", index=False)
        options = "data=table data.path=table.csv data.label=decision model=tree model.leaves=[32,4]"
        assert main(["train", *options.split(), "analysis=adequacy", "hydra.run.dir=run"]) == 0
    return folder / "run"


@pytest.fixture
def explain(run, write, capfd):
    def call(content, *options, code=0):
        capfd.readouterr()
        assert main(["explain", str(run), str(write(content)), *options]) == code
        out, err = capfd.readouterr()
        return pd.read_csv(io.StringIO(out)) if out else None, err

    return call


def test_names_stay_text_and_rows_stay_out_of_mlflow(run, explain):
    page = (run / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert all(text in page for text in ("&lt;script&gt;alert(1)", "=1+1", "$x^$", "a[0] (b)"))
    for table in (pd.read_csv(run / "rules.csv"), explain(FRAME.to_csv(index=False))[0]):
        assert "'=2+2" in set(table["decision"])
        assert not table.astype(str).stack().str.match("[=@]").any()
    mirrored = {path.name for path in run.parent.rglob("*") if run not in path.parents}
    assert "rules.csv" in mirrored and not {"data.npz", "states.npz"} & mirrored


def test_a_table_saved_another_way_gets_the_same_reasons(explain):
    clean, summary = explain(FRAME.to_csv(index=False), "--layer", "1")
    agree = (clean["decision"].str.removeprefix("'") == FRAME["decision"]).sum()
    assert f"own decision in {agree} of 600 rows" in summary
    other = FRAME.iloc[:, ::-1].replace({"own": "OWN "}).rename(columns=lambda name: f" {name.upper()}")
    saved = "\ufeffNew rows\r\n\r\n" + other.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    reasons, _ = explain(saved, "--layer", "1")
    assert reasons["reason"].equals(clean["reason"])
    assert reasons["line"].tolist() == list(range(4, 604))


def test_a_budget_chooses_the_layer(explain):
    assert "with layer 2: 4 rules" in explain(FRAME.to_csv(), "--max-entropy", "2")[1]
    assert "The briefest take" in explain(FRAME.to_csv(), "--max-entropy", "0.1", code=1)[1]
    assert "numbered 1 to 2" in explain(FRAME.to_csv(), "--layer", "0", code=1)[1]


def test_what_training_never_saw_is_pointed_out(explain):
    row = FRAME.head(1).assign(**{"=1+1": None, "a[0] (b)": "boat"})
    reasons, notices = explain(row.to_csv(index=False), "--layer", "1")
    assert re.search(r"\(=1\+1 <= [\d.]+ or missing\)", reasons["reason"][0])
    assert "never was in training" in notices and '"boat"' in notices


def test_refusals(explain, tmp_path):
    assert 'need the columns "=1+1"' in explain(FRAME.drop(columns="=1+1").to_csv(), code=1)[1]
    assert "line 602: this row has 2 cells" in explain(FRAME.to_csv() + "a,1\n", code=1)[1]
    assert "is the input file" in explain("x", "--force", "-o", str(tmp_path / "table.csv"), code=1)[1]


def test_the_least_budget_is_rounded_up_so_that_it_fits():
    book = Rulebook([LayerRules(1, [], 0.97094, 1.0, 0.0, 1.0)], 0.8, None)
    with pytest.raises(InputError, match=r"take 0\.9710"):
        _choose(book, None, 0.9709)
