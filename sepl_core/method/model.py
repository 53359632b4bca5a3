"""A trained model: all that is needed to answer for a new image, and nothing about any patient."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sepl_core.features.pooling import Layer
from sepl_core.method.common.familiarity import Familiarity
from sepl_core.method.common.outcome import Panel
from sepl_core.method.common.rule import Rule
from sepl_core.method.common.sample import chunks


@dataclass
class Backbone:
    name: str
    hub_digest: str
    """Of the hub weights that it was trained with. Empty for a user's own checkpoint."""
    classes: int = 0
    state: dict[str, Tensor] = field(default_factory=dict)


class Output(NamedTuple):
    probabilities: np.ndarray
    votes: np.ndarray
    familiar: np.ndarray


@dataclass
class Model:
    backbones: list[Backbone]
    layers: list[Layer]
    classes: list[str]
    panel: Panel
    rule: Rule
    familiarity: Familiarity
    card: dict[str, Any] = field(default_factory=dict)
    """The record of the run that made it, as JSON."""

    @torch.no_grad()
    def __call__(self, features: np.ndarray, rows: np.ndarray | None = None) -> Output:
        rows = np.arange(len(features)) if rows is None else rows
        parts = []
        for some in chunks(len(rows)):
            layers = split(features[rows[some]], self.layers)
            parts.append((*self.panel.predict(layers), self.familiarity.strangeness(layers) <= self.familiarity.limit))
        return Output(*(torch.cat(part).numpy() for part in zip(*parts, strict=True)))


def split(features: np.ndarray, layers: list[Layer]) -> list[Tensor]:
    return list(torch.from_numpy(features).float().split([layer.width for layer in layers], 1))
