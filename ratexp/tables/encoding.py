"""How a table's values become bits: where each column is cut, and how its bits are named."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from decimal import ROUND_CEILING, Decimal
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ratexp.contracts.samples import CHUNK_ROWS, Samples
from ratexp.tables.dates import Scale, roundest_instant, show_cut, show_instant
from ratexp.tables.kinds import LEFT_OUT, commonest_categories
from ratexp.tables.schema import Reading, Schema, is_missing
from ratexp.tables.text import quote, show_number, show_value

_IMPLIED = Schema(())
_SCALES: dict[str, Scale] = {"dates": "dates", "times": "times"}
_SLACK = 0.25  # of a part: how far a threshold may move from its quantile to reach a round number


@dataclass(frozen=True)
class Column:
    """One column's bits: one for each threshold, category and special code, and then `is missing`.

    Its values are floats with NaN for a missing cell, or texts with "". A missing cell or a code sets no
    bit but its own. `has_gaps` is true if any row, held out or not, had a missing cell, and changes only
    how conditions are worded. `scale` and `spelled` say how its floats are printed.
    """

    name: str
    is_numeric: bool
    thresholds: Sequence[float] = ()
    categories: Sequence[str] = ()
    missing_bit: bool = False
    has_gaps: bool = False
    codes: Sequence[float] = ()
    scale: Scale = ""
    spelled: Mapping[str, float] = field(default_factory=dict)

    @property
    def bit_names(self) -> list[str]:
        above = ">=" if self.scale else ">"
        return [
            *(f"{self.name} {above} {show_cut(cut, self.scale, self.spelled)}" for cut in self.thresholds),
            *(f"{self.name} is {quote(category)}" for category in self.categories),
            *(f"{self.name} is {show_value(code, self.spelled)}" for code in self.codes),
            *([f"{self.name} is missing"] if self.missing_bit else []),
        ]

    def bits(self, values: np.ndarray) -> np.ndarray:
        """Booleans of shape (rows, bits) for this column's values, in the order of `bit_names`."""
        if self.is_numeric:
            bits = values[:, None] > np.asarray(self.thresholds)
            if self.codes:
                coded = values[:, None] == np.asarray(self.codes)
                bits = np.hstack([bits & ~coded.any(axis=1, keepdims=True), coded])
        else:
            bits = pd.Index(self.categories).get_indexer(values)[:, None] == np.arange(len(self.categories))
        return np.column_stack([bits, is_missing(values)]) if self.missing_bit else bits


@dataclass(frozen=True)
class Encoding:
    """How a table became bits. A Dataset keeps it, as JSON, in its `encoding`.

    Parameters
    ----------
    columns : sequence of Column
        The features, in the order of their bits.
    label : str, optional
        The column of decisions.
    identifiers : sequence of str
        The columns that name a row.
    schema : Schema, optional
        How the cells were read. By default, what the other parameters imply.

    Examples
    --------
    >>> encoding = Encoding([Column("pay", is_numeric=True, thresholds=[900, 2000])])
    >>> encoding.bit_names
    ['pay > 900', 'pay > 2000']
    >>> new = encoding.schema.open(pd.DataFrame({"pay": [1500]}))
    >>> encoding.encode(encoding.schema.read(new), np.arange(1)).take().tolist()
    [[1, 0]]
    """

    columns: Sequence[Column]
    label: str | None = None
    identifiers: Sequence[str] = ()
    schema: Schema = _IMPLIED

    def __post_init__(self) -> None:
        if self.schema is _IMPLIED:
            object.__setattr__(self, "schema", _implied_schema(self.columns, self.label, self.identifiers))

    @staticmethod
    def describes(stored: Mapping[str, Any] | None) -> bool:
        """Whether a Dataset's `encoding` is that of a table. A plugin may keep its own there."""
        return stored is not None and stored.keys() == {"columns", "label", "identifiers", "schema"}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Encoding:
        columns = [Column(**column) for column in stored["columns"]]
        return cls(columns, stored["label"], stored["identifiers"], Schema.from_json(stored["schema"]))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def bit_names(self) -> list[str]:
        return [name for column in self.columns for name in column.bit_names]

    def encode(self, values: Mapping[str, np.ndarray], rows: np.ndarray) -> Samples:
        """The bits of the rows at these positions, given each feature's values by name."""
        return Samples.from_bits(
            np.hstack([column.bits(values[column.name][chunk]) for column in self.columns])
            for chunk in np.split(rows, range(CHUNK_ROWS, len(rows), CHUNK_ROWS))
        )


