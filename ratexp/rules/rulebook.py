"""Every layer's rules with their record, as a run stores them for `ratexp explain`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ratexp.rules.ruleset import Rule, RuleSet
from ratexp.rules.vocabulary import Vocabulary


@dataclass(frozen=True)
class LayerRules:
    """One layer's rules and their held-out scores. `scores` has a row for each decision, as in an audit.

    For each rule, `states` has the commonest state among its training rows, and its share of them.
    `shortfall` says why the rules do not reach the target, and is empty if they do.
    """

    layer: int
    rules: RuleSet
    bits: float
    fidelity: float
    standard_error: float
    conditions: float
    states: Sequence[Sequence[float]] = ()
    scores: Sequence[Mapping[str, Any]] = ()
    shortfall: str = ""

    @property
    def count(self) -> int:
        """The rules that predict, less a last one for all other rows that no training row needed."""
        return sum(rule.predicts and bool(rule.conditions or rule.share) for rule in self.rules.rules)

    def table(self) -> pd.DataFrame:
        rules = self.rules.table().rename(columns={"conditions": "length"})
        rules[["state", "in_state"]] = pd.DataFrame(self.states)
        rules = rules.assign(layer=self.layer, rule=rules.index + 1)
        first = [
            "layer",
            "rule",
            "reason",
            "decision",
            "share",
            "right",
            "tested",
            "length",
            "state",
            "in_state",
        ]
        return rules[[*first, "code", "right_alone", "tested_alone", "predicts"]]

    def __str__(self) -> str:
        return (
            f"{self.count} rule{'s' * (self.count != 1)}, {self.bits:.2f} bits and "
            f"{self.conditions:.1f} conditions a decision, right on {self.fidelity:.1%} "
            f"± {self.standard_error:.1%} of held-out rows"
        )


@dataclass(frozen=True)
class Rulebook:
    """`ranges` has a `drift.Range` for each column of numbers that a rule tests."""

    layers: Sequence[LayerRules]
    target: float
    encoding: Mapping[str, Any] | None
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Rulebook:
        layers = [
            LayerRules(**{**layer, "rules": RuleSet.from_json(layer["rules"])}) for layer in stored["layers"]
        ]
        return cls(layers, stored["target"], stored["encoding"], stored["ranges"])

    @classmethod
    def from_paths(
        cls, stored: Mapping[str, Any], vocabulary: Vocabulary, decisions: Sequence[str]
    ) -> Rulebook:
        """From the record of ratexp 0.1.0, whose rules were tests of bits and never overlapped."""
        layers = []
        for layer in stored["layers"]:
            old = layer["rules"]
            described = vocabulary.conditions_of_paths([rule["path"] for rule in old])
            rules = [
                Rule(conditions, rule["decision"], True, rule["share"], *(rule["right"], rule["tested"]) * 2)
                for rule, conditions in zip(old, described, strict=True)
            ]
            parts = {
                "rules": RuleSet(rules, decisions),
                "states": [(rule["state"], rule["in_state"]) for rule in old],
                "shortfall": "" if layer["fidelity"] >= stored["target"] else "falls below the target",
            }
            layers.append(LayerRules(**{**layer, **parts}))
        return cls(layers, stored["target"], stored["encoding"])

    def to_json(self) -> dict[str, Any]:
        layers = [{**vars(layer), "rules": layer.rules.to_json()} for layer in self.layers]
        return {"layers": layers, "target": self.target, "encoding": self.encoding, "ranges": self.ranges}

    @property
    def chosen(self) -> LayerRules:
        """The briefest rules that reach the target, or else the most faithful."""
        adequate = [layer for layer in self.layers if not layer.shortfall]
        if not adequate:
            return most_faithful(self.layers)
        return min(adequate, key=lambda layer: (layer.bits, -layer.layer))

    def table(self) -> pd.DataFrame:
        """The chosen layer first, which is how a report knows it. Then from brief to long."""
        return pd.concat([layer.table() for layer in self._chosen_first()], ignore_index=True)

    def scores(self) -> pd.DataFrame:
        """A row for each layer and decision, in the order of `table`."""
        return pd.DataFrame(
            {"layer": each.layer, **row} for each in self._chosen_first() for row in each.scores
        )

    def _chosen_first(self) -> list[LayerRules]:
        chosen = self.chosen
        return sorted(self.layers, key=lambda layer: (layer is not chosen, layer.bits))


def most_faithful(layers: Sequence[LayerRules]) -> LayerRules:
    return max(layers, key=lambda layer: (layer.fidelity, -layer.bits, layer.layer))
