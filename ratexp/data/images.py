"""`data=images`: a folder of pictures, with a subfolder for each class or none."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import numpy as np
from PIL import Image, ImageFile, ImageOps
from pydantic import Field, NonNegativeInt

from ratexp.contracts import Dataset
from ratexp.data.array import SampleArray, TestShare, check_value_count, dataset_of
from ratexp.data.folders import FORMATS, list_pictures
from ratexp.data.mnist import GreyLevel
from ratexp.errors import InputError
from ratexp.toolkit import checked, warn

MAX_OWN_PIXELS = 64 * 64  # larger pictures are resized unless a size is given
USUAL_SIDE = 32

Side = Annotated[int, Field(ge=1, le=1024)]

_DARK = 32  # a grey level
_WHITES = [2**bits - 1 for bits in (8, 10, 12, 14, 16)]  # of the sensors whose pictures 16-bit files hold


@checked("data")
def images(
    path: str | Path,
    size: Side | tuple[Side, Side] | None = None,
    colour: bool = False,
    threshold: GreyLevel | None = None,
    test_share: TestShare = 0.2,
    seed: NonNegativeInt = 0,
    find_split: bool = True,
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
    find_split : bool, default True
        False takes the subfolders for the classes, even where they look like the parts of a split.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> images("pets", size=[24, 32]).image_shape  # doctest: +SKIP
    (24, 32)
    """
    listed = list_pictures(path, find_split)
    height, width = (size, size) if isinstance(size, int) else size or _natural_size(path, listed.paths)
    shape = (len(listed.paths), 3 if colour else 1, height, width)
    check_value_count(path, int(np.prod(shape)), "Use fewer pictures, or a smaller data.size.")

    from torchvision.transforms import functional  # it loads torch

    white = white_of(listed.paths)
    pixels = np.empty(shape, np.uint8)
    for position, file in enumerate(listed.paths):
        picture = read_picture(file, least_side=4 * max(height, width), white=white)
        if not colour:
            picture = functional.to_grayscale(picture)
        picture = functional.resize(picture, [height, width])
        pixels[position] = functional.pil_to_tensor(picture).numpy()
    brightest = np.median(pixels.max(axis=(1, 2, 3)))
    if threshold is None and 0 < brightest < _DARK:
        warn(
            f"Most pictures in {path} are nearly black, with no level above {brightest:.0f} of 255. "
            "Brighten them, or give a data.threshold."
        )
    samples = SampleArray(pixels, listed.labels, listed.is_held_out)
    return dataset_of(path, samples, 255, threshold, test_share, seed)


def white_of(paths: Sequence[Path]) -> int:
    """The level of white in those of these pictures that have 16 bits. It is one for all of them.

    Sensors of 10, 12 or 14 bits store their levels unscaled, so it is the least white that no pixel passes.
    """
    brightest, cut_short = 0, None
    for path in paths:
        if path.suffix.lower() in FORMATS["JPEG"]:
            continue
        with _opened(path) as stored:
            if stored.mode[0] == "I":
                brightest = max(brightest, int(np.asarray(stored).max()))
            elif ";16" in str(stored.tile) and stored.format != "BMP":  # Pillow keeps the upper 8 bits
                brightest = max(brightest, int(np.asarray(stored.convert("RGB")).max()) << 8)
                cut_short = path
        if brightest > _WHITES[-2]:
            return _WHITES[-1]
    if cut_short:
        raise InputError(
            f"{cut_short} has 16-bit colours, and no picture uses the upper bits, so all would be read as "
            "nearly black. Save them with 8 bits, as grey, or scaled to all 16 bits."
        )
    return next(white for white in _WHITES if brightest <= white)


def read_picture(path: Path, least_side: int | None = None, white: int = _WHITES[-1]) -> Image.Image:
    """A picture as a viewer shows it: upright, on white where it is transparent, as 8-bit RGB.

    Of several frames it is the first. With `least_side`, a large JPEG is decoded smaller, which is several
    times faster, but with no side below so many pixels. `white` is that of its folder, from `white_of`.
    """
    with _opened(path) as stored:
        if least_side:
            stored.draft(None, (least_side, least_side))
        picture = ImageOps.exif_transpose(stored)
    if picture.mode[0] in "IF":  # Pillow's own conversion would cut these off at 255
        levels = np.asarray(picture)
        if picture.mode == "F" or levels.min() < 0 or levels.max() >= 2**16:
            raise InputError(f"{path} has 32-bit pixels, with no known white. Save it with 8 or 16 bits.")
        picture = Image.fromarray((levels >> (white.bit_length() - 8)).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    """A picture's file, not yet decoded. A failure to read it becomes an InputError."""
    try:
        with Image.open(path, formats=list(FORMATS)) as stored:
            yield stored
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        reason = "" if isinstance(error, Image.UnidentifiedImageError) else f" ({error})"
        raise InputError(f"{path} cannot be read as a picture{reason}. Replace or remove it.") from None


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
