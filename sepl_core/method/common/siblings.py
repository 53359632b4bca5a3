"""The images of one group as evidence for each other. A group is of one of three kinds:

separate    one case, whose images were labelled one by one     Σ_c P(c | images) Π_i P(label_i | c)
copied      one case, whose label was copied to every image     Σ_c P(c | images) P(label | c)
unrelated   several cases, such as a patient's lesions          Π_i Σ_c P(c | image_i) P(label_i | c)

P(c | images) comes from the mean of the images' logits, since photos of one case are far from independent.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sepl_core.method.common.evidence import TINY, Evidence

KINDS = 3


class Groups(NamedTuple):
    codes: np.ndarray
    are_lesions: bool = False
    """Whether the study says that each is one lesion."""


class Siblings:
    """Each method takes `log_chances`, which is log P(given label | true class), and the kinds' shares as logits."""

    def __init__(self, evidence: Evidence, groups: np.ndarray) -> None:
        self.codes = torch.from_numpy(np.unique(groups, return_inverse=True)[1])
        self.sizes = self.codes.bincount()[:, None]
        self.all_alone = len(self.sizes) == len(groups)
        self.log_allowed = (evidence.allowed + TINY).log()
        label_counts = self._total(torch.eye(evidence.allowed.shape[1])[evidence.labels])
        self.unanimous = (label_counts == self.sizes).any(1)

    def log_likelihood(self, logits: Tensor, log_chances: Tensor, kinds: Tensor) -> Tensor:
        """log P(all labels | all images), with each group's kind summed out."""
        if self.all_alone:
            return self._alone(logits, log_chances).logsumexp(1).sum()
        by_kind = self._by_kind(*self._joints(logits, log_chances))
        return (by_kind + kinds.log_softmax(0)).logsumexp(1).sum()

    def posterior(self, logits: Tensor, log_chances: Tensor, kinds: Tensor) -> Tensor:
        """P(true class | the group's images and labels), for each image."""
        separate, copied, alone = self._joints(logits, log_chances)
        kind = (self._by_kind(separate, copied, alone) + kinds).softmax(1)
        given_kind = torch.stack([separate[self.codes], copied[self.codes], alone], 1).softmax(2)
        return torch.einsum("nk,nkc->nc", kind[self.codes], given_kind)

    def _alone(self, logits: Tensor, log_chances: Tensor) -> Tensor:
        """log P(c | image) P(label | c), for each image."""
        return logits.log_softmax(1) + log_chances + self.log_allowed

    def _joints(self, logits: Tensor, log_chances: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """log P(true class, labels | images) under each kind: by group for the first two, by image for the third."""
        case = (self._total(logits) / self.sizes).log_softmax(1) + self._total(self.log_allowed)
        every_label = self._total(log_chances)
        one_label = every_label / self.sizes
        return case + every_label, case + one_label, self._alone(logits, log_chances)

    def _by_kind(self, separate: Tensor, copied: Tensor, alone: Tensor) -> Tensor:
        """log P(labels | images, kind), as (groups, kinds). Copies of a label cannot differ."""
        as_copied = copied.logsumexp(1).where(self.unanimous, -torch.inf)
        return torch.stack([separate.logsumexp(1), as_copied, self._total(alone.logsumexp(1))], 1)

    def _total(self, values: Tensor) -> Tensor:
        """The sum over each group's images."""
        return values.new_zeros(len(self.sizes), *values.shape[1:]).index_add(0, self.codes, values)
