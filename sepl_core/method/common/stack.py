"""Weigh the members and calibrate them, through a matrix of how labels go wrong.

`flips[c, y]` is the chance that an image of true class c was given label y. Fitting probabilities to the given labels
directly would make them as flat as the labels are noisy.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from sepl_core.method.common.optimise import minimise

FIT_ROWS = 20_000
MIXING_PENALTY = 3.0
FLIP_PENALTY = 0.7
MOST_WRONG = 0.9
"""As a share of the rate at which labels would say nothing at all."""


class Stack(NamedTuple):
    weights: Tensor
    mixing: Tensor
    bias: Tensor

    def __call__(self, scores: Tensor) -> Tensor:
        """(images, members, classes) to logits."""
        return torch.einsum("nmc,m->nc", scores, self.weights) @ self.mixing + self.bias


class Evidence(NamedTuple):
    """What is known of each image's true class."""

    labels: Tensor
    allowed: Tensor
    """(images, classes): all ones, but for the one class that a reviewer confirmed."""

    def likelihood(self, flips: Tensor) -> Tensor:
        return flips.T[self.labels] * self.allowed

    def take(self, rows: Tensor) -> "Evidence":
        return Evidence(self.labels[rows], self.allowed[rows])


def misfit(logits: Tensor, known: Evidence | Tensor, flips: Tensor) -> Tensor:
    """Minus the log-likelihood of the given labels. A tensor is a set of soft targets."""
    if isinstance(known, Tensor):
        return -(known * logits.log_softmax(1)).sum()
    return -((logits.softmax(1) * known.likelihood(flips)).sum(1) + 1e-9).log().sum()


def fit_stack(
    scores: Tensor, evidence: Evidence | Tensor, flips: Tensor | None = None, most_rows: int = FIT_ROWS
) -> tuple[Stack, Tensor]:
    """Least misfit, learning `flips` too unless it is given."""
    count, members, classes = scores.shape
    rows = torch.arange(0, count, math.ceil(count / most_rows))
    scores = scores[rows]
    known = evidence[rows] if isinstance(evidence, Tensor) else evidence.take(rows)
    centre = scores.mean(0)
    eye = torch.eye(classes)
    scores = scores - centre

    def build(roots: Tensor, mixing: Tensor, bias: Tensor, *noise: Tensor) -> tuple[Stack, Tensor]:
        stack = Stack(roots.square(), eye + mixing / 5, bias)  # squared, so that no weight is negative
        return stack, _flip_matrix(*noise) if flips is None else flips

    def loss(roots: Tensor, mixing: Tensor, bias: Tensor, rate: Tensor, rates: Tensor, pattern: Tensor) -> Tensor:
        stack, matrix = build(roots, mixing, bias, rate, rates, pattern)
        penalty = MIXING_PENALTY * mixing.square().sum() + 0.01 * (stack.weights.square().sum() + bias.square().sum())
        penalty += FLIP_PENALTY * (pattern.square().sum() + rates.square().sum()) + 0.05 * (rate + 2) ** 2
        return (misfit(stack(scores), known, matrix) + penalty) / len(scores)

    roots = torch.full((members,), (5 / members) ** 0.5)
    row = torch.zeros(classes)
    square = torch.zeros_like(eye)
    stack, matrix = build(*minimise(loss, roots, square, row, torch.tensor(-1.5), row, square))
    return stack._replace(bias=stack.bias - stack.weights @ centre @ stack.mixing), matrix


def _flip_matrix(rate: Tensor, rates: Tensor, pattern: Tensor) -> Tensor:
    """From logits: of the common error rate, of each class's departure from it, and of where its errors go."""
    eye = torch.eye(len(rates))
    wrong = MOST_WRONG * (1 - 1 / len(rates)) * (rate + rates).sigmoid()[:, None] + 1e-4
    return (1 - wrong) * eye + wrong * (pattern - 1e4 * eye).softmax(1)
