"""All the numbers of one run or of many, in one table with a row for each run and layer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ratexp.contracts.result import CORE, HEADLINE, Result

CURVES = "training"  # the core result's table of what the model logged
_PAIR = ("shallow", "deep")
_DEFAULT_LEADING = 4  # numbers of an analysis that declares no leading columns


@dataclass(frozen=True)
class Numbers:
    """The `table` has the runs' places in its index. A pair of layers stands on its deep layer's row.

    `owners` has, for each column, a result that gave it, and `curves` are those with the last values that a
    model logged. `singles` are the metrics, which repeat on each row of a run.
    """

    table: pd.DataFrame
    owners: dict[str, Result]
    curves: list[str]
    singles: list[str]

    @classmethod
    def of(cls, runs: Sequence[Sequence[Result]], reserved: Collection[str] = ()) -> Numbers:
        """Join the runs' tables that have a row for each layer, their curves' ends and their metrics.

        Each run has the core result. A column whose name is taken or `reserved` gets its table's before it.
        """
        columns: dict[str, pd.Series] = {}
        owners: dict[str, Result] = {}

        def add(name: str, values: pd.Series, source: str, owner: Result) -> str | None:
            if name in columns and _same(columns[name], values):
                return None
            while name in columns or name in reserved:
                name = f"{source}_{name}"
            columns[name], owners[name] = values, owner
            return name

        tables = _tables_by_layer(runs)
        _, core, layers = next(tables)
        # The columns are joined by position, since pandas is slow to compare indexes of two levels.
        for column, values in layers.reset_index(drop=True).items():
            add(str(column), values, CORE, core)
        curves = []
        for name, owner, table in tables:
            for column, values in table.reindex(layers.index).reset_index(drop=True).items():
                if column != "layer" and (added := add(str(column), values, name, owner)) and name == CURVES:
                    curves.append(added)

        places = layers.index.get_level_values(0)
        singles: list[str] = []
        for (source, metric), (owner, by_run) in _metrics(runs).items():
            values = pd.Series([by_run.get(place) for place in places], dtype=float)
            singles += filter(None, [add(metric, values, source, owner)])
        pair = {name: columns[name].astype("Int64") for name in _PAIR if _are_whole(columns.get(name))}
        return cls(pd.DataFrame(columns | pair).set_axis(places), owners, curves, singles)

    @property
    def numeric(self) -> list[str]:
        """The columns that hold numbers, less those that only say which layer a row is."""
        kinds = self.table.dtypes
        return [
            str(name) for name in self.table if kinds[name].kind in "biuf" and name not in ("layer", *_PAIR)
        ]

    def of_result(self, name: str) -> list[str]:
        """The numeric columns that this result gave."""
        return [each for each in self.numeric if self.owners[each].name == name and each not in self.curves]

    def leading(self) -> list[str]:
        """The names that a brief table shows after the layers' own. Not all of them need be columns.

        The core result's are left out where an analysis has any.
        """
        results = {result.name: result for result in self.owners.values()}
        names: list[str] = []
        for name, result in results.items():
            declared = result.shown.leading
            if name != CORE:
                names += self.of_result(name)[:_DEFAULT_LEADING] if declared is None else declared
        return list(dict.fromkeys(names or results[CORE].shown.leading or ()))


def by_layer(results: Sequence[Result]) -> pd.DataFrame:
    """Join a run's tables that have a row for each layer, with its curves' last values and its metrics.

    Parameters
    ----------
    results : sequence of Result
        A run's, with its first one.

    Returns
    -------
    pandas.DataFrame
        A row for each layer. A pair of layers stands on its deeper layer's row.

    Examples
    --------
    >>> by_layer(ratexp.analyze(ratexp.testing.example_run(), "relevance").results)["width"].tolist()
    [12, 8, 4]
    """
    return Numbers.of([results]).table.reset_index(drop=True)


def overview(results: Sequence[Result]) -> pd.DataFrame:
    """The few columns by layer that a reader wants first."""
    numbers = Numbers.of([results])
    table = numbers.table.reset_index(drop=True).drop(columns=numbers.singles)
    for result in results:
        if result.shown.overview is not None:
            own = result.shown.overview.set_index("layer").reindex(table["layer"])
            table = table.assign(**own.reset_index(drop=True))
    shown = table.filter(dict.fromkeys([*results[0].tables[CORE], *numbers.leading()]))
    return shown.dropna(axis="columns", how="all")


def _tables_by_layer(runs: Sequence[Sequence[Result]]) -> Iterator[tuple[str, Result, pd.DataFrame]]:
    """Yield the name, an owner and the rows of each table that has a row for each layer in every run.

    The rows are indexed by run and layer. The first to come keep their columns' names: `layers`, the other
    tables that every run has, and those with declared leading columns. The curves come last.
    """
    holders: dict[str, dict[int, Result]] = defaultdict(dict)
    for place, results in enumerate(runs):
        for result in results:
            for name in result.tables:
                holders[name][place] = result
    owners = {name: list(by_run.values())[-1] for name, by_run in holders.items()}
    of_core = {name for results in runs for name in results[0].tables}

    def order(name: str) -> tuple[bool, bool, bool, bool, str]:
        return name != CORE, name == CURVES, name not in of_core, not owners[name].shown.leading, name

    known = None
    for name in sorted(holders, key=order):
        row_keys = owners[name].shown.row_keys.get(name)
        if name != CURVES and row_keys is not None and not (row_keys and {*row_keys} <= {"layer", *_PAIR}):
            continue
        tables = {place: result.tables[name] for place, result in holders[name].items()}
        key = "layer" if all("layer" in table for table in tables.values()) else "deep"
        if not all(key in table for table in tables.values()):
            continue
        table = pd.concat({place: table for place, table in tables.items() if len(table)} or tables)
        table.index = pd.MultiIndex.from_arrays([table.index.get_level_values(0), table[key].to_numpy()])
        if name == CURVES:
            table = table.sort_values("epoch").drop(columns="epoch").groupby(level=[0, 1]).last()
            table = table[table.index.isin(known)]
        known = table.index if known is None else known
        if table.index.is_unique and table.index.isin(known).all():
            yield name, owners[name], table


def _metrics(runs: Sequence[Sequence[Result]]) -> dict[tuple[str, str], tuple[Result, dict[int, float]]]:
    """For each analysis and metric, an owner and each run's value. Headlines come first."""
    found: dict[tuple[str, str], tuple[Result, dict[int, float]]] = {}
    for place, results in enumerate(runs):
        for result in results:
            headlines = {HEADLINE + name: value for name, value in result.shown.headlines.items()}
            for name, value in (headlines | dict(result.metrics)).items():
                found.setdefault((result.name, name), (result, {}))[1][place] = value
    return found


def _same(left: pd.Series, right: pd.Series) -> bool:
    """Whether two columns of the joined table hold the same values, and lack the same."""
    present = left.notna().to_numpy()
    return np.array_equal(present, right.notna()) and left[present].tolist() == right[present].tolist()


def _are_whole(column: pd.Series | None) -> bool:
    return column is not None and column.dropna().map(lambda x: not isinstance(x, str) and x % 1 == 0).all()
