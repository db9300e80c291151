"""A run's rows: read from their source once, kept in its folder, and from then on only checked against it."""

from __future__ import annotations

import json
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

from ratexp.contracts import Dataset, encode_layers
from ratexp.errors import InputError, MissingData, RatexpError
from ratexp.framework.config.identity import digest, identity
from ratexp.framework.config.spec import Loader
from ratexp.framework.files import sha256, short
from ratexp.framework.notices import tell, warn
from ratexp.framework.plugins.components import hook_of, stored_component
from ratexp.framework.plugins.declarations import traits_of
from ratexp.framework.plugins.inputs import Watch
from ratexp.framework.store import RunFolder, SweepFolder
from ratexp.framework.store.code import code_of, target_of
from ratexp.framework.store.manifest import DataHashes
from ratexp.framework.store.migrations import UNKNOWN_SOURCE
from ratexp.framework.store.outputs import set_aside


@dataclass(frozen=True)
class HashedDataset:
    """A data set, with the hashes by which a folder knows it."""

    dataset: Dataset
    hashes: DataHashes

    @classmethod
    def of(cls, dataset: Dataset, source_hash: str | None = None) -> HashedDataset:
        hashes = DataHashes(
            data_hash=dataset.digest(), names_hash=dataset.names_digest(), source_hash=source_hash
        )
        return cls(dataset, hashes)

    def differ_from(self, recorded: DataHashes) -> str | None:
        """What differs from the recorded data, in words, or None if nothing does."""
        if self.hashes.data_hash != recorded.data_hash:
            return "data"
        if recorded.names_hash not in (None, self.hashes.names_hash):
            return "data's names, labels or thresholds"
        return None


def read_source(load: Loader) -> HashedDataset:
    """Call a data component, and refuse one that returns anything but a Dataset."""
    source_hash = hash_source(load)  # first, so that a file which changes meanwhile counts as changed
    code = code_of(load.options)
    with Watch(None, known=code) if code.has_users_code else nullcontext():  # the rows stand for its files
        dataset = load.call()
    if not isinstance(dataset, Dataset):
        raise InputError(
            f"The data component returned {type(dataset).__name__}. It must return a ratexp.Dataset."
        )
    return HashedDataset.of(dataset, source_hash)


def hash_source(load: Loader) -> str | None:
    """Hash the file or the DataFrame that is the data's `source`. Other data are known by their rows alone.

    So a file that a later release would read differently is still the same source.
    """
    source = getattr(load.call, "keywords", {}).get(traits_of(load.options).source)
    if isinstance(source, pd.DataFrame):
        return joblib.hash(source)
    file = Path(source or "").expanduser()
    return sha256(file) if file.is_file() else None


def take_rows(
    folder: RunFolder, load: Loader, sweep: SweepFolder | None, read: HashedDataset | None = None
) -> Dataset:
    """Return the rows to train on, which the locked folder holds afterwards. `read` spares calling `load`."""
    if folder.has_rows and folder.has_training:
        return folder.load_dataset()
    rows = read or read_source(load)
    recorded = folder.manifest.hashes
    was_begun = folder.has_training  # with no rows, so by an earlier release, which kept only their hashes
    if was_begun:
        as_begun = _as_recorded(rows, recorded, load, None)
        if as_begun is None and recorded.source_hash != UNKNOWN_SOURCE:  # or else the reader may be newer
            raise _changed_data(rows, folder)
        rows = as_begun or rows
    if sweep:
        rows = _as_in_sweep(rows, folder, load, sweep)
    if was_begun and rows.differ_from(recorded):
        warn(
            "An earlier release began this run and kept no copy of its rows, which the source does not give "
            "now. So the run cannot be checked against its source, and it was trained from the start."
        )
        set_aside(folder.checkpoints, "earlier")
    folder.write_rows(rows.dataset, rows.hashes)
    return rows.dataset