def _implied_schema(columns: Sequence[Column], label: str | None, identifiers: Sequence[str]) -> Schema:
    """The schema that reads each column as its bits need it, and knows nothing else of the table."""
    features = [
        Reading(column.name, "numbers", codes=column.codes, may_be_missing=column.missing_bit)
        if column.is_numeric
        else Reading(column.name, "categories", known=column.categories, may_be_missing=column.missing_bit)
        for column in columns
    ]
    others = [Reading(name, "identifier", is_identifier=True) for name in identifiers]
    return Schema([*others, *features, *([] if label is None else [Reading(label, "label")])])


def describe_columns(stored: Mapping[str, Any] | None) -> pd.DataFrame | None:
    """What was decided about each column of a run's table.

    Parameters
    ----------
    stored : mapping or None
        A Dataset's `encoding`.

    Returns
    -------
    DataFrame or None
        `column`, `kind`, `bits` and `notices`, with a row for each column of the file, also for those that
        were left out. None if the data is no table.

    Examples
    --------
    >>> from ratexp.data.table import table
    >>> rows = pd.DataFrame({"used": ["5%", "80%"] * 300, "decision": ["yes", "no"] * 300})
    >>> describe_columns(table(rows, "decision").encoding)[["column", "kind", "bits"]]
         column         kind  bits
    0      used  numbers (%)     1
    1  decision        label     0
    """
    if stored is None or not Encoding.describes(stored):
        return None
    encoding = Encoding.from_json(stored)
    bits = {column.name: len(column.bit_names) for column in encoding.columns}
    rows = [
        (reading.name, _kind_in_words(reading), bits.get(reading.name, 0), " ".join(reading.notices))
        for reading in encoding.schema.readings
    ]
    return pd.DataFrame(rows, columns=["column", "kind", "bits", "notices"])


def _kind_in_words(reading: Reading) -> str:
    if reading.kind in (*LEFT_OUT, "date", "ignored"):
        return f"left out: {reading.kind}"
    codes = [code for code in reading.codes if code not in reading.words.values()]
    details = [
        reading.unit,
        "decimal comma" if reading.decimal == "comma" else "",
        {"dmy": "day first", "mdy": "month first", "ymd": "year first"}.get(reading.date_order or "", ""),
        f"codes {' '.join(map(show_number, codes))}" if codes else "",
        "with words" if reading.words else "",
    ]
    return f"{reading.kind} ({', '.join(filter(None, details))})" if any(details) else reading.kind


def uncut_columns(
    features: Sequence[Reading], values: Mapping[str, np.ndarray], max_categories: int
) -> list[Column]:
    """A Column for each feature, given its values in the training rows. None has thresholds yet."""
    columns = []
    for reading in features:
        seen = values[reading.name]
        missing = is_missing(seen)
        column = Column(
            reading.name,
            reading.is_numeric,
            categories=[] if reading.is_numeric else commonest_categories(seen, max_categories),
            missing_bit=bool(missing.any() and not missing.all()),
            has_gaps=reading.may_be_missing,
            codes=reading.codes,
            scale=_SCALES.get(reading.kind, ""),
            spelled={**reading.levels, **reading.words},
        )
        columns.append(column)
    return columns


def with_thresholds(column: Column, values: np.ndarray, most: int) -> Column:
    """A column of numbers, cut by at most so many thresholds. One of categories stays as it is."""
    if not column.is_numeric:
        return column
    return replace(
        column, thresholds=find_thresholds(amounts_of(column, values), most, partial(cut_between, column))
    )


