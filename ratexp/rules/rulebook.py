"""Every layer's rules with their record, as a run stores them for `ratexp explain`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from ratexp.rules.conditions import Conjunction


@dataclass(frozen=True)
class Rule:
    """`share` is of the training rows. `right` is the share of its `tested` held-out rows that it got right.

    `state` is the commonest state among its training rows, and `in_state` the share of them that have it.
    """

    path: Conjunction
    reason: str
    decision: str
    share: float
    right: float | None
    tested: int
    length: int
    state: int
    in_state: float


@dataclass(frozen=True)
class LayerRules:
    """One layer's rules, commonest first, and their scores."""

    layer: int
    rules: Sequence[Rule]
    bits: float
    fidelity: float
    standard_error: float
    conditions: float

    def table(self) -> pd.DataFrame:
        rules = pd.DataFrame(map(vars, self.rules)).drop(columns="path").astype({"right": float})
        rules.insert(0, "rule", range(1, len(rules) + 1))
        rules.insert(0, "layer", self.layer)
        return rules

    def __str__(self) -> str:
        return (
            f"{len(self.rules)} rule{'s' * (len(self.rules) != 1)}, {self.bits:.2f} bits and "
            f"{self.conditions:.1f} conditions a decision, right on {self.fidelity:.1%} "
            f"± {self.standard_error:.1%} of held-out rows"
        )


@dataclass(frozen=True)
class Rulebook:
    layers: Sequence[LayerRules]
    target: float
    encoding: Mapping[str, Any] | None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Rulebook:
        layers = [
            LayerRules(**{**layer, "rules": [Rule(**rule) for rule in layer["rules"]]})
            for layer in stored["layers"]
        ]
        return cls(layers, stored["target"], stored["encoding"])

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def chosen(self) -> LayerRules:
        """The briefest rules that reach the target, or else the most faithful."""
        adequate = [layer for layer in self.layers if layer.fidelity >= self.target]
        if not adequate:
            return most_faithful(self.layers)
        return min(adequate, key=lambda layer: (layer.bits, -layer.layer))

    def table(self) -> pd.DataFrame:
        """The chosen layer first, since a report shows only a table's top. Then from brief to long."""
        chosen = self.chosen
        layers = sorted(self.layers, key=lambda layer: (layer is not chosen, layer.bits))
        return pd.concat([layer.table() for layer in layers], ignore_index=True)


def most_faithful(layers: Sequence[LayerRules]) -> LayerRules:
    return max(layers, key=lambda layer: (layer.fidelity, -layer.bits, layer.layer))
