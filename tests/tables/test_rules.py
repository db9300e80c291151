"""The printed rules, applied to the raw rows with no knowledge of the bits, give the reported scores."""

import itertools
import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ratexp_tree import Tree
from scipy.stats import entropy
from sklearn.cluster import KMeans

from ratexp.analyses.adequacy import adequacy
from ratexp.contracts import Run
from ratexp.errors import InputError
from ratexp.rules.conditions import Vocabulary, match
from ratexp.rules.reasons import give_reasons
from ratexp.rules.rulebook import Rulebook
from ratexp.rules.search import find_rules
from ratexp.tables import Encoding, Source, read_table
from ratexp.tables.encoding import Column


class Clusters:
    """A model with no paths of its own."""

    def fit(self, dataset, training):
        self.layers = [KMeans(size, random_state=0).fit(dataset.train.astype(float)) for size in (60, 6)]

    def encode(self, samples):
        return [layer.predict(samples.astype(float)) for layer in self.layers]


def holds(reason, frame):
    rows = pd.Series(True, frame.index)
    for clause in [] if reason == "always" else reason.removeprefix("if ").split(" and "):
        if found := re.fullmatch(r"\((\w+) <= (\S+) or missing\)", clause):
            rows &= (frame[found[1]] <= float(found[2])) | frame[found[1]].isna()
        elif found := re.fullmatch(r"(\w+) is (not )?(.+)", clause):
            cells = frame[found[1]]
            rows &= (cells.isna() if found[3] == "missing" else cells == json.loads(found[3])) ^ bool(
                found[2]
            )
        else:
            rows &= frame.eval(clause)
    return rows.to_numpy(bool)


@pytest.mark.parametrize(
    ("model", "rules_for"),
    [
        (lambda: Tree([48, 4, 1]), "decisions"),
        (Clusters, "decisions"),
        (Clusters, "states"),
        (Clusters, "labels"),
    ],
)
def test_a_reader_reproduces_the_scores_and_explain_agrees(model, rules_for, messy_loans, load):
    report = adequacy(Run.fit(model, load(messy_loans)[0]), rules_for=rules_for)
    book = Rulebook.from_json(json.loads(json.dumps(report.records["rules"])))
    frame = pd.read_csv(messy_loans)
    held_out = np.isin(frame.index, np.random.default_rng(0).permutation(len(frame))[:300])
    for scores in report.tables["adequacy"].itertuples():
        rules = report.tables["rules"].query(f"layer == {scores.layer}")
        applies = np.array([holds(reason, frame) for reason in rules["reason"]])
        assert (applies.sum(axis=0) == 1).all()
        given = rules.iloc[applies.argmax(axis=0)].set_axis(frame.index)
        right = (given["decision"] == frame["decision"])[held_out]
        assert right.mean() == pytest.approx(scores.rule_fidelity)
        assert given["right"][held_out].tolist() == pytest.approx(
            right.groupby(given["rule"]).transform("mean").tolist()
        )
        assert given["reason"][held_out].str.count(" [<>]=? | is ").mean() == pytest.approx(scores.conditions)
        assert entropy(given["rule"][~held_out].value_counts(), base=2) == pytest.approx(scores.rule_bits)
        assert scores.rule_bits <= scores.bits + 1e-9

        table = read_table(Source(messy_loans))
        explained = give_reasons(book.layers[scores.layer - 1], Encoding.from_json(book.encoding), table)
        for column in ("rule", "reason", "decision", "tested"):
            assert explained[column].tolist() == given[column].tolist()


AGE = Column("age", True, thresholds=(20.0, 30.0, 40.5), missing_bit=True, has_gaps=True)
HOME = Column("home", False, categories=("own", "rent"), missing_bit=True, has_gaps=True)
WORDS = Vocabulary.of_table(Encoding([AGE, HOME]))


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ([], ("always", 0)),
        ([(2, False), (0, True), (1, False)], ("if 20 < age <= 30", 2)),
        ([(2, False)], ("if (age <= 40.5 or missing)", 1)),
        ([(2, False), (3, False)], ("if age <= 40.5", 1)),
        ([(4, False), (0, True), (5, True)], ('if home is "rent" and age > 20', 2)),
        ([(4, False), (6, False)], ('if home is not "own" and home is not missing', 2)),
    ],
)
def test_wording(path, expected):
    assert WORDS.describe(path) == expected


@given(
    st.sampled_from([10.0, 20.0, 25.0, 50.0, np.nan]), st.sampled_from(["own", "rent", "boat", ""]), st.data()
)
def test_words_select_the_rows_that_the_bits_do(age, home, data):
    grid = pd.DataFrame(itertools.product([10, 20, 25, 40.5, 50, np.nan], ["own", "rent", "boat", ""]))
    bits = np.hstack([AGE.bits(grid[0].to_numpy()), HOME.bits(grid[1].to_numpy(object))])
    row = np.hstack([AGE.bits(np.array([age])), HOME.bits(np.array([home], object))])[0]
    tested = data.draw(st.lists(st.integers(0, 6), unique=True))
    reason, _ = WORDS.describe([(bit, row[bit]) for bit in tested])
    frame = pd.DataFrame({"age": grid[0], "home": grid[1].replace("", None)})
    assert np.array_equal(holds(reason, frame), (bits[:, tested] == row[tested]).all(axis=1))


def test_the_search_sees_past_a_greedy_split():
    """Bit 2 is the best single test, but bits 0 and 1 together decide, in 2 bits at most."""
    rng = np.random.default_rng(0)
    bits = rng.random((4000, 5)) < [0.35, 0.35, 0.5, 0.5, 0.5]
    classes = (bits[:, 0] ^ bits[:, 1]).astype(int)
    bits[:, 2] = classes ^ (rng.random(4000) < 0.2)
    paths = find_rules(bits, classes, np.arange(5), max_bits=2, max_conditions=2)
    assert sorted(map(sorted, paths)) == [[(0, a), (1, b)] for a in (False, True) for b in (False, True)]


@given(st.integers(1, 300), st.floats(0, 5), st.integers(1, 4))
def test_the_search_keeps_its_limits(rows, max_bits, max_conditions):
    rng = np.random.default_rng(rows)
    bits = rng.random((rows, 6)) < 0.4
    paths = find_rules(bits, bits[:, :4].sum(axis=1), np.arange(6), max_bits, max_conditions)
    shares = np.bincount(match(paths, rows, lambda bit, chosen: bits[chosen, bit]))
    assert entropy(shares, base=2) <= max_bits + 1e-6
    assert max(map(len, paths)) <= max_conditions


def test_paths_that_leave_a_gap_are_refused():
    with pytest.raises(InputError, match="exactly once"):
        match([[(0, True)]], 2, lambda bit, rows: rows == 0)
