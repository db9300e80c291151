"""How mu changes along a sweep's networks and with its keys, in words."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from ratexp.framework.pages.text import counted, joined

_LEVEL = 0.05  # of the test that mu differs between a key's values
_LISTED_VALUES = 5
_NAMED_KEYS = 3


def of_sweep(summary: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    """A sentence on depth, and one for each of the first swept keys but the seed, where there is a mu."""
    fitted = summary.dropna(subset="mu").astype({"mu": float}).sort_values(["job", "layer"]).groupby("job")
    mus, values = fitted["mu"].agg(["first", "last", "mean", "size"]), fitted[list(keys)].first()
    varied = [key for key in keys if key != "seed" and values[key].nunique() > 1]
    sentences = _along_layers(mus[mus["size"] > 1])
    for key in varied[:_NAMED_KEYS]:
        sentence = f"With {key}, the mu of the first fitted pair {_change(mus['first'], values[key])}"
        if (mus["size"] > 1).any():
            sentence += f", and the mean over all fitted pairs {_change(mus['mean'], values[key])}"
        sentences.append(f"{sentence}.")
    return sentences


def _along_layers(mus: pd.DataFrame) -> list[str]:
    """A sentence that compares the `first` and `last` mu of the jobs, if there are any."""
    if mus.empty:
        return []
    rising = (mus["last"] > mus["first"]).sum()
    return [
        f"From a network's first fitted pair to its last, mu rises in {rising} of the "
        f"{counted(len(mus), 'job')} with two or more, and goes from {mus['first'].mean():.2f} to "
        f"{mus['last'].mean():.2f} on average."
    ]


def _change(mus: pd.Series, values: pd.Series) -> str:
    """How the jobs' mu goes with their values of one key, such as "falls (2.08 at 4 and 1.81 at 8)"."""
    from scipy.stats import f_oneway

    groups = mus.groupby(values, sort=False)
    means = groups.mean()
    numbers = pd.to_numeric(means.index.to_series(), errors="coerce")
    is_ordered = numbers.notna().all()
    means = means.loc[numbers.sort_values().index] if is_ordered else means

    if groups.size().max() == 1:
        change = "has only one job for each value, so any change may be chance"
    elif not f_oneway(*(each for _, each in groups)).pvalue < _LEVEL:
        change = "differs by no more than chance could explain"
    elif is_ordered and means.is_monotonic_increasing:
        change = "rises"
    elif is_ordered and means.is_monotonic_decreasing:
        change = "falls"
    else:
        change = "differs"

    if len(means) > _LISTED_VALUES:
        return (
            f"{change} (from {means.min():.2f} at {means.idxmin()} to {means.max():.2f} at {means.idxmax()})"
        )
    return f"{change} ({joined(f'{mu:.2f} at {value}' for value, mu in means.items())})"
