"""The figures of a yes-or-no test."""

from typing import NamedTuple

import numpy as np

from sepl_core.scoring.rates import Estimate, Rate, auroc, rate


class Diagnostic(NamedTuple):
    sensitivity: Rate
    specificity: Rate
    ppv: Rate
    npv: Rate
    auroc: Estimate | None


class Calls(NamedTuple):
    """One entry for each image."""

    present: np.ndarray
    called: np.ndarray
    chance: np.ndarray
    groups: np.ndarray

    def take(self, among: np.ndarray) -> Calls:
        return Calls(*(column[among] for column in self))

    def figures(self) -> Diagnostic:
        right = self.present == self.called
        sides = (self.present, ~self.present, self.called, ~self.called)
        sensitivity, specificity, ppv, npv = (rate(right[side], self.groups[side]) for side in sides)
        return Diagnostic(sensitivity, specificity, ppv, npv, auroc(self.present, self.chance, self.groups))


def net_benefit(present: np.ndarray, called: np.ndarray, threshold: float) -> float:
    """(true positives - false positives · t / (1 - t)) / n (Vickers and Elkin 2006)."""
    true_positives = (called & present).sum()
    false_positives = (called & ~present).sum()
    harm = false_positives * threshold / (1 - threshold)
    return float((true_positives - harm) / len(present))
