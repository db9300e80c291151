"""One run's folder."""

from __future__ import annotations

import hashlib
import platform
import shutil
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

import ratexp
from ratexp.analyses.redrawing import live_figure
from ratexp.contracts import Dataset, Layer, Model, Run, Training
from ratexp.contracts.result import CORE, Result
from ratexp.errors import InputError
from ratexp.files import atomic, sha256, short, write_json, write_text
from ratexp.notices import warn
from ratexp.plugins.components import stored_component
from ratexp.store import arrays
from ratexp.store.folder import REPORT, DamagedFile, Folder, read_json
from ratexp.store.manifest import RunManifest, SweepPlace, new_header
from ratexp.store.migrations import FORMAT_VERSION
from ratexp.store.results import Files, output_checksums, read_result, write_rendered

DATA, STATES, WEIGHTS, CURVES = "data.npz", "states.npz", "weights", "curves.json"


class RunFolder(Folder[RunManifest]):
    """Reads and writes one run's files. Writers hold `locked()`."""

    MANIFEST = "manifest.json"
    manifest_type = RunManifest

    def create(
        self,
        name: str,
        config: Mapping[str, Any],
        choices: Mapping[str, str],
        sweep: SweepPlace | None = None,
        first_format: int = FORMAT_VERSION,
    ) -> None:
        config = {key: value for key, value in config.items() if key != "tracking"}  # may hold a password
        self.write_manifest(
            RunManifest(
                **new_header(name, first_format),
                seed=config["seed"],
                versions=_versions(),
                sweep=sweep,
                choices=dict(choices),
                config=config,
            )
        )
        write_text(self.path / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def is_trained(self) -> bool:
        return bool(self.manifest.checksums)

    def write_trained(self, run: Run) -> None:
        """Store a run's data, states, curves and, if it has a model, weights."""
        write_json(self.path / CURVES, {"points": run.curves})
        weights = self.path / WEIGHTS
        shutil.rmtree(weights, ignore_errors=True)  # unlisted, so left by an interruption
        weights.mkdir()
        if (model := run.model_with(Model)) is not None:
            model.save(weights)
        self.write_samples(run.dataset, run.layers)

    def write_samples(self, dataset: Dataset, layers: Sequence[Layer]) -> None:
        arrays.write_dataset(self.path / DATA, dataset)
        arrays.write_layers(self.path / STATES, layers)
        files = [
            *(self.path / name for name in (DATA, STATES, CURVES)),
            *sorted((self.path / WEIGHTS).rglob("*")),
        ]
        self.update(checksums={f.relative_to(self.path).as_posix(): sha256(f) for f in files if f.is_file()})
        shutil.rmtree(self.checkpoints, ignore_errors=True)

    def write_result(self, name: str, record: Mapping[str, Any], rendered: Iterable[Files]) -> None:
        """Store and list a result, given its `to_json()` and what its `renderers` returned."""
        write_rendered(self.path, name, record, rendered)
        manifest = self.manifest
        self.update(
            analyses=list(dict.fromkeys([CORE, *manifest.analyses, name])),
            analysis_options=manifest.analysis_options | {name: record["options"]},
        )

    def unlist_results(self, names: Collection[str]) -> None:
        """Take these analyses off the manifest's list, so that they count as not yet run."""
        self.update(analyses=[name for name in self.manifest.analyses if name not in names])

    def add_warnings(self, warnings: Iterable[str]) -> None:
        """Add to the warnings that the run's page repeats. Each is kept once."""
        self.update(warnings=list(dict.fromkeys([*self.manifest.warnings, *warnings])))

    def write_report(self, page: str) -> None:
        """Write report.html. One that was edited is kept, with a warning if it is now out of date."""
        file, content = self.path / REPORT, page.encode()
        checksum, last_checksum = hashlib.sha256(content).hexdigest(), self.manifest.report_checksum
        if last_checksum and file.is_file() and sha256(file) != last_checksum:
            if checksum != last_checksum:
                warn(f"{short(file)} was edited, so it is not brought up to date. Move it to get a new one.")
            return
        with atomic(file) as draft:
            draft.write_bytes(content)
            self.update(report_checksum=None)  # so that a kill in between does not pass for an edit
        self.update(report_checksum=checksum)

    def results(self, but: Collection[str] = ()) -> list[Result]:
        """Read every listed result `but` those named, with the core result first."""
        return [read_result(self.path, name) for name in self.manifest.analyses if name not in but]

    def options_of(self, analysis: str) -> Mapping[str, Any]:
        """The options that an analysis last had here, if any."""
        try:
            return read_result(self.path, analysis).options
        except DamagedFile:
            manifest = self.manifest
            return {**(manifest.config.get("analysis") or {}), **manifest.analysis_options}.get(analysis, {})

    def damaged_results(self) -> list[str]:
        """The analyses whose own record is damaged or gone, so that they must be run again."""
        damaged = []
        for name in self.manifest.analyses:
            try:
                output_checksums(self.path, name)
            except DamagedFile:
                damaged.append(name)
        return damaged

    def missing_outputs(self) -> dict[str, str]:
        """Return each table or figure file that is gone, with the analysis that it belongs to."""
        owners = {}
        for name in self.manifest.analyses:
            for file in output_checksums(self.path, name):
                owners[file] = name  # of two results that write pairs.csv, the later counts
        return {file: name for file, name in owners.items() if not (self.path / file).is_file()}

    def curves(self) -> list[dict[str, float]]:
        """A `layer`, an `epoch` and its metrics for each point that the model logged."""
        self.verify(CURVES)
        return read_json(self.path / CURVES, ("points",))["points"]

    def verify(self, prefix: str = "") -> None:
        """Check the data, states, curves and weights whose names start with `prefix`."""
        for name, checksum in self.manifest.checksums.items():
            file = self.path / name
            if name.startswith(prefix) and not (file.is_file() and sha256(file) == checksum):
                raise DamagedFile(file)

    def load_dataset(self) -> Dataset:
        self.verify(DATA)
        return arrays.read_dataset(self.path / DATA)

    def load_model(self, make_model: Callable[[], Model] | None = None) -> Model:
        self.verify(WEIGHTS)
        model = (make_model or self._new_model)()
        model.load(self.path / WEIGHTS)
        return model

    def load(self, but: Collection[str] = ()) -> Run:
        """Read the run, with every result `but` those named."""
        if not self.exists:
            remedy = "Give one run's folder, or open a sweep's with ratexp.load_runs."
            raise InputError(f"{self.path} is not a run folder: it has no {self.MANIFEST}. {remedy}")
        if not self.is_trained:
            raise InputError(
                f"{self.path} has not finished training. Give the train command that folder again."
            )
        self.verify(STATES)
        manifest = self.manifest
        return Run(
            arrays.read_layers(self.path / STATES),
            manifest.seed,
            self.load_dataset,
            self.load_model,
            self.train_again,
            manifest.config,
            name=manifest.name,
            choices=manifest.choices,
            warnings=manifest.warnings,
            curves=self.curves(),
            folder=self.path,
            draw=live_figure,
        ).with_results(self.results(but))

    def _new_model(self) -> Model:
        return stored_component(self.manifest.config.get("model", {}), "model")()

    def train_again(
        self, dataset: Dataset, seed: int | None = None, make_model: Callable[[], Model] | None = None
    ) -> Model:
        """Fit a new model with this run's options, engine and device, and by default its seed."""
        manifest, model = self.manifest, (make_model or self._new_model)()
        trainer = manifest.config.get("trainer", {})
        own = {key: trainer[key] for key in ("accelerator", "engine") if key in trainer}
        model.fit(dataset, Training(manifest.seed if seed is None else seed, threads=_blas_threads(), **own))
        return model


def load_run(path: str | Path) -> Run:
    """Open a stored run.

    The states and results are read at once, and the data and the model on first use. Nothing is written.

    Parameters
    ----------
    path : str or pathlib.Path
        A run's folder, from this release or an earlier one.

    Returns
    -------
    Run

    Examples
    --------
    >>> run = ratexp.testing.example_run()
    >>> _ = ratexp.save_run(run, "first", overrides=["tracking.enabled=false"])
    >>> ratexp.load_run("first").model
    DBN(widths=[12, 8, 4], epochs=5, batch_size=20)
    """
    return RunFolder(path).load()


def _blas_threads() -> int | None:
    """The limit in force, so that retraining in a sweep's worker keeps to its share of the cores."""
    from threadpoolctl import threadpool_info

    return min((pool["num_threads"] for pool in threadpool_info()), default=None)


@cache
def _versions() -> dict[str, str]:
    libraries = ("numpy", "scipy", "numba", "torch", "pytorch-lightning", "hydra-core", "mlflow")
    return {"ratexp": ratexp.__version__, "python": platform.python_version()} | {
        n: version(n) for n in libraries
    }
