"""The standard method's trained voters: a kernel probe on each layer, and some that span layers."""

from dataclasses import dataclass

import torch
from torch import Tensor

from sepl_core.method.common.stack import Stack
from sepl_core.method.standard.landmarks import Landmarks
from sepl_core.method.standard.projection import Projection, joined
from sepl_core.method.standard.ridge import kernel


@dataclass
class Member:
    name: str
    layers: list[int]
    weights: Tensor
    """(landmarks, classes). A member uses the first so many of the panel's landmarks."""
    bias: Tensor
    own_stack: Stack
    """Turns this member's scores, taken alone, into logits."""


@dataclass
class KernelPanel:
    projections: list[Projection]
    landmarks: Landmarks
    members: list[Member]
    stack: Stack
    falloff: float = 0.0
    """Scores fade by exp(-falloff |x|²). Only models of format 1 were trained with any."""
    holds_images: bool = False
    """Whether the landmarks are training images, as they are in models of format 1."""

    @property
    def voters(self) -> list[tuple[str, list[int]]]:
        return [(member.name, member.layers) for member in self.members]

    def predict(self, layers: list[Tensor]) -> tuple[Tensor, Tensor]:
        scores = self.scores(layers)
        return self.stack(scores).softmax(1), self.votes(scores)

    def logits(self, layers: list[Tensor]) -> Tensor:
        return self.stack(self.scores(layers))

    def layer_logits(self, member: int, features: Tensor) -> Tensor:
        probe = self.members[member]
        points = self.projections[probe.layers[0]](features)
        return probe.own_stack(self._score(probe, [points])[:, None])

    def scores(self, layers: list[Tensor]) -> Tensor:
        """(images, members, classes)"""
        points = [project(features) for project, features in zip(self.projections, layers, strict=True)]
        return torch.stack([self._score(member, [points[i] for i in member.layers]) for member in self.members], 1)

    def votes(self, scores: Tensor) -> Tensor:
        return torch.stack([member.own_stack(scores[:, [i]]) for i, member in enumerate(self.members)], 1).softmax(2)

    def _score(self, member: Member, layers: list[Tensor]) -> Tensor:
        points = joined(layers)
        likeness = kernel(points, self.landmarks.take(member.layers, len(member.weights)))
        fading = (-self.falloff * points.square().sum(1, keepdim=True)).exp()
        return fading * (likeness @ member.weights) + member.bias
