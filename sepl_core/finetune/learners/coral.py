"""CORAL: the domains' features should have the same mean and covariance."""

import itertools

import torch
from torch import Tensor

from sepl_core.finetune.learners.erm import Erm, risks

WEIGHT = 1.0
"""Of the gap. DomainBed's default."""


class Coral(Erm):
    def loss(self, inputs: Tensor, labels: Tensor, progress: float) -> Tensor:
        features = self.encode(inputs)
        with torch.autocast(features.device.type, enabled=False):
            apart = gap(features)
        return risks(self.head(features), labels).mean() + WEIGHT * apart


def gap(features: Tensor) -> Tensor:
    """|μ_a - μ_b|² / width + |C_a - C_b|² / width², as a mean over the pairs of domains.

    With C = XᵀX, |C_a - C_b|² = |X_a X_aᵀ|² + |X_b X_bᵀ|² - 2 |X_a X_bᵀ|². Those products are far smaller than C.
    """
    domains, images, width = features.shape
    means = features.mean(1)
    centred = (features - means[:, None]) / ((images - 1) * width) ** 0.5

    def overlap(a: int, b: int) -> Tensor:
        return (centred[a] @ centred[b].T).square().sum()

    gaps = [
        (means[a] - means[b]).square().mean() + overlap(a, a) + overlap(b, b) - 2 * overlap(a, b)
        for a, b in itertools.combinations(range(domains), 2)
    ]
    return torch.stack(gaps).mean() if gaps else features.new_zeros(())
