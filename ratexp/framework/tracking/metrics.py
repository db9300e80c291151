"""The numbers that MLflow gets: headlines that compare across runs, and series that step by layer."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from ratexp.analyses.verdicts import fails, holds, shape_verdicts
from ratexp.contracts.result import Result, by_layer, tables_of
from ratexp.rules.rule_sets import RuleSets, rule_sets

Point = tuple[str, int, float]  # key, step, value; a value that is not finite is not sent

# The UI makes a section of the charts whose keys share a prefix, and sorts the sections by name.
_FIRST_SECTION, HEADLINES, _MEANS = "by_layer", "headline", "setting_means"
_OF_RULES = (
    "rule_fidelity",
    "rule_fidelity_se",
    "rule_bits",
    "rules",
    "conditions",
    "fidelity",
    "fidelity_se",
)
_IN_FIRST_SECTION = ("mu", *_OF_RULES)
_AVERAGED = (
    "explained_all_ranks",
    "explained",
    "explained_by_parent",
    "mu",
    "mu_sd",
    "resolution",
    "relevance",
    "fidelity",
    "rule_fidelity",
)
_SETTING_LIMIT = 20


def run_points(results: Sequence[Result]) -> list[Point]:
    """A run's points, in the order in which its overview is to list them.

    Tables show a series's last step. So under their plain names, the rules' scores have the chosen set alone.
    """
    layers = by_layer(tables_of(results)).drop(columns=["shallow", "deep"], errors="ignore")
    sets = rule_sets(results)
    of_rules = list(layers.filter(_OF_RULES)) if sets else []
    chosen = layers[layers["layer"] == (sets.chosen.layer if sets else 0)]
    return [
        *((f"{HEADLINES}/{key}", 0, value) for key, value in _headlines(layers, sets).items()),
        *_stepped(chosen[["layer", *of_rules]]),
        *((safe_key(key), 0, value) for result in results for key, value in result.metrics.items()),
        *_stepped(layers.drop(columns=of_rules)),
        *_stepped(layers.filter(["layer", *_IN_FIRST_SECTION]), f"{_FIRST_SECTION}/{{}}"),
    ]


def sweep_points(tables: Mapping[str, pd.DataFrame]) -> list[Point]:
    """Means over seeds. Those of different settings are kept apart, and away from the jobs' own charts."""
    if "means" not in tables:
        return []
    settings = [(str(name), _means(rows)) for name, rows in tables["means"].groupby("setting", sort=False)]
    if len(settings) > 1:
        bests, series = [], []
        for name, means in settings[:_SETTING_LIMIT]:
            key = f"{_MEANS}/{{}}/{safe_key(name.replace('=', ' '))}"
            if "rule_fidelity" in means:
                bests.append((key.format("best_rule_fidelity"), 0, float(means["rule_fidelity"].max())))
            series += _stepped(means, key)
        return bests + series
    means = settings[0][1]
    jobs = pd.DataFrame(_headlines(layers) for _, layers in tables["summary"].groupby("job"))
    headlines = {}
    for key, column in jobs.items():
        headlines[f"{HEADLINES}/{key}"] = column.mean()
        if str(key).startswith("mean_"):
            headlines[f"{HEADLINES}/{key}_sd"] = column.std()
    return [
        *((key, 0, float(value)) for key, value in headlines.items()),
        *_stepped(means.drop(columns="rule_fidelity", errors="ignore")),
        *_stepped(means.filter(["layer", *_IN_FIRST_SECTION]), f"{_FIRST_SECTION}/{{}}"),
    ]


def curve_points(curves: Iterable[Mapping[str, float]]) -> Iterator[Point]:
    for point in curves:
        for name in point.keys() - {"layer", "epoch"}:
            yield f"train/{safe_key(name)}/layer_{point['layer']:02}", int(point["epoch"]), point[name]


def safe_key(name: str) -> str:
    """MLflow refuses most punctuation in keys. A checksum keeps apart the names that lose some."""
    safe = re.sub(r"[^\w .-]|\.(?=\.)|^\.", "_", name)[:160]
    return safe if safe == name and name else f"{safe}-{zlib.crc32(name.encode()) % 0x10000:04x}"


def _headlines(layers: pd.DataFrame, sets: RuleSets | None = None) -> dict[str, float]:
    """Numbers about a whole run, which mean the same whatever its layers are.

    Shares come first: the UI's evaluation page draws a run's first five numbers in [0, 1] as percentages.
    """
    readings = ["explained", "explained_all_ranks", "explained_by_parent"]
    numbers = layers.reindex(columns=["resolution", "mu", "rule_fidelity", "rule_bits", *readings])
    numbers = numbers.apply(pd.to_numeric, errors="coerce").astype(float)
    shares: dict[str, Any] = {}
    others: dict[str, Any] = {}
    if sets:
        shares |= {"chosen_rule_fidelity": sets.chosen.fidelity, "guess_fidelity": sets.guess}
        worst = sets.chosen.scores.reindex(columns=["recall", "right"]).astype(float).min()
        shares |= {"worst_recall": worst["recall"], "worst_right": worst["right"]}
        others["chosen_rule_bits"] = sets.chosen.bits
    if numbers["rule_fidelity"].notna().any():
        best = numbers.loc[numbers["rule_fidelity"].idxmax()]
        shares["best_rule_fidelity"], others["best_rule_bits"] = best["rule_fidelity"], best["rule_bits"]
    if len(verdicts := shape_verdicts(layers).dropna()):
        shares |= {"share_holding": holds(verdicts).mean(), "share_failing": fails(verdicts).mean()}
        shares |= {f"mean_{name}": numbers[name].mean() for name in readings}
        others["mean_mu"] = numbers["mu"].mean()
        others |= {"pairs_fitted": numbers["mu"].count(), "pairs_holding": holds(verdicts).sum()}
    others["deepest_resolution"] = numbers["resolution"].iloc[-1]
    return {key: float(value) for key, value in (shares | others).items()}


def _means(rows: pd.DataFrame) -> pd.DataFrame:
    """A setting's means. The UI shows a series's last value, so mu and its spread must end at one layer."""
    means = rows.filter(["layer", *_AVERAGED])
    return means.assign(mu=means["mu"].where(means["mu_sd"].notna())) if rows["jobs"].max() > 1 else means


def _stepped(table: pd.DataFrame, key: str = "{}") -> list[Point]:
    """Each number, with its layer as the step, so that MLflow's charts draw it against layer."""
    numbers = table.set_index("layer").select_dtypes("number").astype(float)
    return [
        (key.format(safe_key(str(name))), int(layer), value)
        for name, column in numbers.items()
        for layer, value in column.items()
    ]
