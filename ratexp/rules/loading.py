"""Opening the rules of a run."""

from __future__ import annotations

import shlex
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ratexp import load_run
from ratexp.contracts import Run
from ratexp.errors import InputError, RatexpWarning
from ratexp.rules.layers import HasRules, LayerRules, choose_layer, from_record

if TYPE_CHECKING:
    from ratexp.rules.explainer import RuleExplainer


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

    chosen = open_rules(run, layer, max_entropy)
    features = [reading.name for reading in chosen.reasons.schema.features]
    return RuleExplainer.of(chosen.reasons, features).set_params(max_bits=chosen.bits)


def open_rules(place: Run | str | Path, layer: int | None, max_entropy: float | None) -> LayerRules:
    """One layer's rules of a run or its folder, chosen as `load_explainer` says."""
    run, name = (place, "This run") if isinstance(place, Run) else (load_run(place), str(place))
    record = run.records.get("rules") or _score_own_rules(run)
    if record is None:
        where = "RUN" if isinstance(place, Run) else place
        raise InputError(
            f"{name} has no rules. If it was trained with data=table and a data.label, add them with: "
            f"ratexp analyze {shlex.quote(f'run={where}')} analysis=adequacy"
        )
    if not record.get("reasons"):
        raise InputError(f"{name} was not trained on a table, so it cannot read one. Train with data=table.")
    return choose_layer(from_record(record), layer, max_entropy)


def _score_own_rules(run: Run) -> dict[str, Any] | None:
    """The record that `analysis=adequacy` would leave, for a model that has rules and so needs no search."""
    from ratexp.analyses.adequacy import adequacy

    with warnings.catch_warnings(action="ignore", category=RatexpWarning):  # they are about another layer
        return adequacy(run).records.get("rules") if run.model_with(HasRules) else None
