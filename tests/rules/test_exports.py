"""Whichever way a CSV file reaches an export, a row gets Python's answer, or NULL or an error."""

import csv
import io
import json
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import unicodedata
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import psycopg2
import pytest
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import load_model, scoring_server

from ratexp import InputError, RuleExplainer
from ratexp.rules.sql import doubts
from ratexp.tables.text import fold
from tests.rules.stored_columns import STORED, fitted_on_stored, from_a_run, listed

# A model warns with its own copy of RatexpWarning.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:The DataFrame")]

REFUSALS = (sqlite3.Error, duckdb.Error, psycopg2.Error)
MAY_BE_NULL = {"two words for true", "fractions as categories", "infinity"}  # not every loader keeps them
SERVED = [
    *(
        "money",
        "markers",
        "32 bits",
        "17 digits",
        "whole numbers with gaps",
        "truths with gaps",
        "padded codes",
    ),
    *("missing-like words", "other scripts", "ranks", "zoned datetimes", "times"),
]
RESPELLINGS = [
    *(str.upper, str.lower, str.title, str.casefold),
    *(pattern.format for pattern in ("{}\t", " {} ", "\xa0{}", "{}.", "{}.0", "{},00", "-{}", "{}5", "{}Z")),
    *(
        lambda text, a=a, b=b: text.replace(a, b)
        for a, b in ["_ ", " _", ",.", ".,", "-/", "T ", "0O", "I\u0130"]
    ),
    *(lambda text, a=a: text.replace(a, "") for a in ",$%0k"),
    lambda text: text.replace(" ", "  "),
    lambda text: text[:-1],
    lambda text: text[1:],
    lambda text: f"{text[:1]}\u200b{text[1:]}",
    lambda text: unicodedata.normalize("NFD", text),
    lambda text: "".join(chr(ord(sign) + 0xFEE0) if "!" <= sign <= "~" else sign for sign in text),
]
STRAYS = [
    *("", " ", "NA", "n/a", "?", "None", "true", "FALSE", "1", "0", "new", "inf", "1e3", "0x10", "1_000"),
    *(
        "1,5",
        "0,900",
        "1.200,50",
        "1,2345",
        "$1.5k",
        "(900)",
        "900-",
        "5 m",
        "3-4",
        "8:30",
        "9:30 PM",
        "24:00",
    ),
    *("2023-02-30", "2023-1-5", "01/13/2023", "20230101", "2023", "now", "2022-12-31 23:59:59.9999999"),
    *("2022-12-31 23:30:00-05:00", "2023-01-01 03:30+00:00", "2022-12-31 19:30"),
]


@pytest.fixture(scope="module")
def postgres():
    """A connection to a new PostgreSQL server on loopback, or None where it is not installed."""
    debians = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
    initdb = shutil.which("initdb", path=os.pathsep.join([*debians, os.environ["PATH"]]))
    if os.name != "posix" or not initdb:
        yield None
        return
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", "data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        password = os.urandom(16).hex()
        Path(folder, "password").write_text(password)
        run("initdb", "-U", "tests", "-A", "password", "--pwfile=password", "-E", "UTF8", "--no-locale", "-N")
        options = f"-h 127.0.0.1 -p {port} -k '' -F -c jit=off -c timezone=America/Lima"
        run("pg_ctl", "-o", options, "-l", "log", "-w", "start")
        try:
            address = f"postgresql://tests:{password}@127.0.0.1:{port}/postgres"
            with closing(psycopg2.connect(address)) as connection:
                yield connection
        finally:
            run("pg_ctl", "-m", "immediate", "-w", "stop")


@pytest.fixture(scope="module")
def duck():
    with duckdb.connect(config={"threads": 1}) as database:
        yield database


