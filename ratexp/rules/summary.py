"""A sweep's explainers compared at equal bits, since longer rules have an easier task."""

from __future__ import annotations

import math
from urllib.parse import quote

import numpy as np
import pandas as pd

from ratexp.contracts import Answer, Block, Plot, Report, Section
from ratexp.rules.answers import ADEQUACY, sizes_of
from ratexp.rules.pages import main_rules
from ratexp.toolkit import Jobs, counted, joined, percent

_BACKGROUND = (
    "Each job made rules of several sizes, and tested them on held-out rows. Longer rules have an easier "
    "task, so jobs are compared within the same budget of bits, which measure how varied the rules are."
)
_OTHER_DATA = "The jobs differ in their data or in its split, so a gap need not be a setting's merit."
_LABELS = {
    "bits": "H[s] (bits)",
    "fidelity": "held-out fidelity",
    "rule_bits": "entropy of the rules (bits)",
    "rule_fidelity": "held-out rule fidelity",
    "conditions": "conditions per decision",
}
_CUTTING = ("thresholds", "max_categories")  # these cut one table into other bits, so its hash would not do
_NAMED_SETTINGS = 5
_SETTINGS_WITH_RULES = 6
_MOST_BUDGETS = 10
_ROUNDING = 1e-9  # bits by which a layer may pass a budget


def summarize(all_jobs: Jobs) -> Report:
    """The table `equal_bits`, its answer and its figures, for jobs with `analysis=adequacy` and labels."""
    jobs = all_jobs.only(ADEQUACY)
    if (equal_bits := _equal_bits(jobs)) is None:
        return Report()
    has_rules = "rule_fidelity" in equal_bits
    records = [result.records.get("rules", {}) for job in jobs for result in job.results]
    explains_a_table = any(record.get("reasons") for record in records)
    figures = _figures(jobs, has_rules)
    question, sentences = _answer_in_words(equal_bits, jobs)
    background = _BACKGROUND if has_rules else ""
    answer = Answer(question, sentences, background, list(figures), priority=1 if explains_a_table else -1)

    brief = equal_bits.drop(columns=equal_bits.filter(regex="_(sd|jobs)$").columns)
    parts = [Section("equal_bits", blocks=[Block("equal_bits", brief, file="equal_bits.csv")])]
    parts.append(_rules_section(jobs, _example_budget(equal_bits)))
    return Report(
        {}, {"equal_bits": equal_bits}, figures, _rule_findings(jobs.means), answer=answer, parts=parts
    )


def _figures(jobs: Jobs, has_rules: bool) -> dict[str, Plot]:
    """The held-out fidelity of the rules, if there are any, and of the states."""
    caption = "The held-out fidelity when each state answers with its commonest label."
    of_states = jobs.plot(jobs.means, [("bits", "fidelity"), ("layer", "fidelity")], caption, labels=_LABELS)
    if not has_rules:
        return {"fidelity": of_states}
    caption = (
        "The held-out fidelity of the printed rules, at the bits and conditions that they use. Lines join "
        "each setting's best layers. A tree's rules are its paths, and a network's come from a search, so a "
        "gap may be the search's doing: each job's page has that control. The bars leave out the luck of "
        "the held-out rows, which the standard errors in the text include."
    )
    pairs = [("rule_bits", "rule_fidelity"), ("conditions", "rule_fidelity")]
    of_rules = jobs.plot(jobs.means, pairs, caption, labels=_LABELS, frontier=True)
    return {"rule_fidelity": of_rules, "fidelity": of_states}


def _share_their_data(jobs: Jobs) -> bool:
    """Whether every setting had the same decisions to explain."""
    data_by_setting: dict[str, set[str]] = {}
    for job in jobs:
        for guess in (
            each.metrics["guess_fidelity"] for each in job.results if "guess_fidelity" in each.metrics
        ):
            options = {key: value for key, value in job.config.get("data", {}).items() if key not in _CUTTING}
            data_by_setting.setdefault(job.setting, set()).add(repr([sorted(options.items()), guess]))
    return len({frozenset(each) for each in data_by_setting.values()}) <= 1


def _rules_section(jobs: Jobs, budget: float) -> Section:
    """The best rules of each setting's first job within the `budget` of bits, as the answer compares them."""
    firsts = {}
    for job in jobs:
        for result in (each for each in job.results if each.target == ADEQUACY):
            if job.setting not in firsts and (sizes := sizes_of(result)) is not None:
                firsts[job.setting] = job, result, sizes
    blocks = []
    for job, result, sizes in list(firsts.values())[:_SETTINGS_WITH_RULES]:
        within = sizes[sizes["bits"] <= budget + _ROUNDING]
        best = sizes.loc[within["fidelity"].idxmax() if len(within) else 0]
        href = f"{quote(job.folder)}/report.html#size-{best['layer']}" if job.folder else None
        size = f"{counted(best['rules'], 'rule')} of {best['bits']:z.1f} bits"
        size += f", right on {percent(best['fidelity'])}"
        blocks.append(main_rules(result, best["layer"], href, f"{job.setting}, job {job.number}: {size}"))
    if not blocks:
        return Section("rules")
    rest = [str(job.number) for job, _, _ in list(firsts.values())[_SETTINGS_WITH_RULES:]]
    notes = (
        [f"The other settings' rules are on their jobs' own pages: see job {joined(rest, 12)}."]
        if rest
        else []
    )
    about = (
        "From the first job of each setting: its best rules within that budget, or its briefest if none fit. "
        "The answer and the table above give means over all of a setting's jobs."
    )
    return Section("rules", f"The rules within {budget:g} bits", about, blocks=blocks, notes=notes)


