"""Tables as people save them give the clean file's result, or a message that names the cause."""

import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ratexp.data.table.example import loans
from ratexp.errors import InputError
from ratexp.tables import Source, Table, read_table
from ratexp.tables import source as limits
from ratexp.tables.numbers import read_numbers
from ratexp.tables.text import TEXT

FRAME = loans(60).replace({"rent": "loué"})
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, *ROWS = CLEAN.splitlines()


def lines(*rows):
    return "\n".join(rows) + "\n"


SAME = {
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "pipes": FRAME.to_csv(index=False, sep="|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": lines("Loans, by decision", "", HEADER, *ROWS),
    "padded title": lines("decision,,,,,,", "Exported,2024-01-31,,,,,", ",,,,,,", HEADER, *ROWS),
    "separator hint": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "empty rows": lines(HEADER, "", *ROWS[:9], ",,,,,,", "  ", *ROWS[9:], ""),
    "padding": CLEAN.replace(",", " , "),
    "re-cased label": CLEAN.replace("decision", "DECISION"),
    "decomposed accents": CLEAN.replace("loué", unicodedata.normalize("NFD", "loué"), 5),
    "NA and ?": CLEAN.replace(",,", ",NA,", 1).replace(",,", ",?,"),
    "thousands": FRAME.assign(income=FRAME["income"].map("{:,}".format)).to_csv(index=False),
    "an index column": FRAME.to_csv(),
    "an empty last column": CLEAN.replace("\n", ",\n"),
}


@pytest.mark.parametrize("name", SAME)
def test_gives_the_clean_result(name, write, load):
    clean, variant = load(write(CLEAN, "clean.csv"))[0], load(write(SAME[name]))[0]
    assert 'home is "loué"' in clean.feature_names
    assert (variant.feature_names, variant.digest()) == (clean.feature_names, clean.digest())


REFUSED = {
    "short row": (lines(HEADER, *ROWS[:3], "", "A,1,2", *ROWS[3:]), "line 6: this row has 3 cells"),
    "long row": (lines(HEADER, ROWS[0] + ",x", *ROWS[1:]), "line 2: this row has 8 cells"),
    "after a quoted line break": (lines(HEADER, '"A\nB",1,1,1,1,own,review', "A,1"), "line 4: this row"),
    "short header": (lines(HEADER.replace("home,", ""), *ROWS), "line 2: this row has 7 cells"),
    "open quote": (lines(HEADER, *ROWS[:2], '"' + ROWS[2], *ROWS[3:]), "line 4: a quote"),
    "header again": (lines(HEADER, *ROWS[:5], HEADER, *ROWS[5:]), "line 7: the header appears again"),
    "total": (CLEAN + "Total,1,1,1,1,,\n", 'line 62: "Total" looks like a total'),
    "same name twice": (CLEAN.replace("home", "income"), 'more than one column is named "income"'),
    "no such label": (
        CLEAN.replace("decision", "verdict"),
        'no column is named "decision".*"home", "verdict"',
    ),
    "text among numbers": (CLEAN + "B,#DIV/0!,1,1,1,own,review\n", 'line 62: "income".*"#DIV/0!"'),
    "units": (FRAME.assign(income=FRAME["income"].map("${}".format)).to_csv(), '"income".*no unit'),
    "mostly dashes": (FRAME.assign(x=["-"] * 40 + list(range(20))).to_csv(), 'line 2: "x".*"-"'),
    "infinity": (CLEAN + "B,1e999,1,1,1,own,review\n", 'line 62: "income" is infinite'),
    "cp1252": (CLEAN.encode("cp1252"), "not valid utf-8.*data.encoding=cp1252"),
    "empty": ("\n \n", "is empty"),
    "header alone": (HEADER, "no rows under the header"),
    "nine rows": (lines(HEADER, *ROWS[:9]), "at least 10 rows"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_names_the_cause(name, write, load):
    content, message = REFUSED[name]
    with pytest.raises(InputError, match=message):
        load(write(content))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding(encoding, write, load):
    dataset, _ = load(write(CLEAN.encode(encoding)), encoding=encoding)
    assert 'home is "loué"' in dataset.feature_names


@pytest.mark.parametrize(
    ("content", "decimal", "expected"),
    [
        ("x,y\n1.234,1\n", None, 1.234),
        ("x;y\n1.234;0,5\n", None, 1234),
        ("x;y\n1.234;0.5\n", None, 1.234),
        ("x;y\n1.234;1\n", "comma", 1234),
        ("x;y\n1,234;1\n", "comma", 1.234),
        ("x;y\n1,234;1\n", "point", 1234),
        ("x;y\n0,234;1\n", None, 0.234),
        ("x;y\n−1\u00a0234,5;1\n", None, -1234.5),
        ("x;y\n+1,5E3;1\n", None, 1500),
    ],
)
def test_decimal_marks(content, decimal, expected, write):
    assert read_numbers(read_table(Source(write(content), decimal=decimal), ["x"]), "x").tolist() == [
        expected
    ]


@pytest.mark.parametrize(
    "content",
    ["x;y\n1.234;01.2024\n", "x;y\n1.234;1\n", "x;y\n1,234;1\n", 'x,y\n"1,234",1\n', 'x,y\n1.234,"0,5"\n'],
)
def test_an_ambiguous_number_is_not_guessed(content, write):
    with pytest.raises(InputError, match=r"line 2.*data\.decimal=point or data\.decimal=comma"):
        read_numbers(read_table(Source(write(content)), ["x"]), "x")


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_numbers_read_back_exactly(values):
    cells = pd.DataFrame({"x": list(map(repr, values))}, dtype=TEXT)
    assert read_numbers(Table(Source(None), cells), "x").tolist() == values


def save_npz(path):
    text = {name: FRAME[name].to_numpy(str) for name in ("applicant_id", "home", "decision")}
    np.savez(path, **{name: text[name] if name in text else FRAME[name].to_numpy("f4") for name in FRAME})


@pytest.mark.parametrize(
    ("suffix", "save"),
    [
        (".parquet", FRAME.astype({"home": "category", "debt_ratio": "float32"}).to_parquet),
        (".parquet", FRAME.set_index("applicant_id", drop=False).to_parquet),
        (".xlsx", lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=1)),
        (".npz", save_npz),
    ],
)
def test_other_formats_give_the_same_bits(suffix, save, tmp_path, write, load):
    save(path := tmp_path / f"table{suffix}")
    clean, other = load(write(CLEAN))[0], load(path)[0]
    assert (other.feature_names, other.digest()) == (clean.feature_names, clean.digest())


def test_npy_columns_are_numbered(tmp_path, load):
    np.save(tmp_path / "a.npy", np.array([[row % 2, row % 3, row % 2] for row in range(30)], float))
    dataset, _ = load(tmp_path / "a.npy", "x2")
    assert (dataset.feature_names, dataset.label_names) == (("x0 > 0", "x1 > 0", "x1 > 1"), ("0", "1"))


def test_a_pickled_array_is_refused(tmp_path, load):
    np.savez(tmp_path / "a.npz", decision=np.array([{}] * 20))
    with pytest.raises(InputError, match=r"cannot be read.*astype\(str\)"):
        load(tmp_path / "a.npz")


def test_workbook_sheets_and_error_cells(tmp_path, load):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as writer:
        for sheet in ("Old", "New"):
            FRAME.to_excel(writer, sheet_name=sheet, index=False)
    book = openpyxl.load_workbook(path)
    book["Old"]["B4"] = "#DIV/0!"
    book["Old"]["C9"] = "=1+1"
    book.save(path)
    with pytest.raises(InputError, match="row 9: a formula has no stored result"):
        load(path, sheet="Old")
    book["Old"]["C9"] = 2
    book.save(path)
    with pytest.raises(InputError, match=r'"Old", "New".*data\.sheet=NAME'):
        load(path)
    with pytest.raises(InputError, match=r"row 4.*#DIV/0!"):
        load(path, sheet="old")
    assert len(load(path, sheet="New")[0].train) == 48


@pytest.mark.parametrize("merged", ["C5:C7", "B6:C6"])
def test_a_merged_title_is_skipped_and_merged_data_are_refused(merged, tmp_path, write, load):
    FRAME.to_excel(path := tmp_path / "book.xlsx", index=False, startrow=2)
    book = openpyxl.load_workbook(path)
    book.active["A1"] = "Loans in March"
    book.active.merge_cells("A1:D2")
    book.save(path)
    assert load(path)[0].digest() == load(write(CLEAN))[0].digest()
    book.active.merge_cells(merged)
    book.save(path)
    with pytest.raises(InputError, match=f"the cells {merged} are merged"):
        load(path)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.npy", "a.npz", "a.xls"])
def test_a_damaged_or_unknown_file_is_named(name, write, load):
    with pytest.raises(InputError, match=name):
        load(write(CLEAN, name))


def test_limits(write, load, monkeypatch):
    with pytest.raises(InputError, match="2,001 columns"):
        load(write(lines(",".join(["decision", *map(str, range(2000))]), "1," * 2000 + "1")))
    monkeypatch.setattr(limits, "MAX_CELLS", 100)
    with pytest.raises(InputError, match="limit of 100 cells"):
        load(write(CLEAN))


def test_plain_utf_8_drops_a_byte_order_mark_too(write):
    assert read_table(Source(write('\ufeff"x","y"\n1,2\n'), encoding="UTF8")).names == ["x", "y"]


def test_big_endian_arrays(tmp_path, load):
    np.save(tmp_path / "a.npy", np.array([[row % 3, row % 2] for row in range(30)], ">i4"))
    assert load(tmp_path / "a.npy", "x1")[0].label_names == ("0", "1")


def test_a_folder_is_called_one(tmp_path, load):
    with pytest.raises(InputError, match="is a folder"):
        load(tmp_path)
