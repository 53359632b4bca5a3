"""A trained model: all that is needed to answer for a new image, and nothing about any patient."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sepl_core.features.pooling import SIDE, Cut, Layer
from sepl_core.method.common.familiarity import Familiarity
from sepl_core.method.common.outcome import Panel
from sepl_core.method.common.rule import Rule
from sepl_core.method.common.sample import chunks
from sepl_core.method.context import Effect


@dataclass
class Backbone:
    name: str
    hub_digest: str
    """Of the hub weights that it was trained with. Empty for a user's own checkpoint."""
    classes: int = 0
    state: dict[str, Tensor] = field(default_factory=dict)
    cut: Cut | None = None
    public: bool = False
    """Whether `state` ships with SEPL."""
    side: int = SIDE
    """The pixels a side that it sees."""


class Output(NamedTuple):
    probabilities: np.ndarray
    votes: np.ndarray
    familiar: np.ndarray
    """Whether the image is of the kind that the model learnt from."""
    usual: np.ndarray
    """Whether it has the look of those images too."""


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
    context: list[Effect] = field(default_factory=list)
    isic_numbers: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    """Only for the starter and models that come from it: the public images whose lesions it learnt from."""

    @property
    def frozen_layers(self) -> list[Layer]:
        """Without a tuned network's, which comes last."""
        return self.layers[:-1] if self.backbones[-1].cut else self.layers

    @property
    def reduced_side(self) -> int | None:
        return next((backbone.side for backbone in self.backbones if backbone.side != SIDE), None)

    @torch.no_grad()
    def __call__(self, features: np.ndarray) -> Output:
        parts = []
        for some in chunks(len(features)):
            layers = split(features[some], self.layers)
            parts.append((*self.panel.predict(layers), *self.familiarity(layers)))
        return Output(*(torch.cat(part).numpy() for part in zip(*parts, strict=True)))


def split(features: np.ndarray, layers: list[Layer]) -> list[Tensor]:
    return list(torch.from_numpy(features).float().split([layer.width for layer in layers], 1))
