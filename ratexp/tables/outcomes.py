"""A distribution over outcomes, from a log of decisions or from a table of their weights."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from ratexp.tables.formats import read_table
from ratexp.tables.grid import TOTAL
from ratexp.tables.source import Source
from ratexp.tables.table import Table
from ratexp.tables.text import fold, listing
from ratexp.tables.values import TextColumn, read_numbers
from ratexp.theory.information import choice_probabilities

Kind = Literal["counts", "probabilities", "utilities"]

HEADERS: dict[str, Kind] = {
    "count": "counts",
    "counts": "counts",
    "probability": "probabilities",
    "probabilities": "probabilities",
    "utility": "utilities",
    "utilities": "utilities",
}
# Looser than TOTAL, since the row must also add up. pandas calls its margin "All".
_TOTAL_NAME = rf"{TOTAL}|all( .*)?|overall|ensemble|insgesamt|gesamt.*|(.* )?(totals?|sum)\b.*"
_ROUNDING = 0.005  # how far probabilities may sum from 1, as they do when rounded for print


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Outcomes from likeliest to rarest. `origin` says how the file was understood."""

    names: np.ndarray
    q: np.ndarray
    origin: str

    @classmethod
    def of(cls, weights: pd.Series, origin: str) -> Outcomes:
        ranked = weights.sort_index().sort_values(ascending=False, kind="stable")
        return cls(ranked.index.to_numpy(object), ranked.to_numpy(float) / ranked.sum(), origin)


def read_outcomes(source: Source, column: str | None, weights: tuple[Kind, str] | None) -> Outcomes:
    """`column` names the outcomes. Without `weights`, a header such as "count" is taken at its word."""
    named = [*([column] if column else []), *([weights[1]] if weights else [])]
    table = read_table(source, named or list(HEADERS))
    column = None if column is None else table.require(column)
    if weights is not None:
        return _weighted(table, column, weights[0], table.require(weights[1]))
    headed = [(HEADERS[fold(name)], name) for name in table.names if fold(name) in HEADERS and name != column]
    if column is not None and not (headed and table.texts(column).is_unique):
        if headed:
            kind, name = headed[0]
            source.warn(f"outcomes repeat, so each row counts once. To weigh the rows, add --{kind} {name}.")
        return _log(table.drop_missing(column), column)
    if len(headed) != 1:
        raise source.error(
            "say what to read: --column NAME for one decision a row, or --counts NAME, --probabilities NAME "
            f"or --utilities NAME for one outcome a row. The columns are {listing(table.names)}."
        )
    return _weighted(table, column, *headed[0])


def _log(table: Table, column: str) -> Outcomes:
    cells = table.merged_categories(column)
    counts = pd.Series(cells.counts, cells.texts)
    if len(counts) == len(table) > 1:
        table.source.warn(
            f"no value of {listing([column])} repeats. If each row is an outcome with a weight, name the "
            "weights with --counts, --probabilities or --utilities."
        )
    return Outcomes.of(counts, f"{len(table):,} decisions in {listing([column])}")


def _weighted(table: Table, column: str | None, kind: Kind, weights: str) -> Outcomes:
    source, (values, unit) = table.source, read_numbers(table, weights)
    values = values / (100 if (kind, unit) == ("probabilities", "%") else 1)
    names = _outcome_names(table, column, weights)

    def refuse(rows: np.ndarray | pd.Series, problem: str) -> None:
        if rows.any():
            raise source.error(problem, table.lines[np.asarray(rows, dtype=bool)][0])

    refuse(np.isnan(values), f"{listing([weights])} is missing. Give every outcome a number.")
    refuse(np.isinf(values), f"{listing([weights])} is infinite. Give every outcome a number.")
    refuse(names == "", "this outcome has no name. Name it, or remove the row if it is a total.")
    repeated = names.duplicated()
    if kind != "counts":
        refuse(repeated, f"this outcome is listed again, and {kind} are not added. Keep one row.")
    if kind == "utilities":
        values = choice_probabilities(values)
    else:
        sums = np.isclose(values, np.cumsum(values) - values) | np.isclose(2 * values, values.sum())
        sums[sums] = [re.fullmatch(_TOTAL_NAME, name) is not None for name in names[sums]]
        refuse(
            sums,
            "this row is a total of others. Remove it, or rename it if it is an outcome.",
        )
        refuse(values < 0, f"{kind} cannot be negative. For scores, use --utilities.")
        _check_sum(source, kind, values.sum())
    totals = pd.Series(values + 0.0, index=names)  # -0 becomes 0
    if repeated.any():
        totals = totals.groupby(level=0, sort=False).sum()
    return Outcomes.of(totals, f"{kind} in {listing([weights])}")


def _outcome_names(table: Table, column: str | None, weights: str) -> pd.Series:
    if column is None:
        others = [name for name in table.names if name != weights]
        if not others:
            return pd.Series([f"outcome {row + 1}" for row in range(len(table))], table.lines)
        words = [name for name in others if len(others) == 1 or not _holds_numbers(table, name)] or others
        if len(words) > 1:
            raise table.source.error(
                f"which of {listing(words)} names the outcomes? Say so with --column NAME."
            )
        column = words[0]
    return pd.Series(table.merged_categories(column).rows, table.lines)


def _holds_numbers(table: Table, name: str) -> bool:
    """Whether most of a column's cells are numbers."""
    column = TextColumn.of(table, name)
    return bool(2 * column.cells.counts[column.amounts().in_any_unit].sum() > len(table))


def _check_sum(source: Source, kind: Kind, total: float) -> None:
    if not 0 < total < np.inf:
        raise source.error(f"the {kind} sum to {total:g}. They need a finite sum above 0.")
    if kind == "probabilities" and abs(total - 1) > _ROUNDING:
        raise source.error(
            f"the probabilities sum to {total:.6g}, not 1. Correct them, or name their column with "
            "--counts to have it rescaled."
        )
    if kind == "probabilities" and abs(total - 1) > 1e-6:
        source.warn(f"the probabilities sum to {total:.6g}, and were rescaled to 1.")