@pytest.fixture
def loaders(duck, postgres):
    """By name and dialect, what loads a CSV file as the table t and runs a query on it."""

    def in_sqlite(kind):
        def run(query, file):
            header, *rows = csv.reader(io.StringIO(file.read_text(encoding="utf-8")))
            with closing(sqlite3.connect(":memory:")) as database:
                database.execute(f"CREATE TABLE t ({', '.join(f'{name} {kind}' for name in header)})")
                database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(header))})", rows)
                return database.execute(query).fetchall()

        return run

    def in_duckdb(query, file):
        duck.execute("CREATE OR REPLACE TABLE t AS FROM read_csv(?, header = true)", [str(file)])
        return duck.execute(query).fetchall()

    def in_postgres(query, file):
        """It guesses no types, so it is given DuckDB's."""
        columns = [f"{name} {kind}" for name, kind, *_ in in_duckdb("DESCRIBE t", file)]
        try:
            with postgres.cursor() as cursor, file.open(encoding="utf-8") as text:
                cursor.execute(f"CREATE TABLE t ({', '.join(columns).replace('DOUBLE', 'FLOAT8')})")
                cursor.copy_expert("COPY t FROM STDIN CSV HEADER", text)
                cursor.execute(query)
                return cursor.fetchall()
        finally:
            postgres.rollback()

    found = {("as text", "sqlite"): in_sqlite("TEXT"), ("as numbers", "sqlite"): in_sqlite("NUMERIC")}
    found["guessed", "duckdb"] = in_duckdb
    return found | ({("guessed", "postgres"): in_postgres} if postgres else {})


@cache
def query_of(explainer, dialect):
    """For each row's implied code, its code for its real decision, and the first of its ranked codes."""
    implied, real = explainer.to_sql(dialect=dialect), explainer.to_sql("decision", dialect)
    ranked = explainer.to_sql("decision", dialect, "t")
    return f"SELECT {implied}, {real}, reason_code_1 FROM ({ranked}) AS q ORDER BY CAST(place AS INT)"


def sql_answers(explainer, file, dialect, run):
    return list(map(list, run(query_of(explainer, dialect), file)))


def pythons_answers(explainer, rows):
    real = explainer.explain(rows, rows["decision"])["code"]
    return listed(pd.concat([explainer.explain(rows)["code"], real, real], axis="columns"))


def written(rows, file):
    """Write the rows, and return them as the file has them: as text."""
    rows.reset_index(drop=True).to_csv(file, index_label="place")
    return pd.read_csv(file, dtype=str, keep_default_na=False)


def with_every_decision(cells):
    return pd.DataFrame(
        [(cell, decision) for cell in cells for decision in "abc"], columns=["cells", "decision"]
    )


def odd_cells(name, count):
    """A seeded choice of training's texts in other spellings, and of texts that it never had."""
    texts = STORED[name].dropna().astype(str).unique()
    respelled = sorted({respell(text) for text in texts for respell in RESPELLINGS} - set(texts))
    rng = np.random.default_rng(list(name.encode()))
    return [*rng.permutation(respelled)[:count].tolist(), *rng.permutation(STRAYS)[: count // 2].tolist()]


def check_training_file(explainer, frame, file, loaders, may_be_null=False):
    expected = pythons_answers(explainer, written(frame, file))
    for (how, dialect), run in loaders.items():
        got = sql_answers(explainer, file, dialect, run)
        if may_be_null:
            assert all(own in (right, [None] * 3) for own, right in zip(got, expected, strict=True)), dialect
        else:
            assert got == expected, (how, dialect)


def check_odd_cells(explainer, cells, file, loaders):
    """Return how many of the rows got an answer from some engine."""
    rows, expected, answered = written(with_every_decision(cells), file), [], 0
    for start in range(0, len(rows), 3):
        try:
            expected += pythons_answers(explainer, rows[start : start + 3])
        except InputError:
            expected += [[None] * 3] * 3
    for (how, dialect), run in loaders.items():
        with suppress(*REFUSALS if dialect != "sqlite" else ()):
            got = sql_answers(explainer, file, dialect, run)
            for cell, own, right in zip(rows["cells"], got, expected, strict=True):
                is_rewritten = how == "as numbers" and cell.endswith(".0") and right[0] is None  # on loading
                assert own in (right, [None] * 3) or is_rewritten, (cell, how, dialect)
            answered += sum(own[0] is not None for own in got)
    return answered


@pytest.mark.parametrize("name", STORED)
def test_sql_on_the_training_file_and_on_odd_cells(name, loaders, tmp_path):
    explainer, frame = fitted_on_stored(name)
    rows = pd.concat([frame[:24].assign(decision=decision) for decision in "abc"])
    check_training_file(explainer, rows, tmp_path / "t.csv", loaders, name in MAY_BE_NULL)
    cells = [str(STORED[name][0]), *odd_cells(name, 10)]
    assert check_odd_cells(explainer, cells, tmp_path / "t.csv", loaders)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("cities", ["MÜNCHEN", "Mu\u0308nchen", "GIESSEN", "İzmir", "IZMIT", "Eſſen", "Ｅssen", "Bonn\t"]),
        ("other scripts", ["МОСКВА", "омск", "ΠΆΤΡΑΣ", "北京\u3000", "HÀ NỘI", "Ha\u0300 No\u0302\u0323i"]),
        ("several words", ["self_employed", "self  employed", "civil servant\t", "Dr. med", "[X]*."]),
        ("times", ["8:30", "08:30", "9:30 PM", "24:00"]),
        ("money", ["$1,5", "$0,900", "$1.500,00", "$9k", "(9,000)", "€9,000"]),
    ],
)
def test_sql_on_spellings_that_only_python_reads(name, cells, loaders, tmp_path):
    cells = [str(STORED[name][0]), *cells]
    assert check_odd_cells(fitted_on_stored(name)[0], cells, tmp_path / "t.csv", loaders)


