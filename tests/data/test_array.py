import pickle
from pathlib import Path

import numpy as np
import pytest

from ratexp import InputError, RatexpWarning, load_run, train
from ratexp.data import array as module
from ratexp.data.array import array
from ratexp.errors import MissingData

pytestmark = pytest.mark.usefixtures("workspace")

RANDOM = np.random.default_rng(0)
BYTES = RANDOM.integers(256, size=(50, 4, 6), dtype=np.uint8)
GREY = (BYTES / 255).astype(np.float32)
LABELS = np.arange(50) % 3


def saved(*unnamed, **named):
    if len(unnamed) == 1:
        np.save("x.npy", unnamed[0])
        return "x.npy"
    np.savez_compressed("x.npz", *unnamed, **named)
    return "x.npz"


def samples_of(dataset):
    """Every row with its label's name, in an order that no split changes."""
    names = np.array(dataset.label_names)[np.r_[dataset.train_labels, dataset.test_labels]]
    return sorted(zip(np.r_[dataset.train, dataset.test].tolist(), names.tolist(), strict=True))


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": GREY, "y": LABELS},
        {"X": BYTES, "Y": LABELS.astype(float)},
        {"arr_0": np.asfortranarray(GREY), "arr_1": LABELS[:, None]},
        {"faces": BYTES[:, None], "target": np.eye(3)[LABELS]},
        {"images": GREY[..., None].astype(">f8"), "labels": LABELS.astype("S")},
    ],
)
def test_usual_layouts_give_each_sample_its_own_label(arrays):
    dataset = array(saved(**arrays))
    assert samples_of(dataset) == sorted(zip(GREY.reshape(50, -1).tolist(), map(str, LABELS), strict=True))
    assert (len(dataset.test), dataset.image_shape) == (10, (4, 6))


@pytest.mark.parametrize(
    "names",
    [
        "x_train y_train x_test y_test",
        "trainX trainY testX testY",
        "x_train y_train x_val y_val",
        "X y X_test y_test",
        "training_images training_labels test_images test_labels",
        "xtrain ytrain xvalid yvalid",
        "train train_labels dev dev_labels",
    ],
)
def test_a_file_s_own_split_is_kept(names):
    parts = (BYTES[:30], LABELS[:30], BYTES[30:], LABELS[30:])
    dataset = array(saved(**dict(zip(names.split(), parts, strict=True))))
    assert np.array_equal(dataset.test, GREY[30:].reshape(20, -1))
    assert np.array_equal(dataset.test_labels, LABELS[30:])


def test_every_held_out_part_with_labels_is_kept():
    parts = {"x_train": BYTES[:30], "y_train": LABELS[:30], "x_val": BYTES[30:40], "y_val": LABELS[30:40]}
    assert len(array(saved(**parts, x_test=BYTES[40:], y_test=LABELS[40:])).test) == 20
    alone = array("x.npz", key="x_val")
    assert samples_of(alone) == samples_of(array(saved(x=BYTES[30:40], y=LABELS[30:40])))
    with pytest.warns(RatexpWarning, match="no classes: 'x_test'"):
        assert np.array_equal(array(saved(**parts, x_test=BYTES[40:])).test_labels, LABELS[30:40])


def test_a_rounding_error_past_1_is_no_reason_to_rescale():
    np.testing.assert_allclose(
        array(saved(GREY * np.float32(1.0000001))).train, array(saved(GREY)).train, 1e-6
    )


def test_arrays_that_are_left_out_are_named_and_can_be_chosen():
    path = saved(x=GREY, digit=LABELS, notes=np.array([{}]))
    with pytest.warns(RatexpWarning, match="left out digit, notes"):
        assert array(path).train_labels is None
    np.save("labels.npy", LABELS)
    assert array(path, labels="digit").digest() == array(saved(GREY), labels="labels.npy").digest()
    assert array(saved(x=GREY, y=GREY), labels=False).train_labels is None