def _equal_bits(jobs: Jobs) -> pd.DataFrame | None:
    """The table `equal_bits`: the settings within each budget, since more bits make the task easier.

    It compares the printed rules where there are any, and else the states. With neither it is None.
    """
    means = jobs.means
    if {"rule_bits", "rule_fidelity"} <= set(means):
        bits, score, further = "rule_bits", "rule_fidelity", ["conditions"]
    elif {"bits", "fidelity"} <= set(means):
        bits, score, further = "bits", "fidelity", []
    else:
        return None
    by, error = ["max_bits", "setting"], f"{score}_se"
    picks = _best_within_budgets(jobs.summary, bits, score)
    table = jobs.average(picks, by, [score, bits, *further])
    extra = picks.reindex(columns=[*by, "interpolated", error])
    extra = extra.groupby(by, sort=False).mean().reset_index(drop=True)
    # Seeds share their held-out rows, so that more of them do not shrink those rows' error.
    between_seeds = table[f"{score}_sd"].fillna(0) / np.sqrt(table["jobs"])
    table.insert(4, error, np.hypot(extra[error].astype(float), between_seeds))
    table = table.assign(interpolated=extra["interpolated"])
    return table.sort_values(["max_bits", score], ascending=[True, False], ignore_index=True)


def _rule_findings(means: pd.DataFrame) -> list[str]:
    """A sentence on each of the best settings' most faithful rules, if the jobs made rules."""
    if not {"rule_bits", "conditions", "rule_fidelity"} <= set(means):
        return []
    scored = means.dropna(subset="rule_fidelity").sort_values("rule_fidelity", ascending=False)
    bests = scored.drop_duplicates("setting")
    findings = [
        f"The most faithful rules of {best.setting} agree with {best.rule_fidelity:.1%} of held-out labels, "
        f"at {best.rule_bits:.2f} bits and {best.conditions:.1f} conditions a decision (layer {best.layer})."
        for best in bests.head(_NAMED_SETTINGS).itertuples()
    ]
    if len(bests) > _NAMED_SETTINGS:
        findings.append(
            f"Those are the best {_NAMED_SETTINGS} of {len(bests)} settings. All are in means.csv."
        )
    return findings


def _best_within_budgets(summary: pd.DataFrame, bits: str, score: str) -> pd.DataFrame:
    """For each budget `max_bits` and each job, the row of its best layer within the budget.

    A budget that changes no job's choice is left out.
    `interpolated` is the score at exactly the budget, between the job's layers.
    """
    layers = summary.dropna(subset=[bits, score]).astype({bits: float, score: float})
    layers = layers.sort_values([bits, score], ascending=[True, False], ignore_index=True)
    frontiers = []  # for each job, the layers that score better than all with fewer bits
    for _, rows in layers.groupby("job", sort=False):
        best_so_far = rows[score].cummax().shift(fill_value=-1)
        frontiers.append(rows[rows[score] > best_so_far])

    picks, chosen_before = [], None
    for budget in _budgets(layers.groupby("setting")[bits].agg(["min", "max"])):
        chosen, interpolated = [], []
        for frontier in frontiers:
            within = frontier.index[frontier[bits] <= budget + _ROUNDING]
            if len(within):
                chosen.append(within[-1])
                interpolated.append(np.interp(budget, frontier[bits], frontier[score]))
        if chosen != chosen_before:
            picks.append(layers.loc[chosen].assign(max_bits=budget, interpolated=interpolated))
        chosen_before = chosen
    return pd.concat(picks, ignore_index=True)


def _budgets(spans: pd.DataFrame) -> np.ndarray:
    """Round numbers of bits, until every setting has come in and only one has longer explanations left.

    `spans` has each setting's `min` and `max` bits. The step is half a bit, doubled until few budgets remain.
    """
    least = spans["min"].min()
    second_longest = spans["max"].nlargest(2).iloc[-1]
    most = max(second_longest, spans["min"].max())
    doublings = math.ceil(math.log2(max(1, (most - least) / (0.5 * _MOST_BUDGETS))))
    step = 0.5 * 2**doublings
    first, last = (max(1, math.ceil((end - _ROUNDING) / step)) for end in (least, most))
    return step * np.arange(first, last + 1)


def _answer_in_words(equal_bits: pd.DataFrame, jobs: Jobs) -> tuple[str, list[str]]:
    """The question and its answer.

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
        leader = _leader(table) if _share_their_data(jobs) else _OTHER_DATA
        sentences = [leader, _example(table, _example_budget(equal_bits))]

    if guesses := sorted(jobs.summary["guess_fidelity"].dropna()):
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


def _example_budget(equal_bits: pd.DataFrame) -> float:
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
