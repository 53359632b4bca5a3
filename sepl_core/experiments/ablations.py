"""The standard method, each time without one of its parts."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from sepl_core.method.common.label_check import LabelChecker
from sepl_core.method.common.sample import Sample
from sepl_core.method.common.siblings import Groups
from sepl_core.method.standard.probes import MemberPlan, Probes, single_layers
from sepl_core.method.standard.steps import Standard


class WithoutDamping(Standard):
    def __init__(self, sample: Sample, seed: int) -> None:
        no_moves = sample.features[:0]
        super().__init__(replace(sample, resaving_moves=no_moves, camera_moves=no_moves), seed)


class WithoutSpanning(Standard):
    def members(self) -> list[MemberPlan]:
        return single_layers(self.sample.layers)


class WithoutSiblings(Standard):
    def siblings(self) -> Groups:
        return Groups(np.arange(len(self.sample.rows)))


class WithoutRefit(Standard):
    def refit(self, probes: Probes, checker: LabelChecker, first_scores: Tensor) -> tuple[Tensor, Tensor]:
        return probes.given, first_scores


ABLATIONS: dict[str, type[Standard]] = {
    "damping": WithoutDamping,
    "spanning": WithoutSpanning,
    "siblings": WithoutSiblings,
    "refit": WithoutRefit,
}
