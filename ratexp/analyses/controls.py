"""Would the fits of mu look as good without learning, or against a layer that is not the next one?"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

from ratexp.analyses import control_layers
from ratexp.analyses.figures.controls import plot_controls
from ratexp.analyses.figures.headline import plot_headline
from ratexp.analyses.pairs import READINGS, pair_row, typed_table
from ratexp.analyses.verdicts import holds
from ratexp.contracts import Dataset, Drawing, Layer, Report, Run, StacksRBMs, drawn_by, encode_layers, gives
from ratexp.contracts.layer import IsProbed
from ratexp.errors import MissingModel, RatexpWarning
from ratexp.theory.information import mutual_information
from ratexp.theory.ranks import MIN_COUNT, MatchedRanks
from ratexp.toolkit import layer_table, shared

ControlKind = Literal[
    "shuffled_weights", "shuffled_columns", "random_merge", "unrelated_network", "thinned", "untrained"
]
KINDS: tuple[ControlKind, ...] = get_args(ControlKind)
UNLEARNED = (*KINDS[:3], "untrained")
_SHUFFLES = KINDS[:2]  # these need a model that ratexp trains. For a probe, "untrained" takes their place
COLUMNS = [
    *("control", "shallow", "deep", "status", "mu", "mu_low", "mu_high", "p_value", "explained", "residual"),
    *("above_curve", "shallow_mass", "deep_mass", "excess_mass", "bits_saved"),
    *("deep_states", "deep_resolution", "label_information", "label_information_plug_in"),
    *("verdict", "reason", *READINGS, "source"),
]
_PRIOR_WEIGHTS = np.geomspace(0.01, 1e6, 17)


class _Pair(NamedTuple):
    """Two layers, numbered as the real pair that they stand in for. `source` says where they came from."""

    shallow: Layer
    deep: Layer
    source: str = ""


class _LeftOut(Exception):
    """Why a control cannot be made for this run."""


def _draw(run: Run, **_: Any) -> dict[str, Drawing]:
    """The figures, from the run's table `controls`."""
    if not run.pairs:
        return {}
    table = run.tables["controls"]
    return {
        "headline_controls": partial(
            plot_headline, table[table["control"] == "trained"], table, layer_table(run)
        ),
        "controls_compared": partial(plot_controls, table[table["control"] != "thinned"], layer_table(run)),
    }


@gives(*(f"pairs_holding_{name}" for name in ("trained", *KINDS)))
@drawn_by(_draw)
def controls(
    run: Run,
    kinds: Annotated[Sequence[ControlKind], Field(min_length=1)] = KINDS[:-1],
    min_count: PositiveInt = MIN_COUNT,
) -> Report:
    """Repeat the fits of `mu_fit` on pairs of layers that lack what the trained pairs are meant to show.

    Parameters
    ----------
    run : Run
        A control that this run's model or layers cannot give is left out, and a finding says why.
    kinds : sequence of str
        Any of "shuffled_weights", "shuffled_columns", "random_merge", "unrelated_network" and "thinned",
        which docs/analyses.md describes. "shuffled_columns" and "unrelated_network" each train a model.
        On a probe, "untrained" takes the place of the first two.
    min_count : int
        As in `mu_fit`.

    Returns
    -------
    Report
        The table `controls`, with a row for each control and pair and the run itself as the control
        "trained", and the figures `headline_controls` and `controls_compared`.

    Examples
    --------
    >>> report = controls(ratexp.testing.example_run(), kinds=["random_merge"])
    >>> report.tables["controls"]["control"].unique().tolist()
    ['trained', 'random_merge']
    """
    if not run.pairs:
        return Report(findings=["The model has one layer, so there is no fit of mu to set controls beside."])
    pairs = {"trained": [_Pair(*pair) for pair in run.pairs]}
    left_out = {}
    if _is_probe(run):
        kinds = ["untrained" if kind in _SHUFFLES else kind for kind in kinds]
    for kind in dict.fromkeys(kinds):
        try:
            # A stream for each kind, so that its rows do not depend on which others were asked for.
            rng = np.random.default_rng([run.seed, KINDS.index(kind)])
            pairs[kind] = _MAKERS[kind](run, rng, min_count)
        except _LeftOut as cause:
            left_out[kind] = str(cause)
        except MissingModel as cause:
            left_out[kind] = str(cause) if _is_probe(run) else "this run's model cannot be trained again"
    rows = [{"control": name, **_row(pair, run, min_count)} for name in pairs for pair in pairs[name]]
    table = typed_table(rows, COLUMNS)
    holding = holds(table["verdict"]).groupby(table["control"], sort=False).sum()
    findings = [_fit_finding(table), *_comparison_findings(table, run.dataset), *_reading_findings(table)]
    if left_out:
        causes = "; ".join(f"{_spaced(kind)}, since {cause}" for kind, cause in left_out.items())
        findings.append(f"Left out: {causes}.")
    return Report(
        metrics={f"pairs_holding_{name}": int(count) for name, count in holding.items()},
        tables={"controls": table},
        figures=_draw(run.with_tables({"controls": table})),
        findings=findings,
    )


