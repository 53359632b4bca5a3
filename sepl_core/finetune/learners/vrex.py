"""VREx: the domains' losses should be equal."""

from torch import Tensor

from sepl_core.finetune.learners.erm import Erm, risks

WEIGHT = 10.0
"""Of the variance, once the warm-up is over. DomainBed's default."""


class Vrex(Erm):
    restart_at = 0.1

    def loss(self, inputs: Tensor, labels: Tensor, progress: float) -> Tensor:
        losses = risks(self.head(self.encode(inputs)), labels)
        weight = WEIGHT if progress >= self.restart_at else 1
        return losses.mean() + weight * losses.var(correction=0)
