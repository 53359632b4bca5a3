"""Shrink one layer's features to the directions that matter."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sepl_core.method.common.sample import Sample, span

FIT_ROWS = 4096
FIRST_WIDTH = 512
WIDTH = 192
DRIFT_WEIGHT = 20.0
GROUP_WEIGHT = 0.8
WHITENING = 0.15


class Projection(NamedTuple):
    mean: Tensor
    scale: Tensor
    basis: Tensor
    """int8, with `step` giving each column's unit. Rounded before training, so the stored model is the trained one."""
    step: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        return ((features - self.mean) / self.scale) @ self.basis.float() * self.step


def joined(layers: list[Tensor]) -> Tensor:
    """Projected layers side by side, still with unit mean square."""
    return torch.cat(layers, 1).div_(len(layers) ** 0.5)


def quantise(values: Tensor, levels: int = 63) -> tuple[Tensor, Tensor]:
    step = values.abs().amax(0).clamp_min(1e-12) / levels
    return (values / step).round().to(torch.int8), step


def fit_projection(sample: Sample, index: int, rng: np.random.Generator, damp: bool = True) -> Projection:
    """Principal components, after damping whatever differs between two files or two photos of the same thing."""
    features = sample.layer(index, np.sort(rng.permutation(len(sample.rows))[:FIT_ROWS]))
    mean = features.mean(0)
    deviation = features.std(0)
    scale = deviation + 0.01 * deviation.mean() + 1e-6  # a nearly dead channel must not be blown up
    standard = (features - mean) / scale
    basis = _leading_directions(standard, min(FIRST_WIDTH, len(standard) - 1), rng)

    if damp:
        first, second = _same_case_pairs(sample, rng)
        drift = torch.from_numpy(sample.drift[:, span(sample.layers, index)]).float()
        retaken = sample.layer(index, first) - sample.layer(index, second)
        nuisance = DRIFT_WEIGHT * _second_moment(drift / scale @ basis) + GROUP_WEIGHT * _second_moment(
            retaken / scale @ basis
        )
        variance, axes = torch.linalg.eigh(nuisance)
        basis = basis @ (axes * (1 + variance.clamp_min(0)).rsqrt())

    variance, axes = torch.linalg.eigh(_second_moment(standard @ basis))
    width = max(2, min(WIDTH, len(standard) // 3))
    variance = variance[-width:].clamp_min(1e-8)
    axes = axes[:, -width:]
    weight = (variance + variance.mean()) ** -WHITENING
    return Projection(
        mean, scale, *quantise(basis @ axes * weight / (variance * weight**2).sum().sqrt().clamp_min(1e-3))
    )


def _leading_directions(rows: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    if rows.shape[1] <= count:
        return torch.eye(rows.shape[1])
    basis = rows.T @ torch.from_numpy(rng.standard_normal((len(rows), count), np.float32))
    return torch.linalg.qr(rows.T @ (rows @ torch.linalg.qr(basis).Q)).Q


def _second_moment(rows: Tensor) -> Tensor:
    return rows.T @ rows / max(len(rows), 1)


def _same_case_pairs(sample: Sample, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Images of one group with one label. A patient's lesions of different classes differ in ways that matter."""
    labels = sample.best_labels
    order = np.lexsort((labels, sample.groups))
    alike = np.flatnonzero((np.diff(sample.groups[order]) == 0) & (np.diff(labels[order]) == 0))
    alike = rng.permutation(alike)[: FIT_ROWS // 2]
    return order[alike], order[alike + 1]
