import json
import operator
import re
import warnings

import pandas as pd
import pytest

from ratexp import RatexpWarning, RuleExplainer
from ratexp.data.table.example import loans

VALUE = r'"(?:[^"\\]|\\.)*"|missing|-?[\d.]+(?:e[-+]?\d+)?'
COMPARE = {">": operator.gt, "<=": operator.le}


def among(cells, text):
    met = pd.Series(False, cells.index)
    for value in re.findall(VALUE, text):
        met |= cells.isna() if value == "missing" else (cells == json.loads(value)).fillna(False)
    return met


def clause_holds(clause, frame):
    if found := re.fullmatch(r"(\w+) is (not |none of )?(?:one of )?(.+)", clause):
        return among(frame[found[1]], found[3]) ^ bool(found[2])
    low, name, sign, bound, but, also = re.fullmatch(
        r"\(?(?:(\S+) < )?(\w+) (>|<=) ([^ )]+)((?: but not [^ )]+)*)((?: or [^ )]+)*)\)?", clause
    ).groups()
    cells = frame[name].astype(float)
    met = COMPARE[sign](cells, float(bound)) & (cells > float(low or "-inf")) & ~among(cells, but)
    return met | among(cells, also)


@pytest.fixture(scope="session")
def holds():
    """A reader who has only the printed words and the raw rows."""

    def holds(reason, frame):
        met = pd.Series(True, frame.index)
        if reason not in ("always", "if no other rule applies"):
            for clause in reason.removeprefix("if ").split(" and "):
                met &= clause_holds(clause, frame)
        return met.to_numpy(bool)

    return holds


@pytest.fixture(autouse=True)
def quiet():
    """Tests that care about a notice ask for it with `pytest.warns`."""
    with warnings.catch_warnings(action="ignore", category=RatexpWarning):
        yield


@pytest.fixture(scope="session")
def messy():
    """The example table, with a category that matters and is sometimes missing, and negative numbers."""
    frame = loans(1500)
    frame.loc[::7, "home"] = None
    frame.loc[::14, "decision"] = "review"
    frame["debt_ratio"] = (frame["debt_ratio"] - 0.3) / 7
    return frame


@pytest.fixture(scope="session")
def fitted(messy):
    with warnings.catch_warnings(action="ignore", category=RatexpWarning):
        return RuleExplainer().fit(messy.drop(columns="decision"), messy["decision"])
