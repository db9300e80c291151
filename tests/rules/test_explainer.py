"""`ratexp.RuleExplainer`, as its user sees it."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest, entropy
from sklearn.metrics import precision_recall_fscore_support
from sklearn.utils.estimator_checks import check_estimator

from ratexp import InputError, RatexpWarning, RuleExplainer
from ratexp.data.table.example import loans

pytestmark = pytest.mark.slow  # each fits rules


def applicants(rows, seed):
    """About 3% are declined, by a smooth score."""
    frame = loans(rows, seed).drop(columns=["applicant_id", "decision"])
    risk = 5 * frame["debt_ratio"] + 1.1 * frame["late_payments"] - 1.2 * np.log(frame["income"] / 40_000)
    return frame, pd.Series(np.where(risk > 4.8, "decline", "approve"), name="outcome")


@settings(max_examples=6)
@given(st.integers(1, 10**6))
def test_a_reason_holds_as_printed_and_is_never_for_another_decision(fitted, holds, seed):
    """New rows with holes anywhere, values on thresholds, an unknown category, and arbitrary decisions."""
    rng, rules = np.random.default_rng(seed), fitted.rules_.set_index("code")
    frame = loans(200, seed).assign(debt_ratio=rng.integers(-40, 80, 200) / 1000)
    frame["home"] = rng.choice(["rent", "own", "mortgage", "boat"], 200)
    frame = frame.mask(rng.random(frame.shape) < 0.1).set_axis(rng.permutation(200))
    real = rng.choice([*fitted.classes_, "unheard of"], 200)
    rules = rules.query("predicts")
    meets = pd.DataFrame({code: holds(reason, frame) for code, reason in rules["reason"].items()})

    implied = fitted.explain(frame)
    assert implied.index.equals(frame.index)
    assert implied["code"].tolist() == meets.idxmax(axis=1).tolist()
    assert implied["decision"].tolist() == fitted.predict(frame).tolist()

    reasons = fitted.explain(frame, real)
    given = reasons.dropna(subset="code")
    assert all(holds(reason, frame.loc[[label]]) for label, reason in given["reason"][:40].items())
    assert reasons["decision"].tolist() == real.tolist() and "unheard of" not in set(given["decision"])
    assert reasons["reason"][reasons["code"].isna()].str.startswith(("no factor", "the row clearly")).all()


def test_rules_keep_the_budget_and_are_true_when_read_alone(fitted, messy, holds):
    assert 2.5 < entropy(fitted.explain(messy)["code"].value_counts(), base=2) <= 3.5
    for rule in fitted.rules_.query("conditions > 0 and share > 0.02").itertuples():
        assert messy["decision"][holds(rule.reason, messy)].mode()[0] == rule.decision


@pytest.mark.parametrize("max_rules", [1, 2, 5])
def test_rules_and_conditions_are_limited(messy, max_rules):
    explainer = RuleExplainer(max_rules=max_rules, max_conditions=2).fit(
        messy[:600].iloc[:, 1:-1], messy["decision"][:600]
    )
    rules = explainer.rules_.query("predicts")
    assert len(rules) == max_rules and rules["conditions"].max() <= 2
    assert explainer.explain(messy)["code"].notna().all()


def test_a_policy_is_found_exactly_with_round_limits_and_a_list_of_categories():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "gain": np.where(rng.random(3000) < 0.2, rng.integers(1, 20_000, 3000), 0),
            "job": rng.choice(list("abcdefg"), 3000),
        }
    )
    frame.loc[:19, ["gain", "job"]] = [[4999, "a"], [5001, "a"]] * 10
    decisions = (frame["gain"] > 5000) & frame["job"].isin(["a", "d"])
    explainer = RuleExplainer().fit(frame, decisions)
    assert set(explainer.explain(frame[decisions])["reason"]) == {
        'if gain > 5000 and job is one of ("a", "d")'
    }
    other = RuleExplainer(random_state=1).fit(
        frame.iloc[::-1, ::-1], decisions[::-1].map({True: "y", False: "n"})
    )
    assert set(other.explain(frame[decisions])["code"]) == set(explainer.explain(frame[decisions])["code"])


def test_rare_declines_get_short_reasons_to_decline():
    explainer, (new, real) = RuleExplainer().fit(*applicants(8000, 0)), applicants(20_000, 1)
    declined = explainer.explain(new, real)[real == "decline"]
    assert 0.02 < len(declined) / len(new) < 0.04
    assert declined["code"].notna().mean() >= 0.95 and declined["conditions"].mean() <= 4
    assert set(declined["code"].dropna()) == {"debt_ratio:high", "late_payments:high", "income:low"}


def test_class_weights_and_the_warning_of_a_decision_that_no_rule_gives():
    frame, decisions = applicants(2000, 0)
    decisions = decisions.mask((decisions == "decline") & (frame.index % 4 > 0), "approve")
    with pytest.warns(RatexpWarning, match='No rule predicts "decline"'):
        plain = RuleExplainer(max_bits=1, max_conditions=1).fit(frame, decisions)
    for weights in ("balanced", {"decline": 100}):
        weighted = RuleExplainer(max_bits=1, max_conditions=1, class_weight=weights).fit(frame, decisions)
        assert (
            weighted.audit(frame, decisions)["recall"][1] > 0.5 > plain.audit(frame, decisions)["recall"][1]
        )


def test_records_come_from_rows_that_the_search_did_not_see():
    """In noise, rules fit their training rows and no others."""
    rng = np.random.default_rng(0)
    rows, decisions = rng.random((1000, 10)), rng.integers(2, size=1000)
    explainer = RuleExplainer(max_bits=5, test_share=0.5).fit(rows, decisions)
    rules = explainer.rules_.query("predicts")
    right = (rules["right"] * rules["tested"]).sum() / rules["tested"].sum()
    assert rules["tested"].sum() in (499, 500) and right < 0.56
    assert 2 * explainer.score(rows, decisions) - right > 0.65  # on the other half


def test_the_audit_agrees_with_scikit_learn_and_scipy(fitted):
    new = loans(2000, 1).assign(sex=["f", "m", "m", None] * 500)
    new["debt_ratio"] = (new["debt_ratio"] - 0.3) / 7
    audit = fitted.audit(new, new["decision"], by="sex")
    assert audit["rows"].sum() == 2000 and len(audit) == 3 * len(fitted.classes_)
    part, women = new[new["sex"] == "f"], audit[audit["group"] == "f"].set_index("decision")
    labels = ["approve", "review", "decline"]
    precision, recall, _, rows = precision_recall_fscore_support(
        part["decision"], fitted.predict(part), labels=labels
    )
    assert (
        pytest.approx(np.array([precision, recall, rows]))
        == women.loc[labels, ["precision", "recall", "rows"]].to_numpy().T
    )
    reasons = fitted.explain(part, part["decision"]).query("decision == 'review'")
    review, interval = (
        women.loc["review"],
        binomtest(reasons["code"].count(), len(reasons)).proportion_ci(method="wilson"),
    )
    assert (review["coverage_low"], review["coverage_high"]) == pytest.approx(interval, abs=1e-4)
    assert review[["conditions", "right"]].tolist() == pytest.approx(
        reasons[["conditions", "right"]].mean().tolist()
    )


def test_drift_is_pointed_out_and_fresh_rows_are_not():
    explainer, (new, real) = RuleExplainer(max_bits=2).fit(*applicants(3000, 0)), applicants(3000, 1)
    with warnings.catch_warnings(action="error"):
        explainer.audit(new, real)
        explainer.audit(new[:5], real[:5])
    with pytest.warns(RatexpWarning, match='"debt_ratio" lies far outside'):
        explainer.audit(new[:3].assign(debt_ratio=[0.3, 35, 41]), real[:3])
    with pytest.warns(RatexpWarning, match="very different rates"):
        explainer.audit(new.query("late_payments > 1"), real[new["late_payments"] > 1])


def test_a_score_is_explained_by_bands(tmp_path):
    frame = pd.DataFrame({"debt": np.arange(300) / 300})
    with pytest.raises(InputError, match="bands="):
        RuleExplainer().fit(frame, frame["debt"] ** 2)
    RuleExplainer(bands={"low": 0.25, "high": np.inf}).fit(frame, frame["debt"] ** 2).save(
        tmp_path / "a.json"
    )
    reasons = RuleExplainer.load(tmp_path / "a.json").explain(
        pd.DataFrame({"debt": [0.1, 0.9, 0.9]}), [0.25, 0.26, np.nan]
    )
    assert reasons["decision"][:2].tolist() == ["low", "high"]
    assert reasons["code"].notna().tolist() == [True, True, False]


def test_a_black_box_helps_where_rows_are_few():
    def black_box(rows):
        assert rows.dtypes.equals(frame.dtypes)
        return (rows["a"] + rows["b"] + rows["c"] > 1.5) ^ (rows["kind"] == "odd")

    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((5400, 3)), columns=list("abc")).assign(
        kind=rng.choice(["odd", "even"], 5400)
    )
    few, new = frame[:400], frame[400:]
    plain, helped = (RuleExplainer(max_bits=5).fit(few, black_box(few), box) for box in (None, black_box))
    assert helped.score(new, black_box(new)) > plain.score(new, black_box(new)) + 0.02
    assert helped.scores_["rows"].sum() == plain.scores_["rows"].sum()


def test_a_wide_table_keeps_the_columns_that_matter():
    rows = np.random.default_rng(0).random((600, 150)).round(1)
    explainer = RuleExplainer().fit(rows, decisions := (rows[:, 70] > 0.5) & (rows[:, 149] > 0.3))
    assert set(explainer.explain(rows[decisions])["reason"]) == {"if x70 > 0.5 and x149 > 0.3"}


def test_a_series_is_matched_by_its_index(fitted, messy):
    part, shuffled = messy[100:400], messy.sample(frac=1, random_state=0)
    assert fitted.explain(part, shuffled["decision"]).equals(fitted.explain(part, part["decision"].tolist()))
    assert fitted.audit(part, part["decision"], shuffled["home"]).equals(
        fitted.audit(part, part["decision"], "home")
    )
    with pytest.raises(InputError, match=r"to_numpy.*\.loc"):
        fitted.explain(shuffled, messy["decision"])


def test_bad_input_names_its_cause(fitted, messy, tmp_path):
    (tmp_path / "cut.json").write_text('{"format": "ratexp rules", "format_version": 1}')
    rows = messy[["income"]][:50]
    for call, message in (
        (lambda: fitted.explain(messy.drop(columns="debt_ratio")), 'need the columns "debt_ratio"'),
        (lambda: fitted.explain(messy, ["approve"]), "1,500 rows, but there are 1 decisions"),
        (lambda: fitted.audit(messy, messy["decision"], by="sex"), "no column 'sex'"),
        (lambda: fitted.audit(messy, messy["decision"], by="applicant_id"), "Cut it into bands"),
        (lambda: RuleExplainer(max_bits=-1).fit(rows, [0, 1] * 25), "max_bits=-1"),
        (lambda: RuleExplainer(class_weight={"c": 2}).fit(rows, ["a", "b"] * 25), 'names "c"'),
        (lambda: RuleExplainer(bands=[2, 1]).fit(rows, rows["income"]), "must rise"),
        (lambda: RuleExplainer().fit(rows, ["a", np.nan] * 25), "25 of the decisions"),
        (lambda: RuleExplainer.load(tmp_path / "cut.json"), "damaged"),
    ):
        with pytest.raises(InputError, match=message):
            call()
    assert fitted.explain(messy[:0], []).empty


def test_passes_the_checks_of_scikit_learn():
    cannot_apply = {
        "check_fit_score_takes_y": "fit's second parameter is named decisions",
        "check_sample_weight_equivalence_on_dense_data": "repeated rows are held out apart from each other",
    }
    check_estimator(RuleExplainer(), expected_failed_checks=cannot_apply, on_skip=None)


def test_loads_neither_torch_nor_mlflow(tmp_path):
    program = (
        "import sys, ratexp; ratexp.RuleExplainer().fit([[0], [1]] * 20, [0, 1] * 20).save(sys.argv[1]); "
        "assert not {'torch', 'mlflow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "model"], check=True)
