"""Finding the first of many rules on a few columns that each row meets, with one look into a table."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ratexp.rules.conditions import Condition, Rows


class FirstMet:
    """For each row, the least of the `places` whose conditions it all meets, or else `beyond`.

    The table has an axis for each column that is tested, and along it an item for each kind of cell.
    """

    def __init__(self, places: dict[int, Sequence[Condition]], beyond: int) -> None:
        by_column: dict[str, list[Condition]] = {}
        for conditions in places.values():
            for condition in conditions:
                by_column.setdefault(condition.column, []).append(condition)
        self._kinds = {name: _CellKinds(conditions) for name, conditions in by_column.items()}
        self._table = np.full([len(kinds.examples) for kinds in self._kinds.values()], beyond, np.int32)
        for place in sorted(places, reverse=True):
            meets = {name: np.ones(len(kinds.examples), bool) for name, kinds in self._kinds.items()}
            for condition in places[place]:
                meets[condition.column] &= condition.holds(self._kinds[condition.column].examples)
            self._table[np.ix_(*meets.values())] = place

    def of(self, rows: Rows, positions: np.ndarray) -> np.ndarray:
        """The place for each of the rows at these positions."""
        return self._table[
            tuple(kinds.of(rows.values[name][positions]) for name, kinds in self._kinds.items())
        ]


class _CellKinds:
    """Sorts one column's cells into kinds that some conditions cannot tell apart. Each has one of `examples`.

    The first kinds lie between their limits. Each value that they name follows, and the missing cell.
    """

    def __init__(self, conditions: Sequence[Condition]) -> None:
        named = list(
            dict.fromkeys(value for each in conditions for value in (*each.values, *each.except_for))
        )
        limits = {limit for each in conditions for limit in (each.above, each.at_most) if limit is not None}
        self._limits = np.array(sorted(limits), float)
        self._named = named
        self.examples: np.ndarray | pd.Categorical
        if any(isinstance(value, str) for value in named):
            self.examples = pd.Categorical(["\n", *named, ""])  # no category holds a line break
            return
        between = np.append(self._limits, np.finfo(float).max)
        between = np.where(np.isin(between, named), np.nextafter(between, -np.inf), between)
        self.examples = np.array([*between, *named, np.nan])

    def of(self, cells: np.ndarray) -> np.ndarray:
        """Each cell's kind. Cells are floats with NaN, or texts with "" for missing."""
        if cells.dtype.kind != "f":
            places, texts = pd.factorize(cells)
            kinds = {text: kind for kind, text in enumerate([*self._named, ""], start=1)}
            return np.array([kinds.get(text, 0) for text in texts], int)[places]
        found = self._limits.searchsorted(cells)
        for kind, value in enumerate(self._named, start=len(self._limits) + 1):
            found[cells == value] = kind
        found[np.isnan(cells)] = len(self.examples) - 1
        return found
