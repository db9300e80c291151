"""Rules on a page: a run's answer and sections, and the reviewer's page of a RuleExplainer."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ratexp.contracts import Answer, Block, Choice, Report, Result, Section
from ratexp.errors import InputError, RatexpWarning
from ratexp.rules import answers
from ratexp.rules.answers import ADEQUACY, rows_of, sizes_of
from ratexp.toolkit import counted, joined, percent

if TYPE_CHECKING:
    from ratexp.rules.reasons import Reasons

_OPENING_RULES = 10
_RULES_FOR_A_DECISION = 200  # in a size that is not the chosen one
_RULE_COLUMNS = ["decision", "reason", "rule", "right", "tested", "share"]
_SHARES = ["coverage", "right", "weak", "hold", "recall", "precision"]
_SCORE_COLUMNS = ["decision", "group", "rows", "coverage", "conditions", *_SHARES[1:]]
_SUPPORTING = (
    "This run was analysed before there were factors. These rules give a reason for a real decision where no "
    "predicting rule does, and may be right on few of the rows that meet them."
)
_QUESTION = "What reasons do these decisions get, and how well do they hold?"
_BACKGROUND = (
    "The reason for a row's real decision is its factors, and the predicting rules summarise all decisions. "
    "Both were tested on held-out rows. They approximate the model, and are no claim of legal compliance. "
)
_ASKED = "The model itself was asked about made-up rows, and a column that it never read is never cited."
_NOT_ASKED = "They were inferred from the decisions alone, which cannot tell a column from its close twin."


def conclude(results: Sequence[Result]) -> Report:
    """The answer, the sections and the headlines of a run with `analysis=adequacy`."""
    result = next(each for each in reversed(results) if each.target == ADEQUACY)
    if (sizes := sizes_of(result)) is None:
        question = "How far can the layers compress, and still tell the label?"
        return Report(answer=Answer(question, result.findings, figures=list(result.captions), priority=-1))
    chosen, best = sizes[sizes["is_chosen"]].iloc[0], sizes.loc[sizes["fidelity"].idxmax()]
    explains_a_table = bool(result.records["rules"]["reasons"])
    answer = Answer(
        answers.QUESTION,
        answers.of_run(result, chosen),
        answers.BACKGROUND,
        ["factors"],
        [main_rules(result, chosen["layer"], "#rules")],
        further=[f"These are the rules of layer {chosen['layer']}."],
        next="ratexp explain {folder} NEW_ROWS.csv" if explains_a_table else "",
        layer=int(chosen["layer"]),
        priority=1 if explains_a_table else -1,  # whoever brings a table came for its reasons
    )
    parts = [_factors_section(result.tables["factors"], "factors.csv")] if "factors" in result.tables else []

    worst = rows_of(result, "rules_by_decision", chosen["layer"]).reindex(columns=["recall", "right"]).min()
    headlines = {
        "chosen_rule_fidelity": chosen["fidelity"],
        "guess_fidelity": result.metrics["guess_fidelity"],
    }
    headlines |= worst.astype(float).add_prefix("worst_").to_dict()
    headlines |= {"best_rule_fidelity": best["fidelity"], "chosen_rule_bits": chosen["bits"]}
    return Report(
        headlines | {"best_rule_bits": best["bits"]}, answer=answer, parts=[*parts, _browser(result, sizes)]
    )


def main_rules(result: Result, layer: int, href: str | None, heading: str = "") -> Block:
    """One layer's most used rules, with at least one for each decision while there is room."""
    rules = _in_use(rows_of(result, "rules", layer)).sort_values("share", ascending=False, kind="stable")
    is_repeat = rules["decision"].duplicated().to_numpy()
    rules = rules.iloc[is_repeat.argsort(kind="stable")]  # each decision's most used rule moves to the front
    shown = rules.head(_OPENING_RULES).sort_values("rule")
    caption = f"The {counted(len(rules), 'rule')} of layer {layer}. A row gets the first rule that it meets."
    if len(shown) < len(rules):
        caption = (
            f"{len(shown)} of the {len(rules):,} rules of layer {layer}, which serve "
            f"{percent(shown['share'].sum(), 0)} of the training rows. "
            "A row gets the first of all the rules that it meets."
        )
    link = ("All rules, by size and by decision", href) if href else ()
    return _rule_block(shown, heading=heading, caption=caption, link=link)


def write_explainer_page(path: Path, reasons: Reasons, audit: Callable[[], pd.DataFrame] | None) -> None:
    """Write the reviewer's page. `audit` makes an audit of further rows, whose warnings the page repeats."""
    from ratexp.rules.figures import factor_plot
    from ratexp.toolkit import paper_style, write_page

    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path} is no name for a page. Give one that ends in .html.")
    use, scores = reasons.use_table(), pd.DataFrame(reasons.scores)
    scores = scores.astype(dict.fromkeys(scores.columns[2:], float))
    sections = [_audit_section("held-out", "Each decision, on held-out rows", scores)] if len(scores) else []
    with warnings.catch_warnings(record=True, action="always", category=RatexpWarning) as notices:
        if audit is not None:
            sections.append(_audit_section("audit", "The audit of the rows given", audit()))
    for notice in notices:
        warnings.warn(notice.message, stacklevel=3)
    sections += [_factors_section(use), _explainers_rules(reasons)]

    sentences = answers.of_decisions(scores) or ["No rows were held out, so the reasons are untested."]
    answer = Answer(
        _QUESTION, sentences, _BACKGROUND + (_ASKED if "hold" in scores else _NOT_ASKED), ["factors"]
    )
    with paper_style():
        figures = {"factors": factor_plot(use)} if len(use) else {}
    facts = {"Cited": joined(use["column"].unique(), 30) or "no column"}
    write_page(path, answer, sections, figures, facts, [str(notice.message) for notice in notices])


