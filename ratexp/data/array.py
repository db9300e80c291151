"""`data=array`: rows or pictures from a .npy or .npz file."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tokenize import TokenError
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat

from ratexp.contracts import Dataset, Samples, split_rows
from ratexp.data.splits import Name, usable_parts
from ratexp.errors import InputError, MissingData
from ratexp.toolkit import checked, warn

MAX_VALUES = 500_000_000  # 2 GB as float32
MAX_UNPACKED_BYTES = 8 * MAX_VALUES  # of a .npz
MAX_CLASSES = 10_000
MIN_SAMPLES = 3
_ROUNDING = 1e-6  # of the scale: single precision may leave a value so far outside [0, 1]

TestShare = Annotated[float, Field(gt=0, lt=1)]

# Words in the names of a .npz's arrays. NumPy calls arrays that were given no name arr_0, arr_1, ...
_SAMPLE_WORDS = {"x", "data", "image", "images", "imgs", "inputs", "features", "samples", "arr_0"}
_LABEL_WORDS = {"y", "label", "labels", "target", "targets", "arr_1"}

_UNREADABLE = (OSError, ValueError, EOFError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error)


class SampleArray(NamedTuple):
    """Samples as their source has them, not yet scaled.

    Attributes
    ----------
    values : ndarray of shape (samples, ...)
        Finite numbers. It may be a read-only map of a file.
    labels : ndarray of shape (samples,), or None
        Whole numbers or text.
    is_held_out : bool array of shape (samples,), or None
        The source's own split, if it has one.
    """

    values: np.ndarray
    labels: np.ndarray | None
    is_held_out: np.ndarray | None


@checked("data")
def array(
    path: str | Path,
    key: str | None = None,
    labels: str | Path | Literal[False] | None = None,
    scale: PositiveFloat | None = None,
    threshold: float | None = None,
    test_share: TestShare = 0.2,
    seed: NonNegativeInt = 0,
) -> Dataset:
    """Read a row or a picture for each sample from a NumPy file. It is `data=array`.

    Parameters
    ----------
    path : str or Path
        A .npy or .npz file.
    key : str, optional
        The name of the samples in a .npz. By default its only such array, or the one called x, data,
        images or the like. Arrays that are named alike, but for a word such as test or val, are held out.
    labels : str, Path or False, optional
        The name of the labels in the .npz, or a .npy file of them. By default the array called y, labels
        or target, if there is one. False takes none.
    scale : float, optional
        Values are divided by it, and must then lie in [0, 1]. By default 1, or 255 for pictures of bytes.
    threshold : float, optional
        In place of scaling, make a value 1 if it is above this, and else 0.
    test_share : float, default 0.2
        The share of the samples that is held out, unless the file has a split of its own.
    seed : int, default 0
        Chooses them.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> np.savez("digits.npz", x=np.eye(10).repeat(5, axis=0), y=np.arange(50) // 25)
    >>> dataset = array("digits.npz")
    >>> dataset.train.shape, dataset.label_names
    ((40, 10), ('0', '1'))
    """
    if scale is not None and threshold is not None:
        raise InputError("data.threshold is in the file's own units, so it needs no data.scale. Give one.")
    samples = read_array(path, key, labels)
    if threshold is None:
        scale = _checked_scale(path, samples.values, scale)
    return dataset_of(path, samples, scale or 1, threshold, test_share, seed)


def read_array(
    path: str | Path,
    key: str | None = None,
    labels: str | Path | Literal[False] | None = None,
    prefix: str = "data.",
) -> SampleArray:
    """The samples and labels in a .npy or .npz file, with the arguments of `array`. No pickle is loaded.

    `prefix` is how messages spell the place of the options `key` and `labels`.
    """
    path = Path(path).expanduser()
    label_file = Path(labels).expanduser() if labels and Path(labels).suffix.lower() == ".npy" else None
    label_name = False if label_file else labels
    with _opened(path) as content:
        if isinstance(content, np.ndarray):
            if key or label_name:
                raise InputError(
                    f"{path} holds one array, with no name. {prefix}key is for a .npz file, and "
                    f"{prefix}labels can be a .npy file of labels."
                )
            parts, label_parts = {"": content}, {}
        else:
            names, label_names = _chosen_names(path, content.files, key, label_name, prefix)
            parts = {name: np.asarray(content[name]) for name in names}
            label_parts = {name: np.asarray(content[own]) for name, own in label_names.items()}
            if key is None:
                _check_unused(path, content, parts, list(label_names.values()), label_name, prefix)
    _check_values(path, list(parts.values()))

    labels_of: dict[str, np.ndarray | None] = dict.fromkeys(parts)
    for name, given in label_parts.items():
        labels_of[name] = _as_labels(path, given, len(parts[name]), prefix)
    if label_file:
        ends = np.cumsum([len(part) for part in parts.values()])
        with _opened(label_file) as content:
            of_all = _as_labels(label_file, np.asarray(content), int(ends[-1]), prefix)
        labels_of = dict(zip(parts, np.split(of_all, ends[:-1]), strict=True))

    used = usable_parts(path, labels_of, f"take no labels with {prefix}labels=false")
    training = used[0]
    if len(used) == 1:
        return SampleArray(parts[training], labels_of[training], None)
    values = np.concatenate([parts[name] for name in used])
    labelled = [own for name in used if (own := labels_of[name]) is not None]
    is_held_out = np.arange(len(values)) >= len(parts[training])
    return SampleArray(values, np.concatenate(labelled) if labelled else None, is_held_out)


def dataset_of(
    source: str | Path,
    samples: SampleArray,
    scale: float,
    threshold: float | None,
    test_share: float,
    seed: int,
) -> Dataset:
    """Split the samples and flatten each to a row: bits above `threshold`, or else values over `scale`."""
    values, labels = samples.values, samples.labels
    if samples.is_held_out is None:
        train, test = split_rows(len(values), test_share, seed)
    else:
        train, test = np.flatnonzero(~samples.is_held_out), np.flatnonzero(samples.is_held_out)
    if len(values) < MIN_SAMPLES:
        raise InputError(f"A run needs at least {MIN_SAMPLES} samples, and {source} has {len(values)}.")

    def rows_at(positions: np.ndarray) -> Samples:
        rows = values[positions].reshape(len(positions), -1)
        if threshold is not None:
            return Samples.of(rows > threshold)
        if rows.dtype.kind == "f":
            np.clip(rows, 0, scale, out=rows)  # by rounding errors at most
        return Samples.of(rows if scale == 1 else np.divide(rows, scale, dtype=np.float32))

    train_rows = rows_at(train)
    if np.array_equal(train_rows.stored.min(axis=0), train_rows.stored.max(axis=0)):
        remedy = "Check the source."
        if threshold is not None:
            remedy = f"Choose a data.threshold between {values.min():g} and {values.max():g}."
        raise InputError(f"All training samples of {source} come out the same. {remedy}")
    return Dataset(
        train_rows,
        rows_at(test),
        None if labels is None else labels[train],
        None if labels is None else labels[test],
        image_shape=_image_shape(values.shape[1:]),
    )


def _image_shape(shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """A sample's shape, less a single channel, if it is a grey or an RGB picture's. Else None."""
    if len(shape) == 3:
        shape = tuple(length for length in shape if length > 1)
    is_picture = len(shape) == 2 or (len(shape) == 3 and 3 in (shape[0], shape[2]))
    return shape if is_picture else None


def _checked_scale(path: str | Path, values: np.ndarray, scale: float | None) -> float:
    """The divisor that brings the values into [0, 1]: the user's, or else 1, or 255 where that is plain."""
    low, high = float(values.min()), float(values.max())
    if scale is None:
        # Dark pictures may have another white, and rows of bytes may be counts or codes.
        are_bright_pictures = values.dtype == np.uint8 and values.ndim > 2 and high > 127
        scale = 255 if are_bright_pictures else 1
    slack = _ROUNDING * scale if values.dtype.kind == "f" else 0
    if low >= -slack and high <= scale + slack:
        return scale
    by_scale = f"Divide them with data.scale={high:.8g}" if low >= -slack else "Rescale them"
    raise InputError(
        f"The values in {path} must lie in [0, {scale:g}], but span [{low:.8g}, {high:.8g}]. {by_scale}, "
        f"or make them bits with data.threshold={(low + high) / 2:.3g}. For mixed units, use data=table."
    )


@contextmanager
def _opened(path: Path) -> Iterator[np.ndarray | np.lib.npyio.NpzFile]:
    """A .npy file's array, mapped, or a .npz file's arrays. A failure to read them becomes an InputError."""
    if not path.exists():
        raise MissingData(f"{path} does not exist. Give the path of a .npy or .npz file.")
    if not path.is_file():
        raise InputError(f"{path} is no file. Give a .npy or .npz file, or use data=images for a folder.")
    try:
        if not zipfile.is_zipfile(path) or path.suffix.lower() == ".npy":
            yield np.lib.format.open_memmap(path, mode="r")
            return
        with np.load(path, allow_pickle=False) as archive:
            if sum(member.file_size for member in archive.zip.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path} unpacks to over {MAX_UNPACKED_BYTES:,} bytes. Use fewer samples.")
            yield archive
    except InputError:
        raise
    except _UNREADABLE as error:
        if "object" in str(error).lower():
            raise InputError(
                f"{path} holds Python objects, whose loading could run code. Save arrays of numbers that "
                "have one shape for all samples, and labels as numbers or with .astype(str)."
            ) from None
        raise InputError(
            f"{path} cannot be read as a .npy or .npz file ({error}). Save it with numpy.save or numpy.savez."
        ) from None


def _chosen_names(
    path: Path, names: Sequence[str], key: str | None, label: str | Path | Literal[False] | None, prefix: str
) -> tuple[list[str], dict[str, str]]:
    """The names of a .npz's samples, with any held-out parts last, and by part the name of its labels."""

    def the_one(candidates: Sequence[str], option: str, what: str) -> str:
        if len(candidates) != 1:
            raise InputError(
                f"{path} holds {', '.join(names[:20]) or 'nothing'}. Name the array of {what} with "
                f"{prefix}{option}=NAME."
            )
        return candidates[0]

    read = {name: Name.of(name) for name in names}
    own = [name for name in names if not read[name].is_held_out] or list(names)
    others = [name for name in own if not _is_label_like(name) and name != label]
    usual = [name for name in others if _SAMPLE_WORDS & {name, *read[name].words}]
    first = the_one([name for name in names if name == key] if key else usual or others, "key", "samples")
    held_out = [name for name in names if read[name].is_held_out and read[name].words == read[first].words]
    samples = [first] if read[first].is_held_out else [first, *held_out]

    if label:
        candidates = [name for name in names if name == str(label)]
    else:
        roles = [read[first].role] if read[first].is_held_out else ["", "train"]
        candidates = [name for name in names if _is_label_like(name) and read[name].role in roles]
        candidates = [name for name in candidates if name not in samples]
    if label is False or not (label or candidates):
        return samples, {}
    labels = {first: the_one(candidates, "labels", "labels")}
    for part in samples[1:]:
        wanted = Name(read[part].role, read[labels[first]].words)
        if twins := [name for name in names if read[name] == wanted]:
            labels[part] = the_one(twins, "labels", "labels")
    return samples, labels


def _is_label_like(name: str) -> bool:
    words = {name, *Name.of(name).words}
    return bool(words & _LABEL_WORDS) and "names" not in words


def _check_unused(
    path: Path,
    content: np.lib.npyio.NpzFile,
    parts: dict[str, np.ndarray],
    label_names: list[str],
    label: str | Path | Literal[False] | None,
    prefix: str,
) -> None:
    """Refuse a .npz whose other arrays may be further samples or a split, and name any that are neither."""
    training = next(iter(parts))
    unused = [name for name in content.files if name not in [*parts, *label_names]]
    for name in unused:
        if _is_label_like(name):
            continue
        names_a_part = name == "split" or Name.of(name).role not in ("", Name.of(training).role)
        is_a_part = names_a_part and len(parts) == 1
        with suppress(ValueError):  # it holds objects
            is_a_part |= np.shape(content[name])[1:] == parts[training].shape[1:] != ()
        if is_a_part:
            raise InputError(
                f"In {path}, {name} may be further samples, or a split of {training}. To hold some out, name "
                f"two arrays as x_train and x_test are named. To leave it out, give {prefix}key={training}."
            )
    if unused and label is None:
        warn(
            f"{path.name}: left out {', '.join(unused[:20])}. To choose the arrays, give {prefix}key and "
            f"{prefix}labels."
        )


def _check_values(path: Path, parts: Sequence[np.ndarray]) -> None:
    """Raise InputError unless the arrays hold samples of one shape and type, finite, and not too many."""
    for part in parts:
        if part.dtype.kind not in "biuf" or part.ndim < 2 or part.size == 0:
            raise InputError(
                f"{path} holds {part.dtype} of shape {part.shape}. Give numbers, with a row or a picture for "
                "each sample along the first axis. For named columns or text, use data=table."
            )
    if len({(part.shape[1:], part.dtype.kind) for part in parts}) > 1:
        described = " and ".join(f"{part.dtype} of shape {part.shape[1:]}" for part in parts)
        raise InputError(
            f"In {path}, the training and the held-out samples are {described}. Make them alike."
        )
    check_value_count(path, sum(part.size for part in parts), "Use fewer or smaller samples.")
    for part in parts:
        if not np.isfinite([part.min(), part.max()]).all():
            sample = np.isfinite(part).reshape(len(part), -1).all(axis=1).argmin()
            raise InputError(
                f"{path} holds NaN or infinity, first in sample {sample} (counted from 0). "
                "Fill or drop those values."
            )


def check_value_count(source: str | Path, count: int, remedy: str) -> None:
    """Refuse samples that have more than MAX_VALUES values in all."""
    if count > MAX_VALUES:
        raise InputError(f"{source} gives {count:,} values, and the limit is {MAX_VALUES:,}. {remedy}")


def _as_labels(path: Path, given: np.ndarray, samples: int, prefix: str) -> np.ndarray:
    """One whole number or text for each of so many samples, from a vector, a column or one-hot rows."""

    def refusal(problem: str) -> InputError:
        return InputError(
            f"The labels in {path} {problem}. Mend them, or take none with {prefix}labels=false."
        )

    labels = given
    if given.ndim == 2 and given.shape[1] == 1:
        labels = given[:, 0]
    elif given.ndim == 2 and given.dtype.kind in "biuf":
        is_one_hot = ((given != 0).sum(axis=1) == 1) & (given.sum(axis=1) == 1)
        labels = given.argmax(axis=1) if given.size and is_one_hot.all() else given
    if labels.shape != (samples,):
        raise refusal(f"have the shape {given.shape}, and not one label for each of {samples:,} samples")
    if labels.dtype.kind == "S":
        labels = np.char.decode(labels, "utf-8", "replace")
    elif labels.dtype.kind == "f":
        if not (np.isfinite(labels) & (labels == labels.round())).all():
            raise refusal("hold NaN or fractions, which name no class")
        labels = labels.astype(np.int64)
    classes = len(np.unique(labels))
    if classes > MAX_CLASSES:
        raise refusal(f"have {classes:,} different values, and the limit is {MAX_CLASSES:,}")
    return labels
