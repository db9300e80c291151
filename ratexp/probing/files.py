"""`data=inputs`: the pictures, texts or array that a probe reads, which stay in their files."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from ratexp.contracts import Dataset, Samples
from ratexp.errors import InputError, MissingData
from ratexp.tables import Source, read_table
from ratexp.toolkit import list_pictures, read_array, read_picture, sha256, white_of

MAX_TEXT_BYTES = 2**30
MIN_ROWS = 10
_HELD_OUT_ONE_IN = 5
_LINES = ("", ".txt", ".text", ".md")


@dataclass(frozen=True, eq=False)
class InputFiles:
    """The rows of one source, with the training rows first.

    `values` has the source's paths, texts or numbers, and `chosen` says which of them each row is.
    """

    kind: Literal["pictures", "texts", "numbers"]
    values: Any
    chosen: np.ndarray
    labels: np.ndarray | None
    held_out: np.ndarray

    def take(self, rows: list[int]) -> Any:
        """These rows, as a list of PIL pictures, a list of texts or an array."""
        if self.kind == "numbers":
            return self.values[self.chosen[rows]]
        values = [self.values[row] for row in self.chosen[rows]]
        return values if self.kind == "texts" else [read_picture(path, white=self._white) for path in values]

    @cached_property
    def _white(self) -> int:
        return white_of([self.values[row] for row in self.chosen])

    def digest(self) -> str:
        """SHA-256 of the rows' contents, whatever their files are called."""
        digest = hashlib.sha256(self.kind.encode())
        for row in self.chosen:
            value = self.values[row]
            if self.kind == "numbers":
                digest.update(f"{value.dtype}{value.shape}".encode() + value.tobytes())
            else:
                digest.update(json.dumps(value if self.kind == "texts" else sha256(value)).encode())
        return digest.hexdigest()


def inputs(
    path: str,
    key: str | None = None,
    labels: str | None = None,
    max_rows: PositiveInt | None = None,
    encoding: str = "utf-8",
) -> Dataset:
    """Find the rows that a probe is to read. It is `data=inputs`.

    Parameters
    ----------
    path : str
        A folder of pictures, a text file with a row on each line, a table, or a .npy or .npz file.
    key : str, optional
        The table's column of texts, or the array in a .npz file, where there are several.
    labels : str, optional
        The column or the array of labels, or a .npy file of them.
    max_rows : int, optional
        Takes a fixed random choice of so many rows.
    encoding : str, default "utf-8"
        Of a file of texts.

    Returns
    -------
    Dataset
        With the labels and no features. Its `inputs` say where the rows are, and what their hash is.

    Examples
    --------
    >>> np.save("rows.npy", np.arange(300).reshape(100, 3))
    >>> len(inputs("rows.npy", max_rows=50).train_samples)
    40
    """
    source: dict[str, Any] = {
        "path": path,
        "key": key,
        "labels": labels,
        "max_rows": max_rows,
        "encoding": encoding,
    }
    files = _open(**source)
    return labels_alone(files.held_out, files.labels, {"hash": files.digest(), "source": source})


def files_of(dataset: Dataset) -> InputFiles:
    """The rows that a data set from `inputs` stands for. Raises if they have changed since."""
    if "source" not in (dataset.inputs or {}):
        raise InputError("A probe reads data=inputs alone. Use: ratexp probe network=NAME inputs=PATH")
    assert dataset.inputs
    files = _open(**dataset.inputs["source"])
    if files.digest() != dataset.inputs["hash"]:
        path = dataset.inputs["source"]["path"]
        raise InputError(f"{path} has changed since this run read it. Restore it, or probe in a new folder.")
    return files


