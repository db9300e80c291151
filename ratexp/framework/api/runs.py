"""Training, analysing, saving and comparing runs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ratexp.contracts import Dataset, Model, Run
from ratexp.errors import InputError, RatexpError
from ratexp.framework.interrupts import cleaning_up_first

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike


def train(
    data: str | Dataset | pd.DataFrame | ArrayLike,
    model: str | Model | None = None,
    analysis: Sequence[str] | None = None,
    seed: int = 0,
    folder: str | Path | None = None,
    overrides: Sequence[str] = (),
) -> Run:
    """Train a model and analyse its layers, as ``ratexp train`` does.

    Parameters
    ----------
    data : str, Dataset, pandas.DataFrame or array_like
        The name of a `data` option, such as ``"mnist"``, or the data themselves. A DataFrame is read as
        ``data=table`` reads a file. An array has a row or a picture for each sample, with values in [0, 1],
        and a fixed random fifth of it is held out. For labels or a split of your own, give a `Dataset`.
    model : str or Model, optional
        The name of a `model` option, or a model such as ``DBN([64, 32])``. That object is left as it is, and
        the trained one is ``run.model``. The default is ``"dbn"``.
    analysis : sequence of str, optional
        The names of `analysis` options. The default is mu_fit, tradeoff and relevance.
    seed : int, default 0
        Decides training and resampling.
    folder : str or pathlib.Path, optional
        Where to keep the run, which MLflow then mirrors. The same call continues an unfinished run there,
        and returns a finished one. With no folder, nothing is written.
    overrides : sequence of str, optional
        Config keys as on the command line, such as ``["model.epochs=5", "data.label=decision"]``.

    Returns
    -------
    Run

    Raises
    ------
    RatexpError
        With the message that the command line prints. Where only an analysis failed, the error's ``run``
        has the training and the other results.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = (rng.random((8, 20)) < 0.5)[rng.integers(8, size=1000)] ^ (rng.random((1000, 20)) < 0.1)
    >>> run = ratexp.train(X, ratexp.DBN([12, 6], batch_size=10), ["mu_fit"], overrides=["model.epochs=15"])
    >>> run.tables["pairs"][["shallow", "deep"]]
       shallow  deep
    0        1     2
    """
    with cleaning_up_first():
        from ratexp.framework.config.calls import training_call
        from ratexp.framework.jobs.job import Job
        from ratexp.framework.jobs.mirror import warn_if_behind
        from ratexp.framework.jobs.train import train_alone, train_in_memory
        from ratexp.framework.plugins.origin import begin_call
        from ratexp.framework.store import RunFolder

        begin_call("train")
        kept = None if folder is None else RunFolder(folder)
        call = training_call(data, model, analysis, seed, kept.path if kept else None, overrides)
        job = Job.alone(call.config, call.choices, call.given)
        if kept is None:
            return train_in_memory(job)
        warn_if_behind(kept, train_alone(job, kept))
        return job.load(kept)


def analyze(
    run_or_folder: Run | str | Path,
    name: str | Sequence[str],
    *,
    overrides: Sequence[str] = (),
    **options: Any,
) -> Any:
    """Add an analysis to a run, with no retraining, as ``ratexp analyze`` does.

    Parameters
    ----------
    run_or_folder : Run, str or pathlib.Path
        A run, the folder of a run or a sweep, or an MLflow run id. A stored run gets the results in its
        folder and in MLflow. For one with no folder, nothing is written.
    name : str or sequence of str
        The name of an `analysis` option, or several.
    overrides : sequence of str, optional
        Config keys as on the command line, such as ``["tracking.enabled=false"]``.
    **options
        The analysis's options. One that the run already has keeps its earlier options, except these.

    Returns
    -------
    Run or list of Run
        A new Run with the results added, or for a sweep one for each trained job.

    Examples
    --------
    >>> run = ratexp.analyze(ratexp.testing.example_run(), "tradeoff", points=20)
    >>> list(run.tables["tradeoff"]["deep"])
    [2, 3]
    """
    with cleaning_up_first():
        from ratexp.framework.config.calls import analysis_call
        from ratexp.framework.jobs.analyze import (
            analyze_in_memory,
            analyze_run,
            analyze_sweep,
            locate,
            relabel,
        )
        from ratexp.framework.jobs.mirror import store_for, warn_if_behind
        from ratexp.framework.plugins.origin import begin_call
        from ratexp.framework.store import SweepFolder

        begin_call("analyze")
        run = run_or_folder if isinstance(run_or_folder, Run) else None
        names = [name] if isinstance(name, str) else list(name)
        request = analysis_call(str(run.folder if run else run_or_folder), names, options, overrides)
        if run and run.folder is None:
            run = replace(
                run, name=request.tracking.name or run.name, tags={**run.tags, **request.tracking.tags}
            )
            return analyze_in_memory(run, request.analyses)

        folder = locate(request.run, request.tracking)
        store = store_for(folder, request.tracking)
        relabel(folder, request.tracking)
        if isinstance(folder, SweepFolder):
            errors: list[RatexpError | None] = []
            problem = analyze_sweep(folder, request.analyses, store, lambda job, error: errors.append(error))
            if error := next(filter(None, [*errors, problem and RatexpError(problem)]), None):
                raise error
            warn_if_behind(folder, store, folder.runs())
            return [job.load() for job in folder.runs() if job.is_trained]
        analyze_run(folder, request.analyses, store, run)
        warn_if_behind(folder, store)
        return folder.load().with_model_of(run) if run else folder.load()


def check_ahead(analyses: Sequence[str], overrides: Sequence[str], folder: str | Path | None) -> None:
    """Raise now what `analyze` and `save_run` would raise for these arguments, before the run is made.

    Parameters
    ----------
    analyses : sequence of str
        The names of `analysis` options.
    overrides : sequence of str
        The `analysis` and `tracking` keys.
    folder : str, pathlib.Path or None
        Where the run is to be saved, if anywhere.
    """
    from ratexp.framework.config.calls import analysis_call
    from ratexp.framework.store import RunFolder

    if folder is not None:
        RunFolder(folder).refuse_any_files()
    analysis_call("-", analyses, {}, overrides)


def save_run(run: Run, folder: str | Path, overrides: Sequence[str] = ()) -> Run:
    """Store a run that was made with no folder. It becomes an ordinary run, which MLflow mirrors.

    Parameters
    ----------
    run : Run
        From `train`, `analyze` or `probe`.
    folder : str or pathlib.Path
        A new or empty folder.
    overrides : sequence of str, optional
        The `tracking` keys, as in ``["tracking.name=baseline"]``.

    Returns
    -------
    Run
        The stored run, to which `analyze` adds in that folder.

    Examples
    --------
    >>> stored = ratexp.save_run(ratexp.testing.example_run(), "first", ["tracking.enabled=false"])
    >>> (stored.folder / "report.html").exists()
    True
    """
    with cleaning_up_first():
        from ratexp.framework.config.calls import analysis_call
        from ratexp.framework.jobs.train import save
        from ratexp.framework.plugins.origin import begin_call
        from ratexp.framework.store import RunFolder

        if not isinstance(run, Run):
            raise InputError(f"Give a Run and then its folder, not a {type(run).__name__} first.")
        kept = RunFolder(folder)
        begin_call("save_run")
        save(run, kept, analysis_call(str(folder), [], {}, overrides).tracking)
        return kept.load().with_model_of(run)


def load_run(path: str | Path, uri: str | None = None) -> Run:
    """Open a stored run.

    The states and results are read at once, and the data and the model on first use. The folder is not
    changed, and no code that it holds is run.

    Parameters
    ----------
    path : str or pathlib.Path
        A run's folder, from this release or an earlier one, or its MLflow run id. If that run's folder is not
        on this machine, its artifacts are downloaded to ``outputs/RUN_ID`` and its states are made again.
    uri : str, optional
        The MLflow store that has the id. The default is MLFLOW_TRACKING_URI, or else ``mlflow.db``.

    Returns
    -------
    Run

    Examples
    --------
    >>> run = ratexp.testing.example_run()
    >>> _ = ratexp.save_run(run, "first", overrides=["tracking.enabled=false"])
    >>> ratexp.load_run("first").model
    DBN(widths=[12, 8, 4], epochs=5, batch_size=20)
    """
    from ratexp.framework.store import RunFolder
    from ratexp.framework.tracking.fetch import is_run_id

    if is_run_id(str(path)):
        from ratexp.framework.config.spec import TrackingOptions
        from ratexp.framework.jobs.analyze import locate

        path = locate(str(path), TrackingOptions(uri=uri)).path
    return RunFolder(path).load()


def load_runs(*folders: str | Path | Run | Iterable[str | Path | Run]) -> pd.DataFrame:
    """Gather any mix of runs and sweeps into one table, with a row for each run and layer.

    Parameters
    ----------
    *folders : str, pathlib.Path or Run
        Folders of runs or sweeps, folders above them such as ``"outputs"``, Runs, or lists of these. A run
        that occurs twice counts once, and one with no results yet is left out with a warning.

    Returns
    -------
    pandas.DataFrame
        First ``run`` (a number), ``name``, ``folder``, ``seed``, ``tags.NAME`` for each tag, and each config
        key that differs, with a list as text. ``data_hash`` is there if the rows differ and ``model.code`` or
        its like if a plugin's versions do. Then ``layer``, ``width`` and every other number. A pair of
        layers stands on its deeper layer's row, and a single number repeats on each row of its run.

    Examples
    --------
    >>> data = ratexp.testing.example_dataset()
    >>> runs = [ratexp.train(data, "tree", [], overrides=[f"model.leaves=[{n},2]"]) for n in (4, 8)]
    >>> ratexp.load_runs(runs)[["run", "model.leaves", "layer", "width"]]
       run model.leaves  layer  width
    0    0        [4,2]      1      4
    1    0        [4,2]      2      2
    2    1        [8,2]      1      8
    3    1        [8,2]      2      2
    """
    from ratexp.framework.comparing.listing import run_table

    return run_table(as_sources(folders, "load_runs"))


def as_sources(given: Sequence[Any], function: str, uri: str | None = None) -> list[str | Path | Run]:
    """Runs, folders, MLflow ids, Sweeps and lists of these, as a flat list of Runs and folders."""
    from ratexp.framework.tracking.fetch import find_folder, is_run_id

    if not given:
        raise InputError(f'Give at least one folder, as in ratexp.{function}("multirun").')
    sources: list[str | Path | Run] = []
    for each in given:
        if isinstance(each, str) and is_run_id(each):
            sources.append(find_folder(each, uri).path)
        elif isinstance(each, str | Path | Run):
            sources.append(each)
        elif isinstance(each, Iterable) or hasattr(each, "sources"):
            sources += as_sources(list(getattr(each, "sources", each)), function, uri)
        else:
            raise InputError(
                f"ratexp.{function} takes folders, MLflow ids and Runs, not a {type(each).__name__}."
            )
    return sources
