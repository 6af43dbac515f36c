import socket

import pytest
import torch

import cswm_rl
import rank_gradients
from cswm_envs.errors import InputError
from cswm_rl.runtime.launch import process_group


@pytest.fixture
def torchrun(shell):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    shell.options["env"]["GLOO_SOCKET_IFNAME"] = socket.if_indextoname(1)
    return lambda *words: shell(
        "torchrun", "--master-addr=127.0.0.1", f"--master-port={port}", "--nproc-per-node=2", *words
    )


def test_two_processes_give_the_gradients_of_one_on_the_joint_batch(torchrun, dots, tmp_path):
    torchrun(rank_gradients.__file__, dots)
    alone = rank_gradients.gradients(dots, torch.device("cpu"))
    for rank in (0, 1):
        for case, ours, expected in zip(
            rank_gradients.CASES, torch.load(tmp_path / f"rank{rank}.pt"), alone, strict=True
        ):
            largest = max(gradient.norm() for gradient in expected.values())
            for name, gradient in expected.items():
                assert (ours[name] - gradient).norm() <= 2e-3 * gradient.norm() + 1e-5 * largest, (case, name)


def test_torchrun_writes_the_run_that_one_process_would(torchrun, dots, train_small, tmp_path):
    options = [
        "--preset=paper",
        "--steps=3",
        "--batch-size=8",
        "--hidden-dim=32",
        "--precision=float32",
        "--device=cpu",
    ]
    torchrun("-m", "cswm_rl.cli", "train", "--data", dots, "--out", "run", *options)
    ours, alone = (
        cswm_rl.load(tmp_path / "run"),
        cswm_rl.load(train_small(dots, preset="paper", steps=3, precision="float32")),
    )
    images = torch.randint(256, (4, 6, 20, 20), dtype=torch.uint8)
    torch.testing.assert_close(ours.encode(images), alone.encode(images), atol=0.01, rtol=0.01)


def test_torchrun_does_not_override_a_numbered_gpu_in_silence(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "test")
    with pytest.raises(InputError, match="CUDA_VISIBLE_DEVICES"), process_group(torch.device("cuda:1")):
        pass
