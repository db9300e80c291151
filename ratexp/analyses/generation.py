"""Did the network learn? What it generates from each layer, and how likely it finds held-out rows."""

from __future__ import annotations

from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from ratexp.analyses import generated_labels
from ratexp.analyses.figures.generation import plot_generation, plot_samples
from ratexp.analyses.generated_labels import MAX_LABELS, Judge
from ratexp.analyses.relevance import nearest_to_zipf, power_law_table
from ratexp.contracts import Dataset, Layer, Plot, Report, Run, Samples, StacksRBMs, drawn_by, gives
from ratexp.contracts.samples import CHUNK_ROWS
from ratexp.toolkit import RBM, Draw, draw_hidden, log_likelihood, pass_up

SHOWN = 12
STUCK = 0.2  # about three standard errors of `chain_memory` for chains that mix
UNSETTLED_BITS = 1.0
Steps = Annotated[int, Field(ge=2, le=1_000_000)]
COLUMNS = [
    *("layer", "sampler"),
    *("label_distance", "label_distance_error", "label_noise_floor", "label_divergence"),
    *("clamped_distance", "confidence", "chain_memory"),
    *("likelihood_method", "log_likelihood", "log_likelihood_error", "log_likelihood_reverse"),
    "log_likelihood_independent",
]
_NUMBERS = [name for name in COLUMNS if name not in ("layer", "sampler", "likelihood_method")]


def _draw(run: Run, **_: Any) -> dict[str, Plot]:
    """The figures, from the run's table `generation` and the states that its record keeps as 0s and 1s."""
    figures = {}
    if "generated_states" in run.records and (network := run.model_with(StacksRBMs)) is not None:
        shown = {}
        for number, states in enumerate(run.records["generated_states"], start=1):
            bits = np.array([list(map(int, state)) for state in states], np.uint8)
            shown[f"layer {number}"] = network.decode(number, bits)
        figures["generated_samples"] = plot_samples(shown, run.dataset.image_shape)
    if (table := run.tables.get("generation")) is not None:
        figures["generation_scores"] = plot_generation(table, _stuck(table))
    return figures


@gives(*_NUMBERS, "classifier_accuracy", "best_generating_layer")
@drawn_by(_draw)
def generation(
    run: Run,
    samples: Annotated[int, Field(ge=10, le=100_000)] = 1000,
    gibbs_steps: Steps = 400,
    ais_chains: Annotated[int, Field(ge=2, le=1000)] = 20,
    ais_steps: Steps = 3000,
) -> Report:
    """Draw states from each layer's RBM, pass them down, and label the result with a separate classifier.

    Parameters
    ----------
    run : Run
        Of a deep belief network. Any other gets a finding that says so.
    samples : int
        Drawn at each layer, each from a Gibbs chain of its own where the states cannot be listed.
    gibbs_steps : int
        For each chain. The first half anneals from independent units.
    ais_chains, ais_steps : int
        The chains each way and the temperatures on the way, where the likelihood cannot be summed exactly.

    Returns
    -------
    Report
        The tables `generation` and `generated_labels`, which docs/analyses.md describes, and the figures
        `generated_samples` and `generation_scores`.

    Examples
    --------
    >>> report = generation(ratexp.testing.example_run(), samples=50, gibbs_steps=10, ais_steps=10)
    >>> report.tables["generation"]["sampler"].iloc[-1]
    'exact'
    """
    network, dataset = run.model_with(StacksRBMs), run.dataset
    if network is None:
        return Report(findings=["Only a deep belief network generates samples, and this model is not one."])
    rng = np.random.default_rng(run.seed)
    judge, no_judge = _judge(dataset, rng)
    floor = generated_labels.noise_floor(judge.real, samples, rng) if judge else None
    shown = []
    rows = []
    frequencies = {"data": judge.real} if judge else {}

    train, test = dataset.train_samples, dataset.test_samples  # as each layer's RBM receives them
    for layer, rbm in zip(run.layers, network.rbms, strict=True):
        draw = draw_hidden(rbm, train, samples, gibbs_steps, rng)
        shown.append(["".join(map(str, state)) for state in draw.states[:SHOWN].astype(int)])
        row: dict[str, Any] = {"layer": layer.number, "sampler": "gibbs" if draw.probes else "exact"}
        if judge:
            frequencies[f"layer {layer.number}"], scores = _judged(network, dataset, layer, draw, judge, rng)
            row |= scores | {"label_noise_floor": floor}
        rows.append(row | _likelihood(rbm, train, test, run.seed, ais_chains, ais_steps))
        encode = partial(network.next_states, rbm)
        train, test = pass_up(encode, train), pass_up(encode, test)

    table = pd.DataFrame(rows, columns=COLUMNS)
    records = {"generated_states": shown}
    figures = _draw(run.with_tables({"generation": table}, records))
    if judge is None:
        return Report({}, {"generation": table}, figures, [_likelihood_finding(table), no_judge], records)
    return Report(
        metrics={"classifier_accuracy": judge.accuracy, "best_generating_layer": _best(table).layer},
        tables={"generation": table, "generated_labels": _frequency_table(frequencies, dataset)},
        figures=figures,
        findings=[*_label_findings(table, judge, run), _likelihood_finding(table)],
        records=records,
    )


