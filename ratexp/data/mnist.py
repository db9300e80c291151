"""MNIST and Fashion-MNIST, and the IDX files in which they come.

torchvision's reader is not used: it loads torch, takes no gzipped file, and names no damaged one.
"""

from __future__ import annotations

import gzip
import hashlib
import math
import os
import socket
import struct
import sys
import tempfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Annotated

import numpy as np
from filelock import FileLock
from pydantic import Field, PositiveInt

from ratexp.contracts import Dataset, Samples
from ratexp.contracts.samples import CHUNK_ROWS
from ratexp.errors import InputError, MissingData, RatexpError

GreyLevel = Annotated[int, Field(ge=0, le=254)]
MirrorUrl = Annotated[str, Field(pattern=r"^https?://")]
Seconds = Annotated[float, Field(gt=0, le=86_400)]

FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
MAX_BYTES = 2**31
_UNSIGNED_BYTES = b"\0\0\x08"


@dataclass(frozen=True)
class ImageSet:
    """`folder` is torchvision's name for the set, and `md5s` are those of its unpacked FILES."""

    title: str
    option: str
    folder: str
    label_names: tuple[str, ...]
    md5s: tuple[str, ...]


MNIST = ImageSet(
    "MNIST",
    "mnist",
    "MNIST",
    tuple("0123456789"),
    (
        "6bbc9ace898e44ae57da46a324031adb",
        "a25bea736e30d166cdddb491f175f624",
        "2646ac647ad5339dbf082846283269ea",
        "27ae3e4e09519cfbb04c329615203637",
    ),
)
FASHION_MNIST = ImageSet(
    "Fashion-MNIST",
    "fashion_mnist",
    "FashionMNIST",
    (
        "T-shirt/top",
        "Trouser",
        "Pullover",
        "Dress",
        "Coat",
        "Sandal",
        "Shirt",
        "Sneaker",
        "Bag",
        "Ankle boot",
    ),
    (
        "f4a8712d7a061bf5bd6d2ca38dc4d50a",
        "9018921c3c673c538a1fc5bad174d6f9",
        "8181f5470baa50b63fa0f6fddb340f0a",
        "15d484375f8d13e6eb1aabb0c3f46965",
    ),
)


def mnist(
    root: str | Path | None = None,
    samples: PositiveInt | None = None,
    threshold: GreyLevel | None = 127,
    mirror: MirrorUrl | None = None,
    timeout: Seconds = 20,
) -> Dataset:
    """Handwritten digits (LeCun, Cortes and Burges).

    Parameters
    ----------
    root : str or Path, optional
        The folder that holds the four IDX files, or `MNIST/raw` with them. By default the user's cache
        folder. Files that are not there are downloaded once.
    samples : int, optional
        Use only the first so many training images.
    threshold : int or None
        A pixel above it is 1. None keeps the grey levels, scaled to [0, 1].
    mirror : str, optional
        The address to download from, in place of torchvision's mirrors.
    timeout : float
        Seconds of silence after which a download gives up.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> mnist(samples=1000).train.shape  # doctest: +SKIP
    (1000, 784)
    """
    return _dataset(MNIST, _files(MNIST, root, mirror, timeout), samples, threshold)


def fashion_mnist(
    root: str | Path | None = None,
    samples: PositiveInt | None = None,
    threshold: GreyLevel | None = 127,
    mirror: MirrorUrl | None = None,
    timeout: Seconds = 20,
) -> Dataset:
    """Pictures of clothes (Xiao, Rasul and Vollgraf).

    Parameters
    ----------
    root, samples, threshold, mirror, timeout
        As for `mnist`, with the files in `FashionMNIST/raw`.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> fashion_mnist(samples=1000).train.shape  # doctest: +SKIP
    (1000, 784)
    """
    return _dataset(FASHION_MNIST, _files(FASHION_MNIST, root, mirror, timeout), samples, threshold)


def _files(wanted: ImageSet, root: str | Path | None, mirror: str | None, timeout: float) -> list[IdxFile]:
    """The set's four files, in the order of FILES, from the folder at or under `root` that has the most.

    What is missing is downloaded, unless the files that are there are the user's own.
    """
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "ratexp")
    base = Path(root or cache).expanduser().absolute()
    raw = base / wanted.folder / "raw"
    found = {folder: _present(folder) for folder in (raw, raw.parent, base)}
    folder = max(found, key=lambda candidate: len(found[candidate]))
    files = {name: _read(wanted, name, path) for name, path in found[folder].items()}
    if missing := [name for name in FILES if name not in files]:
        # Downloads never join files of the user's own, whose labels they would not match.
        if folder != raw or any(file.md5 not in wanted.md5s for file in files.values()):
            raise MissingData(
                f"{folder} lacks {', '.join(missing)}. Put all four files there, gzipped or not."
            )
        _fetch(wanted, raw, mirror, timeout)
        files = {name: _read(wanted, name, path) for name, path in _present(raw).items()}
    return [files[name] for name in FILES]


