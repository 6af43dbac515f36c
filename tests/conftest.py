import gzip
import json
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

import cswm_rl
from cswm_data.buffer import Buffer

ROOT = Path(__file__).parents[1]
SMALL_MODEL = {"num_objects": 3, "embedding_dim": 4, "hidden_dim": 32, "batch_size": 8, "device": "cpu"}


@pytest.fixture(params=["cpu", *["cuda"] * torch.cuda.is_available(), *["mps"] * torch.backends.mps.is_available()])
def device(request):
    return request.param


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def imported(tmp_path):
    """Imports a source, and opens the result."""

    def run(source, **options):
        return Buffer(
            cswm_rl.import_source(cswm_rl.ImportConfig(source, tmp_path / "out.h5", overwrite=True, **options))
        )

    return run


@pytest.fixture
def collected(tmp_path):
    """Collects from an env that a function builds, and opens the result."""

    def run(build, limit=None, **options):
        gym.registry.pop("Own-v0", None)
        gym.register("Own-v0", build, max_episode_steps=limit)
        options = {"episodes": 3, "workers": 1, "overwrite": True} | options
        return Buffer(cswm_rl.collect(cswm_rl.CollectConfig("Own-v0", tmp_path / "own.h5", **options)))

    yield run
    gym.registry.pop("Own-v0", None)


@pytest.fixture(scope="session")
def outside_data():
    """Real MNIST in mnist/, and outputs of the 2019 code in reference/. Neither is ours to ship."""
    folder = Path(os.environ.get("CSWM_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("CSWM_TEST_DATA names no folder")
    return folder


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    """Gzipped IDX files of 30 made-up digits."""
    folder, rng = tmp_path_factory.mktemp("digits"), np.random.default_rng(0)
    for prefix in ("train", "t10k"):
        images = np.pad(rng.integers(1, 256, (30, 12, 12), np.uint8), ((0, 0), (8, 8), (8, 8)))
        for name, array in (("images-idx3", images), ("labels-idx1", np.arange(30, dtype=np.uint8) % 10)):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (folder / f"{prefix}-{name}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))
    return folder


@pytest.fixture(scope="session")
def collect_dots(tmp_path_factory):
    def collect(env_kwargs=None, **options):
        defaults = {"out": tmp_path_factory.mktemp("dots") / "dots.h5", "workers": 1}
        size = {} if "steps" in options else {"episodes": 20}
        config = cswm_rl.CollectConfig(
            "toy_envs:Dot-v0", env_kwargs=json.dumps(env_kwargs or {}), **(defaults | size | options)
        )
        return cswm_rl.collect(config)

    return collect


@pytest.fixture(scope="session")
def train_small(tmp_path_factory):
    def train(data, **options):
        defaults = {"out": tmp_path_factory.mktemp("run"), **SMALL_MODEL} | (
            {} if "epochs" in options else {"steps": 8}
        )
        return cswm_rl.train(cswm_rl.TrainConfig(data, **(defaults | options)))

    return train


@pytest.fixture(scope="session")
def dots(collect_dots):
    return collect_dots(episodes=120)


@pytest.fixture(scope="session")
def leaps(tmp_path_factory):
    out = tmp_path_factory.mktemp("leaps") / "leaps.h5"
    return cswm_rl.collect(cswm_rl.CollectConfig("toy_envs:Leaps-v0", out, episodes=120, workers=1))


@pytest.fixture(scope="session")
def dot_run(dots, train_small):
    return train_small(dots, steps=300, batch_size=16, hidden_dim=64)


@pytest.fixture(scope="session")
def continuous_run(collect_dots, train_small):
    return train_small(collect_dots({"control": "continuous"}), steps=150, batch_size=16, hidden_dim=64)


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    out = tmp_path_factory.mktemp("shapes") / "shapes.h5"
    kwargs = json.dumps({"num_objects": 2, "num_steps": 30})
    return cswm_rl.collect(cswm_rl.CollectConfig("Shapes", out, episodes=100, env_kwargs=kwargs, workers=1))


@pytest.fixture(scope="session")
def arcade(tmp_path_factory):
    out = tmp_path_factory.mktemp("arcade") / "arcade.h5"
    return cswm_rl.collect(cswm_rl.CollectConfig("toy_envs:Arcade-v0", out, episodes=50, workers=1))


@pytest.fixture(scope="session")
def arcade_run(arcade, tmp_path_factory):
    options = {"steps": 120, "batch_size": 16, "window": 5, "device": "cpu"}
    return cswm_rl.Run(cswm_rl.train(cswm_rl.TrainConfig((arcade,), tmp_path_factory.mktemp("objects"), **options)))


@pytest.fixture(scope="session")
def videos(digits, tmp_path_factory):
    out = tmp_path_factory.mktemp("videos") / "videos.h5"
    return cswm_rl.collect(cswm_rl.CollectConfig("MovingMNIST", out, episodes=20, digits=digits, workers=1))


@pytest.fixture(scope="session")
def pong(tmp_path_factory):
    out = tmp_path_factory.mktemp("pong") / "pong.h5"
    return cswm_rl.collect(cswm_rl.CollectConfig("Pong", out, episodes=6, max_episode_steps=150, workers=1))


@pytest.fixture(scope="session")
def pong_run(pong, train_small):
    return train_small(pong)


class Shell:
    """Runs the installed commands in an empty folder, as a user would."""

    def __init__(self, folder):
        scripts = Path(sys.executable).parent
        environment = {"PYTHONPATH": str(ROOT / "tests"), "PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}"}
        self.options = {"cwd": folder, "text": True, "env": os.environ | environment}

    def __call__(self, *words, code=0, **options):
        result = subprocess.run(list(map(str, words)), capture_output=True, timeout=240, **self.options, **options)
        assert result.returncode == code, result.stderr
        assert "Traceback" not in result.stderr
        return result

    def start(self, *words):
        # A test run in the background would otherwise pass on that it ignores Ctrl-C.
        attentive = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        return subprocess.Popen(
            list(map(str, words)), stderr=subprocess.PIPE, start_new_session=True, preexec_fn=attentive, **self.options
        )


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)
