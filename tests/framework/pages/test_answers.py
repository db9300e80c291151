import numpy as np
import pandas as pd
import pytest

from ratexp import Report
from ratexp.analyses.sweep import compare_jobs
from ratexp.contracts.result import Result
from ratexp.framework.pages.answer import escorts, reasons, run_answer
from ratexp.framework.pages.text import percent, single_number, text_rows
from ratexp.rules.rule_sets import RuleSets, SetOfRules

HOLDS, ROUGHLY, FAILS, UNKNOWN = "holds", "holds approximately", "fails", "cannot tell"


def pairs(by_rank, by_parent, **more):
    status = ["undersampled" if word == UNKNOWN else "ok" for word in by_rank]
    deep = np.arange(len(by_rank)) + 2
    verdicts = {"verdict": by_rank, "verdict_by_parent": by_parent}
    return pd.DataFrame({"shallow": deep - 1, "deep": deep, "status": status, **verdicts, **more})


@pytest.mark.parametrize(
    ("by_rank", "by_parent", "word"),
    [
        ([HOLDS, HOLDS], [HOLDS, HOLDS], "Yes"),
        ([HOLDS, ROUGHLY], [HOLDS, HOLDS], "Roughly, yes"),
        ([HOLDS, HOLDS], [FAILS, FAILS], "In part"),
        ([HOLDS, UNKNOWN], [HOLDS, UNKNOWN], "In part"),
        ([HOLDS, FAILS, FAILS], [FAILS] * 3, "Mostly not"),
        ([HOLDS, FAILS, FAILS, UNKNOWN], [UNKNOWN] * 4, "Mostly not, where it can be tested"),
        ([FAILS, UNKNOWN], [FAILS, UNKNOWN], "Not where it can be tested"),
        ([FAILS, UNKNOWN], [FAILS, FAILS], "No"),
        ([UNKNOWN], [UNKNOWN], "These data cannot tell"),
    ],
)
def test_the_first_words_say_no_more_than_the_verdicts(by_rank, by_parent, word):
    sentences = escorts.of_run(pairs(by_rank, by_parent), None)
    assert sentences[0].startswith(f"{word}. ") and 2 <= len(sentences) <= 3


def test_a_head_can_refute_the_escort_but_not_prove_it():
    table = pairs([UNKNOWN] * 3, [UNKNOWN] * 3, verdict_head=[HOLDS, FAILS, None])
    first = escorts.of_run(table, None)[0]
    assert "holds" not in first and "fails for 1 of the 3 pairs" in first
    assert "cannot be judged for 2." in first
    assert "because their states are too rare" in escorts.of_run(table[::2], None)[0]


@pytest.mark.parametrize(
    ("control", "verdict", "mu", "said"),
    [
        ("random_merge", ROUGHLY, 1.2, "also fits where it should not"),
        ("random_merge", FAILS, 1.2, "none of the controls"),
        ("random_merge", UNKNOWN, None, "no control could be fitted"),
        ("thinned", HOLDS, 1.2, "no control could be fitted"),
    ],
)
def test_a_fit_that_holds_is_set_against_the_controls(control, verdict, mu, said):
    controls = pd.DataFrame({"control": ["trained", control], "verdict": [HOLDS, verdict], "mu": [1.3, mu]})
    assert said in escorts.of_run(pairs([HOLDS], [HOLDS]), controls)[-1]
    assert "no control has been run" in escorts.of_run(pairs([HOLDS], [HOLDS]), None)[-1]


