"""Work that the jobs of a sweep do once between them.

Each piece is an entry: one .npz file in the sweep's folder `.shared`, named by a hash of all that decides it.
An entry that is gone, damaged or outdated is made again, so the folder may be deleted at any time.
"""

from __future__ import annotations

import hashlib
import json
import pickle
import random
import sys
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from functools import cache
from pathlib import Path
from shutil import rmtree
from typing import Any, TypeVar

import numpy as np
from filelock import FileLock
from joblib import cpu_count
from xxhash import xxh3_128_hexdigest

from ratexp.contracts import Dataset
from ratexp.errors import InputError
from ratexp.framework.files import content_hash
from ratexp.framework.notices import collected_warnings, warn
from ratexp.framework.plugins.inputs import Inputs, current_watch, note_inputs, path_of
from ratexp.framework.store.code import code_of

T = TypeVar("T")
Stored = dict[str, Any]  # arrays and JSON, by name

SHARED = ".shared"
_PASSING = "command"  # the folder in it for what lasts one command: locks, counts and some entries


@dataclass(frozen=True)
class _Sharer:
    """A job that shares: its sweep's `folder` of entries, its threads, and its file of what it has reused."""

    folder: Path
    threads: int
    tally: Path


_sharer: ContextVar[_Sharer | None] = ContextVar("sharer", default=None)


def shared(
    kind: str, key: Any, compute: Callable[[], Mapping[str, Any]], *, any_threads: bool = False
) -> dict[str, Any]:
    """Return what `compute` gives, or what it gave to another job of the sweep under the same key.

    A model's `fit` or an analysis may call it. Outside a sweep it only computes.

    Parameters
    ----------
    kind : str
        A noun for the work, such as ``"layer"``, under which the sweep counts it.
    key : object
        Every value that decides the result: JSON, arrays, dataclasses and data sets, in lists and mappings.
        ratexp adds the component, its code, the files that it reads, the kind of processor and the threads.
    compute : callable
        Returns arrays and JSON by name. It must leave nothing else behind, not even a logged curve, since it
        may not be called. Work that moves a global random generator is not shared.
    any_threads : bool, default False
        Says that the result has the same bits on any number of threads.

    Returns
    -------
    dict
        The same whether it was computed or reused, so a tuple comes back as a list.

    Examples
    --------
    >>> from ratexp.toolkit import shared
    >>> rows = np.eye(2)
    >>> shared("mean", [rows], lambda: {"mean": rows.mean(axis=0), "shape": rows.shape})
    {'mean': array([0.5, 0.5]), 'shape': [2, 2]}
    """

    def make() -> Stored:
        arrays, rest = _parted(compute())
        return arrays | json.loads(json.dumps(rest, default=_as_number))

    if _sharer.get() is None:
        return make()
    generators = _global_generators()

    def pack(made: Stored) -> Stored | None:
        """A job that skipped such work would draw other numbers afterwards."""
        return made if _global_generators() == generators else None

    # An analysis may run a model's code, which is then not among its own.
    key = [key, code_of({"_target_": getattr(compute, "func", compute).__module__}).code]
    return reused_or_made(kind, key, make, pack, dict, any_threads=any_threads)


def reused_or_made(
    kind: str,
    key: Any,
    make: Callable[[], T],
    pack: Callable[[T], Stored | None],
    unpack: Callable[[Stored], T],
    *,
    any_threads: bool = False,
    is_lasting: bool = True,
) -> T:
    """As `shared`, for any value: `pack` gives its entry or None, and `unpack` takes that or raises.

    An entry that is not lasting serves the command under way alone.
    """
    sharer, watch = _sharer.get(), current_watch()
    if sharer is None or watch is None:
        return make()
    before = watch.inputs()
    circumstances = [before.targets, before.code, _processor(), None if any_threads else sharer.threads]
    name = hashlib.sha256(json.dumps([kind, key, circumstances], default=_as_key).encode()).hexdigest()[:32]
    passing = sharer.folder / _PASSING
    entry = (sharer.folder if is_lasting else passing) / f"{name}.npz"

    with ExitStack() as held:
        with suppress(OSError):  # the lock only saves time. The system frees that of a process that dies
            passing.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(passing / f"{name}.lock"))
        try:
            stored, inputs, warnings = _read(entry)
            value = unpack(stored)
        except Exception:  # whatever is wrong with it, it is made again
            pass
        else:
            note_inputs(
                replace(inputs, targets=[each for each in inputs.targets if each not in before.targets])
            )
            for warning in warnings:
                warn(warning)
            with suppress(OSError), sharer.tally.open("a", encoding="utf-8") as tally:
                print(kind, file=tally)
            return value

        with collected_warnings() as warnings:
            value = make()
        inputs = watch.inputs()
        is_as_read = all(watch.read.get(path_of(file), now) == now for file, now in inputs.files.items())
        with suppress(OSError):
            # Work that rewrote one of its inputs would come out differently in another job.
            if is_as_read and (packed := pack(value)) is not None:
                _write(entry, packed, inputs, warnings)
    return value


