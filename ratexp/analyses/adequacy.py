"""How far can one compress and still decide well?"""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from ratexp.contracts import Dataset, Decodes, Layer, Plot, Report, Run, drawn_by, gives
from ratexp.rules.fidelity import agreement, held_out_information, majorities, shortfall
from ratexp.rules.figures import adequacy_plot, factor_plot
from ratexp.rules.fitting import FactorOptions
from ratexp.rules.layers import HasRules, LayerRules, RuleWriter, Subject, choose_layer, to_record
from ratexp.rules.reasons import warn_of_unpredicted
from ratexp.rules.scoring import describe_scores
from ratexp.theory.information import mutual_information, resolution

COLUMNS = (
    "layer",
    "bits",
    "fidelity",
    "rule_fidelity",
    "rule_bits",
    "conditions",
    "rules",
    "label_information",
    "held_out_information",
    "unseen",
    "reconstruction",
    "fidelity_se",
    "rule_fidelity_se",
)
_DECODE_ROWS = 2048


def _draw(run: Run, target: float = 0.8, **options: Any) -> dict[str, Plot]:
    """The figures, from the run's tables `adequacy` and `factors`. Data with no labels have none."""
    labels, test_labels = run.dataset.train_labels, run.dataset.test_labels
    if labels is None or test_labels is None:
        return {}
    guess, label_bits = _guess(labels, test_labels), resolution(np.bincount(labels))
    plots = {"adequacy_by_bits": adequacy_plot(run.tables["adequacy"], target, guess, label_bits)}
    if len(run.tables.get("factors", ())):
        plots["factors"] = factor_plot(run.tables["factors"])
    return plots


@gives(*COLUMNS[1:], "guess_fidelity", "adequate_layer")
@drawn_by(_draw)
def adequacy(
    run: Run,
    target: Annotated[float, Field(gt=0, le=1)] = 0.8,
    rules_for: Subject = "decisions",
    max_conditions: Annotated[int, Field(ge=1, le=12)] = 8,
    wording: Any = None,
    directions: Any = None,
    min_right: Annotated[float, Field(gt=0, le=1)] | None = None,
    groups: Any = None,
) -> Report:
    """Set each layer's bits against what it keeps of the label, and on named bits find its readable rules.

    Parameters
    ----------
    run : Run
    target : float
        The held-out fidelity that counts as adequate. It is reached only by clearly beating the commonest
        label, and by serving the rare labels too.
    rules_for : {"decisions", "states", "labels"}
        What searched rules tell apart: a layer's answers, its states, or the labels with no model.
    max_conditions : int
        The most in one searched rule. A model's own rules are never cut.
    wording, directions, min_right, groups
        For the factors, as in `ratexp.RuleExplainer`.

    Returns
    -------
    Report
        The table `adequacy` and the figure `adequacy_by_bits`. With rules, also the tables `rules`,
        `rules_by_decision` and `factors`, the figure `factors`, and the record `rules`, which
        `ratexp explain` reads.

    Examples
    --------
    >>> from ratexp.models.rules import Rules
    >>> run = ratexp.Run.fit(lambda: Rules(max_bits=[2]), ratexp.testing.example_dataset())
    >>> list(adequacy(run).tables)
    ['adequacy', 'rules', 'rules_by_decision', 'factors']
    """
    labels, test_labels = run.dataset.train_labels, run.dataset.test_labels
    table = pd.DataFrame([_measure(run, layer) for layer in run.layers], columns=COLUMNS)
    if labels is None or test_labels is None:
        return Report(
            tables={"adequacy": table}, findings=["This data has no labels, so it has no fidelity."]
        )

    guess, shortfalls = _guess(labels, test_labels), {}
    for layer in run.layers:
        answers = majorities(layer.train, labels, len(layer.codes))
        held_out = answers[layer.test], test_labels
        shortfalls[layer.number] = shortfall(*held_out, answers, labels, run.dataset.label_names, target)
    adequate = table[table["layer"].map(shortfalls) == ""].sort_values(
        ["bits", "layer"], ascending=[True, False]
    )
    findings = [_layer_finding(table, adequate, shortfalls, target, guess)]
    metrics = {"guess_fidelity": guess}
    if not adequate.empty:
        metrics["adequate_layer"] = adequate["layer"].iloc[0]
    tables, records = {"adequacy": table}, {}
    if _has_named_bits(run.dataset):
        writer = RuleWriter(
            run, max_conditions, target, FactorOptions(wording, directions, groups, min_right, run.seed)
        )
        layers = [writer.score(layer, writer.rules_of(layer, rules_for)) for layer in run.layers]
        table[["rules", "rule_bits", "rule_fidelity", "rule_fidelity_se", "conditions"]] = pd.DataFrame(
            (one.count, one.bits, one.fidelity, one.standard_error, one.conditions) for one in layers
        )
        tables |= writer.tables(layers)
        records["rules"] = to_record(layers, target, of_table=not writer.examples.are_flags)
        chosen = choose_layer(layers)
        findings += _rule_findings(chosen, writer, rules_for)
        warn_of_unpredicted(chosen.reasons.rules, f"No rule of layer {chosen.layer}")
    return Report(metrics, tables, _draw(run.with_tables(tables), target), findings, records)


