"""How far can one compress and still decide well?"""

from __future__ import annotations

from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from ratexp.analyses.answers import agreement, held_out_information, majorities
from ratexp.analyses.rule_writer import RuleWriter, Subject
from ratexp.contracts import Decodes, Layer, Report, Run
from ratexp.plots.adequacy import adequacy_plot
from ratexp.rules.conditions import Vocabulary
from ratexp.rules.rulebook import Rulebook
from ratexp.theory.counts import resolution
from ratexp.theory.information import mutual_information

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


def adequacy(
    run: Run,
    target: Annotated[float, Field(gt=0, le=1)] = 0.8,
    rules_for: Subject = "decisions",
    max_conditions: Annotated[int, Field(ge=1, le=12)] = 8,
) -> Report:
    """Each layer's bits against what it keeps of the label, and on named bits its readable rules."""
    labels, test_labels = run.dataset.train_labels, run.dataset.test_labels
    table = pd.DataFrame([_measure(run, layer) for layer in run.layers], columns=COLUMNS)
    if labels is None or test_labels is None:
        return Report(
            tables={"adequacy": table}, findings=["This data has no labels, so it has no fidelity."]
        )

    guess, _ = agreement(np.array(np.bincount(labels).argmax()), test_labels)
    adequate = table[table["fidelity"] >= target].sort_values(["bits", "layer"], ascending=[True, False])
    findings = [_layer_finding(table, adequate, target, guess)]
    metrics = {"guess_fidelity": guess} | (
        {} if adequate.empty else {"adequate_layer": adequate["layer"].iloc[0]}
    )
    tables, records = {"adequacy": table}, {}
    if (vocabulary := Vocabulary.of(run.dataset)) is not None:
        writer = RuleWriter(run, vocabulary, labels, test_labels, max_conditions)
        book = Rulebook(
            [writer.write(layer, rules_for) for layer in run.layers], target, run.dataset.encoding
        )
        table[["rules", "rule_bits", "rule_fidelity", "rule_fidelity_se", "conditions"]] = pd.DataFrame(
            (len(one.rules), one.bits, one.fidelity, one.standard_error, one.conditions)
            for one in book.layers
        )
        tables["rules"], records["rules"] = book.table(), book.to_json()
        findings += _rule_findings(book, writer, rules_for)
    plot = adequacy_plot(table, target, guess, label_bits=resolution(np.bincount(labels)))
    return Report(metrics, tables, {"adequacy_by_bits": plot}, findings, records)


def _measure(run: Run, layer: Layer) -> dict[str, float]:
    row = {
        "layer": layer.number,
        "bits": resolution(layer.counts),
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


def _layer_finding(table: pd.DataFrame, adequate: pd.DataFrame, target: float, guess: float) -> str:
    best = table.loc[table["fidelity"].idxmax()] if adequate.empty else adequate.iloc[0]
    score = f"{best['fidelity']:.1%} ± {best['fidelity_se']:.1%} at {best['bits']:.2f} bits"
    goal = f"the target of {100 * target:g}% held-out fidelity"
    if adequate.empty:
        finding = f"No layer reaches {goal}. The best is layer {best['layer']:.0f}, with {score}."
    else:
        finding = f"Layer {best['layer']:.0f} is the most compressed that reaches {goal}: {score}."
    if abs(best["fidelity"] - target) < 2 * best["fidelity_se"]:
        finding += " That is within two standard errors of the target."
    return f"{finding} Always giving the commonest label scores {guess:.1%}."


def _rule_findings(book: Rulebook, writer: RuleWriter, rules_for: Subject) -> list[str]:
    chosen = book.chosen
    if chosen.fidelity >= book.target:
        findings = [
            f"The briefest readable rules that reach the target are layer {chosen.layer}'s: {chosen}."
        ]
    else:
        findings = [
            f"No layer's readable rules reach the target. The best are layer {chosen.layer}'s: {chosen}."
        ]
    if rules_for == "labels":
        return [
            *findings,
            "These rules were searched on the labels. The model only set their budget of bits.",
        ]
    direct = writer.score(writer.run.layers[chosen.layer - 1], writer.search(writer.labels, chosen.bits))
    return [*findings, f"With no model, a rule search on the labels within the same bits finds {direct}."]
