"""Would the fits of mu look as good if nothing had been learned?"""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, get_args

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

from ratexp.analyses.control_layers import random_merge, shuffled_columns, shuffled_network
from ratexp.analyses.mu_fit import pair_table
from ratexp.contracts import Dataset, Layer, Report, Run, StacksRBMs, encode_layers
from ratexp.errors import RatexpWarning
from ratexp.plots.controls import plot_controls
from ratexp.theory.counts import resolution
from ratexp.theory.fit import point_fit
from ratexp.theory.information import mutual_information
from ratexp.theory.ranks import MIN_COUNT

Kind = Literal["shuffled_weights", "shuffled_columns", "random_merge"]
KINDS: tuple[Kind, ...] = get_args(Kind)
COLUMNS = [
    *("control", "shallow", "deep", "status", "mu", "mu_low", "mu_high", "p_value", "explained", "residual"),
    *(
        "above_curve",
        "shallow_mass",
        "deep_mass",
        "excess_mass",
        "bits_saved",
        "deep_states",
        "deep_resolution",
    ),
    *("label_information", "label_information_plug_in", "verdict", "reason"),
]
_PRIOR_WEIGHTS = np.geomspace(0.01, 1e6, 17)


def controls(
    run: Run,
    kinds: Annotated[Sequence[Kind], Field(min_length=1)] = KINDS,
    min_count: PositiveInt = MIN_COUNT,
) -> Report:
    """One row for each control and pair of layers, with the trained model as the control `trained`."""
    if not run.pairs:
        return Report(findings=["The model has one layer, so there is no fit of mu to set controls beside."])
    pairs, findings = {"trained": run.pairs}, []
    for kind in dict.fromkeys(kinds):
        if kind == "shuffled_weights" and run.model_with(StacksRBMs) is None:
            findings.append("Only a deep belief network has weights to shuffle, so that control is left out.")
        else:
            # A stream for each kind, so that its rows do not depend on which others were asked for.
            pairs[kind] = _control_pairs(kind, run, np.random.default_rng([run.seed, KINDS.index(kind)]))
    rows = [{"control": name, **_row(*pair, run, min_count)} for name in pairs for pair in pairs[name]]
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"above_curve": float})
    holding = _holds(table).groupby(table["control"], sort=False).sum()
    return Report(
        metrics={f"pairs_holding_{name}": int(count) for name, count in holding.items()},
        tables={"controls": table},
        figures={"controls_compared": plot_controls(table)},
        findings=[_fit_finding(table), *_comparison_findings(table, run.dataset), *findings],
    )


def shrunk_label_information(layer: Layer, train_labels: np.ndarray, test_labels: np.ndarray) -> float:
    """Bits that knowing the state saves in coding the held-out labels, which errs low as a measure of I.

    The plug-in value errs high: any layer that gives each row a state of its own seems to hold the whole
    label. Here p(label | state) is shrunk towards p(label) by the weight that leave-one-out prefers.
    """
    labels = int(max(train_labels.max(), test_labels.max())) + 1
    prior = (np.bincount(train_labels, minlength=labels) + 0.5) / (len(train_labels) + labels / 2)
    states, answers = np.r_[layer.train, layer.test].astype(np.int64), np.r_[train_labels, test_labels]
    is_train = np.arange(len(states)) < len(train_labels)
    cells = np.unique(states * labels + answers, return_inverse=True)[1]
    # For each row: the other training rows in its state, and those of them that have its label too.
    peers, alike = (np.bincount(keys, is_train)[keys] - is_train for keys in (states, cells))
    evidence = alike / prior[answers]

    def saved(weight: float, rows: np.ndarray) -> float:
        return float(np.log2((evidence[rows] + weight) / (peers[rows] + weight)).mean())

    return max(0.0, saved(max(_PRIOR_WEIGHTS, key=lambda weight: saved(weight, is_train)), ~is_train))


def _control_pairs(kind: Kind, run: Run, rng: np.random.Generator) -> list[tuple[Layer, Layer]]:
    if kind == "random_merge":
        return [(shallow, random_merge(shallow, deep, rng)) for shallow, deep in run.pairs]
    if kind == "shuffled_weights":
        return list(
            pairwise(encode_layers(shuffled_network(run, run.model_with(StacksRBMs), rng), run.dataset))
        )
    dataset = shuffled_columns(run.dataset, rng)
    with warnings.catch_warnings():
        # This model is expected to collapse, and a warning of that would seem to concern the real one.
        warnings.simplefilter("ignore", RatexpWarning)
        return list(pairwise(encode_layers(run.train_again(dataset), dataset)))


def _row(shallow: Layer, deep: Layer, run: Run, min_count: int) -> dict[str, Any]:
    row = pair_table([shallow, deep], run.seed, min_count).iloc[0].to_dict()
    row["above_curve"] = point_fit(shallow.counts, deep.counts, min_count=min_count).above_curve
    row["deep_states"], row["deep_resolution"] = len(deep.counts), resolution(deep.counts)
    train_labels, test_labels = run.dataset.train_labels, run.dataset.test_labels
    if train_labels is not None and test_labels is not None:
        row["label_information"] = shrunk_label_information(deep, train_labels, test_labels)
        row["label_information_plug_in"] = mutual_information(deep.train, train_labels)
    return row


def _holds(table: pd.DataFrame) -> pd.Series:
    return table["verdict"].str.startswith("holds")


def _fit_finding(table: pd.DataFrame) -> str:
    parts = []
    for name, rows in table.groupby("control", sort=False):
        if fitted := (rows["status"] == "ok").sum():
            outcome = f"{_holds(rows).sum()} of {fitted}"
        else:
            outcome = "none fitted" + (", as it has one state" if (rows["deep_states"] == 1).all() else "")
        parts.append(f"{str(name).replace('_', ' ')}, {outcome}")
    return f"Fitted pairs in which the escort holds, at least approximately: {'; '.join(parts)}."


def _comparison_findings(table: pd.DataFrame, dataset: Dataset) -> list[str]:
    trained = table[(table["control"] == "trained") & (table["status"] == "ok")]
    others = table[table["control"] != "trained"]
    if trained.empty or others.empty:
        return []
    findings = []
    if _holds(others).any():
        findings.append("The escort holds for a control too, so here a good fit is no evidence of learning.")
    elif not math.isnan(best := others["explained"].max()):
        findings.append(
            f"The escort holds for no control, though it accounts for up to {best:.0%} of their change, "
            f"against {_span(trained['explained'], '.0%')} in the trained model."
        )
    if dataset.train_labels is not None:
        # Elsewhere most held-out rows reach unseen states, and the measure would be unfairly low.
        fitted = table[table["status"] == "ok"].groupby("control", sort=False)
        kept = "; ".join(
            f"{str(name).replace('_', ' ')}, {_span(rows['label_information'], '.2f')}"
            for name, rows in fitted
        )
        findings.append(f"Bits about the label that the fitted pairs' deep layers keep: {kept}.")
    return findings


def _span(values: pd.Series, style: str) -> str:
    return " to ".join(dict.fromkeys(format(value, style) for value in (values.min(), values.max())))
