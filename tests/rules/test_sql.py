"""SQLite gives every row the code that Python does, for an estimator's rules and for a run's."""

import io
import re
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ratexp import RuleExplainer, load_explainer
from ratexp.cli import main

WORDS = st.text(alphabet="aAé'\"\\%;-,() ", max_size=5)
VALUES = WORDS | st.sampled_from(["NA", "null", "true", "2.0", "'); DROP TABLE t; --"])


def codes_in_sqlite(expression, frame):
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("t", database, index=False)
        return [code for (code,) in database.execute(f"SELECT {expression} FROM t ORDER BY rowid")]


def codes_in_python(reasons):
    return reasons["code"].astype(object).where(reasons["code"].notna(), None).tolist()


def from_a_run(frame, decisions, folder, file="table.parquet", options=()):
    """Train on a file, and open what `ratexp export` writes."""
    if frame is not None:
        frame.assign(decision=decisions).to_parquet(folder / file)
    data = ["data=table", f"data.path={folder / file}", "data.label=decision", *options]
    rest = ["model=rules", "model.max_bits=[4]", "analysis=[]", "tracking.enabled=false"]
    assert main(["train", *data, *rest, f"hydra.run.dir={folder}/run"]) == 0
    assert main(["export", str(folder / "run"), str(folder / "rules.json")]) == 0
    return RuleExplainer.load(folder / "rules.json")


