"""Running sweeps, and comparing any runs as one."""

from __future__ import annotations

import html
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ratexp.contracts import Run
from ratexp.errors import InputError, RatexpError
from ratexp.framework.api.runs import as_sources
from ratexp.framework.interrupts import cleaning_up_first
from ratexp.framework.notices import warn

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from ratexp.framework.comparing.jobs import Jobs
    from ratexp.framework.comparing.summary import Summary


class Sweep:
    """Runs that are compared with each other. `sweep` and `load_sweep` return one.

    In Jupyter it shows its answer and its means.

    Attributes
    ----------
    runs : list of Run
        The jobs that have results, read on first use.
    tables : dict of str to pandas.DataFrame
        Such as ``"summary"``, ``"means"``, ``"contrasts"`` and ``"jobs"``, as in a sweep's folder.
    findings : list of str
        What the comparison found, in sentences.
    figure_names : list of str
        The figures of a sweep's page.
    folder : pathlib.Path or None
        Where it is stored, if it is one sweep.

    Examples
    --------
    >>> data = ratexp.testing.example_dataset()
    >>> runs = [ratexp.train(data, ratexp.DBN([8, n], epochs=1), [], seed) for n in (2, 6) for seed in (0, 1)]
    >>> both = ratexp.load_sweep(runs)
    >>> both.contrast("model.widths", "width")[["value", "baseline", "layer", "n", "difference"]]
       value baseline  layer  n  difference
    0  [8,6]    [8,2]      1  2         0.0
    1  [8,6]    [8,2]      2  2         4.0
    """

    def __init__(self, jobs: Jobs, sources: Sequence[str | Path | Run], folder: Path | None) -> None:
        self._jobs, self.sources, self.folder = jobs, sources, folder

    @cached_property
    def runs(self) -> list[Run]:
        runs = [job.run for job in self._jobs if job.results and job.run]
        return [run if isinstance(run, Run) else run.load() for run in runs]

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return dict(self._summary.result.tables)

    @property
    def findings(self) -> list[str]:
        result = self._summary.result
        answers = [sentence for answer in result.shown.answers[::-1] for sentence in answer.sentences]
        further = [sentence for answer in result.shown.answers for sentence in answer.further if sentence]
        return list(dict.fromkeys([*answers, *further, *result.shown.notices, *result.findings]))

    @property
    def figure_names(self) -> list[str]:
        return list(self._summary.plots)

    def figure(self, name: str) -> Figure:
        """Draw one of the sweep's figures afresh, to show, restyle or save.

        Parameters
        ----------
        name : str
            One of `figure_names`, or any column of ``tables["means"]``, which is drawn against the layer.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from ratexp.framework.comparing.settings import unknown
        from ratexp.framework.comparing.summary import column_plot, summarize
        from ratexp.framework.figures.style import handed_over, paper_style

        if name in self.figure_names:
            return handed_over(summarize(self._jobs).plots[name].figure)
        if f"{name}_jobs" not in self._jobs.means:
            raise unknown("figure", name, self.figure_names)
        with paper_style():
            return handed_over(column_plot(self._jobs, name).figure)

    def contrast(self, key: str, metric: str | None = None, baseline: Any = None) -> pd.DataFrame:
        """Say by how much each value of a key differs from the baseline, with the other keys held equal.

        Jobs are paired by seed where the two values share their seeds. Otherwise the interval is Welch's.

        Parameters
        ----------
        key : str
            A key in which the jobs differ, such as ``"model.depth"``.
        metric : str, optional
            Any number in ``tables["summary"]``. The default is the first that every run is compared by, which
            with the built-in plugins is ``"mu"``.
        baseline : optional
            One of the key's values. The default is the first.

        Returns
        -------
        pandas.DataFrame
            A row for each value and layer: the other keys, ``value``, ``baseline``, ``layer``, ``n`` (the
            seeds used), ``paired``, ``difference``, its 95% interval from ``low`` to ``high``, and
            ``p_value``, which is not corrected for the number of rows.
        """
        from ratexp.framework.comparing.summary import default_metric

        table = self._jobs.contrast(key, [metric or default_metric(self._jobs)], baseline)
        return table.loc[:, :"p_value"].drop(columns=["key", "metric"])

    @cached_property
    def _summary(self) -> Summary:
        from ratexp.framework.comparing.summary import summarize

        summary = summarize(self._jobs)
        for problem in summary.problems:
            warn(problem)
        return summary

    def __repr__(self) -> str:
        return f"<Sweep: {len(self._jobs)} jobs; keys {', '.join(self._jobs.keys) or 'none'}>"

    def _repr_html_(self) -> str:
        means = self._summary.result.shown.overview
        parts = ["<ul>", *(f"<li>{html.escape(finding)}</li>" for finding in self.findings), "</ul>"]
        parts += (
            [] if means is None else [means.to_html(index=False, na_rep="", float_format="{:.3f}".format)]
        )
        for kind, names in (("Tables", self.tables), ("Figures", self.figure_names)):
            parts.append(f"<p><small>{kind}: {html.escape(', '.join(names))}</small></p>")
        # The classes keep Jupyter from reading dollar signs in users' text as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def sweep(overrides: Sequence[str], folder: str | Path | None = None) -> Sweep:
    """Run a sweep, as ``ratexp train -m`` does.

    Parameters
    ----------
    overrides : sequence of str, or str
        As typed after ``-m``, such as ``["seed=0,1,2", "model.epochs=5,10"]``.
    folder : str or pathlib.Path, optional
        Where to keep it. A sweep's folder grows by the jobs that it lacks. The default is a new folder under
        ``multirun``.

    Returns
    -------
    Sweep
        With all of the folder's jobs. If some failed, a warning says so, and ``tables["jobs"]`` says why.

    Examples
    --------
    >>> quick = "data.samples=500 model=tree analysis=[] tracking.enabled=false trainer.threads=1"
    >>> ratexp.sweep(f"seed=0,1 {quick}", "trees")  # doctest: +ELLIPSIS
    sweep seed=0,1, in trees
    ...
    <Sweep: 2 jobs; keys seed>
    """
    with cleaning_up_first():
        from joblib.externals.loky import get_reusable_executor

        from ratexp.framework.config.calls import as_list
        from ratexp.framework.config.composer import composing
        from ratexp.framework.config.launching import plan_in_folder
        from ratexp.framework.config.overrides import quoted
        from ratexp.framework.jobs.mirror import warn_if_behind
        from ratexp.framework.jobs.sweep import run_sweep
        from ratexp.framework.plugins.origin import begin_call
        from ratexp.framework.store import SweepFolder

        begin_call("sweep")
        get_reusable_executor(reuse=True).shutdown()  # earlier workers have their own modules and environment
        typed = [text for text in as_list(overrides) if text not in ("-m", "--multirun")]
        typed += [] if folder is None else [quoted("hydra.sweep.dir", folder)]
        with composing("config", typed, multirun=True) as composer:
            plan, path = plan_in_folder(composer)
            stored = SweepFolder(path)
            outcome = run_sweep(composer, plan, stored)
        warn_if_behind(stored, outcome.store, stored.runs())
        if outcome.problem and not any(run.is_trained for run in stored.runs()):
            raise RatexpError(f"{outcome.problem} {stored.path / 'jobs.csv'} says why.")
        if outcome.problem:
            warn(f"{outcome.problem} The same call with folder={str(stored.path)!r} tries the rest again.")
        return load_sweep(stored.path)


def load_sweep(*sources: Any, uri: str | None = None) -> Sweep:
    """Compare any stored sweeps and runs as one sweep. Nothing is written.

    Parameters
    ----------
    *sources : str, pathlib.Path, Run or Sweep
        Folders of sweeps or runs, folders above them, MLflow ids, Runs, or lists of these. A job that occurs
        twice counts once.
    uri : str, optional
        The MLflow store that has the ids. The default is MLFLOW_TRACKING_URI, or else ``mlflow.db``.

    Returns
    -------
    Sweep

    Examples
    --------
    >>> data = ratexp.testing.example_dataset()
    >>> ratexp.load_sweep([ratexp.train(data, "tree", [], seed) for seed in (0, 1, 1)])
    <Sweep: 2 jobs; keys seed>
    """
    from ratexp.framework.comparing.gathering import jobs_of, jobs_of_sweep
    from ratexp.framework.store import SweepFolder

    found = [
        each if isinstance(each, Run) else Path(each).expanduser().resolve()
        for each in as_sources(sources, "load_sweep", uri)
    ]
    only = SweepFolder(found[0]) if len(found) == 1 and isinstance(found[0], Path) else None
    folder = only.path if only and only.exists else None
    jobs = jobs_of_sweep(SweepFolder(folder)) if folder else jobs_of(found, Path.cwd())
    if not jobs.with_results:
        raise InputError("None of these runs has results yet. Let one finish, or give other folders.")
    return Sweep(jobs, found, folder)
