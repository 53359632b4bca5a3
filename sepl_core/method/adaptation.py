"""Adapt a finished model to a new clinic from a few labels, with its own answer as the prior.

    logits = sharpness · log p + offsets + x W

Here p is the model's answer and x its features. The normal prior on W makes the last term a Gaussian process.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from sepl_core.method.common.arrays import second_moment, standardiser
from sepl_core.method.common.evidence import Evidence, FlipPattern
from sepl_core.method.common.gaussian import SCALE_FLOOR, width_of
from sepl_core.method.common.optimise import minimise
from sepl_core.method.common.outcome import Panel
from sepl_core.method.common.sample import chunks
from sepl_core.method.model import Model, split
from sepl_core.method.reordering import ReorderedPanel
from sepl_core.method.standard.kernel_panel import KernelPanel
from sepl_core.method.standard.paired import PairedPanel
from sepl_core.method.standard.projection import Projection

AMPLITUDE = 2.5
"""The prior deviation of x W, in logits."""
OFFSET_DEVIATION = 1.5
USUAL_LOG_SHARPNESS = -0.15
"""A model is usually too sure where it is new."""
SHARPNESS_DEVIATION = 0.15
WHITENING = 0.2
"""Directions are weighted by their variance to minus this power."""
TUNED_WEIGHT = 3.0
"""A tuned network's layer counts as this many frozen ones."""
ERROR_RATE = 0.08
"""Of the new labels. Too few to measure it, and the fit hardly depends on it, so long as it is not zero."""
NEW_CLASS_CHANCE = 0.05
ANSWER_WEIGHT = 3.0
"""A new class may be some old ones together, as "malignant" is. So where there is one, p joins x."""
LEAST_CHANCE = 1e-6
FIT_ROWS = 4000


@dataclass
class AdaptedPanel:
    base: Panel
    widths: list[int]
    """How much is read of each layer that the base has no projection for. Those layers come last."""
    sharpness: float
    weights: Tensor
    """(what is read + the base's classes, classes)"""
    offsets: Tensor

    @property
    def voters(self) -> list[tuple[str, list[int]]]:
        return self.base.voters

    def predict(self, layers: list[Tensor]) -> tuple[Tensor, Tensor]:
        probabilities, votes = self.base.predict(layers)
        return self._adapted(probabilities, layers).softmax(1), self._widened(votes)

    def logits(self, layers: list[Tensor]) -> Tensor:
        return self._adapted(self.base.logits(layers).softmax(1), layers)

    def layer_logits(self, member: int, features: Tensor) -> Tensor:
        return self._widened(self.base.layer_logits(member, features))

    def _adapted(self, probabilities: Tensor, layers: list[Tensor]) -> Tensor:
        read = torch.cat([*_blocks(self.base, self.widths, layers), probabilities], 1)
        return self.sharpness * _log_chances(probabilities, len(self.offsets)) + self.offsets + read @ self.weights

    def _widened(self, values: Tensor) -> Tensor:
        return pad(values, (0, len(self.offsets) - values.shape[-1]))


class Fit(NamedTuple):
    sharpness: Tensor
    offsets: Tensor
    weights: Tensor


