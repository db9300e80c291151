"""Running analyses: on a run in memory, on a stored run, or on each job of a stored sweep."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from itertools import takewhile
from typing import Any

from ratexp.contracts import Model, Plot, Report, Run
from ratexp.contracts.result import CORE, Result
from ratexp.errors import AnalysisFailed, InputError, MissingModel, RatexpError, describe
from ratexp.framework.config.identity import result_digest
from ratexp.framework.config.spec import Analysis, TrackingOptions
from ratexp.framework.core import describe_run
from ratexp.framework.files import sha256
from ratexp.framework.hiding import scrubbed
from ratexp.framework.interrupts import raise_if_interrupted
from ratexp.framework.jobs import resume
from ratexp.framework.jobs.background import Backlog
from ratexp.framework.jobs.data import restore_samples
from ratexp.framework.jobs.job import describe_and_log
from ratexp.framework.jobs.mirror import Mirroring
from ratexp.framework.jobs.summary import write_summary
from ratexp.framework.masking import masked_config
from ratexp.framework.notices import collected_warnings
from ratexp.framework.pages.answer import answers_of
from ratexp.framework.pages.run_page import write_run_page
from ratexp.framework.plugins.components import component
from ratexp.framework.plugins.declarations import all_declarations, format_of, traits_of
from ratexp.framework.plugins.discovery import offered_targets
from ratexp.framework.plugins.inputs import Inputs, Watch, forget_read_files
from ratexp.framework.plugins.presenting import presented
from ratexp.framework.redrawing import live_figure
from ratexp.framework.store import RunFolder, SweepFolder
from ratexp.framework.store.code import CHANGED, TRAINED_BY, changed_inputs, code_of
from ratexp.framework.store.folder import FolderInUse
from ratexp.framework.store.provenance import provenance_here
from ratexp.framework.store.results import renderers
from ratexp.framework.store.run_folder import STATES
from ratexp.framework.store.sharing import counting_reuse, sharing_in
from ratexp.framework.tracking.address import MlflowStore
from ratexp.framework.tracking.fetch import find_folder, is_run_id


def locate(run: str, tracking: TrackingOptions) -> RunFolder | SweepFolder:
    """Return `find_folder`'s folder. One that was downloaded gets its data and states made again."""
    folder = find_folder(run, tracking.uri)
    if not is_run_id(run):
        return folder
    if isinstance(folder, SweepFolder):
        if not folder.runs():
            raise InputError(
                "The sweep's folder is gone, and MLflow has only its summary. Give the new path."
            )
    elif folder.is_trained and not (folder.path / STATES).exists():
        restore_samples(folder)
    return folder


def relabel(folder: RunFolder | SweepFolder, tracking: TrackingOptions) -> None:
    """Give a stored run or sweep the name and the tags that were typed, if any. Its jobs get the tags."""
    if tracking.name or tracking.tags:
        for each in [folder, *(folder.runs() if isinstance(folder, SweepFolder) else ())]:
            with each.locked():
                each.label(tracking.name if each is folder else None, tracking.tags)


def analyze_run(
    folder: RunFolder,
    analyses: Mapping[str, Analysis],
    store: MlflowStore | None,
    with_model_of: Run | None = None,
) -> None:
    """Add analyses to a stored run, and bring the summary of its sweep up to date.

    `with_model_of` is the same run in memory, whose model may be one that the folder cannot rebuild.
    """
    analyze_folder(folder, analyses, store, with_model_of)
    if sweep := SweepFolder.around(folder):
        with suppress(FolderInUse), sweep.locked(patience=0):  # a sweep still running will summarise itself
            refresh_summary(sweep, store)


def analyze_sweep(
    sweep: SweepFolder,
    analyses: Mapping[str, Analysis],
    store: MlflowStore | None,
    on_job: Callable[[RunFolder, RatexpError | None], None],
) -> str | None:
    """Add analyses to each trained job, tell `on_job` how it went, and return any error of the summary."""
    with sweep.locked(), counting_reuse(sweep.path):
        Mirroring(store, sweep).sync(files=False)  # the parent first, for its children to join
        for run in sweep.runs():
            try:
                if run.is_trained:
                    is_sharing = run.manifest.config.get("trainer", {}).get("share", True)
                    with sharing_in(sweep.path if is_sharing else None):
                        analyze_folder(run, _imported_anew(analyses), store)
            except RatexpError as error:
                on_job(run, error)
            else:
                on_job(run, None)
        return refresh_summary(sweep, store)


def _imported_anew(analyses: Mapping[str, Analysis]) -> dict[str, Analysis]:
    """The analyses from modules that hold no file in memory, so that each job records what it reads."""
    forget_read_files()
    fresh = dict(analyses)
    for name, analysis in analyses.items():
        if analysis.options.get("_target_") in offered_targets("analysis"):
            fresh[name] = replace(analysis, run=component(analysis.options, f"analysis.{name}"))
    return fresh


