"""The steps of a run that are the same with a folder and without one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from ratexp.analyses.redrawing import live_figure
from ratexp.config.spec import Analysis, RunSpec
from ratexp.contracts import Dataset, Plot, Report, Run, Training
from ratexp.contracts.layer import warn_of_collapse
from ratexp.contracts.result import CORE, Result
from ratexp.errors import AnalysisFailed, InputError, RatexpError, describe
from ratexp.interrupts import raise_if_interrupted
from ratexp.jobs.job import Job
from ratexp.tables import describe_columns


def load_dataset(spec: RunSpec) -> Dataset:
    dataset = spec.load_data()
    if not isinstance(dataset, Dataset):
        raise InputError(
            f"The data component returned {type(dataset).__name__}. It must return a ratexp.Dataset."
        )
    return dataset


def training_of(job: Job, spec: RunSpec, checkpoints: Path | None = None) -> Training:
    options = spec.trainer
    return Training(
        spec.seed,
        checkpoints,
        accelerator=options.accelerator,
        engine=options.engine,
        threads=options.threads or job.core_share,
        progress=options.progress and job.show_progress,
    )


def fit(
    spec: RunSpec,
    dataset: Dataset,
    training: Training,
    on_point: Callable[[Mapping[str, float]], None] | None = None,
) -> Run:
    """Train and encode. `on_point` is told of each point of the training curves."""
    curves: dict[tuple[int, int], dict[str, float]] = {}

    def log(layer: int, epoch: int, metrics: Mapping[str, float]) -> None:
        raise_if_interrupted()
        point = curves.setdefault((layer, epoch), {"layer": int(layer), "epoch": int(epoch)})
        point.update({name: float(value) for name, value in metrics.items()})
        if on_point:
            on_point(point)

    model = spec.make_model()
    model.fit(dataset, replace(training, log=log))
    raise_if_interrupted()
    run = Run.of(spec.make_model, dataset, model, training)
    if collapsed := [layer.number for layer in run.layers if len(layer.counts) == 1]:
        warn_of_collapse(collapsed[0])
    return replace(run, curves=list(curves.values()))


def add_analyses(
    run: Run,
    analyses: Mapping[str, Analysis],
    keep: Callable[[Result, Mapping[str, Plot]], None] | None = None,
    explain: Callable[[BaseException], str] = describe,
) -> tuple[Run, list[AnalysisFailed]]:
    """Return the run with these analyses' results, and their failures. One that fails stops no other.

    `keep` stores each result as it comes, and `explain` puts an error into words.
    """
    from ratexp.plots.style import paper_style

    if CORE not in (result.name for result in run.results):
        analyses = {CORE: Analysis(_core_report, {}), **analyses}
    run, failures = replace(run, draw=live_figure), []
    for name, analysis in analyses.items():
        raise_if_interrupted()
        try:
            with paper_style():
                report = analysis.run(run)
            if not isinstance(report, Report):
                raise RatexpError(f"It returned {type(report).__name__}, and must return a ratexp.Report.")
            result = Result.of(name, report, analysis.options)
            _refuse_shared_names(result, run)
            if keep:
                keep(result, report.plots)
        except (Exception, SystemExit) as error:
            failures.append(failure_of(name, error, explain))
        else:
            results = {CORE: result} | {each.name: each for each in (*run.results, result)}
            run = run.with_results(list(results.values()))
    return run, failures


def failure_of(name: str, error: BaseException, explain: Callable[[BaseException], str]) -> AnalysisFailed:
    """Return an analysis's failure, or raise it if no other analysis can do without this one."""
    raise_if_interrupted()
    failure = AnalysisFailed(f"The analysis {name} failed: {explain(error)}")
    failure.__cause__ = error
    if name == CORE:
        raise failure
    return failure


def raise_failures(failures: list[AnalysisFailed], run: Run) -> None:
    if failures:
        raise AnalysisFailed("\n".join(map(str, failures)), run) from failures[0].__cause__


def _core_report(run: Run) -> Report:
    from ratexp.analyses.layers import describe_layers

    report, columns = describe_layers(run, run.curves), describe_columns(run.dataset.encoding)
    return report if columns is None else replace(report, tables={**report.tables, "columns": columns})


def _refuse_shared_names(result: Result, run: Run) -> None:
    for other in run.results:
        # mu_fit may replace the bare pairs table that every run has.
        tables = (result.tables.keys() & other.tables.keys()) - (
            {"pairs"} if result.name == "mu_fit" else set()
        )
        if other.name != result.name and (taken := tables or result.captions.keys() & other.captions.keys()):
            raise InputError(
                f"The analyses {result.name} and {other.name} both write {min(taken)!r}. Rename one."
            )
