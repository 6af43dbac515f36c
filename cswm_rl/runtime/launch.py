"""Joining the processes that ``torchrun`` starts. The first does all checking and writing, and the others follow."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import torch
from torch import distributed as dist

from cswm_envs.errors import InputError
from cswm_rl.runtime import ranks


@contextmanager
def process_group(device: torch.device) -> Iterator[torch.device]:
    """Yields this process's own device."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or not dist.is_torchelastic_launched():
        yield device
        return
    if device.index is not None:
        raise InputError(
            f"Under torchrun each process takes the GPU of its own number, so --device {device} cannot hold. "
            "Give --device cuda, and choose the GPUs with CUDA_VISIBLE_DEVICES."
        )
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    # Optimisers import this module, whose default arguments keep whatever group exists then. The group's threads would
    # then never end, and one that frees a tensor while Python exits aborts the process.
    import_module("torch.distributed.nn")
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
    finally:
        dist.destroy_process_group()


def follows() -> bool:
    return ranks.are_several() and dist.get_rank() > 0


def from_leader(value: Any = None) -> Any:
    if ranks.are_several():
        dist.broadcast_object_list(message := [value])
        return message[0]
    return value
