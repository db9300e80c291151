"""`model=rules`: rule sets at falling budgets of bits, as layers. A state is the rule that a row is given."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from ratexp.contracts import Dataset, Samples, Training, gives
from ratexp.contracts.dataset import Values
from ratexp.errors import InputError
from ratexp.rules.conditions import Rows
from ratexp.rules.fitting import Examples, RuleOptions, fit_rules, flag_rows
from ratexp.rules.ruleset import RuleSet
from ratexp.toolkit import checked, describe_call, write_json


@gives()
class Rules:
    """The fit of `ratexp.RuleExplainer`, once for each budget, on a table's values or else on rows of bits.

    Parameters
    ----------
    max_bits : sequence of float
        For each layer, how varied its rules may be, as in `RuleExplainer`. It must fall.
    max_rules : int, optional
        The most rules in one layer.
    max_conditions : int
        The most conditions in one rule.
    class_weight : "balanced" or mapping, optional
        What a wrong answer costs for each label.

    Examples
    --------
    >>> run = ratexp.Run.fit(lambda: Rules(max_bits=[2, 1]), ratexp.testing.example_dataset())
    >>> len(run.layers)
    2
    """

    @checked("model")
    def __init__(
        self,
        max_bits: Sequence[NonNegativeFloat] = (4.5, 3.5, 2.5, 1.5),
        max_rules: PositiveInt | None = None,
        max_conditions: Annotated[int, Field(ge=1, le=32)] = 8,
        class_weight: Literal["balanced"] | Mapping[str, PositiveFloat] | None = None,
    ) -> None:
        if not max_bits or any(finer <= coarser for finer, coarser in pairwise(max_bits)):
            raise InputError(
                f"model.max_bits must fall from layer to layer, as in [4,3,2], not {list(max_bits)}."
            )
        self.max_bits = tuple(max_bits)
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.class_weight = class_weight

    def __repr__(self) -> str:
        return describe_call(type(self), self.get_params())

    def get_params(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("max_bits", "max_rules", "max_conditions", "class_weight")
        }

    def fit(self, dataset: Dataset, training: Training) -> None:
        if dataset.train_labels is None:
            raise InputError(
                "model=rules needs labels. For a table, name their column with data.label=COLUMN."
            )
        if not (dataset.train_samples.is_binary and dataset.test_samples.is_binary):
            raise InputError("model=rules needs rows of 0s and 1s. Use data=table, or ratexp.RuleExplainer.")
        examples = Examples.of_dataset(dataset)
        self.columns = [reading.name for reading in examples.schema.features]
        self.are_flags = examples.are_flags
        self.layers = []
        for bits in self.max_bits:
            options = RuleOptions(bits, self.max_rules, self.max_conditions, self.class_weight, training.seed)
            self.layers.append(fit_rules(examples, options))

    def encode(self, samples: np.ndarray) -> list[np.ndarray]:
        if not self.are_flags:
            raise InputError(
                "These rules read a table's values, which its bits do not tell. Use encode_values, as in "
                "run.model.encode_values(run.dataset.test_values)."
            )
        rows = flag_rows(self.columns, Samples.of(samples))
        return [rules.give(rows) for rules in self.layers]

    def encode_values(self, values: Values) -> list[np.ndarray]:
        rows = Rows(values, count=len(values[self.columns[0]]))
        return [rules.give(rows) for rules in self.layers]

    def rule_set(self, layer: int) -> RuleSet:
        """One layer's rules, counted from 1. `analysis=adequacy` scores and prints them."""
        return self.layers[layer - 1]

    def save(self, folder: Path) -> None:
        columns = [{"name": name} for name in self.columns]
        layers = [rules.to_json() for rules in self.layers]
        write_json(folder / "rules.json", {"columns": columns, "are_flags": self.are_flags, "layers": layers})

    def load(self, folder: Path) -> None:
        stored = json.loads((folder / "rules.json").read_text(encoding="utf-8"))
        self.columns = [column["name"] for column in stored["columns"]]
        self.are_flags = stored["are_flags"]
        self.layers = [RuleSet.from_json(rules) for rules in stored["layers"]]
