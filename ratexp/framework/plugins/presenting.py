"""Settling how a run's results are shown, from what their plugins declare and conclude."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ratexp.contracts import Report
from ratexp.contracts.result import CORE, HEADLINE, Presentation, Result
from ratexp.errors import RatexpError, describe
from ratexp.framework.plugins.components import hook_of
from ratexp.framework.plugins.declarations import all_declarations, declarer_of, traits_of
from ratexp.framework.plugins.discovery import misdeclared

_CORE_ROW_KEYS = {"distributions": ["layer", "first_rank"]}


def makers_of(result: Result) -> list[str]:
    """The targets that made a result: its analysis, or for the core result those that add to every run."""
    if result.name == CORE:
        return [target for _, declared in all_declarations() for target in declared.every_run]
    return [result.target] if result.target else []


def presented(results: Sequence[Result], only: str | None = None) -> tuple[list[Result], list[str]]:
    """Return a run's results as their plugins now show them, and what went wrong.

    A result whose plugin is missing or fails keeps what it was stored with, as do all but the `only` one.
    """
    laid_out = [_with_traits(result) for result in results]
    concluded, problems = [], []
    for result in laid_out:
        try:
            concluded.append(_with_conclusions(result, laid_out) if only in (None, result.name) else result)
        except RatexpError as error:
            concluded.append(result)
            problems.append(str(error))
    return concluded, problems


def call_hook(hook: Callable[[Any], Any], argument: Any, target: str, trait: str) -> Report:
    """Call the function that a component names as this trait. An error names the file and the key."""
    plugin = declarer_of(target)
    assert plugin is not None
    try:
        report = hook(argument)
        if not isinstance(report, Report):
            raise RatexpError(f"it returned {type(report).__name__}, and must return a ratexp.Report")
    except (Exception, SystemExit) as error:
        problem = f"its function failed: {describe(error)}"
        raise misdeclared(plugin, f"components: {target}: {trait}", problem) from error
    return report


def _with_traits(result: Result) -> Result:
    """The result with its row keys, its leading columns and the headlines among its own metrics."""
    headlines = {
        name.removeprefix(HEADLINE): x for name, x in result.metrics.items() if name.startswith(HEADLINE)
    }
    shown = result.shown
    if result.name == CORE:
        headlines["deepest_resolution"] = float(result.tables[CORE]["resolution"].iloc[-1])
        shown = replace(shown, row_keys=_CORE_ROW_KEYS)
    for traits in [traits_of(target) for target in makers_of(result) if declarer_of(target)]:
        headlines |= {name: result.metrics[name] for name in traits.headlines if name in result.metrics}
        leading = shown.leading if traits.leading is None else traits.leading
        shown = replace(shown, row_keys={**shown.row_keys, **traits.row_keys}, leading=leading)
    return replace(result, shown=replace(shown, headlines={**shown.headlines, **headlines}))


def _with_conclusions(result: Result, results: Sequence[Result]) -> Result:
    """The result with what its makers conclude from all of the run's `results`, if they conclude anything."""
    hooks = {target: hook for target in makers_of(result) if (hook := hook_of(target, "conclude"))}
    if not hooks:
        return result
    reports = [call_hook(hook, results, target, "conclude") for target, hook in hooks.items()]
    shown = Presentation(
        answers=[report.answer for report in reports if report.answer],
        parts=[part for report in reports for part in report.parts],
        notices=[finding for report in reports for finding in report.findings],
        headlines={name: float(value) for report in reports for name, value in report.metrics.items()},
        overview=next((report.tables["overview"] for report in reports if "overview" in report.tables), None),
    )
    return _with_traits(replace(result, shown=shown))
