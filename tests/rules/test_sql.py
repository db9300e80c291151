"""SQLite gives every row the code that Python does."""

import re
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ratexp import RuleExplainer

WORDS = st.text(alphabet="aAé'\"\\%;-,() ", max_size=5)
VALUES = WORDS | st.sampled_from(["NA", "null", "true", "2.0", "'); DROP TABLE t; --"])


def codes_in_sqlite(expression, frame):
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("t", database, index=False)
        return [code for (code,) in database.execute(f"SELECT {expression} FROM t ORDER BY rowid")]


def codes_in_python(reasons):
    return reasons["code"].astype(object).where(reasons["code"].notna(), None).tolist()


@pytest.mark.slow
@settings(max_examples=12)
@given(st.lists(WORDS, min_size=6, max_size=6), st.lists(VALUES, min_size=5, max_size=5), st.integers(0, 99))
def test_sqlite_and_python_give_the_same_codes(names, values, seed):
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

    new = frame.apply(lambda cells: cells.sample(frac=1, random_state=rng).reset_index(drop=True))
    cuts = [float(cut) for cut in re.findall(r"(?:>|<=) (\S+)", explainer.to_sql())]
    new.loc[::2, names[0]] = rng.choice([0.0, *cuts], rows // 2)
    new.loc[::9, names[0]] = np.nan
    new.loc[::11, names[2]] = "never seen"
    new[names[5]] = rng.permutation(decisions)
    assert codes_in_sqlite(explainer.to_sql(), new) == codes_in_python(explainer.explain(new))
    assert codes_in_sqlite(explainer.to_sql(names[5]), new) == codes_in_python(
        explainer.explain(new, new[names[5]])
    )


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
