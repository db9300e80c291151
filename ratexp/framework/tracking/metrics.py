"""The numbers that MLflow gets: headlines that compare across runs, and series that step by layer."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

import pandas as pd

from ratexp.contracts.numbers import Numbers
from ratexp.contracts.result import HEADLINE, Result
from ratexp.framework.plugins.declarations import traits_of
from ratexp.framework.plugins.presenting import makers_of

Point = tuple[str, int, float]  # key, step, value; a value that is not finite is not sent
NO_VALUE = -1.2345e-300  # stands for a NaN that is to be sent, since a NaN equals no other

# The UI makes a section of the charts whose keys share a prefix, and sorts the sections by name.
_FIRST_SECTION, _MEANS = "by_layer", "setting_means"
_SETTING_LIMIT = 20


def run_points(results: Sequence[Result]) -> list[Point]:
    """A run's points, in the order in which its overview is to list them.

    Tables show a series's last step. So where an answer chooses a layer, its analysis's compared numbers
    have that layer alone under their plain names.
    """
    numbers = Numbers.of([results])
    layers = numbers.table.set_index("layer")
    by_layer = [name for name in numbers.numeric if name not in numbers.singles]
    charted, chosen = [], []
    for result in results:
        compared = [name for target in makers_of(result) for name in traits_of(target).compared or ()]
        charted += [name for name in compared if name in by_layer]
        for answer in (each for each in result.shown.answers if each.layer in layers.index):
            names = [name for name in numbers.of_result(result.name) if name.removesuffix("_se") in compared]
            chosen += _stepped(
                layers.loc[[answer.layer]].filter([name for name in names if name in by_layer])
            )
            by_layer = [name for name in by_layer if name not in names]
    # The UI draws a run's first five numbers in [0, 1] as percentages, so the analyses' shares go first.
    headlines = [name for name in numbers.singles if name.startswith(HEADLINE)]
    headlines.sort(key=lambda name: numbers.owners[name] is results[0])
    others = [name for name in numbers.singles if name not in headlines]
    return [
        *((_metric_key(name), 0, layers[name].iloc[0]) for name in headlines),
        *chosen,
        *((_metric_key(name), 0, layers[name].iloc[0]) for name in others),
        *_stepped(layers[by_layer]),
        *_stepped(layers.filter(dict.fromkeys(charted)), f"{_FIRST_SECTION}/{{}}"),
    ]


def sweep_points(result: Result) -> list[Point]:
    """Means over seeds. Those of different settings are kept apart, and away from the jobs' own charts."""
    if "means" not in result.tables:
        return []
    means, singles = result.tables["means"], result.records.get("singles", [])
    names = result.records.get("compared") or means.select_dtypes("number").columns.drop("layer")
    series = [name for name in names if name not in singles]
    settings = list(means.groupby("setting", sort=False))
    if len(settings) == 1:
        first = means.iloc[0]
        points = [(_metric_key(name), 0, first[name]) for name in means.filter(_with_spreads(singles))]
        layers = means.set_index("layer").filter(_with_spreads(series))
        for name in layers.filter(series) if means["jobs"].max() > 1 else ():
            # Tables show a series's last step, so a mean and its spread must end at one layer.
            layers[name] = layers[name].where(layers.get(f"{name}_sd", layers[name]).notna())
        plain = [name for name in series if name not in result.records.get("at_a_chosen_layer", ())]
        points += _stepped(layers.filter(_with_spreads(plain)))
        return points + _stepped(layers.filter(series), f"{_FIRST_SECTION}/{{}}")

    points = []
    for setting, rows in settings[:_SETTING_LIMIT]:
        key = f"{_MEANS}/{{}}/{safe_key(str(setting).replace('=', ' '))}"
        points += [(key.format(_metric_key(name)), 0, rows[name].iloc[0]) for name in means.filter(singles)]
        for name in means.filter(series):
            # Tables show a series's last step, which must be the same layer for every setting.
            last = means["layer"][means[name].notna()].max()
            values = rows.set_index("layer")[name].dropna()
            values = values if last in values.index else pd.concat([values, pd.Series({last: NO_VALUE})])
            points += _stepped(values.to_frame(name), key)
    return points


def curve_points(curves: Iterable[Mapping[str, float]]) -> Iterator[Point]:
    for point in curves:
        for name in point.keys() - {"layer", "epoch"}:
            yield f"train/{safe_key(name)}/layer_{point['layer']:02}", int(point["epoch"]), point[name]


def safe_key(name: str) -> str:
    """MLflow refuses most punctuation in keys. A checksum keeps apart the names that lose some."""
    safe = re.sub(r"[^\w .-]|\.(?=\.)|^\.", "_", name)[:160]
    return safe if safe == name and name else f"{safe}-{zlib.crc32(name.encode()) % 0x10000:04x}"


def _metric_key(name: str) -> str:
    """A single number's key. Of all slashes, only that of a headline makes a section."""
    return HEADLINE + safe_key(name.removeprefix(HEADLINE)) if name.startswith(HEADLINE) else safe_key(name)


def _with_spreads(names: Sequence[str]) -> list[str]:
    return [each for name in names for each in (name, f"{name}_sd")]


def _stepped(table: pd.DataFrame, key: str = "{}") -> list[Point]:
    """Each number of a table that is indexed by layer, with that as the step, so that charts draw it so."""
    return [
        (key.format(safe_key(str(name))), int(layer), value)
        for name, column in table.astype(float).items()
        for layer, value in column.items()
    ]
