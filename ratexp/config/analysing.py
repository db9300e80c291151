"""The config of `ratexp analyze`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ratexp.config.composer import Composer, foreseen_config
from ratexp.config.spec import Analysis, TrackingOptions, analyses_of, section
from ratexp.errors import InputError
from ratexp.options import checked_options


@dataclass(frozen=True)
class AnalysisRequest:
    """`run` is a folder's path or an MLflow run id."""

    run: str
    analyses: Mapping[str, Analysis]
    tracking: TrackingOptions


def analysis_requests(composer: Composer, multirun: bool) -> list[AnalysisRequest]:
    """Check and return what is to be analysed: one request, or with -m one for each combination."""
    for override in composer.parse(composer.overrides):
        if override.key_or_group.startswith("hydra"):
            raise InputError(
                f"analyze works in each run's own folder, in turn. Leave out {override.input_line}."
            )
        if override.is_sweep_override() and override.key_or_group.startswith("analysis."):
            raise InputError("A run keeps one result of each analysis. To sweep its options, use train -m.")
    return [
        request_of(foreseen_config(composer.compose(composer.accept_new_keys(each))), composer.typed_keys)
        for each in (composer.expand(composer.overrides) if multirun else [composer.overrides])
    ]


def request_of(config: Mapping[str, Any], typed_keys: list[str]) -> AnalysisRequest:
    checked = checked_options(_top_level, config, "")
    tracking = section(TrackingOptions, checked["tracking"], "tracking")
    return AnalysisRequest(checked["run"], analyses_of(checked.get("analysis"), typed_keys), tracking)


def _top_level(run: str, tracking: dict[str, Any], analysis: dict[str, Any] | None = None) -> None:
    """The keys of this config, as a signature to check them against."""
