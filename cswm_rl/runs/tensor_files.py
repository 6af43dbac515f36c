"""Tensors as safetensors files. The format has no checksum, so one goes into its metadata."""

import json
from pathlib import Path

import safetensors.torch
import torch
import xxhash
from safetensors import SafetensorError
from torch import Tensor

from cswm_data.files import replacing
from cswm_envs.errors import InputError

CHECKSUM = "checksum"


def _checksum(tensors: dict[str, Tensor]) -> str:
    digest = xxhash.xxh3_128()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {str(tensor.dtype).removeprefix('torch.')} {list(tensor.shape)}".encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().data if tensor.numel() else b"")
    return digest.hexdigest()


def tensor_bytes(tensors: dict[str, Tensor]) -> bytes:
    plain = {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True).contiguous()
        for name, tensor in tensors.items()
    }
    return safetensors.torch.save(plain, {CHECKSUM: _checksum(plain)})


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(tensor_bytes(tensors))


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        content = path.read_bytes()  # safe_open opens a path twice, and a checkpoint may be replaced in between.
        tensors = safetensors.torch.load(content)
    except (SafetensorError, FileNotFoundError, KeyError) as error:
        raise InputError(f"{path} is missing or damaged: {error}. Restore it, or train again.") from error
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    if (header.get("__metadata__") or {}).get(CHECKSUM) != _checksum(tensors):
        raise InputError(f"{path} is damaged or was edited: its checksum does not match. Restore it, or train again.")
    return tensors
