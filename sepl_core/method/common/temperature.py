"""One number that makes a model as sure as it should be, and changes none of its rankings."""

import torch
from torch import Tensor

from sepl_core.method.common.evidence import Targets
from sepl_core.method.common.optimise import minimise

DEVIATION = 1.0
"""Of the prior on log T. Without one, a few images that are all right would send T to zero."""


def fit_temperature(settings: list[Tensor], targets: Targets) -> float:
    """The T at which logits / T best explain the targets, over all the settings in which the images were scored.

    It minimises Σ loss(logits / T) + (log T / DEVIATION)² / 2.
    """

    def loss(log_temperature: Tensor) -> Tensor:
        losses = torch.cat([targets.losses(logits / log_temperature.exp()) for logits in settings])
        return (losses.sum() + (log_temperature / DEVIATION).square() / 2) / len(losses)

    return float(minimise(loss, torch.tensor(0.0))[0].exp())
