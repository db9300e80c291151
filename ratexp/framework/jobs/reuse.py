"""A job's rows, its whole fit and its layers' states, taken from another job of its sweep."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from ratexp.contracts import Dataset, Layer, Model, Run, Samples, encode_layers
from ratexp.contracts.layer import Encoder
from ratexp.errors import InputError
from ratexp.framework.config.identity import identity
from ratexp.framework.config.spec import RunSpec
from ratexp.framework.jobs.data import take_rows
from ratexp.framework.jobs.job import Job
from ratexp.framework.plugins.declarations import traits_of
from ratexp.framework.plugins.inputs import Watch
from ratexp.framework.store import RunFolder, arrays
from ratexp.framework.store.code import code_of
from ratexp.framework.store.manifest import DataHashes
from ratexp.framework.store.run_folder import DATA, Trained
from ratexp.framework.store.sharing import Stored, reused_or_made

_Rows = tuple[Samples, Samples]  # for training, and held out
# The last job's rows and their fingerprints, by their file's checksum. Grey pictures are slow to unpack.
_kept: dict[str, tuple[_Rows, list[str]]] = {}


def rows(job: Job, spec: RunSpec, folder: RunFolder) -> Dataset:
    """As `take_rows`. Each command reads the source once, since nothing else shows that it is unchanged."""

    def take() -> Dataset:
        forget_rows()
        return take_rows(folder, spec.load_data, job.sweep)

    if job.sweep is None or folder.has_training:
        return take()
    sweep = job.sweep.path

    def pack(dataset: Dataset) -> Stored | None:
        manifest = folder.manifest
        checksums = {DATA: manifest.checksums[DATA]}
        stored = {"folder": str(folder.path.relative_to(sweep)), "checksums": checksums}
        return stored | {"hashes": dict(manifest.hashes)} if type(dataset) is Dataset else None

    def unpack(stored: Stored) -> Dataset:
        folder.link_files(sweep / stored["folder"], stored["checksums"])
        folder.list_rows(DataHashes(**stored["hashes"]), stored["checksums"][DATA])
        return _stored_rows(folder)

    with Watch(None, sweep, code_of(spec.load_data.options)):
        key = repr(spec.load_data.options)
        dataset = reused_or_made("data set", key, take, pack, unpack, any_threads=True, is_lasting=False)
    parts = dataset.train_samples, dataset.test_samples
    _kept[folder.manifest.checksums[DATA]] = parts, [part.fingerprint() for part in parts]
    return dataset


def forget_rows() -> None:
    """Free the rows that were kept for this process's next job."""
    _kept.clear()


def _stored_rows(folder: RunFolder) -> Dataset:
    """The folder's data set, with the last job's arrays if those hold the same rows and are untouched."""
    parts, fingerprints = _kept.get(folder.manifest.checksums[DATA], (None, None))
    forget_rows()
    is_untouched = parts is not None and [part.fingerprint() for part in parts] == fingerprints
    return arrays.read_dataset(folder.path / DATA, parts if is_untouched else None)


def fit(job: Job, spec: RunSpec, folder: RunFolder, train: Callable[[], Run]) -> tuple[Trained, Run | None]:
    """Put a trained model's files in the folder, unlisted. Returns them, and the run if it was trained."""

    def make() -> tuple[Trained, Run | None]:
        run = train()
        return folder.write_unlisted(run), run

    if job.sweep is None or not _is_repeatable(spec, folder):
        return make()
    sweep = job.sweep.path

    def pack(made: tuple[Trained, Run | None]) -> Stored:
        return {"folder": str(folder.path.relative_to(sweep)), "trained": made[0]}

    def unpack(stored: Stored) -> tuple[Trained, Run | None]:
        trained = Trained(*stored["trained"])
        folder.link_files(sweep / stored["folder"], trained.checksums)
        return trained, None

    return reused_or_made("trained model", _key_of_fit(job.config, folder), make, pack, unpack)


def encoder(job: Job, spec: RunSpec, folder: RunFolder) -> Encoder:
    """Return `encode_layers` for a job that is about to train, or one that reuses other jobs' layers.

    Those serve where the model declares its layers `stacked`, and the sweep varies that option.
    """
    options = job.config["model"]
    option = traits_of(options).stacked
    is_swept = job.place is not None and f"model.{option}" in job.place.swept
    if not (is_swept and isinstance(options.get(option), list) and _is_repeatable(spec, folder)):
        return encode_layers
    entries = options[option]
    others = _key_of_fit({**job.config, "model": {**options, option: None}}, folder)

    def encode(model: Model, dataset: Dataset) -> tuple[Layer, ...]:
        @cache
        def own_layers() -> tuple[Layer, ...]:
            layers = encode_layers(model, dataset)
            if len(layers) != len(entries):
                raise InputError(
                    f"The model has {len(layers)} layers, but model.{option} has {len(entries)} entries. "
                    "Remove the trait stacked from its plugin.yaml."
                )
            return layers

        def layer(number: int) -> Layer:
            key = [others, entries[:number]]
            return reused_or_made(
                "encoded layer",
                key,
                lambda: own_layers()[number - 1],
                _stored_layer,
                _layer_of,
                is_lasting=False,
            )

        # From the top down, so that a job which must encode its last layer waits for none below it.
        return tuple(reversed([layer(number) for number in range(len(entries), 0, -1)]))

    return encode


def _stored_layer(layer: Layer) -> Stored | None:
    """A layer's entry. One with neighbours has none, so each job encodes it."""
    names = ("number", "width", "train", "test", "codes", "name")
    return None if layer.neighbours else {name: getattr(layer, name) for name in names}


def _layer_of(stored: Stored) -> Layer:
    return Layer(**stored)


def _is_repeatable(spec: RunSpec, folder: RunFolder) -> bool:
    """Whether the job's training, still to come, will give what any other job's with its options gives.

    A checkpoint may come from another machine, and seeds that train together round by their number.
    """
    return not folder.has_training and spec.trainer.engine != "batched" and spec.trainer.accelerator == "cpu"


def _key_of_fit(config: Mapping[str, Any], folder: RunFolder) -> list[Any]:
    """All that decides a fit with this config on the folder's rows, but for the model's code."""
    manifest = folder.manifest
    options = identity({group: config[group] for group in ("seed", "data", "model", "trainer")})
    return [options, manifest.code["data"], manifest.data_hash, manifest.names_hash]


def with_shared_training(run: Run, job: Job, *, is_reused: bool) -> Run:
    """Return a copy of a job's run whose `train_again` can reuse the stages of the other jobs' models.

    A user's `load` may restore less than `fit` leaves. So where such a model `is_reused`, it is trained after
    all for an analysis that asks for the model itself.
    """

    def train_again(dataset: Dataset, seed: int | None = None) -> Model:
        with job.watch_model():
            return run.train_again(dataset, seed=seed)

    @cache
    def as_trained() -> Model:
        model = train_again(run.dataset)
        is_same = arrays.layers_digest(encode_layers(model, run.dataset)) == arrays.layers_digest(run.layers)
        return model if is_same else run.model

    needs_training = is_reused and code_of(job.config["model"]).has_users_code
    return replace(run, train_again=train_again, load_model=as_trained if needs_training else run.load_model)
