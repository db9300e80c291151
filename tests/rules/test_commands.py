"""Tables through the command line: the guide, `ratexp explain`, and names that must stay text."""

import io
import re
import shlex
import sqlite3
from contextlib import chdir, closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ratexp import RuleExplainer
from ratexp.data.table import example
from ratexp.errors import InputError
from ratexp.framework.cli import main
from ratexp.rules.layers import LayerRules, choose_layer

GUIDE = Path(__file__).parents[2] / "docs" / "guide.md"
NAMES = {"income": "<script>", "debt_ratio": "=1+1", "late_payments": "$x^$", "home": "a[0] (b)"}
VALUES = {"approve": "=2+2", "review": "<script>alert(1)</script>", "decline": "$y^$", "rent": "@loué"}
FRAME = (
    example.loans(600)
    .rename(columns=NAMES)
    .replace(VALUES)
    .assign(applicant_id="=" + pd.RangeIndex(600).astype(str))
)
pytestmark = pytest.mark.slow  # nearly all of them train


def test_the_guide_runs_and_its_exports_agree(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    printed, quicker = [], ["tracking.enabled=false", "model.max_bits=[2.5]"]
    for language, block in re.findall(r"```(\w+)\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL):
        if language == "text":
            assert set(block.splitlines()) <= set(printed)
            continue
        if language == "csv":
            assert Path("reasons.csv").read_text().splitlines()[0] == block.splitlines()[0]
        if language == "python":
            exec(block, {})
        for program, *arguments in map(shlex.split, block.splitlines() if language == "sh" else ()):
            if program == "python":
                example.main(arguments[2:])
            else:
                assert main(arguments + quicker * (arguments[0] == "train")) == 0
        printed = "".join(capfd.readouterr()).splitlines()

    reasons, loans = pd.read_csv("reasons.csv"), pd.read_csv("loans.csv")
    with closing(sqlite3.connect(":memory:")) as database:
        loans.to_sql("loans", database)
        codes = pd.read_sql(f"SELECT {Path('rules.sql').read_text()} AS code FROM loans", database)["code"]
    assert codes.fillna("").tolist() == reasons["code"].fillna("").tolist()
    exported = RuleExplainer.load("model").explain(loans, loans["decision"])
    assert exported["reason"].tolist() == reasons["reason"].tolist()
    assert main(["export", "runs/loans", "rules.sql"]) == 1  # it would overwrite the file
    with pytest.raises(SystemExit):
        example.main([])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("odd names")):
        FRAME.to_csv("table.csv", index=False)
        options = "data=table data.path=table.csv data.label=decision model=tree model.leaves=[32,4]"
        assert main(["train", *options.split(), "analysis=adequacy", "hydra.run.dir=run"]) == 0
    return folder / "run"


@pytest.fixture
def explain(run, tmp_path, capfd):
    def call(content, *options, code=0, run=run):
        capfd.readouterr()
        (tmp_path / "table.csv").write_bytes(content.encode())
        assert main(["explain", str(run), str(tmp_path / "table.csv"), *options]) == code
        out, err = capfd.readouterr()
        return pd.read_csv(io.StringIO(out)) if out else None, err

    return call


def test_names_stay_text_and_rows_stay_out_of_mlflow(run, explain):
    page = (run / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in page
    assert all(text in page for text in ("&lt;script&gt;alert(1)", "=1+1", "$x^$", "a[0] (b)"))
    for table in (pd.read_csv(run / "rules.csv"), explain(FRAME.to_csv(index=False))[0]):
        assert "'=2+2" in set(table["decision"])
        assert not table.astype(str).stack().str.match("[=@]").any()
    mirrored = {path.name for path in run.parent.rglob("*") if run not in path.parents}
    assert "rules.csv" in mirrored and not {"data.npz", "states.npz"} & mirrored


def test_a_table_saved_another_way_gets_the_same_reasons(explain):
    clean, _ = explain(FRAME.to_csv(index=False), "--layer", "1")
    other = FRAME.iloc[:, ::-1].replace({"own": "OWN "}).rename(columns=lambda name: f" {name.upper()}")
    saved = "\ufeffNew rows\r\n\r\n" + other.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    reasons, _ = explain(saved, "--layer", "1")
    assert reasons["reason"].equals(clean["reason"])
    assert reasons["line"].tolist() == list(range(4, 604))


def test_a_file_with_decisions_gets_reasons_for_those_and_an_audit(run, explain):
    implied, _ = explain(FRAME.drop(columns="decision").to_csv(index=False), "--layer", "2")
    frame = FRAME.assign(sex=["f", "m"] * 300)
    reasons, summary = explain(frame.to_csv(index=False), "--layer", "2", "--by", "sex")
    agrees, has_reason = implied["decision"] == reasons["decision"], reasons["code"].notna()
    assert reasons["decision"].str.removeprefix("'").tolist() == FRAME["decision"].tolist()
    assert f"own decision in {agrees.sum()} of 600 rows" in summary
    assert has_reason[~agrees].any()
    factors = pd.read_csv(run / "factors.csv")
    assert set(zip(reasons["decision"][has_reason], reasons["code"].dropna(), strict=True)) <= set(
        zip(factors["decision"], factors["code"], strict=True)
    )
    rules = pd.read_csv(run / "rules.csv").query("layer == 2").set_index("rule")
    assert rules["code"][reasons["rule"].dropna()].tolist() == reasons["code"].dropna().tolist()
    mine = has_reason[(frame["sex"] == "m") & (frame["decision"] == "$y^$")]
    assert re.search(rf"\$y\^\$ +m +{len(mine)} +{mine.mean():.1%} \(", summary)
    assert (
        "needs each row's real decision"
        in explain(frame.drop(columns="decision").to_csv(), "--by", "sex", code=1)[1]
    )


@pytest.fixture
def trained(tmp_path):
    def train(frame, *options, **saving):
        frame.to_csv(tmp_path / "train.csv", index=False, **saving)
        fixed = f"data=table data.path={tmp_path}/train.csv data.label=decision tracking.enabled=false"
        assert main(["train", *fixed.split(), *options, "analysis=[]", f"hydra.run.dir={tmp_path}/run"]) == 0
        return tmp_path / "run"

    return train


def test_new_rows_are_read_with_the_decimal_mark_of_training(trained, explain):
    debts = np.random.default_rng(0).integers(1_000, 200_000, 600)
    frame = pd.DataFrame(
        {
            "debt": [f"{debt:,}".replace(",", ".") for debt in debts],
            "decision": np.where(debts > 60_000, "deny", "approve"),
        }
    )
    run = trained(frame, "model=rules", "model.max_bits=[1]", "data.decimal=comma")
    assert explain("debt,note\n95.000,a\n9.500,b\n", run=run)[0]["decision"].tolist() == ["deny", "approve"]


def test_labels_match_in_another_form_and_unknown_ones_are_named(trained, explain):
    frame = pd.DataFrame({"late": [0, 1, 2] * 200, "decision": [True, True, False] * 200})
    run = trained(frame, "model=rules", "model.max_bits=[1]")
    assert "own decision in 600 of 600 rows" in explain(frame.astype(int).to_csv(index=False), run=run)[1]
    reasons, notices = explain("late,decision\n0,Truly\n2,\n2,false\n", run=run)
    assert '"Truly"' in notices and reasons["code"].notna().tolist() == [False, False, True]


def test_labels_that_differ_only_in_case_stay_apart(trained, explain):
    frame = pd.DataFrame({"late": [0, 0, 0, 1] * 150, "decision": ["AA", "AA", "Aa", "B"] * 150})
    reasons, summary = explain(
        frame.to_csv(index=False), run=trained(frame, "model=rules", "model.max_bits=[1]")
    )
    assert "own decision in 450 of 600 rows" in summary and 'No rule of layer 1 predicts "Aa"' in summary
    assert reasons["decision"].tolist() == frame["decision"].tolist()


def test_a_budget_chooses_the_layer(explain):
    assert "rules of layer 2 alone" in explain(FRAME.to_csv(), "--max-entropy", "2")[1]
    assert "The briefest take" in explain(FRAME.to_csv(), "--max-entropy", "0.1", code=1)[1]
    assert "numbered 1 to 2" in explain(FRAME.to_csv(), "--layer", "0", code=1)[1]


def test_what_training_never_saw_is_pointed_out(explain):
    row = FRAME.head(1).drop(columns="decision").assign(**{"=1+1": None, "a[0] (b)": "boat"})
    reasons, notices = explain(row.to_csv(index=False), "--layer", "1")
    assert re.search(r"\(=1\+1 <= [\d.]+ or missing\)", reasons["reason"][0])
    assert "never was in training" in notices and "often enough" in notices and "boat" not in notices


def test_refusals(explain, tmp_path):
    assert 'need the columns "=1+1"' in explain(FRAME.drop(columns="=1+1").to_csv(), code=1)[1]
    assert "line 602: this row has 2 cells" in explain(FRAME.to_csv() + "600,1\n", code=1)[1]
    assert "is the input file" in explain("x", "--force", "-o", str(tmp_path / "table.csv"), code=1)[1]


def test_the_least_budget_is_rounded_up_so_that_it_fits():
    layers = [LayerRules(1, 0.97094, 1.0, 0.0, 1.0, "", None)]
    with pytest.raises(InputError, match=r"take 0\.9710"):
        choose_layer(layers, None, 0.9709)
