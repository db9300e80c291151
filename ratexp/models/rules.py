"""`model=rules`: rule sets at falling budgets of bits, as layers. A state is the rule that a row is given."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from ratexp.contracts import Dataset, Samples, Training
from ratexp.errors import InputError
from ratexp.files import write_json
from ratexp.options import checked, describe_call
from ratexp.rules.learning import MAX_RULES, RuleLearner, class_weights
from ratexp.rules.ruleset import RuleSet
from ratexp.rules.vocabulary import Vocabulary
from ratexp.tables.encoding import Column


class Rules:
    """The learner of `ratexp.RuleExplainer` on a data set's bits, once for each budget.

    Parameters
    ----------
    max_bits : sequence of float
        For each layer, the most entropy of which rule a training row is given. It must fall.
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
        labels, names = dataset.train_labels, dataset.label_names
        if labels is None:
            raise InputError(
                "model=rules needs labels. For a table, name their column with data.label=COLUMN."
            )
        if not (dataset.train_samples.is_binary and dataset.test_samples.is_binary):
            raise InputError("model=rules needs rows of 0s and 1s. Use data=table, or ratexp.RuleExplainer.")
        self.vocabulary = Vocabulary.of(dataset) or Vocabulary.of_flags(
            [f"x{bit}" for bit in range(dataset.width)]
        )
        rows, weights = (
            self.vocabulary.rows_of_bits(dataset.train_samples),
            class_weights(self.class_weight, names, labels),
        )
        limits = self.max_conditions, self.max_rules or MAX_RULES
        learner = RuleLearner(self.vocabulary, names, weights, training.seed, *limits).narrowed(rows, labels)
        self.layers = [
            learner.supported(learner.predicting(rows, labels, bits), rows, labels) for bits in self.max_bits
        ]

    def encode(self, samples: np.ndarray) -> list[np.ndarray]:
        rows = self.vocabulary.rows_of_bits(Samples.of(samples))
        return [rules.give(rows) for rules in self.layers]

    def rule_set(self, layer: int) -> RuleSet:
        """One layer's rules, counted from 1. `analysis=adequacy` scores and prints them."""
        return self.layers[layer - 1]

    def save(self, folder: Path) -> None:
        layers = [rules.to_json() for rules in self.layers]
        write_json(folder / "rules.json", {**asdict(self.vocabulary), "layers": layers})

    def load(self, folder: Path) -> None:
        stored = json.loads((folder / "rules.json").read_text(encoding="utf-8"))
        self.vocabulary = Vocabulary([Column(**column) for column in stored["columns"]], stored["are_flags"])
        self.layers = [RuleSet.from_json(rules) for rules in stored["layers"]]
