"""Whether an image is like the training images: Mahalanobis distance, averaged over the layers.

The last layer alone knows what an image shows, not how it was taken, and lets phone photos pass for dermoscopy.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sepl_core.method.projection import quantise
from sepl_core.method.sample import Sample, folds_by_group, span

WIDTH = 768
FIT_ROWS = 6000
FALSE_ALARMS = 0.012
MOST_DOMAINS = 6


@dataclass
class Gaussian:
    layer: int
    mean: Tensor
    scale: Tensor
    whitener: Tensor
    step: Tensor

    def log_distance(self, features: Tensor) -> Tensor:
        standard = (features[:, : len(self.mean)] - self.mean) / self.scale
        return ((standard @ self.whitener.float() * self.step).square().mean(1) + 1e-9).log()


@dataclass
class Familiarity:
    gaussians: list[Gaussian]
    centre: Tensor
    spread: Tensor
    limit: float

    def strangeness(self, layers: list[Tensor]) -> Tensor:
        distances = torch.stack([one.log_distance(layers[one.layer]) for one in self.gaussians], 1)
        return ((distances - self.centre) / self.spread).mean(1)


def fit_familiarity(sample: Sample, rng: np.random.Generator) -> Familiarity:
    """The limit is set on groups that the distance was not fitted to."""
    order = rng.permutation(len(sample.rows))[: FIT_ROWS * 3 // 2]
    layers = [sample.layer(i, order, min(WIDTH, layer.plain)) for i, layer in enumerate(sample.layers)]
    aside, domains = folds_by_group(sample.groups, 3, rng)[order] == 0, sample.domains[order]
    if not 2 <= aside.sum() <= len(aside) - 2:
        aside = np.arange(len(order)) % 3 == 0

    def fit(fitted: np.ndarray, judged: np.ndarray) -> Familiarity:
        gaussians = [
            _gaussian(sample, i, layers[i][fitted]) for i, layer in enumerate(sample.layers) if not layer.is_head
        ]
        distances = torch.stack([one.log_distance(layers[one.layer][judged]) for one in gaussians], 1)
        return Familiarity(gaussians, distances.mean(0), distances.std(0) + 1e-3, 0)

    whole = fit(~aside, aside)
    usual = whole.strangeness([layer[aside] for layer in layers])
    # A quantile of a few images is too low, so small studies get a wider margin.
    limits = [float(usual.quantile(1 - FALSE_ALARMS)), float(usual.std()) * (2.2 + 30 / len(usual))]
    # A new clinic may differ from the study as much as its clinics typically differ from each other.
    names, sizes = np.unique(domains, return_counts=True)
    others = []
    for domain in names[np.argsort(-sizes)][:MOST_DOMAINS]:
        away = domains == domain
        if min(away.sum(), (~away & aside).sum(), (~away & ~aside).sum()) >= 10:
            scores = fit(~away & ~aside, ~away & aside).strangeness([layer[away] for layer in layers])
            others.append(scores.quantile(0.9))
    whole.limit = max(limits + ([float(torch.stack(others).median())] if len(others) > 2 else []))
    return whole


def _gaussian(sample: Sample, index: int, features: Tensor) -> Gaussian:
    count, width = features.shape
    mean, deviation = features.mean(0), features.std(0)
    scale = deviation + 0.05 * deviation.mean() + 1e-6
    standard = (features - mean) / scale
    drift = torch.from_numpy(sample.drift[:, span(sample.layers, index)][:, :width]).float() / scale
    covariance = standard.T @ standard / count + 0.5 * drift.T @ drift / max(len(drift), 1)
    factor = torch.linalg.cholesky(covariance + (0.03 + 10 / count) * torch.eye(width))
    return Gaussian(
        index, mean, scale, *quantise(torch.linalg.solve_triangular(factor.T, torch.eye(width), upper=True), 127)
    )
