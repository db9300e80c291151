"""Is each layer an escort of the one below it, and with what mu?"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

from ratexp.analyses.figures.headline import plot_headline
from ratexp.analyses.figures.mu_fit import plot_mu_checks, plot_mu_fit, plot_talk_figures
from ratexp.analyses.pairs import PAIR_NUMBERS, bare_pair_table, pair_key, pair_table
from ratexp.analyses.verdicts import RIVALS, better_rivals, holds
from ratexp.contracts import Drawing, Layer, Report, Run, drawn_by, gives
from ratexp.theory.bootstrap import RESAMPLES
from ratexp.theory.fit import corrected_mu, share_explained
from ratexp.theory.ranks import MIN_COUNT, MatchedRanks
from ratexp.theory.rivals import held_out_scores
from ratexp.toolkit import joined, layer_table, shared


def _draw(run: Run, min_count: int = MIN_COUNT, **_: Any) -> dict[str, Drawing]:
    """The figures, from the run's tables `pairs`, `mu_rivals` and `mu_sensitivity`."""
    if not run.pairs:
        return {}
    pairs, rivals, sensitivity = (run.tables[name] for name in ("pairs", "mu_rivals", "mu_sensitivity"))
    if "mu_all_ranks" not in pairs:  # format 1 did not store the fits over all ranks
        pairs = pairs.combine_first(bare_pair_table(run.layers, min_count))
    figures: dict[str, Drawing] = {
        "headline": partial(plot_headline, pairs, run.tables.get("controls"), layer_table(run)),
        **plot_talk_figures(run.pairs, pairs),
        "mu_fit": partial(plot_mu_fit, run.pairs, pairs),
    }
    fitted = pairs["deep"][pairs["status"] == "ok"]
    if len(fitted):
        figures["mu_checks"] = partial(
            plot_mu_checks, sensitivity[sensitivity["deep"].isin(fitted)], rivals, layer_table(run)
        )
    return figures


@gives(*PAIR_NUMBERS, "pairs_fitted", "pairs_holding", "mean_explained")
@drawn_by(_draw)
def mu_fit(
    run: Run,
    min_count: PositiveInt = MIN_COUNT,
    resamples: Annotated[int, Field(ge=100, le=100_000)] = RESAMPLES,
    sample_shares: Sequence[Annotated[float, Field(gt=0, le=1)]] = (0.125, 0.25, 0.5, 1.0),
    min_counts: Sequence[PositiveInt] = (3, 5, 10, 20, 50),
) -> Report:
    """Fit and judge p = q^mu / Z for each pair of adjacent layers, by rank and by parent.

    Parameters
    ----------
    run : Run
        Only its layers' states are used.
    min_count : int
        A state is resolved when this many samples land on it.
    resamples : int
        Behind each interval and each p-value.
    sample_shares : sequence of float
        Repeat the fit on resolved ranks with these shares of the rows.
    min_counts : sequence of int
        Repeat it at these values of `min_count`.

    Returns
    -------
    Report
        The tables `pairs`, `mu_rivals` and `mu_sensitivity`, which docs/inference.md describes, and the
        figures `headline`, `escort_middle`, `escort_shallow_deep`, `mu_fit` and `mu_checks`.

    Examples
    --------
    >>> pairs = mu_fit(ratexp.testing.example_run()).tables["pairs"]
    >>> pairs["explained_all_ranks"].between(0, 1).all().item()
    True
    """
    pairs = pair_table(run.layers, run.seed, min_count, resamples)
    if not run.pairs:
        return Report(
            tables={"pairs": pairs},
            findings=["The model has one layer, so there is no pair of layers to fit mu between."],
        )
    rivals = _rival_table(run, pairs, min_count)
    sensitivity = _sensitivity_table(run, min_count, sample_shares, min_counts)
    tables = {"pairs": pairs, "mu_rivals": rivals, "mu_sensitivity": sensitivity}
    fitted = pairs[pairs["status"] == "ok"]
    metrics = {
        "pairs_fitted": len(fitted),
        "pairs_holding": int(holds(pairs["verdict"]).sum()),
    }
    if len(fitted):
        metrics["mean_explained"] = fitted["explained"].mean()
    return Report(metrics, tables, _draw(run.with_tables(tables)), _findings(pairs, rivals, sensitivity))


def _rival_table(run: Run, pairs: pd.DataFrame, min_count: int) -> pd.DataFrame:
    """The table `mu_rivals`: for each fitted pair, each account's held-out loss in bits."""
    rows = []
    for (shallow, deep), status, mu in zip(run.pairs, pairs["status"], pairs["mu"], strict=True):
        if status != "ok":
            continue
        ranks = MatchedRanks.of(shallow.counts, deep.counts, min_count)
        for score in held_out_scores(ranks, mu, deep.test):
            rows.append({"shallow": shallow.number, "deep": deep.number, **asdict(score)})
    return pd.DataFrame(rows, columns=["shallow", "deep", "account", "loss", "excess", "error"])


