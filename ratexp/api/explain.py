"""Applying a run's rules to new rows."""

from __future__ import annotations

import math
import shlex
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ratexp.contracts import Run
from ratexp.errors import InputError, RatexpWarning
from ratexp.rules.reasons import Reasons, warn_of_unpredicted
from ratexp.rules.rulebook import LayerRules, Rulebook, most_faithful
from ratexp.rules.ruleset import NO_RULE
from ratexp.rules.vocabulary import Vocabulary
from ratexp.store import load_run
from ratexp.tables import Encoding, Source
from ratexp.tables.text import listing

if TYPE_CHECKING:
    from ratexp.rules.explainer import RuleExplainer

_COLUMNS = ("line", "rule", "reason", "decision", "right", "tested", "code", "conditions")


@dataclass(frozen=True)
class Explained:
    """A file's reasons. If it has decisions, `audit` scores them, and the rules alone imply `agreed`."""

    rules: LayerRules
    reasons: pd.DataFrame
    audit: pd.DataFrame | None = None
    agreed: int = 0


def load_explainer(
    run: Run | str | Path, layer: int | None = None, max_entropy: float | None = None
) -> RuleExplainer:
    """Open a run's rules as a RuleExplainer, which explains DataFrames and gives SQL and an MLflow model.

    Parameters
    ----------
    run : Run, str or Path
        A run on a table, or its folder. It needs `analysis=adequacy` or `model=rules`.
    layer : int, optional
        Whose rules to use. By default, the briefest that reach the run's target, or else the most faithful.
    max_entropy : float, optional
        Use the most faithful rules within this many bits.

    Returns
    -------
    RuleExplainer
        Its `right` and `tested` are from the run's held-out rows.

    Examples
    --------
    >>> from ratexp.data.table import table
    >>> from ratexp.models.rules import Rules
    >>> rows = pd.DataFrame({"late": [0, 1, 2, 3] * 150, "decision": ["yes", "yes", "no", "no"] * 150})
    >>> run = ratexp.Run.fit(lambda: Rules(max_bits=[1]), table(rows, "decision"))
    >>> load_explainer(run).explain(pd.DataFrame({"late": [5]}))["reason"].tolist()
    ['if late > 1']
    """
    from ratexp.rules.explainer import RuleExplainer  # scikit-learn is slow to load, and `explain` needs none

    chosen, reasons = _open(run, layer, max_entropy)
    features = [reading.name for reading in reasons.schema.features]
    return RuleExplainer.of(reasons, chosen.scores, features).set_params(max_bits=chosen.bits)


def explain_file(
    run: Path,
    source: Source,
    layer: int | None = None,
    max_entropy: float | None = None,
    by: str | None = None,
) -> Explained:
    """Give each row of a file its reason: for its real decision, if the file has the decisions' column."""
    chosen, reasons = _open(run, layer, max_entropy)
    schema, rules = reasons.schema, reasons.rules
    table = schema.open(source, rules.columns)
    groups = None if by is None else table.texts(table.require(by))
    rows, real = reasons.read(table), schema.read_labels(table, rules.decisions)
    classes = None if real is None or (real == "").all() else pd.Index(rules.decisions).get_indexer(real)
    if classes is None and by is not None:
        raise source.error(
            f"--by needs each row's real decision, in a column {listing([str(schema.label)])}."
        )
    warn_of_unpredicted(rules, f"No rule of layer {chosen.layer}")
    reasons.warn_of_drift(rows)

    given = rules.explain(rows, classes).round({"right": 4}).astype({"conditions": "Int64"})
    given["rule"] = pd.Series(given.index + 1, given.index, "Int64").where(given.index != NO_RULE).array
    if classes is not None:
        given["decision"] = real
    identifiers = schema.read_identifiers(table).rename(columns={name: f"input {name}" for name in _COLUMNS})
    listed = pd.concat([identifiers, given[list(_COLUMNS[1:])].set_axis(table.cells.index)], axis="columns")
    listed = listed.reset_index(names="line")
    if classes is None:
        return Explained(chosen, listed)
    agreed = int(np.sum(rules.classes[rules.give(rows)] == classes))
    return Explained(chosen, listed, reasons.audit(rows, classes, groups), agreed)


def choose_layer(book: Rulebook, layer: int | None, max_entropy: float | None) -> LayerRules:
    if layer is not None:
        if not 1 <= layer <= len(book.layers):
            raise InputError(
                f"This run's layers are numbered 1 to {len(book.layers)}, so there is no {layer}."
            )
        return book.layers[layer - 1]
    if max_entropy is None:
        return book.chosen
    within = [rules for rules in book.layers if rules.bits <= max_entropy + 1e-9]
    if not within:
        least = math.ceil(1e4 * (min(rules.bits for rules in book.layers) - 1e-9)) / 1e4  # so that it fits
        raise InputError(f"No layer's rules fit in {max_entropy:g} bits. The briefest take {least:.4f}.")
    return most_faithful(within)


def _open(
    place: Run | str | Path, layer: int | None, max_entropy: float | None
) -> tuple[LayerRules, Reasons]:
    run, name = (place, "This run") if isinstance(place, Run) else (load_run(place), str(place))
    stored = run.records.get("rules") or _own_rules(run)
    if stored is None:
        where = "RUN" if isinstance(place, Run) else place
        raise InputError(
            f"{name} has no rules. If it was trained with data=table and a data.label, add them with: "
            f"ratexp analyze {shlex.quote(f'run={where}')} analysis=adequacy"
        )
    if not Encoding.describes(stored["encoding"]):
        raise InputError(f"{name} was not trained on a table, so it cannot read one. Train with data=table.")
    encoding = Encoding.from_json(stored["encoding"], decimal=run.config.get("data", {}).get("decimal"))
    if "ranges" in stored:
        book = Rulebook.from_json(stored)
    else:
        book = Rulebook.from_paths(stored, Vocabulary(encoding.columns), run.dataset.label_names)
    chosen = choose_layer(book, layer, max_entropy)
    return chosen, Reasons(chosen.rules, encoding.schema, book.ranges, label=encoding.schema.label)


def _own_rules(run: Run) -> dict[str, Any] | None:
    """A model that has rules needs no search, so they can be scored now if no analysis has done so."""
    from ratexp.analyses.adequacy import adequacy
    from ratexp.analyses.rule_writer import HasRules

    with warnings.catch_warnings(action="ignore", category=RatexpWarning):  # they are about another layer
        return adequacy(run).records.get("rules") if run.model_with(HasRules) else None
