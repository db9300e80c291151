"""Finding a layer's rules, and scoring them on the held-out rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Protocol, runtime_checkable

import numpy as np

from ratexp.analyses.answers import agreement, cross_fitted_answers, majorities, shortfall
from ratexp.contracts import HasPaths, Layer, Run
from ratexp.errors import InputError
from ratexp.rules.conditions import Condition, Rows
from ratexp.rules.drift import ranges_of_thresholds
from ratexp.rules.learning import RuleLearner
from ratexp.rules.rulebook import LayerRules, Rulebook
from ratexp.rules.ruleset import Rule, RuleSet
from ratexp.rules.scoring import as_records, score_decisions, with_records
from ratexp.rules.vocabulary import Vocabulary
from ratexp.theory.counts import resolution

Subject = Literal["states", "decisions", "labels"]

COMMON_STATES = 32
_EFFORT = 0.3  # of RuleExplainer's, since each layer needs a search


@runtime_checkable
class HasRules(Protocol):
    """A model whose states are named rules, as those of `model=rules` are."""

    def rule_set(self, layer: int) -> RuleSet: ...


@dataclass(frozen=True)
class RuleWriter:
    run: Run
    vocabulary: Vocabulary
    labels: np.ndarray
    test_labels: np.ndarray
    max_conditions: int
    target: float

    def book(self, subject: Subject) -> Rulebook:
        layers = [self.score(layer, self._rules(layer, subject)) for layer in self.run.layers]
        tested = {name for layer in layers for name in layer.rules.columns}
        ranges = ranges_of_thresholds([c for c in self.vocabulary.columns if c.name in tested], self._train)
        return Rulebook(layers, self.target, self.run.dataset.encoding, ranges)

    def search(self, classes: np.ndarray, max_bits: float) -> RuleSet:
        """Rules that tell the classes apart, each then implying its rows' commonest label."""
        kinds = int(classes.max()) + 1
        learner = replace(self._learner, decisions=range(kinds), weights=np.ones(kinds))
        found = learner.predicting(self._train, classes, max_bits, effort=_EFFORT)
        return self._deciding([rule.conditions for rule in found.rules])

    def score(self, layer: Layer, rules: RuleSet) -> LayerRules:
        rules = with_records(rules, self._train, self._test, self.test_labels)
        train, test, count = rules.give(self._train), rules.give(self._test), len(rules.rules)
        rows, states = np.bincount(train, minlength=count), majorities(train, layer.train, count)
        in_state = np.bincount(train, states[train] == layer.train, count) / np.maximum(rows, 1)
        answers, given = rules.classes[test], rules.classes[rows > 0]
        return LayerRules(
            layer.number,
            rules,
            resolution(rows),
            *agreement(answers, self.test_labels),
            conditions=float(np.mean(np.array([rule.length for rule in rules.rules])[test])),
            states=list(zip(states.tolist(), in_state.tolist(), strict=True)),
            scores=as_records(score_decisions(rules, self._test, self.test_labels)),
            shortfall=shortfall(answers, self.test_labels, given, self.labels, rules.decisions, self.target),
        )

    @cached_property
    def _train(self) -> Rows:
        return self.vocabulary.rows_of_bits(self.run.dataset.train_samples)

    @cached_property
    def _test(self) -> Rows:
        return self.vocabulary.rows_of_bits(self.run.dataset.test_samples)

    @cached_property
    def _learner(self) -> RuleLearner:
        names = self.run.dataset.label_names
        learner = RuleLearner(self.vocabulary, names, np.ones(len(names)), self.run.seed, self.max_conditions)
        return learner.narrowed(self._train, self.labels)

    def _rules(self, layer: Layer, subject: Subject) -> RuleSet:
        """The model's own rules where it has them. Else rules that spend no more bits than the layer does."""
        if subject != "labels" and (model := self.run.model_with(HasRules)) is not None:
            return model.rule_set(layer.number)
        if subject != "labels" and (model := self.run.model_with(HasPaths)) is not None:
            rules = self._of_paths(model, layer)
        else:
            rules = self.search(self._classes(layer, subject), resolution(layer.counts))
        return self._learner.supported(rules, self._train, self.labels)

    def _of_paths(self, model: HasPaths, layer: Layer) -> RuleSet:
        """Paths never overlap, so that they can stand commonest first."""
        paths = self.vocabulary.conditions_of_paths(model.paths(layer.number))
        if any(np.any(sum(map(rows.meeting, paths)) != 1) for rows in (self._train, self._test)):
            raise InputError(
                "A layer's paths must cover every row exactly once, but these overlap or leave gaps."
            )
        return self._deciding(sorted(paths, key=lambda path: -self._train.meeting(path).sum()))

    def _deciding(self, conjunctions: list[tuple[Condition, ...]]) -> RuleSet:
        """Each rule implies the commonest label of the rows that meet it; an empty one, of those left."""
        names, overall = self.run.dataset.label_names, np.bincount(self.labels)
        rules, left = [], np.ones(len(self.labels), bool)
        for conditions in conjunctions:
            meets = self._train.meeting(conditions) if conditions else left
            votes = np.bincount(self.labels[meets], minlength=len(overall)) + overall / (overall.sum() + 1)
            rules.append(Rule(conditions, names[int(votes.argmax())]))
            left = left & ~meets
        return RuleSet(rules, names)

    def _classes(self, layer: Layer, subject: Subject) -> np.ndarray:
        """What the rules must tell apart. Rare states are pooled by the decision that they imply."""
        if subject == "labels":
            return self.labels
        decisions = cross_fitted_answers(layer.train, self.labels)
        if subject == "decisions":
            return decisions
        return np.where(layer.train < COMMON_STATES, layer.train, COMMON_STATES + decisions)
