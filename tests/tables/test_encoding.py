import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ratexp.contracts import split_rows
from ratexp.data.table.example import loans
from ratexp.errors import InputError
from ratexp.tables import Encoding, find_thresholds


def test_every_bit_means_what_its_name_says(messy_loans, load):
    dataset, _ = load(messy_loans)
    frame = pd.read_csv(messy_loans)
    train, test = split_rows(len(frame), 0.2, 0)
    for bit, name in enumerate(dataset.feature_names):
        column, verb, value = name.split(" ", 2)
        if verb == ">":
            truth = frame[column] > float(value)
        else:
            truth = frame[column].isna() if value == "missing" else frame[column] == json.loads(value)
        assert np.array_equal(dataset.train[:, bit], truth[train]), name
        assert np.array_equal(dataset.test[:, bit], truth[test]), name
    assert [dataset.label_names[label] for label in dataset.test_labels] == list(frame["decision"][test])
    assert {"home is missing", "years_employed is missing"} <= set(dataset.feature_names)
    stored = Encoding.from_json(json.loads(json.dumps(dataset.encoding)))
    assert tuple(stored.bit_names) == dataset.feature_names


def test_thresholds_are_short_quantiles(messy_loans, load):
    dataset, _ = load(messy_loans)
    bits = [bit for bit, name in enumerate(dataset.feature_names) if name.startswith("debt_ratio")]
    assert dataset.train[:, bits].mean(axis=0) == pytest.approx(np.arange(15, 0, -1) / 16, abs=0.03 + 1 / 64)
    assert max(len(dataset.feature_names[bit].split()[-1]) for bit in bits) <= len("-0.034")


def test_held_out_rows_shape_no_bit(write, load):
    frame = loans(200)
    before, _ = load(write(frame.to_csv(index=False)))
    frame.loc[split_rows(200, 0.2, 0)[1], ["income", "debt_ratio", "home"]] = [10**7, np.nan, "boat"]
    after, _ = load(write(frame.to_csv(index=False)))
    assert after.feature_names == before.feature_names
    assert np.array_equal(after.train, before.train)


def test_useless_columns_are_left_out_with_a_notice(write, load):
    rng = np.random.default_rng(0)
    frame = loans(100).assign(
        n=rng.permutation(100),
        customerId=rng.integers(10**9, size=100),
        email=[f"p{row}@example.org" for row in range(100)],
        bank="one",
        day=pd.date_range("2024-01-01", periods=100),
        paid=rng.permutation(10**6)[:100],
    )
    dataset, notices = load(write(frame.to_csv(index=False)), ignore=["HOME"], categories=["late payments"])
    kept = {name.split()[0] for name in dataset.feature_names}
    assert kept == {"income", "debt_ratio", "late_payments", "years_employed", "day", "paid"}
    assert 'late_payments is "1"' in dataset.feature_names
    assert 'or rows: "applicant_id", "n", "customerId", "email"' in notices
    assert '"bank"' in notices
    assert "example.org" not in json.dumps(dataset.encoding)


def test_ten_rows_run_with_a_warning(write, load):
    dataset, notices = load(write(loans(10).to_csv(index=False)))
    assert (len(dataset.train), len(dataset.test)) == (8, 2)
    assert "only 10 rows" in notices
    assert any(name.startswith("income") for name in dataset.feature_names)


def test_notices_of_unlabelled_rows_and_rare_values(write, load):
    frame = loans(100).assign(town=["t" + "abcdefghij"[row % 10] * 3 for row in range(100)])
    frame.loc[3:4, "decision"] = ["", "Review"]
    dataset, notices = load(write(frame.to_csv(index=False)), max_categories=5)
    assert len(dataset.train) + len(dataset.test) == 99
    assert "left out 1 of 100 rows" in notices and "line 5" in notices
    assert '"town" has 10 values, and the 5 commonest' in notices
    assert "Review" not in dataset.label_names


def test_a_table_without_labels(messy_loans, load):
    dataset, _ = load(messy_loans, None)
    assert dataset.train_labels is None
    assert 'decision is "review"' in dataset.feature_names


def test_a_file_without_a_header_is_pointed_out(write, load):
    with pytest.raises(InputError, match="Add a row of names"):
        load(write("0,1.5\n" + "1,2.5\n3,4\n" * 10), None)


