"""Random crop, mirror, colour jitter and grey, on a whole batch at once so that a GPU does it."""

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

JITTER = 0.3


def augment(pixels: Tensor, mirror: bool) -> Tensor:
    """(images, side, side, 3) from 0 to 255, in and out."""

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(len(pixels), *shape).uniform_(low, high).to(pixels.device)

    zoom = uniform(0.7, 1, 1).sqrt().repeat(1, 2)
    shift = uniform(-1, 1, 2) * (1 - zoom)
    if mirror:
        zoom[:, 0] *= uniform(-1, 1).sign()
    images = pixels.permute(0, 3, 1, 2).float()
    grid = affine_grid(torch.cat([zoom.diag_embed(), shift[..., None]], 2), list(images.shape), align_corners=False)
    images = grid_sample(images, grid, padding_mode="reflection", align_corners=False).permute(0, 2, 3, 1)

    brightness, contrast, saturation = (uniform(1 - JITTER, 1 + JITTER, 1, 1, 1) for _ in range(3))
    images = images * brightness
    images = images.mean((1, 2, 3), keepdim=True).lerp(images, contrast)
    grey = images.mean(3, keepdim=True)
    colour = images - grey
    hue = uniform(-JITTER, JITTER, 1, 1, 1)
    colour = colour * hue.cos() + (colour.roll(1, 3) - colour.roll(-1, 3)) * hue.sin() / 3**0.5
    return (grey + colour * saturation * (uniform(0, 1, 1, 1, 1) > 0.1)).clamp(0, 255)
