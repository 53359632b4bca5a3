"""Dermoscopy or a plain close-up of skin? By distance alone, a phone photo is as near as another dermatoscope.

A probe that tells the two apart ships for each preset's network. A study of one kind gets it as a gate.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sepl_core.features.pooling import Layer
from sepl_core.method.common.arrays import standardiser
from sepl_core.method.common.gaussian import SCALE_FLOOR, width_of

PENALTY = 1000 / 3
"""Large, since the two kinds separate perfectly and a free fit would lean on a few features of one camera."""
TAIL = 0.01
"""The threshold lies halfway between the two kinds' tails, which leaves both the same room for new cameras."""
FARTHEST_SKIN = 1.2
"""The mean square of a study's standardised mean. Sets of skin images lie under 0.5, and other sets over 2."""
ONE_KIND = 0.9
"""A study with less than this share of one kind is a mix, and takes both."""


@dataclass
class Gate:
    """An image is of the other kind where x · weights + bias > 0, with x the start of each of `layers`."""

    layers: list[int]
    widths: list[int]
    weights: Tensor
    bias: float

    def shuts_out(self, layers: list[Tensor]) -> Tensor:
        return _joined(layers, self.layers, self.widths) @ self.weights + self.bias > 0


@dataclass
class SkinProbe:
    mean: Tensor
    scale: Tensor
    against_close_ups: Gate

    def at(self, first_layer: int) -> SkinProbe:
        """For a model in which this probe's network starts at `first_layer`."""
        gate = self.against_close_ups
        moved = Gate([first_layer + layer for layer in gate.layers], gate.widths, gate.weights, gate.bias)
        return SkinProbe(self.mean, self.scale, moved)

    def is_skin(self, study: list[Tensor]) -> bool:
        gate = self.against_close_ups
        centre = _joined(study, gate.layers, gate.widths).mean(0)
        return float(((centre - self.mean) / self.scale).square().mean()) < FARTHEST_SKIN

    def gate_for(self, study: list[Tensor]) -> Gate | None:
        """For a study of skin."""
        gate = self.against_close_ups
        close_ups = float(gate.shuts_out(study).float().mean())
        if close_ups >= ONE_KIND:
            return Gate(gate.layers, gate.widths, -gate.weights, -gate.bias)
        return gate if 1 - close_ups >= ONE_KIND else None


def fit_skin_probe(
    features: list[Tensor], layers: list[Layer], is_close_up: np.ndarray, is_test: np.ndarray
) -> SkinProbe:
    """Logistic regression on the deep layers. The rows `is_test` set its threshold."""
    from sklearn.linear_model import LogisticRegression  # slow to import

    deep = [index for index, layer in enumerate(layers) if layer.is_deep]
    widths = [width_of(layers[index]) for index in deep]
    inputs = _joined(features, deep, widths)
    mean, scale = standardiser(inputs, SCALE_FLOOR)
    standard = ((inputs - mean) / scale).numpy()
    fitted = LogisticRegression(alpha=PENALTY).fit(standard[~is_test], is_close_up[~is_test])
    weights = torch.from_numpy(fitted.coef_[0]).float() / scale
    dermoscopy, close_ups = (inputs[is_test & kind] @ weights for kind in (~is_close_up, is_close_up))
    threshold = (dermoscopy.quantile(1 - TAIL) + close_ups.quantile(TAIL)) / 2
    return SkinProbe(mean, scale, Gate(deep, widths, weights, -float(threshold)))


def _joined(layers: list[Tensor], chosen: list[int], widths: list[int]) -> Tensor:
    return torch.cat([layers[index][:, :width] for index, width in zip(chosen, widths, strict=True)], 1)
