"""Whether layers are escorts of the layers below them, said from the verdicts alone."""

from __future__ import annotations

from typing import NamedTuple, TypeGuard

import pandas as pd

from ratexp.analyses.verdicts import FAILS_ON_ITS_HEAD, fails, holds, parent_verdicts, shape_verdicts
from ratexp.toolkit import counted, joined, percent

QUESTION = "Does each layer compress the one below it in the way that theory says is best?"
BACKGROUND = (
    "Each layer of a model sorts the rows of data into groups, called states. Theory says that the best way "
    "to shorten such a description is an escort: common states become commoner and rare ones rarer, by a "
    "power called mu. That was tested for each layer and the next, first in overall shape (how common the "
    "states are, whichever they may be), and then state by state."
)
_NOT_CONTROLS = ("trained", "thinned")  # a thinned pair is the trained model's, on fewer rows
_UNLEARNED = "Where the theory fits, a model that learned nothing might do as well"
_NAMED_PAIRS = 4
_CAUSES = {
    "undersampled": "their states are too rare to measure",
    "too_few_states": "they have too few states",
    "too_flat": "their states are about equally common",
    "ok": "the evidence is too weak",
}


class _Tally(NamedTuple):
    """For each pair, whether the escort holds at least approximately, and whether it fails."""

    holds: pd.Series
    fails: pd.Series

    @classmethod
    def of(cls, verdicts: pd.Series) -> _Tally:
        return cls(holds(verdicts), fails(verdicts))

    @property
    def judged(self) -> int:
        """How many pairs do one or the other."""
        return int((self.holds | self.fails).sum())


def has_verdicts(pairs: pd.DataFrame | None) -> TypeGuard[pd.DataFrame]:
    """Whether there is a table of pairs, and `analysis=mu_fit` has judged any of them."""
    return pairs is not None and {"status", "verdict"} <= set(pairs) and bool(pairs["verdict"].notna().any())


def of_run(pairs: pd.DataFrame, controls: pd.DataFrame | None) -> list[str]:
    """Up to three sentences, from the tables `pairs` and `controls`: by rank, by parent, and a caution."""
    if controls is not None and {"control", "verdict"} <= set(controls):
        controls = controls.assign(holding=holds(controls["verdict"]), mu_jobs=controls["mu"].notna())
    return _sentences(pairs, controls)


def of_sweep(summary: pd.DataFrame, controls: pd.DataFrame | None) -> list[str]:
    """As `of_run`, for all the pairs of all the jobs, from the sweep's tables of these names."""
    pairs = summary.dropna(subset="verdict")
    return _sentences(pairs, controls, f" in {counted(pairs['job'].nunique(), 'job')}")


def _sentences(pairs: pd.DataFrame, controls: pd.DataFrame | None, where: str = "") -> list[str]:
    """The whole answer. `where` is as for `_by_rank`, and `controls` as for `_controls`."""
    by_rank, by_parent = _tallies(pairs)
    last = _controls(controls) if by_rank.holds.any() or by_parent.holds.any() else _all_ranks(pairs)
    return [each for each in (_by_rank(pairs, where), _by_parent(pairs), last) if each]


def _tallies(pairs: pd.DataFrame) -> tuple[_Tally, _Tally]:
    """The verdicts in overall shape, with states matched by rank, and state by state, matched by parent."""
    return _Tally.of(shape_verdicts(pairs)), _Tally.of(parent_verdicts(pairs))


def _named(pairs: pd.DataFrame) -> str:
    """These pairs in brackets after a space, or "" if there are none. In a sweep, each has its jobs counted.

    A probed network's pair is named by its deeper `submodule`, as in the figures.
    """
    if pairs.empty:
        return ""
    names = pd.Series([f"{row.shallow:.0f}→{row.deep:.0f}" for row in pairs.itertuples()], pairs.index)
    if "submodule" in pairs:
        names = ("into " + pairs["submodule"].dropna().astype(str)).combine_first(names)
    if "job" in pairs:
        by_depth = names.iloc[pairs["deep"].argsort(kind="stable")]
        jobs = by_depth.value_counts(sort=False).sort_values(ascending=False, kind="stable")
        names = pd.Series([f"{name} in {counted(n, 'job')}" for name, n in jobs.items()])
    return f" ({joined(names, _NAMED_PAIRS)})"


