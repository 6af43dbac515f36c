"""A convolution that avoids the CPU library's slow cases. The mathematics is that of ``nn.Conv2d``."""

from collections.abc import Callable
from math import gcd
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_rl.runtime.patches import PATCH_GROUP
from cswm_rl.runtime.precision import product_dtype


class _SameSize(torch.autograd.Function):
    """A 3x3 convolution with padding 1, whose input gradient is itself computed as a forward convolution.

    In bfloat16, oneDNN's own kernel for that gradient takes five times as long.
    """

    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(maps, weight)
        return F.conv2d(maps, weight, bias, padding=1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        maps, weight = ctx.saved_tensors
        grad = grad.contiguous(memory_format=torch.channels_last)
        _, grad_weight, grad_bias = torch.ops.aten.convolution_backward(
            grad, maps, weight, [len(weight)], [1, 1], [1, 1], [1, 1], False, [0, 0], 1, [False, True, True]
        )
        return F.conv2d(grad, weight.flip(2, 3).transpose(0, 1), padding=1), grad_weight, grad_bias


class Convolution(nn.Conv2d):
    def of_images(self, pixels: Tensor) -> Tensor:
        """For pixels from 0 to 255. Scaling the weights is cheaper than scaling the pixels."""
        return F.conv2d(self._numbers(pixels), self.weight / 255, self.bias, self.stride, self.padding)

    def of_patches(self, pixels: Tensor) -> Tensor:
        """The same for patches, which come with their padding.

        Kernels are fast along the last axis only if it is long, so groups of patches become a third axis.
        """
        count, channels, *size = pixels.shape
        if tuple(size) == self.kernel_size:
            rows = self._numbers(pixels.view(count, -1, 1, 1)).flatten(1)
            return F.linear(rows, self.weight.flatten(1) / 255, self.bias)[..., None, None]
        group = gcd(count, PATCH_GROUP)
        groups = self._numbers(pixels.view(-1, group * channels, *size)).unflatten(1, (group, channels))
        maps = F.conv3d(groups.movedim(1, 4), self.weight[..., None] / 255, self.bias, (*self.stride, 1))
        return maps.permute(0, 4, 2, 3, 1).flatten(0, 1).permute(0, 3, 1, 2)

    def _numbers(self, pixels: Tensor) -> Tensor:
        """Channels last, in the type that the product will use."""
        dtype = product_dtype(pixels.device, self.weight.dtype)
        # The second step sets the strides of a single channel, which already counts as contiguous.
        return pixels.contiguous(memory_format=torch.channels_last).to(dtype, memory_format=torch.channels_last)

    def forward(self, input: Tensor) -> Tensor:
        if self.stride == self.kernel_size:
            # Windows that do not overlap are the rows of a matrix.
            size = self.stride[0]
            windows = input.permute(0, 2, 3, 1)[:, : input.shape[2] // size * size, : input.shape[3] // size * size]
            rows = windows.unflatten(2, (-1, size)).unflatten(1, (-1, size)).transpose(2, 3).flatten(3)
            return F.linear(rows, self.weight.permute(0, 2, 3, 1).flatten(1), self.bias).permute(0, 3, 1, 2)
        if (
            input.is_cpu
            and input.requires_grad
            and (self.kernel_size, self.stride, self.padding) == ((3, 3), (1, 1), (1, 1))
        ):
            convolve: Callable[..., Tensor] = _SameSize.apply
            return convolve(input, *(weight.to(input.dtype) for weight in self.parameters()))
        return super().forward(input)
