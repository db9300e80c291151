"""One run's folder."""

from __future__ import annotations

import hashlib
import platform
import shutil
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

import ratexp
from ratexp.contracts import Dataset, Layer, Model, Report, Run, Training
from ratexp.errors import InputError
from ratexp.files import write_json, write_text
from ratexp.plugins.components import stored_component
from ratexp.store import arrays
from ratexp.store.folder import DamagedFile, Folder, read_json
from ratexp.store.results import Result, is_whole, read_result, tables_of, write_result

CORE = "layers"  # the result that every run has, whatever its analyses
DATA, STATES, WEIGHTS, CURVES = "data.npz", "states.npz", "weights", "curves.json"


class RunFolder(Folder):
    """The manifest lists a file or an analysis only once it is whole."""

    MANIFEST = "manifest.json"

    def create(
        self,
        name: str,
        config: Mapping[str, Any],
        choices: Mapping[str, str],
        sweep: Mapping[str, Any] | None,
    ) -> None:
        self._create(
            name,
            seed=config.get("seed"),
            data_hash=None,
            versions=_versions(),
            sweep=sweep,
            choices=choices,
            config=config,
            checksums={},
            analyses=[],
            warnings=[],
        )
        write_text(self.path / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def is_trained(self) -> bool:
        return bool(self.manifest["checksums"])

    def write_trained(
        self, dataset: Dataset, model: Model, layers: Sequence[Layer], curves: Sequence[Mapping[str, float]]
    ) -> None:
        write_json(self.path / CURVES, {"points": curves})
        weights = self.path / WEIGHTS
        shutil.rmtree(weights, ignore_errors=True)  # unlisted, so left by an interruption
        weights.mkdir()
        model.save(weights)
        self.write_samples(dataset, layers)

    def write_samples(self, dataset: Dataset, layers: Sequence[Layer]) -> None:
        arrays.write_dataset(self.path / DATA, dataset)
        arrays.write_layers(self.path / STATES, layers)
        files = [
            *(self.path / name for name in (DATA, STATES, CURVES)),
            *sorted((self.path / WEIGHTS).rglob("*")),
        ]
        self.update(checksums={f.relative_to(self.path).as_posix(): _sha256(f) for f in files if f.is_file()})
        shutil.rmtree(self.checkpoints, ignore_errors=True)

    def write_result(self, name: str, report: Report, options: Mapping[str, Any]) -> None:
        for other in self.results(but=name):
            # mu_fit may replace the bare pairs table that every run has.
            shared = (report.tables.keys() & other.tables.keys()) - ({"pairs"} if name == "mu_fit" else set())
            if taken := shared or report.figures.keys() & other.captions.keys():
                raise InputError(
                    f"The analyses {name} and {other.name} both write {min(taken)!r}. Rename one."
                )
        write_result(self.path, name, report, options)
        self.update(analyses=list(dict.fromkeys([CORE, *self.manifest["analyses"], name])))

    def results(self, but: str | None = None) -> list[Result]:
        return [read_result(self.path, name) for name in self.manifest["analyses"] if name != but]

    def options_of(self, analysis: str) -> Mapping[str, Any]:
        """The options that an analysis last had here, if any."""
        try:
            return read_result(self.path, analysis).options
        except DamagedFile:
            return (self.manifest["config"].get("analysis") or {}).get(analysis, {})

    def forget_damaged(self, names: Collection[str]) -> bool:
        """Unlist those of these results that are unreadable or lack a file, and say if there were any."""
        listed = self.manifest["analyses"]
        kept = [name for name in listed if name not in names or is_whole(self.path, name)]
        if kept != listed:
            self.update(analyses=kept)
        return kept != listed

    def curves(self) -> list[dict[str, float]]:
        """A `layer`, an `epoch` and its metrics for each point that the model logged."""
        return read_json(self.path / CURVES, ("points",))["points"]

    def verify(self, prefix: str = "") -> None:
        """Check the stored files whose names start with `prefix`."""
        for name, checksum in self.manifest["checksums"].items():
            file = self.path / name
            if name.startswith(prefix) and not (file.is_file() and _sha256(file) == checksum):
                raise DamagedFile(file)

    def load_dataset(self) -> Dataset:
        self.verify(DATA)
        return arrays.read_dataset(self.path / DATA)

    def load_model(self) -> Model:
        self.verify(WEIGHTS)
        model = self._new_model()
        model.load(self.path / WEIGHTS)
        return model

    def load(self) -> Run:
        if not self.exists:
            raise InputError(
                f"{self.path} is not a run folder: it has no {self.MANIFEST}. Give one run's folder."
            )
        if not self.is_trained:
            raise InputError(
                f"{self.path} has not finished training. Give the train command that folder again."
            )
        self.verify(STATES)
        manifest, results = self.manifest, self.results()
        return Run(
            arrays.read_layers(self.path / STATES),
            manifest["seed"],
            self.load_dataset,
            self.load_model,
            self._train_again,
            manifest["config"],
            tables_of(results),
            {name: record for result in results for name, record in result.records.items()},
        )

    def _new_model(self) -> Model:
        return stored_component(self.manifest["config"]["model"], "model")()

    def _train_again(self, dataset: Dataset, seed: int | None = None) -> Model:
        model = self._new_model()
        model.fit(
            dataset, Training(seed=self.manifest["seed"] if seed is None else seed, threads=_blas_threads())
        )
        return model


def load_run(path: str | Path) -> Run:
    """Open a run folder: the states, the stored tables and, on first use, the data and the model."""
    return RunFolder(path).load()


def _blas_threads() -> int | None:
    """The limit in force, so that retraining in a sweep's worker keeps to its share of the cores."""
    from threadpoolctl import threadpool_info

    return min((pool["num_threads"] for pool in threadpool_info()), default=None)


def _sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@cache
def _versions() -> dict[str, str]:
    libraries = ("numpy", "scipy", "numba", "torch", "pytorch-lightning", "hydra-core", "mlflow")
    return {"ratexp": ratexp.__version__, "python": platform.python_version()} | {
        n: version(n) for n in libraries
    }
