"""All that is said of a sweep's jobs, as one result: means, contrasts, and what plugins add to them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from ratexp.contracts import Answer, Block, Plot, Report, Section
from ratexp.contracts.result import CORE, HEADLINE, Presentation, Result
from ratexp.errors import RatexpError
from ratexp.framework.comparing.claims import claims
from ratexp.framework.comparing.contrasts import COLUMNS, holm
from ratexp.framework.comparing.jobs import Jobs
from ratexp.framework.comparing.settings import SEED, is_hash
from ratexp.framework.plugins.components import hook_of
from ratexp.framework.plugins.declarations import Traits, declarer_of, traits_of
from ratexp.framework.plugins.presenting import call_hook, makers_of
from ratexp.framework.store.sweep_folder import SWEEP
from ratexp.framework.text import counted, joined

_LAYER_COLUMNS = ("layer", "width", "states", "resolution", "relevance")
_MOST_FIGURES = 24  # `Sweep.figure` draws any further column on request
_TESTED = 4  # numbers of an analysis that declares none to compare


@dataclass(frozen=True)
class Summary:
    """A sweep's one result, its figures, and the errors of the plugins whose summaries failed."""

    result: Result
    plots: Mapping[str, Plot]
    problems: Sequence[str] = ()


@dataclass(frozen=True)
class _Chosen:
    """The numbers that get `contrasts`, those that the answer has `tested`, and those that are `plotted`."""

    contrasted: list[str]
    tested: list[str]
    plotted: list[str]


def summarize(jobs: Jobs) -> Summary:
    """Compare the jobs that have results. A plugin's summary that fails stops no other."""
    from ratexp.framework.figures.style import paper_style

    tables = {"jobs": job_table(jobs)}
    if not jobs.with_results:
        tables["summary"] = pd.DataFrame(columns=[*jobs.keys, *_LAYER_COLUMNS, "job"])
        return Summary(Result.of(SWEEP, Report(tables=tables, findings=[outcomes(jobs)]), {}), {})

    chosen = _choose_numbers(jobs)
    with paper_style():
        reports, problems = _plugins_reports(jobs, {*tables, "summary", "metrics", "contrasts"})
        means = jobs.means
        for report in reports.values():
            if (added := report.tables.get("means")) is not None:
                new = ["setting", "layer", *added.columns.difference(means.columns, sort=False)]
                means = means.merge(added[new], how="left", on=["setting", "layer"])
        tables |= {"summary": jobs.summary, "means": means}
        if singles := jobs.numbers.singles:
            tables["metrics"] = jobs.average(jobs.summary.drop_duplicates("job"), ["setting"], singles)
        own_figures = {_figure_name(name): column_plot(jobs, name) for name in chosen.plotted[:_MOST_FIGURES]}
        contrasts = _contrasts(jobs, chosen)
        everything = [contrasts, *reports.values()]
        figures = own_figures | {name: plot for report in everything for name, plot in report.plots.items()}

    tables = {name: table for report in everything for name, table in report.tables.items()} | tables
    findings = [outcomes(jobs), *(finding for report in everything for finding in report.findings)]
    records = {name: record for report in reports.values() for name, record in report.records.items()}
    records |= _record_of(jobs, chosen)
    metrics = {name: value for report in reports.values() for name, value in report.metrics.items()}

    brief = _brief_means(jobs, means, chosen)
    answers = [report.answer for report in reports.values() if report.answer]
    first, *others = sorted(answers, key=lambda answer: answer.priority)[::-1] or [
        _plain_answer(jobs, chosen, list(figures))
    ]
    first = replace(first, further=[*first.further, "", *contrasts.findings])
    parts = [*contrasts.parts, _means_section(jobs, brief, tables, list(own_figures))]
    for name, report in reports.items():
        parts += _sections_of(
            name, report, is_answering=report.answer is not None and report.answer not in others
        )
    shown = Presentation([*others, first], parts, _why_apart(jobs), overview=brief)
    result = Result.of(SWEEP, Report(metrics, tables, figures, findings, records), {})
    return Summary(replace(result, shown=shown), figures, problems)


def job_table(jobs: Jobs) -> pd.DataFrame:
    """The table `jobs`: each job's number, keys, outcome, reason and folder."""
    rows = [
        {**job.swept, "job": job.number, "outcome": job.outcome, "reason": job.reason, "folder": job.folder}
        for job in jobs
    ]
    return pd.DataFrame(rows, columns=["job", *jobs.keys, "outcome", "reason", "folder"])


def outcomes(jobs: Jobs) -> str:
    """A sentence that counts the jobs by how they ended."""
    counts = pd.Series([job.outcome for job in jobs], dtype=object).value_counts()
    others = "".join(f", {count} {outcome}" for outcome, count in counts.items() if outcome != "finished")
    return f"{counts.get('finished', 0)} of {len(jobs)} jobs finished{others}."


def default_metric(jobs: Jobs) -> str:
    """The first number by which a plugin compares every run, or else the resolution."""
    core = jobs.with_results[0].results[0]
    compared = [name for target in makers_of(core) for name in traits_of(target).compared or ()]
    return next((name for name in compared if name in jobs.numbers.numeric), "resolution")


