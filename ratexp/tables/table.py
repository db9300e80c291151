"""A table of named columns of cells, before any has a kind, and how typed columns become one."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Literal, TypeVar

import numpy as np
import pandas as pd

from ratexp.errors import InputError
from ratexp.tables.source import Source
from ratexp.tables.text import Distinct, commonest_spellings, fold, listing, near_twins, tidy

# What the format said of a column and its cells no longer show. "numbers" are floats among texts.
Stored = Literal["numbers", "days", "categories", "binary"]
T = TypeVar("T")

_MOST_ERRORS = 20
_WHOLE_WITH_DECIMALS = re.compile(r"^(-?\d+)[.,]00?$", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns of cells, as `read_table` and `read_frame` give them.

    Parameters
    ----------
    source : Source
        Where it came from.
    written : DataFrame
        The cells as the file or the DataFrame has them, under tidy names and indexed by line in the file.
    point_is_decimal : bool
        Whether in this format 1.234 is a decimal, unless other cells say otherwise.
    has_header : bool
        False if the names are not the file's own.
    stored_as : mapping
        By column, the format's type where the cells do not show it.
    notices : dict
        By column, what the user has been told about it.
    written_names : mapping
        By column, its name before it was tidied.

    Examples
    --------
    >>> from ratexp.tables import read_frame
    >>> table = read_frame(pd.DataFrame({"Home Type": [" rent", "N/A"]}))
    >>> table.texts(table.require("home_type")).tolist()
    ['rent', 'N/A']
    """

    source: Source
    written: pd.DataFrame
    point_is_decimal: bool = True
    has_header: bool = True
    stored_as: Mapping[str, Stored] = field(default_factory=dict)
    notices: dict[str, list[str]] = field(default_factory=dict)
    written_names: Mapping[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.written)

    @property
    def names(self) -> list[str]:
        return list(self.written.columns)

    @property
    def lines(self) -> pd.Index:
        """Each row's place in the file, from 1."""
        return self.written.index

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Every column as tidy text, or as numbers where the format stores them."""
        tidied = {name: self.distinct(name).rows for name in self.names if not self.stores_numbers(name)}
        return self.written.assign(**tidied)

    def take(self, rows: np.ndarray | slice) -> Table:
        return replace(self, written=self.written.iloc[rows])

    def find(self, name: str, others: Collection[str] = ()) -> str | None:
        """The file's spelling of a column's name, or None if it has no such column.

        Case and spacing do not count, except that a column named as one of the `others` is not this one.
        """
        if tidy(name) in self.written.columns:
            return tidy(name)
        alike = [own for own in self._spellings.get(fold(name), []) if own not in others]
        if len(alike) > 1:
            raise self.source.error(
                f"{listing([name])} could be any of {listing(alike)}. Rename one of them."
            )
        return alike[0] if alike else None

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings = defaultdict(list)
        for name in self.names:
            spellings[fold(name)].append(name)
        return spellings

    def require(self, name: str) -> str:
        """The file's spelling of a column's name."""
        found = self.find(name)
        if found is None:
            raise self.source.error(f"no column is named {listing([name])}. It has {listing(self.names)}.")
        return found

    def as_written(self, name: str) -> pd.Series:
        """A column's cells as the file or the DataFrame has them, which is how a database would."""
        return self.written[name].rename(self.written_names.get(name, name))

    def stores_numbers(self, name: str) -> bool:
        return self.written[name].dtype.kind in "iuf"

    def numbers(self, name: str) -> np.ndarray:
        """A column that stores numbers, as float64 with NaN for a missing cell."""
        cells = self.written[name]
        values = cells.to_numpy(np.float64, na_value=np.nan)
        return _as_printed(values) if cells.dtype.kind == "f" and cells.dtype.itemsize < 8 else values

    def distinct(self, name: str) -> Distinct:
        """A column as tidy text."""
        cells = self.written[name]
        return Distinct.of(pd.Series(self.numbers(name)) if cells.dtype.kind == "f" else cells)

    def categories(self, name: str, missing: Sequence[str] | None = None) -> Distinct:
        """A column as categories, in which 2 and 2.0 are one. `missing` replaces the source's markers."""
        cells = self.distinct(name)
        joined = "\n".join(cells.texts)
        if ".0" in joined or ",0" in joined:
            cells = cells.replaced(_WHOLE_WITH_DECIMALS.sub(r"\1", joined).split("\n"))
        return cells.without(self.source.markers(name) if missing is None else missing)

    def merged_categories(self, name: str) -> Distinct:
        """A column as categories, each in its commonest spelling. The user is told of those kept apart."""
        cells = self.categories(name)
        alike = near_twins(cells.texts)
        if not alike:
            return cells
        counts = dict(zip(cells.texts, cells.counts.tolist(), strict=True))
        proper = dict(zip(alike, commonest_spellings({text: counts[text] for text in alike}), strict=True))
        cells = cells.replaced([proper.get(text, text) for text in cells.texts])
        if twins := set(near_twins(set(proper.values()))):
            line = self.lines[cells.first_row(np.array([text in twins for text in cells.texts]))]
            self.note(
                name,
                f"{listing([name])} has short codes that differ only in case, as on {self.source.line_word} "
                f"{line}. They count as different values. If they mean the same, spell them alike.",
            )
        return cells

    def texts(self, name: str) -> pd.Series:
        """Each row's category."""
        return pd.Series(self.categories(name).rows, self.lines, name=name)

    def for_each(self, names: Iterable[str], read: Callable[[str], T]) -> dict[str, T]:
        """Call `read` on each column, and raise one error that names all the columns that it refused."""
        results, errors = {}, []
        for name in names:
            try:
                results[name] = read(name)
            except InputError as error:
                errors.append(error)
        if not errors:
            return results
        messages = list(map(str, errors[:_MOST_ERRORS]))
        if len(errors) > _MOST_ERRORS:
            messages.append(f"{len(errors) - _MOST_ERRORS:,} more columns cannot be read.")
        together = InputError("\n".join(messages))
        for each in errors[:_MOST_ERRORS]:
            for note in getattr(each, "__notes__", ()):
                together.add_note(note)
        raise together

    def drop_missing(self, name: str) -> Table:
        """The rows that have a value in the given column."""
        cells = self.categories(name)
        has_value = cells.filled[cells.places]
        if has_value.all():
            return self
        if not has_value.any():
            raise self.source.error(f"the column {listing([name])} is empty. Choose another.")
        self.note(
            name,
            f"left out {np.sum(~has_value):,} of {len(self):,} rows, whose {listing([name])} is missing. "
            f"The first is on {self.source.line_word} {self.lines[~has_value][0]}.",
        )
        return self.take(np.flatnonzero(has_value))

    def note(self, name: str, notice: str) -> None:
        """Tell the user something about a column, and keep it for the report."""
        if notice not in self.notices.setdefault(name, []):
            self.notices[name].append(notice)
            self.source.warn(notice)


