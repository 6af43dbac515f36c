"""The type in which matrix products run."""

import torch


def product_dtype(device: torch.device, usual: torch.dtype) -> torch.dtype:
    """Converting pixels straight to it saves a pass. bfloat16 holds every pixel, and every difference, exactly."""
    return torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else usual
