"""By how much two settings differ, with intervals from the spread between seeds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ratexp.framework.comparing.settings import SEED, as_typed, is_same_value, unknown

LEVEL = 0.05
COLUMNS = ["value", "baseline", "layer", "n", "paired", "difference", "low", "high", "p_value"]
_FURTHER = ["sd", "seeds", "seeds_higher"]
_DIGITS = 12  # what lies beyond is rounding noise, which must not pass for a steady difference


def contrast_table(
    summary: pd.DataFrame,
    keys: Sequence[str],
    key: str,
    metrics: Sequence[str],
    singles: Collection[str],
    baseline: Any = None,
) -> pd.DataFrame:
    """A row for each setting that is not the baseline of `key`, each metric and each layer that both have.

    `summary` has a row for each job and layer, with its `seed`, its `setting` and the other `keys`. The
    metrics among `singles` have one value for a job, and so no layer.
    """
    others = [each for each in keys if each != key]
    settings = summary.drop_duplicates("setting").set_index("setting")[list(keys)].dropna(subset=key)
    first = _baseline_among(list(settings[key].unique()), baseline, key)

    # A row for each setting and seed, and a column for each metric and layer.
    wide = summary.set_index(["setting", SEED, "layer"])[list(metrics)].astype(float).unstack("layer")
    places = [(metric, layer) for metric, layer in wide if metric not in singles or layer == 1]
    by_setting = {name: rows.droplevel(0) for name, rows in wide[places].groupby(level=0)}
    where = pd.DataFrame(places, columns=["metric", "layer"])
    where["layer"] = where["layer"].astype("Int64").mask(where["metric"].isin(list(singles)))

    tables = []
    for name, base in _pairs(settings, key, first):
        held = settings.loc[name, others].combine_first(settings.loc[base, others]).to_dict()
        named = where.assign(**held, key=key, value=settings.at[name, key], baseline=first)
        tables.append(named.assign(**differences(by_setting[name], by_setting[base])))
    columns = ["key", "metric", *others, *COLUMNS, *_FURTHER]
    if not tables:
        return pd.DataFrame(columns=columns)
    table = pd.concat(tables, ignore_index=True)[columns]
    return table[table["n"] > 0].reset_index(drop=True)


def differences(values: pd.DataFrame, baseline: pd.DataFrame) -> dict[str, np.ndarray]:
    """For each column, the mean of `values` less that of `baseline`, with its 95% interval and p-value.

    Both have a row for each seed, and only finite values count. A column is paired by seed if at least
    half of the smaller side's seeds are on the other too, and two of them unless that side has only one.
    Otherwise it gets Welch's interval, and `n` counts the smaller side.
    """
    from scipy.special import stdtr, stdtrit  # which `ratexp ls` should not wait for

    seeds = min(len(values), len(baseline))
    ours, theirs = (side.where(np.isfinite(side)).to_numpy() for side in values.align(baseline))
    gaps = (ours - theirs).round(_DIGITS)
    shared, gap, gap_variance = _moments(gaps)
    (n_ours, mean_ours, variance_ours), (n_theirs, mean_theirs, variance_theirs) = map(
        _moments, (ours, theirs)
    )
    smaller = np.minimum(n_ours, n_theirs)
    paired = (2 * shared >= smaller) & (shared >= np.clip(smaller, 1, 2))

    with np.errstate(divide="ignore", invalid="ignore"):
        of_ours, of_theirs = variance_ours / n_ours, variance_theirs / n_theirs
        welch = (of_ours + of_theirs) ** 2 / (of_ours**2 / (n_ours - 1) + of_theirs**2 / (n_theirs - 1))
        freedom = np.where(paired, shared - 1, np.nan_to_num(welch, nan=1))  # with no spread, any will do
        error = np.sqrt(np.where(paired, gap_variance / shared, of_ours + of_theirs))
        difference = np.where(paired, gap, mean_ours - mean_theirs).round(_DIGITS)
        margin = stdtrit(freedom, 1 - LEVEL / 2) * error
        p_value = 2 * stdtr(freedom, -np.abs(difference / error))
    return {
        "n": np.where(paired, shared, smaller),
        "paired": paired,
        "difference": difference,
        "low": difference - margin,
        "high": difference + margin,
        "p_value": p_value,
        "sd": np.where(paired, np.sqrt(gap_variance), np.nan),
        "seeds": np.full(len(paired), seeds),
        "seeds_higher": np.where(paired, (gaps > 0).sum(axis=0), np.nan),
    }


def holm(p_values: pd.Series) -> pd.Series:
    """Holm's correction: the chance that any false claim is made among these stays below the level."""
    ordered = p_values.dropna().astype(float).sort_values()
    corrected = (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1)
    return corrected.reindex(p_values.index)


def _moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's count, mean and sample variance, less its NaNs. With too few values they are NaN."""
    count = (~np.isnan(values)).sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = np.nansum(values, axis=0) / count
        variance = np.nansum((values - mean) ** 2, axis=0) / (count - 1)
    return count, mean, np.where(count > 1, variance, np.nan)


def _baseline_among(values: Sequence[str], baseline: Any, key: str) -> str | None:
    """The key's value that the user means, or its first."""
    if baseline is None:
        return values[0] if values else None
    typed = as_typed(list(baseline) if isinstance(baseline, tuple) else baseline)
    for value in values:
        if is_same_value(typed, value):
            return value
    raise unknown(f"value of {key}", typed, values)


def _pairs(settings: pd.DataFrame, key: str, baseline: str | None) -> Iterator[tuple[str, str]]:
    """Yield each setting with the one that has the baseline and is otherwise equal.

    A key that one side's model or data do not have is no difference.
    """
    others = settings.drop(columns=key)
    shared = list(others.dropna(axis="columns"))
    rows = {name: row.to_dict() for name, row in others.iterrows()}
    groups: dict[tuple[str, ...], tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for name, value in settings[key].items():
        groups[tuple(rows[name][each] for each in shared)][value == baseline].append(name)
    for names, bases in groups.values():
        for name, base in product(names, bases):
            both = zip(rows[name].values(), rows[base].values(), strict=True)
            if all(ours == theirs or pd.isna(ours) or pd.isna(theirs) for ours, theirs in both):
                yield name, base
