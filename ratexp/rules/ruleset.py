"""Rules in order, each with its record, and the giving of a rule to each row."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ratexp.rules.conditions import Condition, Rows, code_of, describe

NO_RULE = -1
NO_REASON = "no rule gives a reason for this decision"


@dataclass(frozen=True)
class Rule:
    """Conditions, the decision that they are a reason for, and their record.

    A rule that `predicts` is given to the rows that meet it and no earlier rule: `share` of the training rows
    and `tested` of the held-out ones, of which the share `right` had its decision. `right_alone` and
    `tested_alone` count all held-out rows that meet it. A last rule with no conditions takes the rows that
    meet no other. Only saved explainers of format 1 and runs of format 2 have rules that do not predict: they
    have no factors, and those rules support a decision that is known.
    """

    conditions: tuple[Condition, ...]
    decision: Any
    predicts: bool = True
    share: float = 0.0
    right: float | None = None
    tested: int = 0
    right_alone: float | None = None
    tested_alone: int = 0

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Rule:
        own = {name: value for name, value in stored.items() if name not in ("code", "reason")}
        return cls(**{**own, "conditions": tuple(map(Condition.from_json, stored["conditions"]))})

    @property
    def length(self) -> int:
        """The comparisons that a reader meets."""
        return sum(condition.length for condition in self.conditions)

    @property
    def is_used(self) -> bool:
        """Whether it predicts, and is not a last rule for all other rows that no training row needed."""
        return self.predicts and bool(self.conditions or self.share)


@dataclass(frozen=True)
class RuleSet:
    """The rules, those that predict first, and every decision that training had."""

    rules: Sequence[Rule]
    decisions: Sequence[Any]

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> RuleSet:
        return cls([Rule.from_json(rule) for rule in stored["rules"]], stored["decisions"])

    def to_json(self) -> dict[str, Any]:
        """Each rule's code and reason are for a reader: loading makes them again from the conditions."""
        rules = [
            {
                "code": code,
                "reason": reason,
                **asdict(rule),
                "conditions": [c.to_json() for c in rule.conditions],
            }
            for rule, code, reason in zip(self.rules, self.codes, self.reasons(), strict=True)
        ]
        return {"decisions": list(self.decisions), "rules": rules}

    @cached_property
    def codes(self) -> list[str]:
        return [code_of(rule.conditions) for rule in self.rules]

    @cached_property
    def classes(self) -> np.ndarray:
        """Each rule's decision, as a place in `decisions`."""
        places = {decision: place for place, decision in enumerate(self.decisions)}
        return np.array([places[rule.decision] for rule in self.rules], int)

    @property
    def columns(self) -> list[str]:
        """The columns that some rule tests."""
        return list(dict.fromkeys(condition.column for rule in self.rules for condition in rule.conditions))

    @property
    def never_predicted(self) -> list[Any]:
        """The decisions that the rules alone give to no row."""
        predicted = {rule.decision for rule in self.rules if rule.is_used}
        return [decision for decision in self.decisions if decision not in predicted]

    def reasons(self, gaps: Collection[str] = ()) -> list[str]:
        """Each rule in words. `gaps` names the columns in which the rows at hand have missing cells."""
        rest = "if no other rule applies" if sum(rule.predicts for rule in self.rules) > 1 else "always"
        return [describe(rule.conditions, gaps) if rule.conditions else rest for rule in self.rules]

    def in_use(self, decisions_known: bool) -> list[int]:
        """The rules that a row may be given. That no other rule applies is no reason for a known decision."""
        if not decisions_known:
            return [place for place, rule in enumerate(self.rules) if rule.predicts]
        return [place for place, rule in enumerate(self.rules) if rule.conditions or len(self.decisions) == 1]

    def give(self, rows: Rows, classes: np.ndarray | None = None) -> np.ndarray:
        """Each row's first rule; given its real class, its first rule for that class, or NO_RULE."""
        given = np.full(len(rows), NO_RULE)
        for place in reversed(self.in_use(classes is not None)):
            meets = rows.meeting(self.rules[place].conditions)
            if classes is not None:
                meets &= classes == self.classes[place]
            np.putmask(given, meets, place)
        return given

    def predict(self, rows: Rows) -> np.ndarray:
        """The class that the rules alone imply for each row."""
        return self.classes[self.give(rows)]

    def table(self, gaps: Collection[str] = ()) -> pd.DataFrame:
        """A row for each rule, with its words and its record."""
        table = pd.DataFrame(map(vars, self.rules)).astype({"right": float, "right_alone": float})
        table = table.assign(
            code=self.codes, reason=self.reasons(gaps), conditions=[r.length for r in self.rules]
        )
        first = ["code", "reason", "decision", "conditions", "right", "tested"]
        return table[[*first, "right_alone", "tested_alone", "share", "predicts"]]

    def explain(self, rows: Rows, classes: np.ndarray | None = None) -> pd.DataFrame:
        """Each row's rule, on an index of the rules' places. With NO_RULE, the `reason` says so."""
        never_missing = {c.column for rule in self.rules for c in rule.conditions if c.missing_unseen}
        table = self.table(gaps=[name for name in never_missing if np.isnan(rows.values[name]).any()])
        if classes is not None:
            table = table.assign(right=table["right_alone"], tested=table["tested_alone"])
            table = table.reindex([*table.index, NO_RULE]).fillna({"reason": NO_REASON, "tested": 0})
        columns = ["code", "reason", "decision", "conditions", "right", "tested"]
        return table[columns].astype({"tested": int}).take(self.give(rows, classes))
