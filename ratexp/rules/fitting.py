"""Fitting rules to a DataFrame, with their records from rows that are held back."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ratexp.errors import RatexpWarning
from ratexp.rules import frames
from ratexp.rules.conditions import Rows
from ratexp.rules.drift import ranges_of
from ratexp.rules.learning import MAX_RULES, RuleLearner, class_weights
from ratexp.rules.neighbours import hold_back, with_neighbours
from ratexp.rules.reasons import Reasons
from ratexp.rules.scoring import score_decisions, with_records
from ratexp.tables.text import tidy


@dataclass(frozen=True)
class Options:
    """RuleExplainer's parameters, checked."""

    max_bits: float
    max_rules: int | None
    max_conditions: int
    test_share: float
    class_weight: Any
    seed: int


def fit_reasons(
    frame: pd.DataFrame,
    decisions: Sequence[Any],
    classes: np.ndarray,
    options: Options,
    ask: Callable[[pd.DataFrame], np.ndarray] | None,
) -> tuple[Reasons, pd.DataFrame]:
    """The rules, and each decision's scores on the held-back rows. `ask` gives the black box's classes.

    The search never sees a held-back row's decision. Its cells count only towards the budget of bits, and in
    telling which thresholds and categories there are.
    """
    schema, rows, vocabulary = frames.read_training(frame)
    fitted, held = hold_back(classes, options.test_share, np.random.default_rng(options.seed))
    train, train_classes = rows.take(fitted), classes[fitted]
    weights = class_weights(options.class_weight, decisions, classes)
    limits = options.max_conditions, options.max_rules or MAX_RULES
    learner = RuleLearner(vocabulary, decisions, weights, options.seed, *limits).narrowed(
        train, train_classes
    )
    learner = replace(
        learner, vocabulary=frames.with_fine_thresholds(learner.vocabulary, train, train_classes)
    )
    learn = partial(learner.predicting, max_bits=options.max_bits, judged=rows)
    if ask is not None:
        names = [column.name for column in learner.vocabulary.columns]

        def label(mixed: pd.DataFrame) -> tuple[Rows, np.ndarray]:
            with warnings.catch_warnings(action="ignore", category=RatexpWarning):  # rare categories, again
                values = schema.read(schema.open(mixed, names), names)
            return Rows(values, len(mixed)), ask(mixed)

        train, train_classes = with_neighbours(
            learner, frame.iloc[fitted], train, train_classes, label, learn
        )
    rules = learner.supported(learn(train, train_classes), train, train_classes)
    rules = with_records(rules, rows, test := rows.take(held), classes[held])
    # Reading tidies names, counts identical twins once, and names a blank header after its place.
    places = {reading.name: place for place, reading in enumerate(schema.readings)}
    places |= {tidy(str(name)): place for place, name in enumerate(frame.columns)}
    storage = {
        name: frames.storage_of(frame.iloc[:, places[name]], rows.values[name], schema[name].known)
        for name in rules.columns
    }
    reasons = Reasons(rules, schema, ranges_of(rows, rules.columns), storage)
    return reasons, score_decisions(rules, test, classes[held])
