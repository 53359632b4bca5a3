"""A bounded set of points that stands in for all the training images."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sepl_core.method.standard.projection import joined, quantise

MOST = 6144
KERNEL_CELLS = 200_000_000
"""Images x landmarks. Large studies get fewer landmarks, which bounds time and memory."""
POOL = 20_000


class Landmarks(NamedTuple):
    codes: list[Tensor]
    """int8 for each layer, in units of `steps`."""
    steps: list[Tensor]

    def take(self, layers: list[int], count: int) -> Tensor:
        return joined([self.codes[i][:count] * self.steps[i] for i in layers])


def choose_landmarks(points: list[Tensor], rng: np.random.Generator) -> Landmarks:
    rows = rng.permutation(len(points[0]))[:POOL]
    centres = _centres(torch.cat([layer[rows] for layer in points], 1), min(MOST, KERNEL_CELLS // len(points[0])))
    rounded = [quantise(layer, 31) for layer in centres.split([layer.shape[1] for layer in points], 1)]
    return Landmarks([codes for codes, _ in rounded], [step for _, step in rounded])


def _centres(pool: Tensor, count: int) -> Tensor:
    """One step of k-means, largest clusters first, so that any leading part of the list also covers the data."""
    seeds = pool[:count]
    rest = pool[count:]
    if not len(rest):
        return seeds
    nearest = torch.cat(
        [torch.addmm(-seeds.square().sum(1) / 2, block, seeds.T).argmax(1) for block in rest.split(1024)]
    )
    sizes = 1 + nearest.bincount(minlength=count)
    return (seeds.index_add(0, nearest, rest) / sizes[:, None])[sizes.argsort(descending=True, stable=True)]