def test_scale_and_threshold_are_in_the_file_s_units():
    rows = BYTES.reshape(50, -1)
    assert array(saved(rows), scale=255).digest() == array(saved(GREY)).digest()
    assert array(saved(rows - 100.0), threshold=0).digest() == array(saved(rows > 100)).digest()


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"x": BYTES.reshape(50, -1)}, {}, r"span \[0, 255\]. Divide them with data.scale=255"),
        ({"x": BYTES // 16}, {}, "data.scale=15"),
        ({"x": GREY - 0.5}, {}, "must lie in .* Rescale them"),
        ({"x": BYTES}, {"scale": 100}, r"must lie in \[0, 100\]"),
        ({"x": GREY}, {"threshold": 127}, "come out the same. Choose a data.threshold between 0 and 1"),
        ({"x": np.where(np.arange(50)[:, None, None] == 7, np.nan, GREY)}, {}, "NaN .* sample 7"),
        ({"x": GREY + np.inf}, {"threshold": 0}, "infinity"),
        ({"x": GREY[:2]}, {}, "at least 3 samples"),
        ({"x": GREY[:0]}, {}, "a row or a picture"),
        ({"x": LABELS}, {}, "a row or a picture"),
        ({"x": GREY.astype(str)}, {}, "Give numbers"),
        ({"x": GREY.astype(object)}, {}, "Python objects"),
        ({"a": GREY, "b": GREY}, {}, "holds a, b. Name the array of samples with data.key"),
        ({"x": GREY}, {"labels": "z"}, "Name the array of labels"),
        ({"x": GREY, "y": LABELS[1:]}, {}, "one label for each of 50"),
        ({"x": GREY, "y": LABELS / 2}, {}, "fractions"),
        ({"x": GREY, "y": np.ones((50, 3))}, {}, "one label for each"),
        ({"x_train": GREY, "x_test": GREY, "y_train": LABELS}, {}, "x_test has none"),
        ({"x": GREY, "y": LABELS, "x_val": GREY, "y_val": LABELS + 1}, {}, "classes that x lacks: 3"),
        ({"x": GREY, "later": GREY[:9]}, {}, "later may be further samples"),
        ({"x": GREY, "test_rows": LABELS}, {}, "test_rows may be further samples"),
        ({"x": GREY.astype(float) * 1.0005}, {}, r"span \[0, 1.0005\].*data.scale=1.0005"),
        ({"x_train": BYTES, "x_test": GREY}, {}, "Make them alike"),
    ],
)
def test_bad_arrays_are_named(arrays, options, message):
    with pytest.raises(InputError, match=message):
        array(saved(**arrays), **options)


def test_bad_files_are_named_and_no_pickle_is_loaded(monkeypatch):
    class Loud:
        def __reduce__(self):
            return Path.touch, (Path("loaded"),)

    objects = Path(saved(np.array([Loud()]))).read_bytes()
    whole = [Path(path).read_bytes() for path in (saved(GREY), saved(x=GREY))]
    for content in (b"", b"1,0\n0,1\n", pickle.dumps(Loud()), objects, *(each[:-30] for each in whole)):
        Path("bad.npy").write_bytes(content)
        with pytest.raises(InputError, match=r"bad\.npy"):
            array("bad.npy")
    assert not Path("loaded").exists()
    with pytest.raises(MissingData):
        array("gone.npy")
    monkeypatch.setattr(module, "MAX_VALUES", 1000)
    with pytest.raises(InputError, match="1,200 values, and the limit"):
        array("x.npy")


@pytest.mark.slow
def test_the_command_line_and_python_train_on_the_same_rows(ratexp, figures):
    ratexp(
        *("train", "model=quick", "data=array", f"data.path={saved(GREY > 0.5)}", "analysis=[]"),
        *("tracking.enabled=false", "hydra.run.dir=run"),
    )
    assert load_run("run").dataset.digest() == train(GREY > 0.5, "quick", []).dataset.digest()
