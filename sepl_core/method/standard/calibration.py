"""Make the members' joint answer as sure as it should be, at known domains and at new ones."""

import numpy as np
import torch
from torch import Tensor

from sepl_core.method.common.outcome import OutOfFold
from sepl_core.method.common.sample import Sample
from sepl_core.method.common.stack import FIT_ROWS, Stack, fit_stack
from sepl_core.method.common.temperature import fit_temperature
from sepl_core.method.standard.probes import Probes

QUICK_ROWS = 4000
"""Enough for the stacks that are only shown or only tested."""
FEWEST_ELSEWHERE = 10
ANCHORS = 100
"""Images that the network trained on, and that join those set aside under the untrained network's chances.

A few dozen noisy labels alone make the stack far too sure. More anchors would hold a better network back.
"""


class Calibration:
    """`scores` are the members' out-of-fold scores when they are fitted to `fitted_to`."""

    def __init__(self, sample: Sample, probes: Probes, fitted_to: Tensor, scores: Tensor, flips: Tensor) -> None:
        self.expected = probes.expected
        self.targets = sample.calibration_targets(flips)
        self.anchors = _anchors(sample)
        self.by_group = scores
        self.by_domain = None
        if (folds := sample.domain_folds) is not None:
            learnable = _learnable_elsewhere(fitted_to, folds)
            self.by_domain = probes.out_of_domain(fitted_to, folds).where(learnable[:, None, None], scores)

    def stack(self, rows: np.ndarray, most_rows: int = FIT_ROWS) -> Stack:
        """Only the temperature sees held-out domains. A few domains are too few to weigh members or classes by."""
        rows = np.union1d(rows, self.anchors)
        targets = self.targets.take(torch.from_numpy(rows))
        stack = fit_stack(self.by_group[rows], targets, self.expected, most_rows)
        if self.by_domain is None:
            return stack
        temperature = fit_temperature([stack(self.by_group[rows]), stack(self.by_domain[rows])], targets)
        return stack.cooled(max(temperature, 1))

    def own_stack(self, member: int, rows: np.ndarray) -> Stack:
        rows = np.union1d(rows, self.anchors)
        targets = self.targets.take(torch.from_numpy(rows))
        return fit_stack(self.by_group[:, [member]][rows], targets, self.expected[[member]], QUICK_ROWS)

    def out_of_fold(self, stack: Stack) -> OutOfFold:
        by_domain = None if self.by_domain is None else stack(self.by_domain).softmax(1).numpy()
        return OutOfFold(stack(self.by_group).softmax(1).numpy(), by_domain)

    def recalibrated(self, rows: np.ndarray) -> OutOfFold:
        return self.out_of_fold(self.stack(rows, QUICK_ROWS))


def _anchors(sample: Sample) -> np.ndarray:
    """Evenly spread over the images that cannot be judged by their labels. Most runs have none."""
    seen = np.delete(np.arange(len(sample.rows)), sample.calibration_rows)
    places = np.linspace(0, len(seen) - 1, min(ANCHORS, len(seen)), dtype=int)
    return seen[places]


def _learnable_elsewhere(targets: Tensor, folds: np.ndarray) -> Tensor:
    """Whether other domains hold enough of each image's class. If not, missing it says nothing about a new domain."""
    codes = torch.from_numpy(folds - folds.min())
    in_fold = torch.zeros(int(codes.max()) + 1, targets.shape[1]).index_add(0, codes, targets)
    elsewhere = targets.sum(0) - in_fold
    return elsewhere[codes, targets.argmax(1)] >= FEWEST_ELSEWHERE
