"""A job's rows and its whole fit, taken from the folder of another job of its sweep that has the same."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from ratexp.contracts import Dataset, Model, Run, encode_layers
from ratexp.framework.config.identity import identity
from ratexp.framework.config.spec import RunSpec
from ratexp.framework.jobs.data import take_rows
from ratexp.framework.jobs.job import Job
from ratexp.framework.plugins.inputs import Watch
from ratexp.framework.store import RunFolder, arrays
from ratexp.framework.store.code import code_of
from ratexp.framework.store.manifest import DataHashes
from ratexp.framework.store.run_folder import DATA, Trained
from ratexp.framework.store.sharing import Stored, reused_or_made


def rows(job: Job, spec: RunSpec, folder: RunFolder) -> Dataset:
    """As `take_rows`. Each command reads the source once, since nothing else shows that it is unchanged."""
    take = partial(take_rows, folder, spec.load_data, job.sweep)
    if job.sweep is None or folder.has_training:
        return take()
    sweep = job.sweep.path

    def pack(dataset: Dataset) -> Stored:
        manifest = folder.manifest
        checksums = {DATA: manifest.checksums[DATA]}
        stored = {"folder": str(folder.path.relative_to(sweep)), "checksums": checksums}
        return stored | {"hashes": dict(manifest.hashes)} if type(dataset) is Dataset else {}

    def unpack(stored: Stored) -> Dataset:
        folder.link_files(sweep / stored["folder"], stored["checksums"])
        folder.list_rows(DataHashes(**stored["hashes"]))
        return arrays.read_dataset(folder.path / DATA)

    with Watch(None, sweep, code_of(spec.load_data.options)):
        key = repr(spec.load_data.options)
        return reused_or_made("data set", key, take, pack, unpack, any_threads=True, is_lasting=False)


def fit(job: Job, spec: RunSpec, folder: RunFolder, train: Callable[[], Run]) -> tuple[Trained, Run | None]:
    """Put a trained model's files in the folder, unlisted. Returns them, and the run if it was trained."""

    def make() -> tuple[Trained, Run | None]:
        run = train()
        return folder.write_unlisted(run), run

    # A checkpoint may come from another machine, and seeds that train together round by their number.
    trainer = spec.trainer
    if (
        job.sweep is None
        or folder.has_training
        or trainer.engine == "batched"
        or trainer.accelerator != "cpu"
    ):
        return make()
    sweep = job.sweep.path

    def pack(made: tuple[Trained, Run | None]) -> Stored:
        return {"folder": str(folder.path.relative_to(sweep)), "trained": made[0]}

    def unpack(stored: Stored) -> tuple[Trained, Run | None]:
        trained = Trained(*stored["trained"])
        folder.link_files(sweep / stored["folder"], trained.checksums)
        return trained, None

    manifest = folder.manifest
    options = identity({group: job.config[group] for group in ("seed", "data", "model", "trainer")})
    key = [options, manifest.code["data"], manifest.data_hash, manifest.names_hash]
    return reused_or_made("trained model", key, make, pack, unpack)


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
