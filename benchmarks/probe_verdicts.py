"""How often components="auto" says that the escort holds, where it was planted and where it was not.

    python benchmarks/probe_verdicts.py

Each kind of network is probed with several seeds, at 2,500 and at 12,500 rows. "At one size" is the verdict
at the chosen number of components alone, and "auto" is what is left after the neighbouring sizes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise, product

import torch
from torch import Tensor, nn

from ratexp.analyses.pairs import pair_row
from ratexp.probing.batches import GivenRows
from ratexp.probing.reading import read
from ratexp.probing.states import ProbeOptions
from ratexp.theory.ranks import MIN_COUNT

SEEDS, ROWS = 8, (2_500, 12_500)
WIDTH, BITS, DEPTH = 64, 16, 5
Case = tuple[nn.Module, Tensor]


class PlantedBits(nn.Module):
    """Independent bits whose odds are raised to the power `mu`, spread over many units.

    Each bit has a direction of its own, shorter than the last one's. So the first k components give back the
    first k bits, and their distribution is an exact escort for any k. The input is uniform noise.
    """

    def __init__(self, mu: float) -> None:
        super().__init__()
        self.chance = torch.sigmoid(torch.tensor(-0.6 * mu))
        self.directions = torch.linalg.qr(torch.randn(WIDTH, BITS))[0] * 0.7 ** torch.arange(BITS)

    def forward(self, noise: Tensor) -> Tensor:
        return (noise < self.chance).float() @ self.directions.T


class SideBySide(nn.ModuleList):
    def forward(self, rows: Tensor) -> list[Tensor]:
        return [layer(rows) for layer in self]


def clusters(rows: int) -> Tensor:
    """Rows around 30 centres whose sizes follow Zipf's law, so that the states differ in their chances."""
    centre = torch.multinomial(1 / torch.arange(1.0, 31), rows, replacement=True)
    return torch.randn(30, WIDTH)[centre] + torch.randn(rows, WIDTH)


def stack(activation: Callable[[], nn.Module]) -> nn.Module:
    return nn.Sequential(*(nn.Sequential(nn.Linear(WIDTH, WIDTH), activation()) for _ in range(DEPTH)))


def transformer(rows: int) -> Case:
    layers = [nn.TransformerEncoderLayer(32, 2, 64, batch_first=True) for _ in range(DEPTH)]
    words = torch.multinomial(1 / torch.arange(1.0, 201), 4 * rows, replacement=True).view(rows, 4)
    return nn.Sequential(nn.Embedding(200, 32), *layers), words


def planted(*powers: float) -> Callable[[int], Case]:
    return lambda rows: (SideBySide(map(PlantedBits, powers)), torch.rand(rows, BITS))


CASES: dict[str, Callable[[int], Case]] = {
    "planted escorts, mu = 1.5": planted(1, 1.5, 2.25),
    "planted, no change": planted(1.5, 1.5, 1.5),
    "planted, flatter": planted(2.25, 1.5, 1),
    "linear maps": lambda rows: (stack(nn.Identity), clusters(rows)),
    "untrained, tanh": lambda rows: (stack(nn.Tanh), clusters(rows)),
    "untrained, ReLU": lambda rows: (stack(nn.ReLU), clusters(rows)),
    "untrained transformer": transformer,
}


def count_verdicts(make: Callable[[int], Case]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for seed, rows in product(range(SEEDS), ROWS):
        torch.manual_seed(seed)
        module, inputs = make(rows)
        names = [name for name, child in module.named_children() if not isinstance(child, nn.Embedding)]
        layers = read(module, GivenRows(inputs, 1024, "inputs"), None, ProbeOptions(names)).layers()
        for pair in pairwise(layers):
            counts["pairs"] += 1
            alone = pair_row(*(replace(layer, neighbours={}) for layer in pair), seed, MIN_COUNT)
            if alone["verdict"].startswith("holds"):
                counts["one size"] += 1
                counts[pair_row(*pair, seed, MIN_COUNT)["verdict"]] += 1
    return counts


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(
        "| network | pairs | hold at one size, at least approximately | auto: approximately | auto: holds |"
    )
    print("| --- " * 5 + "|")
    for name, make in CASES.items():
        counts = count_verdicts(make)
        cells = [counts[key] for key in ("pairs", "one size", "holds approximately", "holds")]
        print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)
