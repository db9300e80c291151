"""Working in a folder that was begun before: holding it to its config and code, and making what it lacks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from ratexp.contracts.result import CORE, Result
from ratexp.errors import ChangedCode, InputError, RatexpError
from ratexp.framework.config.identity import changes, deciding_values, digest, result_digest
from ratexp.framework.config.spec import Analysis, RunSpec
from ratexp.framework.files import short
from ratexp.framework.hiding import MARKS, VARIABLE
from ratexp.framework.jobs.data import hash_source
from ratexp.framework.jobs.job import Job
from ratexp.framework.notices import tell, warn
from ratexp.framework.pages.run_page import write_run_page
from ratexp.framework.plugins.components import stored_component
from ratexp.framework.plugins.declarations import traits_of
from ratexp.framework.plugins.discovery import offered_targets
from ratexp.framework.plugins.inputs import Inputs
from ratexp.framework.redrawing import redraw
from ratexp.framework.store import RunFolder, SweepFolder
from ratexp.framework.store.code import changed_inputs, changed_variables, code_of, in_words, target_of
from ratexp.framework.store.folder import REPORT
from ratexp.framework.store.manifest import RunManifest
from ratexp.framework.store.provenance import provenance_here
from ratexp.framework.store.results import read_result, write_result


def changes_since(manifest: RunManifest, config: Mapping[str, Any]) -> dict[str, tuple[str, str]]:
    """Map each key in which a config differs from a run's to (the run's value, the config's).

    A key that is left at its default does not count, though that default has changed since the run.
    """
    values = deciding_values(config)
    moved = [key for key, default in manifest.newer_defaults.items() if values.get(key) == default]
    return {key: both for key, both in changes(manifest.config, config).items() if key not in moved}


def refuse_other_config(job: Job, folder: RunFolder) -> None:
    """Raise if the folder holds a run with another config. The data's source may have moved, unchanged."""
    if not folder.exists:
        return
    manifest = folder.manifest
    changed = changes_since(manifest, job.config)
    source = f"data.{traits_of(job.config.get('data')).source}"
    variables = VARIABLE.findall(str(deciding_values(job.config).get(source)))
    has_moved = (
        changed.keys() <= {source, *(f"data.{MARKS}.{name}" for name in variables)} and manifest.source_hash
    )
    if changed and not (has_moved and manifest.source_hash == hash_source(job.spec().load_data)):
        key, (before, now) = next(iter(changed.items()))
        _, is_variable, name = key.partition(f".{MARKS}.")
        change = f"{key} was {before} and is now {now}"
        if is_variable:
            change = f"the variable {name} has changed, or was marked with another key (docs/repeating.md)"
        only_analyses = all(name.startswith("analysis") for name in changed)
        raise InputError(
            f"{short(folder.path)} holds a run with a different config: {change}. "
            + ("Add analyses with the analyze command." if only_analyses else "Choose a new folder.")
        )


def claim(job: Job, folder: RunFolder) -> Job:
    """Begin the locked folder if it is new, or else refuse another config or other code.

    Returns the job with the folder's own values for the keys whose defaults have changed since.
    """
    refuse_other_config(job, folder)
    if not folder.exists:
        folder.create(job.name, job.config, job.choices, provenance_here(), job.place)
    if folder.has_training:
        folder.check_inputs("data")
        folder.check_inputs("model", job.given.model_inputs)
    manifest, config = folder.manifest, job.config
    for key in manifest.newer_defaults:
        config = _with_value(config, key, deciding_values(manifest.config)[key])
    return replace(job, config=config)


def record_start(job: Job, spec: RunSpec, folder: RunFolder) -> None:
    """Record this command's provenance and the code that is about to train, in place of any earlier try's.

    Where earlier training stands, so does its record, and this command is only added to it.
    """
    if folder.has_training:
        folder.note_command(job.provenance(spec))
        return
    folder.update(later=[], **dict(job.provenance(spec)))
    folder.write_inputs("data", data := code_of(job.config["data"]))
    folder.write_inputs("model", job.watch_model(folder).inputs())
    folder.keep_source(data)
    folder.keep_source(code_of(job.config["model"], job.given.model_inputs))


def agree_on_code(sweep: SweepFolder | None, components: Iterable[Any]) -> None:
    """Raise if another job of the sweep has another version of a component that has these options."""
    if sweep is None:
        return
    for options in components:
        target, modules = target_of(options), digest(code_of(options).modules)
        if sweep.set_once(f"code-{digest(target)}", modules) != modules:
            raise ChangedCode(
                f"The code of {target} was edited while the sweep ran, and its jobs must share one version. "
                "Repeat the command."
            )