def test_plain_characters_change_only_in_case():
    """SQL compares a cell of these characters by itself, and so must know all that Python does to them."""
    characters = "".join(map(chr, range(0xD800)))
    plain = re.findall(f"[{doubts._PLAIN}]", characters)
    assert len(plain) > 30_000
    for character in set(plain) - set(" _ς"):
        assert fold(character) == character.lower() and not unicodedata.combining(character)
        assert character in (fold(character), fold(character).upper())


def test_postgres_refuses_text_where_training_had_numbers(postgres):
    if postgres is None:
        pytest.skip("PostgreSQL is not installed, so these tests leave it out")
    explainer, _ = fitted_on_stored("whole numbers")
    with postgres.cursor() as cursor, pytest.raises(psycopg2.errors.UndefinedFunction):
        cursor.execute(
            f"SELECT {explainer.to_sql(dialect='postgres')} FROM (SELECT '10'::text AS cells) AS t"
        )
    postgres.rollback()


def test_a_runs_sql_on_a_file_of_truths_dates_and_markers(loaders, tmp_path):
    rng, rows = np.random.default_rng(0), 600
    days = pd.Timestamp("2022-06-01") + pd.to_timedelta(rng.integers(400, size=rows), "D")
    frame = pd.DataFrame({"owns": rng.choice(["yes", "no"], rows), "applied": days.strftime("%Y-%m-%d")})
    frame["debt"] = rng.integers(10, size=rows)
    is_declined = ((frame["owns"] == "no") & (days > "2023-03-01")) | (frame["debt"] > 7)
    frame["decision"] = np.where(is_declined, "t", "f")
    frame.to_csv(file := tmp_path / "loans.csv", index=False)
    explainer = from_a_run(file, ["data.missing={debt:[999]}"])
    assert explainer.score(frame, frame["decision"]) > 0.99
    frame.loc[::10, "debt"] = 999
    check_training_file(explainer, frame, tmp_path / "t.csv", loaders)


def test_groups_and_overrides_on_every_engine(messy, loaders, tmp_path):
    groups = {"money": ["income", "debt_ratio"], "record": ["late_payments", "years_employed", "home"]}
    explainer = RuleExplainer(max_rules=3, groups=groups, min_right=0.8)
    explainer.fit(messy.drop(columns="decision"), messy["decision"])
    overridden = messy[:200].assign(decision=messy["decision"].to_numpy()[-200:])
    rows = pd.concat([messy[:200], overridden])
    check_training_file(explainer, rows, tmp_path / "t.csv", loaders)
    expected = listed(explainer.explain(rows, rows["decision"]))
    assert served(explainer, tmp_path / "model")(rows.to_csv()) == expected


def requests_of(rows):
    """The rows in each form of JSON that MLflow's server takes."""
    cells = rows.astype(object).where(rows.notna(), None)
    records = cells.to_dict("records")
    return {
        "records": {"dataframe_records": records},
        "split": {"dataframe_split": cells.to_dict("split")},
        "instances": {"instances": records},
        "instances with NaN": {"instances": cells.where(rows.notna(), np.nan).to_dict("records")},
        "inputs by row": {"inputs": records},
        "inputs by column": {"inputs": cells.to_dict("list")},
    }


