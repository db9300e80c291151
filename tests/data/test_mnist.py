import dataclasses
import functools
import gzip
import hashlib
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from ratexp.data import mnist as module
from ratexp.data.mnist import FILES, fashion_mnist, mnist
from ratexp.errors import InputError, MissingData

IMAGES = np.random.default_rng(0).integers(256, size=(30, 4, 5), dtype=np.uint8)
LABELS = np.arange(30, dtype=np.uint8) % 10


def idx(array):
    return struct.pack(f">3sB{array.ndim}I", b"\0\0\x08", array.ndim, *array.shape) + array.tobytes()


CONTENTS = dict(zip(FILES, map(idx, (IMAGES[:20], LABELS[:20], IMAGES[20:], LABELS[20:])), strict=True))
MD5S = tuple(hashlib.md5(content).hexdigest() for content in CONTENTS.values())


def write_set(folder, suffix=""):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in CONTENTS.items():
        (folder / (name + suffix)).write_bytes(gzip.compress(content) if suffix else content)
    return folder


@pytest.fixture
def closed():
    """A loopback address that refuses connections, so that no test can reach a real mirror."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture
def mirror(tmp_path):
    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            server.requests.append(self.path)

    folder = write_set(tmp_path / "served", ".gz")
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        server.requests, server.folder, server.url = [], folder, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize(
    ("load", "folder"), [(mnist, "."), (mnist, "MNIST/raw"), (fashion_mnist, "FashionMNIST/raw")]
)
def test_files_load_from_either_layout_and_nothing_is_written(tmp_path, closed, load, folder, suffix):
    write_set(tmp_path / folder, suffix)
    before = sorted(tmp_path.rglob("*"))
    data = load(tmp_path, mirror=closed)
    assert np.array_equal(data.train, IMAGES[:20].reshape(20, -1) > 127)
    assert np.array_equal(data.test_labels, LABELS[20:])
    assert data.image_shape == (4, 5)
    assert sorted(tmp_path.rglob("*")) == before


def test_the_first_images_can_be_used_with_their_grey_levels(tmp_path, closed):
    data = mnist(write_set(tmp_path), samples=7, threshold=None, mirror=closed)
    assert data.train == pytest.approx(IMAGES[:7].reshape(7, -1) / 255)
    assert (len(data.train_labels), len(data.test)) == (7, 10)
    with pytest.raises(InputError, match="only 20 images"):
        mnist(tmp_path, samples=21, mirror=closed)


def test_own_files_may_have_more_than_ten_labels(tmp_path, closed):
    (write_set(tmp_path) / FILES[1]).write_bytes(idx(np.arange(20, dtype=np.uint8)))
    assert len(mnist(tmp_path, mirror=closed).label_names) == 20


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (FILES[0], CONTENTS[FILES[0]][:-3], "is truncated"),
        (FILES[0], CONTENTS[FILES[0]][:9], "is truncated"),
        (FILES[0], b"", "is truncated"),
        (FILES[0] + ".gz", gzip.compress(CONTENTS[FILES[0]], mtime=0)[:-3], "is truncated"),
        (FILES[0] + ".gz", b"<html>Not found</html>", "not a sound gzip file"),
        (FILES[0], CONTENTS[FILES[0]] + b"x", "holds more"),
        (FILES[0], CONTENTS[FILES[1]], "not an IDX file"),
        (FILES[0], b"\0\0\x08\x03" + b"\xff" * 12, "announces"),
        (FILES[1], CONTENTS[FILES[3]], "10 labels"),
        (FILES[2], idx(IMAGES[20:, :3]), "belong together"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(tmp_path, closed, name, content, message):
    (write_set(tmp_path) / name.removesuffix(".gz")).unlink()
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message) as error:
        mnist(tmp_path, mirror=closed)
    assert name in str(error.value) and not isinstance(error.value, MissingData)


@pytest.mark.parametrize("folder", [".", "MNIST/raw"])
def test_an_incomplete_set_of_own_files_is_not_filled_by_downloads(tmp_path, closed, folder):
    (write_set(tmp_path / folder) / FILES[3]).unlink()
    with pytest.raises(MissingData, match=f"lacks {FILES[3]}"):
        mnist(tmp_path, mirror=closed)


def test_one_set_is_refused_for_the_other(tmp_path, closed, monkeypatch):
    monkeypatch.setattr(module, "FASHION_MNIST", dataclasses.replace(module.FASHION_MNIST, md5s=MD5S))
    with pytest.raises(InputError, match=f"{FILES[0]}.gz belongs to Fashion-MNIST, not MNIST"):
        mnist(write_set(tmp_path, ".gz"), mirror=closed)


@pytest.mark.slow
def test_real_mnist_loads_and_is_recognised(data_root, closed):
    data = mnist(data_root, mirror=closed)
    assert (len(data.train_samples), len(data.test_samples), data.image_shape) == (60_000, 10_000, (28, 28))
    assert data.train_labels[:5].tolist() == [5, 0, 4, 1, 9]
    with pytest.raises(InputError, match="belongs to MNIST, not Fashion-MNIST"):
        fashion_mnist(data_root / "MNIST" / "raw", mirror=closed)


@pytest.mark.slow
def test_workers_share_one_download_into_the_cache(tmp_path, mirror, closed, monkeypatch, capsys):
    mnist(tmp_path / "alone", mirror=mirror.url)
    assert "100%" in capsys.readouterr().err
    one_download = len(mirror.requests)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with ThreadPoolExecutor(4) as pool:
        digests = set(pool.map(lambda _: mnist(mirror=mirror.url).digest(), range(4)))
    assert len(mirror.requests) == 2 * one_download
    assert digests == {mnist(tmp_path / "cache" / "ratexp", mirror=closed).digest()}


@pytest.mark.slow
def test_an_interrupted_download_of_the_real_set_is_completed(tmp_path, mirror, monkeypatch):
    monkeypatch.setattr(module, "MNIST", dataclasses.replace(module.MNIST, md5s=MD5S))
    (write_set(tmp_path / "MNIST" / "raw") / FILES[3]).unlink()
    assert len(mnist(tmp_path, mirror=mirror.url).test_labels) == 10
    assert set(mirror.requests) == {f"/{FILES[3]}.gz"}


@pytest.mark.slow
def test_torchvisions_mirrors_are_tried_in_turn_and_checked(tmp_path, mirror, closed, monkeypatch):
    monkeypatch.setattr("torchvision.datasets.MNIST.mirrors", [closed + "/", mirror.url + "/"])
    with pytest.raises(MissingData, match=r"refused.*corrupted"):
        mnist(tmp_path)


@pytest.mark.slow
def test_a_damaged_download_is_not_kept(tmp_path, mirror):
    (mirror.folder / f"{FILES[2]}.gz").write_bytes(gzip.compress(CONTENTS[FILES[2]])[:50])
    with pytest.raises(MissingData, match=f"{FILES[2]}.gz is truncated"):
        mnist(tmp_path / "root", mirror=mirror.url)
    assert not list((tmp_path / "root").rglob("*ubyte*"))


@pytest.mark.slow
def test_offline_the_error_says_which_files_go_where(tmp_path, closed):
    with pytest.raises(MissingData, match="Could not download Fashion-MNIST") as error:
        fashion_mnist(tmp_path, mirror=closed)
    assert all(text in str(error.value) for text in (*FILES, str(tmp_path / "FashionMNIST" / "raw")))


@pytest.mark.slow
def test_a_silent_mirror_times_out(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(MissingData, match="timed out"):
        mnist(tmp_path, mirror=f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=0.2)
    assert socket.getdefaulttimeout() is None
