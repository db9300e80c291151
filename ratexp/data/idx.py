"""Reading the IDX files in which MNIST and its relatives come.

torchvision's reader is not used: it loads torch, takes no gzipped file, and names no damaged one.
"""

from __future__ import annotations

import gzip
import hashlib
import math
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ratexp.errors import InputError

MAX_BYTES = 2**31
_UNSIGNED_BYTES = b"\0\0\x08"


@dataclass(frozen=True, eq=False)
class IdxFile:
    """`md5` is that of the unpacked file, so it does not depend on who compressed it."""

    path: Path
    values: np.ndarray
    md5: str


def read_idx(path: Path, dimensions: int) -> IdxFile:
    """An array of unsigned bytes, from a plain file or one whose name ends in .gz."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            header = file.read(4 + 4 * dimensions)
            shape = _shape(path, header, dimensions)
            size = math.prod(shape)
            body = file.read(size + 1)
    except EOFError:
        raise _damaged(path, "is truncated") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise _damaged(path, f"is not a sound gzip file ({error})") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(body) < size:
        raise _damaged(path, f"is truncated: it holds {len(body):,} of {size:,} values")
    if len(body) > size:
        raise _damaged(path, f"holds more than the {size:,} values that its header announces")
    md5 = hashlib.md5(header, usedforsecurity=False)
    md5.update(body)
    return IdxFile(path, np.frombuffer(body, dtype=np.uint8).reshape(shape), md5.hexdigest())


def _shape(path: Path, header: bytes, dimensions: int) -> tuple[int, ...]:
    """The array's shape, from a header of four magic bytes and four more for each dimension."""
    magic = _UNSIGNED_BYTES + bytes([dimensions])
    if not magic.startswith(header[:4]):
        raise _damaged(path, f"is not an IDX file of bytes with {dimensions} dimension(s)")
    if len(header) < 4 + 4 * dimensions:
        raise EOFError
    shape = struct.unpack(f">{dimensions}I", header[4:])
    if not 0 < math.prod(shape) <= MAX_BYTES:
        raise _damaged(path, f"announces {math.prod(shape):,} values, and 1 to {MAX_BYTES:,} can be read")
    return shape


def _damaged(path: Path, problem: str) -> InputError:
    return InputError(f"{path} {problem}. Replace it with a whole copy.")
