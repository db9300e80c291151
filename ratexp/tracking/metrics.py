"""The numbers that MLflow gets: headlines that compare across runs, and series that step by layer."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

import pandas as pd

from ratexp.contracts.result import Result, by_layer, tables_of

Point = tuple[str, int, float]  # key, step, value; a value that is not finite is not sent

# The UI makes a section of the charts whose keys share a prefix, and sorts the sections by name.
_FIRST_SECTION, _HEADLINES, _MEANS = "by_layer", "headline", "setting_means"
_IN_FIRST_SECTION = ("mu", "rule_fidelity")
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
    layers = by_layer(tables_of(results)).drop(columns=["shallow", "deep"], errors="ignore")
    return [  # a run's overview lists them in this order
        *((f"{_HEADLINES}/{key}", 0, value) for key, value in _headlines(layers).items()),
        *((safe_key(key), 0, value) for result in results for key, value in result.metrics.items()),
        *_stepped(layers),
        *_stepped(layers.filter(["layer", *_IN_FIRST_SECTION]), f"{_FIRST_SECTION}/{{}}"),
    ]


def sweep_points(tables: Mapping[str, pd.DataFrame]) -> list[Point]:
    """Means over seeds. Those of different settings are kept apart, and away from the jobs' own charts."""
    if "means" not in tables:
        return []
    settings = [(str(name), _means(rows)) for name, rows in tables["means"].groupby("setting", sort=False)]
    if len(settings) > 1:
        return [
            point
            for name, means in settings[:_SETTING_LIMIT]
            for point in _stepped(means, f"{_MEANS}/{{}}/{safe_key(name.replace('=', ' '))}")
        ]
    means = settings[0][1]
    jobs = pd.DataFrame(_headlines(layers) for _, layers in tables["summary"].groupby("job"))
    headlines = {}
    for key, column in jobs.items():
        headlines[f"{_HEADLINES}/{key}"] = column.mean()
        if str(key).startswith("mean_"):
            headlines[f"{_HEADLINES}/{key}_sd"] = column.std()
    return [
        *((key, 0, float(value)) for key, value in headlines.items()),
        *_stepped(means),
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


def _headlines(layers: pd.DataFrame) -> dict[str, float]:
    """Numbers about a whole run, which mean the same whatever its layers are."""
    columns = ["resolution", "mu", "explained", "rule_fidelity", "rule_bits"]
    numbers = layers.reindex(columns=columns).apply(pd.to_numeric, errors="coerce").astype(float)
    fitted = numbers.dropna(subset="mu")
    headlines = {"deepest_resolution": numbers["resolution"].iloc[-1]}
    if "verdict" in layers and layers["verdict"].notna().any():
        headlines |= {
            "pairs_fitted": len(fitted),
            "pairs_holding": sum(str(verdict).startswith("holds") for verdict in layers["verdict"]),
            "mean_mu": fitted["mu"].mean(),
            "mean_explained": fitted["explained"].mean(),
        }
    if numbers["rule_fidelity"].notna().any():
        best = numbers.loc[numbers["rule_fidelity"].idxmax()]
        headlines |= {"best_rule_fidelity": best["rule_fidelity"], "best_rule_bits": best["rule_bits"]}
    return {key: float(value) for key, value in headlines.items()}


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
