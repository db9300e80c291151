"""Where the ten-layer benchmark's time goes, and how near the kernels come to their bare inner loops.

    python benchmarks/training_profile.py [--grey] [--avx2] [--rounds 3]

All is CPU time on one thread. The inner loops are timed alone, on long sums from the first-level cache, and
charged for as many terms as the last minibatch of each call had. No kernel that adds those terms is faster.
"""

from __future__ import annotations

import argparse
import os
import statistics
import time
from collections import Counter
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import numba
import numpy as np
from avx2 import hold_to_avx2
from training import KEPT, product

from ratexp.compiled.products import sum_products
from ratexp.compiled.simd import LANES, store
from ratexp.contracts import Training
from ratexp.data.mnist import mnist
from ratexp.models import engines
from ratexp.models.engines.fast.arithmetic import sum_rows
from ratexp.models.engines.fast.engine import FastEngine
from ratexp.models.engines.fast.workspace import aligned

REPEATS = 100_000
NEAR_ROWS, FAR_ROWS = 128, 784  # tables of 16 KB, and of 100 KB as in the first layer


@numba.njit
def bare_sums(table: Any, lists: Any, lengths: Any, sums: Any) -> None:
    for repeat in range(REPEATS):
        store(sum_rows(table, 0, lists, lengths, repeat & len(lists) - 1), sums)


@numba.njit
def bare_products(table: Any, factors: Any, sums: Any) -> None:
    for repeat in range(REPEATS):
        store(sum_products(table, factors[repeat & len(factors) - 1], ~np.uint64(0)), sums)


def seconds(work: Callable[..., Any], *given: Any) -> float:
    start = time.process_time()
    work(*given)
    return time.process_time() - start


def seconds_for_a_row(table_rows: int) -> float:
    random = np.random.default_rng(0)
    lists = np.sort([random.permutation(table_rows)[:NEAR_ROWS] for _ in range(32)]).astype(np.uint16)
    table, sums = aligned((1, table_rows, LANES), np.int16), aligned((LANES,), np.float32)
    return seconds(bare_sums, table, lists, np.full(len(lists), NEAR_ROWS), sums) / REPEATS / NEAR_ROWS


def seconds_for_a_pair() -> float:
    shapes = ((LANES, LANES), np.int32), ((32, LANES), np.int32), ((LANES,), np.float32)
    return seconds(bare_products, *(aligned(*each) for each in shapes)) / REPEATS / LANES


def terms(engine: FastEngine) -> tuple[int, int]:
    """The table rows that the last step added, and the pairs that it gave to `sum_products`."""
    space, real = engine.space, engine.real
    rows = 2 * space.visible_counts.sum() * len(space.hidden) + space.hidden_counts.sum() * len(space.visible)
    if real is None:
        return rows, 0
    pairs = np.count_nonzero(real.unit_pairs) + np.count_nonzero(real.row_pairs)
    return rows, int(pairs) * len(space.hidden)


def profile(train: Callable[[], Any]) -> dict[str, float]:
    spent: Counter[str] = Counter()
    run, next_inputs = FastEngine.run, engines.next_inputs

    def counted_run(engine: FastEngine, steps: range) -> None:
        spent["kernels"] += seconds(run, engine, steps)
        rows, pairs = terms(engine)
        spent.update(rows=rows * len(steps), pairs=pairs * len(steps))

    def timed_next_inputs(*given: Any) -> Any:
        spent["up"] -= time.process_time()
        passed = next_inputs(*given)
        spent["up"] += time.process_time()
        return passed

    with (
        patch.object(FastEngine, "run", counted_run),
        patch.object(engines, "next_inputs", timed_next_inputs),
    ):
        whole = seconds(train)
    products = spent["pairs"] * seconds_for_a_pair()
    near, far = (spent["rows"] * seconds_for_a_row(rows) + products for rows in (NEAR_ROWS, FAR_ROWS))
    return {
        "`DBN.fit`": whole,
        "the kernels": spent["kernels"],
        "passing the rows up": spent["up"],
        "Lightning, scores, checkpoints and set-up": whole - spent["kernels"] - spent["up"],
        "the kernels' inner loops alone": near,
        "the same, with sparse sums from a table of 100 KB": far,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Profile the ten-layer benchmark.")
    parser.add_argument("--grey", action="store_true", help=f"grey pixels, with {KEPT}")
    parser.add_argument("--avx2", action="store_true", help="hold ratexp to AVX2")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.avx2:
        hold_to_avx2()
    dataset = mnist(os.environ.get("RATEXP_DATA"), **({"threshold": None} if options.grey else {}))
    reconstruction = "probability" if options.grey else "sample"
    train = product("", dataset, Training(threads=1), reconstruction=reconstruction).train
    _warm_up, *rounds = (profile(train) for _ in range(1 + options.rounds))
    print("| part | CPU seconds |\n| --- | --- |")
    for part in rounds[0]:
        print(f"| {part} | {statistics.median(each[part] for each in rounds):.2f} |")


if __name__ == "__main__":
    main()
