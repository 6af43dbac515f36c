import functools
import gzip
import hashlib
import http.server
import shutil
import threading

import gymnasium as gym
import numpy as np
import pytest

from cswm_envs import mnist
from cswm_envs.errors import InputError


@pytest.fixture
def mirror(digits, tmp_path, monkeypatch):
    """A local server that stands in for the download site."""
    server = http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=digits)
    )
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    sums = {name: "md5:" + hashlib.md5((digits / f"{name}.gz").read_bytes()).hexdigest() for name in mnist.CHECKSUMS}
    monkeypatch.setattr(mnist, "MIRROR", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setattr(mnist, "CHECKSUMS", sums)
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path)
    monkeypatch.delenv("CSWM_MNIST_DIR", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def stop():
        server.shutdown()
        server.server_close()

    yield stop
    stop()


def test_a_download_is_cached(mirror, digits):
    downloaded, _ = mnist.load_digits()
    mirror()
    np.testing.assert_array_equal(downloaded, mnist.load_digits(digits)[0])
    np.testing.assert_array_equal(downloaded, mnist.load_digits()[0])


def test_a_download_with_the_wrong_checksum_is_not_kept(mirror, tmp_path):
    mnist.CHECKSUMS["train-images-idx3-ubyte"] = "md5:" + "0" * 32
    with pytest.raises(InputError, match="checksum"):
        mnist.load_digits()
    assert not list(tmp_path.rglob("*.gz"))


def test_offline_the_error_says_what_to_put_where(mirror):
    mirror()
    with pytest.raises(InputError, match=r"(?s)train-labels-idx1-ubyte.*--digits DIR.*CSWM_MNIST_DIR"):
        mnist.load_digits()


def test_unpacked_files_in_the_environments_folder_give_the_same_digits(digits, tmp_path, monkeypatch):
    for packed in digits.iterdir():
        (tmp_path / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    monkeypatch.setenv("CSWM_MNIST_DIR", str(tmp_path))
    np.testing.assert_array_equal(mnist.load_digits()[0], mnist.load_digits(digits)[0])


def test_missing_and_cut_files_are_named(digits, tmp_path):
    with pytest.raises(InputError, match="has no train-images"):
        mnist.load_digits(tmp_path)
    shutil.copytree(digits, tmp_path, dirs_exist_ok=True)
    images = tmp_path / "train-images-idx3-ubyte.gz"
    images.write_bytes(gzip.compress(gzip.decompress(images.read_bytes())[:-1]))
    with pytest.raises(InputError, match="not a whole IDX file"):
        mnist.load_digits(tmp_path)


def test_info_gives_the_digits_place_and_label(digits):
    images, labels = mnist.load_digits(digits)
    env = gym.make("cswm/MovingMNIST-v0", digits=str(digits), num_digits=1)
    env.reset(seed=0)
    places = []
    for step in range(19):
        frame, _, _, truncated, info = env.step(0)
        x, y = info["positions"][0].astype(int) - 14
        match = (images == frame[0, y : y + 28, x : x + 28]).all(axis=(1, 2))
        assert labels[match].tolist() == info["labels"].tolist()
        assert truncated == (step == 18)
        places.append((x, y))
    assert 3 < np.median(np.linalg.norm(np.diff(places, axis=0), axis=1)) < 4.3


def test_real_mnist(outside_data):
    images, labels = mnist.load_digits(outside_data / "mnist")
    assert images.shape == (60_000, 28, 28)
    assert labels[:5].tolist() == [5, 0, 4, 1, 9]
