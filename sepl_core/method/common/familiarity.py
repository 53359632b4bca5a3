"""Whether an image is like the training images: Mahalanobis distance, averaged over the layers.

The last layer alone knows what an image shows, not how it was taken, and lets phone photos pass for dermoscopy.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sepl_core.method.common.gaussian import Gaussian, fit_gaussian, width_of
from sepl_core.method.common.sample import Sample, chunks, folds_by_group, span

FOLDS = 3
FIT_ROWS = 6000
FALSE_ALARMS = 0.017
"""The share of unseen images from the study itself that may be called unfamiliar."""
MARGIN = 2.2
SMALL_STUDY_MARGIN = 30
"""The limit is at least (MARGIN + this / images judged) deviations, since a quantile of a few images is too low."""
DOMAIN_FIT_ROWS = 1500
DOMAIN_JUDGED_ROWS = 300
FEWEST_ROWS = 10
DOMAIN_QUANTILE = 0.9
FEWEST_DOMAINS = 3
"""The median of fewer is not typical of anything."""


@dataclass
class Familiarity:
    gaussians: list[Gaussian]
    centre: Tensor
    spread: Tensor
    """The mean and deviation of each layer's log distance, on images that it was not fitted to."""
    limit: float

    def strangeness(self, layers: list[Tensor]) -> Tensor:
        return self.standardised(torch.stack([one.log_distance(layers[one.layer]) for one in self.gaussians], 1))

    def standardised(self, log_distances: Tensor) -> Tensor:
        return ((log_distances - self.centre) / self.spread).mean(1)


def fit_familiarity(sample: Sample, rng: np.random.Generator) -> tuple[Familiarity, np.ndarray]:
    """Also which training images pass, each under a distance and a limit that were set without its group."""
    order = rng.permutation(len(sample.rows))
    folds = folds_by_group(sample.groups, FOLDS, rng)
    strangeness = np.empty(len(order))
    for fold in range(FOLDS):
        judged = np.flatnonzero(folds == fold)
        familiarity, strangeness[judged] = _fit(sample, order[folds[order] != fold][:FIT_ROWS], judged)
    between_domains = _limit_between_domains(sample, order, folds)
    limits = np.array([max(_limit(strangeness[folds != fold]), between_domains) for fold in range(FOLDS)])
    familiarity.limit = max(_limit(strangeness), between_domains)
    return familiarity, strangeness <= limits[folds]


def _fit(sample: Sample, fitted: np.ndarray, judged: np.ndarray) -> tuple[Familiarity, np.ndarray]:
    """A distance with no limit yet, and the strangeness of the rows that set its scale."""
    gaussians = [
        fit_gaussian(
            index, sample.layer(index, fitted, width_of(layer)), sample.resaving_moves[:, span(sample.layers, index)]
        )
        for index, layer in enumerate(sample.layers)
        if not layer.is_head
    ]
    distances = _log_distances(sample, gaussians, judged)
    familiarity = Familiarity(gaussians, distances.mean(0), distances.std(0, correction=0) + 0.01, limit=0.0)
    return familiarity, familiarity.standardised(distances).numpy()


def _log_distances(sample: Sample, gaussians: list[Gaussian], rows: np.ndarray) -> Tensor:
    def in_layer(gaussian: Gaussian) -> Tensor:
        parts = (sample.layer(gaussian.layer, rows[some], len(gaussian.mean)) for some in chunks(len(rows)))
        return torch.cat([gaussian.log_distance(part) for part in parts])

    return torch.stack([in_layer(gaussian) for gaussian in gaussians], 1)


def _limit(usual: np.ndarray) -> float:
    deviations = MARGIN + SMALL_STUDY_MARGIN * FOLDS / len(usual)
    return float(max(np.quantile(usual, 1 - FALSE_ALARMS), deviations * usual.std()))


def _limit_between_domains(sample: Sample, order: np.ndarray, folds: np.ndarray) -> float:
    """A new clinic may differ from the study as much as its clinics typically differ from each other."""
    if sample.domain_folds is None:
        return 0.0
    domains = sample.domain_folds[order]
    aside = folds[order] == 0
    reached = []
    for domain in range(domains.max() + 1):
        fitted = order[(domains != domain) & ~aside][:DOMAIN_FIT_ROWS]
        judged = order[(domains != domain) & aside][:DOMAIN_JUDGED_ROWS]
        new = order[domains == domain][:DOMAIN_JUDGED_ROWS]
        if min(len(fitted), len(judged), len(new)) >= FEWEST_ROWS:
            others = _fit(sample, fitted, judged)[0]
            strangeness = others.standardised(_log_distances(sample, others.gaussians, new))
            reached.append(float(strangeness.quantile(DOMAIN_QUANTILE)))
    return float(np.median(reached)) if len(reached) >= FEWEST_DOMAINS else 0.0
