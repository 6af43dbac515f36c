"""Choosing a device, a precision and a number of threads."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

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


@contextmanager
def whole_float32() -> Iterator[None]:
    """Unless it is told otherwise, CUDA rounds the inputs of float32 convolutions to ten bits (TF32)."""
    backends: Any = torch.backends
    kernels = [backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul]
    usual = [each.fp32_precision for each in kernels]
    for each in kernels:
        each.fp32_precision = "ieee"
    try:
        yield
    finally:
        for each, precision in zip(kernels, usual, strict=True):
            each.fp32_precision = precision
