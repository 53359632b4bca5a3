"""A model is surer than it should be on a new domain. Measure by how much, by leaving out source domains."""

import numpy as np
import torch
from torch import Tensor

from sepl_core.method.ridge import Ridge
from sepl_core.method.sample import Sample
from sepl_core.method.stack import Stack, misfit

FEWEST_IMAGES = 300


def allow_for_new_domains(
    stack: Stack, sample: Sample, ridge: Ridge, own_stack: Stack, targets: Tensor, flips: Tensor
) -> Stack:
    """Draw the logits towards the class shares. One member, `ridge` with its `own_stack`, stands in for the panel."""
    _, first, group = np.unique(sample.groups, return_index=True, return_inverse=True)
    domains = sample.domains[first][group]  # a group that spans domains stays in one fold
    if len(set(domains)) < 2 or len(domains) < FEWEST_IMAGES:
        return stack
    prior, evidence = (targets.mean(0) + 1e-4).log(), sample.evidence
    away = own_stack(ridge.leave_out(domains)(targets)[:, None]) - prior
    slope = min(torch.linspace(0.3, 1, 36).tolist(), key=lambda slope: misfit(prior + slope * away, evidence, flips))
    keep = slope**0.5  # halfway, since a model also meets images from the domains that it knows
    return Stack(keep * stack.weights, stack.mixing, prior + keep * (stack.bias - prior))
