"""Naming a sweep's settings: in full for tables, and by what differs for legends."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd


def setting_names(table: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    rows = table[list(keys)].to_numpy().tolist()
    return [" ".join(map("{}={}".format, keys, row)) or "all jobs" for row in rows]


def legend_names(table: pd.DataFrame, keys: Sequence[str]) -> dict[str, str]:
    """For each setting's full name, a short one that still tells it from the others."""
    settings = table.drop_duplicates(list(keys) or None)
    differing = [key for key in keys if settings[key].nunique(dropna=False) > 1]
    ends = [key.rpartition(".")[2] for key in differing]
    short = {
        end if ends.count(end) == 1 else key: short_values(settings[key].map(str))
        for key, end in zip(differing, ends, strict=True)
    }
    names = setting_names(pd.DataFrame(short, settings.index), list(short))
    return dict(zip(setting_names(settings, keys), names, strict=True))


def short_values(values: pd.Series) -> pd.Series:
    """Without the folder that all share, and with no more digits than it takes to tell them apart."""
    while values.str.contains("/").all() and values.str.partition("/")[0].nunique() == 1:
        values = values.str.partition("/")[2]
    numbers = pd.to_numeric(values, errors="coerce")
    if numbers.notna().all() and (numbers % 1 != 0).any():
        for digits in range(3, 17):
            if (rounded := numbers.map(f"{{:.{digits}g}}".format)).nunique() == values.nunique():
                return rounded
    return values