def analyze_in_memory(run: Run, analyses: Mapping[str, Analysis]) -> Run:
    """Return a copy of the run that has these analyses too. Failures are raised once all have run."""
    earlier = {result.name: result.options for result in run.results}
    analyses = {name: analysis.after(earlier.get(name, {}), name) for name, analysis in analyses.items()}
    with collected_warnings() as warned:
        run, failures = add_analyses(run, analyses)
    run = replace(run, warnings=list(dict.fromkeys([*run.warnings, *warned])))
    _raise_failures(failures, run)
    return run


def store_analyses(folder: RunFolder, run: Run, analyses: Mapping[str, Analysis]) -> None:
    """Run the analyses and store each in the run's locked folder. Failures are raised once all have run."""
    backlog = Backlog()
    explain = partial(describe_and_log, folder=folder)
    formats = folder.figure_formats

    def store(result: Result, plots: Mapping[str, Plot]) -> None:
        write = partial(folder.write_result, result.name, result.to_json())
        folder.keep_source(Inputs(**result.inputs or {}), _place_for_code(folder, result.name))
        backlog.add(result.name, renderers(result, plots, formats), write)

    with collected_warnings() as warned:
        try:
            run, failures = add_analyses(run, analyses, store, explain, folder.draws_few_figures)
            for name, error in backlog.finish():
                failures.append(_failure(name, error, explain))
        finally:
            backlog.abandon()
    folder.add_warnings(warned)
    folder.write_presentations(run.results)
    resume.remake_missing_outputs(folder)
    _raise_failures(failures, run)


def add_analyses(
    run: Run,
    analyses: Mapping[str, Analysis],
    on_result: Callable[[Result, Mapping[str, Plot]], None] | None = None,
    explain: Callable[[BaseException], str] = describe,
    few_figures: bool = False,
) -> tuple[Run, list[AnalysisFailed]]:
    """Return the run with these analyses' results, and their failures. One that fails stops no other.

    The core analysis, which describes the layers, runs first if the run lacks it. `on_result` is given each
    result with its figures as it comes, and `explain` puts an error into words. With `few_figures`, only the
    distributions and the one that opens the page are drawn, and the others' captions stay empty.
    """
    from ratexp.framework.figures.style import paper_style

    if all(result.name != CORE for result in run.results):
        analyses = {CORE: Analysis(describe_run, {}), **analyses}
    run = replace(run, draw=live_figure)
    failures = []
    for name, analysis in analyses.items():
        raise_if_interrupted()
        try:
            missing: list[MissingModel] = []
            with paper_style(), _watch(name, analysis, run) as watch:
                report = analysis.run(_noting_a_missing_model(run, missing))
            if not isinstance(report, Report):
                raise RatexpError(f"It returned {type(report).__name__}, and must return a ratexp.Report.")
            report = replace(report, findings=[scrubbed(str(finding)) for finding in report.findings])
            result = Result.of(name, replace(report, figures={}), masked_config(dict(analysis.options)))
            result = replace(result, captions=dict.fromkeys(report.figures, ""))
            inputs = _own_inputs(name, watch.inputs(), run)
            result = replace(result, code=inputs.code, inputs=asdict(inputs), lacked_model=bool(missing))
            result = replace(result, format=format_of(result.target))
            if missing and any(each.name == name and not each.lacked_model for each in run.results):
                raise RatexpError(f"{missing[0]} The earlier result, which may rest on it, is kept.")
            _refuse_shared_names(result, run)
            drawn = list(report.figures)
            if few_figures:
                result, drawn = _with_main_figures(result, run)
            with paper_style():
                plots = {figure: report.plot(figure) for figure in drawn}
            result = result.with_captions(plots)
            if on_result:
                on_result(result, plots)
        except (Exception, SystemExit) as error:
            failures.append(_failure(name, error, explain))
        else:
            by_name = {earlier.name: earlier for earlier in run.results}
            by_name[name] = result
            run = run.with_results([by_name.pop(CORE), *by_name.values()])
    results, problems = presented(run.results)
    return run.with_results(results), [*failures, *map(AnalysisFailed, problems)]


def _with_main_figures(result: Result, run: Run) -> tuple[Result, list[str]]:
    """A new result with its answers so far, and those of its figures that every job draws."""
    others = [each for each in run.results if each.name != result.name]
    results, _ = presented([*others, result], only=result.name)
    opening, _ = answers_of(results)[0]
    there = [name for name in opening.figures if any(name in each.captions for each in results)]
    return results[-1], [name for name in result.captions if name in ("distributions", *there[:1])]


