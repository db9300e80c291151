"""What a column is taken for, and what the user is told of it."""

import json
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ratexp.contracts import split_rows
from ratexp.errors import InputError
from ratexp.tables import describe_columns, infer_schema, read_frame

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
        (lambda value: f"Rp {1000 * value:,}".replace(",", ".")[:-4] + ",00" if value else "0", "Rp"),
        (lambda value: f"{value:,},00 zł".replace(",", " ", int(abs(value) > 999)), "zł"),
        ("R{}".format, "R"),
        ("KES {}".format, "KES"),
        ("Rs.{:,}.00".format, "Rs."),
        ("S/ {:,}.00".format, "S/"),
        ("Rs. {}/-".format, "Rs."),
        ("{} m2".format, "m²"),
        ("{} kg/m^2".format, "kg/m²"),
        ("{}x".format, "x"),
        (lambda value: f"${value / 1000}k" if value > 999 else f"${value}", "$"),
        (lambda value: f"{abs(value)} " + ("DR" if value < 0 else "CR"), "CR"),
        (lambda value: f"{abs(value)}" + "+-"[int(value < 0)], ""),
        ("{}円".format, "円"),
        ("{} sq ft".format, "sq ft"),
        (lambda value: f"Fr. {value:_}.–".replace("_", "’"), "Fr."),
        (lambda value: f"{abs(value):,}.00" + "-" * int(value < 0), ""),
        (lambda value: f" $({-value:,}.00)" if value < 0 else f" ${value:,}.00 " if value else " $ -  ", "$"),
        (lambda value: str(value).translate(str.maketrans("0123456789", "٠١٢٣٤٥٦٧٨٩")), ""),
    ],
)
def test_numbers_in_one_unit_are_numbers(write_cell, unit):
    reading, values = decided([write_cell(value) for value in [0, *AMOUNTS]] + ["N/A"])
    assert (reading.kind, reading.unit) == ("numbers", unit)
    assert np.array_equal(values, [0, *AMOUNTS, np.nan], equal_nan=True)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["₹1,23,45,678.50", "₹12,345", "₹999"], [12_345_678.5, 12_345, 999]),
        (["1,2345,6789", "12,3456", "5"], [123_456_789, 123_456, 5]),
        (["$1.1M", "$950k", "$2 billion", "$7"], [1_100_000, 950_000, 2e9, 7]),
        (["5 m", "12 m"], [5, 12]),
        (["Week 9", "Week 10", "Week 11"], [9, 10, 11]),
        (["6.5 l/100km", "12 l/100km"], [6.5, 12]),
        (["1e5", "2e5"], [1e5, 2e5]),
        (["0.5", "inf", "-Infinity", "1e999"], [0.5, np.inf, -np.inf, np.inf]),
        (np.array([0.1, 1e-7, 123456.7, 3e10], "f4"), [0.1, 1e-7, 123456.7, 3e10]),
    ],
)
def test_other_groupings_and_extremes(cells, expected):
    assert decided(cells)[1].tolist() == expected


def test_a_repeated_word_among_amounts_is_a_code():
    assert list(decided([*map(str, AMOUNTS), *["not stated"] * 10])[0].words) == ["not stated"]
    reading, values = decided([*map(str, AMOUNTS), "Waived", "waived", "Waived", "-", "-"])
    assert reading.kind == "numbers" and list(reading.words) == ["-", "Waived"]
    assert values.tolist() == [*AMOUNTS, *[reading.words["Waived"]] * 3, *[reading.words["-"]] * 2]


