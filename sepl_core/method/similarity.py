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
from sepl_core.method.standard.projection import Projection, fit_projection, joined

WIDTH = 320


@dataclass
class Embedder:
    layers: list[Layer]
    projections: list[Projection]
    basis: Tensor

    def __call__(self, features: np.ndarray) -> np.ndarray:
        points = torch.cat([self.points(features[some]) @ self.basis for some in chunks(len(features))])
        return torch.nn.functional.normalize(points, dim=1).numpy()

    def points(self, features: np.ndarray) -> Tensor:
        return joined(
            [project(layer) for project, layer in zip(self.projections, split(features, self.layers), strict=True)]
        )


def fit_embedder(sample: Sample, panel: Panel, rng: np.random.Generator) -> Embedder:
    if isinstance(panel, KernelPanel):
        projections = panel.projections
    else:
        projections = [fit_projection(sample, index, rng) for index in range(len(sample.layers))]
    embedder = Embedder(sample.layers, projections, torch.empty(0))
    points = embedder.points(sample.features[np.sort(rng.permutation(sample.rows)[:3000])])
    variance, axes = torch.linalg.eigh(points.T @ points)
    embedder.basis = (axes * (variance.clamp_min(0) + variance.mean() + 1e-9) ** -0.25)[:, -WIDTH:].contiguous()
    return embedder