@contextmanager
def sharing_in(sweep: Path | None, threads: int | None = None) -> Iterator[None]:
    """Share work within the block with the other jobs in this sweep's folder, or with none."""
    sharer = None
    if sweep:
        tally = sweep / SHARED / _PASSING / f"{uuid.uuid4().hex}.txt"
        sharer = _Sharer(sweep / SHARED, threads or cpu_count(), tally)
    token = _sharer.set(sharer)
    try:
        yield
    finally:
        _sharer.reset(token)


@contextmanager
def counting_reuse(sweep: Path) -> Iterator[Counter[str]]:
    """Frame a command in a locked sweep. Afterwards, the counter has how often each kind was reused."""
    passing, reused = sweep / SHARED / _PASSING, Counter[str]()
    rmtree(passing, ignore_errors=True)  # left by a kill
    try:
        yield reused
    finally:
        for tally in passing.glob("*.txt"):
            with suppress(OSError):
                reused.update(tally.read_text(encoding="utf-8", errors="ignore").splitlines())
        rmtree(passing, ignore_errors=True)


def _write(entry: Path, stored: Stored, inputs: Inputs, warnings: list[str]) -> None:
    """Write an entry, with what its step had read by then and the warnings that its work gave."""
    arrays, rest = _parted(stored)
    record = {"name": entry.name, "rest": rest, "inputs": asdict(inputs), "warnings": warnings}
    record["arrays"] = list(arrays)
    # It is written in place, under its lock. One that a crash cuts short counts as damaged.
    np.savez(entry, json.dumps(record).encode(), *arrays.values())


def _read(entry: Path) -> tuple[Stored, Inputs, list[str]]:
    """Return what `_write` was given. Raises if the entry is gone or damaged, or its inputs have changed."""
    with np.load(entry) as file:
        record = json.loads(file["arr_0"].item())
        if file.zip.testzip() or record["name"] != entry.name:
            raise ValueError(f"{entry} is damaged.")
        arrays = {name: file[f"arr_{place}"] for place, name in enumerate(record["arrays"], start=1)}
    inputs = Inputs(**record["inputs"])
    files = {name: content_hash(path_of(name)) for name in inputs.files}
    now = code_of(None, Inputs(inputs.targets))
    if (now.modules, now.versions, files) != (inputs.modules, inputs.versions, inputs.files):
        raise ValueError(f"{entry} is outdated.")
    return arrays | record["rest"], inputs, record["warnings"]


def _parted(stored: Mapping[str, Any]) -> tuple[Stored, Stored]:
    """The arrays that need no pickle, and all else."""
    arrays = {name: each for name, each in stored.items() if _is_plain_array(each)}
    return arrays, {name: each for name, each in stored.items() if name not in arrays}


def _is_plain_array(value: Any) -> bool:
    return type(value) is np.ndarray and not value.dtype.hasobject


def _as_number(value: Any) -> Any:
    """Turn one of NumPy's scalars into Python's own, and refuse anything else."""
    if isinstance(value, np.generic):
        return value.item()
    raise InputError(f"shared cannot take this {type(value).__name__}. Give it JSON, or an array of numbers.")


def _as_key(value: Any) -> Any:
    """JSON that stands for a part of a key which is none."""
    if _is_plain_array(value):
        return [value.dtype.str, value.shape, xxh3_128_hexdigest(np.ascontiguousarray(value).data)]
    if isinstance(value, Dataset):
        return [
            value.digest(),
            value.names_digest(),
            value.encoding,
            value.inputs,
            list(value.train_values or ()),
        ]
    if is_dataclass(value):
        return [type(value).__qualname__, *(getattr(value, each.name) for each in fields(value))]
    return _as_number(value)


def _global_generators() -> list[bytes]:
    """The states of the random generators that Python, NumPy and torch use where a call is given none."""
    states = [pickle.dumps(random.getstate()), pickle.dumps(np.random.get_state())]  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        on_cards = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
        states += [state.numpy().tobytes() for state in (torch.get_rng_state(), *on_cards)]
    return states


@cache
def _processor() -> str:
    """The kind of this machine's processor, by which libraries choose code that rounds differently."""
    from llvmlite.binding import get_host_cpu_features, get_host_cpu_name

    return get_host_cpu_name() + get_host_cpu_features().flatten()