@pytest.mark.parametrize(
    "rising",
    [
        ["0", "1", "2", "4+"],
        ["<1", *map(str, range(1, 30)), "30 or more"],
        ["< 1 year", "1 year", "2 years", "9 years", "10+ years"],
        ["1-9", "10–49", "50 to 249", "250+"],
        ["Less than $10,000", "$10,000 to $14,999", "$15,000 - $99,999", "$100,000 or more"],
        ["under 10k", "10-50k", "50k-1M", "over 1M"],
        ["bis 999 €", "1.000 bis 2.499 €", "2.500 € und mehr"],
        ["$0.00 - $999.99", "$1,000.00 - $4,999.99", "$5,000.00+"],
        ["500 thousand to 1 million", "1 to 5 million", "over 5 million"],
        ["before 1950", "1950-1999", "2000 or later"],
        ["1-30 days", "31-60 days", "61+ days"],
        ["<0", "0<=X<200", ">=200"],
        ["(-inf, -0.5]", "(-0.5, 2.0]", "(2.0, 10.0]", "(10.0, inf]"],
        ["[0,5)", "[5,100)", "[100,200]"],
        ["0-2.5%", "2.5-5%", "5-10%", ">10%"],
        ["-20 to -11", "-10 to -1", "0 to 9"],
        ["<0.125", "0.125", "1.250", "2.5", ">2.5"],
    ],
    ids=lambda values: values[-1],
)
def test_bands_and_open_ends_are_ordered(rising):
    places = RNG.integers(len(rising), size=ROWS)
    reading, values = decided(np.array(rising)[places])
    assert reading.kind == "ordered" and rising[-1] in reading.levels and not reading.words
    assert np.array_equal(np.unique(values, return_inverse=True)[1], places)


@pytest.mark.parametrize(
    "values",
    [
        [f"{prefix}xx" for prefix in range(100, 150)],
        [*map(str, range(10_100, 10_150)), "803xx"],
        ["A11", "A12", "A14"],
        [f"Zone {number}" for number in range(1, 25)],
        [f"{grade}{step}" for grade in "ABCDEFG" for step in range(1, 6)],
        ["1st", "2nd", "3rd", "4th"],
        ["1.1", "1.2", "1.10"],
        ["0-6 months", "1-2 years", "3+ years"],
        ["1-0", "2-1", "0-3", "1-1", "1-2", "0-0"],
        ["Jan", "May", "June", "Ida", "Kai", "Noor", "April"],
        ["men 18-24", "women 18-24", "men 25-34", "women 25-34"],
        ["-17", "18-24", "25-"],
        ["1h 5m", "2h 5m", "2h 30m"],
        [2**60 + 1, 2**60 + 2, 2**60 + 3],
        ["AA", "Aa", "Baa", "BAA"],
    ],
    ids=lambda values: str(values[-1]),
)
def test_other_values_stay_different_categories(values):
    cells = np.resize(values, ROWS)
    reading, read = decided(cells)
    assert reading.kind == "categories" and list(read) == list(map(str, cells))


@pytest.mark.parametrize(
    ("values", "look"),
    [
        ([f"Apr-{day:02d}" for day in range(1, 31)], "dates"),
        ([f"{year}-{month}" for year in range(11, 19) for month in ("Feb", "Jun", "Oct")], "dates"),
        (["2-Mar", "5-Jul", "11-Sep", "Mar-92", "Jul-00"], "dates"),
        ([f"{hour:02d}.{minute}.00" for hour in range(24) for minute in (15, 45)], "dates"),
        (["08:00-10:00", "10:00-12:00", "12:00-14:00", "14:00-16:00"], "dates"),
        (["2018/19", "2019/20", "2020/21", "2021/22"], "dates"),
        (["1h 5m", "2h 5m", "2h 30m", "11h 0m"], "dates"),
        ([f"{days} days {hour}:00:00" for days in range(9) for hour in (10, 22)], "dates"),
        (["FY20 Q1", "FY20 Q2", "FY21 Q1", "FY21 Q2"], "dates"),
        (["1: <10", "2: 10-49", "3: 50-99", "4: 100+"], "bands"),
        (["0-4", "9-May", "15-19", "20-24", "25-29"], "bands"),
        (["18-25", "21-35", "36-50", "51+"], "bands"),
        (["0-6 months", "6-12 months", "1-2 years", "3+ years"], "bands"),
    ],
    ids=lambda values: values[-1],
)
def test_what_looks_ordered_becomes_categories_only_on_request(values, look):
    cells = np.resize(values, ROWS)
    with pytest.raises(InputError, match=f'"x" looks like {look}.*astype'):
        decided(cells)
    assert decided(cells, categories=["x"])[0].kind == "categories"
    assert decided(pd.Categorical(cells), keep=["x"])[0].kind == "categories"


