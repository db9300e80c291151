"""The one fit: from a table's values and its decisions to rules and factors."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from ratexp.contracts import Dataset, Samples
from ratexp.errors import InputError
from ratexp.rules.black_box import NOT_THE_MODEL, BlackBox
from ratexp.rules.cards import CardFitter
from ratexp.rules.conditions import Rows, describe
from ratexp.rules.factors import Factors
from ratexp.rules.learning import MAX_RULES, RuleLearner, class_weights, with_neighbours
from ratexp.rules.phrasing import Directions, Groups, Phrasing, Wording
from ratexp.rules.records import with_factor_records
from ratexp.rules.ruleset import RuleSet
from ratexp.rules.vocabulary import Vocabulary
from ratexp.tables import Encoding, Reading, Schema, infer_schema, read_frame
from ratexp.tables.text import listing

_CONFIG_REMEDY = re.compile(r"(?<=\.) [^.]* data\.[a-z_]+\.$")  # a last sentence that only a run can act on
_CLAUSE_BITS, _CLAUSE_CONDITIONS, _CLAUSE_EFFORT = 4.5, 8, 0.3  # of the search whose rules suggest clauses
_OVERLAY_ROWS, _OVERLAY_RIGHT = 5, 0.9  # the least, for a rule that tells where a black box errs
_OVERLAY_NATS = 9  # of evidence for it, and as many again for each of its conditions


@dataclass(frozen=True)
class RuleOptions:
    """What a user may choose about one set of rules, as `RuleExplainer` documents it."""

    max_bits: float
    max_rules: int | None
    max_conditions: int
    class_weight: Any
    seed: int


@dataclass(frozen=True)
class FactorOptions:
    """What a user may choose about the factors, as `RuleExplainer` documents it."""

    wording: Wording | None
    directions: Directions | None
    groups: Groups | None
    min_right: float | None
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
    vocabularies: dict[Any, Vocabulary] = field(default_factory=dict)  # those that fits on these rows share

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

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The columns that rules may test, with rough thresholds from the training rows."""
        if self.are_flags:
            return Vocabulary.of_flags([reading.name for reading in self.schema.features])
        return Vocabulary.of_values(self.schema.features, self.train)


def check_black_box(examples: Examples, black_box: BlackBox, seed: int) -> None:
    """Refuse a box that misses many rows of a decision, or misses a few that a short rule picks out.

    Scattered misses are manual overrides. The rows of `black_box` are the training rows.
    """
    black_box.check(examples.decisions)
    missed = np.bincount(black_box.classes[black_box.classes != black_box.answers])
    for place in np.flatnonzero(missed >= _OVERLAY_ROWS).tolist():
        positions = np.flatnonzero(black_box.answers != place)
        rows, is_missed = examples.train.take(positions), black_box.classes[positions] == place
        classes = is_missed.astype(int)
        learner = RuleLearner(examples.vocabulary, [False, True], np.ones(2), seed, max_conditions=3)
        learner = learner.narrowed(rows, classes)
        learner = replace(learner, vocabulary=learner.vocabulary.finely_cut(rows, classes))
        for rule in learner.predicting(rows, classes, _CLAUSE_BITS, effort=_CLAUSE_EFFORT).rules:
            own = is_missed[rows.meeting(rule.conditions)]
            evidence = -own.sum() * np.log(is_missed.mean())
            if evidence >= _OVERLAY_NATS * (1 + rule.length) and own.mean() >= _OVERLAY_RIGHT:
                raise InputError(
                    f"{own.sum():,} rows had {listing([str(examples.decisions[int(place)])])} "
                    f"{describe(rule.conditions)}, and black_box does not give it to them. {NOT_THE_MODEL}"
                )


def fit_rules(examples: Examples, options: RuleOptions, black_box: BlackBox | None = None) -> RuleSet:
    """Find the predicting rules. They have no records yet.

    The search never sees a held-out row's decision. Its cells count only towards the budget of bits, which
    holds both for the training rows and for all rows.
    """
    learner, classes, order = _learner(examples, options, black_box)
    train = examples.train
    judged = [train, train.joined(examples.test)]
    learn = partial(learner.predicting, max_bits=options.max_bits, judged=judged)
    if black_box is not None and learner.vocabulary.columns and learner.max_rules > 1:
        train, classes = with_neighbours(learner, black_box.renumbered(order), train, learn)
    return replace(learn(train, classes), decisions=examples.decisions)


def fit_factors(examples: Examples, options: FactorOptions, black_box: BlackBox | None = None) -> Factors:
    """Find each decision's factors on the training rows, and their records on the held-out rows.

    They depend on no budget of bits, so every set of rules for the same rows shares them.
    """
    decisions = examples.decisions
    phrasing = Phrasing.checked(
        options.wording, options.directions, options.groups, examples.schema.features, decisions
    )
    if options.min_right is not None and not len(examples.test):
        raise InputError("min_right needs held-out rows to test the reasons on. Give a test_share above 0.")
    search = RuleOptions(_CLAUSE_BITS, None, _CLAUSE_CONDITIONS, None, options.seed)
    learner, classes, _ = _learner(examples, search, black_box)
    if not learner.vocabulary.columns:
        return Factors([], decisions, options.min_right)
    train = examples.train
    rules = replace(
        learner.predicting(train, classes, _CLAUSE_BITS, effort=_CLAUSE_EFFORT), decisions=decisions
    )
    vocabulary = learner.vocabulary
    if black_box is not None:  # mixtures can show the effect of a category that real rows do not
        vocabulary = vocabulary.with_categories_of(examples.vocabulary)
    fitter = CardFitter(vocabulary, train, examples.train_classes, rules, phrasing, black_box, options.seed)
    factors = Factors(list(fitter.cards()), decisions, options.min_right)
    return with_factor_records(factors, examples.test, examples.test_classes)


def _learner(
    examples: Examples, options: RuleOptions, black_box: BlackBox | None
) -> tuple[RuleLearner, np.ndarray, np.ndarray]:
    """A learner on the columns that may be cited, the training rows' classes for it, and their order.

    Its classes are numbered as they first appear, so that the rules do not depend on how decisions sort.
    """
    classes, order = pd.factorize(examples.train_classes)
    decisions = [examples.decisions[place] for place in order]
    all_classes = np.concatenate([examples.train_classes, examples.test_classes])
    weights = class_weights(options.class_weight, examples.decisions, all_classes)[order]

    train, most_rules = examples.train, options.max_rules or MAX_RULES
    learner = RuleLearner(
        examples.vocabulary, decisions, weights, options.seed, options.max_conditions, most_rules
    )
    key = (options.seed, tuple(weights), black_box is None)
    if key not in examples.vocabularies:
        vocabulary = learner.narrowed(train, classes).vocabulary
        if black_box is not None:
            is_read = black_box.reads([column.name for column in vocabulary.columns], options.seed)
            vocabulary = vocabulary.take(np.flatnonzero(is_read))
        examples.vocabularies[key] = vocabulary.finely_cut(train, classes)
    return replace(learner, vocabulary=examples.vocabularies[key]), classes, order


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