def analyze_folder(
    folder: RunFolder,
    analyses: Mapping[str, Analysis],
    store: MlflowStore | None,
    with_model_of: Run | None = None,
) -> None:
    """Add analyses to one stored run. Its page and MLflow are brought up to date even if one fails."""
    with folder.locked():
        _refuse_swept_options(folder, analyses)
        analyses = {name: each.after(folder.options_of(name), name) for name, each in analyses.items()}
        remade = [name for name in folder.damaged_results() if name in (CORE, *analyses)]
        run = folder.load(but=remade)  # names any other that is damaged
        folder.unlist_results(remade)
        records_before = _records(folder, analyses.keys() - remade)
        if with_model_of:
            run = run.with_model_of(with_model_of)
        try:
            store_analyses(folder, run, analyses)
            manifest = folder.manifest
            configured = set(manifest.config.get("analysis") or ())
            if manifest.status != "finished" and configured.issubset(manifest.analyses):
                folder.mark("finished")
        finally:
            if _records(folder, analyses.keys() - remade) != records_before:
                folder.note_command(
                    provenance_here(steps=[code_of(each.options) for each in analyses.values()])
                )
            write_run_page(folder)
            Mirroring(store, folder).sync()


def _records(folder: RunFolder, names: Iterable[str]) -> dict[str, str]:
    """The checksum of each of these analyses' records that the folder has."""
    files = {name: folder.path / "analyses" / f"{name}.json" for name in names}
    return {name: sha256(file) for name, file in files.items() if file.is_file()}


def _watch(name: str, analysis: Analysis, run: Run) -> Watch:
    """Return the watch for an analysis. The core's inputs are those of all that every run records."""
    every_run = [target for _, declared in all_declarations() for target in declared.every_run]
    targets = [analysis.run.__module__, *every_run] if name == CORE else []
    return Watch(analysis.options, run.folder, Inputs(targets))


def _own_inputs(name: str, inputs: Inputs, run: Run) -> Inputs:
    """An analysis's inputs with the results that it follows, and without the model's files.

    Whether it reads those depends on whether the model was still in memory.
    """
    of_model = Inputs(**run.inputs.get("model", {}))
    read = inputs.files.items() - of_model.files.items()
    files = {file: value for file, value in sorted(read) if file not in of_model.outputs}
    before = takewhile(lambda result: result.name != name, () if name == CORE else run.results)
    return replace(inputs, files=files, follows={result.name: result_digest(result) for result in before})


def _noting_a_missing_model(run: Run, missing: list[MissingModel]) -> Run:
    """Return a copy of the run that adds the error to `missing` whenever its model cannot be rebuilt."""

    def noting(call: Callable[..., Model], *arguments: Any, **options: Any) -> Model:
        try:
            return call(*arguments, **options)
        except MissingModel as error:
            missing.append(error)
            raise

    load_model, train_again = partial(noting, lambda: run.model), partial(noting, run.train_again)
    return replace(run, load_dataset=lambda: run.dataset, load_model=load_model, train_again=train_again)


def _place_for_code(folder: RunFolder, analysis: str) -> str:
    """Where in code/ an analysis's source goes: with the plugins, unless that would replace what trained."""
    trained_by = {group: folder.inputs_of(group) or Inputs() for group in TRAINED_BY}
    is_edited = any(CHANGED in changed_inputs(inputs, group).values() for group, inputs in trained_by.items())
    return f"analyses/{analysis}" if is_edited else "plugins"


def refresh_summary(sweep: SweepFolder, store: MlflowStore | None) -> str | None:
    """Bring a locked sweep's summary, status and MLflow run up to date. Returns a plugin's error, if any."""
    _, problem = write_summary(sweep)
    Mirroring(store, sweep).sync()
    return problem


def _refuse_swept_options(folder: RunFolder, analyses: Mapping[str, Analysis]) -> None:
    """Raise if the user typed an option whose value is what sets this job apart in its sweep."""
    place = folder.manifest.sweep
    if place is None:
        return
    for name, analysis in analyses.items():
        for option in analysis.typed:
            key = f"analysis.{name}.{option}"
            if key in place.swept:
                raise InputError(
                    f"{key} was swept, and changing it would mislabel the jobs. Run a new sweep."
                )


def _refuse_shared_names(result: Result, run: Run) -> None:
    """Raise if another of the run's analyses has a table or a figure of the same name as this one's."""
    for other in run.results:
        replaced = traits_of(result.options).replaces if other.name == CORE else ()
        own_tables = result.tables.keys() - {*replaced}
        shared = own_tables & other.tables.keys() or result.captions.keys() & other.captions.keys()
        if shared and other.name != result.name:
            raise InputError(
                f"The analyses {result.name} and {other.name} both write {min(shared)!r}. Rename one."
            )


def _failure(name: str, error: BaseException, explain: Callable[[BaseException], str]) -> AnalysisFailed:
    """Return the failure of the analysis `name`. That of the core analysis is raised, since all need it."""
    raise_if_interrupted()
    failure = AnalysisFailed(f"The analysis {name} failed: {explain(error)}")
    failure.__cause__ = error
    if name == CORE:
        raise failure
    return failure


def _raise_failures(failures: list[AnalysisFailed], run: Run) -> None:
    """Raise the failures, if any, as one error that carries the run with its other results."""
    if failures:
        raise AnalysisFailed("\n".join(map(str, failures)), run) from failures[0].__cause__
