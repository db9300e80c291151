"""Rules as one CASE expression of standard SQL, for a table that is stored as the training table was."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ratexp.errors import InputError
from ratexp.rules.conditions import Condition, Value
from ratexp.rules.factors import Factors
from ratexp.rules.ruleset import RuleSet
from ratexp.tables import Reading, Schema
from ratexp.tables.storage import Storage
from ratexp.tables.text import listing, show_number

_TRUTH = {"true": "1", "false": "0"}  # as SQLite and MySQL store them


def case_expression(rules: RuleSet, schema: Schema, is_decision: Mapping[Any, str] | None = None) -> str:
    """Each row's code. Given `decision_tests`, the code for the row's real decision, or NULL."""
    lines, otherwise = [], "NULL"
    for place in rules.in_use(decisions_known=is_decision is not None):
        rule, code = rules.rules[place], _text(rules.codes[place])
        tests = [] if is_decision is None else [is_decision[rule.decision]]
        tests += [_test(condition, schema[condition.column]) for condition in rule.conditions]
        if tests:
            lines.append(f"  WHEN {' AND '.join(tests)} THEN {code}")
        else:
            otherwise = code
    return "\n".join(["CASE", *(lines or ["  WHEN 1 = 0 THEN NULL"]), f"  ELSE {otherwise}", "END"])


def first_factor(factors: Factors, schema: Schema, is_decision: Mapping[Any, str]) -> str:
    """The code of each row's first factor for its real decision, or NULL."""
    if factors.min_right is not None:
        raise InputError("SQL cannot withhold weak reasons. Fit without min_right.")
    lines = []
    for card in factors.cards:
        for factor in card.factors:
            conditions = dict.fromkeys([*card.when, factor.condition, *factor.given])
            tests = [is_decision[card.decision], *(_test(each, schema[each.column]) for each in conditions)]
            lines.append(f"  WHEN {' AND '.join(tests)} THEN {_text(factor.code)}")
    return "\n".join(["CASE", *(lines or ["  WHEN 1 = 0 THEN NULL"]), "  ELSE NULL", "END"])


def decision_tests(
    column: str, decisions: Sequence[Any], bands: Mapping[str, float | None] | None, schema: Schema
) -> dict[Any, str]:
    """For each decision, the test that a row has it in `column`. With bands, that column holds the score."""
    if bands is None:
        trained_on = schema[schema.label].storage if schema.label else None
        stored = _with_truths(trained_on or Storage(column), decisions)
        name = _name(stored.name if column == schema.label else column)
        return {decision: _among(name, stored, [decision]) for decision in decisions}
    tests, lower_edge = {}, None
    for band, upper_edge in bands.items():
        in_band = Condition(column, lower_edge, upper_edge)
        tests[band] = _test(in_band, Reading(column, "numbers")) if in_band.has_range else "1 = 1"
        lower_edge = upper_edge
    return tests


def _test(condition: Condition, reading: Reading) -> str:
    """One condition in SQL. NULL fails every comparison, so a missing cell passes only where it is named."""
    stored = _with_truths(reading.storage or Storage(reading.name), reading.known)
    subject = _number(stored, reading.unseen_codes) if reading.is_numeric else _name(stored.name)
    options = []
    if condition.has_range:
        options.append(_in_range(subject, stored, condition))
    listed = list(condition.values)
    if condition.missing and not reading.is_numeric:
        listed.append("")
    if listed:
        options.append(_among(subject, stored, listed))
    if condition.negated:
        options = [f"NOT ({' OR '.join(options)})" if options else f"{subject} IS NOT NULL"]
    if condition.missing != condition.negated:
        options.append(f"{subject} IS NULL")
    return f"({' OR '.join(options)})" if len(options) > 1 else options[0]


def _number(stored: Storage, unseen_codes: Sequence[float]) -> str:
    """An expression for a column's number, which is NULL wherever Python finds the cell missing."""
    number, markers = _name(stored.name), stored.spellings.get("", ())
    missing_numbers = list(unseen_codes)
    if stored.type == "text":
        texts = ", ".join(map(_text, sorted({"", *(marker.strip() for marker in markers)})))
        is_marker = f"TRIM(CAST({number} AS VARCHAR)) IN ({texts})"
        number = f"CASE WHEN {is_marker} THEN NULL ELSE CAST({number} AS DOUBLE PRECISION) END"
    for marker in markers:  # one such as -999 may be stored as a number
        if marker.strip().lstrip("+-").replace(".", "", 1).isdecimal():
            missing_numbers.append(float(marker))
    for value in dict.fromkeys(missing_numbers):
        number = f"NULLIF({number}, {show_number(value)})"
    return number


def _in_range(number: str, stored: Storage, condition: Condition) -> str:
    """The test that a number lies in the condition's range, and is none of its exceptions."""
    parts = []
    for sign, bound in ((">", condition.above), ("<=", condition.at_most)):
        if bound is not None:
            # A 32-bit 0.1 is read as 0.1 here, but a database widens it to a little more.
            widened = max(bound, float(np.float32(bound))) if stored.type == "single" else bound
            parts.append(f"{number} {sign} {show_number(widened)}")
    parts += [f"{number} <> {show_number(code)}" for code in condition.except_for]
    return " AND ".join(parts)


def _among(subject: str, stored: Storage, values: Sequence[Value]) -> str:
    """The test that `subject` is one of the values, in any spelling that training had.

    Categories are written as text, which a database converts to the column's own type.
    """
    literals: list[str] = []
    for value in values:
        if isinstance(value, str | bool):
            literals += map(_text, stored.spellings.get(str(value), [str(value)]))
        else:
            literals.append(show_number(value))
    return f"{subject} IN ({', '.join(literals)})"


def _with_truths(stored: Storage, values: Sequence[object]) -> Storage:
    """Where a column's `values` are True and False, 1 and 0 are spellings of them too."""
    texts = list(map(str, values))
    if not {text.lower() for text in texts} <= _TRUTH.keys():
        return stored
    truths = {text: [*stored.spellings.get(text, [text]), _TRUTH[text.lower()]] for text in texts}
    return replace(stored, spellings={**stored.spellings, **truths})


def _name(name: str) -> str:
    return _quoted(name, '"')


def _text(text: str) -> str:
    return _quoted(text, "'")


def _quoted(text: str, mark: str) -> str:
    """The text between two quotation marks, with those inside it doubled."""
    if "\0" in text:
        raise InputError(
            f"SQL cannot hold the zero byte in {listing([text])}. Remove it, and fit the rules again."
        )
    return mark + text.replace(mark, 2 * mark) + mark
