"""Sharing one training step among the processes of ``torchrun``.

Every process holds the whole batch's row numbers. The networks run on a share of it, their outputs are joined, and
each process computes the whole loss. So an objective sees all negatives, and needs to know nothing of ranks.
Outside :func:`sharing`, every function here leaves its input as it is.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist

_sharing = False


def are_several() -> bool:
    return dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1


def are_sharing() -> bool:
    return _sharing


@contextmanager
def sharing() -> Iterator[None]:
    global _sharing
    _sharing = are_several()
    try:
        yield
    finally:
        _sharing = False


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, part: Tensor) -> Tensor:
        dist.all_reduce(summed := part.clone(memory_format=torch.contiguous_format))
        return summed

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return _Total.forward(ctx, grad)


def total(part: Tensor) -> Tensor:
    add_up: Callable[[Tensor], Tensor] = _Total.apply
    return add_up(part) if _sharing else part


def share(rows: Tensor) -> Tensor:
    return rows.tensor_split(dist.get_world_size())[dist.get_rank()] if _sharing else rows


def join(part: Tensor, count: int) -> Tensor:
    """Undoes :func:`share` of ``count`` rows. A sum with zeros, unlike ``all_gather``, takes unequal shares."""
    if not _sharing:
        return part
    whole = list(part.new_zeros(count, *part.shape[1:]).tensor_split(dist.get_world_size()))
    whole[dist.get_rank()] = part
    return total(torch.cat(whole))


def batch_norm(values: Tensor, eps: float, counts: Tensor | None = None) -> Tensor:
    """Standardises axis 1 by all ranks' statistics. Row p stands for ``counts[p]`` equal ones."""
    shape, axes = [-1] + [1] * (values.ndim - 1), [0, *range(2, values.ndim)]
    weights = (torch.ones(len(values), device=values.device) if counts is None else counts).view(shape)
    size = total(weights.sum() * values[0, 0].numel())
    centred = values - total((weights * values).sum(axes, keepdim=True)) / size
    return centred * (total((weights * centred.square()).sum(axes, keepdim=True)) / size + eps).rsqrt()


def average_gradients(parameters: Iterable[nn.Parameter]) -> None:
    """Each rank has differentiated the whole loss through its own share, so the mean is the true gradient."""
    if are_several():
        gradients = [weight.grad for weight in parameters if weight.grad is not None]
        dist.all_reduce(flat := torch.cat([gradient.flatten() for gradient in gradients]))
        for gradient, summed in zip(gradients, flat.split([each.numel() for each in gradients]), strict=True):
            gradient.copy_(summed.view(gradient.shape) / dist.get_world_size())
