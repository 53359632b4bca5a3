"""A short unit vector for each image, such that alike images have a high dot product."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sepl_core.features.pooling import Layer
from sepl_core.method.common.outcome import Panel
from sepl_core.method.common.sample import Sample, chunks
from sepl_core.method.model import split
from sepl_core.method.standard.kernel_panel import KernelPanel
from sepl_core.method.standard.projection import Projection, Subspace, joined

WIDTH = 320
FIT_ROWS = 3000
WHITENING = 0.25
"""Directions are weighted by their variance to minus this power. Fine detail is what marks two photos of one case."""


@dataclass
class Embedder:
    layers: list[Layer]
    projections: list[Projection]
    basis: Tensor

    def __call__(self, features: np.ndarray) -> np.ndarray:
        points = torch.cat([self.points(features[some]) @ self.basis for some in chunks(len(features))])
        return torch.nn.functional.normalize(points, dim=1).numpy()

    def points(self, features: np.ndarray) -> Tensor:
        """A tuned network's features come after those of `layers`, and are not read."""
        layers = split(features[:, : sum(layer.width for layer in self.layers)], self.layers)
        return joined([project(layer) for project, layer in zip(self.projections, layers, strict=True)])


def projections_of(sample: Sample, panel: Panel, rng: np.random.Generator) -> list[Projection]:
    """The panel's own, if it has any."""
    if isinstance(panel, KernelPanel):
        return panel.projections
    return [Subspace(sample, index, rng).projection(camera_weight=0) for index in range(len(sample.layers))]


def fit_embedder(sample: Sample, panel: Panel, rng: np.random.Generator) -> Embedder:
    embedder = Embedder(sample.layers, projections_of(sample, panel, rng), torch.empty(0))
    points = embedder.points(sample.features[np.sort(rng.permutation(sample.rows)[:FIT_ROWS])])
    variance, axes = torch.linalg.eigh(points.T @ points)
    weights = (variance.clamp_min(0) + variance.mean() + 1e-9) ** -WHITENING
    embedder.basis = (axes * weights)[:, -WIDTH:].contiguous()
    return embedder
