"""Time ratexp and its peers on one epoch of each of ten layers on MNIST, and print the docs' table.

    pip install -e '.[benchmark]'
    python benchmarks/training.py [--gpu | --cpu-time] [--rounds 3]

Every trainer takes its turn in each round. ratexp is timed through `DBN.fit`, with Lightning, scores,
checkpoints and the passing of the data up to each next layer. The others get each layer's input ready made.
Quality is the first layer's, on the test set.
On a machine that is not idle, use --cpu-time: the peers' threads crawl when they must share their cores.
"""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
import training_peers as peers
from threadpoolctl import threadpool_limits

from ratexp.contracts import Dataset, Training
from ratexp.data.mnist import mnist
from ratexp.models import engines
from ratexp.models.dbn import DBN
from ratexp.models.likelihood import log_likelihood
from ratexp.models.rbm import RBM
from ratexp.models.scores import reconstruction_error

WIDTHS = (500, 250, 120, 60, 30, 25, 20, 15, 10, 5)
SEEDS_AT_ONCE = 32
SETTLE_SECONDS = 0.3  # the last trainer's idle threads spin for a while


@dataclass
class Contender:
    """`train` does the work for `models` networks and returns a first layer."""

    name: str
    train: Callable[[], RBM | None]
    is_peer: bool = False
    models: int = 1
    seconds: list[float] = field(default_factory=list)
    first_layer: RBM | None = None

    def take_turn(self, clock: Callable[[], float]) -> None:
        time.sleep(SETTLE_SECONDS)
        start = clock()
        self.first_layer = self.train()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        self.seconds.append((clock() - start) / self.models)
        print(f"{self.name}: {self.seconds[-1]:.2f} s", file=sys.stderr)


def product(name: str, dataset: Dataset, training: Training, seeds: int = 1) -> Contender:
    def train() -> RBM | None:
        model = DBN(WIDTHS, epochs=1, batch_size=peers.BATCH, learning_rate=peers.RATE)
        with tempfile.TemporaryDirectory() as folder:
            each = [
                replace(training, seed=seed, checkpoints=Path(folder, str(seed))) for seed in range(seeds)
            ]
            if seeds > 1:
                return model.fit_together(dataset, each)
            model.fit(dataset, each[0])
        return model.rbms[0]

    return Contender(name, train, models=seeds)


def contenders(dataset: Dataset, training: Training) -> list[Contender]:
    on_gpu = training.accelerator == "gpu"
    network = DBN(WIDTHS, epochs=1)
    network.fit(dataset, training)
    inputs = [
        torch.tensor(rows, dtype=torch.float32, device="cuda" if on_gpu else "cpu")
        for rows in (dataset.train, *network.encode(dataset.train)[:-1])
    ]

    def other(name: str, peer: peers.Peer, is_peer: bool = False) -> Contender:
        for rows, width in zip(inputs, WIDTHS, strict=True):  # imports and first calls are not timed
            peer(rows[: 4 * peers.BATCH], width)
        return Contender(name, lambda: [*map(peer, inputs, WIDTHS)][0], is_peer)  # noqa: RUF015

    if on_gpu:
        ours = [product(f"ratexp, each of {SEEDS_AT_ONCE} seeds", dataset, training, SEEDS_AT_ONCE)]
    else:
        ours = [
            product("ratexp, `engine=batched`", dataset, replace(training, engine="batched")),
            product("ratexp, `engine=reference`", dataset, replace(training, engine="reference")),
            other("scikit-learn", peers.scikit_learn, is_peer=True),
        ]
    return [
        product("**ratexp**", dataset, training),
        *ours,
        other("rbms (its update alone)", peers.rbms, is_peer=True),
        other("learnergy (CD-1)", peers.learnergy, is_peer=True),
        other("plain PyTorch loop", peers.plain_loop, is_peer=True),
        other("bare products, float32", peers.bare_products(torch.float32)),
        other("bare products, bfloat16", peers.bare_products(torch.bfloat16)),
    ]


def print_table(results: list[Contender], dataset: Dataset) -> None:
    best = min((one for one in results if one.is_peer), key=lambda one: statistics.median(one.seconds))
    columns = f"seconds | range | speed against {best.name} | log-likelihood, bits | reconstruction error"
    print(f"| trainer | {columns} |")
    print("| --- | --- | --- | --- | --- | --- |")
    for one in results:
        median, quality = statistics.median(one.seconds), " | "
        if one.first_layer is not None:
            likelihood = log_likelihood(one.first_layer, dataset.test_samples)
            quality = f"{likelihood.value:.0f} | {reconstruction_error(one.first_layer, dataset.test):.4f}"
        spread = f"{min(one.seconds):.2f}-{max(one.seconds):.2f}"
        print(
            f"| {one.name} | {median:.2f} | {spread} | {np.median(best.seconds) / median:.1f}x | {quality} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--gpu", action="store_true", help="compare on a CUDA GPU")
    parser.add_argument("--rounds", type=int, default=3)
    mode.add_argument("--cpu-time", action="store_true", help="one thread, timed by the CPU time it gets")
    options = parser.parse_args()
    training = Training(accelerator="gpu", engine="batched") if options.gpu else Training()
    training = replace(training, threads=1 if options.cpu_time else None)
    threads = engines.thread_count(training)
    dataset = mnist(os.environ.get("RATEXP_DATA"))
    torch.manual_seed(0)
    torch.set_num_threads(threads)
    results = contenders(dataset, training)
    with threadpool_limits(threads):
        for _ in range(options.rounds):
            for one in results:
                one.take_turn(time.process_time if options.cpu_time else time.perf_counter)
    hardware = torch.cuda.get_device_name() if options.gpu else torch.backends.cpu.get_cpu_capability()
    print(f"{hardware}, threads: {threads}, median of {options.rounds} rounds\n")
    print_table(results, dataset)


if __name__ == "__main__":
    main()
