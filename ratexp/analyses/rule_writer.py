"""Finding a layer's rules, and scoring them on the held-out rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ratexp.analyses.answers import agreement, cross_fitted_answers, majorities
from ratexp.contracts import HasPaths, Layer, Run, Samples
from ratexp.rules.conditions import Conjunction, Vocabulary, match
from ratexp.rules.rulebook import LayerRules, Rule
from ratexp.rules.search import MAX_ROWS, find_rules
from ratexp.theory.counts import resolution

Subject = Literal["states", "decisions", "labels"]

COMMON_STATES = 32


@dataclass(frozen=True)
class RuleWriter:
    run: Run
    vocabulary: Vocabulary
    labels: np.ndarray
    test_labels: np.ndarray
    max_conditions: int

    def write(self, layer: Layer, subject: Subject) -> LayerRules:
        """The model's own paths where it has them. Else rules that spend no more bits than the layer does."""
        if subject != "labels" and (model := self.run.model_with(HasPaths)) is not None:
            return self.score(layer, model.paths(layer.number))
        return self.score(layer, self.search(self._classes(layer, subject), resolution(layer.counts)))

    def search(self, classes: np.ndarray, max_bits: float) -> list[Conjunction]:
        rows = np.random.default_rng(self.run.seed).permutation(len(classes))[:MAX_ROWS]
        bits = self.run.dataset.train_samples.take(rows)
        return find_rules(bits, classes[rows], self.vocabulary.scales, max_bits, self.max_conditions)

    def score(self, layer: Layer, paths: Sequence[Conjunction]) -> LayerRules:
        dataset, count = self.run.dataset, len(paths)
        train, test = _apply(paths, dataset.train_samples), _apply(paths, dataset.test_samples)
        decisions, states = majorities(train, self.labels, count), majorities(train, layer.train, count)
        rows, tested = np.bincount(train, minlength=count), np.bincount(test, minlength=count)
        right = np.bincount(test, decisions[test] == self.test_labels, count)
        in_state = np.bincount(train, states[train] == layer.train, count)
        reasons, lengths = zip(*map(self.vocabulary.describe, paths), strict=True)
        rules = [
            Rule(
                path=[(int(bit), bool(value)) for bit, value in paths[rule]],
                reason=reasons[rule],
                decision=dataset.label_names[decisions[rule]],
                share=float(rows[rule] / len(train)),
                right=float(right[rule] / tested[rule]) if tested[rule] else None,
                tested=int(tested[rule]),
                length=lengths[rule],
                state=int(states[rule]),
                in_state=float(in_state[rule] / max(rows[rule], 1)),
            )
            for rule in np.argsort(-rows, kind="stable")
        ]
        fidelity, error = agreement(decisions[test], self.test_labels)
        conditions = float(np.mean(np.array(lengths)[test]))
        return LayerRules(layer.number, rules, resolution(rows), fidelity, error, conditions)

    def _classes(self, layer: Layer, subject: Subject) -> np.ndarray:
        """What the rules must tell apart. Rare states are pooled by the decision that they imply."""
        if subject == "labels":
            return self.labels
        decisions = cross_fitted_answers(layer.train, self.labels)
        if subject == "decisions":
            return decisions
        return np.where(layer.train < COMMON_STATES, layer.train, COMMON_STATES + decisions)


def _apply(paths: Sequence[Conjunction], samples: Samples) -> np.ndarray:
    return match(paths, len(samples), lambda bit, rows: samples.stored[rows, bit // 8] >> bit % 8 & 1)
