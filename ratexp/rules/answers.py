"""How well short reasons give the real decisions, in one run and across a sweep."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ratexp.rules.rule_sets import RuleSets, SetOfRules
from ratexp.rules.scoring import describe_reasons
from ratexp.tables.text import listing
from ratexp.toolkit import counted, joined, percent

QUESTION = "Can rules give reasons for these decisions, and how briefly?"
BACKGROUND = (
    "Rules of several sizes were made from part of the data, and tested on held-out rows that they had not "
    "seen. They summarise which rows get which decision. The reason for one row's real decision is its "
    "factors. Both were inferred from the decisions alone, which cannot tell a column from its close twin."
)
SWEEP_BACKGROUND = (
    "Each job made rules of several sizes, and tested them on held-out rows. Longer rules have an easier "
    "task, so jobs are compared within the same budget of bits, which measure how varied the reasons are."
)
_OTHER_DATA = "The jobs differ in their data or in its split, so a gap need not be a setting's merit."
_FEW_ROWS = 10
_MOST_DECISIONS = 4


def of_run(sets: RuleSets) -> list[str]:
    """How well the chosen rules do, against what, which decision they serve worst, and each one's reasons.

    A set's `shortfall` says why it misses the target. Its `scores` are empty unless each decision was scored.
    """
    chosen, target = sets.chosen, f"the target of {100 * sets.target:g}%"
    rows = int(chosen.rules.loc[chosen.rules["predicts"], "tested"].sum())
    score = (
        f"{counted(chosen.count, 'rule')} {'gives' if chosen.count == 1 else 'give'} the real decision for "
        f"{percent(chosen.fidelity)} ± {percent(chosen.error)} of {counted(rows, 'held-out row')}, with "
        f"{chosen.conditions:.1f} conditions in a rule on average"
    )
    guess = f"always giving the commonest decision would score {percent(sets.guess)}"
    if chosen.shortfall:
        lack = (
            f"That is under {target}" if chosen.fidelity < sets.target else f"But that set {chosen.shortfall}"
        )
        sentences = [f"Not well enough: at best in this run, {score}.", f"{lack}, and {guess}."]
    elif chosen.scores.empty and chosen.fidelity - sets.guess < 2 * chosen.error:
        sentences = [f"Not clearly: {score}.", f"That reaches {target}, but {guess}."]
    else:
        is_close = chosen.fidelity - sets.target < 2 * chosen.error
        word = "Just about" if is_close else "On average, yes" if chosen.scores.empty else "Yes"
        luck = ", though by a margin that may be chance" if is_close else ""
        sentences = [
            f"{word}: {score}.",
            f"They are the briefest that reach {target}{luck}, and {guess}.",
        ]
    return [*sentences, _worst_served(chosen), *of_decisions(chosen.scores)]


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


def _worst_served(chosen: SetOfRules) -> str:
    """A sentence on the decision that the rules miss most often, or that no held-out row tests."""
    scores = chosen.scores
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


def of_sweep(equal_bits: pd.DataFrame, jobs: Mapping[str, Any]) -> tuple[str, list[str]]:
    """The question and its answer. `jobs` has their `guess_fidelity`, and whether they share their data.

    `equal_bits` has a row for each `setting` and budget, `max_bits`. The helpers get it with the columns
    `score`, its standard `error` and the bits `used`: those of the rules, or without rules of the states.
    """
    has_rules = "rule_fidelity" in equal_bits
    score, bits = ("rule_fidelity", "rule_bits") if has_rules else ("fidelity", "bits")
    things, what = ("rules", "decision") if has_rules else ("states", "label")
    table = equal_bits.rename(columns={score: "score", f"{score}_se": "error", bits: "used"})

    if table["setting"].nunique() == 1:
        question = f"How well do short {things} give the real {what}s?"
        sentences = [f"The {things} give the real {what} for {_briefest_and_best(table)}."]
    else:
        question = f"Which setting's {things} give the real {what} most often, for the same bits?"
        leader = _leader(table) if jobs.get("same_data", True) else _OTHER_DATA
        sentences = [leader, _example(table, example_budget(equal_bits))]

    if guesses := jobs.get("guess_fidelity"):
        span = " to ".join(dict.fromkeys([percent(guesses[0]), percent(guesses[-1])]))
        sentences.append(f"Always giving the commonest {what} would score {span}.")
    return question, sentences


def _briefest_and_best(table: pd.DataFrame) -> str:
    """Words for one setting's score with the fewest bits, and for its best score if that is another."""
    brief, best = table.iloc[0], table.loc[table["score"].idxmax()]
    words = f"{_scored(brief)} of the held-out rows with {brief['used']:.1f} bits"
    if best.name == brief.name:
        return words
    return f"{words}, and at best for {_scored(best)} with {best['used']:.1f}"


