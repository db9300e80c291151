"""A run's rules as its stored tables have them, one set for each size."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from ratexp.contracts.result import Result

_RULE_COLUMNS = {"layer", "rule", "reason", "decision", "share", "right", "tested"}


@dataclass(frozen=True)
class SetOfRules:
    """One layer's rules. `scores` has a row for each decision, if the run scored them one by one.

    `shortfall` says why the set does not reach the run's target, and is empty if it does.
    """

    layer: int
    count: int
    bits: float
    conditions: float
    fidelity: float
    error: float
    shortfall: str
    rules: pd.DataFrame
    scores: pd.DataFrame

    @property
    def in_use(self) -> pd.DataFrame:
        """The rules that predict, less a last one for all other rows that no row needed."""
        rules = self.rules
        return rules[rules["predicts"] & ((rules["length"] > 0) | (rules["share"] > 0))]

    @property
    def supporting(self) -> pd.DataFrame:
        """An older run's further rules for real decisions. Today those rows are the codes of factors."""
        return self.rules[~self.rules["predicts"] & ("weak" not in self.scores)]


@dataclass(frozen=True)
class RuleSets:
    """The sets from brief to long, and the one that the findings name. `guess` scores the commonest label."""

    sets: Sequence[SetOfRules]
    chosen: SetOfRules
    target: float
    guess: float

    def best_within(self, bits: float) -> SetOfRules:
        """The most faithful set of at most so many bits, or the briefest if there is none."""
        within = [each for each in self.sets if round(each.bits, 9) <= bits]
        return max(within, key=lambda each: each.fidelity, default=self.sets[0])


def has_rules(result: Result) -> bool:
    """Whether these are adequacy's tables. A plugin may give one of its own the same name."""
    return (
        {"adequacy", "rules"} <= result.tables.keys()
        and set(result.tables["rules"]) >= _RULE_COLUMNS
        and "rules" in result.records
        and "guess_fidelity" in result.metrics
    )


def explains_a_table(results: Sequence[Result]) -> bool:
    """Whether there are rules on a table's own columns, which its reader wants before any mu."""
    return any(has_rules(result) and result.records["rules"]["reasons"] for result in results)


def rule_sets(results: Sequence[Result]) -> RuleSets | None:
    """The rules in a run's results, or None if it has none."""
    if (result := next(filter(has_rules, results), None)) is None:
        return None
    record, rules = result.records["rules"], result.tables["rules"]
    rules = rules.assign(decision=rules["decision"].astype(str))
    scores = result.tables.get("rules_by_decision", pd.DataFrame(columns=["layer", "decision", "rows"]))
    scores = scores.astype({"decision": str})
    counts = result.tables["adequacy"].set_index("layer")["rules"]
    sets = {
        each["layer"]: SetOfRules(
            each["layer"],
            int(counts[each["layer"]]),
            each["bits"],
            each["conditions"],
            each["fidelity"],
            each["standard_error"],
            each["shortfall"],
            rules[rules["layer"] == each["layer"]],
            scores[scores["layer"] == each["layer"]],
        )
        for each in record["layers"]
    }
    return RuleSets(
        sorted(sets.values(), key=lambda each: (each.bits, -each.layer)),
        sets[rules["layer"].iloc[0]],  # the table has the chosen set first
        record["target"],
        result.metrics["guess_fidelity"],
    )
