"""Giving each row of a new table its reason."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from ratexp.rules.conditions import Vocabulary, match
from ratexp.rules.rulebook import LayerRules
from ratexp.tables import Encoding, Table
from ratexp.tables.encoding import Column, is_missing
from ratexp.tables.numbers import read_numbers
from ratexp.tables.text import listing, respell

_TRUTH = {"0": "false", "1": "true"}  # as many programs save a column of True and False


def needed_columns(rules: LayerRules, encoding: Encoding) -> list[Column]:
    owners = [column for column in encoding.columns for _ in column.bit_names]
    names = {owners[bit].name for rule in rules.rules for bit, _ in rule.path}
    return [column for column in encoding.columns if column.name in names]


def give_reasons(rules: LayerRules, encoding: Encoding, table: Table) -> pd.DataFrame:
    """For each row its line, its identifiers, and its rule with that rule's record."""
    needed = needed_columns(rules, encoding)
    absent = [column.name for column in needed if table.find(column.name) is None]
    if absent:
        raise table.source.error(
            f"the rules need the columns {listing(absent)}. It has {listing(table.names)}."
        )
    values = {column.name: _read(table, column) for column in needed}
    gaps = {name for name, cells in values.items() if is_missing(cells).any()}
    columns = [
        replace(column, has_gaps=column.has_gaps or column.name in gaps) for column in encoding.columns
    ]
    vocabulary = Vocabulary.of_table(replace(encoding, columns=columns))
    places = [(column, place) for column in columns for place in range(len(column.bit_names))]

    def read_bit(bit: int, rows: np.ndarray) -> np.ndarray:
        column, place = places[bit]
        return column.bit(place, values[column.name][rows])

    paths = [rule.path for rule in rules.rules]
    listed = rules.table().assign(reason=[vocabulary.describe(path)[0] for path in paths])
    reasons = listed.iloc[match(paths, len(table), read_bit)][
        ["rule", "reason", "decision", "right", "tested"]
    ]
    reasons = reasons.set_axis(table.cells.index).round({"right": 4})
    identifiers = table.cells[list(filter(None, map(table.find, encoding.identifiers)))]
    identifiers = identifiers.rename(columns={name: f"input {name}" for name in ("line", *reasons.columns)})
    return pd.concat([identifiers, reasons], axis="columns").reset_index(names="line")


def count_agreement(reasons: pd.DataFrame, table: Table, label: str) -> tuple[int, int]:
    """Of the rows that have a decision of their own: how many the reasons imply, and how many there are."""
    codes, values = pd.factorize(table.texts(label))
    actual = np.array(respell(values, set(reasons["decision"])), dtype=object)[codes]
    return int(np.sum(reasons["decision"].to_numpy(object) == actual)), int(np.sum(actual != ""))


def _read(table: Table, column: Column) -> np.ndarray:
    name = table.require(column.name)
    values = read_numbers(table, name) if column.is_numeric else _known_spelling(table, name, column)
    missing = is_missing(values)
    if missing.any() and not column.missing_bit:
        table.source.warn(
            f"{listing([name])} is missing in {missing.sum():,} of the rows, first on line "
            f"{table.cells.index[missing][0]}, but never was in training. Treat their reasons with care."
        )
    return values


def _known_spelling(table: Table, name: str, column: Column) -> np.ndarray:
    """A column of categories, in the training table's spelling where only the case differs."""
    codes, values = pd.factorize(table.texts(name))
    if {category.lower() for category in column.categories} <= set(_TRUTH.values()):
        values = values.map(lambda value: _TRUTH.get(value, value))
    spelled = respell(values, column.categories)
    unknown = [value for value in spelled if value and value not in column.categories]
    if unknown:
        table.source.warn(
            f"in {listing([name])}, {listing(unknown, 5)} did not occur often enough in training to have a "
            f"meaning, and count as none of {listing(column.categories, 5)}."
        )
    return np.array(spelled, dtype=object)[codes]
