"""SQLite and DuckDB give every row the reason that Python does, for an estimator's rules and for a run's."""

import csv
import io
import re
import sqlite3
from contextlib import closing
from datetime import date, time
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlglot
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from ratexp import InputError, RuleExplainer, load_explainer
from ratexp.framework.cli import main
from tests.rules.stored_columns import (
    STEPS,
    STORED,
    UNREADABLE,
    chosen,
    fitted_on,
    fitted_on_stored,
    from_a_run,
    listed,
)

WORDS = st.text(alphabet="aAéÉ'\"`\\%;-,()${} ", max_size=5)
VALUES = WORDS | st.sampled_from(["NA", "null", "true", "2.0", "'); DROP TABLE t; --"])
RANKED = [f"reason_{part}_{rank}" for rank in range(1, 5) for part in ("code", "words")]


def in_sqlite(query, frame):
    is_text = {name: frame[name].map(type).isin([Decimal, date, time]).any() for name in frame}
    frame = frame.astype({name: "string" for name in frame if is_text[name]})  # it has no such types
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("t", database, index=False)
        return pd.read_sql(query, database)


def in_duckdb(query, frame):
    with duckdb.connect() as database:
        floats = {name: pa.array(frame[name].to_numpy()) for name in frame.select_dtypes(np.floating)}
        cells = {name: pa.Array.from_pandas(frame[name]) for name in frame} | floats  # NaN stays NaN
        database.register("t", pa.table(cells))
        return database.sql(query).df()


ENGINES = {"sqlite": in_sqlite, "duckdb": in_duckdb}


def assert_sql_is_python(explainer, frame, decisions="decision", engines=ENGINES):
    """The implied code, the code for the real decision, and the ranked codes and words."""
    frame = frame.reset_index(drop=True)
    factors = explainer.factors(frame, frame[decisions])
    ranked = pd.DataFrame(index=frame.index)
    for name in RANKED:
        _, part, rank = name.split("_")
        ranked[name] = factors[part][factors["rank"] == int(rank)]
    expected = ranked.assign(
        implied_code=explainer.explain(frame)["code"],
        real_code=explainer.explain(frame, frame[decisions])["code"],
    )
    for dialect, run in engines.items():
        implied, real = explainer.to_sql(dialect=dialect), explainer.to_sql(decisions, dialect)
        query = explainer.to_sql(decisions, dialect, "t")
        codes = f"{implied} AS implied_code, {real} AS real_code"
        got = run(f"SELECT *, {codes} FROM ({query}) AS q ORDER BY place", frame.assign(place=frame.index))
        assert listed(got[expected.columns]) == listed(expected), dialect


