import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from ratexp.analyses.commands import rationalize as main
from ratexp.errors import InputError, RatexpWarning
from ratexp.tables import Source
from ratexp.tables.outcomes import read_outcomes

LOG = "who,decision\n" + "".join(f"p{row},{name}\n" for row, name in enumerate("aaaaaaabbc"))


@pytest.fixture
def rationalize(write, tmp_path, capsys):
    def run(content, *options):
        assert main([str(write(content)), *options, "--force", "-o", str(tmp_path / "out.csv")]) == 0
        return pd.read_csv(
            tmp_path / "out.csv", dtype={"code": str}, keep_default_na=False
        ), capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (LOG, ["--column", "Decision"]),
        ("decision\n" + "\n".join("aaaaaaabbc"), ["--column", "decision"]),
        ("outcome,count\nc,1\na,3\nb,2\na,4\n", []),
        ("outcome,count\na,7\nb,2\nc,1\n", ["--column", "outcome"]),
        ("\ufeffMy shares\r\n\r\nOutcome; Probability \r\na;0,7\r\n;\r\nb;0,2\r\nc;0,1\r\n", []),
        ("outcome,probability\na,70%\nb,20%\nc,10%\n", []),
        ("outcome,count\na,７０\nb,20\nc,１0\n", []),
        ("a,7\nb,2\nc,1\n", ["--header", "false", "--counts", "column_2"]),
        ("a,7\nb,2\nc,1\n", ["--header", "outcome,count"]),
        (LOG + "q,-\n", ["--column", "decision", "--missing", "[-]"]),
        (f"outcome,u,n\na,{np.log(7)},1\nb,{np.log(2)},1\nc,0,1\n", ["--utilities", "u"]),
    ],
)
def test_every_form_gives_the_reference_values(content, options, rationalize):
    table, printed = rationalize(content, *options, "--max-entropy", "0.511910")
    assert table["outcome"].tolist() == ["a", "b", "c"]
    assert table["p"].tolist() == pytest.approx([0.907407, 0.074074, 0.018519], abs=1e-6)
    assert table["code"].str.len().tolist() == [1, 2, 2]
    for figure in ("1.1568 -> 0.5119 bits, 0.6449 saved", "0.1885 bits", "0.5000 bits of", "at least 20.74%"):
        assert figure in printed


def test_a_distortion_budget_and_dropped_outcomes(rationalize):
    table, printed = rationalize("x,count\na,70\nNA,29\nrare,1\nnever,0\n", "--max-distortion", "0.2")
    assert (table["p"] * np.log2(table["p"] / table["q"])).sum() == pytest.approx(0.2)
    assert table["outcome"][table["dropped"]].tolist() == ["rare"]
    assert 'left: "rare".' in printed and "1% of the real decisions" in printed


def test_ties_and_a_budget_that_does_not_bind(rationalize):
    tied = "x,count\na,4\nb,4\nc,2\n"
    printed = rationalize(tied, "--max-entropy", "0.5")[1]
    assert "0.8219 bits" in printed and "arbitrary" in printed
    assert "nothing changes" in rationalize(tied, "--max-entropy", "9")[1]


def test_names_stay_text(rationalize):
    table, printed = rationalize("x,count\n=1+1,3\n\x1b[2J$x^$,2\n", "--max-entropy", "0.5")
    assert table["outcome"].tolist() == ["'=1+1", "[2J$x^$"]
    assert "\x1b" not in printed


def test_says_when_a_count_column_is_not_used(rationalize):
    with pytest.warns(RatexpWarning, match="add --counts count"):
        table, _ = rationalize("x,count\na,1\na,1\nb,8\n", "--column", "x", "--max-entropy", "1")
    assert table["q"].tolist() == pytest.approx([2 / 3, 1 / 3])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LOG, '--column NAME.*"who", "decision"'),
        ("x,count\na,1\nb,-1\n", "line 3: counts cannot be negative"),
        ("x,count\na,1\nb,\n", 'line 3: "count" is missing'),
        ("x,count\na,1\nb,many\n", 'line 3.*\n.*"many"'),
        ("a,7\nb,2\nc,1\n", "header seems to be missing.*--header false"),
        ("x,count\na,0\n", "sum to 0"),
        ("x,count\na,2\nb,1\n,3\n", "line 4: this outcome has no name"),
        ("x,count\nTotal,3\na,2\nb,1\n", "line 2: this row is a total"),
        ("x,count\na,2\nb,1\nAll,3\n", "line 4: this row is a total"),
        ("x,count\na,2\nb,1\nTotal decisions,3\n", "line 4: this row is a total"),
        ("x,probability\na,0.5\nb,0.4\n", r"sum to 0\.9, not 1"),
        ("x,utility\na,1\na,2\n", "line 3: this outcome is listed again"),
        ("x,y,count\na,b,1\n", 'which of "x", "y"'),
        ("x;count\na;1.200\nb;300\n", "--decimal point or --decimal comma"),
    ],
)
def test_refusals(content, message, rationalize):
    with pytest.raises(InputError, match=message):
        rationalize(content, "--max-entropy", "1")


def test_overwrites_nothing(write, tmp_path):
    log, other = write(LOG), write("mine", "other.csv")
    (tmp_path / "link.csv").symlink_to(log)
    command = [str(log), "--column", "decision", "--max-entropy", "1"]
    for option in ("--output", "--curve"):
        with pytest.raises(InputError, match="is the input file"):
            main([*command, "--force", option, str(tmp_path / "link.csv")])
        with pytest.raises(InputError, match="--force"):
            main([*command, option, str(other)])
    assert (log.read_text(), other.read_text()) == (LOG, "mine")


@pytest.mark.slow
def test_the_curve_is_written_and_no_torch_is_loaded(write, tmp_path):
    command = [str(write(LOG)), "--column", "decision", "--max-entropy", "0.8", "--curve"]
    script = (
        "import sys; from ratexp.analyses.commands import rationalize as main\n"
        "for name in ('curve.csv', 'curve.pdf'): main([*sys.argv[1:], name])\n"
        "assert not {'torch', 'mlflow', 'hydra'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, *command], cwd=tmp_path, check=True)
    curve = pd.read_csv(tmp_path / "curve.csv")
    assert np.interp(0.8, curve["entropy"], curve["distortion"]) == pytest.approx(0.067185, abs=1e-4)
    assert (tmp_path / "curve.pdf").read_bytes().startswith(b"%PDF")


def test_an_outcome_may_be_named_like_a_total_or_a_header(rationalize):
    table, _ = rationalize("x,count\nall clear,4\ntotal loss,2\nb,1\n", "--max-entropy", "1")
    assert len(table) == 3
    with pytest.raises(InputError, match='It has "n", "purpose"'):
        rationalize("n,purpose\n7,rent\n2,utilities\n1,food\n", "--column", "purpos", "--max-entropy", "1")


def test_a_single_outcome_has_no_price(rationalize):
    assert "0.0000 bits of distortion" in rationalize("x,count\na,3\n", "--max-distortion", "1")[1]


def test_stray_spellings_are_one_outcome_in_any_script(write):
    spelled = ["late pay", "late pay", "Late_pay", "ＬＡＴＥ pay", "Ärger", "ärger.", "Ärger"]
    outcomes = read_outcomes(Source(write("\n".join(["why", *spelled]))), "why", None)
    assert outcomes.names.tolist() == ["late pay", "Ärger"] and outcomes.q.tolist() == [4 / 7, 3 / 7]
