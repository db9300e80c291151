"""Does fit_mu recover what was planted? Prints the tables of docs/inference.md.

python -m benchmarks.calibration [--repeats 20] [TABLE ...]
"""

from __future__ import annotations

import argparse
import time
import tracemalloc
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from benchmarks import planted
from ratexp.theory.escort import escort
from ratexp.theory.fit import MuFit, fit_mu, fit_mu_paired
from ratexp.theory.likelihood import fit_rows
from ratexp.theory.ranks import MIN_COUNT
from ratexp.theory.verdict import verdict

MUS = (0.7, 1.3, 2.0)
SIZES = (10**2, 10**3, 10**4, 10**5, 10**6)
FAMILIES: dict[str, Callable[[int], np.ndarray]] = {
    **{f"Zipf {exponent}": partial(planted.zipf, exponent=exponent) for exponent in (0.8, 1.0, 1.2)},
    **{f"log-normal {sigma}": partial(planted.log_normal, sigma=sigma) for sigma in (0.25, 1, 3)},
}
Row = Sequence[object]


def independent_fits(q: np.ndarray, p: np.ndarray, repeats: int, rng: np.random.Generator) -> list[MuFit]:
    samplers = planted.sampler(q), planted.sampler(p)
    return [
        fit_mu(*(planted.counts_of(draw(rng)) for draw in samplers), seed=seed) for seed in range(repeats)
    ]


def paired_fits(q: np.ndarray, deep_of: np.ndarray, repeats: int, rng: np.random.Generator) -> list[MuFit]:
    draw = planted.sampler(q)
    samples = (draw(rng) for _ in range(repeats))
    return [fit_mu_paired(states, deep_of[states], seed=seed) for seed, states in enumerate(samples)]


def outcomes(fits: Sequence[MuFit], mu: float) -> np.ndarray:
    """A row for each fit that is ok: relative error, the same uncorrected, covered, rejected at 5%."""
    rows = [
        (
            fit.mu / mu - 1,
            fit.mu_uncorrected / mu - 1,
            fit.interval[0] <= mu <= fit.interval[1],
            fit.p_value <= 0.05,
        )
        for fit in fits
        if fit.status == "ok"
    ]
    return np.array(rows).reshape(-1, 4)


def exact_mu(q: np.ndarray, p: np.ndarray) -> float:
    """What the fit estimates: its value on the true probabilities, over the ranks that expect min_count."""
    head = q[q * planted.SAMPLES >= MIN_COUNT]
    deep = np.pad(-np.sort(-p), (0, len(head)))[: len(head)]
    return float(fit_rows(head[None], deep[None])[0][0])


def recovery(repeats: int, rng: np.random.Generator) -> Iterator[Row]:
    """Planted escorts, sampled independently. Cells: bias (uncorrected), coverage, rejections."""
    yield "q", "states", "ok", *(f"mu = {mu}" for mu in MUS)
    everything = []
    for name, family in FAMILIES.items():
        for size in SIZES:
            q = family(size)
            fits = [independent_fits(q, escort(q, mu), repeats, rng) for mu in MUS]
            cells = [outcomes(cell, mu) for cell, mu in zip(fits, MUS, strict=True)]
            everything += cells
            shown = [
                _cell(rows) if len(rows) else cell[0].status for rows, cell in zip(cells, fits, strict=True)
            ]
            yield name, f"{size:,}", sum(map(len, cells)), *shown
    pooled = [np.concatenate(everything[index :: len(MUS)]) for index in range(len(MUS))]
    yield "all", "", sum(map(len, pooled)), *map(_cell, pooled)


def paired(repeats: int, rng: np.random.Generator) -> Iterator[Row]:
    """The deep state is a fixed function of the shallow one."""
    yield "q", "p aimed at", "exact mu", "bias (uncorrected), coverage, rejections", "width over independent"
    for name, q in _two_layers().items():
        targets = {f"escort {mu}": escort(q, mu) for mu in (1.1, 1.3, 2)}
        targets |= {"rippled 1.3": planted.rippled(q, 1.3, 0.4), "geometric": planted.geometric(30, 0.8)}
        for target, aim in targets.items():
            deep_of = planted.map_onto(q, aim)
            p = np.bincount(deep_of, q)
            fits, mu = paired_fits(q, deep_of, repeats, rng), exact_mu(q, p)
            ratio = _width(fits) / _width(independent_fits(q, p, 3, rng))
            yield name, target, f"{mu:.3f}", _cell(outcomes(fits, mu)), f"{ratio:.2f}"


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
        yield name, *(tally[word] for word in words), int(outcomes(fits, 1)[:, 3].sum())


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
    return {"Zipf 1.0, 10,000": planted.zipf(10**4), "log-normal 2, 10,000": planted.log_normal(10**4, 2)}


def _cell(rows: np.ndarray) -> str:
    bias, uncorrected, covered, rejected = rows.mean(axis=0)
    return f"{bias:+.1%} ({uncorrected:+.1%}), {covered:.0%}, {rejected:.0%}"


def _width(fits: Sequence[MuFit]) -> float:
    return float(np.mean([fit.interval[1] - fit.interval[0] for fit in fits if fit.interval]))


def _cost(call: Callable[[], MuFit]) -> str:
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
    tables = {table.__name__: table for table in (recovery, paired, verdicts, timings)}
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
