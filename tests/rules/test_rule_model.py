"""An explainer's MLflow model gives Python's answers, in this process and from a server that lacks ratexp."""

import json
import warnings
from contextlib import suppress
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import numpy as np
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import load_model

from ratexp import RatexpWarning, RuleExplainer

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::ratexp.RatexpWarning")]


@pytest.fixture(autouse=True)
def plain_folder(workspace, monkeypatch):
    """MLflow opens no model from a path with %20 in it, as the workspace's has."""
    monkeypatch.chdir(workspace.parent)


@pytest.fixture(scope="module")
def loans():
    rng, rows = np.random.default_rng(0), 1200
    frame = pd.DataFrame(
        {
            "region": rng.choice(["NA", "EU"], rows),
            "branch": rng.choice(["01", "north", "south"], rows),
            "late": rng.integers(4, size=rows),
            "rate": (rng.integers(1, 6, rows) / 10).astype(np.float32),
            "pay": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(1, 9, rows) * 500.5),
            "owns": rng.random(rows) < 0.5,
            "applied": rng.choice(["2022-12-30", "2023-01-02", "2023-02-01"], rows),
        }
    )
    risks = [frame["region"] == "NA", frame["branch"] == "01", frame["late"] > 1, frame["rate"] > 0.15]
    risks += [~(frame["pay"] > 2000), ~frame["owns"], frame["applied"] > "2023"]
    frame["decision"] = np.array(["approve", "N/A", "decline"])[np.digitize(sum(risks), [3.5, 4.5])]
    return frame


@pytest.fixture(scope="module")
def explainer(loans):
    with warnings.catch_warnings(action="ignore", category=RatexpWarning):
        return RuleExplainer(min_right=0.6).fit(loans.drop(columns="decision"), loans["decision"])


def as_records(table):
    return table.astype(object).where(table.notna(), None).to_dict("records")


def test_a_server_without_ratexp_gives_pythons_answers(
    loans, explainer, spawn, free_port, monkeypatch, wait_until
):
    explainer.save("model")
    assert "ratexp" not in Path("model/requirements.txt").read_text() + Path("model/conda.yaml").read_text()
    Path("absent").mkdir()
    Path("absent/ratexp.py").write_text("raise ImportError('ratexp is not installed')")
    monkeypatch.setenv("PYTHONPATH", str(Path("absent").resolve()))
    options = ["--env-manager", "local", "--host", "127.0.0.1", "--port", free_port]
    server = spawn("models", "serve", "-m", "model", *options, module="mlflow")

    def is_up():
        with suppress(OSError), urlopen(f"http://127.0.0.1:{free_port}/ping", timeout=5):
            return True
        return server.poll() is not None

    def ask(body):
        is_csv = isinstance(body, str)
        headers = {"Content-Type": "text/csv" if is_csv else "application/json"}
        text = body if is_csv else json.dumps(body, allow_nan=False)
        with urlopen(
            Request(f"http://127.0.0.1:{free_port}/invocations", text.encode(), headers)
        ) as response:
            return json.loads(response.read(), parse_constant=pytest.fail)["predictions"]

    wait_until(is_up)
    assert server.poll() is None, server.output()
    rows = loans[:200].assign(decision=loans["decision"][:200].mask(loans["late"] == 0, "unheard of"))
    expected = as_records(explainer.explain(rows, rows["decision"]))
    assert None in {row["code"] for row in expected}
    assert "region:NA" in str(expected) and "branch:01" in str(expected)
    assert ask(rows.to_csv(index=False)) == expected
    assert ask({"dataframe_records": as_records(rows)}) == expected
    assert ask({"instances": as_records(rows)}) == expected
    alike = rows[(rows["branch"] == "01") & (rows["region"] == "NA")]  # no other cell shows these are text
    assert ask(alike.to_csv(index=False)) == [expected[row] for row in alike.index]

    assert ask(rows.to_csv(index=False, lineterminator=",\n").replace(",\n", "\n", 1)) == expected

    gaps = rows.assign(region=rows["region"].mask(rows["late"] == 1))
    assert ask({"dataframe_records": as_records(gaps)}) == as_records(
        explainer.explain(gaps, gaps["decision"])
    )
    implied = {"dataframe_records": as_records(rows.drop(columns="decision")), "params": {"implied": True}}
    assert ask(implied) == as_records(explainer.explain(rows))
    for name in ("Decision", "outcome"):
        with pytest.raises(HTTPError) as refusal:
            ask(rows.rename(columns={"decision": name}).to_csv(index=False))
        with refusal.value as response:
            assert response.code == 400 and 'no column "decision"' in json.load(response)["message"]


def test_in_this_process_it_takes_the_training_table(loans, explainer):
    explainer.save("model")
    rows = loans.sample(frac=0.5, random_state=0)
    answers = load_model("model").predict(rows)
    assert answers.index.equals(rows.index)
    assert as_records(answers) == as_records(explainer.explain(rows, rows["decision"]))
    assert list(answers) == load_model("model").metadata.get_output_schema().input_names()


@pytest.mark.parametrize(
    ("decisions", "bands"), [([False, True], None), ([3, 7], None), ([0.2, 0.9], [0.5]), ([310, 790], [500])]
)
def test_decisions_and_scores_keep_their_type(decisions, bands):
    rows = pd.DataFrame({"late": [0, 5] * 20, "outcome": decisions * 20})
    explainer = RuleExplainer(bands=bands).fit(rows[["late"]], rows["outcome"])
    explainer.save("model")
    assert as_records(load_model("model").predict(rows)) == as_records(
        explainer.explain(rows, rows["outcome"])
    )


def test_in_this_process_a_column_may_have_any_type(loans, explainer):
    explainer.save("model")
    rows = loans.astype({"region": "category", "late": float, "applied": "datetime64[s]", "owns": "boolean"})
    expected = as_records(explainer.explain(loans, loans["decision"]))
    assert as_records(load_model("model").predict(rows)) == expected
    with pytest.raises(MlflowException, match="Give a DataFrame"):
        load_model("model").predict(loans.astype(str).fillna("").to_dict("list"))
