"""Where a table comes from, and the table once it is read."""

from __future__ import annotations

import warnings
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from ratexp.errors import InputError, RatexpWarning
from ratexp.tables.text import MISSING, TEXT, fold, listing, show_number, tidy

MAX_COLUMNS = 2_000
MAX_CELLS = 200_000_000
MAX_BYTES = 2 * 1024**3

Mark = Literal["point", "comma"]


@dataclass(frozen=True)
class Source:
    """A file with the options for reading it. `path` is None for a DataFrame.

    `option_style` spells an option as its user would type it.
    """

    path: Path | None
    sheet: str | None = None
    encoding: str = "utf-8-sig"
    decimal: Mark | None = None
    option_style: str = "data.{}={}"

    @property
    def file(self) -> Path:
        assert self.path is not None, "a DataFrame has no file"
        return self.path

    def option(self, name: str, value: str) -> str:
        return self.option_style.format(name, value)

    def error(self, problem: str, line: int | None = None) -> InputError:
        has_rows = not self.path or self.path.suffix.lower() in (".xlsx", ".xlsm", ".parquet", ".npy", ".npz")
        place = "" if line is None else f", {'row' if has_rows else 'line'} {line}"
        return InputError(f"{self.path or 'The DataFrame'}{place}: {problem}")

    def warn(self, notice: str) -> None:
        warnings.warn(
            f"{self.path.name if self.path else 'The DataFrame'}: {notice}", RatexpWarning, stacklevel=2
        )

    def check_size(self, rows: int = 0, columns: int = 0, size: int = 0) -> None:
        if columns > MAX_COLUMNS:
            raise self.error(f"{columns:,} columns are over the limit of {MAX_COLUMNS:,}. Keep fewer.")
        if rows * columns > MAX_CELLS or size > MAX_BYTES:
            raise self.error(
                f"the table is over the limit of {MAX_CELLS:,} cells or {MAX_BYTES // 1024**3} GiB. "
                "Use a sample of its rows."
            )

    def check_unpacked_size(self) -> None:
        with zipfile.ZipFile(self.file) as archive:
            self.check_size(size=sum(member.file_size for member in archive.infolist()))


@dataclass(frozen=True, eq=False)
class Table:
    """`cells` holds tidy text, or numbers where the format stores them, indexed by line in the file.

    `point_is_decimal` says that in this format 1.234 is a decimal, unless other cells say otherwise.
    """

    source: Source
    cells: pd.DataFrame
    point_is_decimal: bool = True

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    def take(self, rows: np.ndarray) -> Table:
        return replace(self, cells=self.cells.iloc[rows])

    def find(self, name: str) -> str | None:
        """The file's spelling of a column's name."""
        if tidy(name) in self.cells.columns:
            return tidy(name)
        alike = [own for own in self.names if fold(own) == fold(name)]
        if len(alike) > 1:
            raise self.source.error(
                f"{listing([name])} could be any of {listing(alike)}. Rename one of them."
            )
        return alike[0] if alike else None

    def require(self, name: str) -> str:
        found = self.find(name)
        if found is None:
            raise self.source.error(f"no column is named {listing([name])}. It has {listing(self.names)}.")
        return found

    def texts(self, name: str, missing: Sequence[str] = MISSING) -> pd.Series:
        """A column as categories, with "" for a missing cell. 2 and 2.0 are one category."""
        cells = self.cells[name]
        if cells.dtype.kind == "f":
            return cells.map(show_number, na_action="ignore").astype(TEXT).fillna("")
        cells = cells.astype(TEXT).str.replace(r"^(-?\d+)[.,]00?$", r"\1", regex=True)
        return cells.mask(cells.str.lower().isin(missing), "")

    def drop_missing(self, name: str) -> Table:
        """The rows that have a value in the given column."""
        has_value = (self.texts(name) != "").to_numpy(bool)
        if not has_value.any():
            raise self.source.error(f"the column {listing([name])} is empty. Choose another.")
        if not has_value.all():
            self.source.warn(
                f"left out {np.sum(~has_value):,} of {len(self):,} rows, whose {listing([name])} is missing "
                f"(empty, NA or ?). The first is on line {self.cells.index[~has_value][0]}."
            )
        return self.take(np.flatnonzero(has_value))

    def warn_of_near_twins(self, name: str, values: list[str]) -> None:
        """Grades such as Aa and AA really differ, so such values stay apart and the user is told."""
        spellings = defaultdict(list)
        for value in values:
            spellings[fold(value).rstrip(".")].append(value)
        twins = [value for alike in spellings.values() if len(alike) > 1 for value in alike]
        if twins:
            self.source.warn(
                f"in {listing([name])}, {listing(twins, 6)} differ only in case or punctuation and count as "
                "different values. If they mean the same, spell them alike."
            )