def named_table(
    source: Source,
    columns: Sequence[tuple[str, pd.Series]],
    stored_as: Mapping[str, Stored],
    has_header: bool = True,
) -> Table:
    """A table of these columns, each a Series that bears its name as written. Two may share a name only if
    they hold the same cells."""
    kept: dict[str, pd.Series] = {}
    twins: dict[str, bool] = {}
    for name, column in columns:
        if name in kept:
            twins[name] = twins.get(name, True) and column.equals(kept[name])
        kept.setdefault(name, column)
    if differing := [name for name, is_same in twins.items() if not is_same]:
        raise source.error(f"more than one column is named {listing(differing)}. Give each its own name.")
    written_names = {name: str(column.name) for name, column in kept.items()}
    written = pd.DataFrame(kept, copy=False)
    table = Table(source, written, has_header=has_header, stored_as=stored_as, written_names=written_names)
    for name in twins:
        table.note(name, f"{listing([name])} appears more than once, with the same cells, and counts once.")
    return table


def _as_printed(widened: np.ndarray) -> np.ndarray:
    """Floats of 32 bits as their shortest decimals. Widening 0.1 puts it above the 0.1 of a text file."""
    values, narrow = widened.copy(), widened.astype(np.float32)
    left = np.flatnonzero(np.isfinite(widened) & (widened != 0))
    for digits in range(6, 10):
        decimals = digits - 1 - np.floor(np.log10(np.abs(widened[left])))
        up, down = 10.0 ** np.maximum(decimals, 0), 10.0 ** np.maximum(-decimals, 0)  # exact, unlike 0.001
        rounded = np.round(widened[left] * up / down) * down / up
        reads_back = rounded.astype(np.float32) == narrow[left]
        values[left[reads_back]] = rounded[reads_back]
        left = left[~reads_back]
    return values


