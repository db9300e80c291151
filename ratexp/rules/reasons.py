"""Rules together with all that applying them to new rows needs."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ratexp.errors import InputError, RatexpWarning
from ratexp.rules.conditions import Rows
from ratexp.rules.drift import drift_notices
from ratexp.rules.ruleset import RuleSet
from ratexp.rules.scoring import score_decisions
from ratexp.rules.sql import Storage, case_expression, decision_tests
from ratexp.tables import Schema, Table
from ratexp.tables.text import listing

MAX_GROUPS = 200


@dataclass(frozen=True)
class Reasons:
    """`schema` reads new rows, `ranges` tells their drift, and `storage` spells columns in SQL.

    `label` names the column of real decisions, and `bands` gives the upper edge of each band of a score.
    """

    rules: RuleSet
    schema: Schema
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)
    storage: Mapping[str, Storage] = field(default_factory=dict)
    label: str | None = None
    bands: Mapping[str, float | None] | None = None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Reasons:
        storage = {name: Storage(**own) for name, own in stored["storage"].items()}
        parts = RuleSet.from_json(stored), Schema.from_json(stored["schema"]), stored["ranges"], storage
        return cls(*parts, stored["label"], stored["bands"])

    def to_json(self) -> dict[str, Any]:
        """Categories of the columns that no rule tests are left out, since they may be people's names."""
        tested = set(self.rules.columns)
        readings = [
            r if r.name in tested else replace(r, known=(), twins=(), notices=())
            for r in self.schema.readings
        ]
        return {
            **self.rules.to_json(),
            "label": self.label,
            "bands": self.bands,
            "ranges": self.ranges,
            "storage": {name: asdict(own) for name, own in self.storage.items()},
            "schema": replace(self.schema, readings=readings).to_json(),
        }

    def read(self, table: Table) -> Rows:
        return Rows(self.schema.read(table, self.rules.columns), len(table))

    def audit(self, rows: Rows, classes: np.ndarray, groups: pd.Series | None) -> pd.DataFrame:
        if groups is not None and (count := groups.nunique()) > MAX_GROUPS:
            raise InputError(
                f"The groups' column has {count:,} values, over the limit of {MAX_GROUPS}. Cut it into bands."
            )
        return score_decisions(self.rules, rows, classes, groups)

    def warn_of_drift(self, rows: Rows) -> None:
        codes = {name: self.schema[name].codes for name in self.rules.columns}
        for notice in drift_notices(self.rules, self.ranges, codes, rows):
            warnings.warn(notice, RatexpWarning, stacklevel=3)

    def to_sql(self, decision_column: str | None) -> str:
        readings = [self.schema[name] for name in self.rules.columns]
        if written := [reading.name for reading in readings if reading.unit or reading.decimal == "comma"]:
            notice = f"The SQL needs {listing(written)} as plain numbers, with no unit and a decimal point."
            warnings.warn(notice, RatexpWarning, stacklevel=3)
        storage = {r.name: self.storage.get(r.name, Storage(r.name)).knowing(r.known) for r in readings}
        texts = [reading.name for reading in readings if not reading.is_numeric]
        if decision_column is None:
            return case_expression(self.rules, storage, texts)
        return case_expression(
            self.rules, storage, texts, decision_tests(decision_column, self.rules.decisions, self.bands)
        )


def warn_of_unpredicted(rules: RuleSet, which: str = "No rule") -> None:
    """Warn of the decisions that the rules alone never give."""
    if never := rules.never_predicted:
        warnings.warn(
            f"{which} predicts {listing(map(str, never), 10)}, so the rules alone get every such row wrong. "
            "Give the real decisions to get reasons for them. To predict them, fit with more bits, or with "
            'class_weight "balanced".',
            RatexpWarning,
            stacklevel=3,
        )