def _has_named_bits(dataset: Dataset) -> bool:
    """Whether the inputs are bits with names, as a table's are, so that rules can speak of them."""
    are_bits = dataset.train_samples.is_binary and dataset.test_samples.is_binary
    return are_bits and dataset.feature_names is not None


def _guess(labels: np.ndarray, test_labels: np.ndarray) -> float:
    """The held-out fidelity of always giving the commonest label."""
    return float(np.mean(test_labels == np.bincount(labels).argmax()))


def _measure(run: Run, layer: Layer) -> dict[str, float]:
    """A layer's row of the table `adequacy`, less the columns about its rules."""
    row = {
        "layer": layer.number,
        "bits": layer.resolution,
        "unseen": float(np.mean(layer.test >= len(layer.counts))),
        "reconstruction": _reconstruction(run, layer),
    }
    labels, test_labels = run.dataset.train_labels, run.dataset.test_labels
    if labels is not None and test_labels is not None:
        answers = majorities(layer.train, labels, len(layer.codes))
        row["fidelity"], row["fidelity_se"] = agreement(answers[layer.test], test_labels)
        row["label_information"] = mutual_information(layer.train, labels)
        row["held_out_information"] = held_out_information(layer.train, labels, layer.test, test_labels)
    return row


def _reconstruction(run: Run, layer: Layer) -> float:
    """The mean squared error of a held-out input that is rebuilt from its state alone."""
    if (model := run.model_with(Decodes)) is None:
        return np.nan
    samples, error = run.dataset.test_samples, 0.0
    by_state = np.argsort(layer.test)  # so that a chunk holds few states, each decoded once
    for rows in np.split(by_state, range(_DECODE_ROWS, len(by_state), _DECODE_ROWS)):
        states, which = np.unique(layer.test[rows], return_inverse=True)
        rebuilt = model.decode(layer.number, layer.patterns(states))[which]
        error += np.square(rebuilt - samples.take(rows).astype(np.float32)).sum(dtype=np.float64)
    return error / (len(samples) * samples.width)


def _layer_finding(
    table: pd.DataFrame, adequate: pd.DataFrame, shortfalls: dict[int, str], target: float, guess: float
) -> str:
    """Name the first of the `adequate` layers or, if there is none, the most faithful and what it lacks."""
    best = table.loc[table["fidelity"].idxmax()] if adequate.empty else adequate.iloc[0]
    score = f"{best['fidelity']:.1%} ± {best['fidelity_se']:.1%} at {best['bits']:.2f} bits"
    goal = f"the target of {100 * target:g}% held-out fidelity"
    if adequate.empty:
        but = f", but it {shortfalls[int(best['layer'])]}" if best["fidelity"] >= target else ""
        finding = f"No layer reaches {goal}. The best is layer {best['layer']:.0f}, with {score}{but}."
    else:
        finding = f"Layer {best['layer']:.0f} is the most compressed that reaches {goal}: {score}."
    if abs(best["fidelity"] - target) < 2 * best["fidelity_se"]:
        finding += " That is within two standard errors of the target."
    return f"{finding} Always giving the commonest label scores {guess:.1%}."


def _rule_findings(chosen: LayerRules, writer: RuleWriter, rules_for: Subject) -> list[str]:
    """Sentences on the chosen layer's rules, on each decision, and on a search with no model as a control."""
    which = f"layer {chosen.layer}'s: {chosen}"
    if chosen.shortfall:
        but = f", but that set {chosen.shortfall}" if chosen.fidelity >= writer.target else ""
        findings = [f"No layer's readable rules reach the target. The best are {which}{but}."]
    else:
        findings = [f"The briefest readable rules that reach the target are {which}."]
    findings += describe_scores(chosen.reasons.scores)
    if rules_for == "labels":
        findings.append("These rules were searched on the labels. The model only set their budget of bits.")
    elif writer.run.model_with(HasRules) is None:
        found = writer.search(writer.examples.train_classes, chosen.bits)
        direct = writer.score(writer.run.layers[chosen.layer - 1], found)
        findings.append(f"With no model, a rule search on the labels within the same bits finds {direct}.")
    return findings
