import inspect
import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import ratexp
from ratexp import Dataset, InputError, Report
from ratexp.contracts import encode_layers
from ratexp.framework.files import spreadsheet_safe


class Identity:
    def encode(self, samples):
        return [samples, samples.sum(axis=1)]


@pytest.mark.parametrize("width", [1, 8, 63, 65, 700])
def test_states_are_counted_exactly_at_any_width(width):
    rng = np.random.default_rng(width)
    rows = np.zeros((9000, width), np.uint8)
    rows[:, -6:] = rng.random(rows[:, -6:].shape) < 0.1  # states that differ only in their last bits
    bits, numbers = encode_layers(Identity(), Dataset(rows[:8500], np.vstack([rows[8500:], np.ones(width)])))
    assert bits.counts.tolist() == sorted(Counter(map(bytes, rows[:8500])).values(), reverse=True)
    assert (bits.patterns(bits.train) == rows[:8500]).all()
    assert (numbers.patterns(numbers.test[:-1]) == rows[8500:].sum(axis=1)).all()
    assert (bits.test[-1] >= len(bits.counts)) == (width > 1)


@pytest.mark.parametrize(
    ("rows", "message"),
    [([[0, 2]], r"\[0, 1\]"), ([[-0.1, 1]], r"\[0, 1\]"), ([[0, np.nan]], "NaN"), ([0, 1], "a row for each")],
)
def test_values_that_are_no_probabilities_are_refused(rows, message):
    with pytest.raises(InputError, match=message):
        Dataset(rows, [[0, 1]])


def test_the_hash_sees_one_bit_and_one_label():
    rows, labels = np.eye(50), np.arange(50) % 2
    flipped = rows.copy()
    flipped[37, 3] = 1
    variants = [(rows, labels), (flipped, labels), (rows, 1 - labels)]
    assert len({Dataset(x, rows, y, labels).digest() for x, y in variants}) == 3


def test_labels_are_numbered_across_both_parts():
    dataset = Dataset(np.eye(2), np.eye(2), ["no", "yes"], ["maybe", "no"])
    assert [dataset.label_names[n] for n in (*dataset.train_labels, *dataset.test_labels)] == [
        "no",
        "yes",
        "maybe",
        "no",
    ]


def test_a_report_cannot_write_outside_its_folder():
    with pytest.raises(InputError, match="cannot name a file"):
        Report(tables={"../layers": pd.DataFrame()})


def test_formulas_are_defused_and_numbers_are_not():
    safe = spreadsheet_safe(pd.DataFrame({"=a": ["=1+1", "@x", "-2", "-2+3", "ok"], "n": [-1, 2, 3, 4, 5]}))
    assert safe.to_dict("list") == {"'=a": ["'=1+1", "'@x", "-2", "'-2+3", "ok"], "n": [-1, 2, 3, 4, 5]}


@pytest.mark.slow
def test_every_public_name_has_a_docstring_with_an_example():
    for module in (ratexp, ratexp.contracts, ratexp.testing):
        for name in module.__all__:
            public = getattr(module, name)
            if not (inspect.isclass(public) or inspect.isfunction(public) or inspect.ismodule(public)):
                continue  # the name of a type
            text = inspect.getdoc(public)
            assert ">>> " in text, name
            if inspect.isfunction(public):
                assert "Returns\n" in text or "Raises\n" in text, name
                for parameter in inspect.signature(public).parameters:
                    assert re.search(rf"^[\w*, ]*\b{parameter}\b[\w, ]*( :|$)", text, re.MULTILINE), name


def test_every_public_name_resolves():
    assert all(callable(getattr(ratexp, name)) for name in ratexp.__all__)


FRAME = pd.DataFrame({"owns": [1, 0, 0], "late": [0, 1, 1]}, index=[30, 10, 20])
LABELS = pd.Series(["yes", "no", "maybe"], index=FRAME.index)


def test_pandas_objects_are_matched_by_their_labels():
    shuffled = Dataset(FRAME, FRAME[["late", "owns"]], LABELS.sort_index(), LABELS[::-1])
    plain = Dataset(FRAME.to_numpy(), FRAME.to_numpy(), list(LABELS), list(LABELS))
    assert shuffled.digest() == plain.digest()
    assert shuffled.feature_names == ("owns", "late")
    assert Dataset(pd.DataFrame(np.eye(2)), np.eye(2)).feature_names is None


def test_pandas_objects_that_do_not_match_are_pointed_out():
    with pytest.raises(InputError, match=r"\['late', 'early'\]"):
        Dataset(FRAME, FRAME.rename(columns={"late": "early"}))
    with pytest.raises(InputError, match="index of the test_labels"):
        Dataset(FRAME, FRAME, LABELS, LABELS.set_axis([30, 10, 99]))
    assert Dataset(FRAME, FRAME, LABELS, LABELS.reset_index(drop=True)).test_labels.tolist() == [2, 1, 0]
    with pytest.raises(InputError, match="no label"):
        Dataset(FRAME, FRAME, LABELS, LABELS.where(LABELS != "no"))


@pytest.mark.parametrize("convert", [pd.DataFrame.copy, pd.DataFrame.convert_dtypes])
def test_dummies_may_stand_beside_numbers(convert):
    frame = pd.DataFrame({"share": [0.25, 1], "home": ["own", "rent"]})
    dummies = convert(pd.get_dummies(frame))
    assert Dataset(dummies, dummies).train.tolist() == [[0.25, 1, 0], [1, 0, 1]]
    with pytest.raises(InputError, match="not numeric: home"):
        Dataset(frame, frame)
