"""New rows are read as the training table was."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ratexp.contracts import split_rows
from ratexp.errors import InputError, RatexpWarning
from ratexp.tables import Encoding, Source, match_labels

pytestmark = pytest.mark.filterwarnings("error")

GERMAN = "rate;sum;decision\n" + "0,5;84.361;a\n1,25;7.250;b\n" * 10


@pytest.fixture
def trained(write, load):
    def train(content, label="decision", **options):
        rows = content if isinstance(content, pd.DataFrame) else write(content, "training.csv")
        return Encoding.from_json(json.loads(json.dumps(load(rows, label, **options)[0].encoding))).schema

    return train


@pytest.fixture
def read(write):
    def read(schema, content, *names, **options):
        is_text = isinstance(content, str | bytes)
        rows = (
            content
            if isinstance(content, pd.DataFrame)
            else Source(write(content) if is_text else content, **options)
        )
        values = schema.read(schema.open(rows, names), names)
        return [cell for name in names for cell in values[name].tolist()]

    return read


@pytest.mark.filterwarnings("ignore::ratexp.RatexpWarning")
@pytest.mark.parametrize("as_frame", [True, False])
def test_the_training_rows_get_the_bits_that_they_had(as_frame, messy_loans, load):
    dataset, _ = load(messy_loans, codes={"late_payments": [3]}, missing={"home": ["own"]})
    encoding = Encoding.from_json(json.loads(json.dumps(dataset.encoding)))
    rows = pd.read_csv(messy_loans) if as_frame else Source(messy_loans)
    values = encoding.schema.read(encoding.schema.open(rows))
    train = split_rows(1500, 0.2, 0)[0]
    assert np.array_equal(encoding.encode(values, train).take(), dataset.train)


def test_an_ambiguous_number_has_the_mark_of_training(trained, read):
    for schema in (trained(GERMAN), trained("sum,decision\n" + "500,a\n9,b\n" * 10, decimal="comma")):
        assert read(schema, "id,sum\n1,95.000\n", "sum") == [95_000]
        assert read(schema, pd.DataFrame({"sum": ["95.000"]}), "sum") == [95_000]
        assert read(schema, "id,sum\n1,95.000\n", "sum", decimal="point") == [95]
    assert read(trained(GERMAN), 'rate,sum\n0.5,"95,000"\n', "sum") == [95_000]  # saved another way


def test_a_stored_number_has_no_mark_to_mistake(trained, read, tmp_path):
    schema = trained(GERMAN)
    pd.DataFrame({"rate": [1.125]}).to_excel(tmp_path / "a.xlsx", index=False)
    assert read(schema, tmp_path / "a.xlsx", "rate") == [1.125]
    for cells in ([1.125, 2], [Decimal("1.125"), Decimal(2)], [1.125, "2"]):
        assert read(schema, pd.DataFrame({"rate": cells}, dtype=object), "rate") == [1.125, 2]


def test_the_unit_must_be_that_of_training(trained, read):
    schema = trained("used,pay,age,decision\n" + "5%,$10,20,a\n50%,$20,30,b\n" * 10)
    assert read(schema, "used,pay\n7.5%,15\n", "used", "pay") == [7.5, 15]
    with pytest.raises(InputError, match=r'(?s)"used" has no unit.*"pay" has the unit "€".*"age".*"month"'):
        read(schema, "used,pay,age\n0.075,€15,300 months\n", "used", "pay", "age")


def test_the_encoding_markers_and_codes_are_remembered(trained, read):
    content = ("zone,late,decision\n" + "NA,-7,a\nCôte,2,b\nNA,3,b\n" * 10).encode("cp1252")
    schema = trained(content, encoding="cp1252", missing=[], codes=[-7, -9])
    assert read(schema, "zone,late\nNA,-7\nCôte,1\n".encode("cp1252"), "zone", "late") == [
        "NA",
        "Côte",
        -7,
        1,
    ]
    assert read(schema, "zone\nCôte\n", "zone", encoding="utf-8") == ["Côte"]
    with pytest.warns(RatexpWarning, match="never was in training"):
        assert np.isnan(read(schema, "late\n-9\n", "late")).all()


def test_a_missing_header_is_remembered(trained, read):
    schema = trained("a,1,5\nb,2,6\n" * 10, "column_1", header=False)
    assert read(schema, "a,3,7\nb,4,8\n", "column_2") == [3, 4]
    assert read(schema, "column_3,column_2\n7,3\n", "column_2") == [3]
    assert read(schema, "3,7\n", "column_2", header=["column_2", "column_3"]) == [3]
    with pytest.raises(InputError, match="the rows have 2 cells"):
        read(schema, "3,7\n", "column_2")


def test_the_sheet_is_remembered(load, read, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as writer:
        for sheet, first in (("Old", 1), ("New", 5)):
            pd.DataFrame({"x": [first, 9] * 5}).to_excel(writer, sheet_name=sheet, index=False)
    schema = Encoding.from_json(load(path, None, sheet="new")[0].encoding).schema
    with pytest.warns(RatexpWarning, match='sheet "New", as in training'):
        assert read(schema, path, "x")[0] == 5
    pd.DataFrame({"x": [7]}).to_excel(path, index=False)
    assert read(schema, path, "x") == [7]


def test_categories_take_trainings_spelling_unless_it_had_both(trained, read):
    frame = pd.DataFrame({"grade": ["Aa", "B"] * 10 + ["AA"], "owns": [True, False] * 10 + [True]})
    schema = trained(frame.assign(flag=frame["owns"].astype(int))[::-1], None, seed=1)
    assert read(schema, "grade,owns,flag\nb,0,TRUE\nAa,1,false\n", "grade", "owns", "flag") == [
        *("B", "Aa", "False", "True", 1, 0)
    ]
    with pytest.warns(RatexpWarning, match='line 2, "grade" has a category that did not occur'):
        assert read(schema, "grade\nAA\n", "grade") == ["AA"]


def test_dates_have_the_order_of_training_unless_they_cannot(trained, read):
    schema = trained("day,decision\n" + "25/01/2023,a\n02/03/2023,b\n" * 10)
    fourth_of_may = pd.Timestamp("2023-05-04").timestamp()
    for rows in ("day\n04/05/2023\n", "day\n05/04/2023\n05/31/2023\n", "day\n4 May 23\n"):
        assert read(schema, rows, "day")[0] == fourth_of_may
    assert read(schema, pd.DataFrame({"day": [pd.Timestamp("2023-05-04")]}), "day") == [fourth_of_may]
    schema = trained("day,decision\n" + "01.25.2023,a\n03.02.2023,b\n" * 10)
    assert read(schema, "day\n05.04.2023\n", "day") == [fourth_of_may]
    schema = trained("day,decision\n" + "2023-01-25,a\n2023-03-02,b\n" * 10)
    with pytest.raises(InputError, match=r"line 2.*data\.dates=dmy or data\.dates=mdy"):
        read(schema, "day\n04/05/2023\n", "day")
    assert read(schema, "day\n05/04/2023\n", "day", dates="mdy") == [fourth_of_may]
    with pytest.raises(InputError, match=r'it had dates.*\n.*"45000"'):
        read(schema, "day\n45000\n", "day")


def test_new_bands_and_numbers_find_their_place(trained, read):
    schema = trained("age,decision\n" + "18-29,a\n30-39,b\n60+,b\nUnknown,a\n" * 10)
    values = read(schema, "age\n<18\n20\n18-29\n30\n30 - 39\n40-49\n60+\nUNKNOWN\n", "age")
    assert values[:-1] == sorted(set(values[:-1])) and values[-1] == schema["age"].words["Unknown"]
    with pytest.raises(InputError, match="does not fit"):  # a cut may lie within it
        read(schema, "age\n25-34\n", "age")
    sizes = pd.Categorical(["S", "L", "M"] * 9, ["S", "M", "L"], ordered=True)
    schema = trained(pd.DataFrame({"size": sizes}), None)
    assert read(schema, "size\nl\nS\n", "size") == [2, 0]
    with pytest.raises(InputError, match=r'line 3: "size" has a cell that does not fit'):
        read(schema, "size\nS\n1\n", "size")


def test_one_new_row_among_bands_is_read_in_their_unit(trained, read):
    schema = trained("term,decision\n" + "1 to 5 years,a\n6 to 20 years,b\n" * 10)
    assert [read(schema, f"term\n{cell}\n", "term") for cell in ("1 to 5 years", "7 years")] == [[5], [7]]
    with pytest.raises(InputError, match='the unit "month"'):
        read(schema, "term\n18 months\n", "term")


def test_a_column_is_never_taken_for_another_that_training_had(trained, read):
    schema = trained(pd.DataFrame({"t": [1, 2] * 9, "T": [5, 6, 7] * 6}), None)
    with pytest.raises(InputError, match='need the columns "T"'):
        read(schema, pd.DataFrame({"t": [1]}), "T")


@pytest.mark.parametrize(
    ("decisions", "known", "expected"),
    [
        (["AA", "Aa", "b"], ["Aa", "B", "AA"], ["AA", "Aa", "B"]),
        ([1.0, 0.0, np.nan], ["False", "True"], ["True", "False", ""]),
        (pd.Series([True, False], index=[7, 7]), ["0", "1"], ["1", "0"]),
        (["NA", None], ["EU", "NA"], ["NA", ""]),
    ],
)
def test_labels_match(decisions, known, expected):
    assert match_labels(decisions, known).tolist() == expected


def test_unknown_labels_are_named(trained, write):
    schema = trained(GERMAN)
    with pytest.warns(RatexpWarning, match=r'1 of 3 rows .*: "c"\. It had "a", "b"'):
        labels = schema.read_labels(schema.open(Source(write("Decision\na.\nB\nc\n"))), ["a", "b"])
    assert labels.tolist() == ["a", "b", "c"]
    assert schema.read_labels(schema.open(Source(write("sum\n1\n"))), ["a", "b"]) is None


def test_identifiers_come_back_unchanged(trained, tmp_path):
    schema = trained(pd.DataFrame({"id": range(20), "loan_id": range(20), "x": [0, 1] * 10}), None)
    new = {"id": [907_000_000_000_000_001, None], "loan_id": [1001.0, None], "x": [0, 1]}
    pq.write_table(pa.table(new), tmp_path / "a.parquet")
    identifiers = schema.read_identifiers(schema.open(Source(tmp_path / "a.parquet")))
    assert identifiers.to_csv(index=False).split() == ["id,loan_id", "907000000000000001,1001", ","]
