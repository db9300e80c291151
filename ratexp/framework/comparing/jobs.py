"""A sweep's jobs as a plugin's summary gets them, with their tables, means and contrasts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from ratexp.contracts import Plot, Result, Run
from ratexp.contracts.numbers import Numbers
from ratexp.contracts.result import CORE
from ratexp.framework.comparing.contrasts import contrast_table
from ratexp.framework.comparing.settings import SEED, Origin, setting_name, unknown
from ratexp.framework.store import RunFolder
from ratexp.framework.store.manifest import RunManifest

_DIGITS = 12  # what lies beyond is rounding noise, which a figure would blow up to its full height
_STATISTICS = ("_sd", "_jobs")


@dataclass(frozen=True)
class JobRecord:
    """One job of a sweep.

    Attributes
    ----------
    number : int
    swept : mapping of str to str
        Its value of each key that sets the jobs apart. Its `setting` names all but the seed.
    outcome : str
        "finished", "failed", "killed", "running", "waiting" or "not started". `reason` says why.
    results : sequence of Result
        Empty unless it was trained.
    folder : str or None
        As seen from the sweep's folder.
    """

    number: int
    origin: Origin
    outcome: str
    reason: str | None = None
    results: Sequence[Result] = ()
    run: RunFolder | Run | None = None
    manifest: RunManifest | None = None  # none where the job is damaged, in memory or has not started
    swept: dict[str, str] = field(default_factory=dict)
    folder: str | None = None
    place: int = 0  # in the order in which the jobs were gathered

    @property
    def setting(self) -> str:
        return setting_name(self.swept)

    @property
    def config(self) -> Any:
        """The options that it was trained with."""
        return self.described.config if self.described else {}

    @property
    def described(self) -> RunManifest | Run | None:
        """What has its name, its tags and its config, unless it is damaged or has not started."""
        return self.run if isinstance(self.run, Run) else self.manifest

    def layer_kinds(self) -> list[str] | None:
        """What each layer's width counts: binary "units", or "codes"."""
        if isinstance(self.run, Run):
            return ["units" if layer.is_binary else "codes" for layer in self.run.layers]
        return self.run.layer_kinds() if self.run else None