def test_refusals(messy_loans, write, load):
    with pytest.raises(InputError, match="cut a score into bands"):
        load(messy_loans, "income")
    with pytest.raises(InputError, match="no column is left"):
        load(write("id,decision\n" + "".join(f"{row},{row % 2}\n" for row in range(20))))
    with pytest.raises(InputError, match=r"data\.path=FILE"):
        load(None)
    with pytest.raises(InputError, match="There is no file"):
        load(messy_loans.with_name("absent.csv"))


def test_a_saved_index_is_no_feature_but_a_price_index_is(write, load):
    rng = np.random.default_rng(0)
    frame = loans(300).set_axis(np.arange(300) % 100)
    for name in ("Unnamed: 0.1", "level_0"):
        frame[name] = rng.permutation(900)[:300]
    dataset, notices = load(write(frame.assign(Index=rng.random(300)).to_csv()))
    assert '"column 1", "applicant_id", "Unnamed: 0.1", "level_0".' in notices
    assert any(name.startswith("Index > ") for name in dataset.feature_names)


def test_record_numbers_are_no_features_but_an_amount_paid_is(write, load):
    names = ["Account Number", "customerid", "amount_paid"]
    numbers = np.random.default_rng(0).integers(10**6, size=(3, 300))
    frame = loans(300).assign(**dict(zip(names, numbers, strict=True)))
    dataset, notices = load(write(frame.to_csv(index=False)))
    assert '"Account Number", "customerid".' in notices
    assert any(name.startswith("amount_paid > ") for name in dataset.feature_names)


@pytest.mark.parametrize(("rows", "style"), [(10, "{}%"), (100, "R$ {}"), (100, "kr {}")])
def test_amounts_with_units_are_not_taken_for_identifiers(rows, style, write, load):
    frame = loans(rows).assign(amount=[style.format(7 * row) for row in range(rows)])
    assert any(
        name.startswith("amount > ") for name in load(write(frame.to_csv(index=False)))[0].feature_names
    )


def test_a_mostly_zero_column_is_cut_among_its_other_values():
    rng = np.random.default_rng(0)
    values = np.where(rng.random(5000) < 0.05, rng.integers(1, 30_000, 5000), 0).astype(float)
    cuts = find_thresholds(values, 15)
    parts = np.bincount(np.searchsorted(cuts, values))
    assert (cuts[0], len(parts)) == (0, 16)
    assert parts[1:] == pytest.approx(parts[1:].mean(), rel=0.6)
    assert not np.any(np.array(cuts) % 100)


@given(
    st.lists(st.integers(-5, 5) | st.floats(-1e9, 1e9), min_size=1, max_size=60),
    st.integers(1, 8),
)
def test_thresholds_rise_and_each_parts_some_rows(values, most):
    cuts = find_thresholds(np.array(values, dtype=float), most)
    assert cuts == sorted(cuts) and len(cuts) <= most
    assert len(set(np.searchsorted(cuts, values))) == len(cuts) + 1


def test_thresholds_lie_within_a_quarter_of_a_part_of_numpys_quantiles():
    values = np.random.default_rng(0).lognormal(10, 1, 8000)
    cuts, shares = find_thresholds(values, 15), np.arange(1, 16) / 16
    assert (np.quantile(values, shares - 1 / 63) <= cuts).all()
    assert (cuts <= np.quantile(values, shares + 1 / 63)).all()


def test_thresholds_are_round():
    assert find_thresholds(np.array([-3.2, 49_873, 50_411, 50_412.5]), 5) == [0, 50_000, 50_411]


def test_a_wide_table_gets_fewer_thresholds(load, monkeypatch):
    frame = pd.DataFrame(np.random.default_rng(0).random((50, 6))).assign(decision=[0, 1] * 25)
    monkeypatch.setattr("ratexp.tables.dataset.MAX_BITS", 20)
    dataset, notices = load(frame)
    assert dataset.width == 18 and "at most 3 thresholds" in notices
    monkeypatch.setattr("ratexp.tables.dataset.MAX_BITS", 5)
    with pytest.raises(InputError, match="over the limit of 5"):
        load(frame)
