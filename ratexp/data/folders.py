"""Finding the pictures in a folder, with their classes and any split, from their paths alone."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ratexp.data.splits import Name, usable_parts
from ratexp.errors import InputError, MissingData
from ratexp.toolkit import warn

MAX_FILES = 2_000_000
FORMATS = {  # Pillow's names, with their files' endings
    "JPEG": (".jpg", ".jpeg", ".jfif"),
    "PNG": (".png",),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
    "PPM": (".pbm", ".pgm", ".ppm"),
}
_SUFFIXES = [suffix for suffixes in FORMATS.values() for suffix in suffixes]
_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}  # that systems leave, beside hidden files

Route = tuple[str, ...]  # the subfolders that lead to a picture


class PictureList(NamedTuple):
    """The pictures of a folder, in the order of their paths, with any held-out ones last.

    Attributes
    ----------
    paths : list of Path
    labels : str array of shape (pictures,), or None
        The name of each one's subfolder, if there are several.
    is_held_out : bool array of shape (pictures,), or None
        The folder's own split, if it has subfolders such as train and test.
    """

    paths: list[Path]
    labels: np.ndarray | None
    is_held_out: np.ndarray | None


def list_pictures(path: str | Path, find_split: bool = True) -> PictureList:
    """Find the pictures at any depth in a folder, opening none. Warn of other visible files."""
    folder = Path(path).expanduser()
    if not folder.exists():
        raise MissingData(f"{folder} does not exist. Give the path of a folder of pictures.")
    if not folder.is_dir():
        raise InputError(
            f"{folder} is no folder. Give a folder of pictures, or use data=array for a .npy file."
        )
    pictures: list[Path] = []
    others: list[Path] = []
    for count, file in enumerate(_files(folder, set()), start=1):
        if count > MAX_FILES:
            raise InputError(f"{folder} holds over {MAX_FILES:,} files, which is the limit. Use fewer.")
        kept = pictures if file.suffix.lower() in _SUFFIXES else others
        kept.append(file)
    if not pictures:
        raise InputError(f"{folder} holds no pictures. Their names must end in {', '.join(_SUFFIXES)}.")
    if others:
        endings = sorted({file.suffix.lower() or file.name for file in others})
        warn(f"{folder}: left out {len(others):,} file(s) not read as pictures ({', '.join(endings[:10])}).")

    routes = _unwrapped({file: file.parts[len(folder.parts) : -1] for file in pictures})
    if find_split and (parts := _parts(folder, routes)):
        return _split_pictures(folder, parts)
    if find_split:
        _refuse_unnamed_split(folder, routes)
    return PictureList(pictures, _classes(routes), None)


def _files(folder: Path, above: set[Path]) -> Iterator[Path]:
    """The files at any depth, by name, less hidden ones, litter and links back to a folder `above`."""
    real = folder.resolve()
    if real in above:
        return
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in _LITTER:
            continue
        if entry.is_symlink() and not (folder / entry.name).exists():
            raise InputError(f"{folder / entry.name} is a link to nothing, or to itself. Mend or remove it.")
        if entry.is_dir():
            yield from _files(folder / entry.name, above | {real})
        else:
            yield folder / entry.name


def _unwrapped(routes: dict[Path, Route], classes: Collection[str] = ()) -> dict[Path, Route]:
    """The routes less any subfolders that hold everything, as in an unpacked archive, down to a class."""
    wrappers = 0
    for names in zip(*set(routes.values()), strict=False):
        if len(set(names)) > 1 or names[0].casefold() in classes:
            break
        wrappers += 1
    return {file: route[wrappers:] for file, route in routes.items()}


def _parts(folder: Path, routes: dict[Path, Route]) -> dict[str, dict[Path, Route]] | None:
    """The routes within each part of a split, with the training part first. None if no split is named.

    The parts hold the classes, as in train/cat, or else each class holds the parts, as in cat/train.
    """
    for depth in (0, 1):
        parts: dict[str, dict[Path, Route]] = defaultdict(dict)
        for file, route in routes.items():
            parts[route[depth] if len(route) > depth else "."][file] = route[:depth] + route[depth + 1 :]
        names = {part: Name.of(part) for part in parts}
        training = [part for part in parts if names[part].role == "train"]
        held_out = [part for part in parts if names[part].is_held_out]
        if not training or not held_out:  # alone, "train" may be a class of vehicles
            continue
        has_classes = any(_unwrapped(parts[training[0]]).values())
        are_named_alike = names[training[0]].words in [names[part].words for part in held_out]
        if not (has_classes or are_named_alike or len(training + held_out) == len(parts)):
            continue  # classes such as bullet_train and test_tube
        if len(training) > 1:
            raise InputError(
                f"{folder} has several training parts: {', '.join(training[:10])}. Join them or, if they are "
                "classes, move them into one folder, as in train/cats and train/dogs."
            )
        if depth:  # the subfolders above the parts may be folds, with the classes further down
            _refuse_unnamed_split(folder, parts[training[0]])
        return {training[0]: parts[training[0]], **parts}
    return None


def _split_pictures(folder: Path, parts: dict[str, dict[Path, Route]]) -> PictureList:
    """The pictures of these parts, of which the first is for training."""
    training, *others = parts
    labels = {training: _classes(_unwrapped(parts[training]))}
    classes = labels[training]
    spelled = {} if classes is None else {name.casefold(): name for name in classes.tolist()}
    known = set() if classes is None else set(classes.tolist())
    for part in others:
        own = _classes(_unwrapped(parts[part], spelled))
        if not Name.of(part).is_held_out and (own is not None or classes is None):
            raise InputError(
                f"{folder} has a split, and {next(iter(parts[part]))} lies in none of its parts. Move such "
                "pictures into one, or put a word such as test or val in their folder's name."
            )
        if own is not None:
            own = np.array([name if name in known else spelled.get(name.casefold(), name) for name in own])
        labels[part] = own
    used = usable_parts(folder, labels, f"give the folder {training} alone")
    paths = [file for part in used for file in parts[part]]
    labelled = [own for part in used if (own := labels[part]) is not None]
    is_held_out = np.arange(len(paths)) >= len(parts[training])
    return PictureList(paths, np.concatenate(labelled) if labelled else None, is_held_out)


def _refuse_unnamed_split(folder: Path, routes: dict[Path, Route]) -> None:
    """Refuse subfolders that may be the parts of a split, whatever they are called.

    Such a one holds classes that another has too, or is named as a part and holds classes, or is called
    plainly "test" or the like.
    """
    inside: dict[str, dict[Path, Route]] = defaultdict(dict)
    for file, route in routes.items():
        if route:
            inside[route[0]][file] = route[1:]
    seen = {top.casefold() for top in inside}
    for top, below in inside.items():
        own = {route[0].casefold() for route in _unwrapped(below).values() if route}
        name = Name.of(top)
        is_plain = name.is_held_out and not name.words and "invalid" not in seen
        if len(own & seen) > 1 or (name.role and len(own) > 1) or is_plain:
            raise InputError(
                f"In {folder}, the subfolder {top} could be a class or a part of a split. If the subfolders "
                "are parts, name them train and test, each with a subfolder for every class. If they are "
                "the classes, flatten or rename them or, with data=images, give data.find_split=false."
            )
        seen |= own


def _classes(routes: dict[Path, Route]) -> np.ndarray | None:
    """Each picture's class, which is the first subfolder on its route. None if no picture has one."""
    loose = [file for file, route in routes.items() if not route]
    if len(loose) == len(routes):
        return None
    if loose:
        raise InputError(
            f"{loose[0]} lies in no class's subfolder, though other pictures do. Move it into one, or give a "
            "folder in which all pictures have a class, or none has."
        )
    classes = [route[0] for route in routes.values()]
    if {"images", "masks"} <= {name.casefold() for name in set(classes)}:
        raise InputError("The subfolders images and masks are no classes. Give a folder without the masks.")
    return np.array(classes)
