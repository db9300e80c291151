"""What a column is taken for, and what the user is told of it."""

import json
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ratexp.errors import InputError
from ratexp.tables import describe_columns, infer_schema, read_frame
from ratexp.tables.dataset import split_rows

ROWS = 600
RNG = np.random.default_rng(0)
DECISIONS = RNG.choice(["yes", "no"], ROWS)
AMOUNTS = RNG.integers(-4000, 90_000, ROWS) // 10 * 10


def decided(cells, name="x", **options):
    """The reading of one column, and its values."""
    with warnings.catch_warnings(action="ignore"):
        schema, values = infer_schema(read_frame(pd.DataFrame({name: cells})), **options)
    return schema[name], values.get(name)


@pytest.mark.parametrize(
    ("write_cell", "unit"),
    [
        ("{}%".format, "%"),
        ("{:,.2f} USD".format, "USD"),
        ("£{}".format, "£"),
        (lambda value: f"CHF {value:_}".replace("_", "'"), "CHF"),
        (lambda value: f"-${-value:,}.00" if value < 0 else f"${value:,}.00", "$"),
        (lambda value: f"(${-value:,}.00)" if value < 0 else f"${value:,}.00" if value else "0", "$"),
        (lambda value: f"{value} day" + "s" * int(value > 100), "day"),
        ("{}kg".format, "kg"),
    ],
)
def test_numbers_in_one_unit_are_numbers(write_cell, unit):
    reading, values = decided([write_cell(value) for value in [0, *AMOUNTS]] + ["N/A"])
    assert (reading.kind, reading.unit) == ("numbers", unit)
    assert np.array_equal(values, [0, *AMOUNTS, np.nan], equal_nan=True)


@pytest.mark.parametrize(
    "values",
    [
        ["0", "1", "2", "4+"],
        ["<1", *map(str, range(1, 30)), "30 or more"],
        ["2", "4", "more"],
        [f"{prefix}xx" for prefix in range(100, 300)],
        [*map(str, range(10_100, 10_300)), "803xx"],
        ["0", "1", "2"] * 199 + ["0", "1", "3+"],
        ["1-9", "10-49", "50+"],
    ],
    ids=lambda values: values[-1],
)
def test_bands_and_masks_are_categories_with_a_notice(values):
    cells = np.resize(values, ROWS)
    reading, read = decided(cells)
    assert reading.kind == "categories" and list(read) == list(cells)
    assert "read as categories" in reading.notices[0]


