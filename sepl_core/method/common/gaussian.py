"""The Mahalanobis distance from one layer's features."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sepl_core.features.pooling import Layer
from sepl_core.method.common.arrays import quantise, second_moment, standardiser
from sepl_core.method.common.sample import folds_by_group, span

WIDTH = 768
"""Features used of each layer. The stored matrix grows with its square."""
SCALE_FLOOR = 0.05
"""Keeps a feature that hardly varies in training from making every new image strange."""
RESAVING_WEIGHT = 0.5
"""Widens the covariance along the moves of re-saved copies, so that a file's format does not make it strange."""
SHRINKAGE = 0.03
SMALL_STUDY_SHRINKAGE = 10
"""The covariance's diagonal gains SHRINKAGE + this / images."""
LEVELS = 127
"""All that int8 holds."""
OUTLIER_FIT_ROWS = 3000
"""About four for each feature, which is enough to rank by."""
MAD_TO_DEVIATION = 1.48
"""A normal distribution's standard deviation, in median absolute deviations."""


@dataclass
class Gaussian:
    layer: int
    mean: Tensor
    scale: Tensor
    whitener: Tensor
    """int8 in units of `step`: R⁻ᵀ, where the covariance is RRᵀ."""
    step: Tensor

    def log_distance(self, features: Tensor) -> Tensor:
        """log(zᵀ covariance⁻¹ z / width), for standardised features z."""
        standard = (features[:, : len(self.mean)] - self.mean) / self.scale
        whitened = standard @ self.whitener.float() * self.step
        return (whitened.square().mean(1) + 1e-9).log()


def width_of(layer: Layer) -> int:
    return min(WIDTH, layer.plain)


def fit_gaussian(index: int, features: Tensor, moves: np.ndarray) -> Gaussian:
    count, width = features.shape
    identity = torch.eye(width)
    mean, scale = standardiser(features, SCALE_FLOOR)
    covariance = second_moment((features - mean) / scale)
    covariance += RESAVING_WEIGHT * second_moment(torch.from_numpy(moves[:, :width]).float() / scale)
    covariance += (SHRINKAGE + SMALL_STUDY_SHRINKAGE / count) * identity
    whitener = torch.linalg.solve_triangular(torch.linalg.cholesky(covariance).T, identity, upper=True)
    return Gaussian(index, mean, scale, *quantise(whitener, LEVELS))


def outlier_scores(
    features: np.ndarray, layers: list[Layer], groups: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """How far each image lies from the other half of its own study, in robust standard deviations."""
    first_half = folds_by_group(groups, 2, rng) == 0
    middle_layers = [index for index, layer in enumerate(layers) if 0.5 < layer.depth < 1][:2]
    offsets = np.zeros(len(groups))
    for judged in (first_half, ~first_half):
        fitted = np.flatnonzero(~judged)[:OUTLIER_FIT_ROWS]
        for index in middle_layers:
            values = torch.from_numpy(features[:, span(layers, index)][:, : width_of(layers[index])])
            gaussian = fit_gaussian(index, values[fitted].float(), moves=features[:0])
            offsets[judged] += gaussian.log_distance(values[judged].float()).numpy()
        offsets[judged] -= np.median(offsets[judged])
    return offsets / (MAD_TO_DEVIATION * np.median(np.abs(offsets)) + 1e-3)
