"""The one fit: from a table's values and its decisions to rules."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ratexp.contracts import Dataset, Samples
from ratexp.errors import RatexpWarning
from ratexp.rules.conditions import Rows
from ratexp.rules.learning import MAX_RULES, RuleLearner, class_weights
from ratexp.rules.neighbours import BlackBox, with_neighbours
from ratexp.rules.ruleset import RuleSet
from ratexp.rules.vocabulary import Vocabulary
from ratexp.tables import Encoding, Reading, Schema, infer_schema, read_frame

_CONFIG_REMEDY = re.compile(r"(?<=\.) [^.]* data\.[a-z_]+\.$")  # a last sentence that only a run can act on


@dataclass(frozen=True)
class RuleOptions:
    """What a user may choose about one set of rules, as `RuleExplainer` documents it."""

    max_bits: float
    max_rules: int | None
    max_conditions: int
    class_weight: Any
    seed: int


@dataclass(frozen=True)
class Examples:
    """A table's values with their decisions, split into rows to fit on and rows that are held out.

    A row's class is the place of its decision in `decisions`. With `are_flags` there was no table, only
    named bits, and each is a column of 0s and 1s.
    """

    schema: Schema
    decisions: Sequence[Any]
    train: Rows
    train_classes: np.ndarray
    test: Rows
    test_classes: np.ndarray
    are_flags: bool = False

    @classmethod
    def of_frame(
        cls, frame: pd.DataFrame, decisions: Sequence[Any], classes: np.ndarray, split: Sequence[np.ndarray]
    ) -> Examples:
        """Read a DataFrame. `split` has the positions of its training rows, and those of its test rows."""
        with warnings.catch_warnings(record=True, action="always") as notices:
            # The caller chose these columns, so one that counts 0, 1, 2, ... is meant as a feature.
            schema, values = infer_schema(read_frame(frame), may_count_rows=False)
        for notice in notices:
            warnings.warn(_CONFIG_REMEDY.sub("", str(notice.message)), notice.category, stacklevel=3)
        rows, (train, test) = Rows(values, len(frame)), split
        return cls(schema, decisions, rows.take(train), classes[train], rows.take(test), classes[test])

    @classmethod
    def of_dataset(cls, dataset: Dataset) -> Examples:
        """A labelled data set's table or, if it has none, its rows, which must be bits."""
        assert dataset.train_labels is not None and dataset.test_labels is not None
        if dataset.train_values is None or dataset.test_values is None or dataset.encoding is None:
            names = _flag_names(dataset)
            schema = Schema([Reading(name, "numbers") for name in names])
            train, test = flag_rows(names, dataset.train_samples), flag_rows(names, dataset.test_samples)
        else:
            schema = Encoding.from_json(dataset.encoding).schema
            train = Rows(dataset.train_values, len(dataset.train_samples))
            test = Rows(dataset.test_values, len(dataset.test_samples))
        are_flags = train.values is not dataset.train_values
        return cls(
            schema, dataset.label_names, train, dataset.train_labels, test, dataset.test_labels, are_flags
        )

    def vocabulary(self) -> Vocabulary:
        """The columns that rules may test, with rough thresholds from the training rows."""
        if self.are_flags:
            return Vocabulary.of_flags([reading.name for reading in self.schema.features])
        return Vocabulary.of_values(self.schema.features, self.train)


def fit_rules(examples: Examples, options: RuleOptions, black_box: BlackBox | None = None) -> RuleSet:
    """Find predicting rules and then supporting ones. They have no records yet.

    The search never sees a held-out row's decision. Its cells count only towards the budget of bits, which
    holds both for the training rows and for all rows.
    """
    # Classes are renumbered as they first appear, so that the rules do not depend on how decisions sort.
    classes, order = pd.factorize(examples.train_classes)
    decisions = [examples.decisions[place] for place in order]
    all_classes = np.concatenate([examples.train_classes, examples.test_classes])
    weights = class_weights(options.class_weight, examples.decisions, all_classes)[order]

    train, most_rules = examples.train, options.max_rules or MAX_RULES
    learner = RuleLearner(
        examples.vocabulary(), decisions, weights, options.seed, options.max_conditions, most_rules
    )
    learner = learner.narrowed(train, classes)
    learner = replace(learner, vocabulary=learner.vocabulary.finely_cut(train, classes))
    learn = partial(
        learner.predicting, max_bits=options.max_bits, judged=[train, train.joined(examples.test)]
    )
    if black_box is not None:
        names = [column.name for column in learner.vocabulary.columns]
        label = partial(_label_rows, black_box.ask, examples.schema, names, order)
        train, classes = with_neighbours(learner, black_box.frame, train, classes, label, learn)
    rules = learner.supported(learn(train, classes), train, classes)
    return replace(rules, decisions=examples.decisions)


def flag_rows(names: Sequence[str], bits: Samples) -> Rows:
    """Rows of bits as one column of 0.0 and 1.0 for each name."""
    columns = np.ascontiguousarray(bits.take().T, dtype=np.float32)
    return Rows(dict(zip(names, columns, strict=True)), len(bits))


def _flag_names(dataset: Dataset) -> list[str]:
    """A different name for each bit of a data set."""
    names = dataset.feature_names or [f"x{bit}" for bit in range(dataset.width)]
    if len(set(names)) < len(names):
        return [f"{name} [{bit}]" for bit, name in enumerate(names)]
    return list(names)


def _label_rows(
    ask: Callable[[pd.DataFrame], np.ndarray],
    schema: Schema,
    names: Sequence[str],
    order: np.ndarray,
    frame: pd.DataFrame,
) -> tuple[Rows, np.ndarray]:
    """Made-up rows' values in the named columns, and their classes as places in `order`, or -1."""
    with warnings.catch_warnings(action="ignore", category=RatexpWarning):  # of rare categories, again
        values = schema.read(schema.open(frame, names), names)
    return Rows(values, len(frame)), pd.Index(order).get_indexer(ask(frame))
