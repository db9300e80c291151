"""Sweeps under strain: workers racing for an empty store, SIGKILL at many moments, and a hundred jobs.

python benchmarks/sweeps.py race|kill|hundred
"""

from __future__ import annotations

import argparse
import os
import random
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

TRAIN = [sys.executable, "-m", "ratexp", "train", "-m"]
TINY = ["data.samples=2000", "model.widths=[16,12,8]", "model.epochs=2", "analysis=[]"]


def start(folder: Path, *overrides: str) -> subprocess.Popen[bytes]:
    environment = {key: value for key, value in os.environ.items() if key != "MLFLOW_TRACKING_URI"}
    command = [*TRAIN, *overrides]
    return subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, start_new_session=True
    )


def statuses(folder: Path) -> Counter[str]:
    with closing(sqlite3.connect(folder / "mlflow.db")) as database:
        return Counter(status for (status,) in database.execute("select status from runs"))


def race(folder: Path, repeats: int = 20) -> bool:
    """Four joblib workers, each time on an empty store. Trees spare them loading torch."""
    passed = 0
    for repeat in range(repeats):
        (fresh := folder / str(repeat)).mkdir()
        overrides = ["model=tree", "data.samples=500", "analysis=[]", "seed=0,1,2,3"]
        code = start(fresh, *overrides, "hydra/launcher=joblib", "hydra.launcher.n_jobs=4").wait()
        passed += code == 0 and statuses(fresh) == {"FINISHED": 5}
        print(f"{passed} of {repeat + 1} sweeps finished", flush=True)
    return passed == repeats


def kill(folder: Path) -> bool:
    """A sweep, killed ten times at all stages of a job, against an unbroken one that shares nothing."""
    sweep = ["seed=range(3)", "data.samples=10000", "model.widths=[48,32],[48,32,16]", "model.epochs=40"]
    sweep += ["analysis=mu_fit", "hydra/launcher=basic"]  # so that the milestones come in order
    start(folder, *sweep, "hydra.sweep.dir=whole", "trainer.share=false", "tracking.enabled=false").wait()
    stages = ("manifest.json", "checkpoints/*2.npz", "states.npz", "*/layers.json", "*/mu_fit.json")
    milestones = [f"{job}/{stage}" for job in range(6) for stage in stages]
    rng, broken, landed = random.Random(0), folder / "broken", 0
    for first in range(0, len(milestones), 3):
        process = start(folder, *sweep, "hydra.sweep.dir=broken")
        while process.poll() is None and not any(any(broken.glob(later)) for later in milestones[first:]):
            time.sleep(0.02)
        time.sleep(rng.uniform(0, 0.1))
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        landed += process.wait() == -signal.SIGKILL
        print(f"kill {landed}: just after {milestones[first]}", flush=True)
    code = start(folder, *sweep, "hydra.sweep.dir=broken").wait()
    tables = [file.relative_to(folder / "whole") for file in (folder / "whole").rglob("*.csv")]
    same = sum((folder / "whole" / name).read_bytes() == (broken / name).read_bytes() for name in tables)
    print(f"{landed} kills; {same} of {len(tables)} tables equal; MLflow has {dict(statuses(folder))}")
    return code == 0 and landed == 10 and same == len(tables) and statuses(folder) == {"FINISHED": 7}


def hundred(folder: Path) -> bool:
    """The price of tracking, as the difference that it makes to a sweep of tiny models."""
    seconds, codes = {}, []
    for tracked in ("false", "true"):
        began = time.perf_counter()
        sweep = ["seed=range(10)", "model.learning_rate=" + ",".join(str(n / 20) for n in range(1, 11))]
        codes.append(
            start(folder, *TINY, *sweep, f"tracking.enabled={tracked}", f"hydra.sweep.dir={tracked}").wait()
        )
        seconds[tracked] = time.perf_counter() - began
    cost = (seconds["true"] - seconds["false"]) / 100
    print(
        f"100 jobs: {seconds['false']:.0f} s untracked, {seconds['true']:.0f} s tracked: {cost:.2f} s a job"
    )
    return not any(codes) and statuses(folder) == {"FINISHED": 101}


if __name__ == "__main__":
    trials = {trial.__name__: trial for trial in (race, kill, hundred)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=trials)
    parser.add_argument("--keep", type=Path, help="a new folder to work in, and to look at afterwards")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.keep:
            arguments.keep.mkdir(parents=True)
        sys.exit(not trials[arguments.trial](arguments.keep or Path(scratch)))
