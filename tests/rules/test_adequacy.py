import io

import numpy as np
import pytest
from ratexp_tree import Tree
from sklearn.metrics import mutual_info_score

from ratexp.analyses.adequacy import adequacy
from ratexp.contracts import Dataset, Run
from ratexp.data.table import table
from ratexp.data.table.example import loans
from ratexp.errors import RatexpWarning
from ratexp.rules.fidelity import held_out_information, majorities, shortfall
from ratexp.testing import check_analysis, check_data


class Prefixes:
    """Layer n keeps the first 4 - n bits."""

    def fit(self, dataset, training):
        pass

    def encode(self, samples):
        return [samples[:, :width] > 0.5 for width in (3, 2, 1)]

    def decode(self, layer, states):
        return np.pad(states.astype(float), ((0, 0), (0, layer - 1)), constant_values=0.5)


TRAIN = np.array([[0, 0, 0], [0, 1, 0], [1, 0, 0], [1, 1, 0]])
TEST = np.array([[0, 0, 0], [1, 1, 0], [1, 1, 1], [1, 0, 0]])


def test_a_case_small_enough_to_count():
    run = Run.fit(Prefixes, Dataset(TRAIN, TEST, list("aaab"), list("abba")))
    report = adequacy(run, target=0.9)
    table = report.tables["adequacy"]
    assert table["bits"].tolist() == [2, 2, 1]
    assert table["unseen"].tolist() == [0.25, 0, 0]
    assert table["fidelity"].tolist() == [0.75, 1, 0.5]
    assert table["fidelity_se"].tolist() == pytest.approx(np.sqrt([5 * 3, 6 * 2, 4 * 4]) / 8**1.5)
    assert table["reconstruction"].tolist() == pytest.approx([0, 1 / 12, 1 / 6])
    assert table["label_information"][2] == pytest.approx(
        mutual_info_score(TRAIN[:, 0], list("aaab")) / np.log(2)
    )
    assert table["rule_fidelity"].isna().all() and "rules" not in report.tables
    assert report.findings[0].startswith("Layer 2 is the most compressed")
    assert report.metrics == {"guess_fidelity": 0.5, "adequate_layer": 2}


def test_says_when_no_layer_is_adequate_or_labels_are_absent():
    report = adequacy(Run.fit(Prefixes, Dataset(TRAIN, TEST, list("aaab"), list("cccc"))))
    assert report.findings[0].startswith("No layer reaches the target of 80%")
    report = adequacy(Run.fit(Prefixes, Dataset(TRAIN * 0.9, TEST * 0.9)))
    assert "no labels" in report.findings[0]
    assert report.tables["adequacy"]["fidelity"].isna().all()


@pytest.mark.slow
def test_named_flags_get_rules():
    rows = np.tile(TRAIN, (20, 1))
    dataset = Dataset(rows, rows, rows[:, 0], rows[:, 0], feature_names=["rain", "wind", "snow"])
    rules = adequacy(Run.fit(Prefixes, dataset)).tables["rules"].head(2)
    assert rules[["layer", "reason", "decision"]].to_numpy().tolist() == [
        [3, "if not (rain)", "0"],
        [3, "if rain", "1"],
    ]


@pytest.mark.slow
def test_a_layer_that_only_memorises_gets_no_credit_for_rules():
    """With a state for each row, the states' majorities are the labels themselves."""

    class Memory(Prefixes):
        def encode(self, samples):
            return [samples]

    rows = np.random.default_rng(0).random((600, 40)) < 0.5
    dataset = Dataset(rows[:400], rows[400:], rows[:400, 0], rows[400:, 0], feature_names=range(40))
    run = Run.fit(Memory, dataset)
    assert adequacy(run).tables["adequacy"]["rule_fidelity"][0] < 0.7
    assert adequacy(run, rules_for="labels").tables["adequacy"]["rule_fidelity"][0] == 1


@pytest.mark.slow
def test_passes_the_contract_checks(messy):
    check_analysis(adequacy)
    with pytest.warns(RatexpWarning, match="applicant_id"):
        check_data(table, path=messy, label="decision")


def test_ties_and_unseen_groups_take_the_commoner_label():
    assert majorities(np.array([0, 0, 1, 1, 1]), np.array([0, 1, 1, 2, 2]), 3).tolist() == [1, 2, 1]


def test_held_out_information_is_not_fooled_by_tiny_groups():
    labels = np.random.default_rng(0).integers(4, size=4000)
    train, test = np.split(labels, 2)
    assert held_out_information(np.arange(2000), train, np.arange(2000, 4000), test) == 0
    assert held_out_information(train // 2, train, test // 2, test) == pytest.approx(1, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("decision", [None, "approve"])
def test_ten_rows_and_one_label(decision):
    frame = loans(10).assign(**({"decision": decision} if decision else {}))
    report = adequacy(Run.fit(Tree, table(frame, "decision")))
    scores = report.tables["adequacy"]
    assert scores["rule_fidelity"].tolist() == scores["fidelity"].tolist()
    report.plots["adequacy_by_bits"].figure.savefig(io.BytesIO())


@pytest.mark.slow
def test_approving_everyone_reaches_no_target():
    """Declines are 3% of the rows. The first bit tells nothing of them, and the second tells a third."""
    rows = np.array([[0, 0], [1, 0]] * 495 + [[1, 1]] * 10)
    labels = ["approve"] * 970 + ["decline"] * 30
    dataset = Dataset(rows, rows, labels, labels, feature_names=["a", "b"])
    with pytest.warns(RatexpWarning, match='No rule of layer 1 predicts "decline"'):
        report = adequacy(Run.fit(lambda: Tree([1]), dataset))
    assert "adequate_layer" not in report.metrics
    assert all(
        text.startswith("No layer") and 'never gives "decline"' in text for text in report.findings[:2]
    )
    assert report.tables["rules_by_decision"]["recall"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("found", "false_alarms", "expected"),
    [
        (90, 10, ""),
        (20, 0, 'misses most rows of "no"'),
        (90, 85, "does not clearly beat"),
        (90, 700, "falls below"),
    ],
)
def test_what_it_takes_to_reach_a_target(found, false_alarms, expected):
    labels = np.repeat([0, 1], [2900, 100])
    answers = np.repeat([0, 1, 0], [2900 - false_alarms, false_alarms + found, 100 - found])
    why = shortfall(answers, labels, answers, labels, ["yes", "no"], target=0.8)
    assert why.startswith(expected) and bool(why) == bool(expected)


def test_the_figure_is_redrawn_from_the_stored_table():
    run = Run.fit(Prefixes, Dataset(TRAIN, TEST, list("aaab"), list("abba")))
    stored = adequacy(run).tables["adequacy"].assign(fidelity=0.25)
    (plot,) = adequacy.draw_stored(run.with_tables({"adequacy": stored}), target=0.9).values()
    assert plot.data["fidelity"].tolist() == [0.25] * 3


@pytest.mark.slow
def test_the_tree_on_the_credit_table(data_root):
    dataset = table(data_root / "credit" / "decisions.csv", "decision")
    scores = adequacy(Run.fit(lambda: Tree([16, 8]), dataset)).tables["adequacy"]
    assert scores["rule_fidelity"].tolist() == pytest.approx([0.711, 0.659], abs=0.025)
    assert scores["rule_bits"].tolist() == pytest.approx(scores["bits"].tolist())