def _judge(dataset: Dataset, rng: np.random.Generator) -> tuple[Judge | None, str]:
    """A classifier, or the reason why there is none."""
    start = "The generated samples' label frequencies are not compared with the data's, because"
    if dataset.train_labels is None or not 2 <= len(np.unique(dataset.train_labels)) <= MAX_LABELS:
        return None, f"{start} that needs training rows with 2 to {MAX_LABELS} different labels."
    judge = Judge(dataset, rng)
    if judge.beats_guessing:
        return judge, ""
    return None, (
        f"{start} a classifier gets {judge.accuracy:.0%} of {judge.real.sum():,} held-out rows right, "
        f"which is not clearly better than the commonest label ({judge.majority:.0%})."
    )


def _judged(
    network: StacksRBMs, dataset: Dataset, layer: Layer, draw: Draw, judge: Judge, rng: np.random.Generator
) -> tuple[np.ndarray, dict[str, float]]:
    """How often each label occurs among a layer's drawn states, and its scores for the table `generation`."""

    def label(states: np.ndarray) -> tuple[np.ndarray, ...]:
        """For (rows, units) states, passed down to the input: each row's label and the judge's confidence."""
        answers = []
        for start in range(0, len(states), CHUNK_ROWS):
            rows = network.decode(layer.number, states[start : start + CHUNK_ROWS])
            if dataset.train_samples.is_binary:  # the classifier knows such data as bits, not probabilities
                rows = rng.random(rows.shape) < rows
            answers.append(judge.label(rows))
        return tuple(map(np.concatenate, zip(*answers, strict=True)))

    labels, confidence = label(draw.states)
    clamped, _ = label(layer.patterns(rng.choice(layer.train, len(labels))))
    scores = generated_labels.compare(judge.count(labels), judge.real, rng)
    scores["clamped_distance"] = float(generated_labels.total_variation(judge.count(clamped), judge.real))
    scores["confidence"] = float(confidence.mean())
    if draw.probes:
        scores["chain_memory"] = generated_labels.memory(*(label(states)[0] for states in draw.probes))
    return judge.count(labels), scores


def _likelihood(
    rbm: RBM, train: Samples, test: Samples, seed: int, chains: int, steps: int
) -> dict[str, Any]:
    """The columns on the held-out rows' log-likelihood, in bits a row: the RBM's, and independent bits'.

    `train` and `test` are the rows as this RBM receives them.
    """
    if not (train.is_binary and test.is_binary):
        return {"likelihood_method": "not_binary"}
    result = log_likelihood(rbm, test, seed, chains=chains, steps=steps)
    rates = (train.mean() * len(train) + 0.5) / (len(train) + 1)  # smoothed, so that none is 0 or 1
    seen = test.mean()
    return {
        "likelihood_method": result.method,
        "log_likelihood": result.value,
        "log_likelihood_error": result.error,
        "log_likelihood_reverse": result.reverse,
        "log_likelihood_independent": float(seen @ np.log2(rates) + (1 - seen) @ np.log2(1 - rates)),
    }


