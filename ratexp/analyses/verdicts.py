"""The verdicts in a table of pairs, read in one way by every answer, table, figure and metric."""

from __future__ import annotations

import pandas as pd

FAILS_ON_ITS_HEAD = "fails on its common states"
RIVALS = {
    "no change": "leaving the layer unchanged",
    "cut-off": "simply cutting off the rare states",
    "geometric": "a fall by a fixed ratio from each state to the next",
}


def shape_verdicts(pairs: pd.DataFrame) -> pd.Series:
    """Each pair's verdict on the overall shape, which is missing where none was sought.

    It is that on the resolved ranks, unless the head of an undersampled pair refutes the escort. A head
    cannot prove one, so its other verdicts change nothing.
    """
    words = pairs.reindex(columns=["verdict", "verdict_head"]).astype(object)
    return words["verdict"].mask(words["verdict_head"] == "fails", FAILS_ON_ITS_HEAD)


def parent_verdicts(pairs: pd.DataFrame) -> pd.Series:
    """Each pair's verdict state by state, which is missing where none was sought."""
    return pairs.reindex(columns=["verdict_by_parent"]).astype(object)["verdict_by_parent"]


def holds(verdicts: pd.Series) -> pd.Series:
    """For each verdict, whether the escort holds at least approximately."""
    return verdicts.isin(["holds", "holds approximately"])


def fails(verdicts: pd.Series) -> pd.Series:
    """For each verdict, whether the escort fails."""
    return verdicts.isin(["fails", FAILS_ON_ITS_HEAD])


def better_rivals(rivals: pd.DataFrame) -> pd.DataFrame:
    """The rows of the table `mu_rivals` in which a simple rival beats the escort by two standard errors."""
    return rivals[rivals["account"].isin(list(RIVALS)) & (rivals["excess"] < -2 * rivals["error"])]
