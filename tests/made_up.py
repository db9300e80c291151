"""Runs and sweeps with made-up tables, for testing what is said of them without training anything."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ratexp import Dataset, Report, Run, load_sweep
from ratexp.contracts import Layer, Result
from ratexp.framework.comparing.gathering import jobs_of
from ratexp.framework.comparing.summary import summarize
from ratexp.framework.plugins.presenting import presented

DATASET = Dataset(np.eye(2), np.eye(2))
TARGETS = {
    "mu_rivals": "ratexp.analyses.tradeoff.tradeoff",  # any built-in that gives no answer of its own
    "pairs": "ratexp.analyses.mu_fit.mu_fit",
    "controls": "ratexp.analyses.controls.controls",
    "adequacy": "ratexp.analyses.adequacy.adequacy",
}


def run(widths=(8, 4), seed=0, options=None, metrics=None, resolution=None, layers=None, **tables):
    """`options` are by dotted key. Each table is one analysis's, a stranger's unless TARGETS names it.

    The last gets the `metrics`.
    """
    numbers = range(1, len(widths) + 1)
    core = pd.DataFrame({"layer": numbers, **(layers or {}), "width": widths})
    core["resolution"] = np.array(resolution or widths, dtype=float)
    core["relevance"] = 1.0
    results = [Result.of("layers", Report(tables={"layers": core}), {})]
    for name, columns in tables.items():
        table = pd.DataFrame(columns)
        if name == "pairs":
            table = table.assign(shallow=numbers[:-1], deep=numbers[1:])
        elif "deep" not in table:
            table = table.assign(layer=numbers)
        report = Report(metrics if metrics and name == list(tables)[-1] else {}, {name: table})
        results.append(Result.of(name, report, {"_target_": TARGETS.get(name, f"stranger.{name}")}))
    results, problems = presented(results)
    assert not problems

    config, choices = {"model": {}}, {}
    for key, value in (options or {}).items():
        group, _, name = key.partition(".")
        (config.setdefault(group, {}) if name else choices)[name or group] = value
    states = [
        Layer(n, width, np.zeros(2, int), np.zeros(2, int), np.zeros((1, 1), "u1"))
        for n, width in zip(numbers, widths, strict=True)
    ]
    made = Run(tuple(states), seed, lambda: DATASET, None, None, config, choices=choices)
    return replace(made.with_results(results), name=f"made up, seed {seed}")


def sweep(*runs):
    return load_sweep(list(runs))


def summary(*runs):
    """The sweep's one result, with its plots."""
    made = summarize(jobs_of(runs, Path.cwd()))
    assert not made.problems, made.problems
    return made
