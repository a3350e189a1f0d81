"""Augmentation of a whole batch at once, on its device."""

import torch
from torch import Tensor
from torch.nn import functional as F


def mirror(images: Tensor) -> Tensor:
    chosen = torch.rand(len(images), 1, 1, 1, device=images.device) < 0.5
    return torch.where(chosen, images.flip(3), images)


def shift(images: Tensor) -> Tensor:
    """Move each picture by up to a tenth of its side."""
    n, _, height, width = images.shape
    reach, device = min(height, width) // 10, images.device
    padded = F.pad(images, [reach] * 4, mode="replicate")
    down, across = torch.randint(2 * reach + 1, (2, n), device=device)
    windows = padded.unfold(2, height, 1).unfold(3, width, 1)
    return windows[torch.arange(n, device=device), :, down, across]