def _present(folder: Path) -> dict[str, Path]:
    """Those of FILES that lie in `folder`, also under the names that some unpackers give them."""
    return {
        name: folder / spelling
        for name in FILES
        for spelling in (name.replace("-idx", ".idx"), name + ".gz", name)
        if os.path.isfile(folder / spelling)  # noqa: PTH113  (Path.is_file raises in a forbidden folder)
    }


def _read(wanted: ImageSet, name: str, path: Path) -> IdxFile:
    """Read the one of FILES with this name, unless its checksum shows it to be another known file."""
    file = read_idx(path, dimensions=3 if "images" in name else 1)
    for known in (MNIST, FASHION_MNIST):
        if file.md5 not in known.md5s:
            continue
        if known is not wanted:
            raise InputError(
                f"{path} belongs to {known.title}, not {wanted.title}. "
                f"Use data={known.option}, or point data.root at another folder."
            )
        if (true_name := FILES[known.md5s.index(file.md5)]) != name:
            raise InputError(f"{path} is really {known.title}'s {true_name}. Give each file its own name.")
    return file


def _fetch(wanted: ImageSet, raw: Path, mirror: str | None, timeout: float) -> None:
    """Download what `raw` lacks. A file gets its place there only once all have been read whole."""
    try:
        raw.mkdir(parents=True, exist_ok=True)
        with FileLock(raw.parent / "download.lock"), tempfile.TemporaryDirectory(dir=raw.parent) as staging:
            archives = {name: Path(staging, name + ".gz") for name in FILES if name not in _present(raw)}
            _download(wanted.folder, archives.values(), mirror, timeout)  # none, if another process was first
            for name, path in archives.items():
                _read(wanted, name, path)
            for path in archives.values():
                path.replace(raw / path.name)
    except (OSError, RatexpError) as error:
        raise MissingData(
            f"Could not download {wanted.title} ({error})\n"
            f"Put {', '.join(name + '.gz' for name in FILES)} into {raw}, gzipped or not, "
            "or point data.root at a folder that holds them."
        ) from None


def _dataset(wanted: ImageSet, files: list[IdxFile], samples: int | None, threshold: int | None) -> Dataset:
    """The four files as a data set of the first `samples` training images, once they are seen to match."""
    for images, labels in (files[:2], files[2:]):
        if len(images.values) != len(labels.values):
            raise InputError(
                f"{images.path} holds {len(images.values):,} images, but {labels.path} holds "
                f"{len(labels.values):,} labels. Use files that belong together."
            )
    train, train_labels, test, test_labels = (file.values for file in files)
    if train.shape[1:] != test.shape[1:]:
        raise InputError(
            f"The images in {files[0].path} are {train.shape[1:]} pixels, but those in {files[2].path} are "
            f"{test.shape[1:]}. Use files that belong together."
        )
    if samples is not None and samples > len(train):
        raise InputError(
            f"data.samples is {samples:,}, but {files[0].path} holds only {len(train):,} images."
        )
    has_known_labels = max(train_labels.max(), test_labels.max()) < len(wanted.label_names)
    return Dataset(
        _pixels(train[:samples], threshold),
        _pixels(test, threshold),
        train_labels[:samples],
        test_labels,
        label_names=wanted.label_names if has_known_labels else None,
        image_shape=train.shape[1:],
    )


def _pixels(images: np.ndarray, threshold: int | None) -> Samples:
    """Bytes of shape (images, height, width) as flat rows: bits above `threshold`, or greys in [0, 1]."""
    rows = images.reshape(len(images), -1)
    if threshold is None:
        return Samples.of(rows / np.float32(255))
    return Samples.from_bits(rows[at : at + CHUNK_ROWS] > threshold for at in range(0, len(rows), CHUNK_ROWS))


def _download(name: str, archives: Iterable[Path], mirror: str | None, timeout: float) -> None:
    """Fetch archives of `torchvision.datasets.<name>` to the given paths, which bear their names.

    Those from torchvision's own mirrors must match its checksums. Another mirror may have packed them anew.
    """
    usual_timeout = socket.getdefaulttimeout()
    for path in archives:
        from torchvision import datasets  # it loads torch, so only once there is something to fetch

        source = getattr(datasets, name)
        checksum = None if mirror else dict(source.resources)[path.name]
        failures = []
        for base in [mirror] if mirror else source.mirrors:
            url = f"{base.rstrip('/')}/{path.name}"
            print(f"Downloading {url}", file=sys.stderr)
            socket.setdefaulttimeout(timeout)  # torchvision's download takes none
            try:
                datasets.utils.download_url(url, path.parent, path.name, checksum)
                break
            except (OSError, RuntimeError, HTTPException, ValueError) as error:
                failures.append(f"{url}: {error}")
            finally:
                socket.setdefaulttimeout(usual_timeout)
        else:
            raise MissingData("; ".join(failures))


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