def shrunk_label_information(layer: Layer, train_labels: np.ndarray, test_labels: np.ndarray) -> float:
    """Bits that knowing the state saves in coding the held-out labels, which errs low as a measure of I.

    The plug-in value errs high: any layer that gives each row a state of its own seems to hold the whole
    label. Here p(label | state) is shrunk towards p(label) by the weight that leave-one-out prefers.
    """
    labels = int(max(train_labels.max(), test_labels.max())) + 1
    prior = (np.bincount(train_labels, minlength=labels) + 0.5) / (len(train_labels) + labels / 2)
    states = np.r_[layer.train, layer.test].astype(np.int64)
    answers = np.r_[train_labels, test_labels]
    is_train = np.arange(len(states)) < len(train_labels)
    cells = np.unique(states * labels + answers, return_inverse=True)[1]
    # For each row: the other training rows in its state, and those of them that have its label too.
    peers = np.bincount(states, is_train)[states] - is_train
    alike = np.bincount(cells, is_train)[cells] - is_train
    evidence = alike / prior[answers]

    def saved(weight: float, rows: np.ndarray) -> float:
        """Mean log2 of p(label | state) / p(label) on the marked rows, with a prior worth `weight` rows."""
        return float(np.log2((evidence[rows] + weight) / (peers[rows] + weight)).mean())

    best_weight = max(_PRIOR_WEIGHTS, key=lambda weight: saved(weight, is_train))
    return max(0.0, saved(best_weight, ~is_train))


def _shuffled_weights(run: Run, rng: np.random.Generator, _: int) -> list[_Pair]:
    """The pairs of the trained network with each layer's weights permuted."""
    if (network := run.model_with(StacksRBMs)) is None:
        raise _LeftOut("only a deep belief network has weights to shuffle")
    layers = encode_layers(control_layers.shuffled_network(run, network, rng), run.dataset)
    return [_Pair(*pair) for pair in pairwise(layers)]


def _shuffled_columns(run: Run, rng: np.random.Generator, _: int) -> list[_Pair]:
    """The pairs of a model that is trained anew on features which have no relation to each other."""
    layers = _trained_again(run, control_layers.shuffled_columns(run.dataset, rng))
    return [_Pair(*pair) for pair in pairwise(layers)]


def _untrained(run: Run, *_: Any) -> list[_Pair]:
    """The pairs of a probed network's architecture, with new random weights."""
    if not _is_probe(run):
        raise _LeftOut("it is for a probed network, and shuffled weights are a trained one's")
    return [_Pair(*pair) for pair in pairwise(_probed_network(run).untrained_layers(run.dataset))]


def _is_probe(run: Run) -> bool:
    return "probed" in run.tables or any(layer.name for layer in run.layers)


def _probed_network(run: Run) -> IsProbed:
    if (network := run.model_with(IsProbed)) is None:
        raise _LeftOut("the folder keeps neither the module nor its inputs: ask ratexp.probe for controls")
    return network


