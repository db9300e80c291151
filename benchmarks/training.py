"""Time ratexp and its peers on one epoch of each of ten layers on MNIST, and print the docs' table.

    pip install -e '.[benchmark]'
    python benchmarks/training.py [--grey] [--avx2] [--gpu | --cpu-time] [--rounds 5]

The trainers take turns. On a CPU, the two libraries that are far slower than the rest get one turn only.
ratexp is timed through `DBN.fit`, with Lightning, scores, checkpoints and the passing of the data up to each
next layer. The others get each layer's input ready made. Quality is the first layer's, on the test set.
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
from functools import partial
from pathlib import Path

import torch
import training_peers as peers
from avx2 import hold_to_avx2
from threadpoolctl import threadpool_limits

from ratexp.contracts import Dataset, Training
from ratexp.data.mnist import mnist
from ratexp.models import engines
from ratexp.models.dbn import DBN
from ratexp.models.learner import reconstruction_error
from ratexp.models.likelihood import log_likelihood
from ratexp.models.rbm import RBM

WIDTHS = (500, 250, 120, 60, 30, 25, 20, 15, 10, 5)
SEEDS_AT_ONCE = 32
SETTLE_SECONDS = 0.3  # the last trainer's idle threads spin for a while
FAR_SLOWER = ("rbms", "learnergy")
KEPT = "`reconstruction=probability`"


@dataclass
class Contender:
    """`train` does the work for `models` networks and returns a first layer."""

    name: str
    train: Callable[[], RBM | None]
    is_peer: bool = False
    models: int = 1
    seconds: list[float] = field(default_factory=list)
    first_layer: RBM | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def take_turn(self, clock: Callable[[], float]) -> None:
        time.sleep(SETTLE_SECONDS)
        start = clock()
        self.first_layer = self.train()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        self.seconds.append((clock() - start) / self.models)
        print(f"{self.name}: {self.seconds[-1]:.2f} s", file=sys.stderr)


def network(dataset: Dataset, reconstruction: str = "sample") -> DBN:
    states = "threshold" if dataset.train_samples.is_binary else "probability"
    return DBN(WIDTHS, 1, peers.BATCH, peers.RATE, states=states, reconstruction=reconstruction)


def product(name: str, dataset: Dataset, training: Training, seeds: int = 1, **options: str) -> Contender:
    def train() -> RBM | None:
        model = network(dataset, **options)
        with tempfile.TemporaryDirectory() as folder:
            each = [
                replace(training, seed=seed, checkpoints=Path(folder, str(seed))) for seed in range(seeds)
            ]
            if seeds > 1:
                return model.fit_together(dataset, each)
            model.fit(dataset, each[0])
        return model.rbms[0]

    return Contender(name, train, models=seeds)


def layer_inputs(dataset: Dataset, training: Training) -> list[torch.Tensor]:
    """What ratexp's layers train on. Making them also loads ratexp's kernels."""
    model, rows = network(dataset), [dataset.train]
    model.fit(dataset, training)
    for rbm in model.rbms[:-1]:
        rows.append(model.next_states(rbm, rows[-1]))
    device = "cuda" if training.accelerator == "gpu" else "cpu"
    return [torch.tensor(each, dtype=torch.float32, device=device) for each in rows]


def contenders(dataset: Dataset, training: Training) -> list[Contender]:
    on_gpu, inputs = training.accelerator == "gpu", layer_inputs(dataset, training)

    def other(name: str, peer: peers.Peer, is_peer: bool = True) -> Contender:
        for rows, width in zip(inputs, WIDTHS, strict=True):  # imports and first calls are not timed
            peer(rows[: 4 * peers.BATCH], width)
        return Contender(name, lambda: [*map(peer, inputs, WIDTHS)][0], is_peer)  # noqa: RUF015

    found = [product("**ratexp**", dataset, training), other("plain PyTorch loop", peers.plain_loop)]
    if not dataset.train_samples.is_binary:
        found += [
            product(f"**ratexp**, {KEPT}", dataset, training, reconstruction="probability"),
            other(f"plain PyTorch loop, {KEPT}", partial(peers.plain_loop, reconstruction="probability")),
        ]
    if on_gpu:
        found.append(product(f"ratexp, each of {SEEDS_AT_ONCE} seeds", dataset, training, SEEDS_AT_ONCE))
    else:
        found.append(other("scikit-learn", peers.scikit_learn))
    found += [
        other("rbms (its update alone)", peers.rbms),
        other("learnergy (CD-1)", peers.learnergy),
        other("bare products, float32", peers.bare_products(torch.float32), is_peer=False),
    ]
    if on_gpu or torch.backends.cpu.get_cpu_capability() == "AVX512":
        found.append(other("bare products, bfloat16", peers.bare_products(torch.bfloat16), is_peer=False))
    return found


def print_table(results: list[Contender], dataset: Dataset) -> None:
    best, test = min(one.median for one in results if one.is_peer), dataset.test_samples
    columns = ["trainer", "seconds", "range", "speed against the quickest peer", "reconstruction error"]
    rows = [columns + ["log-likelihood, bits"] * test.is_binary]
    rows.append(["---"] * len(rows[0]))
    for one in results:
        spread = f"{min(one.seconds):.2f}-{max(one.seconds):.2f}" if len(one.seconds) > 1 else "one turn"
        rows.append([one.name, f"{one.median:.2f}", spread, f"{best / one.median:.1f}x"])
        if one.first_layer is not None:
            rows[-1].append(f"{reconstruction_error(one.first_layer, dataset.test):.4f}")
            if test.is_binary:
                rows[-1].append(f"{log_likelihood(one.first_layer, test).value:.0f}")
    for row in rows:
        print("|", " | ".join(row + [""] * (len(rows[0]) - len(row))), "|")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--grey", action="store_true", help="grey pixels, with probabilities passed up")
    parser.add_argument("--avx2", action="store_true", help="hold every trainer to AVX2")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--gpu", action="store_true", help="compare on a CUDA GPU")
    mode.add_argument("--cpu-time", action="store_true", help="one thread, timed by the CPU time it gets")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.avx2:
        hold_to_avx2()
    training = Training(accelerator="gpu", engine="batched") if options.gpu else Training()
    training = replace(training, threads=1 if options.cpu_time else None)
    threads = engines.thread_count(training)
    dataset = mnist(os.environ.get("RATEXP_DATA"), **({"threshold": None} if options.grey else {}))
    torch.manual_seed(0)
    torch.set_num_threads(threads)
    running = results = contenders(dataset, training)
    with threadpool_limits(threads):
        for _ in range(options.rounds):
            for one in running:
                one.take_turn(time.process_time if options.cpu_time else time.perf_counter)
            running = [one for one in running if options.gpu or not one.name.startswith(FAR_SLOWER)]
    hardware = torch.cuda.get_device_name() if options.gpu else torch.backends.cpu.get_cpu_capability()
    print(f"{hardware}, threads: {threads}, median of {options.rounds} rounds\n")
    print_table(results, dataset)


if __name__ == "__main__":
    main()
