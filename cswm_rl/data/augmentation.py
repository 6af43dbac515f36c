"""Augmenting a batch in a few matrix products. The result depends on the pixels and on uniform draws alone.

The frames of one stack always change together, so that it still shows motion.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from cswm_rl.data.sampling import Augmentation
from cswm_rl.runtime.precision import product_dtype

LEAST_CROP_AREA, MOST_ASPECT = 0.5, 4 / 3
MOST_SHIFT, MOST_BLUR = 4, 3.0  # Pixels.
COLOUR_JITTER, MOST_HUE_TURN, GREY_CHANCE = 0.4, 0.6, 0.2
MOST_TURN, MOST_STRETCH, MOST_SHEAR, MOST_SLIDE, MOST_BEND = 0.3, 0.2, 0.25, 0.15, 0.15  # The image spans -1 to 1.
BEND_KNOTS = 4
GEOMETRY_DRAWS, COLOUR_DRAWS, WARP_DRAWS = 7, 5, 6 + 2 * BEND_KNOTS**2
DRAWS = GEOMETRY_DRAWS + COLOUR_DRAWS + WARP_DRAWS
BLOCK_NUMBERS = 1_500_000  # A block stays in the CPU's cache from one pass to the next.


def _resampling(side: int, start: Tensor, span: Tensor, reach: Tensor) -> Tensor:
    """``[N, side, side]`` weights of a triangular filter. A reach of 1 is bilinear, and edges repeat."""
    pixels = torch.arange(side, device=start.device)
    centres = (start[:, None] + (pixels + 0.5) * span[:, None] / side - 0.5).clamp(0, side - 1)
    weights = (centres[..., None] - pixels).abs_().neg_().add_(reach[:, None, None]).clamp_(min=0)
    return weights.div_(weights.sum(dim=2, keepdim=True))


def _crop_blur_shift(images: Tensor, kinds: Sequence[Augmentation], draws: Tensor) -> Tensor:
    """All three act on rows and columns apart, so together they are one matrix on each side."""
    area, aspect, blur = draws[:, :3].T
    reach = 1 + ("blur" in kinds) * (2 * blur - 1).clamp(min=0) * (MOST_BLUR - 1)
    matrices = []
    for axis, side in enumerate(images.shape[2:]):
        stretch = MOST_ASPECT ** ((2 * aspect - 1) * (0.5 - axis))
        kept = ((1 - area * (1 - LEAST_CROP_AREA)).sqrt() * stretch).clamp(max=1) ** ("crop" in kinds)
        shift = ((draws[:, 5 + axis] * (2 * MOST_SHIFT + 1)).floor() - MOST_SHIFT) * ("shift" in kinds)
        matrices.append(_resampling(side, draws[:, 3 + axis] * (1 - kept) * side + shift, kept * side, reach))
    # Each product takes the last axis and puts it first, so that nothing is copied in between.
    for matrix in reversed(matrices):
        images = torch.bmm(matrix.to(images), images.flatten(1, 2).mT).unflatten(2, images.shape[1:3])
    return images.movedim(3, 1)


def _recolour(images: Tensor, draws: Tensor, channels: int) -> Tensor:
    """Brightness and contrast, and in RGB also saturation, hue and a chance of grey."""
    brightness, contrast, saturation = (1 + COLOUR_JITTER * (2 * draws[:, :3].T - 1))[..., None, None]
    offset = (brightness * (1 - contrast))[..., None] * images.mean(dim=(1, 2, 3), keepdim=True)
    if channels != 3:
        return torch.addcmul(offset.to(images), images, (brightness * contrast)[..., None].to(images))
    same, turn = torch.eye(3, device=images.device), MOST_HUE_TURN * (2 * draws[:, 3, None, None] - 1)
    hue = turn.cos() * (same - 1 / 3) + turn.sin() * (same.roll(1, 0) - same.roll(1, 1)) / 3**0.5
    mixing = brightness * contrast * (1 / 3 + saturation * (draws[:, 4, None, None] > GREY_CHANCE) * hue)
    every_frame = torch.kron(torch.eye(images.shape[1] // 3, device=images.device)[None], mixing.contiguous())
    return torch.bmm(every_frame.to(images), images.flatten(2)).view(images.shape).add_(offset.to(images))


def warp(images: Tensor, draws: Tensor) -> Tensor:
    """Turns, stretches, shears, slides and bends float32 ``[N, C, H, W]`` images, by ``[N, WARP_DRAWS]`` draws."""
    with torch.autocast(images.device.type, enabled=False):
        signed = 2 * draws - 1
        turn, (wide, tall) = MOST_TURN * signed[:, 0], (MOST_STRETCH * signed[:, 1:3].T).exp()
        slanted, (right, down) = turn + MOST_SHEAR * signed[:, 3], MOST_SLIDE * signed[:, 4:6].T
        entries = (wide * turn.cos(), -wide * slanted.sin(), right, tall * turn.sin(), tall * slanted.cos(), down)
        grid = F.affine_grid(torch.stack(entries, dim=1).view(-1, 2, 3), list(images.shape), align_corners=False)
        knots = MOST_BEND * signed[:, 6:].unflatten(1, (2, BEND_KNOTS, BEND_KNOTS))
        bends = F.interpolate(knots, images.shape[2:], mode="bilinear", align_corners=True)
        return F.grid_sample(images, grid + bends.movedim(1, 3), padding_mode="border", align_corners=False)


def _augment_block(stacks: Tensor, kinds: Sequence[Augmentation], draws: Tensor, channels: int) -> Tensor:
    geometry, colour, warping = draws.split([GEOMETRY_DRAWS, COLOUR_DRAWS, WARP_DRAWS], dim=1)
    images = warp(stacks.float(), warping) if "warp" in kinds else stacks
    images = images.to(product_dtype(images.device, torch.float32))
    if {"crop", "blur", "shift"} & set(kinds):
        images = _crop_blur_shift(images, kinds, geometry)
    if "colour" in kinds:
        images = _recolour(images, colour, channels)
    return images.clamp_(0, 255).round_().to(torch.uint8)


def augment(stacks: Tensor, kinds: Sequence[Augmentation], draws: Tensor, channels: int) -> Tensor:
    """uint8 ``[N, C, H, W]`` to the same, by ``[N, DRAWS]`` draws. ``channels`` are those of one frame."""
    blocks = 1 + stacks.numel() // BLOCK_NUMBERS if stacks.is_cpu else 1
    pairs = zip(stacks.chunk(blocks), draws.chunk(blocks), strict=True)
    return torch.cat([_augment_block(block, kinds, own_draws, channels) for block, own_draws in pairs])
