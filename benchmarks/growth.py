"""How long `ratexp ls` takes on 1,000 runs, and one more job in a sweep of 200, against that job alone.

    python benchmarks/growth.py [--repeats 3]

The large sweeps are made of one default job, which is copied and given other seeds.
"""

from __future__ import annotations

import argparse
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from ratexp.framework.store import RunFolder, SweepFolder


def timed(*arguments: str) -> tuple[float, float]:
    """Run a command. Returns its seconds by the clock, and those of its processes on the CPU."""
    began, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-m", "ratexp", *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def make_sweep(name: str, jobs: int) -> None:
    """Train seed 0 into a folder of this name, and add copies of it as the further seeds."""
    timed("train", "-m", "seed=0", f"hydra.sweep.dir={name}")
    sweep = SweepFolder(Path(name))
    first = RunFolder(sweep.path / "0").manifest
    assert first.sweep and first.tracking
    for seed in range(1, jobs):
        path = shutil.copytree(sweep.path / "0", sweep.path / str(seed), copy_function=os.link)
        RunFolder(path).update(
            id=f"{seed:032x}",
            name=f"seed={seed}",
            seed=seed,
            config=first.config | {"seed": seed},
            sweep=first.sweep.model_copy(update={"job": seed, "swept": {"seed": str(seed)}}),
            tracking=first.tracking.model_copy(update={"folder": str(path)}),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        make_sweep("listed", 1000)
        make_sweep("grown", 200)
        grow = ("train", "-m", "hydra.sweep.dir=grown")
        times = defaultdict(list)
        for seed in range(200, 200 + 2 * repeats, 2):
            times["ls on 1,000 runs"].append(timed("ls", "listed"))
            times["a job alone"].append(timed("train", f"seed={seed}"))
            times["added as seed=N"].append(timed(*grow, f"seed={seed}"))
            times["added as seed=range(N)"].append(timed(*grow, f"seed=range({seed + 2})"))
    for name, results in times.items():
        clock, cpu = map(statistics.median, zip(*results, strict=True))
        print(f"{name:24} {clock:6.2f} s, {cpu:6.2f} s on the CPU")


if __name__ == "__main__":
    main()
