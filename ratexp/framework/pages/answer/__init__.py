"""The question that a run or a sweep asks, and its answer in a few plain sentences.

Everything is worked out from the stored tables, so that a folder of any age gets today's wording.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from ratexp.analyses import answers as escorts
from ratexp.contracts.result import CORE, Result, by_layer, tables_of
from ratexp.framework.pages.answer import trends
from ratexp.framework.pages.glossary import Topic, usable_glossary
from ratexp.framework.pages.text import counted
from ratexp.framework.store import RunFolder, SweepFolder
from ratexp.framework.store.folder import DamagedFile
from ratexp.framework.store.results import read_result
from ratexp.rules import answers as reasons
from ratexp.rules.rule_sets import explains_a_table, rule_sets

SWEEP = "sweep"  # the name of a sweep's one result


@dataclass(frozen=True)
class Answer:
    """Plain text, which may hold users' names.

    `background` says what was tested. The first of `figures` that the folder has shows the answer, unless
    the reasons themselves do.
    """

    question: str
    sentences: Sequence[str]
    background: str = ""
    figures: Sequence[str] = ()
    shows_reasons: bool = False
    further: Sequence[str] = ()  # the sentences of a second paragraph

    @property
    def paragraphs(self) -> list[str]:
        return [" ".join(sentences) for sentences in (self.sentences, self.further) if sentences]

    @property
    def text(self) -> str:
        return " ".join(self.paragraphs)


def answer_of(folder: RunFolder | SweepFolder, results: Sequence[Result] | None = None) -> Answer:
    """Answer for a folder in any state. `results` spares reading them again."""
    results = readable_results(folder) if results is None else results
    return sweep_answer(results) if isinstance(folder, SweepFolder) else run_answer(results)


def readable_results(folder: RunFolder | SweepFolder) -> list[Result]:
    """The folder's results, less any that is damaged or gone."""
    results = []
    for name in [SWEEP] if isinstance(folder, SweepFolder) else folder.manifest.analyses:
        with suppress(DamagedFile):
            results.append(read_result(folder.path, name))
    return results


def run_answer(results: Sequence[Result]) -> Answer:
    """The answer from a run's results.

    It is about the first of these that the run has: rules on a table's columns, verdicts on the escort, any
    other rules, another analysis's findings, or just the layers.
    """
    tables, sets = tables_of(results), rule_sets(results)
    tested = escorts.has_verdicts(tables.get("pairs"))
    if sets and (explains_a_table(results) or not tested):
        return Answer(
            reasons.QUESTION, reasons.of_run(sets), reasons.BACKGROUND, ["factors"], shows_reasons=True
        )
    if tested:
        pairs = by_layer(tables).dropna(subset="verdict") if "layers" in tables else tables["pairs"]
        sentences = escorts.of_run(pairs, tables.get("controls"))
        return Answer(
            escorts.QUESTION, sentences, escorts.BACKGROUND, ["headline_controls", "headline", "mu_fit"]
        )
    if found := [each for each in results if each.findings and each.name not in (CORE, "probe")]:
        return _in_its_own_words(found[0])
    if core := next((each for each in results if each.name == CORE), None):
        sentences = [*core.findings, "No analysis has drawn a conclusion from that."]
        return Answer("How finely does each layer sort the data?", sentences, figures=["distributions"])
    return Answer("What did this run find?", ["Nothing so far: it has no results."])


def sweep_answer(results: Sequence[Result]) -> Answer:
    """The answer from a sweep's one result. Rules and verdicts take precedence as in `run_answer`."""
    tables = tables_of(results)
    if "means" not in tables:
        return Answer("What did this sweep find?", ["Nothing so far: no job's results have been compared."])
    jobs = tables["jobs"]
    keys = list(jobs.columns[1 : list(jobs).index("outcome")])  # the swept keys follow the job's number
    summary = tables["summary"].drop_duplicates([*keys, "layer"])  # a repeated trial is no further evidence
    about = results[0].records.get("jobs", {})
    has_reasons = "rule_fidelity" in tables.get("equal_bits", ())
    tested = escorts.has_verdicts(summary)
    if has_reasons and (about.get("read_tables") or not tested):
        question, sentences = reasons.of_sweep(tables["equal_bits"], about)
        return Answer(question, sentences, reasons.SWEEP_BACKGROUND, ["rule_fidelity"])
    if tested:
        sentences = escorts.of_sweep(summary, tables.get("controls"))
        figures, of_mu = ["headline", "explained", "by_layer"], trends.of_sweep(summary, keys)
        return Answer(escorts.QUESTION, sentences, escorts.BACKGROUND, figures, further=of_mu)
    if "equal_bits" in tables:
        question, sentences = reasons.of_sweep(tables["equal_bits"], about)
        return Answer(question, sentences, figures=["fidelity"])
    layers = summary.groupby("job")["resolution"]
    first, last = _range_of_bits(layers.first()), _range_of_bits(layers.last())
    sentences = [
        f"In the {counted(layers.ngroups, 'job')} with results, it takes {first} bits to name a row's state "
        f"in the first layer, and {last} in the last.",
        "That describes the jobs and judges none, and summary.csv has all their numbers.",
    ]
    return Answer("How finely does each job's model sort the data?", sentences, figures=["by_layer"])


def _range_of_bits(bits: pd.Series) -> str:
    """Return "3.1 to 4.0", or one number where the least and the most read the same."""
    least, most = f"{bits.min():z.1f}", f"{bits.max():z.1f}"
    return least if least == most else f"{least} to {most}"


def _in_its_own_words(result: Result) -> Answer:
    """For any other analysis, a plugin's too: its heading and its first findings."""
    topic = usable_glossary()[0].analyses.get(result.name, Topic())
    question = topic.heading if topic.heading.endswith("?") else f"What did the analysis {result.name} find?"
    return Answer(question, result.findings[:2], topic.about, list(result.captions))
