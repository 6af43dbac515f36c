"""Choosing a device, a precision and a number of threads."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from cswm_envs.errors import InputError


def pick_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    offered = ["cpu"]
    offered += ["mps"] if torch.backends.mps.is_available() else []
    offered += ["cuda", *(f"cuda:{n}" for n in range(torch.cuda.device_count()))] if torch.cuda.is_available() else []
    if name not in offered:
        raise InputError(f"The device {name!r} is not available here. Give --device one of: {', '.join(offered)}.")
    return torch.device(name)


@contextmanager
def torch_threads(count: int | None) -> Iterator[None]:
    usual = torch.get_num_threads()
    torch.set_num_threads(count or usual)
    try:
        yield
    finally:
        torch.set_num_threads(usual)


@cache
def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    features = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
