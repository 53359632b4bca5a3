"""What one round teaches the probes: MixMatch (Berthelot et al. 2019) or SoftMatch (Chen et al. 2023)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

ALPHA = 0.75
"""A blend's share is drawn from Beta(ALPHA, ALPHA), as in MixMatch."""
GUESS_SHARPNESS = 2
"""The power that a guess is raised to: MixMatch's temperature of ½."""
UNLABELLED_WEIGHT = 3.0
"""Of the squared error, a mean over classes. Guesses are often wrong, and at MixMatch's 75 the probes learn them."""
SIGMAS = 2
"""As in SoftMatch: its Gaussian is this many times narrower than the spread of the guesses' confidence."""
TINY = 1e-12

type Logits = Callable[[Tensor], Tensor]


class Lesson(NamedTuple):
    """One row for each training image."""

    targets: Tensor
    """The label of a labelled image, and a guess for an unlabelled one."""
    weights: Tensor
    unlabelled: Tensor

    def take(self, rows: Tensor) -> Lesson:
        return Lesson(*(part[rows] for part in self))


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """-Σ_c target_c log softmax(logits)_c, as (images, probes)."""
    return -(targets[:, None] * logits.log_softmax(2)).sum(2)


class MixMatch:
    @staticmethod
    def lesson(labels: Tensor, unlabelled: Tensor, guesses: Tensor) -> Lesson:
        sharpened = torch.nn.functional.normalize(guesses**GUESS_SHARPNESS, p=1)
        weights = torch.where(unlabelled, UNLABELLED_WEIGHT, 1.0)
        return Lesson(sharpened.where(unlabelled[:, None], labels), weights, unlabelled)

    @staticmethod
    def loss(probes: Logits, images: Tensor, views: Tensor, lesson: Lesson, rng: np.random.Generator) -> Tensor:
        """Cross-entropy for labelled images and squared error for the others, on blends of pairs."""
        inputs = _either(images, views, _coin(len(images), rng))
        draw = rng.beta(ALPHA, ALPHA)
        share = float(min(draw, 1 - draw))  # the partner's, so that a blend is mostly its own image
        partner = torch.as_tensor(rng.permutation(len(inputs)))
        logits = probes(inputs.lerp(inputs[partner], share))
        mixed = lesson.targets.lerp(lesson.targets[partner], share)
        squared_error = (logits.softmax(2) - mixed[:, None]).square().mean(2)
        losses = squared_error.where(lesson.unlabelled[:, None], cross_entropy(logits, mixed))
        return (lesson.weights[:, None] * losses).mean(0).sum()


class SoftMatch:
    @staticmethod
    def lesson(labels: Tensor, unlabelled: Tensor, guesses: Tensor) -> Lesson:
        """A guess that is surer than the mean counts in full, and the others by a truncated Gaussian.

        weight = exp(-min(confidence - mean, 0)² / (2 variance))
        """
        among = unlabelled / unlabelled.sum().clamp_min(1)
        confidence, named = guesses.max(1)
        mean = among @ confidence
        variance = among @ (confidence - mean).square() / SIGMAS**2
        # Uniform alignment: without it, the classes that are guessed most would also count most.
        aligned = torch.nn.functional.normalize(guesses / (among @ guesses + TINY), p=1).amax(1)
        shortfall = (aligned - mean).clamp_max(0)
        weights = (-shortfall.square() / (2 * variance + TINY)).exp()
        targets = torch.eye(labels.shape[1])[named].where(unlabelled[:, None], labels)
        return Lesson(targets, weights.where(unlabelled, 1), unlabelled)

    @staticmethod
    def loss(probes: Logits, images: Tensor, views: Tensor, lesson: Lesson, rng: np.random.Generator) -> Tensor:
        """Weighted cross-entropy. An unlabelled image is always taught through its view."""
        logits = probes(_either(images, views, _coin(len(images), rng) | lesson.unlabelled))
        return (lesson.weights[:, None] * cross_entropy(logits, lesson.targets)).mean(0).sum()


ALGORITHMS: dict[str, type[MixMatch | SoftMatch]] = {"mixmatch": MixMatch, "softmatch": SoftMatch}


def _coin(count: int, rng: np.random.Generator) -> Tensor:
    return torch.as_tensor(rng.random(count) < 0.5)


def _either(images: Tensor, views: Tensor, viewed: Tensor) -> Tensor:
    return views.where(viewed[:, None, None], images)
