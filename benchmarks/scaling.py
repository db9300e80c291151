"""How the time of each command and Python call grows when its input is ten times as large.

    python benchmarks/scaling.py [--rows 4000]

All of them run in this process, on one thread and without imports, on a table of made-up loans. The sweep has
four jobs. Times are CPU seconds, so a ratio far above 10 is a fault.
"""

from __future__ import annotations

import argparse
import io
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import ratexp
from ratexp.data.table.example import loans
from ratexp.framework.cli import main

TABLE = "data=table data.path=loans.csv data.label=decision trainer.threads=1"
NETWORKS = f"{TABLE} model.widths=[24,12],[24,12,6] model.epochs=3"
COMMANDS = {
    "train": f"train {TABLE} model.widths=[24,12,6] hydra.run.dir=run",
    "train, finished before": f"train {TABLE} model.widths=[24,12,6] hydra.run.dir=run",
    "train model=rules": f"train {TABLE} model=rules analysis=adequacy hydra.run.dir=rules",
    "train -m": f"train -m {NETWORKS} seed=0,1 hydra.sweep.dir=sweep",
    "analyze": "analyze run=run analysis=controls",
    "rerun": "rerun rules",
    "ls": "ls run sweep",
    "summarize": "summarize run sweep --into joined",
    "figures": "figures sweep/1",
    "drop": "drop sweep job=3",
    "upload": "upload sweep --experiment another",
    "explain": "explain rules loans.csv --by home --output reasons.csv",
    "export": "export rules rules.sql --decision-column decision",
    "rationalize": "rationalize loans.csv --column income --max-entropy 3",
    "plugins": "plugins",
}


def command(text: str) -> None:
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
        code = main(text.split())
    if code:
        raise SystemExit(f"ratexp {text} failed:\n{errors.getvalue()}")


def steps(rows: int) -> Iterator[tuple[str, Callable[[], object]]]:
    """Yield each step's name and its call, which must be made before the next is asked for."""
    table = loans(rows, seed=7)
    table.to_csv("loans.csv", index=False)
    for name, text in COMMANDS.items():
        yield f"ratexp {name}", lambda text=text: command(text)

    rng = np.random.default_rng(7)
    bits = rng.random((rows, 48)) < rng.random((8, 48))[rng.integers(8, size=rows)]
    runs = []
    yield (
        "train",
        lambda: runs.append(ratexp.train(bits, ratexp.DBN([16, 8, 4]), overrides=["trainer.threads=1"])),
    )
    yield "analyze", lambda: ratexp.analyze(runs[0], "adequacy")
    yield "save_run", lambda: ratexp.save_run(runs[0], "saved")
    yield "load_run, Run.figure", lambda: ratexp.load_run("run").figure("mu_fit")
    yield "load_runs", lambda: ratexp.load_runs("run", "sweep")
    yield "sweep, two more jobs", lambda: ratexp.sweep([*NETWORKS.split(), "seed=2"], "sweep")
    yield "load_sweep, contrast", lambda: ratexp.load_sweep("sweep").contrast("model.widths", "resolution")
    network = torch.nn.Sequential(torch.nn.Linear(48, 64), torch.nn.ReLU(), torch.nn.Linear(64, 16))
    yield "probe", lambda: ratexp.probe(network, bits.astype(np.float32), ["1", "2"])

    features, decisions, explainer = table.iloc[:, 1:-1], table["decision"], ratexp.RuleExplainer()
    yield "RuleExplainer.fit", lambda: explainer.fit(features, decisions)
    yield "explain, factors", lambda: (explainer.explain(features), explainer.factors(features, decisions))
    yield "audit, report", lambda: explainer.report("rules.html", features, decisions, by="home")
    yield (
        "to_sql, save, load",
        lambda: (explainer.to_sql(), explainer.save("r.json"), explainer.load("r.json")),
    )

    q = rng.dirichlet(np.ones(rows))
    counts = [np.bincount(rng.zipf(power, rows) % rows) for power in (1.3, 1.6)]
    first, second = rng.normal(size=(2, rows, 100))
    yield "compare", lambda: ratexp.compare(first, first + second, logits=True)
    yield "fit_mu, fit_power_law", lambda: (ratexp.fit_mu(*counts), ratexp.fit_power_law(counts[0]))
    yield "rationalize, tradeoff", lambda: (ratexp.rationalize(q, 5), ratexp.tradeoff(q))
    yield "huffman_code", lambda: ratexp.huffman_code(q)


def seconds(rows: int) -> dict[str, float]:
    """Each step's CPU time, in a new folder."""
    times = {}
    with tempfile.TemporaryDirectory() as folder, chdir(folder), threadpool_limits(1):
        for name, call in steps(rows):
            began = time.process_time()
            call()
            times[name] = time.process_time() - began
    return times


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=4000)
    rows = parser.parse_args().rows
    warnings.simplefilter("ignore", ratexp.RatexpWarning)
    seconds(rows // 4)  # imports and compiles
    small, large = seconds(rows), seconds(10 * rows)
    for name in small:
        print(f"{name:32} {small[name]:6.2f} s {large[name]:6.2f} s {large[name] / small[name]:5.1f}")
