"""A table once it is read: named columns of cells, before any has a kind."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ratexp.errors import InputError
from ratexp.tables.source import Source
from ratexp.tables.text import fold, listing, near_twins, show_number, text_series, tidy

# What the format said of a column and its cells no longer show. "numbers" were turned into text here.
Stored = Literal["numbers", "days", "categories", "binary"]
T = TypeVar("T")

_MOST_ERRORS = 20


@dataclass(frozen=True, eq=False)
class Distinct:
    """A column as its different `texts`, with each row's place among them. Work on these is done once."""

    texts: pa.Array
    places: np.ndarray

    @classmethod
    def of(cls, cells: pd.Series) -> Distinct:
        places, values = cells.array.factorize(use_na_sentinel=False)
        if cells.dtype.kind == "f":
            return cls(pa.array(["" if np.isnan(value) else show_number(value) for value in values]), places)
        texts = pa.array(values, from_pandas=True)
        return cls(pc.fill_null(texts.cast(pa.large_string()), ""), places)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.places, minlength=len(self.texts))

    @cached_property
    def filled(self) -> np.ndarray:
        return np.asarray(pc.binary_length(self.texts)) > 0

    def marked(self, markers: Sequence[str]) -> np.ndarray:
        return np.asarray(pc.is_in(pc.utf8_lower(self.texts), pa.array(markers, self.texts.type)))

    def without(self, markers: Sequence[str]) -> Distinct:
        """With "" in place of each marker of a missing cell."""
        marked = self.marked(markers)
        return Distinct(pc.if_else(marked, "", self.texts), self.places) if marked.any() else self

    def is_mostly(self, chosen: np.ndarray) -> bool:
        """Whether the chosen texts make up over half of the filled cells."""
        return bool(2 * self.counts[chosen & self.filled].sum() > self.counts[self.filled].sum())

    def first_row(self, chosen: np.ndarray) -> int:
        return int(chosen[self.places].argmax())

    def at(self, row: int) -> str:
        return str(self.texts[self.places[row]].as_py())


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns of cells, as `read_table` and `read_frame` give them.

    Parameters
    ----------
    source : Source
        Where it came from.
    cells : DataFrame
        Tidy text, or numbers where the format stores them, indexed by line in the file.
    point_is_decimal : bool
        Whether in this format 1.234 is a decimal, unless other cells say otherwise.
    has_header : bool
        False if the names are not the file's own.
    stored_as : mapping
        By column, the format's type where the cells do not show it.
    notices : dict
        By column, what the user has been told about it.
    written : mapping
        By column, its cells before they were tidied, as a Series that bears the name as it was written.

    Examples
    --------
    >>> from ratexp.tables import read_frame
    >>> table = read_frame(pd.DataFrame({"Home Type": [" rent", "N/A"]}))
    >>> table.texts(table.require("home_type")).tolist()
    ['rent', 'N/A']
    """

    source: Source
    cells: pd.DataFrame
    point_is_decimal: bool = True
    has_header: bool = True
    stored_as: Mapping[str, Stored] = field(default_factory=dict)
    notices: dict[str, list[str]] = field(default_factory=dict)
    written: Mapping[str, pd.Series] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    def take(self, rows: np.ndarray | slice) -> Table:
        return replace(self, cells=self.cells.iloc[rows])

    def find(self, name: str) -> str | None:
        """The file's spelling of a column's name, or None if it has no such column."""
        if tidy(name) in self.cells.columns:
            return tidy(name)
        alike = self._spellings.get(fold(name), [])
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
        written = self.written.get(name, self.cells[name])
        return written if len(written) == len(self) else written.loc[self.cells.index]

    def stores_numbers(self, name: str) -> bool:
        return self.cells[name].dtype.kind in "iuf"

    def categories(self, name: str, missing: Sequence[str] | None = None) -> Distinct:
        """A column as categories, with "" for a missing cell. 2 and 2.0 are one category."""
        cells = Distinct.of(self.cells[name])
        whole = pc.replace_substring_regex(cells.texts, r"^(-?\d+)[.,]00?$", r"\1")
        return Distinct(whole, cells.places).without(
            self.source.markers(name) if missing is None else missing
        )

    def texts(self, name: str, missing: Sequence[str] | None = None) -> pd.Series:
        """Each row's category. `missing` replaces the source's markers of a missing cell."""
        cells = self.categories(name, missing)
        return text_series(cells.texts.take(cells.places), self.cells.index, name)

    def for_each(self, names: Iterable[str], read: Callable[[str], T]) -> dict[str, T]:
        """Call `read` on each column, and raise one error that names all the columns that it refused."""
        results, errors = {}, []
        for name in names:
            try:
                results[name] = read(name)
            except InputError as error:
                errors.append(str(error))
        if len(errors) > _MOST_ERRORS:
            errors[_MOST_ERRORS:] = [f"{len(errors) - _MOST_ERRORS:,} more columns cannot be read."]
        if errors:
            raise InputError("\n".join(errors))
        return results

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
            f"The first is on {self.source.line_word} {self.cells.index[~has_value][0]}.",
        )
        return self.take(np.flatnonzero(has_value))

    def note(self, name: str, notice: str) -> None:
        """Tell the user something about a column, and keep it for the report."""
        if notice not in self.notices.setdefault(name, []):
            self.notices[name].append(notice)
        self.source.warn(notice)

    def warn_of_near_twins(self, name: str, values: Iterable[str]) -> None:
        """Grades such as Aa and AA really differ, so such values stay apart and the user is told."""
        if twins := near_twins(values):
            self.note(
                name,
                f"in {listing([name])}, {listing(twins, 6)} differ only in case or punctuation and count as "
                "different values. If they mean the same, spell them alike.",
            )


def named_table(
    source: Source,
    columns: Sequence[tuple[str, pd.Series]],
    written: Mapping[str, pd.Series],
    stored_as: Mapping[str, Stored],
    has_header: bool = True,
) -> Table:
    """A table of the given columns. Two may share a name only if they hold the same cells."""
    kept: dict[str, pd.Series] = {}
    twins: dict[str, bool] = {}
    for name, column in columns:
        if name in kept:
            twins[name] = twins.get(name, True) and column.equals(kept[name])
        kept.setdefault(name, column)
    if differing := [name for name, is_same in twins.items() if not is_same]:
        raise source.error(f"more than one column is named {listing(differing)}. Give each its own name.")
    cells = pd.DataFrame(kept, copy=False)
    table = Table(source, cells, has_header=has_header, stored_as=stored_as, written=written)
    for name in twins:
        table.note(name, f"{listing([name])} appears more than once, with the same cells, and counts once.")
    return table
