"""The table pairs.csv: each pair of adjacent layers under every reading of p = q^mu / Z."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from itertools import pairwise
from typing import Any

import pandas as pd

from ratexp.contracts import Layer, Report, Run, gives
from ratexp.theory.all_ranks import fit_all_ranks
from ratexp.theory.bootstrap import RESAMPLES
from ratexp.theory.fit import MuFit, corrected_mu, fit_head, fit_mu_paired
from ratexp.theory.parents import ParentFit, fit_by_parent, point_fit_by_parent
from ratexp.theory.ranks import MIN_COUNT, MatchedRanks
from ratexp.theory.verdict import Verdict, verdict
from ratexp.toolkit import shared

ESTIMATES = [
    *("mu", "mu_low", "mu_high", "p_value", "residual", "explained", "mu_entropy", "mu_slope"),
    *("mu_uncorrected", "divergence", "excess_mass", "explained_with_tail"),
]
FACTS = ["resolved", "shallow_mass", "deep_mass", "bits_saved"]
DESCRIPTIONS = ["mu_all_ranks", "explained_all_ranks", "mu_by_parent", "explained_by_parent"]
BY_PARENT = ["mu_by_parent_low", "mu_by_parent_high", "verdict_by_parent", "reason_by_parent"]
HEAD = ["mu_head", "mu_head_low", "mu_head_high", "explained_head", "verdict_head", "reason_head"]
READINGS = [*DESCRIPTIONS, *BY_PARENT, *HEAD]
PAIR_COLUMNS = ["shallow", "deep", "status", *ESTIMATES, *FACTS, "verdict", "reason", *READINGS]
PAIR_NUMBERS = [*ESTIMATES, *FACTS, *(name for name in READINGS if name.startswith(("mu", "explained")))]


def pair_table(
    layers: Sequence[Layer], seed: int, min_count: int = MIN_COUNT, resamples: int = RESAMPLES
) -> pd.DataFrame:
    """The fits and the verdicts for each pair of adjacent layers."""
    return typed_table(
        [pair_row(*pair, seed, min_count, resamples) for pair in pairwise(layers)], PAIR_COLUMNS
    )


@gives("mu", *DESCRIPTIONS)
def first_fits(run: Run) -> Report:
    """What every run gets without asking: the table `pairs`, as far as it needs no resampling."""
    return Report(tables={"pairs": bare_pair_table(run.layers)})


def bare_pair_table(layers: Sequence[Layer], min_count: int = MIN_COUNT) -> pd.DataFrame:
    """The columns that need no resampling."""
    rows = [
        shared("quick fit", [pair_key(*pair), min_count], partial(_bare_row, *pair, min_count))
        for pair in pairwise(layers)
    ]
    return typed_table(rows, ["shallow", "deep", "status", "mu", *DESCRIPTIONS])


def _bare_row(shallow: Layer, deep: Layer, min_count: int) -> dict[str, Any]:
    """One pair's row of `bare_pair_table`."""
    ranks = MatchedRanks.of(shallow.counts, deep.counts, min_count)
    mu = corrected_mu(ranks) if ranks.status == "ok" else None
    by_parent = point_fit_by_parent(shallow.train, deep.train, min_count=min_count)
    row = {"status": ranks.status, "mu": mu, **_over_all_ranks(shallow, deep)}
    return row | {"mu_by_parent": by_parent.mu, "explained_by_parent": by_parent.explained}


def pair_key(shallow: Layer, deep: Layer) -> list[Any]:
    """All that a fit reads of two layers, as a key for `shared`."""
    return [
        [layer.number, layer.train, {k: other.train for k, other in layer.neighbours.items()}]
        for layer in (shallow, deep)
    ]


def pair_row(
    shallow: Layer, deep: Layer, seed: int, min_count: int, resamples: int = RESAMPLES
) -> dict[str, Any]:
    """All that is known of one pair, by the names of its columns."""
    options = {"seed": seed, "min_count": min_count, "resamples": resamples}
    return shared(
        "pair fit", [pair_key(shallow, deep), options], partial(_fitted_row, shallow, deep, options)
    )


def _fitted_row(shallow: Layer, deep: Layer, options: dict[str, int]) -> dict[str, Any]:
    """Make the fits of `pair_row`, with its other arguments as their `options`."""

    def reading(fit_states: Callable[..., Any], suffix: str) -> tuple[Any, dict[str, Any]]:
        """One way's fit and its columns. The verdict must stand with the layers' neighbours too."""
        fit = fit_states(shallow.train, deep.train, **options)
        judged = verdict(fit)
        for k in sorted(shallow.neighbours.keys() & deep.neighbours.keys()):
            if judged.word != "cannot tell":
                other = fit_states(shallow.neighbours[k].train, deep.neighbours[k].train, **options)
                judged = _together(judged, verdict(other), k)
        return fit, _judged(fit, judged, suffix)

    fit, columns = reading(fit_mu_paired, "")
    row = asdict(fit) | columns | _over_all_ranks(shallow, deep) | reading(fit_by_parent, "_by_parent")[1]
    if fit.status == "undersampled":
        row |= reading(fit_head, "_head")[1]
    return row


def _together(own: Verdict, other: Verdict, k: int) -> Verdict:
    """What is left of a verdict, given the one with k components. Of two that hold, the weaker counts."""
    if other.word == own.word or (own.word, other.word) == ("holds approximately", "holds"):
        return own
    if (own.word, other.word) == ("holds", "holds approximately"):
        return Verdict(other.word, f"with {k} components it is {other.reason}")
    return Verdict(
        "cannot tell",
        f"the verdict depends on the number of components: it is '{own.word}' as chosen, and "
        f"'{other.word}' with {k}",
    )


def typed_table(rows: Sequence[dict[str, Any]], columns: Sequence[str]) -> pd.DataFrame:
    """A table whose columns of estimates are numbers, and of verdicts text, even where all are missing."""
    numbers = [
        name for name in columns if name in ESTIMATES or name.startswith(("mu_", "explained", "above"))
    ]
    words = [name for name in columns if name in ("verdict_head", "reason_head")]
    return pd.DataFrame(rows, columns=columns).astype(
        dict.fromkeys(numbers, float) | dict.fromkeys(words, object)
    )


def _over_all_ranks(shallow: Layer, deep: Layer) -> dict[str, Any]:
    """A pair's layer numbers and its fit over all ranks, by the names of their columns."""
    fit = fit_all_ranks(shallow.counts, deep.counts)
    numbers = {"shallow": shallow.number, "deep": deep.number}
    return numbers | {"mu_all_ranks": fit.mu, "explained_all_ranks": fit.explained}


def _judged(fit: MuFit | ParentFit, judged: Verdict, reading: str) -> dict[str, Any]:
    """A fit's mu, interval, share explained and verdict, in columns with the suffix `reading`."""
    low, high = fit.interval or (None, None)
    word, reason = judged
    return {
        f"mu{reading}": fit.mu,
        f"mu{reading}_low": low,
        f"mu{reading}_high": high,
        f"explained{reading}": fit.explained,
        f"verdict{reading}": word,
        f"reason{reading}": reason,
    }
