"""`data=images`: a folder of pictures, with a subfolder for each class or none."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from PIL import Image, ImageOps
from pydantic import Field, NonNegativeInt

from ratexp.contracts import Dataset
from ratexp.data.array import SampleArray, TestShare, check_value_count, dataset_of
from ratexp.data.mnist import GreyLevel
from ratexp.errors import InputError, MissingData
from ratexp.notices import warn
from ratexp.options import checked

MAX_FILES = 2_000_000
MAX_OWN_PIXELS = 64 * 64  # larger pictures are resized unless a size is given
USUAL_SIDE = 32

Side = Annotated[int, Field(ge=1, le=1024)]

_FORMATS = {  # Pillow's names, with their files' endings
    "JPEG": (".jpg", ".jpeg", ".jfif"),
    "PNG": (".png",),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
    "PPM": (".pbm", ".pgm", ".ppm"),
}
_SUFFIXES = [suffix for suffixes in _FORMATS.values() for suffix in suffixes]
_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}  # that systems leave, beside hidden files
_TRAINING_FOLDERS = ("train", "training")
_HELD_OUT_FOLDERS = ("test", "testing", "val", "valid", "validation")  # the first that is there is taken
_DARK = 32  # a grey level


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


@checked("data")
def images(
    path: str | Path,
    size: Side | tuple[Side, Side] | None = None,
    colour: bool = False,
    threshold: GreyLevel | None = None,
    test_share: TestShare = 0.2,
    seed: NonNegativeInt = 0,
) -> Dataset:
    """Read a folder of pictures. It is `data=images`.

    Parameters
    ----------
    path : str or Path
        The folder. Its subfolders, if any, are the classes. It may hold `train` and `test`, each laid out so.
    size : int or (int, int), optional
        The side of a square, or the height and width, to which each whole picture is resized. By default
        pictures keep their size if they share one of at most 4,096 pixels, and else become 32 by 32.
    colour : bool, default False
        Whether to keep red, green and blue, one plane after another, in place of grey.
    threshold : int, optional
        A pixel above it, from 0 to 255, is 1, and any other is 0. By default levels are scaled to [0, 1].
    test_share : float, default 0.2
        The share of the pictures that is held out, unless the folder has a split of its own.
    seed : int, default 0
        Chooses them.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> images("pets", size=[24, 32]).image_shape  # doctest: +SKIP
    (24, 32)
    """
    listed = list_pictures(path)
    height, width = (size, size) if isinstance(size, int) else size or _natural_size(path, listed.paths)
    shape = (len(listed.paths), 3 if colour else 1, height, width)
    check_value_count(path, int(np.prod(shape)), "Use fewer pictures, or a smaller data.size.")

    from torchvision.transforms import functional  # it loads torch

    pixels = np.empty(shape, np.uint8)
    for position, file in enumerate(listed.paths):
        picture = read_picture(file, least_side=4 * max(height, width))
        if not colour:
            picture = functional.to_grayscale(picture)
        picture = functional.resize(picture, [height, width])
        pixels[position] = functional.pil_to_tensor(picture).numpy()
    if threshold is None and 0 < pixels.max() < _DARK:
        warn(
            f"The pictures in {path} are nearly black: their brightest level is {pixels.max()} of 255. "
            "Brighten them, or give a data.threshold."
        )
    samples = SampleArray(pixels, listed.labels, listed.is_held_out)
    return dataset_of(path, samples, 255, threshold, test_share, seed)


def list_pictures(path: str | Path) -> PictureList:
    """Find the pictures at any depth in a folder, opening none. Warn of other visible files."""
    folder = Path(path).expanduser()
    if not folder.exists():
        raise MissingData(f"{folder} does not exist. Give the path of a folder of pictures.")
    if not folder.is_dir():
        raise InputError(
            f"{folder} is no folder. Give a folder of pictures, or use data=array for a .npy file."
        )
    pictures: list[tuple[str, ...]] = []  # each as the parts of its path inside the folder
    others: list[tuple[str, ...]] = []
    for count, file in enumerate(_files(folder, set()), start=1):
        if count > MAX_FILES:
            raise InputError(f"{folder} holds over {MAX_FILES:,} files, which is the limit. Use fewer.")
        kept = pictures if file.suffix.lower() in _SUFFIXES else others
        kept.append(file.parts[len(folder.parts) :])
    if not pictures:
        raise InputError(f"{folder} holds no pictures. Their names must end in {', '.join(_SUFFIXES)}.")
    if others:
        endings = sorted({Path(*parts).suffix.lower() or parts[-1] for parts in others})
        warn(f"{folder}: left out {len(others):,} file(s) not read as pictures ({', '.join(endings[:10])}).")

    # A subfolder that holds everything, as an unpacked archive often has, is no class.
    while len({parts[0] for parts in pictures}) == 1 and len(pictures[0]) > 1:
        folder = folder / pictures[0][0]
        pictures = [parts[1:] for parts in pictures]

    split = _split_folders(folder, {parts[0] for parts in pictures})
    is_held_out = None
    if split:
        pictures = [parts for name in split for parts in pictures if parts[0] == name]
        is_held_out = np.array([parts[0] == split[1] for parts in pictures])
    paths = [folder.joinpath(*parts) for parts in pictures]
    inside = [parts[1:] for parts in pictures] if split else pictures
    return PictureList(paths, _classes(paths, inside), is_held_out)


def read_picture(path: Path, least_side: int | None = None) -> Image.Image:
    """A picture as a viewer shows it: upright, on white where it is transparent, as 8-bit RGB.

    Of several frames it is the first. With `least_side`, a large JPEG is decoded smaller, which is several
    times faster, but with no side below so many pixels.
    """
    try:
        with Image.open(path, formats=list(_FORMATS)) as stored:
            if least_side:
                stored.draft(None, (least_side, least_side))
            picture = ImageOps.exif_transpose(stored)
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        reason = "" if isinstance(error, Image.UnidentifiedImageError) else f" ({error})"
        raise InputError(f"{path} cannot be read as a picture{reason}. Replace or remove it.") from None
    if picture.mode[0] in "IF":  # Pillow's own conversion would cut these off at 255
        levels = np.asarray(picture)
        if picture.mode == "F" or levels.min() < 0 or levels.max() >= 2**16:
            raise InputError(f"{path} has 32-bit pixels, with no known white. Save it with 8 or 16 bits.")
        picture = Image.fromarray((levels >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")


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
        if entry.is_dir():
            yield from _files(folder / entry.name, above | {real})
        else:
            yield folder / entry.name


def _split_folders(folder: Path, names: set[str]) -> tuple[str, str] | None:
    """Of the names in a folder, those of its training and its held-out part, if it has both."""
    spelled = {name.lower(): name for name in sorted(names)}
    training = [spelled[name] for name in _TRAINING_FOLDERS if name in spelled]
    held_out = [spelled[name] for name in _HELD_OUT_FOLDERS if name in spelled]
    if not training or not held_out:  # alone, "train" may be a class of vehicles
        return None
    unused = sorted(names - {training[0], held_out[0]})
    if unused:
        warn(f"{folder}: took {training[0]} and {held_out[0]}, and left out {', '.join(unused[:10])}.")
    return training[0], held_out[0]


def _classes(paths: Sequence[Path], inside: Sequence[tuple[str, ...]]) -> np.ndarray | None:
    """Each picture's class: the first part of its path `inside` the folder. None if there are not several."""
    loose = [path for path, parts in zip(paths, inside, strict=True) if len(parts) == 1]
    if len(loose) == len(paths):
        return None
    if loose:
        raise InputError(
            f"{loose[0]} lies in no class's subfolder, though other pictures do. Move it into one, or give a "
            "folder in which all pictures have a class, or none has."
        )
    classes = [parts[0] for parts in inside]
    return np.array(classes) if len(set(classes)) > 1 else None


def _natural_size(folder: str | Path, paths: Sequence[Path]) -> tuple[int, int]:
    """The height and width that all the pictures share, if they are small. Else the usual, with a notice."""
    width, height = read_picture(paths[0]).size
    if width * height > MAX_OWN_PIXELS:
        reason = "are large"
    elif any(read_picture(path).size != (width, height) for path in paths):
        reason = "differ in size"
    else:
        return height, width
    warn(
        f"The pictures in {folder} {reason}, so each becomes {USUAL_SIDE} by {USUAL_SIDE} pixels. "
        "data.size changes that."
    )
    return USUAL_SIDE, USUAL_SIDE
