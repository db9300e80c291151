"""The time and memory that ratexp.probe takes for 60,000 rows and for ten times as many.

    python benchmarks/probe.py

Each probe runs in a new process on one thread. Its rows are made batch by batch, so only what the probe keeps
takes memory. The clock counts CPU time, after a small probe that does the imports. No analyses are asked for.
"""

from __future__ import annotations

import multiprocessing
import resource
import time
from collections.abc import Iterator
from itertools import pairwise

WIDTHS = (128, 512, 256, 32, 10)
BATCH = 250


def measure(rows: int, components: int | None) -> tuple[float, float]:
    """CPU seconds, and the megabytes by which the probe raises the process's peak."""
    import torch
    from threadpoolctl import threadpool_limits
    from torch import nn

    from ratexp.probing.api import probe

    torch.manual_seed(0)
    linear = (nn.Linear(*sizes) for sizes in pairwise(WIDTHS))
    network = nn.Sequential(*(part for each in linear for part in (each, nn.ReLU())))
    names = [str(place) for place in range(1, len(network), 2)]

    def batches(count: int) -> Iterator[torch.Tensor]:
        return (torch.randn(BATCH, WIDTHS[0]) for _ in range(count // BATCH))

    def peak() -> float:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    with threadpool_limits(1):
        torch.set_num_threads(1)
        probe(network, batches(BATCH), names, components=components, analysis=[])
        start, before = time.process_time(), peak()
        probe(network, batches(rows), names, components=components, analysis=[])
    return time.process_time() - start, peak() - before


if __name__ == "__main__":
    print("| state | rows | CPU seconds | extra memory, MB | all activations, MB |")
    print("| --- " * 5 + "|")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for components in (None, 16):
            for rows in (60_000, 600_000):
                seconds, memory = pool.apply(measure, (rows, components))
                state = f"`components={components}`" if components else "signs of the units"
                activations = rows * sum(WIDTHS[1:]) * 4 / 2**20
                print(
                    f"| {state} | {rows:,} | {seconds:.1f} | {memory:.0f} | {activations:,.0f} |", flush=True
                )
