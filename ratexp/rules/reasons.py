"""The one applier: rules together with all that giving reasons to new rows needs."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ratexp.errors import InputError, RatexpWarning
from ratexp.rules.conditions import Rows
from ratexp.rules.drift import drift_notices
from ratexp.rules.ruleset import NO_RULE, RuleSet
from ratexp.rules.scoring import as_records, score_decisions, with_records
from ratexp.rules.sql import case_expression, decision_tests
from ratexp.tables.schema import Reading, Schema
from ratexp.tables.source import Source
from ratexp.tables.text import listing

if TYPE_CHECKING:
    from ratexp.rules.fitting import Examples

MAX_GROUPS = 200
_FILE_COLUMNS = ("line", "rule", "reason", "decision", "right", "tested", "code", "conditions")


@dataclass(frozen=True)
class ExplainedFile:
    """A reason for each row of a file.

    If the file has the real decisions, `audit` scores each, and the rules alone imply `agreed` of them.
    """

    reasons: pd.DataFrame
    audit: pd.DataFrame | None = None
    agreed: int = 0


@dataclass(frozen=True)
class Reasons:
    """Rules with their records, and the `schema` that reads new rows for them.

    `scores` is the audit of the held-out rows, with a mapping for each decision. `label` names the column of
    real decisions. Where those are a score, `bands` gives each band's upper edge, with None for no edge.
    """

    rules: RuleSet
    schema: Schema
    scores: Sequence[Mapping[str, Any]] = ()
    label: str | None = None
    bands: Mapping[str, float | None] | None = None

    @classmethod
    def tested_on(cls, examples: Examples, rules: RuleSet) -> Reasons:
        """Give rules their records and scores from the held-out rows of the examples."""
        rules = with_records(rules, examples.train, examples.test, examples.test_classes)
        scores = as_records(score_decisions(rules, examples.test, examples.test_classes))
        readings = [_for_rules(reading, rules) for reading in examples.schema.readings]
        return cls(rules, replace(examples.schema, readings=readings), scores, examples.schema.label)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Reasons:
        rules, schema = RuleSet.from_json(stored), Schema.from_json(stored["schema"])
        return cls(rules, schema, stored["scores"], stored["label"], stored["bands"])

    def to_json(self) -> dict[str, Any]:
        """The one stored form, for a saved explainer and for each layer of a run."""
        own = {"label": self.label, "bands": self.bands, "scores": list(self.scores)}
        return {**self.rules.to_json(), **own, "schema": self.schema.to_json()}

    def read(self, frame: pd.DataFrame) -> Rows:
        """A DataFrame's values in the columns that the rules test, read as they were in training."""
        names = self.rules.columns
        if not len(frame) or not names:
            return Rows(dict.fromkeys(names, np.zeros(0)), len(frame))
        return Rows(self.schema.read(self.schema.open(frame, names), names), len(frame))

    def explain_file(self, source: Source, by: str | None = None) -> ExplainedFile:
        """Give each row of a file its reason: for its real decision, if the file has the decisions' column.

        `by` names a column whose groups the audit keeps apart.
        """
        schema, rules = self.schema, self.rules
        table = schema.open(source, rules.columns)
        groups = None if by is None else table.texts(table.require(by))
        rows = Rows(schema.read(table, rules.columns), len(table))
        real = schema.read_labels(table, rules.decisions)
        has_decisions = real is not None and (real != "").any()
        if by is not None and not has_decisions:
            raise source.error(
                f"--by needs each row's real decision, in a column {listing([str(self.label)])}."
            )
        self.warn_of_drift(rows)

        classes = pd.Index(rules.decisions).get_indexer(real) if has_decisions else None
        given = rules.explain(rows, classes).round({"right": 4}).astype({"conditions": "Int64"})
        given["rule"] = pd.Series(given.index + 1, given.index, "Int64").where(given.index != NO_RULE).array
        if has_decisions:
            given["decision"] = real
        given = given[list(_FILE_COLUMNS[1:])].set_axis(table.lines)
        identifiers = schema.read_identifiers(table)
        identifiers = identifiers.rename(columns={name: f"input {name}" for name in _FILE_COLUMNS})
        reasons = pd.concat([identifiers, given], axis="columns").reset_index(names="line")
        if classes is None:
            return ExplainedFile(reasons)
        agreed = int(np.sum(rules.predict(rows) == classes))
        return ExplainedFile(reasons, self.audit(rows, classes, groups), agreed)

    def audit(self, rows: Rows, classes: np.ndarray, groups: pd.Series | None) -> pd.DataFrame:
        """Score each decision in each group, given each row's real class, or -1 where that is unknown."""
        if groups is not None and (count := groups.nunique()) > MAX_GROUPS:
            raise InputError(
                f"The groups' column has {count:,} values, over the limit of {MAX_GROUPS}. Cut it into bands."
            )
        return score_decisions(self.rules, rows, classes, groups)

    def warn_of_drift(self, rows: Rows) -> None:
        for notice in drift_notices(self.rules, self.schema, rows):
            warnings.warn(notice, RatexpWarning, stacklevel=3)

    def to_sql(self, decision_column: str | None) -> str:
        """A CASE expression for each row's code or, given the column of decisions, for that of its own."""
        readings = [self.schema[name] for name in self.rules.columns]
        if written := [reading.name for reading in readings if reading.unit or reading.decimal == "comma"]:
            notice = f"The SQL needs {listing(written)} as plain numbers, with no unit and a decimal point."
            warnings.warn(notice, RatexpWarning, stacklevel=3)
        if decision_column is None:
            return case_expression(self.rules, self.schema)
        is_decision = decision_tests(decision_column, self.rules.decisions, self.bands, self.schema)
        return case_expression(self.rules, self.schema, is_decision)


def warn_of_unpredicted(rules: RuleSet, which: str = "No rule") -> None:
    """Warn of the decisions that the rules alone never give. `which` opens the sentence."""
    if never := rules.never_predicted:
        warnings.warn(
            f"{which} predicts {listing(map(str, never), 10)}, so the rules alone get every such row wrong. "
            "Give the real decisions to get reasons for them. To predict them, fit with more bits, or with "
            'class_weight "balanced".',
            RatexpWarning,
            stacklevel=3,
        )


def _for_rules(reading: Reading, rules: RuleSet) -> Reading:
    """A column's reading, less what these rules do not need. Its values may be people's names."""
    if reading.kind == "label":
        return replace(reading, notices=())
    conditions = [each for rule in rules.rules for each in rule.conditions if each.column == reading.name]
    if not conditions:
        return Reading(reading.name, reading.kind, reading.decimal, is_identifier=reading.is_identifier)
    if reading.is_numeric:
        return reading
    printed = {str(value) for condition in conditions for value in condition.values}
    reading = reading.for_printing(printed)
    if reading.storage is None:
        return reading
    spellings = {
        value: texts for value, texts in reading.storage.spellings.items() if value in {"", *printed}
    }
    return replace(reading, storage=replace(reading.storage, spellings=spellings))