def test_months_are_ordered_and_new_rows_may_have_others():
    cells = ["oct", "mar", "Mar", "dec", "may", "unknown"] * 20
    schema, values = infer_schema(read_frame(pd.DataFrame({"x": cells})))
    assert values["x"][:6].tolist() == [10, 3, 3, 12, 5, schema["x"].words["unknown"]]
    assert schema.read(schema.open(pd.DataFrame({"x": ["jan", "OCT"]})))["x"].tolist() == [1, 10]


def test_all_stray_cells_are_named_at_once():
    cells = [*map(str, AMOUNTS)]
    cells[4], cells[70], cells[300] = "tbc", "500+", "see note"
    with pytest.raises(InputError, match=r'(?s)row 5:.*row 71, 301\..*"tbc".*"500\+".*"see note"'):
        decided(cells)


def test_stray_case_and_spacing_take_the_commonest_spelling():
    cells = ["Part time", "part  time", "PART_TIME", "Part time", "no", "No ", "no", "own", "Own", "own"]
    assert decided(cells * 3)[1][:10].tolist() == [*["Part time"] * 4, *["no"] * 3, *["own"] * 3]
    assert set(decided(["Y", "Y", "y", "N", "N", "n"])[1]) == {"Y", "N"}


INSTANTS = pd.Series(pd.to_datetime(RNG.integers(1.55e9, 1.7e9, ROWS), unit="s"))


@pytest.mark.parametrize(
    ("style", "kept"),
    [
        *(
            (style, "D")
            for style in ("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y年%m月%d日", "%d/%m/%Y", "%m/%d/%Y")
        ),
        *((style, "D") for style in ("%d.%m.%y", "%m/%d/%y", "%d-%m-%y", "%d-%b-%y", "%d%b%Y", "%d %B %Y")),
        *((style, "D") for style in ("%b %d, %Y", "%A, %B %dth %Y", "%Y-%b-%d")),
        *((style, "M") for style in ("%b-%y", "%B %Y", "%Y-%m", "%m/%Y", "%m/%y", "%YM%m", "%m.%Y")),
        *(
            (style, "s")
            for style in ("%Y-%m-%dT%H:%M:%S.%fZ", "%m/%d/%Y %I:%M:%S %p", "%a %b %d %H:%M:%S %Y")
        ),
        *((style, "min") for style in ("%d.%m.%Y %H:%M", "%d.%m.%Y, %H:%M Uhr", "%d/%m/%Y à %Hh%M")),
        ("%d-%b-%y %I.%M.%S.000000 %p", "s"),
        ("%Y_%m_%d %I%p", "h"),
        ("%G-W%V", "W"),
    ],
)
def test_dates_in_their_usual_spellings(style, kept):
    reading, values = decided(INSTANTS.dt.strftime(style))
    expected = INSTANTS.dt.to_period(kept).dt.start_time
    assert reading.kind == "dates" and values.tolist() == [each.timestamp() for each in expected]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["3. März 2023", "1er août 2022", "5 de enero de 2021"], ["2023-03-03", "2022-08-01", "2021-01-05"]),
        (["2023Q2", "Q4 2022", "2021-Q1"], ["2023-04-01", "2022-10-01", "2021-01-01"]),
        (["Q2'23", "4Q22"], ["2023-04-01", "2022-10-01"]),
        ([20230406, 19991231], ["2023-04-06", "1999-12-31"]),
        (["2023-04-06 01:30+02:00", "2023-04-06T23:00-0130"], ["2023-04-05 23:30", "2023-04-07 00:30"]),
        (
            pd.to_datetime(["2023-04-06 01:30+02:00", "2023-04-07 02:00+02:00"]),
            ["2023-04-05 23:30", "2023-04-07"],
        ),
        (["9:05", "12:30 am", "1:15:20 PM"], ["1970-01-01 09:05", "1970-01-01 00:30", "1970-01-01 13:15:20"]),
    ],
)
def test_other_languages_zones_and_times(cells, expected):
    values = decided(list(cells) * 3)[1]
    assert values.tolist() == [pd.Timestamp(each).timestamp() for each in expected] * 3


