"""Shrink one layer's features to the directions that matter."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sepl_core.method.common.arrays import quantise, second_moment, standardiser
from sepl_core.method.common.sample import Sample, span

FIT_ROWS = 4096
"""Enough to find FIRST_WIDTH directions."""
FIRST_WIDTH = 512
"""Directions kept before damping, so that there are others to take the place of those that are damped."""
WIDTH = 192
RESAVING_WEIGHT = 20.0
"""Re-saving moves the features little, yet says nothing at all about the class."""
WHITENING = 0.05
"""Each direction is weighted by its variance to minus this power. More would make training images look unlike new."""
SCALE_FLOOR = 0.01
BASIS_LEVELS = 63


@dataclass
class Projection:
    mean: Tensor
    scale: Tensor
    basis: Tensor
    """int8, with `step` giving each column's unit. Rounded before training, so the stored model is the trained one."""
    step: Tensor
    equal_lengths: bool = True
    """Whether every image is first brought to one length. Models of format 1 were trained without."""

    def __call__(self, features: Tensor) -> Tensor:
        standard = (features - self.mean) / self.scale
        return (_equal_lengths(standard) if self.equal_lengths else standard) @ self.basis.float() * self.step


class Subspace:
    """A layer's leading directions, with the data's and the nuisances' covariances within them."""

    def __init__(self, sample: Sample, index: int, rng: np.random.Generator) -> None:
        features = sample.layer(index, np.sort(rng.permutation(len(sample.rows))[:FIT_ROWS]))
        self.mean, self.scale = standardiser(features, SCALE_FLOOR)
        standard = _equal_lengths((features - self.mean) / self.scale)
        resaving, camera = (
            torch.from_numpy(moves[:, span(sample.layers, index)]).float() / self.scale
            for moves in (sample.resaving_moves, sample.camera_moves)
        )
        self.basis = _leading_directions(standard, torch.cat([resaving, camera]), rng)
        self.covariance = second_moment(standard @ self.basis)
        self.resaving = second_moment(resaving @ self.basis)
        self.camera = second_moment(camera @ self.basis)
        self.width = min(WIDTH, len(standard), self.basis.shape[1])
        self.rotation = torch.linalg.qr(torch.from_numpy(rng.standard_normal((self.width, self.width), np.float32))).Q

    def projection(self, camera_weight: float) -> Projection:
        """The principal components of (I + N)^-½ x, where N is the weighted covariance of the nuisances."""
        nuisance, axes = torch.linalg.eigh(RESAVING_WEIGHT * self.resaving + camera_weight * self.camera)
        damping = axes * (1 + nuisance.clamp_min(0)).rsqrt()

        variance, axes = torch.linalg.eigh(damping.T @ self.covariance @ damping)
        variance = variance[-self.width :].clamp_min(1e-8)
        weight = (variance + variance.mean()) ** -WHITENING
        length = (variance * weight**2).sum().sqrt().clamp_min(1e-3)
        components = axes[:, -self.width :] * weight / length
        # A principal component can be one unusual image. A rotation hides that, and changes no inner product.
        basis = self.basis @ (damping @ components @ self.rotation)
        return Projection(self.mean, self.scale, *quantise(basis, BASIS_LEVELS))


def joined(layers: list[Tensor]) -> Tensor:
    """Projected layers side by side, still with unit mean square length."""
    return torch.cat(layers, 1).div_(len(layers) ** 0.5)


def _equal_lengths(rows: Tensor) -> Tensor:
    return torch.nn.functional.rms_norm(rows, rows.shape[1:], eps=1e-6)


def _leading_directions(images: Tensor, moves: Tensor, rng: np.random.Generator) -> Tensor:
    """(width, at most FIRST_WIDTH), orthonormal.

    The moves count too. Within the span of a few images alone, a move could be damped only by damping the images.
    """
    rows = torch.cat([images, moves])
    if rows.shape[1] <= FIRST_WIDTH:
        return torch.eye(rows.shape[1])
    if len(rows) <= FIRST_WIDTH:
        return torch.linalg.qr(rows.T).Q
    with torch.random.fork_rng([]):
        torch.manual_seed(rng.integers(2**31))
        return torch.svd_lowrank(rows, FIRST_WIDTH, niter=1)[2]
