"""Rules for each layer of a run: finding them, scoring them on held-out rows, and choosing among them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from ratexp.contracts import Dataset, HasPaths, Layer, Run
from ratexp.errors import InputError
from ratexp.rules.conditions import Condition, Rows
from ratexp.rules.fidelity import agreement, cross_fitted_answers, majorities, shortfall
from ratexp.rules.fitting import Examples, FactorOptions, fit_factors
from ratexp.rules.learning import RuleLearner
from ratexp.rules.reasons import Reasons
from ratexp.rules.ruleset import Rule, RuleSet
from ratexp.rules.vocabulary import Vocabulary
from ratexp.tables import Encoding
from ratexp.theory.information import resolution

Subject = Literal["states", "decisions", "labels"]

COMMON_STATES = 32
_EFFORT = 0.3  # of RuleExplainer's, since each layer needs a search
_ROUNDING = 1e-9
_SCORES = ("layer", "bits", "fidelity", "standard_error", "conditions", "shortfall")
_TABLE_COLUMNS = (
    *("layer", "rule", "reason", "decision", "share", "right", "tested", "length", "state", "in_state"),
    *("code", "right_alone", "tested_alone", "predicts"),
)


@runtime_checkable
class HasRules(Protocol):
    """A model whose states are named rules, as those of `model=rules` are."""

    def rule_set(self, layer: int) -> RuleSet: ...


@dataclass(frozen=True)
class LayerRules:
    """One layer's rules, with their bits on the training rows and their scores on the held-out rows.

    `conditions` is the mean length of a row's rule. `shortfall` says why the rules do not reach the run's
    target, and is empty if they do.
    """

    layer: int
    bits: float
    fidelity: float
    standard_error: float
    conditions: float
    shortfall: str
    reasons: Reasons

    @property
    def count(self) -> int:
        """The rules that predict, less a last one for all other rows that no training row needed."""
        return sum(rule.is_used for rule in self.reasons.rules.rules)

    def __str__(self) -> str:
        rules = "1 rule" if self.count == 1 else f"{self.count} rules"
        return (
            f"{rules}, {self.bits:.2f} bits and {self.conditions:.1f} conditions a rule, right on "
            f"{self.fidelity:.1%} ± {self.standard_error:.1%} of held-out rows"
        )


def to_record(layers: Sequence[LayerRules], target: float, of_table: bool) -> dict[str, Any]:
    """The JSON that a run keeps. Only a table's rules can be applied to new rows, so only those are in it."""
    return {
        "target": target,
        "layers": [{name: getattr(layer, name) for name in _SCORES} for layer in layers],
        "reasons": [layer.reasons.to_json() for layer in layers] if of_table else None,
    }


def from_record(record: Mapping[str, Any]) -> list[LayerRules]:
    """What `to_record` was given, for a run on a table."""
    stored = zip(record["layers"], record["reasons"], strict=True)
    return [LayerRules(**scores, reasons=Reasons.from_json(reasons)) for scores, reasons in stored]


def choose_layer(
    layers: Sequence[LayerRules], number: int | None = None, max_bits: float | None = None
) -> LayerRules:
    """The layer with this number, or the most faithful within `max_bits`.

    With neither, the briefest that reaches the run's target, or else the most faithful.
    """
    if number is not None:
        if not 1 <= number <= len(layers):
            raise InputError(f"This run's layers are numbered 1 to {len(layers)}, so there is no {number}.")
        return layers[number - 1]
    if max_bits is None:
        if adequate := [layer for layer in layers if not layer.shortfall]:
            return min(adequate, key=lambda layer: (layer.bits, -layer.layer))
        max_bits = math.inf
    within = [layer for layer in layers if layer.bits <= max_bits + _ROUNDING]
    if not within:
        least = min(layer.bits for layer in layers)
        least = math.ceil(1e4 * (least - _ROUNDING)) / 1e4  # rounded up, so that typing it works
        raise InputError(f"No layer's rules fit in {max_bits:g} bits. The briefest take {least:.4f}.")
    return max(within, key=lambda layer: (layer.fidelity, -layer.bits, layer.layer))


def unnameable_bits(dataset: Dataset) -> list[int]:
    """The places of a labelled table's bits for categories that no condition may name.

    A model whose paths are printed as rules should not split on them.
    """
    if dataset.train_values is None or dataset.train_labels is None or dataset.encoding is None:
        return []
    encoding = Encoding.from_json(dataset.encoding)
    rows = Rows(dataset.train_values, len(dataset.train_samples))
    allowed = Vocabulary(encoding.columns).nameable(rows, dataset.train_labels)
    names = {name for column in allowed.columns for name in column.bit_names}
    return [bit for bit, name in enumerate(encoding.bit_names) if name not in names]