def column_plot(jobs: Jobs, column: str) -> Plot:
    """A plain figure of one number's mean against the layer."""
    means = jobs.means.filter(["setting", "layer", "jobs", column, f"{column}_sd", f"{column}_jobs"])
    return jobs.plot(means, [("layer", column)], f"{column} in each layer.")


def _figure_name(column: str) -> str:
    """What a column's plain figure is called. A character that no file name may have becomes its number."""
    return re.sub(
        r"[^\w-]", lambda found: f"-{ord(found[0]):x}-", f"{column}_by_layer", flags=re.ASCII
    ).lstrip("-")


def _components(jobs: Jobs) -> Iterator[tuple[list[str], Traits, bool]]:
    """Yield each component's numbers and traits, and whether the user chose it as an analysis."""
    numbers = jobs.numbers
    for result in {owner.name: owner for owner in numbers.owners.values()}.values():
        own = [name for name in numbers.of_result(result.name) if name not in _LAYER_COLUMNS]
        for target in makers_of(result):
            if result.name != CORE or traits_of(target).compared:
                yield own, traits_of(target), result.name != CORE
    for job in {str(job.config.get("model", {}).get("_target_")): job for job in jobs.with_results}.values():
        logged = [
            name for name in numbers.curves if jobs.summary[name][jobs.summary["job"] == job.number].any()
        ]
        yield logged, traits_of(job.config.get("model")), False


def _choose_numbers(jobs: Jobs) -> _Chosen:
    """Follow the traits `compared` and `plotted`. The answer tests each analysis's first compared number."""
    contrasted, tested, plotted = [], [], []
    for own, traits, is_chosen in _components(jobs):
        names = [name for name in (own if traits.compared is None else traits.compared) if name in jobs.means]
        contrasted += names
        plotted += [name for name in names if traits.plotted and name not in jobs.numbers.singles]
        if is_chosen:
            distinct = [name for name in names if name.removeprefix(HEADLINE) not in set(names) - {name}]
            tested += distinct[: _TESTED if traits.compared is None else 1]
    contrasted = list(dict.fromkeys([*contrasted, "resolution", "relevance"]))
    return _Chosen(contrasted, list(dict.fromkeys(tested)) or ["resolution"], list(dict.fromkeys(plotted)))


def _record_of(jobs: Jobs, chosen: _Chosen) -> dict[str, list[str]]:
    """The names of the numbers that MLflow and the terminal treat in each way."""
    numbers = jobs.numbers
    leading = dict.fromkeys([*numbers.leading(), *chosen.tested])
    choosing = [
        name for name, owner in numbers.owners.items() if any(each.layer for each in owner.shown.answers)
    ]
    return {
        "compared": chosen.contrasted,
        "singles": numbers.singles,
        "leading_singles": [name for name in leading if name in numbers.singles],
        "at_a_chosen_layer": choosing,
    }


def _plugins_reports(jobs: Jobs, taken: set[str]) -> tuple[dict[str, Report], list[str]]:
    """Call each declared summary once. Returns the Reports, by a name for their sections, and the errors.

    `taken` are the names of the framework's own tables.
    """
    results = {(result.name, result.target): result for job in jobs for result in job.results}.values()
    reports: dict[str, Report] = {}
    problems, called = [], set()
    for result in results:
        for target in makers_of(result):
            if (function := traits_of(target).summary) is None or function in called:
                continue
            called.add(function)
            try:
                hook, plugin = hook_of(target, "summary"), declarer_of(target)
                assert hook and plugin
                report = call_hook(hook, jobs, target, "summary")
                names = {*report.tables, *(f"figures/{name}" for name in report.figures)} - {"means"}
                if shared := names & taken:
                    raise RatexpError(f"{function} gives {min(shared)}, which this sweep has. Rename it.")
            except RatexpError as error:
                problems.append(str(error))
                continue
            taken |= names
            reports[plugin.name.rpartition(".")[2] if result.name == CORE else result.name] = report
    return reports, problems


def _contrasts(jobs: Jobs, chosen: _Chosen) -> Report:
    """The table, figure, section and sentences of the contrasts.

    A search has none, since it chose its settings by their results.
    """
    from ratexp.framework.figures.contrasts import contrast_plot

    keys = [key for key in jobs.keys if key != SEED]
    varied = [key for key in keys if jobs.summary[key].nunique() > 1]
    if jobs.is_search or not varied:
        return Report()
    tables = [jobs.contrast(key, chosen.contrasted) for key in varied]
    table = pd.concat([each for each in tables if len(each)] or tables, ignore_index=True)
    table = table.filter(dict.fromkeys(["key", "metric", *keys, *table]))
    compresses_otherwise = (table["metric"] == "resolution") & (table["difference"] != 0)
    is_tested = table["metric"].isin(chosen.tested) | compresses_otherwise
    table["p_corrected"] = holm(table["p_value"].where(is_tested))
    tested = table[is_tested]
    figures = {"contrasts": contrast_plot(tested, keys)} if len(tested) else {}
    shown = tested.filter(["key", "metric", *keys, *COLUMNS, "p_corrected"])
    section = Section(
        "contrasts", figures=list(figures), blocks=[Block("contrasts", shown, file="contrasts.csv")]
    )
    parts = [section] if len(tested) else []
    return Report(tables={"contrasts": table}, figures=figures, findings=claims(tested, keys), parts=parts)


