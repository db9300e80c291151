"""Do the fits recover what was planted? Prints the tables of docs/calibration.md.

python -m benchmarks.calibration [--repeats 20] [TABLE ...]
"""

from __future__ import annotations

import argparse
import time
import tracemalloc
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from benchmarks import planted
from ratexp.theory.escort import escort
from ratexp.theory.fit import MuFit, fit_head, fit_mu, fit_mu_paired
from ratexp.theory.parents import ParentFit, fit_by_parent
from ratexp.theory.ranks import MIN_COUNT
from ratexp.theory.verdict import verdict

MUS = (0.7, 1.3, 2.0)
SHARPER = (1.1, 1.3, 2.0)
SIZES = (10**2, 10**3, 10**4, 10**5, 10**6)
FAMILIES: dict[str, Callable[[int], np.ndarray]] = {
    **{f"Zipf {exponent}": partial(planted.zipf, exponent=exponent) for exponent in (0.8, 1.0, 1.2)},
    **{f"log-normal {sigma}": partial(planted.log_normal, sigma=sigma) for sigma in (0.25, 1, 3)},
}
Row = Sequence[object]


def independent_fits(q: np.ndarray, p: np.ndarray, repeats: int, rng: np.random.Generator) -> list[MuFit]:
    """So many fits, each to a fresh sample of q and an independent one of p."""
    samplers = planted.sampler(q), planted.sampler(p)
    return [
        fit_mu(*(planted.counts_of(draw(rng)) for draw in samplers), seed=seed) for seed in range(repeats)
    ]


def paired_fits(
    draw: planted.PairSampler, repeats: int, rng: np.random.Generator, fit: Callable = fit_mu_paired
) -> list[MuFit]:
    """So many fits, each to a fresh sample that is seen in both layers."""
    return [fit(*draw(rng), seed=seed) for seed in range(repeats)]


def outcomes(fits: Sequence[MuFit | ParentFit], mu: float) -> np.ndarray:
    """A row for each fit that is ok: relative error, covered, rejected at 5%, judged to fail."""
    rows = [
        (
            fit.mu / mu - 1,
            fit.interval[0] <= mu <= fit.interval[1],
            fit.p_value <= 0.05,
            verdict(fit).word == "fails",
        )
        for fit in fits
        if fit.status == "ok"
    ]
    return np.array(rows).reshape(-1, 4)


def recovery(repeats: int, rng: np.random.Generator) -> Iterator[Row]:
    """Planted escorts, sampled independently. Cells: bias, coverage, rejections."""
    layers = ((f"{name}, {size:,}", family(size)) for name, family in FAMILIES.items() for size in SIZES)
    return _recovered(layers, MUS, lambda q, p: independent_fits(q, p, repeats, rng))


def fixed(repeats: int, rng: np.random.Generator) -> Iterator[Row]:
    """Escorts by rank, where the deep state is a function of the shallow one. Cells as in `recovery`."""
    return _recovered(
        _two_layers().items(), SHARPER, lambda q, p: paired_fits(planted.fixed_map(q, p), repeats, rng)
    )


def random(repeats: int, rng: np.random.Generator) -> Iterator[Row]:
    """The same, where a random map turns the shallow state into the deep one."""
    layers = _two_layers() | {
        "Zipf 1.0, 30": planted.zipf(30),
        "log-normal 1, 1,000": planted.log_normal(1000, 1),
    }
    return _recovered(
        layers.items(), SHARPER, lambda q, p: paired_fits(planted.random_map(q, p), repeats, rng)
    )


