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
_REASON_SCORES = ["decision", "group", "rows", "coverage", "conditions", "right", "weak", "hold"]
_RULE_SCORES = ["decision", "group", "rows", "recall", "precision"]
_SUPPORTING = (
    "This run was analysed before there were factors. These rules give a reason for a real decision where no "
    "predicting rule does, and may be right on few of the rows that meet them."
)
_QUESTION = "What reasons do these decisions get, and how well do they hold?"
_BACKGROUND = (
    "A row's reason is its factors: the few cells that pushed it towards the decision that it really got. "
    "The rules are a short summary of all decisions. Both were tested on held-out rows, which the fit had "
    "not seen. They approximate the model, and are no claim of legal compliance. "
)
_ASKED = "The model itself was asked about made-up rows, and a column that it never read is never cited."

Audit = tuple[pd.DataFrame, pd.DataFrame | None]  # the scores of some rows, and each group's factors


def conclude(results: Sequence[Result]) -> Report:
    """The answer, the sections and the headlines of a run with `analysis=adequacy`."""
    result = next(each for each in reversed(results) if each.target == ADEQUACY)
    if (sizes := sizes_of(result)) is None:
        question = "How far can the layers compress, and still tell the label?"
        return Report(answer=Answer(question, result.findings, figures=list(result.captions), priority=-1))
    chosen, best = sizes[sizes["is_chosen"]].iloc[0], sizes.loc[sizes["fidelity"].idxmax()]
    scores = rows_of(result, "rules_by_decision", chosen["layer"])
    explains_a_table = bool(result.records["rules"]["reasons"])
    answer = Answer(
        answers.QUESTION,
        [*answers.of_run(result, chosen), f"These are the rules of layer {chosen['layer']}."],
        answers.BACKGROUND,
        ["factors"],
        [main_rules(result, chosen["layer"], "#rules")],
        further=answers.of_decisions(scores),
        next="ratexp explain {folder} NEW_ROWS.csv" if explains_a_table else "",
        layer=int(chosen["layer"]),
        priority=1 if explains_a_table else -1,  # whoever brings a table came for its reasons
    )
    parts = []
    if "factors" in result.tables:  # all sizes share them
        blocks = [_factor_block(result.tables["factors"], "factors.csv"), _reason_scores(scores)]
        parts.append(Section("factors", blocks=blocks))

    worst = scores.reindex(columns=["recall", "right"]).min()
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


def write_explainer_page(path: Path, reasons: Reasons, audit: Callable[[], Audit] | None) -> None:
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
            audited, by_group = audit()
            sections.append(_audit_section("audit", "The audit of the rows given", audited))
            if by_group is not None:
                sections.append(_groups_section(audited, by_group))
    for notice in notices:
        warnings.warn(notice.message, stacklevel=3)
    sections += [Section("factors", blocks=[_factor_block(use)]), _explainers_rules(reasons)]

    sentences = answers.of_decisions(scores) or ["No rows were held out, so the reasons are untested."]
    answer = Answer(
        _QUESTION, sentences, _BACKGROUND + (_ASKED if "hold" in scores else answers.NOT_ASKED), ["factors"]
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
    decisions = list(dict.fromkeys(decision for table in listed for decision in table["decision"].dropna()))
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
    supporting = rules[~rules["predicts"] & ("factors" not in result.tables)]  # or they are factors' codes
    for decision in decisions:
        if decision not in {*predicting["decision"], *supporting["decision"]}:
            blocks.append(
                Block(text=f'This set has no rule for "{decision}".', when=when | {"decision": decision})
            )
    if len(scores):
        blocks.append(_rule_scores(scores, file="rules_by_decision.csv", when=when))
    if len(scores) and "factors" not in result.tables:  # its reasons are this size's rules
        blocks.append(_reason_scores(scores, when=when))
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


def _reason_scores(scores: pd.DataFrame, **fields: Any) -> Block:
    heading = "How well the reasons explain each decision"
    return Block("rules_by_decision", scores.filter(_REASON_SCORES), heading, percent=_SHARES, **fields)


def _rule_scores(scores: pd.DataFrame, **fields: Any) -> Block:
    shown, heading = scores.filter(_RULE_SCORES), "How well the rules predict each decision"
    return Block("rules_by_decision", shown, heading, percent=_SHARES, total=len(scores), **fields)


def _factor_block(use: pd.DataFrame, file: str = "") -> Block:
    """Every factor, given the table `factors`."""
    if not len(use):
        return Block(text="No factor clearly counts towards any decision.")
    shown = use.drop(columns=["column", "direction"])
    return Block("factors", shown, percent=["cited", "first", "clause"], file=file, total=len(use))


def _audit_section(name: str, heading: str, scores: pd.DataFrame) -> Section:
    """The scores, less their rows that count nothing."""
    scores = scores[scores["rows"] > 0]
    return Section(name, heading, blocks=[_reason_scores(scores), _rule_scores(scores)])


def _groups_section(scores: pd.DataFrame, use: pd.DataFrame) -> Section:
    """A table for each decision, with a row for each factor and a column for each group that has it.

    `scores` is an audit by group, and `use` the table `factors` for each of its groups.
    """
    blocks = []
    for decision, own in use.groupby("decision", sort=False):
        groups = scores[(scores["decision"] == decision) & (scores["rows"] > 0)]
        table = pd.DataFrame(index=pd.Index(own["words"].unique(), name="factor"))
        for group, rows in zip(groups["group"], groups["rows"], strict=True):
            is_own = own["group"].isna() if pd.isna(group) else own["group"] == group
            heading = f"{'missing' if pd.isna(group) else group} ({counted(rows, 'row')})"
            table[heading] = own[is_own].groupby("words")["cited"].sum().reindex(table.index, fill_value=0.0)
        table = table.loc[table.max(axis=1).sort_values(ascending=False, kind="stable").index]
        blocks.append(Block(table=table.reset_index(), heading=str(decision), percent=list(table.columns)))
    about = "Of each group's rows with a decision, the share whose reason has the factor."
    return Section("groups", "Which factors each group is given", about, blocks=blocks)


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