def _brief_means(jobs: Jobs, means: pd.DataFrame, chosen: _Chosen) -> pd.DataFrame:
    """The means that the terminal and the page show: the leading numbers, with the tested ones' spread."""
    names = ["setting", "layer", "jobs"]
    for name in dict.fromkeys(["width", "resolution", *jobs.numbers.leading(), *chosen.tested]):
        if name in means and name not in jobs.numbers.singles:
            names.append(name)
            if name in chosen.tested and f"{name}_jobs" in means:
                is_incomplete = not means[f"{name}_jobs"].equals(means["jobs"])
                names += [f"{name}_sd", f"{name}_jobs"] if is_incomplete else [f"{name}_sd"]
    brief = means.filter(dict.fromkeys(names)).dropna(axis="columns", how="all")
    return brief.drop(columns="setting") if brief["setting"].nunique() == 1 else brief


def _means_section(
    jobs: Jobs, brief: pd.DataFrame, tables: Mapping[str, pd.DataFrame], figures: list[str]
) -> Section:
    """The section with the plain figures, and brief forms of the tables `means`, `metrics` and `summary`."""
    blocks = [Block("means", brief, style="open", file="means.csv")]
    if "metrics" in tables:
        rows = [
            {
                "metric": name,
                "setting": row["setting"],
                "mean": row[name],
                "sd": row[f"{name}_sd"],
                "jobs": row[f"{name}_jobs"],
            }
            for name in tables["metrics"].filter(jobs.numbers.singles)
            for row in tables["metrics"].to_dict("records")
        ]
        blocks.append(Block("metrics", pd.DataFrame(rows), style="folded", file="metrics.csv"))
    columns = dict.fromkeys(
        [*jobs.keys, "job", *jobs.with_results[0].results[0].tables[CORE], *jobs.numbers.leading()]
    )
    each_job = tables["summary"].filter(columns).dropna(axis="columns", how="all")
    blocks.append(Block("summary", each_job, style="folded", file="summary.csv"))
    return Section(SWEEP, figures=figures, blocks=blocks)


def _sections_of(name: str, report: Report, *, is_answering: bool) -> list[Section]:
    """A plugin's own parts, and a section with the rest of its Report."""
    placed = {block.name for part in report.parts for block in part.blocks} | {"means"}
    blocks = [
        Block(key, table, style="open", file=f"{key}.csv")
        for key, table in report.tables.items()
        if key not in placed
    ]
    rest = Section(f"summary-{name}", findings=report.findings, figures=list(report.figures), blocks=blocks)
    if report.answer and not is_answering:
        rest = replace(rest, heading=report.answer.question, about=report.answer.text)
    return [*report.parts, rest]


def _plain_answer(jobs: Jobs, chosen: _Chosen, figures: Sequence[str]) -> Answer:
    """The answer where no plugin gives one: the range of the means of the numbers that the sweep is about."""
    sentences = []
    for name in chosen.tested:
        means = jobs.means[name].dropna()
        span = " to ".join(dict.fromkeys(f"{value:z.3g}" for value in (means.min(), means.max())))
        over = "" if name in jobs.numbers.singles else ", from layer to layer"
        sentences.append(
            f"The mean of {name.removeprefix(HEADLINE)} is {span}{over if means.nunique() > 1 else ''}."
        )
    settings = counted(jobs.means["setting"].nunique(), "setting")
    sentences.append(f"That covers {counted(len(jobs.with_results), 'job')} in {settings}.")
    return Answer("What do the jobs give, on average over their seeds?", sentences, figures=figures)


def _why_apart(jobs: Jobs) -> list[str]:
    """A notice for each difference between the jobs that no command swept."""
    swept = {key for job in jobs for key in job.origin.swept}
    unasked = [key for key in jobs.keys if key not in swept and key != SEED]
    notices = []
    if options := [key for key in unasked if not is_hash(key)]:
        notices.append(
            f"The jobs differ in {joined(options, 6)}, so each value counts as a setting of its own."
        )
    for key in filter(is_hash, unasked):
        what = (
            f"ran different versions of {key.removesuffix('.code')}"
            if key.endswith(".code")
            else "read different data"
        )
        remedy = " Run that analysis again on all of them to join them." * key.startswith("analysis.")
        notices.append(f"The jobs {what}, so they are shown apart, by {key}.{remedy}")
    releases = sorted({job.manifest.versions.get("ratexp", "") for job in jobs if job.manifest} - {""})
    if len(releases) > 1:
        notices.append(
            f"The jobs were made by ratexp {joined(releases)}. `ratexp rerun` repeats all with this one."
        )
    return notices
