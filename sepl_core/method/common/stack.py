"""Weigh the members and calibrate them: logits = (Σ_m weights_m scores_m) mixing + bias."""

from dataclasses import dataclass

import torch
from torch import Tensor

from sepl_core.method.common import priors
from sepl_core.method.common.evidence import Evidence, FlipPattern, Targets, highest_rate
from sepl_core.method.common.optimise import minimise, spaced_rows

FIT_ROWS = 20_000
"""More rows no longer move the few numbers that are fitted here."""
MIXING_UNIT = 0.2
"""Mixing is fitted in this unit, which puts its gradient on a par with the others'."""
MIXING_PENALTY = 3.0
"""On the squares of how far one class's score counts towards another's."""
PATTERN_PENALTY = 0.7
"""On the squares of how far the errors depart from uniform."""
MIXING_IMAGES = 1500
PATTERN_IMAGES = 3000
"""Below about this many images each penalty grows steeply. Mixing and pattern have classes² numbers each, which
would otherwise explain a small study's hard cases as wrong labels."""


@dataclass
class Stack:
    weights: Tensor
    mixing: Tensor
    bias: Tensor

    def __call__(self, scores: Tensor) -> Tensor:
        """(images, members, classes) to logits."""
        return torch.einsum("nmc,m->nc", scores, self.weights) @ self.mixing + self.bias

    def merge(self, scores: Tensor) -> Tensor:
        """The members' weighted mean, about zero: the logits before any scale or bias."""
        logits = self(scores)
        return (logits - logits.mean(0)) / self.weights.sum()

    def cooled(self, temperature: float) -> Stack:
        return Stack(self.weights / temperature, self.mixing, self.bias / temperature)


def fit_stack(scores: Tensor, targets: Targets, expected: Tensor, most_rows: int = FIT_ROWS) -> Stack:
    """The most probable stack. `expected` is the Dirichlet prior on the members' shares, in images' worth."""
    rows = spaced_rows(len(scores), most_rows)
    problem = _Problem(scores[rows], expected)
    targets = targets.take(rows)
    return problem.stack(*minimise(lambda *free: problem.loss(targets, *free) / len(rows), *problem.start))


def fit_stack_and_pattern(scores: Tensor, evidence: Evidence, expected: Tensor) -> tuple[Stack, FlipPattern]:
    """The same, while also learning how labels go wrong."""
    rows = spaced_rows(len(scores), FIT_ROWS)
    problem = _Problem(scores[rows], expected)
    evidence = evidence.take(rows)
    classes = scores.shape[2]
    pattern_penalty = PATTERN_PENALTY * _caution(len(rows), PATTERN_IMAGES)

    def loss(level: Tensor, by_class: Tensor, destinations: Tensor, *free: Tensor) -> Tensor:
        rate = highest_rate(classes) * level.clamp(-12, 12).sigmoid()
        flips = FlipPattern(by_class, destinations).flips(rate)
        departures = pattern_penalty * (by_class.square().sum() + destinations.square().sum())
        return (problem.loss(evidence.under(flips), *free) + departures + priors.SCEPTICAL.penalty(rate)) / len(rows)

    _, by_class, destinations, *free = minimise(loss, torch.tensor(-2.0), *FlipPattern.uniform(classes), *problem.start)
    return problem.stack(*free), FlipPattern(by_class, destinations)


def _caution(images: int, enough: int) -> float:
    return 1 + (enough / images) ** 2


class _Problem:
    """A stack as unconstrained numbers: the weights' logarithms, the mixing's departure from identity, and the bias."""

    def __init__(self, scores: Tensor, expected: Tensor) -> None:
        self.centre = scores.mean(0)
        self.centred = scores - self.centre  # so that the weights and the bias can be found apart
        self.expected = expected
        self.mixing_penalty = MIXING_PENALTY * _caution(len(scores), MIXING_IMAGES)
        self.classes = scores.shape[2]
        weights = priors.usual_scale(self.classes) * expected / expected.sum()
        self.start = weights.log(), torch.zeros(self.classes, self.classes), torch.zeros(self.classes)

    def loss(self, targets: Targets, log_weights: Tensor, departure: Tensor, bias: Tensor) -> Tensor:
        """-log posterior"""
        stack = self._centred_stack(log_weights, departure, bias)
        logits = stack(self.centred)
        return (
            targets.losses(logits).sum()
            + priors.scale_penalty(stack.weights.sum(), self.classes)
            + priors.vanishing_class_penalty(logits)
            - self.expected @ log_weights.log_softmax(0)
            + self.mixing_penalty * departure.square().sum()
        )

    def stack(self, *free: Tensor) -> Stack:
        """For scores as they come, not centred."""
        stack = self._centred_stack(*free)
        return Stack(stack.weights, stack.mixing, stack.bias - stack.weights @ self.centre @ stack.mixing)

    def _centred_stack(self, log_weights: Tensor, departure: Tensor, bias: Tensor) -> Stack:
        return Stack(log_weights.exp(), torch.eye(self.classes) + MIXING_UNIT * departure, bias)
