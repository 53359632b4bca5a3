"""What is known of each image's true class, and how likely that is under a model's logits.

`flips[c, y]` is the chance that an image of true class c was given label y. Fitting probabilities to the given labels
directly would make them as flat as the labels are noisy.
"""

from typing import NamedTuple

import torch
from torch import Tensor

TINY = 1e-30
"""Keeps a logarithm finite."""
HIGHEST_RATE = 0.9
"""As a share of the rate at which labels would say nothing at all, which is 1 - 1 / classes."""


class FlipPattern(NamedTuple):
    """How errors depart from one rate that is spread evenly. Both are logits, and zeros mean no departure."""

    by_class: Tensor
    destinations: Tensor
    """(true class, given label)"""

    @classmethod
    def uniform(cls, classes: int) -> FlipPattern:
        return cls(torch.zeros(classes), torch.zeros(classes, classes))

    def flips(self, rate: Tensor | float) -> Tensor:
        """flips[c, c] = 1 - wrong_c, and flips[c, y] = wrong_c softmax(destinations_c)_y.

        wrong_c = ceiling · sigmoid(logit(rate / ceiling) + by_class_c)
        """
        ceiling = highest_rate(len(self.by_class))
        overall = (torch.as_tensor(rate) / ceiling).logit(1e-6)
        wrong = ceiling * (overall + self.by_class).sigmoid()[:, None]
        right = torch.eye(len(self.by_class))
        elsewhere = self.destinations.masked_fill(right.bool(), -torch.inf).softmax(1)
        return (1 - wrong) * right + wrong * elsewhere


class Evidence(NamedTuple):
    labels: Tensor
    allowed: Tensor
    """(images, classes): all ones, but for the one class that a reviewer settled on."""
    trusted: Tensor
    """Which labels were proven, as by pathology, and so can be wrong only by a clerical mix-up."""

    def label_chances(self, flips: Tensor, clerical_rate: Tensor | float = 0.0) -> Tensor:
        """P(given label | true class), as (images, classes)."""
        chances = flips.T[self.labels]
        if not self.trusted.any():
            return chances
        clerical = FlipPattern.uniform(len(flips)).flips(clerical_rate)
        return clerical.T[self.labels].where(self.trusted[:, None], chances)

    def under(self, flips: Tensor) -> NoisyLabels:
        return NoisyLabels(self.label_chances(flips) * self.allowed)

    def take(self, rows: Tensor) -> Evidence:
        return Evidence(self.labels[rows], self.allowed[rows], self.trusted[rows])


class NoisyLabels(NamedTuple):
    chances: Tensor
    """P(what was recorded | true class), as (images, classes)."""

    def losses(self, logits: Tensor) -> Tensor:
        """-log Σ_c P(c | image) P(recorded | c), for each image."""
        return -(logits.log_softmax(1) + (self.chances + TINY).log()).logsumexp(1)

    def take(self, rows: Tensor) -> NoisyLabels:
        return NoisyLabels(self.chances[rows])


class SoftLabels(NamedTuple):
    chances: Tensor
    """Another model's P(true class | image), taken as the truth."""

    def losses(self, logits: Tensor) -> Tensor:
        """The cross-entropy of each image."""
        return -(self.chances * logits.log_softmax(1)).sum(1)

    def take(self, rows: Tensor) -> SoftLabels:
        return SoftLabels(self.chances[rows])


class PartlySoftLabels(NamedTuple):
    """The given labels where they can judge a model, and another model's chances elsewhere."""

    noisy: NoisyLabels
    soft: SoftLabels
    by_label: Tensor

    def losses(self, logits: Tensor) -> Tensor:
        return self.noisy.losses(logits).where(self.by_label, self.soft.losses(logits))

    def take(self, rows: Tensor) -> PartlySoftLabels:
        return PartlySoftLabels(self.noisy.take(rows), self.soft.take(rows), self.by_label[rows])


Targets = NoisyLabels | SoftLabels | PartlySoftLabels


def highest_rate(classes: int) -> float:
    return HIGHEST_RATE * (1 - 1 / classes)
