"""The jobs that a sweep had finished before a command: passing over them, and keeping them up to date."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from ratexp.contracts.result import CORE, Result
from ratexp.errors import RatexpError
from ratexp.framework.config.identity import digest
from ratexp.framework.config.spec import Analysis
from ratexp.framework.files import short
from ratexp.framework.jobs.analyze import analyze_folder
from ratexp.framework.jobs.data import check_source, stored_loader
from ratexp.framework.jobs.resume import why_outdated
from ratexp.framework.notices import tell, warn
from ratexp.framework.plugins.components import stored_component
from ratexp.framework.plugins.inputs import Inputs, forget_read_files
from ratexp.framework.store import RunFolder, SweepFolder
from ratexp.framework.store.code import changed_inputs
from ratexp.framework.store.folder import REPORT
from ratexp.framework.store.manifest import RunManifest
from ratexp.framework.tracking.address import MlflowStore


def needing_nothing(
    jobs: Mapping[int, tuple[RunFolder, RunManifest]], store: MlflowStore | None, tags: Mapping[str, str]
) -> set[int]:
    """The numbers of the jobs that are finished, whole, tagged, in MLflow and made from today's inputs.

    Launching such a job would only find that out again, and far more slowly.
    """
    numbers, is_current = set(), {}
    for number, (folder, manifest) in jobs.items():
        if manifest.status != "finished" or not tags.items() <= manifest.tags.items():
            continue
        if store and not _is_mirrored(folder, manifest, store):
            continue
        with suppress(RatexpError, OSError):  # the job itself reports it
            folder.verify()
            results = folder.results()
            read = [(result.options, result.inputs) for result in results]
            inputs = digest([manifest.config["data"], dict(manifest.hashes), read])
            if inputs not in is_current:
                is_current[inputs] = _is_current(folder, results)
            if is_current[inputs] and not folder.missing_outputs() and (folder.path / REPORT).is_file():
                numbers.add(number)
    return numbers


def repeat_edited_analyses(sweep: SweepFolder, launched: Collection[int], store: MlflowStore | None) -> None:
    """Give the sweep's other jobs the version of each analysis that the `launched` ones have."""
    ours: dict[str, Result] = {}
    others: dict[RunFolder, list[Result]] = {}
    for folder in sweep.runs():
        with suppress(RatexpError):  # the summary reports a damaged one
            manifest = folder.manifest
            if manifest.status != "finished" or manifest.sweep is None:
                continue
            if manifest.sweep.job in launched:
                ours |= {result.name: result for result in folder.results()}
            else:
                others[folder] = folder.results()

    for folder, results in others.items():
        edited = [each for each in results if each.name != CORE and _is_earlier(each, ours.get(each.name))]
        if not edited:
            continue
        tell(f"The analysis {edited[0].name} has changed, and runs again for the sweep's earlier jobs.")
        forget_read_files()
        try:
            analyses = {
                each.name: Analysis(stored_component(each.options, "analysis"), each.options)
                for each in edited
            }
            analyze_folder(folder, analyses, store)
        except RatexpError as error:
            warn(f"{short(folder.path)} keeps its earlier results, and is shown apart: {error}")


def _is_earlier(result: Result, latest: Result | None) -> bool:
    """Whether a result came from other code or files than it would now. `latest` is another job's."""
    if latest is None or result.inputs is None or result.code == latest.code:
        return False
    return result.options == latest.options or bool(changed_inputs(Inputs(**result.inputs), "analysis"))


def _is_mirrored(folder: RunFolder, manifest: RunManifest, store: MlflowStore) -> bool:
    """Whether this very folder's last upload went to this store, and worked."""
    last = manifest.tracking
    place = (str(store), store.experiment, str(folder.path))
    return last is not None and last.is_whole and (last.location, last.experiment, last.folder) == place


def _is_current(folder: RunFolder, results: Sequence[Result]) -> bool:
    """Whether every analysis would read today what it read then. Raises if the data would not."""
    check_source(folder, stored_loader(folder))
    return not any(why_outdated(result, results[:place], []) for place, result in enumerate(results))
