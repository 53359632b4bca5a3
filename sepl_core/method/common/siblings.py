"""P(true class | image, given label), helped by the other images of the same group.

A group can be one of three kinds, and their shares are learnt from the data:
one case whose images were labelled separately, one case whose label was copied to all its images, or unrelated cases.
"""

import numpy as np
import torch
from torch import Tensor

from sepl_core.method.common.optimise import minimise
from sepl_core.method.common.stack import Evidence


def posterior(logits: Tensor, evidence: Evidence, flips: Tensor, groups: np.ndarray) -> Tensor:
    codes = torch.from_numpy(np.unique(groups, return_inverse=True)[1])
    sizes = codes.bincount()

    def total(values: Tensor) -> Tensor:
        return values.new_zeros(len(sizes), *values.shape[1:]).index_add_(0, codes, values)

    label = flips.T[evidence.labels].log()
    allowed = (evidence.allowed + 1e-30).log()
    alone = logits.log_softmax(1) + label + allowed
    if sizes.max() == 1:
        return alone.softmax(1)
    case = (total(logits) / sizes[:, None]).log_softmax(1) + total(allowed)
    separate = case + total(label)
    copied = case + total(label) / sizes[:, None]
    unanimous = total(torch.eye(len(flips))[evidence.labels]).amax(1) == sizes
    fits = torch.stack(
        [separate.logsumexp(1), copied.logsumexp(1).where(unanimous, -torch.inf), total(alone.logsumexp(1))], 1
    )

    likelihoods = fits[sizes > 1].softmax(1).double()

    def misfit(odds: Tensor) -> Tensor:
        """The kinds overlap so much that EM would need thousands of steps."""
        return -(likelihoods @ odds.softmax(0)).log().sum() - 0.5 * odds.log_softmax(0).sum()

    kind = (fits + minimise(misfit, torch.zeros(3).double(), tolerance=1e-10)[0].float()).softmax(1)[codes]
    answers = torch.stack([separate.softmax(1)[codes], copied.softmax(1)[codes], alone.softmax(1)], 1)
    return torch.einsum("nk,nkc->nc", kind, answers)
