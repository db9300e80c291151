"""Reading a column of numbers, with a decimal point or a decimal comma."""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ratexp.tables.columns import holds_dates
from ratexp.tables.source import Mark, Table
from ratexp.tables.text import MISSING, listing

_SIGNS: dict[Mark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}
_PATTERNS: dict[Mark, str] = {
    mark: rf"[+\-−]?((\d+[{decimal}]?\d*|[{decimal}]\d+)([eE][+-]?\d+)?"
    rf"|[1-9]\d{{0,2}}([{group} '’]\d{{3}})+([{decimal}]\d+)?)"
    for mark, (decimal, group) in _SIGNS.items()
}
_DRESSED = (
    r"[(+\-−]?([A-Z]{0,2}[$€£¥₹₩₽₺₦] ?|[A-Z]{3} |(kr|Rs|Fr)\.? )?[+\-−]?\d[\d., ']*([)\-%]|[^\d]{1,8})?"
)
_MOST_DRESSED_CATEGORIES = 12  # "36 months" and "60 months" are fine as categories
_SHOWN: WeakKeyDictionary[Table, frozenset[Mark]] = WeakKeyDictionary()


def holds_numbers(table: Table, name: str, most_categories: float = np.inf) -> bool:
    """Whether a column is meant as numbers, even if `read_numbers` will refuse some of its cells.

    A few numbers with units pass as categories, but never more than `most_categories`.
    """
    if table.cells[name].dtype.kind in "iuf":
        return True
    cells = _filled(table, name)
    if 2 * cells.str.fullmatch("|".join(f"({one})" for one in _PATTERNS.values())).sum() > len(cells):
        return True
    dressed = cells.drop_duplicates().str.fullmatch(_DRESSED)
    return bool(dressed.sum() > max(min(_MOST_DRESSED_CATEGORIES, most_categories), len(dressed) / 2))


def read_numbers(table: Table, name: str, remedy: str = "Correct the cell.") -> np.ndarray:
    """A column as floats, NaN where a cell is missing. Anything else that is no finite number is an error."""
    column = table.cells[name]
    if column.dtype.kind not in "iuf":
        cells = _filled(table, name)
        decimal, group = _SIGNS[_mark(table, name, cells, remedy)]
        plain = cells.str.replace(f"^[+]|[{group} '’]", "", regex=True).str.replace("−", "-")
        column = plain.str.replace(decimal, ".").astype("float64[pyarrow]").reindex(column.index)
    values = column.to_numpy(np.float64, na_value=np.nan)
    if np.isinf(values).any():
        line = column.index[np.isinf(values)][0]
        raise table.source.error(f"{listing([name])} is infinite. Give a number or leave it empty.", line)
    return values


def _filled(table: Table, name: str) -> pd.Series:
    cells = table.cells[name]
    return cells[~cells.str.lower().isin(MISSING)]


def _mark(table: Table, name: str, cells: pd.Series, remedy: str) -> Mark:
    """The decimal mark under which every cell is a number."""
    source = table.source
    fits = {mark: cells.str.fullmatch(_PATTERNS[mark]) for mark in _SIGNS if source.decimal in (None, mark)}
    marks = [mark for mark, fit in fits.items() if fit.all()]
    if not marks:
        line = max(fits.values(), key=lambda fit: fit.sum()).idxmin()
        raise source.error(
            f"{listing([name])} holds numbers, but {listing([cells[line]])} is not a plain number with the "
            f"column's decimal mark (no unit, brackets or text). {remedy}",
            line,
        )
    unclear = cells[cells.str.contains("[.,]")]
    if len(marks) == 1 or unclear.empty:
        return marks[0]
    if table not in _SHOWN:
        _SHOWN[table] = _marks_shown(table)
    shown = set(_SHOWN[table])
    if table.point_is_decimal and not unclear.str.contains(",").any():
        shown.add("point")
    if len(shown) == 1:
        return shown.pop()
    raise source.error(
        f"{listing([unclear.iloc[0]])} in {listing([name])} could have a decimal mark or a thousands mark. "
        f"Say which with {source.option('decimal', 'point')} or {source.option('decimal', 'comma')}.",
        unclear.index[0],
    )


def _marks_shown(table: Table) -> frozenset[Mark]:
    """The decimal marks that the tops of the columns prove."""
    top = table.take(np.arange(min(len(table), 1000)))
    shown: set[Mark] = set()
    for name in top.names:
        if top.cells[name].dtype.kind not in "iuf" and not holds_dates(top, name):  # 01.2024 proves nothing
            marks = [mark for mark in _SIGNS if _filled(top, name).str.fullmatch(_PATTERNS[mark]).all()]
            if len(marks) == 1:
                shown.add(marks[0])
    return frozenset(shown)