def _in_a_word(pairs: pd.DataFrame) -> str:
    """The answer's first words, from "Yes" to "No", weighing the verdicts by rank and by parent."""
    by_rank, by_parent = _tallies(pairs)
    if by_rank.holds.all() and by_parent.holds.all():
        exact = (pairs[["verdict", "verdict_by_parent"]] == "holds").all(axis=None)
        return "Yes" if exact else "Roughly, yes"
    holding, failing = by_rank.holds | by_parent.holds, by_rank.fails | by_parent.fails
    if not holding.any() and failing.all():
        return "No"
    if holding.any():
        if holding.sum() >= (by_rank.fails & ~holding).sum():
            return "In part"
        return "Mostly not" if (failing & ~holding).mean() > 0.5 else "Mostly not, where it can be tested"
    return "Not where it can be tested" if by_rank.judged or by_parent.judged else "These data cannot tell"


def _by_rank(pairs: pd.DataFrame, where: str = "") -> str:
    """The answer in a word, and how many pairs got each verdict by rank. `where` follows "of layers"."""
    tally, _ = _tallies(pairs)
    total = len(pairs)
    on_head = (shape_verdicts(pairs) == FAILS_ON_ITS_HEAD).sum()
    head_note = f" ({on_head:,} of them on the head alone)" if tally.fails.sum() > 1 else " (on its head)"
    outcomes = [
        ("holds at least approximately", tally.holds.sum(), _named(pairs[tally.holds])),
        ("fails", tally.fails.sum(), head_note if on_head else ""),
        ("cannot be judged", total - tally.judged, "" if tally.judged else _cause(pairs)),
    ]
    (first_words, first_count, first_note), *others = (each for each in outcomes if each[1])
    if total == 1:
        which = "the one pair"
    elif others:
        which = f"{first_count:,} of the {total:,} pairs"
    else:
        which = f"{'each' if tally.judged else 'any'} of the {total:,} pairs"
    parts = [f"{first_words} for {which} of layers{where}{first_note}"]
    parts += [f"{words} for {count:,}{note}" for words, count, note in others]
    return f"{_in_a_word(pairs)}. In overall shape, the theory {joined(parts)}."


def _cause(unjudged: pd.DataFrame) -> str:
    """A clause that says why pairs cannot be judged, or "" unless over half of them share the reason."""
    causes = unjudged["status"].value_counts()
    if causes.empty or causes.index[0] not in _CAUSES or 2 * causes.iloc[0] <= len(unjudged):
        return ""
    because = "mostly because" if len(causes) > 1 else "because"
    return f", {because} {_CAUSES[str(causes.index[0])]}"


def _by_parent(pairs: pd.DataFrame) -> str:
    """A sentence on the verdicts state by state."""
    if "verdict_by_parent" not in pairs:  # format 1
        return "The stricter test, state by state, was not made: analysis=mu_fit adds it."
    tally = _Tally.of(parent_verdicts(pairs))
    start = "Under the stricter test, state by state,"
    holding, judged = int(tally.holds.sum()), tally.judged
    if not judged:
        return f"{start} no pair can be judged."
    outcome = "holds at least approximately" if holding else "fails"
    how_many = holding if 0 < holding < judged else "each"
    which = "the one pair" if judged == 1 else f"{how_many} of the {judged:,} pairs"
    return f"{start} it {outcome} for {which} that can be judged{_named(pairs[tally.holds])}."


def _controls(controls: pd.DataFrame | None) -> str:
    """A sentence on whether the escort also holds in the controls, where it should not.

    A row is one fit of a run, or several jobs' fits. `mu_jobs` counts those that could be made, and `holding`
    those that hold.
    """
    if controls is None or not {"control", "holding", "mu_jobs"} <= set(controls):
        return f"{_UNLEARNED}: no control has been run."
    controls = controls[~controls["control"].isin(_NOT_CONTROLS)]
    if holding := list(controls.loc[controls["holding"] > 0, "control"].str.replace("_", " ").unique()):
        return (
            f"The shape also fits where it should not, in a control ({', '.join(holding)}), "
            "so a good fit alone shows little."
        )
    if fitted := int(controls["mu_jobs"].sum()):
        return (
            f"The shape fits in none of the controls, where it should not ({counted(fitted, 'pair')} fitted)."
        )
    return f"{_UNLEARNED}: no control could be fitted."


def _all_ranks(pairs: pd.DataFrame) -> str:
    """A sentence on the share explained when even the rarest states are fitted, or "" if no mu is above 1.

    That fit is biased, so it describes these rows and gives no verdict.
    """
    if "explained_all_ranks" not in pairs:
        return ""
    shares = pairs.loc[pairs["mu_all_ranks"] > 1, "explained_all_ranks"].dropna()
    if shares.empty:
        return ""
    span = " to ".join(dict.fromkeys(percent(share, 0) for share in (shares.min(), shares.max())))
    return (
        f"Fitted over all ranks, which is no test, the theory accounts for {span} of the change where a "
        "layer compresses the one below."
    )
