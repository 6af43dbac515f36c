"""Batch normalisation of rows that each stand for several equal ones."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_rl.runtime import ranks

BLOCK_NUMBERS = 2**20


def _statistics(x: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's weighted mean and variance, in the precision of ``shares`` and in blocks that stay in cache."""
    rows = x.permute(0, 2, 3, 1).flatten(1)
    # Moments about a rough mean lose no digits when the variance is taken as their difference.
    rough = x[:: len(x) // 64 + 1].mean(dim=(0, 2, 3), dtype=shares.dtype)
    offset, moments = rough.repeat(x[0, 0].numel()), shares.new_zeros(2, rows.shape[1])
    size = max(1, BLOCK_NUMBERS // rows.shape[1])
    for block, block_shares in zip(rows.split(size), shares.split(size), strict=True):
        deviations = block.to(shares.dtype, copy=True).sub_(offset)
        moments[0].addmv_(deviations.T, block_shares)
        moments[1].addmv_(deviations.square_().T, block_shares)
    first, second = moments.view(2, -1, len(rough)).sum(dim=1)
    return rough + first, (second - first.square()).clamp(min=0)


class _Normalise(torch.autograd.Function):
    """Normalises by given statistics, and back-propagates as if they had been computed from the input."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        shares: Tensor,
        mean: Tensor,
        variance: Tensor,
        weight: Tensor,
        bias: Tensor,
        eps: float,
    ) -> Tensor:
        ctx.save_for_backward(x, shares, mean, variance, weight)
        ctx.eps = eps
        return F.batch_norm(x, mean, variance, weight, bias, eps=eps)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, shares, mean, variance, weight = ctx.saved_tensors
        grad_x, grad_weight, grad_bias = torch.ops.aten.native_batch_norm_backward(
            grad, x, weight, mean, variance, None, None, False, ctx.eps, [True, True, True]
        )
        scale = weight * (variance + ctx.eps).rsqrt()
        through_statistics = F.batch_norm(x, mean, variance, scale * grad_weight, scale * grad_bias, eps=ctx.eps)
        grad_x.addcmul_(through_statistics, shares.to(x.dtype)[:, None, None, None], value=-1)
        return grad_x, None, None, None, grad_weight, grad_bias, None


class CountedBatchNorm(nn.BatchNorm2d):
    """``BatchNorm2d`` of a batch in which row p of the input occurs ``counts[p]`` times."""

    def forward(self, input: Tensor, counts: Tensor | None = None) -> Tensor:
        if ranks.are_sharing():
            return ranks.batch_norm(input, self.eps, counts) * self.weight[:, None, None] + self.bias[:, None, None]
        if counts is None or not self.training:
            return super().forward(input)
        assert self.running_mean is not None and self.running_var is not None and self.num_batches_tracked is not None
        with torch.no_grad(), torch.autocast(input.device.type, enabled=False):
            total = counts.sum() * input[0, 0].numel()
            shares = counts.to(self.weight.dtype) / total
            mean, variance = _statistics(input, shares)
            self.num_batches_tracked += 1
            momentum = 1 / int(self.num_batches_tracked) if self.momentum is None else self.momentum
            self.running_mean.lerp_(mean, momentum)
            self.running_var.lerp_(variance * total / (total - 1), momentum)
        normalise: Callable[..., Tensor] = _Normalise.apply
        return normalise(input, shares, mean, variance, self.weight, self.bias, self.eps)
