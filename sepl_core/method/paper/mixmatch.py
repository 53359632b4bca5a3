"""MixMatch on cached features, which leave nothing to augment: guess, sharpen, mix."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

ALPHA = 0.75
GUESS_SHARPNESS = 2
"""Both as in MixMatch (Berthelot et al. 2019), whose temperature is 1 / GUESS_SHARPNESS."""
UNLABELLED_WEIGHT = 10.0
"""Puts the squared error, a mean over classes, on a par with the cross-entropy."""


def mixmatch_loss(
    probes: Callable[[Tensor], Tensor], features: Tensor, targets: Tensor, unlabelled: Tensor, rng: np.random.Generator
) -> Tensor:
    """Cross-entropy for labelled images plus weighted squared error for the others, on blends of pairs.

    `targets` holds the label of a labelled image, and the sharpened guess for an unlabelled one.
    """
    draw = rng.beta(ALPHA, ALPHA)
    share = float(min(draw, 1 - draw))
    partner = torch.from_numpy(rng.permutation(len(features)))
    logits = probes(features.lerp(features[partner], share))
    mixed = targets.lerp(targets[partner], share)[:, None]
    cross_entropy = -(mixed * logits.log_softmax(2)).sum(2)
    squared_error = UNLABELLED_WEIGHT * (logits.softmax(2) - mixed).square().mean(2)
    return squared_error.where(unlabelled[:, None], cross_entropy).mean(0).sum()