@pytest.mark.slow
@settings(max_examples=2, phases=[Phase.generate])  # shrinking would train for minutes
@given(st.lists(WORDS, min_size=6, max_size=6), st.lists(VALUES, min_size=5, max_size=5), st.integers(0, 99))
def test_both_doors_give_the_same_rules_and_sql_the_same_reasons(tmp_path_factory, names, values, seed):
    rng, rows = np.random.default_rng(seed), 400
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
    frame.assign(decision=decisions).to_parquet(file := tmp_path_factory.mktemp("run") / "table.parquet")
    exported = from_a_run(file)
    pd.testing.assert_frame_equal(exported.rules_, explainer.rules_)

    new = frame.apply(lambda cells: cells.sample(frac=1, random_state=rng).reset_index(drop=True))
    cuts = [float(cut) for cut in re.findall(r"(?:>|<=) (\S+)", explainer.to_sql(names[5]))]
    new.loc[::2, names[0]] = rng.choice([0.0, *cuts], rows // 2)
    new.loc[::9, names[0]] = np.nan
    new.loc[::11, names[2]] = "never seen"
    new[names[5]] = rng.permutation(decisions)
    both = pd.concat([frame.assign(**{names[5]: decisions}), new])
    for door in (explainer, exported):
        assert_sql_is_python(door, both, names[5])


@pytest.mark.slow
@pytest.mark.parametrize("name", STORED)
def test_sql_meets_a_column_as_it_is_stored(name):
    explainer, frame = fitted_on_stored(name)
    every_pair = pd.concat([frame[:24].assign(decision=decision) for decision in ("a", "B ", "c", None)])
    assert_sql_is_python(explainer, every_pair)


@pytest.mark.parametrize("name", UNREADABLE)
def test_a_column_that_sql_cannot_read_is_refused_by_name(name):
    explainer, _ = fitted_on(UNREADABLE[name])
    with pytest.raises(InputError, match='cannot read the column "cells"'):
        explainer.to_sql()


def test_new_rows_may_have_another_case_or_a_marker():
    explainer, frame = fitted_on(chosen("rent", "own", "other"))
    assert_sql_is_python(explainer, frame.assign(cells=frame["cells"].str.upper() + " "))
    explainer, frame = fitted_on_stored("money")
    assert_sql_is_python(explainer, frame.assign(cells=frame["cells"].mask(STEPS % 5 == 0, "N/A")))


@pytest.mark.parametrize("name", ["pay", "Pay (net)", "order", "current_date"])
def test_sqlite_misses_a_column_that_the_table_lacks(name):
    frame = pd.DataFrame({name: STEPS, "decision": STEPS > 9})
    explainer = RuleExplainer().fit(frame[[name]], frame["decision"])
    assert_sql_is_python(explainer, frame)
    with pytest.raises(pd.errors.DatabaseError, match="no such column"):
        in_sqlite(f"SELECT {explainer.to_sql()} FROM t", frame[["decision"]])


def test_names_that_an_engine_cannot_tell_apart_are_refused():
    explainer = RuleExplainer().fit(pd.DataFrame({"t": STEPS % 2, "T": STEPS}), STEPS > 9)
    assert '"T" <= 9' in explainer.to_sql(dialect="postgres")
    with pytest.raises(InputError, match='"t", "T" have one name'):
        explainer.to_sql(dialect="duckdb")


def test_the_ranking_of_an_earlier_query_is_not_read():
    explainer, frame = fitted_on(pd.Series(STEPS))
    assert_sql_is_python(explainer, frame.assign(reason_ranking="0101"))


@pytest.fixture(scope="module")
def additive():
    """Six columns count, so that a reason is a choice among them."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1500, 6)).round(1), columns=list("uvwxyz"))
    frame["home"] = rng.choice(["own", "it's ${rent}\\"], len(frame))
    score = frame[list("uvwxyz")].sum(axis=1) + (frame["home"] == "own") + rng.normal(size=len(frame))
    decisions = np.where(score > 1, "decline", "approve")
    wording = {"u": {"high": {"code": "U'1", "words": "Too much 'u';\n-- \\ ${x}"}}}
    explainer = RuleExplainer(wording=wording, min_right=0.8).fit(frame, decisions)
    return explainer, frame.assign(decision=decisions)[:300]


@pytest.mark.slow
def test_ranks_wording_and_withheld_reasons(additive):
    explainer, frame = additive
    factors, reasons = (
        explainer.factors(frame, frame["decision"]),
        explainer.explain(frame, frame["decision"]),
    )
    assert factors["rank"].max() == 4 and "U'1" in set(factors["code"])
    assert 0 < (reasons["code"].isna() & reasons["right"].notna()).mean() < 0.5
    assert_sql_is_python(explainer, frame)
    implied = in_sqlite(explainer.to_sql(table="main.t"), frame)[["reason_code", "reason_words"]]
    assert listed(implied) == listed(explainer.explain(frame)[["code", "reason"]])


@pytest.mark.slow
@pytest.mark.parametrize("dialect", ["postgres", "spark", "bigquery", "snowflake"])
def test_other_dialects_mean_the_same_once_translated(dialect):
    def translated(query, frame):
        arrows = "SET lambda_syntax = 'ENABLE_SINGLE_ARROW';"  # as the lowest sqlglot writes lambdas
        return in_duckdb(arrows + sqlglot.transpile(query, dialect, "duckdb")[0], frame)

    frame = pd.DataFrame(
        {"a b": STORED["money"], "Home": chosen("it's", 'a"b')[::-1].array, "n": STEPS % 5 / 2}
    )
    decisions = np.where((STEPS > 7) & (frame["Home"] == "it's") & (frame["n"] > 1), "no", "yes")
    explainer = RuleExplainer().fit(frame, decisions)
    assert_sql_is_python(explainer, frame.assign(decision=decisions), engines={dialect: translated})


@pytest.mark.slow
def test_a_runs_sql_meets_a_text_file_however_it_is_loaded(tmp_path):
    rng, rows = np.random.default_rng(0), 600
    pay, region = rng.integers(5_000, 70_000, rows), rng.choice(["NA", "EU", "AS"], rows)
    years, debt = rng.choice(["?", "2", "9", "10"], rows), rng.choice([-999, 1, 5, 12], rows)
    is_declined = ((pay <= 41_317) & (region == "NA")) | ((years == "?") & (debt == 1))
    columns = pay, region, years, debt, np.where(is_declined, "N/A", "approve")
    lines = [", ".join(map(str, row)) for row in zip(*columns, strict=True)]
    (file := tmp_path / "typed.csv").write_text("\n".join(["pay, region, years, debt, decision", *lines]))
    explainer = from_a_run(file, ["data.missing={debt:[-999]}"])
    header, *cells = csv.reader(io.StringIO(file.read_text()))
    by_pandas = pd.read_csv(file, keep_default_na=False)
    assert explainer.score(by_pandas, by_pandas[" decision"]) > 0.99
    by_pandas["decision"] = by_pandas[" decision"]

    def imported_as_text(query, _):
        return in_sqlite(query, pd.DataFrame(cells, columns=header).reset_index(names="place"))

    assert_sql_is_python(explainer, by_pandas, "decision")
    assert_sql_is_python(explainer, by_pandas, "decision", {"sqlite": imported_as_text})

    options = ["--decision-column", "decision", "--dialect", "spark", "--table", "db.t"]
    assert main(["export", str(tmp_path / "run"), str(tmp_path / "rules.sql"), *options]) == 0
    written = load_explainer(tmp_path / "run").to_sql("decision", "spark", "db.t")
    assert (tmp_path / "rules.sql").read_text() == written + "\n" and "FROM `db`.`t`" in written
    assert main(["export", str(tmp_path / "run"), str(tmp_path / "other.sql"), "--dialect", "oracle"]) == 1
    assert not (tmp_path / "other.sql").exists()


@pytest.mark.parametrize(
    "decisions",
    [[True, True, False, False], [3, 3, 7, 7], [0.0, 0.0, 1.0, 1.0], ["a"] * 4, ["AA", "AA", "Aa", "Aa"]],
)
def test_decisions_of_any_type(decisions):
    frame = pd.DataFrame({"n": [2, 9, 10, None] * 20, "real": decisions * 20})
    explainer = RuleExplainer().fit(frame[["n"]], frame["real"])
    assert_sql_is_python(explainer, pd.concat([frame, frame.assign(real=decisions[::-1] * 20)]), "real")


def test_bands_take_a_column_of_scores_or_of_their_names():
    frame = pd.DataFrame({"debt": np.arange(90) % 30, "score": np.arange(90) % 30 / 10})
    explainer = RuleExplainer(bands={"low": 1, "mid": 2, "high": np.inf}).fit(frame[["debt"]], frame["score"])
    frame["band"] = explainer.predict(frame)
    frame.loc[:5, "score"] = [1, 1.01, 2, 2.01, np.nan, -3]
    for name in ("score", "band"):
        assert_sql_is_python(explainer, frame, name)


@pytest.mark.slow
def test_groups_and_overrides_are_as_in_python(messy, tmp_path):
    groups = {"it's money": ["income", "debt_ratio"], "record": ["late_payments", "years_employed", "home"]}
    explainer = RuleExplainer(max_rules=3, groups=groups, min_right=0.8)
    explainer.fit(messy.drop(columns="decision"), messy["decision"]).save(tmp_path / "rules.json")
    overridden = messy.assign(decision=messy["decision"].to_numpy()[::-1])
    assert set(groups) <= set(explainer.explain(messy, messy["decision"])["code"])
    assert explainer.explain(overridden, overridden["decision"])["reason"].str.contains("another").any()
    assert_sql_is_python(RuleExplainer.load(tmp_path / "rules.json"), pd.concat([messy, overridden]))