def _sensitivity_table(
    run: Run, min_count: int, sample_shares: Sequence[float], min_counts: Sequence[int]
) -> pd.DataFrame:
    """Fits on nested random subsets of the rows, and on all rows at other thresholds."""
    total = len(run.layers[0].train)
    order = np.random.default_rng(run.seed).permutation(total)
    sizes = sorted({max(1, round(share * total)) for share in sample_shares})
    settings = [("samples", size, min_count) for size in sizes]
    settings += [("min_count", total, threshold) for threshold in sorted(set(min_counts))]

    def refits(shallow: Layer, deep: Layer) -> dict[str, Any]:
        counts = {
            size: [np.bincount(layer.train[order[:size]]) for layer in (shallow, deep)]
            for size in {*sizes, total}
        }
        rows = []
        for varied, size, threshold in settings:
            shallow_counts, deep_counts = counts[size]
            ranks = MatchedRanks.of(shallow_counts, deep_counts, threshold)
            fit = (corrected_mu(ranks), share_explained(ranks)) if ranks.status == "ok" else (None, None)
            rows.append((shallow.number, deep.number, varied, size, threshold, ranks.status, *fit))
        return {"rows": rows}

    rows = []
    for pair in run.pairs:
        key = [pair_key(*pair), run.seed, settings]
        rows += shared("quick fit", key, partial(refits, *pair))["rows"]
    columns = ["shallow", "deep", "varied", "samples", "min_count", "status", "mu", "explained"]
    return pd.DataFrame(rows, columns=columns).astype({"mu": float, "explained": float})


def _findings(pairs: pd.DataFrame, rivals: pd.DataFrame, sensitivity: pd.DataFrame) -> list[str]:
    """The analysis's sentences, from its three tables."""
    fitted, unfitted = pairs[pairs["status"] == "ok"], pairs[pairs["status"] != "ok"]
    findings = []
    if len(fitted):
        findings.append(_verdicts(fitted, "In overall shape, the escort"))
    for status, group in unfitted.groupby("status", sort=False):
        findings.append(f"No mu can be fitted for {_named(group)}, since {_CAUSES[str(status)]}.")
    findings += _reading_findings(pairs)
    if len(rivals):
        findings.append(_rival_finding(rivals))
    if len(fitted):
        main_mu = sensitivity["deep"].map(fitted.set_index("deep")["mu"])
        shift = (sensitivity["mu"] - main_mu).abs().max()
        if pd.notna(shift):
            findings.append(
                f"With fewer rows, or another limit for rare states, mu moves by up to {shift:.2f}."
            )
    return findings


_CAUSES = {
    "undersampled": "most rows lie in states that are too rare to measure (undersampled)",
    "too_few_states": "a layer has too few common states for a fair test of its shape (too_few_states)",
    "too_flat": "the common states are about equally likely (too_flat)",
}


def _rival_finding(rivals: pd.DataFrame) -> str:
    """Where the escort beats all its simple rivals by two standard errors, and where one beats it so."""
    simple = rivals[~rivals["account"].isin(["escort", "own counts"])]
    wins = (simple["excess"] > 2 * simple["error"]).groupby(simple["deep"]).all()
    finding = "The escort was set against three simpler rivals, on held-out rows."
    if wins.any():
        finding += f" It clearly beats them all in {wins.sum()} of the {len(wins)} pairs."
    else:
        finding += " In no pair does it clearly beat all three."
    for account, group in better_rivals(rivals).groupby("account", sort=False):
        finding += f" For {_named(group)}, {RIVALS[str(account)]} fits clearly better."
    return finding


def _reading_findings(pairs: pd.DataFrame) -> list[str]:
    """A finding each for the fits on the head, over all ranks and by parent, where there are any."""
    findings = []
    if len(heads := pairs.dropna(subset="mu_head")):
        findings.append(
            "In an undersampled pair, the common states alone can still refute the escort, though they "
            f"cannot prove it. {_verdicts(heads, 'On them it', '_head')}"
        )
    if len(described := pairs.dropna(subset="explained_all_ranks")):
        findings.append(
            f"With even the rarest states, escorts account for {_shares(described, 'explained_all_ranks')}. "
            "Rare states bias those figures, so they only describe these rows."
        )
    if len(matched := pairs.dropna(subset="explained_by_parent")):
        findings.append(f"State by state, escorts account for {_shares(matched, 'explained_by_parent')}.")
    return findings


def _shares(pairs: pd.DataFrame, column: str) -> str:
    """The range of a column of shares explained, in words, with the pair that has the most."""
    most = f"{pairs[column].max():.0%} of the change"
    if len(pairs) == 1:
        return f"{most} in {_named(pairs)}"
    best = pairs.loc[[pairs[column].idxmax()]]
    return f"{pairs[column].min():.0%} to {most}, and the most in {_named(best)}"


def _verdicts(pairs: pd.DataFrame, subject: str, reading: str = "") -> str:
    """A sentence for each verdict, the first with this `subject`. `reading` ends the columns' names."""
    parts = (
        f"{word} for {_named(group, f'mu{reading}')}.".replace("cannot tell", "cannot be judged")
        for word, group in pairs.groupby(f"verdict{reading}", sort=False)
    )
    return f"{subject} {' It '.join(parts)}"


def _named(pairs: pd.DataFrame, mu_column: str | None = None) -> str:
    """The pairs as "layers 1→2, 2→3", each with its mu from `mu_column` if that is given."""

    def name(pair: pd.Series) -> str:
        return f"{pair['shallow']}→{pair['deep']}" + (f" (mu = {pair[mu_column]:.2f})" if mu_column else "")

    return "layers " + joined([name(pair) for _, pair in pairs.iterrows()])
