"""How long a user waits for a command, as ratios between commands that take turns.

python benchmarks/commands.py [TRIAL ...] [--repeats 3]

report    `experiment=mnist` on a new store, against a script that only imports, loads and trains
start     until the first job of 2,000 starts, against the first of 2
sweep     each further default job of a plain sweep, against its training on one thread
workers   sweeps of 2, 3 and 8 default jobs, against the same with `hydra/launcher=basic`
depths    the MNIST network's first 4 to 10 layers with two seeds, against the deepest with two seeds
analyses  three values of `min_count` on MNIST, against one
song      `experiment=song` at 20 epochs, depths 4 to 12 with two seeds: nothing shared, against sharing
"""

from __future__ import annotations

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

CHECKOUT = Path(__file__).resolve().parent.parent
FEW, MANY = 10, 26  # jobs, of which both get workers
TICKS_BETWEEN_SAMPLES = 5  # of memory. One in every tick would take 5% of a core from the command
WIDTHS = [500, 250, 120, 60, 30, 25, 20, 15, 10, 5, 3, 2]
UNWANTED_VARIABLES = ("MLFLOW_TRACKING_URI", "PYTHONDONTWRITEBYTECODE")  # a new store, and warm caches
BARE_SCRIPT = """
import os
from ratexp.contracts import Training
from ratexp.data.mnist import mnist
from ratexp.models.dbn import DBN

DBN([500, 250, 120, 60, 30, 25, 20, 15, 10, 5]).fit(mnist(os.environ.get("RATEXP_DATA")), Training(0))
"""
TRAINING_SCRIPT = """
import tempfile, time
from pathlib import Path
from threadpoolctl import threadpool_limits
from ratexp.contracts import Training
from ratexp.data.synthetic import hierarchy
from ratexp.models.dbn import DBN
from ratexp.framework.process import collect_rarely

collect_rarely()
rows = hierarchy()
for seed in range(5):
    with threadpool_limits(1), tempfile.TemporaryDirectory() as checkpoints:
        began = time.perf_counter()
        DBN([64, 48, 32, 24, 16, 12, 8, 4]).fit(rows, Training(seed, Path(checkpoints), threads=1))
        print(time.perf_counter() - began)
"""


@dataclass(frozen=True)
class Command:
    """Python's arguments, and a file whose appearance ends the wait early."""

    arguments: Sequence[str]
    until: str | None = None

    def measure(self) -> tuple[float, float]:
        """Run it in an empty folder. Returns the seconds, and the peak GB of all its processes together."""
        environment = {key: value for key, value in os.environ.items() if key not in UNWANTED_VARIABLES}
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
            began, peak = time.perf_counter(), 0
            process = psutil.Popen(
                [sys.executable, *self.arguments],
                cwd=folder,
                env=environment | {"PYTHONPATH": str(CHECKOUT)},
                stdout=output,
                stderr=output,
            )
            for tick in itertools.count():
                if process.poll() is not None or (self.until and Path(folder, self.until).exists()):
                    break
                if tick % TICKS_BETWEEN_SAMPLES == 0:
                    peak = max(peak, memory_of(process))
                time.sleep(0.05)
            seconds = time.perf_counter() - began
            if process.returncode:
                output.seek(0)
                sys.exit(f"python {' '.join(self.arguments)} failed:\n{output.read()[-1000:]}")
            if process.returncode is None:
                process.terminate()
                process.wait()
        return seconds, peak / 1e9


def memory_of(process: psutil.Process) -> int:
    """The bytes that a process and its descendants hold, or 0 if one has just ended."""
    try:
        return sum(each.memory_info().rss for each in [process, *process.children(recursive=True)])
    except psutil.Error:
        return 0


def train(*overrides: str, until: str | None = None) -> Command:
    return Command([str(CHECKOUT / "train.py"), *overrides], until)