def head(repeats: int, rng: np.random.Generator) -> Iterator[Row]:
    """Planted escorts of undersampled layers, by a random map, on half as many samples. Cells as above."""
    layers = ((f"{name} ({_sparsity(q)})", q) for name, q in _sparse_layers().items())
    return _recovered(
        layers,
        SHARPER,
        lambda q, p: paired_fits(planted.random_map(q, p), max(1, repeats // 2), rng, fit_head),
    )


def parent(repeats: int, rng: np.random.Generator) -> Iterator[Row]:
    """Random maps that are escorts state by state. Cells: bias, coverage, rejections."""
    layers = _two_layers() | {
        "Zipf 1.0, 30": planted.zipf(30),
        "Zipf 0.8, 10,000": planted.zipf(10**4, 0.8),
        "Zipf 0.75, 1,000,000": planted.zipf(10**6, 0.75),
        "log-normal 0.5, 1,000": planted.log_normal(1000, 0.5),
        "log-normal 1, 1,000": planted.log_normal(1000, 1),
        "log-normal 2.5, 1,000,000": planted.log_normal(10**6, 2.5),
    }
    return _recovered(
        layers.items(),
        SHARPER,
        lambda q, p: paired_fits(planted.random_map(q, p), repeats, rng, fit_by_parent),
    )


def power(repeats: int, rng: np.random.Generator) -> Iterator[Row]:
    """Pairs that are no escort, on a quarter as many samples of each q. Cells: rejected, failed, judged."""
    yield "p", "paired, by rank", "head only", "by parent"
    sparse = [planted.zipf(10**6, 0.75), planted.log_normal(10**6, 2.5)]
    readings = (
        (fit_mu_paired, _two_layers().values()),
        (fit_head, sparse),
        (fit_by_parent, _two_layers().values()),
    )
    targets: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        **{f"mu = 1.3, rippled by {x}": partial(planted.rippled, mu=1.3, size=x) for x in (0.05, 0.2, 0.6)},
        "geometric, ratio 0.9": lambda q: planted.geometric(300, 0.9),
        "q cut off after 50": partial(planted.cut_off, ranks=50),
        "mu = 1.3, tail moved to the head": partial(planted.tail_removed, mu=1.3),
        "mu = 1.3, dealt to other states": partial(planted.dealt_anew, mu=1.3),
    }
    maps = {name: lambda q, p=p: planted.random_map(q, p(q)) for name, p in targets.items()}
    maps["q merged at random, 4 into 1"] = lambda q: planted.merging_map(q, len(q) // 4)
    for name, make in maps.items():
        cells = [
            np.concatenate(
                [outcomes(paired_fits(make(q), max(1, repeats // 4), rng, fit), 1) for q in layers]
            )
            for fit, layers in readings
        ]
        yield name, *(f"{rows[:, 2].sum():.0f}, {rows[:, 3].sum():.0f} of {len(rows)}" for rows in cells)


def verdicts(repeats: int, rng: np.random.Generator) -> Iterator[Row]:
    """The verdict rule and the test's power, on a quarter as many independent samples of each q."""
    words = ("holds", "holds approximately", "fails", "cannot tell")
    yield "p", *words, "rejected at 5%"
    layers = _two_layers().values()
    accounts: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        **{f"escort, mu = {mu}": partial(escort, mu=mu) for mu in (0.7, 1, 1.03, 1.1, 1.3, 2)},
        **{
            f"mu = 1.3, rippled by {size}": partial(planted.rippled, mu=1.3, size=size)
            for size in (0.05, 0.2, 0.6)
        },
        "mu = 1.3, tail moved to the head": partial(planted.tail_removed, mu=1.3),
        **{f"q cut off after {ranks}": partial(planted.cut_off, ranks=ranks) for ranks in (20, 300)},
        **{f"geometric, ratio {r}": lambda q, r=r: planted.geometric(len(q), r) for r in (0.5, 0.8, 0.99)},
        "q merged at random, 4 into 1": lambda q: planted.merged_at_random(q, len(q) // 4),
    }
    for name, account in accounts.items():
        fits = [fit for q in layers for fit in independent_fits(q, account(q), max(1, repeats // 4), rng)]
        tally = Counter(verdict(fit).word for fit in fits)
        yield name, *(tally[word] for word in words), int(outcomes(fits, 1)[:, 2].sum())


def timings(repeats: int, rng: np.random.Generator) -> Iterator[Row]:
    """One fit with its interval and p-value: CPU seconds, best of 2, and peak MB."""
    yield "q", "M", "resolved", "fit_mu", "fit_mu_paired"
    for name, q in {"Zipf 1.0, 100,000": planted.zipf(10**5), "log-normal 1, M / 20": None}.items():
        for samples in (60_000, 600_000):
            shallow = planted.log_normal(samples // 20, 1) if q is None else q
            states = planted.sampler(shallow, samples)(rng)
            both = states, planted.map_onto(shallow, escort(shallow, 1.3))[states]
            calls = partial(fit_mu, *map(planted.counts_of, both)), partial(fit_mu_paired, *both)
            yield name, f"{samples:,}", f"{calls[0]().resolved:,}", *map(_cost, calls)


def _two_layers() -> dict[str, np.ndarray]:
    """Two well-sampled q of different shapes, by name."""
    return {"Zipf 1.0, 10,000": planted.zipf(10**4), "log-normal 2, 10,000": planted.log_normal(10**4, 2)}


def _sparse_layers() -> dict[str, np.ndarray]:
    """From too short or too flat a head to an ample one. MNIST's layer of 60 units is like Zipf 0.75."""
    zipfs = (0.5, 10**5), (0.5, 50_000), (0.65, 10**6), (0.65, 200_000), (0.75, 10**6), (0.85, 10**6)
    return {f"Zipf {a}, {size:,}": planted.zipf(size, a) for a, size in zipfs} | {
        f"log-normal {sigma}, 1,000,000": planted.log_normal(10**6, sigma) for sigma in (2, 2.5)
    }


def _sparsity(q: np.ndarray) -> str:
    """For one sample of q: the share of rows alone in a state, the resolved ranks, and their share."""
    counts = planted.counts_of(planted.sampler(q)(np.random.default_rng(0)))
    resolved = counts[counts >= MIN_COUNT]
    return f"{(counts == 1).sum() / counts.sum():.0%}, {len(resolved)}, {resolved.sum() / counts.sum():.0%}"


def _recovered(
    layers: Iterable[tuple[str, np.ndarray]], mus: Sequence[float], fits_of: Callable[..., list[MuFit]]
) -> Iterator[Row]:
    """A row for each layer, a column for each mu, and a last row that pools them."""
    yield "q", "judged", *(f"mu = {mu}" for mu in mus), "all", "wrongly fails"
    table = []
    for name, q in layers:
        table.append([outcomes(fits_of(q, escort(q, mu)), mu) for mu in mus])
        yield name, *_summary(table[-1], mus)
    yield "**all**", *_summary([np.concatenate(column) for column in zip(*table, strict=True)], mus)


def _summary(cells: list[np.ndarray], mus: Sequence[float]) -> Row:
    """A table's row from the `outcomes` at each mu: fits judged, a cell each, all pooled, wrong failures."""
    pooled = np.concatenate(cells)
    fails = sum(int(rows[:, 3].sum()) for rows, mu in zip(cells, mus, strict=True) if mu > 1)
    return f"{len(pooled):,}", *map(_cell, [*cells, pooled]), fails


def _cell(rows: np.ndarray) -> str:
    """The mean bias, the coverage and the share rejected, of these `outcomes`."""
    if not len(rows):
        return ""
    bias, covered, rejected, _ = rows.mean(axis=0)
    return f"{bias:+.1%}, {covered:.0%}, {rejected:.0%}"


def _cost(call: Callable[[], MuFit]) -> str:
    """The call's CPU seconds, best of two, and its peak memory."""
    seconds = []
    for _ in range(2):
        start = time.process_time()
        call()
        seconds.append(time.process_time() - start)
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{min(seconds):.2f} s, {peak / 1e6:.0f} MB"


def main() -> None:
    tables = {
        table.__name__: table for table in (recovery, fixed, random, head, parent, power, verdicts, timings)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables), help=f"any of: {', '.join(tables)}")
    parser.add_argument("--repeats", type=int, default=20, help="samples for each cell")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(tables):
        parser.error(f"no table is named {', '.join(unknown)}; choose from {', '.join(tables)}")
    for name in options.tables:
        print(f"\n{name}: {tables[name].__doc__}\n")
        for index, row in enumerate(tables[name](options.repeats, np.random.default_rng(0))):
            print("|", " | ".join(map(str, row)), "|", flush=True)
            if not index:
                print("|" + " --- |" * len(row))


if __name__ == "__main__":
    main()
