"""Rules as one CASE expression of standard SQL."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ratexp.errors import InputError
from ratexp.rules.conditions import Condition, Value
from ratexp.rules.ruleset import RuleSet
from ratexp.tables.text import listing, show_number

_TRUTH = {"true": "1", "false": "0"}  # as SQLite and MySQL store them


@dataclass(frozen=True)
class Storage:
    """How a column was written in training, where reading it changed that.

    `spellings` gives for a category, or for "" as the missing cell, the texts that were read as it.
    `type` is "text" for numbers that were stored as text, and "single" for floats of 32 bits or fewer.
    """

    name: str
    spellings: Mapping[str, Sequence[str]] = field(default_factory=dict)
    type: str = ""

    def knowing(self, values: Sequence[object]) -> Storage:
        """Where the column's `values` are True and False, 1 and 0 are spellings of them too."""
        texts = list(map(str, values))
        if not {text.lower() for text in texts} <= _TRUTH.keys():
            return self
        truths = {text: [*self.spellings.get(text, [text]), _TRUTH[text.lower()]] for text in texts}
        return replace(self, spellings={**self.spellings, **truths})


def case_expression(
    rules: RuleSet,
    storage: Mapping[str, Storage],
    text_columns: Sequence[str],
    is_decision: Mapping[Any, str] | None = None,
) -> str:
    """Each row's code. Given `decision_tests`, the code for the row's real decision, or NULL."""
    lines, rest = [], "NULL"
    for place in rules.in_use(is_decision is not None):
        rule, code = rules.rules[place], _text(rules.codes[place])
        tests = [] if is_decision is None else [is_decision[rule.decision]]
        tests += [_test(each, storage[each.column], each.column in text_columns) for each in rule.conditions]
        if tests:
            lines.append(f"  WHEN {' AND '.join(tests)} THEN {code}")
        else:
            rest = code
    return "\n".join(["CASE", *(lines or ["  WHEN 1 = 0 THEN NULL"]), f"  ELSE {rest}", "END"])


def decision_tests(
    column: str, decisions: Sequence[Any], bands: Mapping[str, float | None] | None
) -> dict[Any, str]:
    """For each decision, the test that a row has it. With bands, the column holds the score."""
    stored = Storage(column).knowing(decisions)
    if bands is None:
        return {decision: _among(stored, [decision]) for decision in decisions}
    ends = zip(bands, [None, *bands.values()], bands.values(), strict=False)
    ranges = {name: Condition(column, low, high) for name, low, high in ends}
    return {name: _test(each, stored, False) if each.has_range else "1 = 1" for name, each in ranges.items()}


def _test(condition: Condition, stored: Storage, is_text: bool) -> str:
    """NULL fails every comparison, so that a missing cell passes only where that is spelled out."""
    name = _name(stored.name)
    number = f"CAST(NULLIF(TRIM({name}), '') AS DOUBLE PRECISION)" if stored.type == "text" else name
    subject, has_null = (name if is_text else number), condition.missing != condition.negated
    if condition.has_range:
        bounds = [(">", condition.above), ("<=", condition.at_most)]
        parts = [
            f"{number} {sign} {_threshold(bound, stored)}" for sign, bound in bounds if bound is not None
        ]
        parts += [f"{number} <> {show_number(code)}" for code in condition.except_for]
        options = [" AND ".join(parts)]
    else:
        options = []
    if listed := [*condition.values, *[""] * (is_text and condition.missing)]:
        options.append(_among(stored, listed, subject))
    if condition.negated:
        options = [f"NOT ({' OR '.join(options)})" if options else f"{subject} IS NOT NULL"]
    options += [f"{subject} IS NULL"] * has_null
    return f"({' OR '.join(options)})" if len(options) > 1 else options[0]


def _among(stored: Storage, values: Sequence[Value], subject: str | None = None) -> str:
    """Categories are written as text, which a database converts to the column's own type."""
    literals: list[str] = []
    for value in values:
        if isinstance(value, str | bool):
            literals += map(_text, stored.spellings.get(str(value), [str(value)]))
        else:
            literals.append(show_number(value))
    return f"{subject or _name(stored.name)} IN ({', '.join(literals)})" if literals else "1 = 0"


def _threshold(bound: float, stored: Storage) -> str:
    """A 32-bit 0.1 is read as 0.1 here, but a database widens it to a little more."""
    return show_number(max(bound, float(np.float32(bound))) if stored.type == "single" else bound)


def _name(name: str) -> str:
    return '"' + _safe(name).replace('"', '""') + '"'


def _text(text: str) -> str:
    return "'" + _safe(text).replace("'", "''") + "'"


def _safe(text: str) -> str:
    if "\0" in text:
        raise InputError(
            f"SQL cannot hold the zero byte in {listing([text])}. Remove it, and fit the rules again."
        )
    return text
