import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score

from ratexp import RuleExplainer
from ratexp.contracts.alignment import in_row_order
from ratexp.errors import InputError


def paired(own, wanted, values="abcd"):
    column = pd.Series(list(values[: len(own)]), own)
    return "".join(in_row_order(column, pd.DataFrame(index=wanted), "decisions"))


@pytest.mark.parametrize(
    ("own", "wanted", "expected"),
    [
        ([2, 0, 0], [2, 0, 0], "abc"),
        (["x", "y", "z"], ["z", "x", "y"], "cab"),
        ([0, 1, 2, 3], [3, 1], "db"),
        ([0, 1, 2], [7, 1, 4], "abc"),
        ([7, 1, 4], [0, 1, 2], "abc"),
        ([0, 1, 5], [4, 0, 1], "abc"),
        ([4, 0, 1], [0, 1, 5], "abc"),
    ],
)
def test_the_one_plausible_pairing_is_taken(own, wanted, expected):
    assert paired(own, wanted) == expected


@pytest.mark.parametrize(
    ("own", "wanted"),
    [([0, 1, 2], [2, 0, 1]), ([2, 0, 1], [0, 1, 2]), (["x", "y"], ["y", "z"]), ([5, 5, 6], [5, 6, 5])],
)
def test_a_doubtful_pairing_is_refused(own, wanted):
    with pytest.raises(InputError, match="to_numpy"):
        paired(own, wanted)


def test_two_pairings_that_agree_need_no_choice():
    assert paired([0, 1, 2], [1, 0, 2], "aab") == "aab"


@pytest.mark.slow
def test_cross_validation_works_on_a_shuffled_frame():
    X = pd.DataFrame({"debt": np.arange(120) % 10}).sample(frac=1, random_state=0)
    y = X["debt"] > 4
    for pair in ((X, y), (X, y.reset_index(drop=True)), (X.reset_index(drop=True), y)):
        assert cross_val_score(RuleExplainer(), *pair, cv=3, error_score="raise").tolist() == [1, 1, 1]
