import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from ratexp import InputError, RatexpWarning
from ratexp.contracts import split_rows
from ratexp.data.folders import list_pictures
from ratexp.data.images import images, read_picture, white_of
from ratexp.errors import MissingData
from ratexp.framework.figures.mosaic import mosaic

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


def layout(folders):
    """A folder with an empty picture file in each of these subfolders."""
    for folder in folders.split():
        Path("set", folder).mkdir(parents=True, exist_ok=True)
        Path("set", folder, "1.png").touch()
    return "set"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "folders",
    [
        "Train/ash Train/elm test/ash test/elm",
        "training_set/ash training_set/elm test_set/ash test_set/elm",
        "leaf_train/leaf_train/ash leaf_train/leaf_train/elm leaf_test/leaf_test/ash leaf_test/leaf_test/elm",
        "train/ash train/elm eval/ash eval/elm",
        "train2019/ash train2019/elm dev/ASH dev/Elm",
        "trainset/ash/images trainset/elm/images PublicTest/ash PublicTest/elm",
        "train/ash train/elm test/ash val/elm",
        "ash/train elm/train ash/validation elm/validation",
    ],
)
def test_a_split_gives_its_classes_and_is_none_of_them(folders):
    listed = list_pictures(layout(folders))
    assert [path.parent for path in listed.paths] == [Path("set", folder) for folder in folders.split()]
    assert listed.labels.tolist() == ["ash", "elm"] * 2
    assert listed.is_held_out.tolist() == [False, False, True, True]


@pytest.mark.parametrize("unlabelled", ["test", "test/images", "to_predict"])
def test_a_further_part_with_no_classes_is_left_out_and_named(unlabelled):
    with pytest.warns(RatexpWarning, match=f"held out val.*no classes: '{unlabelled[:4]}"):
        listed = list_pictures(layout(f"train/ash train/elm val/elm {unlabelled}"))
    assert listed.labels[listed.is_held_out].tolist() == ["elm"]


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ("train/ash/images train/elm/images test/images", "test has none"),
        ("train/ash train/elm test/ash test/elms", "classes that train lacks: 'elms'"),
        ("train/sound test/sound test/cracked", "classes that train lacks"),
        ("train/ash train/elm test/ash more/ash more/elm", "more.* lies in none of its parts"),
        ("train/ash train/elm train_2/ash test/ash", "several training parts"),
        ("lernen/ash lernen/elm probe/ash probe/elm", "a class or a part of a split"),
        ("ash elm later/ash later/elm", "a class or a part of a split"),
        ("train/ash train/elm unknown", "a class or a part of a split"),
        ("f1/test/ash f1/train/ash f1/train/elm f2/test/elm f2/train/ash f2/train/elm", "a class or a part"),
        ("train/images train/masks val/images val/masks", "images and masks are no classes"),
        ("ash elm test", "a class or a part of a split"),
    ],
)
def test_a_doubtful_split_is_refused(folders, message):
    with pytest.raises(InputError, match=message):
        list_pictures(layout(folders))
    tops = sorted(folder.split("/")[0] for folder in folders.split())
    assert list_pictures("set", find_split=False).labels.tolist() == tops


@pytest.mark.parametrize(
    "folders", ["bus train", "bullet_train bus test_tube", "invalid valid", "latest strain"]
)
def test_classes_may_be_named_like_parts(folders):
    listed = list_pictures(layout(folders))
    assert listed.labels.tolist() == folders.split() and listed.is_held_out is None


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_a_sensor_s_levels_in_16_bit_files_have_one_white(bits):
    Path("scans").mkdir()
    shades = [GREY // 8, GREY // 2, GREY, GREY[::-1]]
    for number, shade in enumerate(shades):
        Image.fromarray(shade.astype(np.uint16) << (bits - 8)).save(
            f"scans/{number}.{'tif' if number else 'png'}"
        )
    train, _ = split_rows(4, 0.2, 0)
    assert np.allclose(images("scans").train * 255, np.reshape(shades, (4, -1))[train], atol=1e-3)


def test_12_bit_colours_are_refused_as_pillow_drops_their_levels():
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    def one_pixel(level):
        chunks = (
            b"IHDR" + struct.pack(">2I5B", 1, 1, 16, 2, 0, 0, 0),
            b"IDAT" + zlib.compress(struct.pack(">B3H", 0, level, 0, 0)),
        )
        Path(f"{level}.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [*chunks, b"IEND"])))
        return Path(f"{level}.png")

    assert white_of([one_pixel(4000), one_pixel(60_000)]) == 65_535
    with pytest.raises(InputError, match="16-bit colours"):
        white_of([one_pixel(4000)])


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
    Path("mixed/a/self.png").symlink_to("self.png")
    with pytest.raises(InputError, match=r"self\.png is a link"):
        images("mixed")
    with pytest.raises(MissingData):
        images("gone")
    write(*(f"many/{number}.png" for number in range(160)))
    with pytest.raises(InputError, match=r"smaller data\.size"):
        images("many", size=1024, colour=True)