def _random_merge(run: Run, rng: np.random.Generator, _: int) -> list[_Pair]:
    """Each real shallow layer, against a random merging of its states down to the deep one's H[s]."""
    return [_Pair(shallow, control_layers.random_merge(shallow, deep, rng)) for shallow, deep in run.pairs]


def _unrelated_network(run: Run, *_: Any) -> list[_Pair]:
    """Each real shallow layer, against another network's layer that is nearest to the deep one in H[s]."""
    if _is_probe(run):
        origin = "the unrelated network"
        strangers = _probed_network(run).unrelated_layers(run.dataset)
    else:
        seed = (run.seed + 1) % 2**32
        origin = f"seed {seed}"
        strangers = _trained_again(run, run.dataset, seed=seed)
    if all(np.array_equal(own.train, other.train) for own, other in zip(run.layers, strangers, strict=False)):
        raise _LeftOut(f"{origin} gives the same states as this model")
    pairs = []
    for shallow, deep in run.pairs:
        other = control_layers.nearest_in_entropy(strangers, deep)
        source = f"layer {other.name or other.number} of {origin}"
        pairs.append(_Pair(shallow, replace(other, number=deep.number), source))
    return pairs


def _thinned(run: Run, rng: np.random.Generator, min_count: int) -> list[_Pair]:
    """For each undersampled pair, the first fitted pair on so few rows that it is as undersampled."""
    statuses = [MatchedRanks.of(shallow.counts, deep.counts, min_count).status for shallow, deep in run.pairs]
    if "ok" not in statuses or "undersampled" not in statuses:
        raise _LeftOut("it takes one pair that can be fitted and one that is undersampled")
    source = run.pairs[statuses.index("ok")]
    pairs = []
    for (shallow, deep), status in zip(run.pairs, statuses, strict=True):
        thin = control_layers.thinned(*source, shallow, rng) if status == "undersampled" else None
        if thin is None:
            continue
        thin_shallow = replace(thin[0], number=shallow.number)
        thin_deep = replace(thin[1], number=deep.number)
        name = f"layers {source[0].number}→{source[1].number} on {len(thin_shallow.train):,} rows"
        pairs.append(_Pair(thin_shallow, thin_deep, name))
    if not pairs:
        raise _LeftOut("too few rows would be left")
    return pairs


# Each takes the run, random numbers and `min_count`, and gives its pairs or raises _LeftOut.
_MAKERS: dict[ControlKind, Callable[[Run, np.random.Generator, int], list[_Pair]]] = {
    "shuffled_weights": _shuffled_weights,
    "shuffled_columns": _shuffled_columns,
    "random_merge": _random_merge,
    "unrelated_network": _unrelated_network,
    "thinned": _thinned,
    "untrained": _untrained,
}


def _trained_again(run: Run, dataset: Dataset, **options: int) -> tuple[Layer, ...]:
    """The layers of a new model with the run's options, trained on this data set. States are mere numbers."""

    def train() -> dict[str, np.ndarray]:
        with warnings.catch_warnings():
            # This model may well collapse, and a warning of that would seem to concern the real one.
            warnings.simplefilter("ignore", RatexpWarning)
            layers = encode_layers(run.train_again(dataset, **options), dataset)
        return {part: np.stack([getattr(layer, part) for layer in layers]) for part in ("train", "test")}

    model = [run.config.get("model"), run.config.get("trainer"), run.code, run.seed, run.layers]
    states = shared("control network", [model, dataset, options], train)
    return tuple(
        Layer(number, int(train.max()) + 1, train, test, np.arange(max(train.max(), test.max()) + 1))
        for number, (train, test) in enumerate(zip(states["train"], states["test"], strict=True), start=1)
    )


def _row(pair: _Pair, run: Run, min_count: int) -> dict[str, Any]:
    """One pair's row of the table `controls`, by the names of its columns."""
    shallow, deep, source = pair
    row = pair_row(shallow, deep, run.seed, min_count) | {"source": source}
    row["deep_states"], row["deep_resolution"] = len(deep.counts), deep.resolution
    train_labels, test_labels = run.dataset.train_labels, run.dataset.test_labels
    if train_labels is not None and test_labels is not None and len(deep.test):  # a thinned pair has none
        row["label_information"] = shrunk_label_information(deep, train_labels, test_labels)
        row["label_information_plug_in"] = mutual_information(deep.train, train_labels)
    return row


