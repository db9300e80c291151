"""Named arrays on disk, as .npz without pickles."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ratexp.errors import InputError
from ratexp.toolkit import atomic

# zipfile raises RuntimeError when a damaged header claims encryption or an unknown compression.
_UNREADABLE = (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write arrays, numbers or strings by name. The file is replaced whole, or not at all."""
    with atomic(path) as partial:
        np.savez(partial, **arrays)


def read_arrays(path: Path, remedy: str) -> dict[str, np.ndarray]:
    """Every array in the file. If it is missing or damaged, the InputError ends with `remedy`."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():
                raise zipfile.BadZipFile("a checksum is wrong")
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    except _UNREADABLE as error:
        raise InputError(f"{path} is missing or damaged ({error}). {remedy}") from error
