"""GroupDRO: a domain's weight grows exponentially with its loss."""

import torch
from torch import Tensor, nn

from sepl_core.finetune.learners.erm import Erm, risks

STEP = 0.01
"""η, in weight ∝ exp(η Σ losses so far). DomainBed's default."""


class GroupDro(Erm):
    def __init__(self, featurizer: nn.Module, head: nn.Linear, domains: int) -> None:
        super().__init__(featurizer, head, domains)
        self.log_weights: Tensor = nn.Buffer(torch.zeros(domains))

    def loss(self, inputs: Tensor, labels: Tensor, progress: float) -> Tensor:
        losses = risks(self.head(self.encode(inputs)), labels)
        self.log_weights += STEP * losses.detach()
        return (self.log_weights.softmax(0) * losses).sum()
