"""How `huffman_code` and `ratexp rationalize` grow with the number of outcomes. Prints the docs' table.

    python benchmarks/rationalize.py

The counts follow Zipf's law. Times are the least CPU seconds of three turns, without imports.
"""

from __future__ import annotations

import contextlib
import io
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from ratexp import huffman_code
from ratexp.framework.cli import main as command


def cpu_seconds(work: Callable[[], object]) -> float:
    with contextlib.redirect_stdout(io.StringIO()):
        return min(timeit.repeat(work, "gc.enable()", time.process_time, repeat=3, number=1))


def main() -> None:
    print("| outcomes | `huffman_code` | `ratexp rationalize` | with `--output` |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for size in (10**4, 10**5, 10**6):
            counts, table = (
                10**9 // np.random.default_rng(0).permutation(np.arange(1, size + 1)),
                Path(folder, "in.csv"),
            )
            table.write_text("outcome,count\n" + "".join(f"reason {i},{n}\n" for i, n in enumerate(counts)))
            arguments = ["rationalize", str(table), "--max-entropy", "5"]
            works = (
                partial(huffman_code, counts / counts.sum()),
                partial(command, arguments),
                partial(command, [*arguments, "--output", str(Path(folder, "out.csv")), "--force"]),
            )
            print(f"| {size:,} |", " | ".join(f"{cpu_seconds(work):.2g}" for work in works), "|")


if __name__ == "__main__":
    main()
