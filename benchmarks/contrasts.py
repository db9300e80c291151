"""How often a contrast's interval covers a planted effect, and how often an answer claims one that is absent.

    python benchmarks/contrasts.py [--sweeps 4000]

Each made-up sweep has three settings and eight layers. A seed's luck is shared between its settings where
seeds are paired, and neighbouring layers are correlated. The settings' spreads differ by a factor of two.
"""

from __future__ import annotations

import argparse

import numpy as np
import pandas as pd

from ratexp.framework.comparing.contrasts import LEVEL, differences, holm

LAYERS = 8
SPREADS = (1.0, 2.0, 0.5)  # of the baseline, and of the two other settings
EFFECT = 1.5


def contrasts(
    rng: np.random.Generator, seeds: int, paired: bool, effect: float, skewed: bool
) -> pd.DataFrame:
    """One sweep's contrasts of both settings with the baseline."""

    def noise() -> np.ndarray:
        drawn = rng.normal(size=(seeds, LAYERS + 1))
        correlated = (drawn[:, 1:] + drawn[:, :-1]) / np.sqrt(2)
        return (np.exp(correlated / 2) - np.exp(1 / 8)) / 0.6 if skewed else correlated

    luck = 2 * noise() if paired else 0
    settings = []
    for place, spread in enumerate(SPREADS):
        values = luck + spread * noise() + effect * (place > 0)
        settings.append(pd.DataFrame(values, np.arange(seeds) + (0 if paired else 100 * place)))
    rows = [differences(setting, settings[0]) for setting in settings[1:]]
    return pd.DataFrame(
        {name: np.concatenate([each[name] for each in rows]) for name in ("low", "high", "p_value")}
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sweeps", type=int, default=4000)
    sweeps = parser.parse_args().sweeps
    rng = np.random.default_rng(0)
    print("| noise | seeds | interval | covers the effect | claims an absent effect |\n" + "| --- " * 5 + "|")
    for skewed in (False, True):
        for seeds in (3, 5, 10):
            for paired in (True, False):
                covered, claimed = [], []
                for _ in range(sweeps):
                    planted, absent = (contrasts(rng, seeds, paired, size, skewed) for size in (EFFECT, 0))
                    covered.append(np.mean((planted["low"] <= EFFECT) & (planted["high"] >= EFFECT)))
                    claimed.append(holm(absent["p_value"]).min() < LEVEL)
                kind = f"{'skewed' if skewed else 'normal'} | {seeds} | {'paired' if paired else 'Welch'}"
                print(f"| {kind} | {np.mean(covered):.1%} | {np.mean(claimed):.1%} |", flush=True)


if __name__ == "__main__":
    main()
