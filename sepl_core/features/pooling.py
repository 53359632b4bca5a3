"""From a layer's activation map to the vector that its probe reads."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

SIDE = 224
"""Pixels a side that every image is brought to. A network for thumbnails reduces them again."""
CENTRE_WIDTH = 0.17


class Layer(NamedTuple):
    name: str
    width: int
    plain: int
    """How many leading values are the class token and the mean."""
    depth: float
    """From near 0 for the first tap to 1 for the last."""
    is_head: bool = False

    @property
    def is_deep(self) -> bool:
        return self.depth > 0.5 and not self.is_head


class Cut(NamedTuple):
    """A ViT that ends early, and is read only there."""

    blocks: int
    turns: int
    """1, or 4 for the mean over an image's quarter turns."""


class Activation(NamedTuple):
    grid: Tensor
    """(images, height, width, channels)"""
    token: Tensor | None = None
    mean_only: bool = False


def pool(activation: Activation) -> Tensor:
    """Class token, mean, centre-weighted mean and spread. Clinicians put what matters in the middle of the frame."""
    grid, token, mean_only = activation
    places = grid.flatten(1, 2).float()
    mean = places.mean(1)
    if mean_only:
        return mean
    offsets = places - mean[:, None]
    centre = mean + (_bell(*map(int, grid.shape[1:3])).to(places.device) @ offsets)[:, 0]
    spread = (offsets.square().mean(1) + 1e-6).sqrt()
    return torch.cat([*([] if token is None else [token.float()]), mean, centre, spread], dim=1)


def _bell(height: int, width: int) -> Tensor:
    """Made in numpy so that it enters a traced graph as a constant; OpenVINO folds the torch version wrongly."""
    weights = np.outer(_bell_along(height), _bell_along(width))
    return torch.tensor(weights.reshape(1, -1), dtype=torch.float32)


def _bell_along(size: int) -> np.ndarray:
    """exp(-x² / 2w²), summing to 1, with x a cell's offset from the middle as a share of the side."""
    offsets = (np.arange(size) + 0.5) / size - 0.5
    heights = np.exp(-(offsets**2) / (2 * CENTRE_WIDTH**2))
    return heights / heights.sum()
