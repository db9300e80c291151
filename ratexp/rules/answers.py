"""How well short reasons give the real decisions, said from a run's stored tables."""

from __future__ import annotations

import pandas as pd

from ratexp.contracts import Result
from ratexp.rules.scoring import describe_reasons
from ratexp.tables.text import listing
from ratexp.toolkit import counted, percent

ADEQUACY = "ratexp.analyses.adequacy.adequacy"
QUESTION = "Can rules give reasons for these decisions, and how briefly?"
NOT_ASKED = (
    "The model itself was not asked, so a column is cited only where the decisions cannot be explained as "
    "well without it. Where another column would do as well, the factor names that one too, as its twin."
)
BACKGROUND = (
    "Rules of several sizes were made from part of the data, and tested on held-out rows that they had not "
    "seen. They summarise which rows get which decision. One row's reason is its factors: the few cells that "
    f"pushed it towards the decision that it really got. {NOT_ASKED}"
)
_FEW_ROWS = 10
_MOST_DECISIONS = 4


def sizes_of(result: Result) -> pd.DataFrame | None:
    """A row for each layer's rules in a result of `analysis=adequacy`, from brief to long, if it has rules.

    It has the scores of `LayerRules`, the number of `rules`, and whether the layer is the chosen one, with
    which the table `rules` begins.
    """
    if "rules" not in result.records:
        return None
    sizes = pd.DataFrame(result.records["rules"]["layers"])
    sizes["rules"] = sizes["layer"].map(result.tables["adequacy"].set_index("layer")["rules"]).astype(int)
    sizes["is_chosen"] = sizes["layer"] == result.tables["rules"]["layer"].iloc[0]
    return sizes.sort_values(["bits", "layer"], ascending=[True, False], ignore_index=True)


def rows_of(result: Result, table: str, layer: int) -> pd.DataFrame:
    """One layer's rows of the table `rules` or `rules_by_decision`. Format 1 has none of the latter."""
    rows = result.tables.get(table, pd.DataFrame(columns=["layer", "decision", "rows"]))
    rows = rows[rows["layer"] == layer]
    return rows.assign(decision=rows["decision"].map(str, na_action="ignore"))  # a factor may have none


def of_run(result: Result, chosen: pd.Series) -> list[str]:
    """How well the chosen rules do, against what, and which decision they serve worst.

    `chosen` is their row of `sizes_of`, whose `shortfall` says why they miss the target.
    """
    aim, guessing = result.records["rules"]["target"], result.metrics["guess_fidelity"]
    rules, scores = (rows_of(result, name, chosen.layer) for name in ("rules", "rules_by_decision"))
    target = f"the target of {100 * aim:g}%"
    rows = int(rules.loc[rules["predicts"], "tested"].sum())
    score = (
        f"{counted(chosen.rules, 'rule')} {'gives' if chosen.rules == 1 else 'give'} the real decision for "
        f"{percent(chosen.fidelity)} ± {percent(chosen.standard_error)} of {counted(rows, 'held-out row')}, "
        f"with {chosen.conditions:.1f} conditions in a rule on average"
    )
    guess = f"always giving the commonest decision would score {percent(guessing)}"
    if chosen.shortfall:
        lack = f"That is under {target}" if chosen.fidelity < aim else f"But that set {chosen.shortfall}"
        sentences = [f"Not well enough: at best in this run, {score}.", f"{lack}, and {guess}."]
    elif scores.empty and chosen.fidelity - guessing < 2 * chosen.standard_error:
        sentences = [f"Not clearly: {score}.", f"That reaches {target}, but {guess}."]
    else:
        is_close = chosen.fidelity - aim < 2 * chosen.standard_error
        word = "Just about" if is_close else "On average, yes" if scores.empty else "Yes"
        luck = ", though by a margin that may be chance" if is_close else ""
        sentences = [
            f"{word}: {score}.",
            f"They are the briefest that reach {target}{luck}, and {guess}.",
        ]
    return [*sentences, _worst_served(scores)]


def of_decisions(scores: pd.DataFrame) -> list[str]:
    """A sentence on each tested decision's reasons or, among many, on those that are least often right."""
    if scores.empty:
        return []
    tested = scores[scores["rows"] > 0]
    shown = tested.sort_values("right", na_position="first", kind="stable").head(_MOST_DECISIONS).sort_index()
    sentences = [
        f"Of {counted(row['rows'], 'held-out row')} with {listing([str(row['decision'])])}, "
        f"{describe_reasons(row)}."
        for row in shown.to_dict("records")
    ]
    if len(shown) < len(tested):
        sentences.append(f"No other of the {len(tested):,} decisions has reasons that are right less often.")
    return sentences


def _worst_served(scores: pd.DataFrame) -> str:
    """A sentence on the decision that the rules miss most often, or that no held-out row tests."""
    if scores.empty:
        return "A rare decision may fare much worse: analysis=adequacy scores each on its own."
    if len(untested := scores[scores["rows"] == 0]):
        return f"No held-out row has the decision {listing(untested['decision'], 3)}, so that is untested."
    worst, rarest = scores.loc[scores["recall"].idxmin()], scores.loc[scores["rows"].idxmin()]
    if worst["recall"] == 1:
        return f"No decision is ever missed, and the rarest has {counted(rarest['rows'], 'held-out row')}."
    doubt = ""
    if rarest["rows"] < _FEW_ROWS and rarest.name != worst.name:
        doubt = f", and {listing([rarest['decision']])} has only {rarest['rows']:.0f} to judge by"
    return (
        f"The hardest decision is {listing([worst['decision']])}: the rules predict it for "
        f"{percent(worst['recall'], 0)} of its {counted(worst['rows'], 'row')}{doubt}."
    )