def _spaced(name: object) -> str:
    """A control's name as words."""
    return str(name).replace("_", " ")


def _fit_finding(table: pd.DataFrame) -> str:
    """A sentence that says, for each control, in how many of its fitted pairs the escort holds."""
    parts = []
    for name, rows in table[table["control"] != "thinned"].groupby("control", sort=False):
        if fitted := (rows["status"] == "ok").sum():
            outcome = f"{holds(rows['verdict']).sum()} of {fitted}"
        else:
            outcome = "none can be fitted" + ", as it has one state" * int((rows["deep_states"] == 1).all())
        parts.append(f"{_spaced(name).capitalize()}: {outcome}.")
    return f"These count the fitted pairs in which the escort at least approximately holds. {' '.join(parts)}"


def _comparison_findings(table: pd.DataFrame, dataset: Dataset) -> list[str]:
    """Sentences that set the trained model's fitted pairs beside those that learned nothing."""
    trained = table[(table["control"] == "trained") & (table["status"] == "ok")]
    others = table[table["control"].isin(UNLEARNED)]
    if trained.empty or others.empty:
        return []
    findings = []
    if holds(others["verdict"]).any():
        findings.append(
            "The escort holds without learning too, so here a good fit is no evidence of learning."
        )
    elif not math.isnan(best := others["explained"].max()):
        findings.append(
            f"The escort holds for no control without learning, though it accounts for up to {best:.0%} of "
            f"their change, against {_span(trained['explained'], '.0%')} in the trained model."
        )
    if dataset.train_labels is not None:
        # Elsewhere most held-out rows reach unseen states, and the measure would be unfairly low.
        fitted = table[table["status"] == "ok"].groupby("control", sort=False)
        kept = " ".join(
            f"{_spaced(name).capitalize()}: {_span(rows['label_information'], '.2f')}."
            for name, rows in fitted
        )
        findings.append(
            f"These are the bits that the deeper layer of a fitted pair tells of the label. {kept}"
        )
    return findings


def _reading_findings(table: pd.DataFrame) -> list[str]:
    """Compare the unrelated network and the thinned pair with the trained pairs that they stand in for."""
    trained, strangers, thinned = (
        table[table["control"] == name].set_index("deep")
        for name in ("trained", "unrelated_network", "thinned")
    )
    findings = []
    compared = {"explained": "In overall shape", "explained_by_parent": "State by state"}
    parts = []
    for column, reading in compared.items():
        both = pd.concat([trained[column], strangers[column]], axis=1).dropna()
        if len(both):
            own, other = both.mean().tolist()
            parts.append(
                f"{reading}, escorts explain {own:.0%} of the real change and {other:.0%} of this one."
            )
    if parts:
        gap = (trained["deep_resolution"] - strangers["deep_resolution"]).abs().max()
        findings.append(
            f"Each next layer was replaced by an unrelated network's, within {gap:.1f} bits of its entropy. "
            f"The following are means over the pairs. {' '.join(parts)}"
        )
    thinned = thinned.assign(own=trained["explained_all_ranks"]).dropna(subset=["explained_all_ranks", "own"])
    if len(thinned):
        pair = thinned.reset_index().iloc[-1]
        findings.append(
            f"Layers {pair['shallow']}→{pair['deep']} are undersampled, and with all their states an escort "
            f"explains {pair['own']:.0%}. A pair that can be fitted was cut to as few rows for each state "
            f"({pair['source']}), and there it explains {pair['explained_all_ranks']:.0%}."
        )
    return findings


def _span(values: pd.Series, style: str) -> str:
    """The range as "least to most" in the format `style`, or one value where the two read the same."""
    return " to ".join(dict.fromkeys(format(value, style) for value in (values.min(), values.max())))
