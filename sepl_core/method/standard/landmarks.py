"""A bounded set of made-up points on which the kernel probes rest.

Landmarks travel in the model file, so none may be a patient's image. They are drawn from a normal distribution with
the training images' covariance, and any that happens to resemble an image is dropped.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from sepl_core.method.common.arrays import quantise
from sepl_core.method.standard.projection import joined

MOST = 4096
PER_IMAGE = 3
"""With this many for each image, a small study loses nothing against the exact kernel."""
KERNEL_CELLS = 200_000_000
"""Images x landmarks. Large studies get fewer landmarks, which bounds time and memory."""
POOL = 4096
"""Images whose covariance is used."""
LEVELS = 31
TOO_ALIKE = 0.8
"""The cosine with a training image from which a landmark is dropped. Two photos of one case reach about this."""
FEWEST_KEPT = 0.1
"""Where nearly all are that alike, the images differ so little that a landmark singles out none."""


@dataclass
class Landmarks:
    codes: list[Tensor]
    """int8 for each layer, in units of `steps`."""
    steps: list[Tensor]

    def take(self, layers: list[int], count: int) -> Tensor:
        return joined([self.codes[i][:count] * self.steps[i] for i in layers])


def landmark_count(images: int) -> int:
    return min(MOST, PER_IMAGE * images, KERNEL_CELLS // images)


def draw_landmarks(points: list[Tensor], count: int, rng: np.random.Generator) -> Landmarks:
    """l = Σ_i g_i x_i with g_i ~ Normal(0, 1), brought to unit length in each layer."""
    rows = rng.permutation(len(points[0]))[:POOL]
    pool = [layer[rows] for layer in points]
    blends = torch.from_numpy(rng.standard_normal((count, len(rows)), np.float32))
    drawn = [normalize(blends @ layer) for layer in pool]
    likeness = (joined(drawn) @ normalize(joined(pool)).T).amax(1)
    kept = likeness <= max(TOO_ALIKE, float(likeness.quantile(FEWEST_KEPT)))
    rounded = [quantise(layer[kept], LEVELS) for layer in drawn]
    return Landmarks([codes for codes, _ in rounded], [step for _, step in rounded])
