"""Tables as people save them give the clean file's result, or a message that names the cause."""

import bz2
import gzip
import lzma
import unicodedata
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ratexp.data.table.example import loans
from ratexp.errors import InputError, MissingData
from ratexp.tables import Source, Table, read_table
from ratexp.tables import source as limits
from ratexp.tables.values import read_numbers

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
    "dollars": FRAME.assign(income=FRAME["income"].map("${:,}".format)).to_csv(index=False),
    "euros": FRAME.assign(
        income=FRAME["income"].map("{:,.2f} €".format).str.translate({44: ".", 46: ","})
    ).to_csv(index=False, sep=";", decimal=","),
    "full-width digits": CLEAN.replace(",0,", ",０,", 3),
    "a column twice": pd.concat([FRAME, FRAME["home"]], axis=1).to_csv(index=False),
    "an index column": FRAME.to_csv(),
    "a trailing separator in the rows": lines(HEADER, *(row + "," for row in ROWS)),
    "a trailing separator in the header": lines(HEADER + ",", *ROWS),
    "units": lines(HEADER, ",EUR,share,count,years,,", *ROWS),
    "units in every column": lines(HEADER, "[id],[EUR],[-],[n],[a],[text],[text]", *ROWS),
    "a footer": CLEAN + lines("", "60 rows selected.", "Source: the bank, 2024", "Printed,2024-05-01"),
    "a padded footer": CLEAN + lines("Source: the bank,,,,,,", "* provisional figures,,,,,,"),
    "totals": CLEAN + lines("Total,2800000,20.1,30,300,,", "Average,46000,0.3,0.5,5,,", "Notes: none"),
    "row names": lines(HEADER.partition(",")[2], *ROWS),
    "aligned with spaces": FRAME.to_string(index=False, na_rep="NA").replace("<NA>", "NA"),
    "stray case": CLEAN.replace("approve", "APPROVE ", 3).replace(",own,", ",Own,", 2),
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
    "cut off": (CLEAN + "A0-00061,52000,0.3", "line 62: this row has 3 cells"),
    "cut off in its first cell": (CLEAN + "A", "line 62: this row has 1 cells"),
    "cut off after a name": (
        lines("surname,pay,decision", *(f"{name}son,5,yes" for name in "BCDFGHJKLMNP"), "Eze,5"),
        "line 14: this row has 2 cells",
    ),
    "same name twice": (CLEAN.replace("home", "income"), 'more than one column is named "income"'),
    "no such label": (
        CLEAN.replace("decision", "verdict"),
        'no column is named "decision".*"home", "verdict"',
    ),
    "text among numbers": (CLEAN + "B,#DIV/0!,1,1,1,own,review\n", 'line 62: "income".*\\n.*"#DIV/0!"'),
    "two units": (
        FRAME.assign(income=FRAME["income"].map("${}".format)).to_csv() + "60,B,€5,1,1,1,own,review\n",
        'line 62: "income".*\\n.*"€5"',
    ),
    "cp1252": (CLEAN.encode("cp1252"), "not valid utf-8.*data.encoding=cp1252"),
    "two short rows": (lines(HEADER, *ROWS[:25], "B,1", *ROWS[25:30], "C,2", *ROWS[30:]), "line 27.*line 33"),
    "empty": ("\n \n", "is empty"),
    "header alone": (HEADER, "no rows under the header"),
    "nine rows": (lines(HEADER, *ROWS[:9]), "at least 10 rows"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_names_the_cause(name, write, load):
    content, message = REFUSED[name]
    with pytest.raises(InputError, match=message):
        load(write(content))


@pytest.mark.parametrize(("save", "truth"), [(FRAME.to_excel, "a workbook"), (FRAME.to_parquet, "a Parquet")])
def test_another_format_named_as_text_is_recognised(save, truth, tmp_path, load):
    with (tmp_path / "table.csv").open("wb") as file:
        save(file)
    with pytest.raises(InputError, match=f"this is {truth}"):
        load(tmp_path / "table.csv")


def test_a_last_row_of_the_firm_total_is_data(write):
    rows = ["Shell,5,yes", "Eni,7,no"] * 10
    assert len(read_table(Source(write(lines("firm,pay,decision", *rows, "Total,6,yes"))))) == 21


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
        ("x;y\n$1,234;1\n", None, 1234),
        ("x;y\n21.500 €;1\n", None, 21500),
        ("x;y\n0,234;1\n", None, 0.234),
        ("x;y\n−1\u00a0234,5;1\n", None, -1234.5),
        ("x;y\n+1,5E3;1\n", None, 1500),
    ],
)
def test_decimal_marks(content, decimal, expected, write):
    assert read_numbers(read_table(Source(write(content), decimal=decimal), ["x"]), "x")[0].tolist() == [
        expected
    ]