@pytest.mark.slow
@settings(max_examples=6)
@given(st.lists(WORDS, min_size=6, max_size=6), st.lists(VALUES, min_size=5, max_size=5), st.integers(0, 99))
def test_both_doors_give_the_same_rules_and_sqlite_the_same_codes(tmp_path_factory, names, values, seed):
    rng, rows = np.random.default_rng(seed), 300
    names = [f"{number}{name}" for number, name in enumerate(names)]
    columns = [
        rng.normal(0, 10.0 ** rng.integers(-8, 12), rows),
        (rng.integers(-5, 6, rows) / 10).astype(np.float32),
        rng.choice(np.array([*values, "plain"], object), rows),
        rng.random(rows) < 0.5,
        pd.Categorical(rng.integers(3, size=rows)),
    ]
    frame = pd.DataFrame(dict(zip(names, columns, strict=False)))
    frame[names[1:3]] = frame[names[1:3]].mask(rng.random((rows, 2)) < 0.15)
    effects = [rng.normal(size=9)[pd.factorize(frame[name])[0] % 9] for name in names[2:5]]
    score = sum(effects) + frame[names[0]] / frame[names[0]].std() + 3 * frame[names[1]].fillna(rng.normal())
    decisions = np.array(["it's", 'a "no"', "x"])[np.digitize(score, score.quantile([0.4, 0.7]))]
    explainer = RuleExplainer(max_bits=4).fit(frame, decisions)
    exported = from_a_run(frame, decisions, tmp_path_factory.mktemp("run"))
    pd.testing.assert_frame_equal(exported.rules_, explainer.rules_)

    new = frame.apply(lambda cells: cells.sample(frac=1, random_state=rng).reset_index(drop=True))
    cuts = [float(cut) for cut in re.findall(r"(?:>|<=) (\S+)", explainer.to_sql())]
    new.loc[::2, names[0]] = rng.choice([0.0, *cuts], rows // 2)
    new.loc[::9, names[0]] = np.nan
    new.loc[::11, names[2]] = "never seen"
    new[names[5]] = rng.permutation(decisions)
    for door in (explainer, exported):
        assert codes_in_sqlite(door.to_sql(), new) == codes_in_python(door.explain(new))
        assert codes_in_sqlite(door.to_sql(names[5]), new) == codes_in_python(
            door.explain(new, new[names[5]])
        )


@pytest.mark.slow
def test_a_runs_sql_meets_a_text_file_as_it_was_typed(tmp_path):
    rng, rows = np.random.default_rng(0), 600
    pay, region = rng.integers(20_000, 70_000, rows), rng.choice(["NA", "EU", "a, b"], rows)
    years, debt = rng.choice(["?", "2", "9", "10"], rows), rng.choice([-999, 1, 5], rows)
    is_declined = ((pay <= 41_317) & (region == "NA")) | ((years == "?") & (debt == 1))
    decisions = np.where(is_declined, "N/A", "approve")
    written = {"NA": "NA", "EU": "EU", "a, b": '"a, b"'}
    columns = pay, map(written.get, region), years, debt, decisions
    lines = [", ".join(map(str, row)) for row in zip(*columns, strict=True)]
    text = "\n".join(["pay, region, years, debt, decision", *lines])
    (tmp_path / "typed.csv").write_text(text)
    explainer = from_a_run(None, None, tmp_path, "typed.csv", ["data.missing={debt:[-999]}"])
    stored = pd.read_csv(io.StringIO(text.replace(', "', ',"')), keep_default_na=False)
    reasons = explainer.explain(stored, decisions)
    assert explainer.score(stored, decisions) > 0.99
    assert 'region is "NA"' in " ".join(reasons["reason"][is_declined])
    assert codes_in_sqlite(explainer.to_sql(), stored) == codes_in_python(explainer.explain(stored))
    assert codes_in_sqlite(explainer.to_sql("decision"), stored) == codes_in_python(reasons)


@pytest.mark.slow
def test_a_run_finds_a_sharp_limit_and_meets_a_parquet_file_as_it_is_stored(tmp_path):
    rng, rows = np.random.default_rng(0), 2000
    frame = pd.DataFrame(
        {
            "pay": rng.integers(41_000, 41_600, rows),
            "rate": (rng.integers(1, 6, rows) / 10).astype(np.float32),
            "home": rng.choice(["own ", "rent"], rows),
            "term": rng.choice(["6", "12", "120"], rows),
        }
    )
    is_risky = (frame["rate"] > 0.15) & (frame["home"] == "own ") & (frame["term"] != "120")
    decisions = np.where(frame["pay"] > 41_317, "approve", np.where(is_risky, "decline", "review"))
    explainer = from_a_run(frame, decisions, tmp_path)
    assert "if pay > 41317" in set(explainer.rules_["reason"]) and explainer.score(frame, decisions) == 1
    assert codes_in_sqlite(explainer.to_sql(), frame) == codes_in_python(explainer.explain(frame))
    assert load_explainer(tmp_path / "run").to_sql() == explainer.to_sql()


@pytest.mark.slow
@pytest.mark.parametrize("decisions", [[True, True, False, False], [3, 3, 7, 7], ["a"] * 4])
def test_numbers_stored_as_text_and_decisions_of_other_types(decisions):
    frame = pd.DataFrame({"n": ["2", "9", "10", None] * 20, "real": decisions * 20})
    explainer = RuleExplainer().fit(frame[["n"]], frame["real"])
    assert explainer.score(frame, frame["real"]) == 1
    assert codes_in_sqlite(explainer.to_sql(), frame) == codes_in_python(explainer.explain(frame))
    assert codes_in_sqlite(explainer.to_sql("real"), frame) == codes_in_python(
        explainer.explain(frame, frame["real"])
    )


@pytest.mark.slow
def test_a_score_column_is_cut_into_the_bands_and_twin_columns_count_once():
    frame = pd.DataFrame({"debt": np.arange(90) % 30, "score": np.arange(90) % 30 / 10})
    twins = frame.assign(home="own")[["home", "home", "debt"]]
    explainer = RuleExplainer(bands=[1, 2]).fit(twins, frame["score"])
    frame.loc[:5, "score"] = [1, 1.01, 2, 2.01, np.nan, -3]
    expected = codes_in_python(explainer.explain(frame, frame["score"]))
    assert codes_in_sqlite(explainer.to_sql("score"), frame) == expected and expected.count(None) == 4
