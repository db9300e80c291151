"""One run's folder."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
import yaml

from ratexp.contracts import Dataset, Layer, Model, Run, Training
from ratexp.contracts.result import CORE, Result
from ratexp.errors import InputError
from ratexp.framework.files import atomic, sha256, short, write_json, write_text
from ratexp.framework.masking import masked_config
from ratexp.framework.notices import tell
from ratexp.framework.plugins.components import stored_component
from ratexp.framework.plugins.inputs import Inputs
from ratexp.framework.plugins.objects import CLASS, inputs_of_object
from ratexp.framework.plugins.presenting import presented
from ratexp.framework.redrawing import live_figure
from ratexp.framework.store import arrays
from ratexp.framework.store.code import (
    GONE,
    UNKNOWN,
    changed_code,
    changed_inputs,
    changed_variables,
    code_of,
    keep_source,
    target_of,
)
from ratexp.framework.store.folder import DamagedFile, Folder, read_json
from ratexp.framework.store.manifest import DataHashes, Provenance, RunManifest, SweepPlace, new_header
from ratexp.framework.store.results import (
    FIGURE_FORMATS,
    Files,
    output_checksums,
    read_result,
    write_presentation,
    write_rendered,
)

DATA, STATES, WEIGHTS, CURVES = "data.npz", "states.npz", "weights", "curves.json"


class Trained(NamedTuple):
    """The checksums of a trained run's states, curves and weights, by their files, and the states' hash."""

    checksums: dict[str, str]
    states_hash: str


class RunFolder(Folder[RunManifest]):
    """Reads and writes one run's files. Writers hold `locked()`."""

    MANIFEST = "manifest.json"
    manifest_type = RunManifest

    def create(
        self,
        name: str,
        config: Mapping[str, Any],
        choices: Mapping[str, str],
        provenance: Provenance,
        sweep: SweepPlace | None = None,
    ) -> None:
        """Begin the folder. The config is recorded without `tracking`, and with its secrets masked."""
        config = recordable(config)
        self.write_manifest(
            RunManifest(
                **new_header(name, provenance),
                seed=config["seed"],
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
    def has_rows(self) -> bool:
        return DATA in self.manifest.checksums

    @property
    def has_training(self) -> bool:
        """Whether it holds work that binds it to its data and its code: a trained model, or a checkpoint."""
        return self.is_trained or any(self.checkpoints.glob("[!.]*"))

    @property
    def is_trained(self) -> bool:
        return STATES in self.manifest.checksums

    @property
    def figure_formats(self) -> Sequence[str]:
        """PDFs are slow to write, so a sweep's job makes none until `ratexp figures` has given it some."""
        has_pdfs = any((self.path / "figures").glob("*.pdf"))
        return FIGURE_FORMATS if has_pdfs or self.manifest.sweep is None else ("png",)

    @property
    def draws_few_figures(self) -> bool:
        """Whether it is a later seed of its setting, which until then has only its page's main figures."""
        place = self.manifest.sweep
        return place is not None and place.is_later_seed and "pdf" not in self.figure_formats

    def write_rows(self, dataset: Dataset, hashes: DataHashes) -> None:
        """Store the data. That comes before training, so that a run can always continue from its own rows."""
        arrays.write_dataset(self.path / DATA, dataset)
        self.list_rows(hashes, sha256(self.path / DATA))

    def list_rows(self, hashes: DataHashes, checksum: str) -> None:
        """List the data, whose file is in place and has this checksum."""
        self.update(checksums=self.manifest.checksums | {DATA: checksum}, **dict(hashes))

    def write_unlisted(self, run: Run) -> Trained:
        """Write a run's states, curves and, if it has a model, weights. `list_trained` must follow."""
        write_json(self.path / CURVES, {"points": run.curves})
        weights = self.path / WEIGHTS
        shutil.rmtree(weights, ignore_errors=True)  # unlisted, so left by an interruption
        weights.mkdir()
        if (model := run.model_with(Model)) is not None:
            model.save(weights)
        return self.write_states(run.layers)

    def write_states(self, layers: Sequence[Layer]) -> Trained:
        """Write the states, beside the curves and the weights. `list_trained` must follow."""
        arrays.write_layers(self.path / STATES, layers)
        files = [self.path / STATES, self.path / CURVES, *sorted((self.path / WEIGHTS).rglob("*"))]
        checksums = {file.relative_to(self.path).as_posix(): sha256(file) for file in files if file.is_file()}
        return Trained(checksums, arrays.layers_digest(layers))

    def list_trained(self, trained: Trained) -> None:
        """List the states, the curves and the weights, which makes the run trained."""
        (self.path / WEIGHTS).mkdir(exist_ok=True)
        self.update(checksums=self.manifest.checksums | trained.checksums, states_hash=trained.states_hash)
        shutil.rmtree(self.checkpoints, ignore_errors=True)

    def link_files(self, other: Path, checksums: Mapping[str, str]) -> None:
        """Take these files from another run's folder, or raise. ratexp never changes a file in place."""
        for name, checksum in checksums.items():
            with atomic(self.path / name) as partial:
                try:
                    os.link(other / name, partial)
                except OSError:  # not every file system has hard links
                    shutil.copyfile(other / name, partial)
                if sha256(partial) != checksum:
                    raise DamagedFile(other / name)

    def had_states(self, layers: Sequence[Layer]) -> bool:
        """Whether these are the states that the run recorded: by their hash, or else by their entropies."""
        if (states_hash := self.manifest.states_hash) is not None:
            return states_hash == arrays.layers_digest(layers)
        recorded = read_result(self.path, CORE).tables["layers"]["resolution"]
        now = [layer.resolution for layer in layers]
        return len(now) == len(recorded) and np.allclose(now, recorded, rtol=1e-12, atol=0)

    def layer_kinds(self) -> list[str] | None:
        """What each layer's width counts: binary "units", or "codes". None if the states cannot be read."""
        try:
            return arrays.read_layer_kinds(self.path / STATES)
        except (OSError, BadZipFile):
            return None

    def inputs_of(self, group: str) -> Inputs | None:
        """What the run's "data" or "model" read, unless an earlier release began it."""
        recorded = self.manifest.inputs.get(group)
        return None if recorded is None else Inputs(**recorded)

    def write_inputs(self, group: str, inputs: Inputs) -> None:
        """Record what the run's "data" or "model" has read so far."""
        manifest = self.manifest
        self.update(
            inputs=manifest.inputs | {group: asdict(inputs)}, code=manifest.code | {group: inputs.code}
        )

    def keep_source(self, inputs: Inputs, place: str = "plugins") -> None:
        """Copy the user's source behind one of the run's steps to code/`place`."""
        if copies := keep_source(self.path, inputs, place):
            self.update(copies=self.manifest.copies | copies)

    def check_inputs(self, group: str, given: Inputs | None = None, *, to_load: bool = False) -> None:
        """Raise if what the run's "data" or "model" read has changed. `given` is of a model object.

        With `to_load`, what is not here is no change, since the weights may need none of it.
        """
        options, recorded = self.manifest.config.get(group), self.inputs_of(group)
        what = f"the {group} {target_of(options)}"
        if recorded is None:
            if code_of(options, given).has_users_code:
                tell(
                    f"{short(self.path)} cannot be checked against the code of {what}, since an earlier "
                    "release made it. If you have edited that code, use a new folder."
                )
            return
        changes = changed_inputs(recorded, group, given) | (changed_variables(options) if to_load else {})
        if changes := {
            name: how for name, how in changes.items() if not to_load or how not in (GONE, UNKNOWN)
        }:
            raise changed_code(self.path, what, changes)

    def write_result(self, name: str, record: Mapping[str, Any], rendered: Iterable[Files]) -> None:
        """Store and list a result, given its `to_json()` and what its `renderers` returned."""
        write_rendered(self.path, name, record, rendered)
        manifest = self.manifest
        self.update(
            analyses=list(dict.fromkeys([CORE, *manifest.analyses, name])),
            analysis_options=manifest.analysis_options | {name: record["options"]},
            headlines=None,
        )

    def unlist_results(self, names: Collection[str]) -> None:
        """Take these analyses off the manifest's list, so that they count as not yet run."""
        if names:
            kept = [name for name in self.manifest.analyses if name not in names]
            self.update(analyses=kept, headlines=None)

    def add_warnings(self, warnings: Iterable[str]) -> None:
        """Add to the warnings that the run's page repeats. Each is kept once."""
        self.update(warnings=list(dict.fromkeys([*self.manifest.warnings, *warnings])))

    def results(self, but: Collection[str] = ()) -> list[Result]:
        """Read every listed result `but` those named, with the core result first."""
        manifest = self.manifest
        results = [read_result(self.path, name) for name in manifest.analyses if name not in but]
        return results if manifest.headlines is not None or CORE in but else presented(results)[0]

    def write_presentations(self, results: Sequence[Result]) -> None:
        """Store how these results of the run are shown, now that all of them are known."""
        listed = [result for result in results if result.name in self.manifest.analyses]
        for result in listed:
            write_presentation(self.path, result)
        headlines = {name: value for result in listed for name, value in result.shown.headlines.items()}
        self.update(headlines={name: value for name, value in headlines.items() if np.isfinite(value)})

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
                owners[file] = name  # of two results that write one file, the later counts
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
            tags=manifest.tags,
            code=manifest.code,
            inputs=manifest.inputs,
        ).with_results(self.results(but))

    def _new_model(self) -> Model:
        """An untrained model with the run's options, if its code is here and is still that of the run."""
        make_model = stored_component(self.manifest.config.get("model", {}), "model")
        was_an_object = CLASS in self.manifest.inputs.get("model", {}).get("modules", ())
        self.check_inputs("model", inputs_of_object(make_model.func) if was_an_object else None, to_load=True)
        return make_model()

    def train_again(
        self, dataset: Dataset, seed: int | None = None, make_model: Callable[[], Model] | None = None
    ) -> Model:
        """Fit a new model with this run's options, engine and device, and by default its seed.

        A run from a GPU trains on the CPU of a machine that has no card.
        """
        manifest, model = self.manifest, (make_model or self._new_model)()
        trainer = manifest.config.get("trainer", {})
        own = {key: trainer[key] for key in ("accelerator", "engine") if key in trainer}
        if own.get("accelerator") == "gpu":
            import torch

            own["accelerator"] = "gpu" if torch.cuda.is_available() else "cpu"
        model.fit(dataset, Training(manifest.seed if seed is None else seed, threads=_blas_threads(), **own))
        return model


def recordable(config: Mapping[str, Any]) -> dict[str, Any]:
    """A config as a run records it: without `tracking`, and with its secrets masked."""
    return masked_config({key: value for key, value in config.items() if key != "tracking"})


def _blas_threads() -> int | None:
    """The limit in force, so that retraining in a sweep's worker keeps to its share of the cores."""
    from threadpoolctl import threadpool_info

    return min((pool["num_threads"] for pool in threadpool_info()), default=None)