def _frequency_table(counts: dict[str, np.ndarray], dataset: Dataset) -> pd.DataFrame:
    """The table `generated_labels`: a row for each label, and a column of shares for each source."""
    shares = {source: each / each.sum() for source, each in counts.items()}
    return pd.DataFrame({"label": dataset.label_names, **shares})


def _best(table: pd.DataFrame) -> Any:
    """The row of the layer whose samples are nearest to the data's label frequencies."""
    return table.loc[table["label_distance"].idxmin()]


def _stuck(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of the layers whose Gibbs chains keep the label that they start with."""
    return table[table["chain_memory"] > STUCK]


def _label_findings(table: pd.DataFrame, judge: Judge, run: Run) -> list[str]:
    """Sentences on which layer generates best, on the classifier, and on chains that do not mix."""
    best = _best(table)
    margin = 2 * np.hypot(table["label_distance_error"], best.label_distance_error)
    close = table["label_distance"] <= np.maximum(best.label_distance + margin, best.label_noise_floor)
    tied = table[close & (table["layer"] != best.layer)]
    finding = (
        f"Samples from layer {best.layer} come nearest to the data's label frequencies, at a distance of "
        f"{best.label_distance:.3f} ± {best.label_distance_error:.3f}; sampling noise alone gives up to "
        f"{best.label_noise_floor:.3f}."
    )
    if len(tied):
        finding += f" It cannot be told from {_named(tied)}."
    if zipf := nearest_to_zipf(power_law_table(run.layers)):
        distance = table["label_distance"][table["layer"] == zipf].item()
        finding += f" The layer nearest to Zipf's law is {zipf}, at {distance:.3f}."
    findings = [
        finding,
        f"The classifier that labels the samples is right on {judge.accuracy:.1%} of held-out rows. Its mean "
        f"confidence is {judge.confidence:.2f} there, and {best.confidence:.2f} "
        f"on layer {best.layer}'s samples.",
    ]
    if len(stuck := _stuck(table)):
        findings.append(
            f"In {_named(stuck)} Gibbs chains keep the label that they start with, so those frequencies need "
            "not be the RBM's at equilibrium. Raise analysis.generation.gibbs_steps."
        )
    return findings


def _likelihood_finding(table: pd.DataFrame) -> str:
    """How many RBMs clearly beat independent bits, with a warning where annealing has not settled."""
    known = table.dropna(subset="log_likelihood")
    if known.empty:
        return "No likelihood is given, because an RBM defines one for binary rows only."
    cautious = np.minimum(
        known["log_likelihood"] - 2 * known["log_likelihood_error"], known["log_likelihood_reverse"]
    )
    better = cautious > known["log_likelihood_independent"]
    first = known.iloc[0]
    value = f"{first.log_likelihood:.1f} bits a row"
    if first.likelihood_method == "ais":
        value = f"about {value} (annealed in reverse: {first.log_likelihood_reverse:.1f})"
    finding = (
        f"{better.sum()} of {len(known)} RBMs clearly beat independent bits on their held-out input. "
        f"Layer {first.layer}'s log-likelihood is {value}, against {first.log_likelihood_independent:.1f}."
    )
    gaps = (known["log_likelihood"] - known["log_likelihood_reverse"]).abs()
    if len(unsettled := known[gaps > UNSETTLED_BITS]):
        finding += (
            f" In {_named(unsettled)} the two directions differ by up to {gaps.max():.1f} bits, so the "
            "standard error understates the doubt. Raise analysis.generation.ais_steps."
        )
    return finding


def _named(rows: pd.DataFrame) -> str:
    """The rows' layers in words, as "layer 2" or "layers 2, 3"."""
    noun = "layers" if len(rows) > 1 else "layer"
    return f"{noun} {', '.join(map(str, rows['layer']))}"