@pytest.mark.parametrize(
    "cells",
    [
        [*map(str, AMOUNTS), "none", "none"],
        [*map(str, AMOUNTS % 7), "1O"],
        [f"{value}%" for value in AMOUNTS] + ["0.5"],
        [f"{value} {unit}" for value, unit in zip(AMOUNTS, ["kg", "lb"] * 300, strict=True)],
    ],
    ids=lambda cells: cells[-1],
)
def test_a_stray_cell_among_numbers_is_refused(cells):
    with pytest.raises(InputError, match=r"row \d+: \"x\" has .*data\.missing"):
        decided(cells)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("staff", RNG.permutation(2 * ROWS)[:ROWS], "identifier"),
        ("BadgeNumber", RNG.permutation(10**6)[:ROWS], "identifier"),
        ("hash", [RNG.bytes(16).hex() for _ in range(ROWS)], "identifier"),
        ("salary", RNG.permutation(10**5)[:ROWS], "numbers"),
        ("dose", 5 * RNG.permutation(ROWS), "numbers"),
        ("floor number", RNG.integers(30, size=ROWS), "numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_record_numbers_are_told_from_measurements(name, cells, kind):
    assert decided(cells, name)[0].kind == kind
    assert decided(cells, name, keep=[name])[0].kind != "identifier"


@pytest.mark.parametrize(
    ("name", "cells", "doubt"),
    [
        ("start", RNG.integers(44_000, 45_500, ROWS), "dates as Excel counts them"),
        ("birth_date", RNG.integers(18_000, 38_000, ROWS), "dates as Excel counts them"),
        ("month", RNG.choice([20230101, 20240201], ROWS), "dates such as"),
        ("area", [f"{code:05d}" for code in RNG.integers(1000, 20_000, ROWS)], "data.categories"),
        ("entry", np.cumsum(RNG.integers(1, 500, ROWS)), "rises with every row"),
        ("months", np.where(RNG.random(ROWS) < 0.3, -7, RNG.integers(80, size=ROWS)), "data.codes"),
        ("pay", RNG.integers(18_000, 58_000, ROWS), None),
        ("change", RNG.integers(-2, 40, ROWS), None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_numbers_that_may_be_something_else_get_a_notice(name, cells, doubt):
    reading, _ = decided(cells, name)
    assert reading.is_numeric
    assert [doubt in notice for notice in reading.notices] == ([True] if doubt else [])


def test_the_markers_of_missing_cells_can_be_chosen(write, load):
    frame = pd.DataFrame({"zone": ["EU", "NA", ""] * 200, "age": [30, "NA", 50, -999] * 150})
    path = write(frame.assign(decision=DECISIONS).to_csv(index=False))
    dataset, notices = load(path)
    assert {'zone is "NA"', "age is missing"} <= set(dataset.feature_names)
    assert 'zone is "NA"' not in load(path, missing=["NA"])[0].feature_names
    dataset, notices = load(path, missing={"Zone": [], "age": ["na", -999]})
    expected = ('zone is "EU"', 'zone is "NA"', "zone is missing", "age > 30", "age is missing")
    assert (dataset.feature_names, notices) == (expected, "")
    with pytest.raises(InputError, match='no column is named "zones"'):
        load(path, missing={"zones": []})


@pytest.mark.parametrize("codes", [[-7, 99, -8], {"Months": [99, -7]}])
def test_a_special_code_sets_only_its_own_bit(codes, load):
    months = np.resize([-7, 1, 2, 99, 3, np.nan], ROWS)
    dataset, _ = load(pd.DataFrame({"months": months, "decision": DECISIONS}), codes=codes)
    seen = months[split_rows(ROWS, 0.2, 0)[0]]
    truth = {"> 1": np.isin(seen, [2, 3]), "> 2": seen == 3, "is -7": seen == -7, "is 99": seen == 99}
    assert dataset.feature_names == (*(f"months {test}" for test in truth), "months is missing")
    assert np.array_equal(dataset.train[:, :4].T, list(truth.values()))


def test_every_column_is_described_without_its_cells(load):
    frame = pd.DataFrame(
        {
            "email": [f"p{row}@example.org" for row in range(ROWS)],
            "used": ["5%", "15%", "70%"] * 200,
            "kids": ["0", "1", "2+"] * 200,
            "bank": "one",
            "day": pd.Timestamp("2024-03-01"),
            "note": "secret",
            "decision": DECISIONS,
        }
    )
    stored = json.dumps(load(frame, ignore=["note"])[0].encoding)
    described = describe_columns(json.loads(stored))
    assert described["column"].tolist() == list(frame)
    assert described["kind"].str.removeprefix("left out: ").tolist() == [
        *("identifier", "numbers (%)", "categories", "constant", "date", "ignored", "label")
    ]
    assert described["bits"].tolist() == [0, 2, 3, 0, 0, 0, 0]
    assert described["notices"].astype(bool).tolist() == [name == "kids" for name in frame]
    assert not any(cell in stored for cell in ("example.org", "secret", "2024", '"one"'))
    assert describe_columns(None) is None and describe_columns({"a plugin's": 1}) is None


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (pd.arrays.SparseArray([1.5, np.nan, 0] * 9), "numbers"),
        (pd.array([1, 2, None] * 9, "Int8"), "numbers"),
        (pd.array([True, False, None] * 9, "boolean"), "categories"),
        (pd.arrays.ArrowExtensionArray(pa.array([1, 2] * 9).dictionary_encode()), "categories"),
        (pd.Categorical([0.5, 1.5] * 9), "numbers"),
        (pd.cut(np.arange(18), 3), "categories"),
        (pd.date_range("2024-01-01", periods=18, tz="UTC"), "date"),
        ([b"\xff", "a"] * 9, "binary"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_dataframes_types_count(cells, kind):
    assert decided(cells)[0].kind == kind
