"""A run's printed rules, applied to the raw rows with no knowledge of the bits, give the reported scores."""

import itertools
import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ratexp_tree import Tree
from scipy.stats import entropy
from sklearn.cluster import KMeans

from ratexp import InputError, Run, load_explainer
from ratexp.analyses.adequacy import adequacy
from ratexp.contracts import Samples
from ratexp.data.table import table
from ratexp.models.rules import Rules
from ratexp.rules.conditions import Rows, describe
from ratexp.rules.reasons import Reasons
from ratexp.rules.ruleset import Rule, RuleSet
from ratexp.rules.sql.queries import write_sql
from ratexp.rules.vocabulary import Vocabulary
from ratexp.tables.encoding import Column, Encoding
from ratexp.tables.migrations import stand_ins
from ratexp.testing import check_model, example_dataset


class Clusters:
    """A model with no rules of its own."""

    def fit(self, dataset, training):
        self.layers = [KMeans(size, random_state=0).fit(dataset.train.astype(float)) for size in (60, 6)]

    def encode(self, samples):
        return [layer.predict(samples.astype(float)) for layer in self.layers]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "rules_for"),
    [
        (lambda: Tree([48, 4, 1]), "decisions"),
        (lambda: Rules([3, 1, 0]), "decisions"),
        (Clusters, "decisions"),
        (Clusters, "states"),
        (Clusters, "labels"),
    ],
)
def test_a_reader_reproduces_the_scores_and_the_explainer_agrees(model, rules_for, messy, holds):
    run = Run.fit(model, table(messy, "decision"))
    report = adequacy(run, rules_for=rules_for)
    run = run.with_tables({}, json.loads(json.dumps(report.records, allow_nan=False)))
    held_out = np.isin(messy.index, np.random.default_rng(0).permutation(len(messy))[:300])
    for scores in report.tables["adequacy"].itertuples():
        rules = report.tables["rules"].query(f"layer == {scores.layer} and predicts")
        meets = np.array([holds(reason, messy) for reason in rules["reason"]])
        given = rules.iloc[meets.argmax(axis=0)].set_axis(messy.index)
        right = (given["decision"] == messy["decision"])[held_out]
        assert right.mean() == pytest.approx(scores.rule_fidelity)
        assert given["right"][held_out].tolist() == pytest.approx(
            right.groupby(given["rule"]).transform("mean").tolist()
        )
        assert given["reason"][held_out].str.count(" [<>]=? | is ").mean() == pytest.approx(scores.conditions)
        assert entropy(given["rule"][~held_out].value_counts(), base=2) == pytest.approx(scores.rule_bits)
        assert scores.rule_bits <= scores.bits + 1e-9
        for rule, met in zip(rules.itertuples(), meets & held_out, strict=True):
            if rule.length and met.any():
                assert rule.right_alone == pytest.approx((messy["decision"][met] == rule.decision).mean())

        explained = load_explainer(run, layer=scores.layer).explain(messy)
        for column in ("code", "reason", "decision", "tested"):
            assert explained[column].tolist() == given[column].tolist()


AGE = Column("age", True, thresholds=(20.0, 30.0, 40.5), missing_bit=True, has_gaps=True)
HOME = Column("home", False, categories=("own", "rent"), missing_bit=True, has_gaps=True)
LATE = Column("late", True, thresholds=(3.0, 9.0), codes=(-7.0, 9.0))
WORDS = Vocabulary([AGE, HOME, LATE])
CELLS = [10, 20, 25, 40.5, 50, np.nan], ["own", "rent", "boat", ""], [-7.0, 0, 3, 5, 9, 12]
GRID = pd.DataFrame(itertools.product(*CELLS), columns=["age", "home", "late"])
VALUES = {name: cells.to_numpy(object if name == "home" else float) for name, cells in GRID.items()}
BITS = np.hstack([column.bits(VALUES[column.name]) for column in WORDS.columns])


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ([(2, False), (0, True), (1, False)], "if 20 < age <= 30"),
        ([(2, False)], "if (age <= 40.5 or missing)"),
        ([(2, False), (3, False)], "if age <= 40.5"),
        ([(4, False), (0, True), (5, True)], 'if home is "rent" and age > 20'),
        (
            [(6, False), (5, False), (4, False)],
            'if home is not "rent" and home is not "own" and home is not missing',
        ),
        ([(7, True)], "if (late > 3 but not 9)"),
        ([(7, False), (9, False)], "if (late <= 3 but not -7 or 9)"),
    ],
)
def test_wording(path, expected):
    assert describe(WORDS.conditions_of_paths([path])[0]) == expected


@given(st.integers(0, len(GRID) - 1), st.lists(st.integers(0, 10), min_size=1, unique=True))
def test_words_conditions_and_sql_select_the_rows_that_the_bits_do(holds, row, tested):
    (conditions,) = WORDS.conditions_of_paths([[(bit, BITS[row, bit]) for bit in tested]])
    expected, frame = (BITS[:, tested] == BITS[row, tested]).all(axis=1), GRID.replace({"home": {"": None}})
    assert np.array_equal(holds(describe(conditions), frame), expected)
    for values in (VALUES, stand_ins(WORDS.columns, Samples.of(BITS))):  # the second as in an older folder
        assert np.array_equal(Rows(values, len(GRID)).meeting(conditions), expected)
    reasons = Reasons(RuleSet([Rule(conditions, 1)], [1]), Encoding(WORDS.columns).schema)
    sql = write_sql(reasons, None, "sqlite", None)
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("t", database)
        assert [bool(code) for (code,) in database.execute(f"SELECT {sql} FROM t")] == expected.tolist()


def test_paths_that_leave_a_gap_are_refused():
    class Gappy(Tree):
        def paths(self, layer):
            return super().paths(layer)[1:]

    with pytest.raises(InputError, match="exactly once"):
        adequacy(Run.fit(lambda: Gappy([4]), example_dataset()))


@pytest.mark.slow
def test_the_model_keeps_the_contract():
    check_model(Rules, max_bits=[2.5, 1], class_weight="balanced")
    with pytest.raises(InputError, match="must fall"):
        Rules([2, 3])