@pytest.mark.parametrize(
    ("fidelity", "guess", "shortfall", "scored", "start"),
    [
        (0.9, 0.5, "", True, "Yes: "),
        (0.81, 0.5, "", True, "Just about: "),
        (0.7, 0.5, "falls below the target", True, "Not well enough: "),
        (0.97, 0.97, 'never gives "no"', True, "Not well enough: "),
        (0.97, 0.97, "", False, "Not clearly: "),  # format 1 compared with the target alone
    ],
)
def test_rules_are_praised_only_if_they_earn_it(fidelity, guess, shortfall, scored, start):
    rules = pd.DataFrame({"predicts": [True, True, False], "tested": [600, 400, 77]})
    scores = pd.DataFrame({"decision": ["yes", "no"], "rows": [970, 30], "recall": [0.99, 0.6]})
    scores = scores.assign(coverage=1.0, conditions=[1.1, 3.5], right=[0.98, 0.68], weak=[0.0, 0.2])
    chosen = SetOfRules(1, 2, 1.0, 1.0, fidelity, 0.01, shortfall, rules, scores[: 2 * scored])
    first, second, third, *each = reasons.of_run(RuleSets([chosen], chosen, 0.8, guess))
    assert first.startswith(start) and "of 1,000 held-out rows" in first
    assert f"{guess:.1%}" in second and ('"no": the rules predict it for 60%' in third) == scored
    assert ("3.5 conditions, right 68% of the time, 20% weak" in "".join(each[1:])) == scored


def explainer(model, bits, fidelity):
    return pd.DataFrame(
        {"model": model, "layer": range(1, len(bits) + 1), "width": 4, "resolution": bits, "status": None}
        | {
            "mu": np.nan,
            "rule_bits": bits,
            "rule_fidelity": fidelity,
            "rule_fidelity_se": 0.01,
            "conditions": 2,
        }
    )


def at_equal_bits(*jobs):
    return compare_jobs(pd.concat(jobs, ignore_index=True), ["model"]).tables["equal_bits"]


def test_explainers_are_compared_within_the_same_budget():
    table = at_equal_bits(explainer("a", [6, 2, 1], [0.99, 0.7, 0.6]), explainer("b", [2, 1], [0.8, 0.61]))
    assert table.set_index(["max_bits", "setting"])["rule_fidelity"].to_dict() == {
        (1, "model=a"): 0.6,
        (1, "model=b"): 0.61,
        (2, "model=a"): 0.7,
        (2, "model=b"): 0.8,
    }
    first, example = reasons.of_sweep(table, {})[1]
    assert "model=b is ahead at 1 of the 2 budgets of bits compared (2), but" in first
    assert "model=b is clearly ahead at 1 of the 2" in reasons.of_sweep(table.assign(jobs=3), {})[1][0]
    assert "within 1 bits" in example and example.endswith("which is no clear lead.")
    assert "differ in their data" in reasons.of_sweep(table, {"same_data": False})[1][0]


def test_no_explainer_wins_because_another_just_misses_the_budget():
    table = at_equal_bits(explainer("a", [2.01, 1], [0.8, 0.6]), explainer("b", [2, 1], [0.8, 0.6]))
    assert reasons.of_sweep(table, {})[1][0].startswith("None clearly")


def test_a_plugin_answers_in_its_own_words_whatever_it_calls_its_tables():
    tables = dict.fromkeys(["rules", "adequacy", "pairs", "controls"], pd.DataFrame({"x": [1]}))
    answer = run_answer([Result.of("knots", Report(tables=tables, findings=["Three knots."]), {})])
    assert (answer.question, answer.text) == ("What did the analysis knots find?", "Three knots.")


def test_numbers_carry_no_rounding_noise_and_no_false_certainty():
    table = pd.DataFrame({"x": [2.2e-16, -1e-13, 1.7e-5, np.nan], "n": [3000.0, np.nan, 1, 0]})
    assert text_rows(table, ",") == [["0.000", "3,000"], ["0.000", ""], ["1.7e-05", "1"], ["", "0"]]
    assert [single_number(x) for x in (2.2e-16, 12345.0, np.inf)] == ["0.000", "12,345", "inf"]
    assert [percent(x) for x in (0.99999, 1, 0.00001, 0)] == ["99.9%", "100.0%", "0.1%", "0.0%"]
