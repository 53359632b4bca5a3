"""Mixup: blend images and labels between pairs of domains."""

import torch
from torch import Tensor

from sepl_core.finetune.learners.erm import Erm, risks

ALPHA = 0.2
"""Each blend's share is drawn from Beta(ALPHA, ALPHA). DomainBed's default."""


class Mixup(Erm):
    def loss(self, inputs: Tensor, labels: Tensor, progress: float) -> Tensor:
        order = torch.randperm(self.domains)
        partner = order.roll(1)[order.argsort()]
        others = inputs[partner].roll(1, 1)
        other_labels = labels[partner].roll(1, 1)  # rolled, for a lone domain
        share = torch.distributions.Beta(ALPHA, ALPHA).sample((self.domains,)).to(inputs.device)
        blend = inputs.lerp(others, share.reshape(-1, *[1] * (inputs.ndim - 1)).to(inputs.dtype))
        logits = self.head(self.encode(blend))
        return risks(logits, labels).lerp(risks(logits, other_labels), share).mean()