def served(explainer, folder):
    """What passes a request to MLflow's own handler, and gives the rows of its answer."""
    explainer.save(folder)
    model = load_model(str(folder))

    def ask(body):
        kind, text = ("text/csv", body) if isinstance(body, str) else ("application/json", json.dumps(body))
        response = scoring_server.invocations(text, kind, model, model.metadata.get_input_schema())
        return [list(row.values()) for row in json.loads(response.response)["predictions"]]

    return ask


@pytest.mark.parametrize("name", SERVED)
def test_the_served_model_on_the_training_file_and_on_odd_cells(name, tmp_path):
    explainer, frame = fitted_on_stored(name)
    ask, file = served(explainer, tmp_path / "model"), tmp_path / "t.csv"
    as_text = written(frame[:24], file)
    expected = listed(explainer.explain(frame[:24], frame["decision"][:24]))
    assert ask(file.read_text(encoding="utf-8")) == expected
    for rows in (as_text, pd.read_csv(file)):
        expected = listed(explainer.explain(rows, rows["decision"]))
        for form, request in requests_of(rows).items():
            assert ask(request) == expected, form
    for cell in odd_cells(name, 2):
        rows = written(with_every_decision([cell]), file)
        try:
            expected = listed(explainer.explain(rows, rows["decision"]))
        except InputError:
            with pytest.raises(MlflowException):
                ask(file.read_text(encoding="utf-8"))
        else:
            assert ask(file.read_text(encoding="utf-8")) == expected, cell


def test_the_server_changes_no_cell(tmp_path):
    rng, count = np.random.default_rng(0), 900
    frame = pd.DataFrame({"age": rng.integers(38, 50, count), "defaulted": rng.random(count) < 0.3})
    frame["region"] = rng.choice(["NA", "EU", "EU"], count)
    decisions = (frame["age"] > 43) | frame["defaulted"] | (frame["region"] == "NA")
    explainer = RuleExplainer().fit(frame, decisions.rename("decision"))
    ask = served(explainer, tmp_path / "model")
    records = [
        {"age": 43.9, "defaulted": "false", "region": "EU", "decision": "true"},
        {"age": 40, "defaulted": "false", "region": "EU", "decision": "false"},
        {"age": 40, "defaulted": False, "region": "NA", "decision": True},
        {"age": 40, "defaulted": False, "decision": True},
    ]
    rows = pd.DataFrame(records)
    expected = listed(explainer.explain(rows, rows["decision"]))
    assert expected[0][0] == "age:high" and expected[2] != expected[3]
    for request in [*requests_of(rows).values(), {"dataframe_records": records}, {"instances": records}]:
        assert ask(request) == expected
    assert ask({"inputs": records[0]}) == expected[:1]
    header, *lines = rows.to_csv(index_label="id").splitlines()
    assert ask("\n".join([header, *(f"{line}," for line in lines)])) == expected
    for broken in (f"{header}\n{lines[0]},7", f"{header}\n0,40", f"{header},age\n{lines[0]},7", ""):
        with pytest.raises(MlflowException, match=r"cells for 5 names|More than one|no CSV"):
            ask(broken)


def test_a_score_keeps_its_fraction_in_every_export(loaders, tmp_path):
    frame = pd.DataFrame({"debt": np.arange(300) % 100})
    explainer = RuleExplainer(bands=[50]).fit(frame, frame["debt"].rename("decision"))
    rows = pd.DataFrame({"debt": [20, 70, 70, 20], "decision": [50, 50.5, np.nan, np.nan]})
    expected = listed(explainer.explain(rows, rows["decision"]))
    ask = served(explainer, tmp_path / "model")
    for request in [*requests_of(rows).values(), rows.to_csv()]:
        assert ask(request) == expected
    written(rows, file := tmp_path / "t.csv")
    for (how, dialect), run in loaders.items():
        codes = [row[1] for row in sql_answers(explainer, file, dialect, run)]
        assert codes == [row[0] for row in expected], (how, dialect)
