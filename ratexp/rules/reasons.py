"""The one applier: rules and factors, together with all that giving reasons to new rows needs."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ratexp.errors import InputError, RatexpWarning
from ratexp.rules.conditions import Condition, Rows
from ratexp.rules.factors import Factors
from ratexp.rules.ruleset import RuleSet
from ratexp.rules.scoring import (
    WEAK,
    Served,
    as_records,
    drift_notices,
    factor_use,
    score_decisions,
    with_records,
)
from ratexp.tables.schema import Reading, Schema
from ratexp.tables.source import Source
from ratexp.tables.text import listing

if TYPE_CHECKING:
    from ratexp.rules.black_box import BlackBox
    from ratexp.rules.fitting import Examples

MAX_GROUPS = 200
_FILE_COLUMNS = (
    "line",
    "rule",
    "reason",
    "decision",
    "right",
    "tested",
    "code",
    "conditions",
    "codes",
    "words",
)
_USE_COLUMNS = ("decision", "code", "column", "direction", "words", "cited", "first", "clause", "effect")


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
    """Rules and factors with their records, and the `schema` that reads new rows for them.

    `scores` is the audit of the held-out rows, with a mapping for each decision. `label` names the column of
    real decisions. Where those are a score, `bands` gives each band's upper edge, with None for no edge.
    `use` says how often each factor is cited. What was stored before there were factors has none, and gives
    its rules as the reasons for real decisions too.
    """

    rules: RuleSet
    schema: Schema
    scores: Sequence[Mapping[str, Any]] = ()
    label: str | None = None
    bands: Mapping[str, float | None] | None = None
    factors: Factors | None = None
    use: Sequence[Mapping[str, Any]] = ()

    @classmethod
    def tested_on(
        cls, examples: Examples, rules: RuleSet, factors: Factors, black_box: BlackBox | None = None
    ) -> Reasons:
        """Give rules their records, and score them and the factors, on the held-out rows of the examples.

        The rows of `black_box` are those rows.
        """
        rules = with_records(rules, examples.train, examples.test, examples.test_classes)
        reasons = cls(rules, examples.schema, label=examples.schema.label, factors=factors)
        conditions = reasons.conditions
        readings = [_for_rules(reading, conditions) for reading in examples.schema.readings]
        return replace(
            reasons,
            schema=replace(examples.schema, readings=readings),
            scores=as_records(reasons.audit(examples.test, examples.test_classes, None, black_box)),
            use=factor_use(factors, examples.train, examples.train_classes),
        )

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Reasons:
        rules, schema = RuleSet.from_json(stored), Schema.from_json(stored["schema"])
        factors = Factors.from_json(stored["factors"], rules.decisions) if stored.get("factors") else None
        return cls(
            rules, schema, stored["scores"], stored["label"], stored["bands"], factors, stored.get("use", ())
        )

    def to_json(self) -> dict[str, Any]:
        """The one stored form, for a saved explainer and for each layer of a run."""
        own = {"label": self.label, "bands": self.bands, "scores": list(self.scores), "use": list(self.use)}
        factors = None if self.factors is None else self.factors.to_json()
        return {**self.rules.to_json(), "factors": factors, **own, "schema": self.schema.to_json()}

    @property
    def conditions(self) -> list[Condition]:
        """All that the rules and the factors test."""
        of_rules = [condition for rule in self.rules.rules for condition in rule.conditions]
        return of_rules if self.factors is None else of_rules + self.factors.conditions

    @cached_property
    def columns(self) -> list[str]:
        """The columns that the rules or the factors test."""
        return list(dict.fromkeys(condition.column for condition in self.conditions))

    def table(self) -> pd.DataFrame:
        """A row for each code that can be given: the rules' in order, and then the factors' with their words.

        A factor has a `decision` if it counts towards only one.
        """
        table = self.rules.table()
        by_code: dict[str, dict[str, Any]] = {}
        for card in () if self.factors is None else self.factors.cards:
            for factor in card.factors:
                own = {"code": factor.code, "reason": factor.words, "decision": card.decision}
                if by_code.setdefault(factor.code, own)["decision"] != card.decision:
                    by_code[factor.code]["decision"] = None
        fixed = {"conditions": 1, "tested": 0, "tested_alone": 0, "share": 0.0, "predicts": False}
        return pd.DataFrame([*table.to_dict("records"), *(row | fixed for row in by_code.values())])

    def use_table(self) -> pd.DataFrame:
        """`use`, as `RuleExplainer.factors_` describes it."""
        return pd.DataFrame(self.use, columns=_USE_COLUMNS).astype({"effect": float})

    def read(self, frame: pd.DataFrame, names: Sequence[str] | None = None) -> Rows:
        """A DataFrame's values in the named columns, by default all that are tested, read as in training."""
        names = self.columns if names is None else names
        if not len(frame) or not names:
            return Rows(dict.fromkeys(names, np.zeros(0)), len(frame))
        return Rows(self.schema.read_frame(frame, names), len(frame))

    def explain(self, rows: Rows, classes: np.ndarray | None = None) -> pd.DataFrame:
        """Each row's reason for its real class or, with no classes, the rule that predicts its decision."""
        if classes is None or self.factors is None:
            return self.rules.explain(rows, classes).reset_index(drop=True)
        return self.factors.explain(rows, classes)

    def explain_file(self, source: Source, by: str | None = None) -> ExplainedFile:
        """Give each row of a file its reason: for its real decision, if the file has the decisions' column.

        `by` names a column whose groups the audit keeps apart.
        """
        schema, rules = self.schema, self.rules
        table = schema.open(source, rules.columns)
        groups = None if by is None else table.texts(table.require(by))
        real = schema.read_labels(table, rules.decisions)
        has_decisions = real is not None and (real != "").any()
        rows = Rows(schema.read(table, self.columns if has_decisions else rules.columns), len(table))
        if by is not None and not has_decisions:
            raise source.error(
                f"--by needs each row's real decision, in a column {listing([str(self.label)])}."
            )
        self.warn_of_drift(rows)

        classes = pd.Index(rules.decisions).get_indexer(real) if has_decisions else None
        given = self.explain(rows, classes).round({"right": 4}).astype({"conditions": "Int64"})
        numbers = {code: number for number, code in enumerate(self.table()["code"], start=1)}
        given["rule"] = given["code"].map(numbers).astype("Int64")
        if has_decisions:
            given["decision"] = real
        given = given.filter(_FILE_COLUMNS).set_axis(table.lines)
        identifiers = schema.read_identifiers(table)
        identifiers = identifiers.rename(columns={name: f"input {name}" for name in _FILE_COLUMNS})
        reasons = pd.concat([identifiers, given], axis="columns").reset_index(names="line")
        if classes is None:
            return ExplainedFile(reasons)
        agreed = int(np.sum(rules.predict(rows) == classes))
        return ExplainedFile(reasons, self.audit(rows, classes, groups), agreed)

    def audit(
        self, rows: Rows, classes: np.ndarray, groups: pd.Series | None, black_box: BlackBox | None = None
    ) -> pd.DataFrame:
        """Score each decision in each group, given each row's real class, or -1 where that is unknown.

        The rows of `black_box` are the same rows.
        """
        if groups is not None and (count := groups.nunique()) > MAX_GROUPS:
            raise InputError(
                f"The groups' column has {count:,} values, over the limit of {MAX_GROUPS}. Cut it into bands."
            )
        return score_decisions(self.rules, rows, classes, self._served(rows, classes, black_box), groups)

    def use_by_group(self, rows: Rows, classes: np.ndarray, groups: pd.Series) -> pd.DataFrame:
        """As `use_table`, for these rows and each `group` of them."""
        group_of_row, names = pd.factorize(groups, sort=True, use_na_sentinel=False)
        use = []
        for place, name in enumerate(names):
            own = np.flatnonzero((group_of_row == place) & (classes >= 0))
            if self.factors is not None and len(own):
                use += [
                    row | {"group": name} for row in factor_use(self.factors, rows.take(own), classes[own])
                ]
        return pd.DataFrame(use, columns=["group", *_USE_COLUMNS])

    def _served(self, rows: Rows, classes: np.ndarray, black_box: BlackBox | None) -> Served:
        if self.factors is None:
            lengths, right = self.explain(rows, classes)[["conditions", "right"]].to_numpy(float).T
            return Served(lengths, right, np.where(np.isnan(right), np.nan, right < WEAK))
        given, least = self.factors.cite(rows, classes), self.factors.min_right
        is_weak = np.where(np.isnan(given.right), np.nan, given.right < (WEAK if least is None else least))
        return Served(
            given.cited.lengths,
            np.where(given.is_withheld, np.nan, given.right),
            np.where(given.is_withheld, 1, is_weak),
            None if black_box is None else black_box.holds(given.cited),
        )

    def warn_of_drift(self, rows: Rows) -> None:
        for notice in drift_notices(self.rules, self.schema, rows):
            warnings.warn(notice, RatexpWarning, stacklevel=3)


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


def _for_rules(reading: Reading, tested: Sequence[Condition]) -> Reading:
    """A column's reading, less what these conditions do not need. Its values may be people's names."""
    if reading.kind == "label":
        return replace(reading, notices=())
    conditions = [each for each in tested if each.column == reading.name]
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