def held_out_fifth(rows: int) -> np.ndarray:
    """A bool for each row, which marks one of every five in turn. It does not depend on the seed."""
    places = np.random.default_rng(0).integers(_HELD_OUT_ONE_IN, size=(-(-rows // _HELD_OUT_ONE_IN), 1))
    return (places == np.arange(_HELD_OUT_ONE_IN)).ravel()[:rows]


def check_rows(held_out: np.ndarray) -> None:
    """Refuse too few training rows, or no held-out ones."""
    if (train_rows := int(np.sum(~held_out))) < MIN_ROWS:
        hint = "" if len(held_out) else " An iterator that was used before may be empty."
        raise InputError(f"The inputs gave {train_rows} training rows, and a probe needs {MIN_ROWS}.{hint}")
    if not held_out.any():
        raise InputError("The held-out inputs gave no rows. Without any, a fifth of the inputs is held out.")


def check_labels(labels: np.ndarray, rows: int | None) -> None:
    """Refuse anything but a label for each of so many rows. With None, any number of them will do."""
    if labels.ndim != 1 or rows not in (None, len(labels)):
        expected = "row" if rows is None else f"of the {rows:,} rows"
        raise InputError(f"Give one label for each {expected}, not an array of shape {labels.shape}.")
    if empty := int(np.sum(pd.isna(labels) | (np.char.strip(labels.astype(str)) == ""))):
        raise InputError(
            f"{empty:,} of the {len(labels):,} rows have an empty label. Label them, leave them out, or "
            "probe with no labels."
        )


def labels_alone(held_out: np.ndarray, labels: np.ndarray | None, inputs: dict[str, Any]) -> Dataset:
    """A data set with no features. `labels` has one for each row, in the order of `held_out`."""
    if labels is not None:
        check_labels(labels, len(held_out))
    parts = (~held_out, held_out)
    train, test = (Samples(np.zeros((int(part.sum()), 0), np.uint8), 0) for part in parts)
    train_labels, test_labels = (None if labels is None else labels[part] for part in parts)
    return Dataset(train, test, train_labels, test_labels, inputs=inputs)


def _open(path: str, key: str | None, labels: str | None, max_rows: int | None, encoding: str) -> InputFiles:
    """Read a source as far as it takes to count its rows, with the arguments of `inputs`."""
    file = Path(path).expanduser()
    if not file.exists():
        raise MissingData(f"{file} does not exist. Give a folder of pictures, a file of texts or an array.")
    has_columns = file.is_file() and file.suffix.lower() not in _LINES
    if (key or labels) and not has_columns:
        raise InputError(f"key and labels name a table's columns or a .npz's arrays, and {file} has none.")

    kind: Literal["pictures", "texts", "numbers"] = "texts"
    values: Any
    classes, own_split = None, None
    if file.is_dir():
        kind = "pictures"
        values, classes, own_split = list_pictures(file)
    elif file.suffix.lower() in (".npy", ".npz"):
        kind = "numbers"
        values, classes, own_split = read_array(file, key, labels, prefix="")
    elif has_columns:
        values, classes = _texts_of_table(Source(file, encoding=encoding), key, labels)
    else:
        values = _lines_of(file, encoding)
    if not len(values):
        raise InputError(f"{file} holds no {kind}. Give a file that has one for each row.")

    chosen = np.sort(np.random.default_rng(0).permutation(len(values))[:max_rows])
    held_out = held_out_fifth(len(chosen)) if own_split is None else own_split[chosen]
    check_rows(held_out)
    training_first = np.argsort(held_out, kind="stable")
    chosen = chosen[training_first]
    return InputFiles(kind, values, chosen, None if classes is None else classes[chosen], np.sort(held_out))


def _lines_of(file: Path, encoding: str) -> list[str]:
    """A text file's lines, without the empty ones."""
    if file.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{file} is over the limit of {MAX_TEXT_BYTES >> 30} GiB. Use a part of it.")
    try:
        lines = file.read_text(encoding).removeprefix("\ufeff").split("\n")
    except (UnicodeError, LookupError):
        raise InputError(
            f"{file} is not valid {encoding}. Name its encoding, as in encoding=cp1252 or encoding=utf-16."
        ) from None
    return [line.strip() for line in lines if line.strip()]


def _texts_of_table(
    source: Source, key: str | None, labels: str | None
) -> tuple[list[str], np.ndarray | None]:
    """The texts in a table's column `key`, without the empty ones, and the labels of their rows."""
    table = read_table(source, [name for name in (key, labels) if name])
    label_column = table.require(labels) if labels else None
    others = [name for name in table.names if name != label_column]
    column = table.require(key) if key else others[0] if len(others) == 1 else table.find("text")
    if column is None:
        raise InputError(
            f"Name the column of texts with key=NAME. {source.file} has {', '.join(others[:20])}."
        )
    texts = table.as_written(column).fillna("").astype(str).str.strip().to_numpy()
    is_filled = texts != ""
    classes = None if label_column is None else table.texts(label_column).to_numpy()[is_filled]
    return texts[is_filled].tolist(), classes
