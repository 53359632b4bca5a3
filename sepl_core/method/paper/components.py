"""The coordinates that a probe is fitted in. The change is linear, so a probe stays a linear probe of its layer."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sepl_core.method.common.arrays import second_moment, standardiser

SCALE_FLOOR = 0.05
"""Of the mean deviation; see `standardiser`."""
POWER_STEPS = 2
"""Enough to find the leading directions as a group. Which of the last ones are kept hardly matters."""
CURVATURE = 1 / 8
"""About p(1 - p), the cross-entropy's second derivative in a logit."""


class Components(NamedTuple):
    mean: Tensor
    basis: Tensor
    """(width, count). Columns beyond the layer's width are zero."""
    decay: Tensor
    """(count,): the L2 penalty on the standardised features, as it falls on each coordinate."""

    def __call__(self, features: Tensor) -> Tensor:
        return (features - self.mean) @ self.basis


def leading_components(features: Tensor, count: int, decay: float, rng: np.random.Generator) -> Components:
    """Scaled so that the loss curves alike along each. Adam then converges in few steps on correlated channels.

    The leading eigenvectors of the covariance, by subspace iteration, each times (variance + decay / CURVATURE)^-½.
    """
    width = features.shape[1]
    mean, deviation = standardiser(features, SCALE_FLOOR)
    scale = deviation * width**0.5  # to unit length, so that one penalty suits wide and narrow layers
    points = (features - mean) / scale

    span = torch.as_tensor(rng.standard_normal((width, min(count, width)), np.float32))  # the same on every device
    for _ in range(POWER_STEPS):
        span = torch.linalg.qr(points.T @ (points @ span)).Q
    variance, rotation = torch.linalg.eigh(second_moment(points @ span))

    stretch = (variance.clamp_min(0) + decay / CURVATURE).rsqrt()
    basis = span @ rotation * stretch / scale[:, None]
    padding = (0, count - len(stretch))
    pad = torch.nn.functional.pad
    return Components(mean, pad(basis, padding), pad(decay * stretch.square(), padding))
