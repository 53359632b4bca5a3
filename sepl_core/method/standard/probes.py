"""The members while they are trained: one factorised ridge each, which any labels can be put through."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sepl_core.features.pooling import Layer
from sepl_core.method.common.sample import Sample, chunks
from sepl_core.method.standard.landmarks import MOST, draw_landmarks, landmark_count
from sepl_core.method.standard.projection import Projection, joined
from sepl_core.method.standard.ridge import Ridge, choose_penalty

PENALTY_ROWS = 1200
CLEANED = 0.4
"""Cleaned labels want this much of the penalty that suits the given ones."""
RARITY_POWER = 0.5
"""An image's error counts as its class's share to minus this power, so that rare classes are learnt at all."""
LARGE_STUDY = 10_000
"""Beyond this many images the lesser members get fewer landmarks, so that their cost grows only linearly."""


class MemberPlan(NamedTuple):
    name: str
    layers: list[int]
    landmarks: int
    expected: float
    """Its prior share of the answer, in images' worth."""


def single_layers(layers: list[Layer]) -> list[MemberPlan]:
    """Here and below, the members that usually carry the answer get more landmarks."""
    return [MemberPlan(layer.name, [i], 1536 if layer.depth > 0.9 else 768, 0.5) for i, layer in enumerate(layers)]


def spanning(layers: list[Layer]) -> list[MemberPlan]:
    body = [i for i, layer in enumerate(layers) if not layer.is_head]
    deep = [i for i, layer in enumerate(layers) if layer.is_deep]
    return [MemberPlan("Deep layers", deep, 2048, 1.5), MemberPlan("All layers", body, MOST, 3.0)]


class Probes:
    def __init__(
        self, sample: Sample, projections: list[Projection], plans: list[MemberPlan], rng: np.random.Generator
    ) -> None:
        count = len(sample.rows)
        points = [_projected(sample, index, projection) for index, projection in enumerate(projections)]
        self.projections = projections
        self.plans = plans
        self.expected = torch.tensor([plan.expected for plan in plans])
        self.given = torch.eye(sample.classes)[sample.best_labels]
        self.landmarks = draw_landmarks(points, landmark_count(count), rng)

        one_a_group = rng.permutation(np.unique(sample.groups, return_index=True)[1])[:PENALTY_ROWS]
        penalty = CLEANED * choose_penalty(joined([layer[one_a_group] for layer in points]), self.given[one_a_group])
        rarity = self.given.sum(0)[sample.best_labels] ** -RARITY_POWER
        thinning = min(1, (LARGE_STUDY / count) ** 0.5)
        self.ridges = []
        for plan in plans:
            most = plan.landmarks if plan.landmarks == MOST else round(plan.landmarks * thinning)
            inputs = joined([points[i] for i in plan.layers])
            landmarks = self.landmarks.take(plan.layers, most)
            self.ridges.append(Ridge(inputs, landmarks, penalty, rarity / rarity.mean(), sample.device))
        self._without_group = [ridge.leave_out(sample.groups) for ridge in self.ridges]

    def out_of_fold(self, targets: Tensor) -> Tensor:
        """(images, members, targets), each from a fit without the image's group."""
        return torch.stack([scores(targets) for scores in self._without_group], 1)

    def out_of_domain(self, targets: Tensor, folds: np.ndarray) -> Tensor:
        return torch.stack([ridge.leave_out(folds)(targets) for ridge in self.ridges], 1)


def _projected(sample: Sample, index: int, projection: Projection) -> Tensor:
    return torch.cat([projection(sample.layer(index, some)) for some in chunks(len(sample.rows))])
