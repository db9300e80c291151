"""The best explanation of one set of outcomes, as a table and in words."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd

from ratexp.tables.outcomes import Outcomes
from ratexp.tables.text import listing
from ratexp.theory.codes import huffman_code, huffman_length
from ratexp.theory.escort import Rationalization, rationalize, tradeoff
from ratexp.theory.information import entropy
from ratexp.toolkit import atomic, write_csv

DROPPED_BELOW = 0.1  # of an outcome's true probability
SHOWN_OUTCOMES = 40


def explain_outcomes(
    outcomes: Outcomes,
    max_entropy: float | None,
    max_distortion: float | None,
    table_file: Path | None = None,
    curve_file: Path | None = None,
) -> str:
    """Find the best explanation within one of the two budgets, write the files asked for, and describe it."""
    best = rationalize(outcomes.q, max_entropy, max_distortion=max_distortion)
    table = outcome_table(outcomes, best)
    if table_file:
        write_csv(table_file, table)
    if curve_file:
        _write_curve(curve_file, outcomes.q, best)
    opening = f"{len(table):,} outcomes, from {outcomes.origin}. q is what happens, p its explanation."
    return f"{opening}\n\n{describe(table, best)}"


def _write_curve(path: Path, q: np.ndarray, best: Rationalization) -> None:
    """Write the trade-off from no bits up to q itself, as a table or a figure by the file's suffix."""
    curve = pd.DataFrame(vars(tradeoff(q, points=400))).query("mu >= 1")
    if path.suffix.lower() == ".csv":
        write_csv(path, curve[["entropy", "distortion", "mu", "price"]])
        return

    from ratexp.analyses.figures.tradeoff import curve_figure
    from ratexp.toolkit import paper_style  # matplotlib is slow to import

    with paper_style(), atomic(path) as partial:
        curve_figure(curve, best).savefig(partial)


def outcome_table(outcomes: Outcomes, best: Rationalization) -> pd.DataFrame:
    """A row for each outcome: q, p, its code word, and whether the explanation all but drops it."""
    return pd.DataFrame(
        {
            "outcome": outcomes.names,
            "q": outcomes.q,
            "p": best.p,
            "code": pd.Series(huffman_code(best.p).words, dtype=object),
            "dropped": best.p < DROPPED_BELOW * outcomes.q,
        }
    )


def describe(table: pd.DataFrame, best: Rationalization) -> str:
    """The commonest outcomes, the price of the explanation, and who may lose by it."""
    q = table["q"].to_numpy()
    bits = entropy(q)
    figures = {
        "entropy": f"{bits:.4f} -> {best.entropy:.4f} bits, {max(0, bits - best.entropy):.4f} saved",
        "mean code length": f"{huffman_length(q):.4f} -> {huffman_length(best.p):.4f} bits",
        "distortion": f"{best.distortion:.4f} bits, D(p||q)",
        "mu": f"{best.mu:.4f}",
        "shadow price": f"{best.price:.4f} bits of distortion for each further bit saved",
        "must change": f"at least {np.abs(best.p - q).sum() / 2:.2%} of the decisions",
    }
    summary = [f"{name:<18}{figure}" for name, figure in figures.items()]
    return "\n".join([*_outcome_lines(table), "", *summary, "", *_remarks(table, best)])


def _outcome_lines(table: pd.DataFrame) -> list[str]:
    """The first rows of `outcome_table` as aligned lines of text, under a line of headings."""
    shown = table.head(SHOWN_OUTCOMES)
    width = min(max(map(len, ["outcome", *shown["outcome"]])), 48)
    lines = [f"{'outcome':<{width}}  {'q':>9}  {'p':>9}  code word"]
    for row in shown.itertuples():
        word = {None: "(never given)", "": "(none needed)"}.get(row.code, row.code)
        lines.append(f"{row.outcome:<{width}}  {_probability(row.q)}  {_probability(row.p)}  {word}")
    if len(table) > len(shown):
        lines.append(f"... and {len(table) - len(shown):,} rarer outcomes; --output writes them all")
    return lines


def _probability(value: float) -> str:
    """In nine characters, with an exponent where six decimals would show too little."""
    return f"{value:9.2e}" if 0 < value < 1e-4 else f"{value:9.6f}"


def _remarks(table: pd.DataFrame, best: Rationalization) -> list[str]:
    """Sentences on ties, and on the outcomes that the explanation all but drops."""
    if best.mu == 1:
        return ["Within this budget the explanation is the decision process itself, so nothing changes."]
    remarks = []
    if np.isinf(best.mu) and np.sum(table["q"] == table["q"].max()) > 1:
        remarks.append("The likeliest outcomes tie. Any preference among them is arbitrary.")
    dropped = table[table["dropped"]]
    if dropped.empty:
        return [*remarks, f"Every outcome keeps at least {DROPPED_BELOW:.0%} of its probability."]
    return [
        *remarks,
        f"All but dropped, with under {DROPPED_BELOW:.0%} of their probability left: "
        f"{listing(dropped['outcome'].tolist(), 10)}.",
        f"They are {100 * dropped['q'].sum():.3g}% of the real decisions, and may be someone's true reason.",
    ]