def _browser(result: Result, sizes: pd.DataFrame) -> Section:
    """The section in which a reader browses all of a run's rules, with a table that compares the sizes."""
    compared = sizes.rename(columns={"bits": "rule_bits", "fidelity": "rule_fidelity"})
    compared = compared.assign(
        rule_fidelity_se=sizes["standard_error"], target=sizes["shortfall"].replace("", "reached")
    )
    columns = ["layer", "rule_bits", "rules", "conditions", "rule_fidelity", "rule_fidelity_se", "target"]
    blocks = [Block("rule_sizes", compared[columns], style="open")]

    listed = [
        rows_of(result, name, layer) for layer in sizes["layer"] for name in ("rules_by_decision", "rules")
    ]
    decisions = list(dict.fromkeys(decision for table in listed for decision in table["decision"]))
    labels = {}
    for _, size in sizes.iterrows():
        labels[str(size["layer"])] = (
            f"{size['bits']:z.1f} bits, layer {size['layer']}" + " (chosen)" * size["is_chosen"]
        )
        blocks += _blocks_of_size(result, size, decisions)
    chosen = str(sizes.loc[sizes["is_chosen"], "layer"].iloc[0])
    choices = [Choice("size", labels, chosen), Choice("decision", {each: each for each in decisions})]
    return Section("rules", blocks=blocks, choices=choices)


def _blocks_of_size(result: Result, size: pd.Series, decisions: Sequence[str]) -> list[Block]:
    """One size's summary, scores and rules, given its row of `sizes_of`."""
    when = {"size": str(size["layer"])}
    rules, scores = (rows_of(result, name, size["layer"]) for name in ("rules", "rules_by_decision"))
    summary = (
        f"{counted(size['rules'], 'rule')} of {size['bits']:z.2f} bits, with {size['conditions']:.1f} "
        f"conditions in a rule on average, right on {percent(size['fidelity'])} ± "
        f"{percent(size['standard_error'])} of held-out rows."
    )
    blocks = [Block(heading=f"Layer {size['layer']}", text=summary, when=when)]
    predicting = _in_use(rules)
    supporting = rules[
        ~rules["predicts"] & ("weak" not in scores)
    ]  # today those rows are the codes of factors
    for decision in decisions:
        if decision not in {*predicting["decision"], *supporting["decision"]}:
            blocks.append(
                Block(text=f'This set has no rule for "{decision}".', when=when | {"decision": decision})
            )
    if len(scores):
        blocks.append(_score_block(scores, heading="Each decision", file="rules_by_decision.csv", when=when))
    for heading, text, own in (
        ("The predicting rules", "", predicting),
        ("Supporting rules", _SUPPORTING, supporting),
    ):
        # Each decision is cut on its own, so that choosing one shows its rules. The chosen size is never cut.
        shown = own if size["is_chosen"] else own.groupby("decision").head(_RULES_FOR_A_DECISION)
        if len(own):
            blocks.append(
                _rule_block(shown, heading=heading, text=text, file="rules.csv", total=len(own), when=when)
            )
    return blocks


def _in_use(rules: pd.DataFrame) -> pd.DataFrame:
    """The rules that predict, less a last one for all other rows that no row needed."""
    return rules[rules["predicts"] & ((rules["length"] > 0) | (rules["share"] > 0))]


def _rule_block(rules: pd.DataFrame, **fields: Any) -> Block:
    """Rules as a table of sentences. An older run's supporting rules have no share of the rows."""
    columns = _RULE_COLUMNS if rules["predicts"].all() else _RULE_COLUMNS[:-1]
    return Block("rules", rules[columns], percent=["right", "share"], style="sentences", **fields)


def _score_block(scores: pd.DataFrame, **fields: Any) -> Block:
    return Block(
        "rules_by_decision", scores.filter(_SCORE_COLUMNS), percent=_SHARES, total=len(scores), **fields
    )


def _factors_section(use: pd.DataFrame, file: str = "") -> Section:
    """The section that lists every factor, given the table `factors`."""
    shown = use.drop(columns=["column", "direction"])
    block = Block("factors", shown, percent=["cited", "first", "clause"], file=file, total=len(use))
    return Section("factors", blocks=[block] if len(use) else [])


def _audit_section(name: str, heading: str, scores: pd.DataFrame) -> Section:
    """A table of scores, less its rows that count nothing."""
    return Section(name, heading, blocks=[_score_block(scores[scores["rows"] > 0])])


def _explainers_rules(reasons: Reasons) -> Section:
    rules = reasons.rules.table()
    rules = rules.assign(rule=rules.index + 1, decision=rules["decision"].astype(str))
    rules = rules[[rule.is_used for rule in reasons.rules.rules]]
    caption = "A row gets the first rule that it meets."
    if tested := rules["tested"].sum():
        agreement = (rules["right"] * rules["tested"]).sum() / tested
        caption += (
            f" They give the real decision for {percent(agreement)} of {counted(tested, 'held-out row')}."
        )
    return Section("rules", "The predicting rules", blocks=[_rule_block(rules, caption=caption)])