def test_quarters_are_cut_where_one_begins(write, load):
    path = write("opened,decision\n" + "2023Q1,a\n2023Q2,b\n" * 10)
    assert load(path)[0].feature_names == ("opened >= 2023-04-01",)


def test_a_day_that_could_be_the_month_is_not_guessed(write, load):
    path = write("opened,decision\n" + "01/02/2023,a\n01/03/2023,b\n" * 10)
    with pytest.raises(InputError, match=r"line 2.*data\.dates=dmy or data\.dates=mdy"):
        load(path)
    assert load(path, dates="dmy")[0].feature_names == ("opened >= 2023-03-01",)
    assert load(path, dates="mdy")[0].feature_names == ("opened >= 2023-01-03",)


def test_a_century_is_not_guessed_where_years_lie_on_both_sides_of_1950():
    with pytest.raises(InputError, match=r"row 2.*either century"):
        decided(["25/03/52", "17/08/47", "30/01/88"] * 9)


@pytest.mark.parametrize(
    "cells",
    [
        [*map(str, AMOUNTS), "none"],
        [*map(str, AMOUNTS), *["ask Eze"] * 9],
        [*INSTANTS[:400].dt.strftime("%d/%m/%Y"), *INSTANTS[400:].dt.strftime("%m/%d/%Y")],
        [f"{value:,}.00" if value > 20_000 else f"△{abs(value):,}.00" for value in AMOUNTS],
        [*INSTANTS.dt.strftime("%F"), "2023-02-30"],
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
        ("Surname", RNG.choice(list("abcdefgh"), ROWS), "identifier"),
        ("customer_id", RNG.integers(400, size=ROWS), "identifier"),
        ("Client", RNG.integers(10**4, 10**4 + 90, ROWS), "identifier"),
        ("loan officer", RNG.choice([f"Ana {name}son" for name in "BCDFGH"], ROWS), "identifier"),
        ("a", RNG.choice([f"{name}@example.org" for name in "xyz"], ROWS), "identifier"),
        ("b", RNG.choice([f"{n}-{n % 90 + 10}-{7 * n}" for n in range(300, 380)], ROWS), "identifier"),
        ("phone", RNG.choice(RNG.integers(10**9, size=100), ROWS), "identifier"),
        ("c", [f"n{rank:x}z" for rank in RNG.zipf(1.2, ROWS)], "identifier"),
        ("g", RNG.choice([f"{initial}. Okoro" for initial in "BCDFGH"], ROWS), "identifier"),
        ("d", RNG.choice([f"+44 7700 900{n}" for n in range(300, 380)], ROWS), "identifier"),
        ("e", RNG.choice([f"QQ{n}C" for n in range(100_000, 900_000, 9001)], ROWS), "identifier"),
        ("f", RNG.choice(["Maria Okafor", "Tran, Peter", "Dr Anna Novak", "Chidi Eze"], ROWS), "identifier"),
        ("Father's name", RNG.choice(list("abcdefgh"), ROWS), "identifier"),
        ("customer", RNG.integers(90, size=ROWS), "numbers"),
        ("address", RNG.integers(35, size=ROWS), "numbers"),
        ("member", RNG.integers(1970, 2025, ROWS), "numbers"),
        ("asking", RNG.choice(RNG.integers(10**8, 10**9, 100), ROWS), "numbers"),
        ("g", RNG.choice(731_900_000 + 1009 * np.arange(90), ROWS), "identifier"),
        ("day", np.arange(ROWS), "numbers"),
        ("opened", pd.date_range("2024-01-01", periods=ROWS).strftime("%F"), "dates"),
        ("state", RNG.choice([f"{a}{b}land" for a in "BCDFGHJ" for b in "aeiouyr"], ROWS), "categories"),
        ("staff", RNG.integers(1, 90, ROWS), "numbers"),
        ("city", RNG.choice(["San Jose", "Santa Ana", "St Paul", "Austin"], ROWS), "categories"),
        ("account", RNG.choice(["savings", "current"], ROWS), "categories"),
        ("product name", RNG.choice([f"Big {name}ox" for name in "BCDFGH"], ROWS), "categories"),
        ("age of driver", RNG.integers(18, 90, ROWS), "numbers"),
        ("zip", RNG.integers(10_000, 10_020, ROWS), "categories"),
        ("invoice no", [f"${1000 + row:,}" for row in range(ROWS)], "numbers"),
        ("price", RNG.integers(10**8, 10**9, ROWS), "numbers"),
        ("salary", RNG.permutation(10**5)[:ROWS], "numbers"),
        ("dose", 5 * RNG.permutation(ROWS), "numbers"),
        ("floor number", RNG.integers(30, size=ROWS), "numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_record_numbers_are_told_from_measurements(name, cells, kind):
    assert decided(cells, name)[0].kind == kind
    assert decided(cells, name, keep=[name])[0].kind != "identifier"


def test_numbers_that_may_be_codes_or_dates_get_a_notice():
    months = np.where(RNG.random(ROWS) < 0.3, -7, RNG.integers(80, size=ROWS))
    assert "data.codes" in decided(months)[0].notices[0]
    assert "as Excel counts" in decided(RNG.integers(44_000, 45_500, ROWS))[0].notices[0]
    assert not decided(RNG.integers(-2, 40, ROWS))[0].notices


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
            "day": pd.date_range("2024-03-01", periods=ROWS),
            "note": "secret",
            "decision": DECISIONS,
        }
    )
    stored = json.dumps(load(frame, ignore=["note"])[0].encoding)
    described = describe_columns(json.loads(stored))
    assert described["column"].tolist() == list(frame)
    assert described["kind"].str.removeprefix("left out: ").tolist() == [
        *("identifier", "numbers (%)", "ordered", "constant", "dates", "ignored", "label")
    ]
    assert described["bits"].tolist() == [0, 2, 2, 0, 15, 0, 0]
    assert not any(cell in stored for cell in ("example.org", "secret", '"one"'))
    assert describe_columns(None) is None and describe_columns({"a plugin's": 1}) is None


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (pd.arrays.SparseArray([1.5, np.nan, 0] * 9), "numbers"),
        (pd.array([1, 2, None] * 9, "Int8"), "numbers"),
        (pd.array([True, False, None] * 9, "boolean"), "categories"),
        (pd.arrays.ArrowExtensionArray(pa.array([1, 2] * 9).dictionary_encode()), "categories"),
        (pd.Categorical([0.5, 1.5] * 9), "numbers"),
        (pd.cut(np.arange(18), 3), "ordered"),
        (pd.Categorical([3, 1, 2] * 9, ordered=True), "numbers"),
        (pd.period_range("2024-01", periods=9, freq="M").repeat(2), "dates"),
        (pd.date_range("2024-01-01", periods=18, tz="UTC"), "dates"),
        ([b"\xff", "a"] * 9, "binary"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_dataframes_types_count(cells, kind):
    assert decided(cells)[0].kind == kind
