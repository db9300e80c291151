"""Where a table comes from, and the options for reading it."""

from __future__ import annotations

import warnings
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ratexp.errors import InputError, RatexpWarning
from ratexp.tables.text import MISSING, fold, listing, tidy

MAX_COLUMNS = 2_000
MAX_ROWS = 50_000_000
MAX_CELLS = 200_000_000
MAX_BYTES = 2 * 1024**3
MAX_PACKING = 200  # times its size that text or a workbook may unpack to. Real tables reach about 20
MOST_LINES = 20  # that a message lists

Mark = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy", "ymd"]
Markers = Sequence[str] | Mapping[str, Sequence[str]]

_PACKED = (".gz", ".gzip", ".bz2", ".xz")
_WORKBOOKS = (".xlsx", ".xlsm")
_TYPED = (".parquet", ".parq", ".pq", ".npy", ".npz")


@dataclass(frozen=True)
class Source:
    """A file, with the options for reading it.

    Parameters
    ----------
    path : Path or None
        The file. None stands for a DataFrame.
    sheet : str, optional
        The worksheet, where a workbook has several.
    encoding : str, optional
        Of a text file. The default is UTF-8.
    decimal : {"point", "comma"}, optional
        The decimal mark, where the cells do not show it.
    option_style : str
        How messages spell an option and its value.
    header : bool or sequence of str, optional
        Whether the file has a row of names, or the names for a file that has none. By default it must have
        one, and a first row that looks like data is refused.
    missing : sequence of str, or a mapping from column to such a sequence, optional
        What marks a missing cell. An empty cell always does. By default ?, NA, N/A, #N/A, NaN and null do
        too, but only among numbers: among categories, NA may be North America.
    usual_sheet : str, optional
        The worksheet to take where there are several and `sheet` names none.
    dates : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year, where the cells do not show it.

    Examples
    --------
    >>> from pathlib import Path
    >>> Source(Path("loans.csv.gz"), decimal="comma", missing=["-"]).format
    '.csv'
    """

    path: Path | None
    sheet: str | None = None
    encoding: str | None = None
    decimal: Mark | None = None
    option_style: str = "data.{}={}"
    header: bool | Sequence[str] | None = None
    missing: Markers | None = None
    usual_sheet: str | None = None
    dates: DateOrder | None = None

    @property
    def file(self) -> Path:
        assert self.path is not None, "a DataFrame has no file"
        return self.path

    @property
    def format(self) -> str:
        """The file's suffix, less that of its packing."""
        name = Path(self.file.name.lower())
        return Path(name.stem).suffix if name.suffix in _PACKED else name.suffix

    @property
    def has_types(self) -> bool:
        """Whether each column has one stored type, as in a DataFrame or a Parquet file."""
        return not self.path or self.format in _TYPED

    @property
    def line_word(self) -> str:
        """What messages call a row's place."""
        return "row" if self.has_types or self.format in _WORKBOOKS else "line"

    def markers(self, column: str, usual: Sequence[str] = ()) -> list[str]:
        """The texts that mark a missing cell in a column, in lower case: the user's, or else `usual`."""
        chosen = self.missing
        if isinstance(chosen, Mapping):
            chosen = next((own for name, own in chosen.items() if fold(str(name)) == fold(column)), None)
        return list(usual) if chosen is None else [tidy(str(marker)).lower() for marker in chosen]

    def option(self, name: str, value: str) -> str:
        """An option as the user would type it."""
        return self.option_style.format(name, value)

    def error(self, problem: str, line: int | None = None, cells: Sequence[str] = ()) -> InputError:
        """An error at a line. Its `cells` go in a note, which a terminal shows and no run records."""
        place = "" if line is None else f", {self.line_word} {line}"
        error = InputError(f"{self.path or 'The DataFrame'}{place}: {problem}")
        if cells:
            error.add_note(f"{self.line_word.capitalize()} {line} has {listing(cells, 6)}.")
        return error

    def also_on(self, lines: Sequence[int]) -> str:
        """A further sentence for an error that these lines have too, or nothing if there are none."""
        listed = ", ".join(map(str, lines[:MOST_LINES])) + (" and more" if len(lines) > MOST_LINES else "")
        return f" See also {self.line_word} {listed}." if len(lines) else ""

    def warn(self, notice: str) -> None:
        warnings.warn(
            f"{self.path.name if self.path else 'The DataFrame'}: {notice}", RatexpWarning, stacklevel=2
        )

    def check_size(self, rows: int = 0, columns: int = 0, size: int = 0) -> None:
        if columns > MAX_COLUMNS:
            raise self.error(f"{columns:,} columns are over the limit of {MAX_COLUMNS:,}. Keep fewer.")
        if rows > MAX_ROWS or rows * columns > MAX_CELLS or size > MAX_BYTES:
            raise self.error(
                f"the table is over the limit of {MAX_CELLS:,} cells, {MAX_ROWS:,} rows or "
                f"{MAX_BYTES // 1024**3} GiB. Use a sample of its rows."
            )

    def check_unpacked_size(self) -> int:
        """Check and give the bytes that a zip archive holds."""
        with zipfile.ZipFile(self.file) as archive:
            size = sum(member.file_size for member in archive.infolist())
        self.check_size(size=size)
        return size

    def check_packing(self, size: int, small: int) -> None:
        """Refuse a file that unpacks to far more than its size suggests, unless that is still `small`."""
        if size > max(MAX_PACKING * self.file.stat().st_size, small):
            raise self.error(
                f"it unpacks to over the limit of {MAX_PACKING} times its size. Save it as plain CSV."
            )


def markers_in_every_column(missing: Markers | None, columns: Iterable[str]) -> Markers:
    """An earlier release's `data.missing`, spelled out so that it marks the same cells today."""
    if missing is None:
        return list(MISSING)
    if not isinstance(missing, Mapping):
        return missing
    named = {fold(str(name)) for name in missing}
    return {**missing, **{name: list(MISSING) for name in columns if fold(name) not in named}}
