"""Keeping what can be made only once, and may be too large for memory."""

from __future__ import annotations

import pickle
import tempfile
import weakref
from collections.abc import Iterator
from typing import Generic, TypeVar

T = TypeVar("T")

_IN_MEMORY = 2**26  # bytes


class Spool(Generic[T]):
    """A list that is filled and then read in order, any number of times.

    When it grows large it moves to a temporary file with no name, so its pickles are always our own.
    """

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._length = 0
        weakref.finalize(self, self._file.close)

    def append(self, item: T) -> None:
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
        self._length += 1

    def __iter__(self) -> Iterator[T]:
        self._file.seek(0)
        for _ in range(self._length):
            yield pickle.load(self._file)