class Clinic:
    """All of a clinic's images, labelled or not, as the adaptation sees them."""

    def __init__(self, model: Model, vectors: np.ndarray, classes: int) -> None:
        self.base = model.panel
        projected = len(_projections(self.base))
        self.widths = [width_of(layer) for layer in model.layers[projected:]]
        in_chunks = (split(vectors[some], model.layers) for some in chunks(len(vectors)))
        parts = [[*_blocks(self.base, self.widths, layers), self.base.predict(layers)[0]] for layers in in_chunks]
        *blocks, self.chances = (torch.cat(block) for block in zip(*parts, strict=True))
        weights = [1.0] * len(model.frozen_layers) + [TUNED_WEIGHT] * (len(model.layers) - len(model.frozen_layers))
        units = [
            _unit(block, is_raw=index >= projected) * weight**0.5
            for index, (block, weight) in enumerate(zip(blocks, weights, strict=True))
        ]
        read = torch.cat([*blocks, self.chances], 1)
        self.mean = read.mean(0)
        features = (read - self.mean)[:, : -self.chances.shape[1]]
        of_features = _whitener(features[:: 1 + len(read) // FIT_ROWS], torch.cat(units))
        has_new_class = classes > self.chances.shape[1]
        self.basis = torch.block_diag(of_features, ANSWER_WEIGHT * has_new_class * torch.eye(self.chances.shape[1]))
        self.points = (read - self.mean) @ self.basis
        """x, scaled so that W has a standard normal prior."""
        log_chances = _log_chances(self.chances, classes)
        self.usual = log_chances.mean(0)
        self.departures = log_chances - self.usual

    def logits(self, fit: Fit, rows: np.ndarray | slice = slice(None)) -> Tensor:
        return fit.sharpness * self.departures[rows] + self.usual + fit.offsets + self.points[rows] @ fit.weights

    def fit(self, rows: np.ndarray, evidence: Evidence) -> Fit:
        """The most probable adaptation. W lies in the span of the labelled images, so a few need only a few numbers."""
        classes = len(self.usual)
        points = self.points[rows]
        span = torch.linalg.qr(points.T).Q if len(rows) < points.shape[1] else torch.eye(points.shape[1])
        points = points @ span
        departures = self.departures[rows]
        targets = evidence.under(FlipPattern.uniform(classes).flips(ERROR_RATE))

        def loss(log_sharpness: Tensor, offsets: Tensor, weights: Tensor) -> Tensor:
            logits = log_sharpness.exp() * departures + self.usual + offsets + points @ weights
            prior = (
                ((log_sharpness - USUAL_LOG_SHARPNESS) / SHARPNESS_DEVIATION).square()
                + (offsets / OFFSET_DEVIATION).square().sum()
                + weights.square().sum()
            )
            return (targets.losses(logits).sum() + prior / 2) / len(rows)

        start = torch.tensor(USUAL_LOG_SHARPNESS), torch.zeros(classes), torch.zeros(span.shape[1], classes)
        log_sharpness, offsets, weights = minimise(loss, *start, tolerance=1e-6)
        return Fit(log_sharpness.exp(), offsets, span @ weights)

    def panel(self, fit: Fit) -> AdaptedPanel:
        weights = self.basis @ fit.weights
        offsets = fit.offsets + (1 - fit.sharpness) * self.usual - self.mean @ weights
        return AdaptedPanel(self.base, self.widths, float(fit.sharpness), weights, offsets)


def frozen_panel(panel: Panel) -> Panel:
    """The one on the frozen layers, beneath any tuning and adaptation."""
    if isinstance(panel, AdaptedPanel | ReorderedPanel):
        return frozen_panel(panel.base)
    return panel.frozen if isinstance(panel, PairedPanel) else panel


def _projections(panel: Panel) -> list[Projection]:
    frozen = frozen_panel(panel)
    return frozen.projections if isinstance(frozen, KernelPanel) else []


def _blocks(base: Panel, widths: list[int], layers: list[Tensor]) -> list[Tensor]:
    projections = _projections(base)
    projected = [project(layer) for project, layer in zip(projections, layers, strict=False)]
    return projected + [layer[:, :width] for layer, width in zip(layers[len(projections) :], widths, strict=True)]


def _unit(block: Tensor, is_raw: bool) -> Tensor:
    """The factor for each column that gives a layer a mean square length near 1, as a projected one has."""
    if not is_raw:
        return torch.ones(block.shape[1])
    return 1 / (standardiser(block, SCALE_FLOOR)[1] * block.shape[1] ** 0.5)


def _whitener(centred: Tensor, units: Tensor) -> Tensor:
    """B such that the rows of `centred` B have a root mean square length of AMPLITUDE."""
    variance, axes = torch.linalg.eigh(second_moment(centred * units))
    variance = variance.clamp_min(0)
    weights = (variance + variance.mean() + 1e-9) ** -WHITENING
    length = (variance * weights**2).sum().sqrt().clamp_min(1e-3)
    return units[:, None] * axes * weights * (AMPLITUDE / length)


def _log_chances(probabilities: Tensor, classes: int) -> Tensor:
    return (pad(probabilities, (0, classes - probabilities.shape[1]), value=NEW_CLASS_CHANCE) + LEAST_CHANCE).log()
