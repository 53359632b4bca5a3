"""IRM: no domain should gain from rescaling the logits."""

from torch import Tensor

from sepl_core.finetune.learners.erm import Erm, risks

WEIGHT = 100.0
"""Of the penalty, once the warm-up is over. DomainBed's default."""


class Irm(Erm):
    restart_at = 0.1

    def loss(self, inputs: Tensor, labels: Tensor, progress: float) -> Tensor:
        logits = self.head(self.encode(inputs)).float()
        weight = WEIGHT if progress >= self.restart_at else 1
        return risks(logits, labels).mean() + weight * penalty(logits, labels)


def penalty(logits: Tensor, labels: Tensor) -> Tensor:
    """The squared slope of each domain's loss in a logit scale at 1. Two half batches make the square unbiased.

    For one image, d/ds cross-entropy(s z, y) at s = 1 is Σ_c softmax(z)_c z_c - z_y.
    """
    slopes = (logits.softmax(2) * logits).sum(2) - logits.gather(2, labels[..., None])[..., 0]
    return (slopes[:, ::2].mean(1) * slopes[:, 1::2].mean(1)).mean()