@dataclass(frozen=True)
class Jobs:
    """The jobs of a sweep, or any runs that are compared as such. Iterating gives each `JobRecord`.

    Attributes
    ----------
    keys : sequence of str
        The keys that set the jobs apart: those that were swept, and any others in which they differ.
    summary : pandas.DataFrame
        A row for each job and layer, with the keys, every number, the `job` and its `setting`.
    means : pandas.DataFrame
        A row for each setting and layer, with each number's mean over the seeds.
    """

    records: Sequence[JobRecord]
    keys: Sequence[str]
    is_search: bool = False

    def __iter__(self) -> Iterator[JobRecord]:
        return iter(self.records)

    def __len__(self) -> int:
        return len(self.records)

    @cached_property
    def with_results(self) -> list[JobRecord]:
        """The jobs that have results, in the order of one grid over the keys' values as they first came."""
        ranks: dict[str, dict[str | None, int]] = {key: {} for key in self.keys}
        for job in self:
            for key, known in ranks.items():
                known.setdefault(job.swept.get(key), len(known))
        jobs = [job for job in self if job.results]
        return sorted(jobs, key=lambda job: [known[job.swept.get(key)] for key, known in ranks.items()])

    @cached_property
    def numbers(self) -> Numbers:
        runs = [job.results for job in self.with_results]
        reserved = [*self.keys, "job", "jobs", "setting", "width_in"]
        numbers = Numbers.of(runs, reserved)
        statistics = [name + suffix for name in numbers.numeric for suffix in _STATISTICS]
        return Numbers.of(runs, reserved + statistics) if set(statistics) & set(numbers.table) else numbers

    @cached_property
    def summary(self) -> pd.DataFrame:
        table = self._with_jobs(self.numbers.table)
        kinds: list[str | None] = []
        for job in self.with_results:
            unknown_kinds = [None] * len(job.results[0].tables[CORE])
            kinds.extend(job.layer_kinds() or unknown_kinds)
        return table.assign(width_in=kinds)

    @cached_property
    def means(self) -> pd.DataFrame:
        return self.average(self.summary, ["setting", "layer"], self.numbers.numeric)

    def only(self, *targets: str) -> Jobs:
        """Return the same jobs with only these analyses' results, and the one that every run has.

        Another plugin's tables and columns may have the same names as yours, and this leaves them out.
        """
        kept = (None, *targets)
        return replace(
            self, records=[replace(job, results=[r for r in job.results if r.target in kept]) for job in self]
        )

    def table(self, name: str) -> pd.DataFrame:
        """Stack every job's table of this name, with the keys, the `job` and its `setting` on each row."""
        tables = {
            place: result.tables[name]
            for place, job in enumerate(self.with_results)
            for result in job.results
            if name in result.tables
        }
        return self._with_jobs(pd.concat(tables).droplevel(1)) if tables else pd.DataFrame()

    @staticmethod
    def average(table: pd.DataFrame, by: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
        """Average these columns over the rows that agree in the columns `by`.

        `jobs` counts those rows. NAME_sd is a column's standard deviation, and NAME_jobs counts the rows that
        have a value. A column with no value at all is left out.
        """
        numbers = table.filter(columns).astype(float).dropna(axis="columns", how="all")
        groups = numbers.groupby([table[name] for name in by], sort=False)
        means, spreads, counts = groups.mean(), groups.std(), groups.count()
        statistics = {"jobs": groups.size()}
        for name in numbers:
            statistics[name] = means[name]
            if name != "width":
                statistics |= {f"{name}_sd": spreads[name], f"{name}_jobs": counts[name]}
        return pd.DataFrame(statistics).round(_DIGITS).reset_index()

    def contrast(self, key: str, metrics: Sequence[str], baseline: Any = None) -> pd.DataFrame:
        """Set each value of a key against the baseline, by default the first, with the other keys held equal.

        The table has the columns of contrasts.csv, which docs/sweeps.md describes.
        """
        varied = [each for each in self.keys if each != SEED]
        if key not in varied:
            raise unknown("swept key", key, varied)
        for metric in metrics:
            if metric not in self.numbers.numeric:
                raise unknown("metric", metric, self.numbers.numeric)
        seeds = {job.number: job.origin.text(SEED) for job in self.with_results}
        summary = self.summary.assign(**{SEED: self.summary["job"].map(seeds)})
        return contrast_table(summary, varied, key, metrics, self.numbers.singles, baseline)

    def plot(
        self, means: pd.DataFrame, pairs: Sequence[tuple[str, str]], caption: str, **options: Any
    ) -> Plot:
        """Draw a table from `average`, with a panel for each pair of columns and a line for each setting.

        `labels` may give the axes' labels by column.
        """
        from ratexp.framework.figures.means import plot_by_setting

        return plot_by_setting(means, pairs, caption, self.short_names, **options)

    @cached_property
    def short_names(self) -> dict[str, str]:
        """For each setting, a name for a legend that still tells it from the others."""
        from ratexp.framework.figures.means import short_values

        values = pd.DataFrame.from_dict({job.setting: job.swept for job in self.with_results}, orient="index")
        differing = [key for key in values if key != SEED and values[key].nunique(dropna=False) > 1]
        ends = [key.rpartition(".")[2] for key in differing]
        short = pd.DataFrame(index=list(dict.fromkeys(job.setting for job in self.with_results)))
        for key, end in zip(differing, ends, strict=True):
            short[end if ends.count(end) == 1 else key] = short_values(values[key].dropna())
        return {str(setting): setting_name(row) for setting, row in short.iterrows()}

    def _with_jobs(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table whose index has places in `with_results`, between those jobs' keys and their names."""
        jobs = self.with_results
        keys = pd.DataFrame([job.swept for job in jobs], index=range(len(jobs)), columns=self.keys)
        names = pd.DataFrame({"job": [job.number for job in jobs], "setting": [job.setting for job in jobs]})
        own = table.rename(columns={name: f"result_{name}" for name in (*keys, *names)})
        parts = keys.loc[table.index], own, names.loc[table.index]
        return pd.concat([part.reset_index(drop=True) for part in parts], axis="columns")