@pytest.mark.parametrize(
    "content",
    [
        "x;y\n1,659 €;1\n",
        "x,y\n21.500 €,1\n",
        "x;y\n1.234;01.2024\n",
        "x;y\n1.234;1\n",
        "x;y\n1,234;1\n",
        'x,y\n"1,234",1\n',
        'x,y\n1.234,"0,5"\n',
    ],
)
def test_an_ambiguous_number_is_not_guessed(content, write):
    with pytest.raises(InputError, match=r"line 2.*data\.decimal=point or data\.decimal=comma"):
        read_numbers(read_table(Source(write(content)), ["x"]), "x")


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_numbers_read_back_exactly(values):
    cells = pd.DataFrame({"x": list(map(repr, values))}, dtype=str)
    assert read_numbers(Table(Source(None), cells), "x")[0].tolist() == values


def save_npz(path):
    text = {name: FRAME[name].to_numpy(str) for name in ("applicant_id", "home", "decision")}
    np.savez(path, **{name: text[name] if name in text else FRAME[name].to_numpy("f4") for name in FRAME})


@pytest.mark.parametrize(
    ("suffix", "save"),
    [
        (".parquet", FRAME.astype({"home": "category", "debt_ratio": "float32"}).to_parquet),
        (".parquet", FRAME.set_index("applicant_id", drop=False).to_parquet),
        (".pq", FRAME.to_parquet),
        (".parquet.gzip", lambda path: FRAME.to_parquet(path, compression="gzip")),
        (".csv.gz", lambda path: path.write_bytes(gzip.compress(CLEAN.encode()))),
        (".CSV.BZ2", lambda path: path.write_bytes(bz2.compress(CLEAN.encode()))),
        (".tsv.xz", lambda path: path.write_bytes(lzma.compress(SAME["tabs"].encode()))),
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
    with pytest.raises(InputError, match=r"row 4.*\n.*#DIV/0!"):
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


@pytest.mark.parametrize(
    "name", ["a.xlsx", "a.parquet", "a.npy", "a.npz", "a.xls", "a.csv.gz", "a.xz", "a.zip"]
)
def test_a_damaged_or_unknown_file_is_named(name, write, load):
    with pytest.raises(InputError, match=name) as error:
        load(write(CLEAN, name))
    assert not isinstance(error.value, MissingData)


def test_only_an_absent_file_is_missing_data(tmp_path, load):
    with pytest.raises(MissingData):
        load(tmp_path / "gone.csv.gz")


def test_a_packed_file_is_limited_by_what_it_holds(write, load, monkeypatch):
    packed = write(gzip.compress(lines(HEADER, *ROWS * 50).encode()), "a.csv.gz")
    monkeypatch.setattr(limits, "MAX_BYTES", 10 * packed.stat().st_size)
    with pytest.raises(InputError, match="over the limit"):
        load(packed)


def test_a_small_file_that_holds_too_much_is_refused_before_it_is_read(tmp_path, write, load, monkeypatch):
    long_text = pa.DictionaryArray.from_arrays(np.zeros(3000, "i4"), ["x" * 10**6])
    pq.write_table(pa.table({"decision": long_text}), path := tmp_path / "a.parquet", store_schema=False)
    with pytest.raises(InputError, match="2 GiB"):
        load(path)
    monkeypatch.setattr("ratexp.tables.grid._MOST_EMPTY_ROWS", 1000)
    with pytest.raises(InputError, match="empty rows are over the limit"):
        load(write(CLEAN + "\n" * 2000))
    monkeypatch.setattr(limits, "MAX_ROWS", 1000)
    with pytest.raises(InputError, match="1,000 rows"):
        load(write(gzip.compress(b"\n" * 2000), "a.csv.gz"))


def test_limits(write, load, monkeypatch):
    with pytest.raises(InputError, match="2,001 columns"):
        load(write(lines(",".join(["decision", *map(str, range(2000))]), "1," * 2000 + "1")))
    with pytest.raises(InputError, match="20,001 columns"):
        load(write(CLEAN + "1," * 20_000 + "1"))
    with pytest.raises(InputError, match="1,048,576 characters"):
        load(write(CLEAN + "1," * 2**19))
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


def test_every_bad_column_is_named_at_once(write, load):
    with pytest.raises(InputError, match=r'(?s)line 62: "income".*line 62: "debt_ratio".*"oops"'):
        load(write(CLEAN + "B,tbd,oops,1,1,own,review\n"))


def test_a_tsv_cell_may_begin_with_a_quotation(write):
    text = 'firm\tnote\n"Acme" Ltd\t"two\n""lines"" here"\n"A, B"\t6" nails\n'
    cells = read_table(Source(write(text, "a.tsv"))).cells
    assert cells.to_numpy().tolist() == [['"Acme" Ltd', 'two "lines" here'], ["A, B", '6" nails']]


@pytest.mark.parametrize("label", ["review", "decision", None])
@pytest.mark.parametrize(
    "columns", [list(FRAME), ["late_payments", "late_payments", "decision"], ["decision"]]
)
def test_a_missing_header_is_refused(label, columns, write, load):
    with pytest.raises(InputError, match=r"header seems to be missing.*data\.header=false"):
        load(write(FRAME[columns].to_csv(index=False, header=False)), label)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_file_without_a_header_is_read_on_request(suffix, tmp_path, write, load):
    path, frame = tmp_path / f"bare{suffix}", FRAME.iloc[:, 1:]
    (frame.to_csv if suffix == ".csv" else frame.to_excel)(path, index=False, header=False)
    clean = load(write(CLEAN))[0]
    numbered, named = load(path, "column 6", header=False)[0], load(path, header=list(frame))[0]
    assert clean.digest() == numbered.digest() == named.digest()
    assert named.feature_names == clean.feature_names
    assert numbered.feature_names[0].startswith("column_1 > ")
    with pytest.raises(InputError, match="the rows have 6 cells"):
        load(path, header=["a", "decision"])


def test_names_may_be_numbers(write, load):
    numbers = pd.DataFrame(np.random.default_rng(0).integers(4, size=(40, 3)))
    assert load(write(numbers.to_csv(index=False)), 2)[0].feature_names[0] == "0 > 0"
    years = write(numbers.to_csv(index=False, header=["2019", "2020", "decision"]))
    assert load(years)[0].feature_names[0] == "2019 > 0"
    years = write(numbers.to_csv(index=False, header=["2019", "2020", "2021"]))
    assert load(years, 2021, header=True)[0].feature_names[0] == "2019 > 0"


def test_parquet_keeps_its_types(tmp_path, load):
    rows = np.arange(60)
    typed = {
        "token": pa.array([bytes([255, row]) for row in rows]),
        "wait": pa.array(rows % 3 * 43_200, pa.duration("s")),
        "branch": pa.array(rows % 3 * 10 + 5).dictionary_encode(),
        "city": pa.array([b"Oslo", b"Rome"] * 30),
        "decision": pa.array(rows % 2),
    }
    pq.write_table(pa.table(typed), path := tmp_path / "a.parquet")
    dataset, notices = load(path)
    assert dataset.feature_names == (
        *("wait > 0", "wait > 0.5"),
        *('branch is "15"', 'branch is "25"', 'branch is "5"'),
        *('city is "Oslo"', 'city is "Rome"'),
    )
    assert 'binary data: "token"' in notices


def rewritten(path, member, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert old in parts[member]
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (parts | {member: parts[member].replace(old, new)}).items():
            archive.writestr(name, content)
    return path


def test_a_workbook_that_is_nearly_all_padding_is_refused(tmp_path, load):
    FRAME.to_excel(path := tmp_path / "a.xlsx")
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet2.xml", b"<c/>" * 2**21)
    with pytest.raises(InputError, match="200 times its size"):
        load(path)


def test_a_zero_that_stands_for_an_uncalculated_formula_is_refused(tmp_path, load):
    book = openpyxl.Workbook()
    for row in [("x", "double", "decision"), *((n % 7, f"=A{n + 2}*2", n % 2) for n in range(20))]:
        book.active.append(row)
    book.save(path := tmp_path / "a.xlsx")
    with zipfile.ZipFile(path) as archive:
        empty = b"<v />" if b"<v />" in archive.read("xl/worksheets/sheet1.xml") else b"<v></v>"
    rewritten(path, "xl/worksheets/sheet1.xml", empty, b"<v>0</v>")  # as XlsxWriter leaves it
    with pytest.raises(InputError, match="row 2: a formula has no stored result"):
        load(path)
    assert "constant" in load(rewritten(path, "xl/workbook.xml", b' fullCalcOnLoad="1"', b""))[1]


def test_an_escaped_line_break_in_a_workbook_is_a_blank(tmp_path, load):
    frame = pd.DataFrame({"x": [1, 2] * 10, "decision": ["no", "yes_x000D_\n"] * 10})
    frame.to_excel(path := tmp_path / "a.xlsx", index=False)
    assert load(path)[0].label_names == ("no", "yes")


def test_a_sheet_of_notes_is_passed_over(tmp_path, write, load):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx", engine="openpyxl") as writer:
        pd.DataFrame({"About": ["Each row is one decision"]}).to_excel(writer, sheet_name="Notes")
        FRAME.to_excel(writer, sheet_name="Loans", index=False)
        pd.DataFrame({"name": list(FRAME), "meaning": "..."}).to_excel(
            writer, sheet_name="Fields", index=False
        )
        writer.book["Loans"]["XFD9"].number_format = "0.0"
    assert load(path)[0].digest() == load(write(CLEAN))[0].digest()


def test_a_rare_value_in_the_first_row_does_not_make_it_a_header(write, load):
    with pytest.raises(InputError, match="header seems to be missing"):
        load(write("700,castle,yes\n" + "650,rent,no\n720,own,yes\n" * 40), "yes")