def check_source(folder: RunFolder, load: Loader) -> None:
    """Raise if the source of the folder's rows has changed, or can no longer be read. It may be gone."""
    recorded = folder.manifest.hashes
    if recorded.source_hash == UNKNOWN_SOURCE:
        if _rebuilt(load, recorded) is None:
            tell(
                f"{short(folder.path)} cannot be checked against its source, which has changed, is gone, "
                "or is read differently since an earlier release began this run. Its own rows are used."
            )
    elif recorded.source_hash is None or recorded.source_hash != hash_source(load):
        with suppress(MissingData, FileNotFoundError):
            rows = read_source(load)
            if rows.differ_from(recorded):
                raise _changed_data(rows, folder)


def propose_to_sweep(
    sweep: SweepFolder, folder: RunFolder, options: Any, hashes: DataHashes
) -> tuple[DataHashes, RunFolder]:
    """Return the hashes and the folder of the sweep's first job to read the data with these `options`."""
    question = "data-" + digest(identity({"data": options}))
    own = {"hashes": hashes.model_dump(), "folder": folder.path.relative_to(sweep.path).as_posix()}
    first = json.loads(sweep.set_once(question, json.dumps(own)))
    return DataHashes(**first["hashes"]), RunFolder(sweep.path / first["folder"])


def stored_loader(folder: RunFolder) -> Loader:
    """Return what reads a stored run's data from their source. Raises if their plugin is not here."""
    options = folder.manifest.config.get("data", {})
    return Loader(stored_component(options, "data"), options)


def restore_samples(folder: RunFolder) -> None:
    """Complete a folder that came from MLflow, which has the weights but neither the data nor the states."""
    manifest = folder.manifest
    load = stored_loader(folder)
    rows = _as_recorded(read_source(load), manifest.hashes, load, None)
    if rows is None:
        raise RatexpError(
            "The data on this machine differ from those that the run was trained on. Give its folder."
        )
    layers = encode_layers(folder.load_model(), rows.dataset)
    if not folder.had_states(layers):
        raise RatexpError(
            "The run's weights give other states here than it recorded, as after an edit to its model "
            "or on another kind of processor. Give its folder, or train anew with ratexp rerun."
        )
    folder.write_rows(rows.dataset, manifest.hashes)
    folder.list_trained(folder.write_states(layers))


def _as_in_sweep(rows: HashedDataset, folder: RunFolder, load: Loader, sweep: SweepFolder) -> HashedDataset:
    """Return the rows that the sweep's other jobs use for these data. Raise if the source has changed."""
    recorded, first = propose_to_sweep(sweep, folder, folder.manifest.config["data"], rows.hashes)
    agreed = _as_recorded(rows, recorded, load, first)
    if agreed is None and recorded.source_hash != UNKNOWN_SOURCE:
        raise InputError(
            "The data have changed since an earlier job of this sweep read them, so the jobs could not "
            "be compared. Restore the data, or start a new sweep."
        )
    return agreed or rows


def _as_recorded(
    rows: HashedDataset, recorded: DataHashes, load: Loader, holder: RunFolder | None
) -> HashedDataset | None:
    """The recorded rows: those just read if they are the same, or as an earlier release read that source.

    `holder` is a folder that may have a copy of them. None means that they are not to be had.
    """
    if not rows.differ_from(recorded):
        return rows
    is_unknown = recorded.source_hash == UNKNOWN_SOURCE
    is_same_source = recorded.source_hash is not None and recorded.source_hash == rows.hashes.source_hash
    if holder and (is_unknown or is_same_source) and holder.has_rows:
        check_source(holder, load)
        return HashedDataset(holder.load_dataset(), recorded)
    rebuilt = _rebuilt(load, recorded) if is_unknown else None
    return None if rebuilt is None else HashedDataset(rebuilt, recorded)


def _rebuilt(load: Loader, recorded: DataHashes) -> Dataset | None:
    """The rows with these hashes as an earlier release read them, if the data's plugin can find them."""
    rebuild = hook_of(target_of(load.options), "rebuild")
    return rebuild(load.call, recorded) if rebuild else None


def _changed_data(rows: HashedDataset, folder: RunFolder) -> InputError:
    """The error for a folder whose source now gives these other rows."""
    what = rows.differ_from(folder.manifest.hashes)
    return InputError(f"The {what} have changed since {short(folder.path)} was started. Choose a new folder.")
