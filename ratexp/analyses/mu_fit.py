"""Is each layer an escort of the one below it, and with what mu?"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

from ratexp.contracts import Layer, Report, Run
from ratexp.plots.mu_checks import plot_mu_checks
from ratexp.plots.mu_fit import plot_mu_fit
from ratexp.theory.fit import RESAMPLES, fit_mu_paired, point_fit
from ratexp.theory.ranks import MIN_COUNT, MatchedRanks
from ratexp.theory.rivals import held_out_scores
from ratexp.theory.verdict import verdict

ESTIMATES = [
    *("mu", "mu_low", "mu_high", "p_value", "residual", "explained", "mu_entropy", "mu_slope"),
    *("mu_uncorrected", "divergence", "excess_mass", "explained_with_tail"),
]
FACTS = ["resolved", "shallow_mass", "deep_mass", "bits_saved"]
PAIR_COLUMNS = ["shallow", "deep", "status", *ESTIMATES, *FACTS, "verdict", "reason"]


def mu_fit(
    run: Run,
    min_count: PositiveInt = MIN_COUNT,
    resamples: Annotated[int, Field(ge=100, le=100_000)] = RESAMPLES,
    sample_shares: Sequence[Annotated[float, Field(gt=0, le=1)]] = (0.125, 0.25, 0.5, 1.0),
    min_counts: Sequence[PositiveInt] = (3, 5, 10, 20, 50),
) -> Report:
    """Fit and judge each pair of adjacent layers, then check the fits on held-out rows and on fewer rows."""
    if not run.pairs:
        return Report(
            tables={"pairs": pair_table(run.layers, run.seed)},
            findings=["The model has one layer, so there is no pair of layers to fit mu between."],
        )
    pairs = pair_table(run.layers, run.seed, min_count, resamples)
    rivals = _rival_table(run, pairs, min_count)
    sensitivity = _sensitivity_table(run, min_count, sample_shares, min_counts)
    fitted = pairs[pairs["status"] == "ok"]

    metrics = {
        "pairs_fitted": len(fitted),
        "pairs_holding": int(pairs["verdict"].str.startswith("holds").sum()),
    }
    figures = {"mu_fit": plot_mu_fit(run.pairs, pairs)}
    if len(fitted):
        metrics["mean_explained"] = fitted["explained"].mean()
        figures["mu_checks"] = plot_mu_checks(sensitivity[sensitivity["deep"].isin(fitted["deep"])], rivals)
    return Report(
        metrics=metrics,
        tables={"pairs": pairs, "mu_rivals": rivals, "mu_sensitivity": sensitivity},
        figures=figures,
        findings=_findings(pairs, rivals, sensitivity),
    )


def pair_table(
    layers: Sequence[Layer], seed: int, min_count: int = MIN_COUNT, resamples: int = RESAMPLES
) -> pd.DataFrame:
    """The fit and the verdict for each pair of adjacent layers."""
    rows = []
    for shallow, deep in pairwise(layers):
        fit = fit_mu_paired(shallow.train, deep.train, seed=seed, min_count=min_count, resamples=resamples)
        row = {"shallow": shallow.number, "deep": deep.number, **asdict(fit)}
        row["mu_low"], row["mu_high"] = fit.interval or (None, None)
        row["verdict"], row["reason"] = verdict(fit)
        rows.append(row)
    return pd.DataFrame(rows, columns=PAIR_COLUMNS).astype(dict.fromkeys(ESTIMATES, float))


def _rival_table(run: Run, pairs: pd.DataFrame, min_count: int) -> pd.DataFrame:
    rows = [
        {"shallow": shallow.number, "deep": deep.number, **asdict(score)}
        for (shallow, deep), status, mu in zip(run.pairs, pairs["status"], pairs["mu"], strict=True)
        if status == "ok"
        for score in held_out_scores(MatchedRanks.of(shallow.counts, deep.counts, min_count), mu, deep.test)
    ]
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
    rows = []
    for shallow, deep in run.pairs:
        for varied, size, threshold in settings:
            counts = [np.bincount(layer.train[order[:size]]) for layer in (shallow, deep)]
            fit = point_fit(*counts, min_count=threshold)
            rows.append(
                (shallow.number, deep.number, varied, size, threshold, fit.status, fit.mu, fit.explained)
            )
    columns = ["shallow", "deep", "varied", "samples", "min_count", "status", "mu", "explained"]
    return pd.DataFrame(rows, columns=columns).astype({"mu": float, "explained": float})


def _findings(pairs: pd.DataFrame, rivals: pd.DataFrame, sensitivity: pd.DataFrame) -> list[str]:
    fitted, unfitted = pairs[pairs["status"] == "ok"], pairs[pairs["status"] != "ok"]
    findings = []
    if len(fitted):
        verdicts = "; ".join(
            f"{word} for {_named(group, with_mu=True)}".replace("cannot tell", "cannot be judged")
            for word, group in fitted.groupby("verdict", sort=False)
        )
        findings.append(
            f"The hypothesis that a layer is an escort of the one below, p = q^mu / Z, {verdicts}."
        )
    if len(unfitted):
        causes = "; ".join(
            f"{_named(group)} ({_CAUSES[str(status)]})"
            for status, group in unfitted.groupby("status", sort=False)
        )
        findings.append(f"No mu can be fitted for {causes}.")
    if len(rivals):
        findings.append(_rival_finding(rivals))
    if len(fitted):
        shift = (sensitivity["mu"] - sensitivity["deep"].map(fitted.set_index("deep")["mu"])).abs().max()
        moved = f"Fewer rows or another threshold move mu by up to {shift:.2f}. " if pd.notna(shift) else ""
        findings.append(moved + "A good fit alone is no evidence of learning: see analysis=controls.")
    return findings


_CAUSES = {
    "undersampled": "undersampled: most rows lie in rare states, so it takes more rows or narrower layers",
    "too_few_states": "too few states, which would fit anything",
    "too_flat": "too flat: the common states are about equally likely",
}


def _rival_finding(rivals: pd.DataFrame) -> str:
    simple = rivals[~rivals["account"].isin(["escort", "own counts"])]
    wins = (simple["excess"] > 2 * simple["error"]).groupby(simple["deep"]).all()
    finding = (
        f"On held-out rows the escort clearly beats no change, a cut-off and a geometric decay "
        f"in {wins.sum()} of {len(wins)} fitted pairs"
    )
    better = simple[simple["excess"] < -2 * simple["error"]]
    for account, group in better.groupby("account", sort=False):
        finding += f"; the {account} account is clearly better for {_named(group)}"
    return finding + "."


def _named(pairs: pd.DataFrame, with_mu: bool = False) -> str:
    def name(pair: Any) -> str:
        return f"{pair.shallow}→{pair.deep}" + (f" (mu = {pair.mu:.2f})" if with_mu else "")

    return "layers " + ", ".join(map(name, pairs.itertuples()))