def unlist_outdated(folder: RunFolder, configured: Mapping[str, Analysis]) -> dict[str, Analysis]:
    """Unlist the analyses that must run again, and return them with their last options.

    Those are the ones whose record is damaged or whose inputs have changed, and every one after them, which
    may have read their tables. A run with any is no longer finished.
    Analyses that never finished are returned too. `configured` are the job's own analyses.
    """
    manifest = folder.manifest
    outdated = folder.damaged_results()
    for name in outdated:
        tell(f"{short(folder.path / 'analyses' / name)}.json is damaged or missing. It is made again.")
    earlier: list[Result] = []
    for name in manifest.analyses:
        if name in outdated:
            continue
        result = read_result(folder.path, name)
        if (
            name != CORE
            and name not in configured
            and target_of(result.options) not in offered_targets("analysis")
        ):
            pass  # its plugin is not here to run it again
        elif reason := why_outdated(result, earlier, outdated):
            tell(f"The analysis {name} runs again, since {reason}.")
            outdated.append(name)
        earlier.append(result)

    again = {}
    unfinished = [name for name in manifest.analysis_options if name not in manifest.analyses]
    for name in [*unfinished, *outdated]:
        options = folder.options_of(name)
        if name in configured:
            again[name] = configured[name].after(options, name)
        elif name != CORE and options:
            again[name] = Analysis(stored_component(options, "analysis"), options)
    if outdated:
        folder.unlist_results(outdated)
        folder.mark("waiting")
    return again


def why_outdated(result: Result, earlier: Sequence[Result], outdated: Sequence[str]) -> str | None:
    """Why an analysis must run again, if it must. `earlier` are the sound results before it."""
    if result.inputs is None:
        if code_of(result.options).has_users_code:
            tell(f"An earlier release ran the analysis {result.name}, whose code cannot be checked.")
        return None
    inputs = Inputs(**result.inputs)
    if changed := changed_inputs(inputs, "analysis") | changed_variables(result.options):
        return in_words(changed)
    now = {each.name: result_digest(each) for each in earlier if each.name not in outdated}
    others = [name for name, recorded in inputs.follows.items() if now.get(name) != recorded]
    return f"the results of {others[0]} have changed" if others else None


def _with_value(config: Mapping[str, Any], key: str, value: Any) -> dict[str, Any]:
    """A copy of the config with this value under a dotted key."""
    first, _, rest = key.partition(".")
    return {**config, first: _with_value(config[first], rest, value) if rest else value}


def remake_missing(folder: RunFolder) -> None:
    """Name and remake each table, figure or page that is gone. A file that is there is left as it is."""
    lacks_page = CORE in folder.manifest.analyses and not (folder.path / REPORT).is_file()
    if lacks_page:
        warn(f"{short(folder.path / REPORT)} is missing. It is made again.")
    lacked_outputs = remake_missing_outputs(folder)
    if lacks_page or lacked_outputs:
        write_run_page(folder)


def remake_missing_outputs(folder: RunFolder) -> bool:
    """Name and remake each table or figure that is gone, from the stored results. Returns whether any was."""
    missing = folder.missing_outputs()
    if not missing:
        return False
    warn(f"In {short(folder.path)}, these files are missing, and are made again: {', '.join(missing)}.")
    for problem in _make_outputs(folder, missing):
        warn(problem)
    return True


def add_figures(folder: RunFolder) -> list[str]:
    """Draw each figure that lacks its PDF or its PNG, and put it on the page. Returns what went wrong."""
    missing: dict[str, str] = {}
    for result in folder.results():
        for name in result.captions:
            files = [f"figures/{name}.{kind}" for kind in ("pdf", "png", "csv")]
            lacking = [file for file in files if not (folder.path / file).exists()]
            if lacking != files[-1:]:  # not every figure has numbers
                missing |= dict.fromkeys(lacking, result.name)
    if not missing:
        return []
    problems = _make_outputs(folder, missing)
    write_run_page(folder)
    return problems


def _make_outputs(folder: RunFolder, owners: Mapping[str, str]) -> list[str]:
    """Write these tables and figures, each from the stored result that owns it. Returns what went wrong."""
    run, problems = folder.load(), []
    for result in run.results:
        files = [file for file, owner in owners.items() if owner == result.name]
        if not files:
            continue
        figures = {PurePosixPath(file).stem for file in files if file.startswith("figures/")}
        try:
            plots = redraw(run, result, figures)
            write_result(folder.path, result.with_captions(plots), plots, only=files)
        except RatexpError as error:
            problems.append(f"{', '.join(files)} cannot be made. {error}")
    return problems
