"""The standard method's trained voters: a kernel probe on each layer, and some that span layers."""

from dataclasses import dataclass

import torch
from torch import Tensor

from sepl_core.method.common.stack import Stack
from sepl_core.method.standard.landmarks import Landmarks
from sepl_core.method.standard.projection import Projection, joined
from sepl_core.method.standard.ridge import rbf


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

    @property
    def voters(self) -> list[tuple[str, list[int]]]:
        return [(member.name, member.layers) for member in self.members]

    def predict(self, layers: list[Tensor]) -> tuple[Tensor, Tensor]:
        scores = self.scores(layers)
        return self.stack(scores).softmax(1), self.votes(scores)

    def scores(self, layers: list[Tensor]) -> Tensor:
        """(images, members, classes)"""
        points = [project(features) for project, features in zip(self.projections, layers, strict=True)]
        return torch.stack([self._score(member, [points[i] for i in member.layers]) for member in self.members], 1)

    def votes(self, scores: Tensor) -> Tensor:
        return torch.stack([member.own_stack(scores[:, [i]]) for i, member in enumerate(self.members)], 1).softmax(2)

    def layer_logits(self, member: int, features: Tensor) -> Tensor:
        probe = self.members[member]
        return probe.own_stack(self._score(probe, [self.projections[probe.layers[0]](features)])[:, None])

    def _score(self, member: Member, points: list[Tensor]) -> Tensor:
        return (
            rbf(joined(points), self.landmarks.take(member.layers, len(member.weights))) @ member.weights + member.bias
        )