def read_frame(
    frame: pd.DataFrame, source: Source | None = None, only: Collection[str] | None = None
) -> Table:
    """Take a DataFrame's columns, and any named index, as a table. The DataFrame is left as it is.

    Parameters
    ----------
    frame : DataFrame
    source : Source, optional
        Options such as the markers of missing cells, with None for a path.
    only : collection of str, optional
        Take only these columns, which saves time. If any of them is absent, all columns are taken.

    Returns
    -------
    Table
        Its rows are numbered from 1.

    Examples
    --------
    >>> read_frame(pd.DataFrame({"income": [900, 2500], "home": ["rent", " own"]})).cells
       income  home
    1     900  rent
    2    2500   own
    """
    if any(name and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    columns = [(str(name), column) for name, column in frame.items()]
    wanted = set(map(fold, only or ()))
    if wanted and wanted <= {fold(name) for name, _ in columns}:
        columns = [(name, column) for name, column in columns if fold(name) in wanted]
    return typed_table(source or Source(None), columns)


def typed_table(source: Source, columns: list[tuple[str, pd.Series]]) -> Table:
    """A table of these named columns, which are equally long. Its rows are numbered from 1."""
    if not columns or columns[0][1].empty:
        raise source.error("it holds no rows.")
    rows = pd.RangeIndex(1, len(columns[0][1]) + 1)
    source.check_size(len(rows), len(columns))
    cells, stored_as = [], {}
    for written_name, column in columns:
        name = tidy(written_name)
        column, stored = _by_its_type(column)
        if stored:
            stored_as[name] = stored
        cells.append((name, pd.Series(column.array, rows, column.dtype, written_name, copy=False)))
    return named_table(source, cells, stored_as)


def _by_its_type(column: pd.Series) -> tuple[pd.Series, Stored | None]:
    """The column in a type that keeps its meaning, and what that type does not show."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.ArrowDtype) and str(column.dtype).startswith("dictionary"):
        column = column.array.__arrow_array__().to_pandas()
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.cat.categories
        has_fractions = levels.dtype.kind == "f" and (levels % 1 != 0).any()
        is_rising = levels.dtype.kind in "iuf" and levels.is_monotonic_increasing
        if is_rising if column.cat.ordered else has_fractions:
            return column.astype(levels.dtype if levels.dtype.kind == "f" else float), None
        return column, "categories"
    held = pd.api.types.infer_dtype(column) if column.dtype.kind in "OS" else column.dtype.kind
    if held in ("m", "timedelta"):
        return pd.to_timedelta(column) / pd.Timedelta(days=1), "days"
    if held in ("floating", "mixed-integer-float"):
        return pd.to_numeric(column), None
    types = set(map(type, column.dropna())) if held in ("mixed", "mixed-integer") else set()
    if held == "bytes" or bytes in types:
        try:
            return column.astype(object).map(_decoded), None  # older writers store text as bytes
        except UnicodeDecodeError:
            return pd.Series("", column.index), "binary"
    has_fractions = held == "decimal" or any(issubclass(one, float | Decimal) for one in types)
    return column, "numbers" if has_fractions else None


def _decoded(cell: object) -> object:
    return cell.decode() if isinstance(cell, bytes) else cell