def compare(commands: Mapping[str, Command], repeats: int, warm_up: Sequence[Command] = ()) -> None:
    """Print each command's median time, and the first's over the second's in each turn."""
    for command in warm_up:  # fills Numba's cache and the disk's
        command.measure()
    turns = [[command.measure() for command in commands.values()] for _ in range(repeats)]
    for name, results in zip(commands, zip(*turns, strict=True), strict=True):
        seconds, gigabytes = zip(*results, strict=True)
        print(f"{name:28} {statistics.median(seconds):6.1f} s {max(gigabytes):5.2f} GB")
    ratios = [first[0] / second[0] for first, second in turns]
    print(f"{'ratio':28} {statistics.median(ratios):6.2f}   ({min(ratios):.2f} to {max(ratios):.2f})\n")


def report(repeats: int) -> None:
    command = train("experiment=mnist")
    compare({"experiment=mnist": command, "bare script": Command(["-c", BARE_SCRIPT])}, repeats, [command])


def start(repeats: int) -> None:
    sweeps = {
        f"first of {jobs:,} jobs": train(
            "-m", f"seed=range({jobs})", "hydra.sweep.dir=sweep", until="sweep/0/manifest.json"
        )
        for jobs in (2000, 2)
    }
    compare(sweeps, repeats, list(sweeps.values())[1:])


def sweep(repeats: int) -> None:
    ratios = []
    for _ in range(repeats):
        few, _ = train("-m", f"seed=range({FEW})").measure()
        printed = subprocess.check_output([sys.executable, "-c", TRAINING_SCRIPT], cwd=CHECKOUT, text=True)
        training = statistics.median(map(float, printed.split()[1:]))  # the first also imports
        many, gigabytes = train("-m", f"seed=range({MANY})").measure()
        further = (many - few) / (MANY - FEW)
        ratios.append(further / training)
        print(f"{MANY} jobs {many:.1f} s, {gigabytes:.2f} GB", end="; ")
        print(f"a further job {further:.2f} s; its training {training:.2f} s", flush=True)
    print(f"{'ratio':28} {statistics.median(ratios):6.2f}   ({min(ratios):.2f} to {max(ratios):.2f})\n")


def workers(repeats: int) -> None:
    for jobs in (2, 3, 8):
        plain = ["-m", f"seed=range({jobs})"]
        compare({f"{jobs} jobs": train(*plain), "basic": train(*plain, "hydra/launcher=basic")}, repeats)


def over_depths(depths: Sequence[int], *overrides: str) -> Command:
    """A sweep of two seeds over networks that have so many of the first WIDTHS."""
    widths = ",".join(str(WIDTHS[:depth]).replace(" ", "") for depth in depths)
    return train("-m", f"model.widths={widths}", "seed=0,1", *overrides)


def depths(repeats: int) -> None:
    seven, deepest = (over_depths(each, "experiment=mnist") for each in (range(4, 11), [10]))
    compare({"seven depths": seven, "the deepest": deepest}, repeats)


def analyses(repeats: int) -> None:
    three, one = (
        train("-m", "experiment=mnist", f"analysis.mu_fit.min_count={n}") for n in ("5,10,20", "10")
    )
    compare({"three values": three, "one": one}, repeats)


def song(repeats: int) -> None:
    recipe = ["experiment=song", "model.epochs=20"]
    apart, shared = (over_depths(range(4, 13), *recipe, f"trainer.share={x}") for x in ("false", "true"))
    warm_up = train("experiment=song", "model.widths=[64,8]", "model.epochs=1", "analysis=[]")
    compare({"nothing shared": apart, "shared": shared}, repeats, [warm_up])


if __name__ == "__main__":
    trials = {trial.__name__: trial for trial in (report, start, sweep, workers, depths, analyses, song)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help="by default, all")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.trials) - trials.keys():
        parser.error(f"there is no trial {min(unknown)}")
    if data := os.environ.get("RATEXP_DATA"):
        os.environ["RATEXP_DATA"] = str(Path(data).resolve())
    train().measure()  # fills Numba's cache and the disk's
    for name in options.trials or trials:
        trials[name](options.repeats)