def amounts_of(column: Column, values: np.ndarray) -> np.ndarray:
    """A column's numbers, less its missing cells and its special codes."""
    return values[~np.isnan(values) & ~np.isin(values, column.codes)]


def cut_between(column: Column, low: float, high: float) -> float:
    """The threshold in [low, high) that reads best: a round number or instant, or one of the user's bands."""
    if column.scale:
        return roundest_instant(low, high) - 1
    is_at_a_level = any(low <= value <= high for value in column.spelled.values())
    return float(low) if is_at_a_level else roundest(low, high)


def digits_of(column: Column, threshold: float) -> int:
    """How much of a threshold a reader must take in: 1 for 5000, 3 for 0.125, and least for a new year."""
    if column.scale:
        return len(show_instant(threshold + 1).removesuffix("-01").removesuffix("-01").removesuffix(":00"))
    mantissa = f"{abs(threshold):.14e}".partition("e")[0]
    return len(mantissa.replace(".", "").rstrip("0"))


def find_thresholds(
    values: np.ndarray, most: int, choose: Callable[[float, float], float] | None = None
) -> list[float]:
    """Cut numbers into parts of about equal size, at round numbers.

    A value that fills more than one part, such as the 0 of a mostly-zero column, counts as one part, so
    that the other values share the remaining cuts.

    Parameters
    ----------
    values : ndarray of float
        NaN is ignored.
    most : int
        The most thresholds. With fewer gaps between values, each gap gets one.
    choose : callable, optional
        Given `low` and `high`, a threshold in [low, high). By default the roundest.

    Returns
    -------
    list of float
        Rising. Each is the roundest number t near its quantile, for the test `value > t`.

    Examples
    --------
    >>> find_thresholds(np.array([0.0] * 96 + [1873, 4910, 5230, 9020]), most=3)
    [0.0, 2000.0, 5000.0]
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    # Gap i lies between distinct[i] and distinct[i + 1]. Each threshold may lie in a run of gaps.
    first_gaps = last_gaps = np.arange(len(distinct) - 1)
    if len(first_gaps) > most:
        rows_below = np.cumsum(np.minimum(counts, _part_size(counts, most + 1)))
        ranks = np.floor((rows_below[-1] - 1) * np.linspace(0, 1, most + 2)[1:-1])
        slack = _SLACK * rows_below[-1] / (most + 1)
        # A quantile at the maximum would cut nothing off, so it moves one value down.
        first_gaps, last_gaps = np.searchsorted(rows_below[:-2], [ranks - slack, ranks + slack], side="right")
    spans = zip(distinct[first_gaps], distinct[last_gaps + 1], strict=True)
    found = np.sort([(choose or roundest)(low, high) for low, high in spans])
    _, first_in_its_gap = np.unique(np.searchsorted(distinct, found, side="right"), return_index=True)
    return found[first_in_its_gap].tolist()


def _part_size(counts: np.ndarray, parts: int) -> float:
    """The rows in one part, once each value with more rows than that has a part to itself."""
    commonest = np.sort(counts)[::-1][:parts]
    sizes = (counts.sum() - np.cumsum(commonest) + commonest) / (parts - np.arange(parts))
    return float(sizes[np.argmax(commonest <= sizes)])


def roundest(low: float, high: float) -> float:
    """The number in [low, high) with the fewest digits."""
    if math.isinf(low):
        low = high - max(abs(high), 1) if math.isfinite(high) else 0.0
    if math.isinf(high):
        high = low + max(abs(low), 1)
    exact = Decimal(repr(float(low)))
    fewest_decimals = -math.floor(math.log10(max(abs(low), abs(high)))) - 1
    for decimals in range(fewest_decimals, -int(exact.as_tuple().exponent)):
        rounded = float(exact.quantize(Decimal(1).scaleb(-decimals), rounding=ROUND_CEILING))
        if rounded < high:
            return rounded + 0.0  # adding 0 turns -0 into 0
    return float(low)
