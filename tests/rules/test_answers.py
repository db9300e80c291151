"""What a run's and a sweep's answers claim for rules."""

import pandas as pd
import pytest

from ratexp import Report
from ratexp.contracts import Result
from ratexp.rules.answers import of_decisions, of_run, rows_of
from tests import made_up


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
    tables = {
        "rules": rules.assign(layer=1, decision="yes"),
        "rules_by_decision": scores[: 2 * scored].assign(layer=1),
    }
    result = Result.of(
        "adequacy", Report({"guess_fidelity": guess}, tables, records={"rules": {"target": 0.8}}), {}
    )
    size = {"layer": 1, "rules": 2, "conditions": 1.0, "standard_error": 0.01}
    first, second, third = of_run(result, pd.Series(size | {"fidelity": fidelity, "shortfall": shortfall}))
    assert first.startswith(start) and "of 1,000 held-out rows" in first
    assert f"{guess:.1%}" in second and ('"no": the rules predict it for 60%' in third) == scored
    assert (
        "right 68% of the time (20% are weak)"
        in "".join(of_decisions(rows_of(result, "rules_by_decision", 1)))
    ) == scored


def explainer(model, bits, fidelity, seed=0, guess=0.5):
    adequacy = {"rule_bits": bits, "rule_fidelity": fidelity, "rule_fidelity_se": 0.01, "conditions": 2}
    adequacy |= {"bits": bits, "fidelity": fidelity}
    return made_up.run([4] * len(bits), seed, {"model": model}, {"guess_fidelity": guess}, adequacy=adequacy)


def test_explainers_are_compared_within_the_same_budget():
    a, b = ("a", [6, 2, 1], [0.99, 0.7, 0.6]), ("b", [2, 1], [0.8, 0.61])
    sweep = made_up.sweep(explainer(*a), explainer(*b))
    assert sweep.tables["equal_bits"].set_index(["max_bits", "setting"])["rule_fidelity"].to_dict() == {
        (1, "model=a"): 0.6,
        (1, "model=b"): 0.61,
        (2, "model=a"): 0.7,
        (2, "model=b"): 0.8,
    }
    first, example, *_ = sweep.findings
    assert "model=b is ahead at 1 of the 2 budgets of bits compared (2), but" in first
    assert "within 1 bits" in example and example.endswith("which is no clear lead.")
    repeated = made_up.sweep(*(explainer(*each, seed) for each in (a, b) for seed in range(3)))
    assert "model=b is clearly ahead at 1 of the 2" in repeated.findings[0]
    assert "differ in their data" in made_up.sweep(explainer(*a), explainer(*b, guess=0.6)).findings[0]


def test_no_explainer_wins_because_another_just_misses_the_budget():
    sweep = made_up.sweep(explainer("a", [2.01, 1], [0.8, 0.6]), explainer("b", [2, 1], [0.8, 0.6]))
    assert sweep.findings[0].startswith("None clearly")