def _leader(table: pd.DataFrame) -> str:
    """A sentence on the setting that is clearly ahead at the most budgets, if any is."""
    budgets = [rows.sort_values("score", ascending=False) for _, rows in table.groupby("max_bits")]
    contests = [rows for rows in budgets if len(rows) > 1]
    compared = f"the {counted(len(contests), 'budget')} of bits compared"
    clear = [rows.iloc[0] for rows in contests if _is_clear(rows)]
    if not clear:
        each = "each of " if len(contests) > 1 else ""
        return f"None clearly: at {each}{compared}, a lead may be chance or the other's lack of that size."

    winners = pd.Series({f"{row['max_bits']:g}": row["setting"] for row in clear})  # by budget
    leader = winners.value_counts().index[0]
    won = winners.index[winners == leader]
    others = f", and another is at {len(winners) - len(won)}" if len(won) < len(winners) else ""
    lead = f"ahead at {len(won)} of {compared} ({joined(won)}){others}"
    if table["jobs"].min() == 1:  # the errors then leave out the luck of training
        return f"The setting {leader} is {lead}, but a setting with one job may owe its place to its seed."
    return f"The setting {leader} is clearly {lead}."


def _example(table: pd.DataFrame, budget: float) -> str:
    """A sentence on the two best settings within one budget of bits."""
    ranked = table[table["max_bits"] == budget].sort_values("score", ascending=False)
    best, second = ranked.iloc[0], ranked.iloc[1]
    doubt = "" if _is_clear(ranked) else ", which is no clear lead"
    return (
        f"For example, within {budget:g} bits {best['setting']} is right on {_scored(best)} "
        f"of the held-out rows with {best['used']:.1f} bits, and {second['setting']} on {_scored(second)} "
        f"with {second['used']:.1f}{doubt}."
    )


def example_budget(equal_bits: pd.DataFrame) -> float:
    """The budget of bits whose rules a sweep's page quotes and shows.

    Of those that most settings can meet, it is the one that they use most fully. One setting gets its best.
    """
    score = equal_bits["rule_fidelity" if "rule_fidelity" in equal_bits else "fidelity"]
    if equal_bits["setting"].nunique() == 1:
        return float(equal_bits["max_bits"][score.idxmax()])
    budgets = (equal_bits["interpolated"] - score).groupby(equal_bits["max_bits"]).agg(["size", "max"])
    return float(budgets.loc[budgets["size"] == budgets["size"].max(), "max"].idxmin())


def _scored(row: pd.Series) -> str:
    """A row's score with its standard error, as in "81.2% ± 0.5%"."""
    return percent(row["score"]) + (f" ± {percent(row['error'])}" if pd.notna(row["error"]) else "")


def _is_clear(ranked: pd.DataFrame) -> bool:
    """Whether the best leads by two standard errors, even if the others could spend their whole budget.

    `ranked` is one budget's rows, best first. `interpolated` is a setting's score at exactly that budget.
    """
    best, others = ranked.iloc[0], ranked.iloc[1:]
    return bool((best["score"] - others["interpolated"] > 2 * np.hypot(best["error"], others["error"])).all())
