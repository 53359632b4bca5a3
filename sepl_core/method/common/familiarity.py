"""How like the training images an image is: like them, the same kind from another camera, or another kind.

The measure is each layer's Mahalanobis distance. Early layers notice a camera, and deep ones what the image shows.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sepl_core.method.common.gaussian import Gaussian, fit_gaussian, width_of
from sepl_core.method.common.sample import Sample, chunks, folds_by_group, span
from sepl_core.method.common.skin import Gate, SkinProbe

FOLDS = 3
FIT_ROWS = 6000
"""Images that a covariance is estimated from: several for each of its dimensions."""
KIND_ROWS = 1000
"""Enough to say what kind of image a study holds."""
FALSE_ALARMS = 0.017
"""The share of unseen images from the study itself that may be called unusual."""
MARGIN = 2.2
SMALL_STUDY_MARGIN = 30
"""The limit is at least (MARGIN + this / images judged) deviations, since a quantile of a few images is too low."""
REACH = math.log(3)
"""In the deep layers, another kind of image has at least three times the usual squared distance..."""
SKIN_REACH = math.log(8)
"""...but skin is so unlike all else that dermatoscopes can be given more room."""
SPREAD_FLOOR = 0.01
"""Keeps the strangeness finite in a layer where all images are equally far."""


class Likeness(NamedTuple):
    same_kind: Tensor
    """Only these images get an answer."""
    usual: Tensor
    """Of the same kind, and with the look of the training images too."""


@dataclass
class Familiarity:
    gaussians: list[Gaussian]
    centre: Tensor
    spread: Tensor
    """The mean and deviation of each layer's log distance, on images that it was not fitted to."""
    limit: float
    """The strangeness beyond which an image is unusual."""
    deep: list[int] = field(default_factory=list)
    """Which of the Gaussians say whether an unusual image is of another kind. With none, it always is."""
    reach: float = REACH
    gate: Gate | None = None

    def __call__(self, layers: list[Tensor]) -> Likeness:
        distances = torch.stack([one.log_distance(layers[one.layer]) for one in self.gaussians], 1)
        usual = self.strangeness(distances) <= self.limit
        same_kind = usual | self.within_reach(distances)
        if self.gate:
            same_kind &= ~self.gate.shuts_out(layers)
        return Likeness(same_kind, usual & same_kind)

    def strangeness(self, log_distances: Tensor) -> Tensor:
        """The mean over the layers of (log distance - centre) / spread."""
        return ((log_distances - self.centre) / self.spread).mean(1)

    def within_reach(self, log_distances: Tensor) -> Tensor:
        """Whether the mean over the deep layers of (log distance - centre) is below `reach`."""
        return (log_distances - self.centre)[:, self.deep].sum(1) < self.reach * len(self.deep)


def fit_familiarity(sample: Sample, skin: SkinProbe | None, rng: np.random.Generator) -> tuple[Familiarity, np.ndarray]:
    """Also which training images get an answer, each under a distance and a limit that were set without its group."""
    order = rng.permutation(len(sample.rows))
    folds = folds_by_group(sample.groups, FOLDS, rng)
    reach, gate = _by_kind(_layers(sample, order[:KIND_ROWS]), skin)
    strangeness = np.empty(len(order))
    within_reach = np.empty(len(order), bool)
    for fold in range(FOLDS):
        judged = np.flatnonzero(folds == fold)
        fitted = order[folds[order] != fold][:FIT_ROWS]
        familiarity, distances = _fit(sample, fitted, judged, reach)
        strangeness[judged] = familiarity.strangeness(distances).numpy()
        within_reach[judged] = familiarity.within_reach(distances).numpy()
    limits = np.array([_limit(strangeness[folds != fold]) for fold in range(FOLDS)])
    answered = (strangeness <= limits[folds]) | within_reach
    if gate:
        answered &= ~torch.cat([gate.shuts_out(_layers(sample, some)) for some in chunks(len(order))]).numpy()
    familiarity.limit = _limit(strangeness)  # the last fold's Gaussians are kept
    familiarity.gate = gate
    return familiarity, answered


def _by_kind(study: list[Tensor], skin: SkinProbe | None) -> tuple[float, Gate | None]:
    return (SKIN_REACH, skin.gate_for(study)) if skin and skin.is_skin(study) else (REACH, None)


def _layers(sample: Sample, rows: np.ndarray | slice) -> list[Tensor]:
    return [sample.layer(index, rows, width_of(layer)) for index, layer in enumerate(sample.layers)]


def _fit(sample: Sample, fitted: np.ndarray, judged: np.ndarray, reach: float) -> tuple[Familiarity, Tensor]:
    """A distance with no limit yet, and the log distances of the rows that set its scale."""
    gaussians = []
    for index, layer in enumerate(sample.layers):
        if not layer.is_head:
            features = sample.layer(index, fitted, width_of(layer))
            moves = sample.resaving_moves[:, span(sample.layers, index)]
            gaussians.append(fit_gaussian(index, features, moves))
    deep = [place for place, one in enumerate(gaussians) if sample.layers[one.layer].is_deep]
    distances = _log_distances(sample, gaussians, judged)
    spread = distances.std(0, correction=0) + SPREAD_FLOOR
    return Familiarity(gaussians, distances.mean(0), spread, limit=0.0, deep=deep, reach=reach), distances


def _log_distances(sample: Sample, gaussians: list[Gaussian], rows: np.ndarray) -> Tensor:
    def in_layer(gaussian: Gaussian) -> Tensor:
        parts = (sample.layer(gaussian.layer, rows[some], len(gaussian.mean)) for some in chunks(len(rows)))
        return torch.cat([gaussian.log_distance(part) for part in parts])

    return torch.stack([in_layer(gaussian) for gaussian in gaussians], 1)


def _limit(usual: np.ndarray) -> float:
    deviations = MARGIN + SMALL_STUDY_MARGIN * FOLDS / len(usual)
    return float(max(np.quantile(usual, 1 - FALSE_ALARMS), deviations * usual.std()))
