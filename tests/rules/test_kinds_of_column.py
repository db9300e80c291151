"""Rules on amounts, ordered values, dates and categories, in the user's own words."""

import json

import numpy as np
import pandas as pd
import pytest

from ratexp import RuleExplainer, load_explainer
from ratexp.errors import InputError
from ratexp.framework.cli import main

pytestmark = pytest.mark.slow

ROWS = 800
RNG = np.random.default_rng(0)
DAYS = pd.Series(pd.Timestamp("2021-03-01") + pd.to_timedelta(RNG.integers(900, size=ROWS), "D"))
STEPS = RNG.integers(6, size=ROWS)
SIZES = ["XS", "S", "M", "L", "XL", "XXL"]


def pick(*values):
    return np.array(values, dtype=object)[STEPS]


@pytest.mark.parametrize(
    ("cells", "is_yes", "reason"),
    [
        (DAYS, DAYS >= "2022-07-01", "x >= 2022-07-01"),
        (DAYS.dt.strftime("%b-%y"), DAYS < "2022-01-01", "x < 2022-01-01"),
        (DAYS.dt.date, DAYS.between("2022-02-01", "2022-12-31"), "2022-02-01 <= x < 2023-01-01"),
        (pick("8:15", "8:50", "9:10", "12:00", "17:45", "23:59"), STEPS > 1, "x >= 09:00"),
        (pd.Categorical(pick(*SIZES), SIZES, ordered=True), STEPS > 2, 'x > "M"'),
        (pick("<5", "5-9", "10-49", "50-99", "100-499", "500+"), STEPS > 2, 'x > "10-49"'),
        (pick("<1", "1", "2", "10", "11", ">11"), STEPS > 3, "x > 10"),
        (pick("<1", "1", "2", "10", "11", ">11"), STEPS == 0, 'x <= "<1"'),
        (pick("waived", "€5", "€7", "€20", "€30", "€45"), STEPS == 0, 'x is "waived"'),
        (pick("waived", "€5", "€7", "€20", "€30", "€45"), np.isin(STEPS, [1, 2]), "x <= 10"),
        (pick(0.1, 0.2, 0.5, 1.5, 2.5, np.inf), STEPS == 5, "x > 3"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_cut_is_printed_as_the_column_is_written(cells, is_yes, reason, tmp_path):
    X, y = pd.DataFrame({"x": cells}), np.where(is_yes, "yes", "no")
    RuleExplainer().fit(X, y).save(tmp_path / "rules.json")
    explainer = RuleExplainer.load(tmp_path / "rules.json")
    assert explainer.predict(X).tolist() == y.tolist()
    assert set(explainer.explain(X)["reason"][y == "yes"]) == {f"if {reason}"}


def test_stray_case_in_the_decisions_makes_no_new_one():
    y = pick("approve", "approve", "Approve ", "decline", "DECLINE", "decline")
    explainer = RuleExplainer().fit(X := pd.DataFrame({"x": STEPS}), y)
    assert explainer.classes_.tolist() == ["approve", "decline"]
    assert explainer.explain(X, y)["code"].notna().all()


def test_a_saved_explainer_holds_only_the_categories_that_it_prints(tmp_path):
    towns = np.array([f"Town{first}{second}" for first in "abcd" for second in "abcde"])[
        RNG.integers(20, size=ROWS)
    ]
    X = pd.DataFrame({"town": towns, "pay": np.append(RNG.integers(9000, size=ROWS - 1), 123_457)})
    y = (towns == "Townbc") | (X["pay"] > 7000)
    RuleExplainer().fit(X, y).save(tmp_path / "rules.json")
    saved = json.dumps(json.loads((tmp_path / "rules.json").read_text()))
    assert {town for town in towns if town in saved} == {"Townbc"} and "123457" not in saved


def test_columns_labelled_with_numbers_go_by_label():
    X = pd.DataFrame(RNG.random((300, 2)))
    for training in (X, X[[1, 0]]):
        explainer = RuleExplainer().fit(training, X[0] > 0.5)
        assert explainer.score(X[[1, 0]], X[0] > 0.5) == explainer.score(X, X[0] > 0.5) > 0.98
    with pytest.raises(InputError, match="need the columns"):
        RuleExplainer().fit(X, X[0] > 0.5).predict(X.set_axis([1, 2], axis=1))


def test_a_table_saved_in_other_ways_gives_the_same_rules(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pay = RNG.integers(10, 300, ROWS) * 10_000
    decision = np.where(np.where(DAYS < "2022-01-01", pay > 900_000, STEPS > 2), "approve", "decline")
    band = pick("<5", "5-9", "10-49", "50-99", "100-499", "500+")
    typed = pd.DataFrame({"day": DAYS, "pay": pay, "staff": band, "decision": decision})
    expected = RuleExplainer().fit(typed.drop(columns="decision"), decision).explain(typed)["reason"].tolist()

    written = typed.assign(
        day=DAYS.dt.strftime("%d.%m.%Y"), pay=[f"{each:_} kr".replace("_", ".") for each in pay]
    )
    (tmp_path / "a.csv").write_text(f"Loans\n\n{written.to_csv(sep=';', index=False)}Total;1 kr;;\n")
    typed.to_excel("b.xlsx", index=False)
    typed.to_parquet("c.parquet")
    options = "data=table data.label=decision model=rules model.max_bits=[3.5] tracking.enabled=false"
    assert main(["train", *options.split(), "data.path=a.csv", "hydra.run.dir=run"]) == 0
    assert load_explainer("run").explain(typed)["reason"].tolist() == expected
    with_decisions = []
    for name in ("a.csv", "b.xlsx", "c.parquet"):
        assert main(["explain", "run", name, "-o", f"{name}.csv"]) == 0
        with_decisions.append(pd.read_csv(f"{name}.csv")["reason"].tolist())
    assert with_decisions[0] == with_decisions[1] == with_decisions[2]