class RuleWriter:
    """Finds and scores each layer's rules, and the factors that they share, on a table or on named bits."""

    def __init__(self, run: Run, max_conditions: int, target: float, options: FactorOptions) -> None:
        self.run, self.max_conditions, self.target = run, max_conditions, target
        self.examples = Examples.of_dataset(run.dataset)
        self.factors = fit_factors(self.examples, options)

    def rules_of(self, layer: Layer, subject: Subject) -> RuleSet:
        """The model's own rules where it has them. Else rules that spend no more bits than the layer does."""
        if subject != "labels" and (model := self.run.model_with(HasRules)) is not None:
            return model.rule_set(layer.number)
        if subject != "labels" and (model := self.run.model_with(HasPaths)) is not None:
            return self._of_paths(model, layer)
        return self.search(self._classes(layer, subject), layer.resolution)

    def search(self, classes: np.ndarray, max_bits: float) -> RuleSet:
        """Rules that tell the training rows' classes apart. Each implies its rows' commonest label."""
        count = int(classes.max()) + 1
        learner = replace(self._learner, decisions=range(count), weights=np.ones(count))
        found = learner.predicting(self.examples.train, classes, max_bits, effort=_EFFORT)
        return self._with_decisions([rule.conditions for rule in found.rules])

    def score(self, layer: Layer, rules: RuleSet) -> LayerRules:
        """Measure rules for this layer."""
        examples = self.examples
        rows_by_rule = np.bincount(rules.give(examples.train), minlength=len(rules.rules))
        given = rules.give(examples.test)
        answers, possible = rules.classes[given], rules.classes[rows_by_rule > 0]
        lengths = np.array([rule.length for rule in rules.rules])
        return LayerRules(
            layer.number,
            resolution(rows_by_rule),
            *agreement(answers, examples.test_classes),
            conditions=float(lengths[given].mean()),
            shortfall=shortfall(
                answers, examples.test_classes, possible, examples.train_classes, rules.decisions, self.target
            ),
            reasons=Reasons.tested_on(examples, rules, self.factors),
        )

    def tables(self, layers: Sequence[LayerRules]) -> dict[str, pd.DataFrame]:
        """`rules`, `rules_by_decision` and `factors`. The chosen layer is first, so a report knows it."""
        chosen = choose_layer(layers)
        ordered = sorted(layers, key=lambda layer: (layer is not chosen, layer.bits))
        scores = [{"layer": layer.layer, **row} for layer in ordered for row in layer.reasons.scores]
        rules = pd.concat(map(self._rule_table, ordered), ignore_index=True)
        return {
            "rules": rules,
            "rules_by_decision": pd.DataFrame(scores),
            "factors": chosen.reasons.use_table(),
        }

    def _rule_table(self, scored: LayerRules) -> pd.DataFrame:
        """A row for each code. A rule has the commonest `state` of its training rows, and their share."""
        rules, states = scored.reasons.rules, self.run.layers[scored.layer - 1].train
        table = scored.reasons.table().rename(columns={"conditions": "length"})
        given, count = rules.give(self.examples.train), len(table)
        commonest = majorities(given, states, count)
        in_commonest = np.bincount(given, commonest[given] == states, count)
        table["layer"], table["rule"], table["state"] = scored.layer, table.index + 1, commonest
        table["in_state"] = in_commonest / np.maximum(np.bincount(given, minlength=count), 1)
        return table[list(_TABLE_COLUMNS)]

    @cached_property
    def _bits(self) -> Vocabulary:
        """The columns, cut as the model saw them. Rules for a network or a tree may cut nowhere else."""
        if self.examples.are_flags:
            return self.examples.vocabulary
        assert self.run.dataset.encoding is not None
        return Vocabulary(Encoding.from_json(self.run.dataset.encoding).columns)

    @cached_property
    def _learner(self) -> RuleLearner:
        decisions = self.examples.decisions
        weights = np.ones(len(decisions))
        learner = RuleLearner(self._bits, decisions, weights, self.run.seed, self.max_conditions)
        return learner.narrowed(self.examples.train, self.examples.train_classes)

    def _of_paths(self, model: HasPaths, layer: Layer) -> RuleSet:
        """A tree's paths as rules. They never overlap, so they can stand commonest first."""
        paths = self._bits.conditions_of_paths(model.paths(layer.number))
        for rows in (self.examples.train, self.examples.test):
            paths_met = sum(map(rows.meeting, paths))
            if np.any(paths_met != 1):
                raise InputError(
                    "A layer's paths must cover every row exactly once, but these overlap or leave gaps."
                )
        return self._with_decisions(sorted(paths, key=lambda path: -self.examples.train.meeting(path).sum()))

    def _with_decisions(self, conjunctions: list[tuple[Condition, ...]]) -> RuleSet:
        """Make each list of conditions a rule, for the commonest label of the training rows that meet it.

        An empty list takes the rows that are left. A tie goes to the label that is commoner overall.
        """
        labels, decisions = self.examples.train_classes, self.examples.decisions
        overall = np.bincount(labels)
        tie_breaker = overall / (overall.sum() + 1)
        rules, is_left = [], np.ones(len(labels), bool)
        for conditions in conjunctions:
            meets = self.examples.train.meeting(conditions) if conditions else is_left
            votes = np.bincount(labels[meets], minlength=len(overall)) + tie_breaker
            rules.append(Rule(conditions, decisions[int(votes.argmax())]))
            is_left = is_left & ~meets
        return RuleSet(rules, decisions)

    def _classes(self, layer: Layer, subject: Subject) -> np.ndarray:
        """For each training row, what the rules must tell. Rare states are pooled by their decision."""
        labels = self.examples.train_classes
        if subject == "labels":
            return labels
        decisions = cross_fitted_answers(layer.train, labels)
        if subject == "decisions":
            return decisions
        return np.where(layer.train < COMMON_STATES, layer.train, COMMON_STATES + decisions)
