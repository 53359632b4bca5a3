"""Whether an image is like the training images: Mahalanobis distance, averaged over the layers.

The last layer alone knows what an image shows, not how it was taken, and lets phone photos pass for dermoscopy.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sepl_core.features.pooling import Layer
from sepl_core.method.common.sample import Sample, folds_by_group, span
from sepl_core.method.standard.projection import quantise

WIDTH = 768
FIT_ROWS = 6000
FALSE_ALARMS = 0.017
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
    aside = folds_by_group(sample.groups, 3, rng)[order] == 0
    domains = sample.domains[order]
    if not 2 <= aside.sum() <= len(aside) - 2:
        aside = np.arange(len(order)) % 3 == 0

    def fit(fitted: np.ndarray, judged: np.ndarray) -> Familiarity:
        gaussians = [
            _gaussian(i, layers[i][fitted], sample.drift[:, span(sample.layers, i)])
            for i, layer in enumerate(sample.layers)
            if not layer.is_head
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
    for domain in names[np.argsort(-sizes)][:MOST_DOMAINS] if len(names) > 2 else ():
        away = domains == domain
        fitted, judged, new = (
            _first(rows, most) for rows, most in ((~away & ~aside, 1500), (~away & aside, 300), (away, 300))
        )
        if min(fitted.sum(), judged.sum(), new.sum()) >= 10:
            others.append(fit(fitted, judged).strangeness([layer[new] for layer in layers]).quantile(0.9))
    whole.limit = max(limits + ([float(torch.stack(others).median())] if len(others) > 2 else []))
    return whole


def outlier_scores(
    features: np.ndarray, layers: list[Layer], groups: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """How far each image lies from the other half of its own study, in robust standard deviations."""
    half = folds_by_group(groups, 2, rng) == 0
    distance = np.zeros(len(groups))
    for index in [index for index, layer in enumerate(layers) if 0.5 < layer.depth < 1][:2]:
        values = torch.from_numpy(features[:, span(layers, index)][:, : min(WIDTH, layers[index].plain)])
        for fitted in (half, ~half):
            gaussian = _gaussian(index, values[_first(fitted, 3000)].float(), features[:0])
            distance[~fitted] += gaussian.log_distance(values[~fitted].float()).numpy()
    offset = distance - np.where(half, np.median(distance[half]), np.median(distance[~half]))
    return offset / (1.48 * np.median(np.abs(offset)) + 1e-3)


def _first(mask: np.ndarray, count: int) -> np.ndarray:
    return mask & (mask.cumsum() <= count)


def _gaussian(index: int, features: Tensor, moves: np.ndarray) -> Gaussian:
    count, width = features.shape
    mean = features.mean(0)
    deviation = features.std(0)
    scale = deviation + 0.05 * deviation.mean() + 1e-6
    standard = (features - mean) / scale
    drift = torch.from_numpy(moves[:, :width]).float() / scale
    covariance = standard.T @ standard / count + 0.5 * drift.T @ drift / max(len(drift), 1)
    factor = torch.linalg.cholesky(covariance + (0.03 + 10 / count) * torch.eye(width))
    return Gaussian(
        index, mean, scale, *quantise(torch.linalg.solve_triangular(factor.T, torch.eye(width), upper=True), 127)
    )
