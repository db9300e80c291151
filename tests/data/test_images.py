from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from ratexp import InputError, RatexpWarning
from ratexp.contracts import split_rows
from ratexp.data.images import images, list_pictures, read_picture
from ratexp.errors import MissingData
from ratexp.plots.mosaic import mosaic

pytestmark = [pytest.mark.usefixtures("workspace"), pytest.mark.slow]  # torchvision loads torch

GREY = np.random.default_rng(0).integers(256, size=(6, 8), dtype=np.uint8)


def write(*names, shape=(6, 8, 3)):
    for name in names:
        pixels = np.random.default_rng(list(name.encode())).integers(256, size=shape, dtype=np.uint8)
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(name)


@pytest.mark.parametrize("colour", [False, True])
def test_rows_and_labels_are_those_of_torchvision_s_image_folder(colour):
    from torchvision import datasets, transforms

    write(*(f"pets/{kind}/{number}.png" for kind in ("dog", "cat") for number in range(4)))
    write("pets/cat/5.JPG", "pets/dog/6.bmp", shape=(15, 9))
    steps = [transforms.Resize((4, 5)), transforms.ToTensor()]
    theirs = datasets.ImageFolder(
        "pets", transforms.Compose(steps if colour else [transforms.Grayscale(), *steps])
    )
    ours = images("pets", size=[4, 5], colour=colour)
    train, _ = split_rows(10, 0.2, 0)
    assert np.array_equal(ours.train, [theirs[row][0].flatten().numpy() for row in train])
    assert ours.train_labels.tolist() == [theirs.targets[row] for row in train]
    assert (ours.label_names, ours.image_shape) == (("cat", "dog"), (3, 4, 5) if colour else (4, 5))
    drawn = mosaic({"one": ours.train[:1]}, ours.image_shape, "").axes[0].images[0].get_array()
    assert np.allclose(drawn[:4, :5], theirs[train[0]][0].permute(1, 2, 0).squeeze())


def test_small_pictures_keep_their_size_until_one_differs():
    write("all/1.png", "all/2.png", "all/3.png")
    dataset = images("all", threshold=127)
    assert dataset.image_shape == (6, 8) and dataset.train_samples.is_binary and dataset.train_labels is None
    write("all/4.png", shape=(8, 6))
    with pytest.warns(RatexpWarning, match="differ in size"):
        assert images("all").image_shape == (32, 32)


def test_litter_and_a_wrapping_folder_change_nothing_and_other_files_are_named():
    write("top/set/a/1.png", "top/set/a/deep/2.PNG", "top/set/b/3.png")
    write("top/__MACOSX/set/1.png", "top/set/a/._1.png", "top/set/.ipynb_checkpoints/1.png")
    for name in (".DS_Store", "a/Thumbs.db", "b/photo.HEIC"):
        Path("top/set", name).touch()
    Path("top/set/empty").mkdir()
    Path("top/set/a/loop").symlink_to("..")
    with pytest.warns(RatexpWarning, match=r"left out 1 file.*\.heic"):
        listed = list_pictures("top")
    assert [path.name for path in listed.paths] == ["1.png", "2.PNG", "3.png"]
    assert listed.labels.tolist() == ["a", "a", "b"]


def test_train_and_test_are_a_split_and_no_classes():
    write(
        "set/Train/a/1.png", "set/Train/b/2.png", "set/Train/b/3.png", "set/test/b/4.png", "set/val/a/5.png"
    )
    with pytest.warns(RatexpWarning, match="left out val"):
        dataset = images("set")
    assert (dataset.train_labels.tolist(), dataset.test_labels.tolist()) == ([0, 1, 1], [1])
    write("vehicles/train/1.png", "vehicles/bus/2.png")
    assert list_pictures("vehicles").labels.tolist() == ["bus", "train"]


def test_a_picture_is_read_as_a_viewer_shows_it():
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6  # to be shown a quarter turn clockwise
    Image.fromarray(np.rot90(GREY)).save("turned.png", exif=turned)
    Image.fromarray(GREY.astype(np.uint16) * 257).save("deep.png")
    Image.fromarray(np.dstack([0 * GREY, 255 - GREY])).save("ink.png")
    Image.fromarray(GREY).save("palette.gif")
    Image.fromarray(GREY).convert("CMYK").save("print.tif")
    for name in ("turned.png", "deep.png", "ink.png", "palette.gif", "print.tif"):
        assert np.array_equal(read_picture(Path(name)), np.dstack([GREY] * 3)), name


def test_bad_folders_and_pictures_are_named():
    write("set/a/1.png", "set/a/2.png", "set/b/3.png", "mixed/a/1.png", "mixed/loose.png")
    Image.fromarray(GREY.astype(np.float32)).save("float.tif")
    for content in (b"", b"<html>", Path("set/a/1.png").read_bytes()[:80], Path("float.tif").read_bytes()):
        Path("set/b/bad.png").write_bytes(content)
        with pytest.raises(InputError, match=r"bad\.png"):
            images("set")
    Path("empty").mkdir()
    for path, message in [
        ("empty", "no pictures"),
        ("mixed", "loose.png lies in no"),
        ("float.tif", "no folder"),
    ]:
        with pytest.raises(InputError, match=message):
            images(path)
    with pytest.raises(MissingData):
        images("gone")
    write(*(f"many/{number}.png" for number in range(160)))
    with pytest.raises(InputError, match=r"smaller data\.size"):
        images("many", size=1024, colour=True)
