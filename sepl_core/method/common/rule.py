"""From probabilities to an answer: the named class, the plausible classes, and whether a case needs attention."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

COVERAGE = 0.9
SENSITIVITY = 0.95
FEW_IMAGES = 10
FAIRNESS_SLACK = 0.005


class Predictions(NamedTuple):
    named: np.ndarray
    plausible: np.ndarray
    concern: np.ndarray
    """The chance of any serious class."""
    attention: np.ndarray


@dataclass
class Rule:
    boost: np.ndarray
    """What each class's probability is multiplied by when a class is named."""
    floors: np.ndarray
    """The probability from which each class is plausible."""
    serious: np.ndarray
    alert: float

    def __call__(self, probabilities: np.ndarray) -> Predictions:
        named = (probabilities * self.boost).argmax(axis=1)
        # The parts must not contradict each other: the named class and any likelier one are plausible,
        # and a plausible serious class always needs attention.
        plausible = probabilities >= np.minimum(self.floors, np.take_along_axis(probabilities, named[:, None], 1))
        concern = probabilities[:, self.serious].sum(axis=1)
        return Predictions(named, plausible, concern, (concern >= self.alert) | plausible[:, self.serious].any(axis=1))


def fit_rule(out_of_fold: np.ndarray, truth: np.ndarray, serious: np.ndarray, fair: bool) -> Rule:
    """`truth` is P(true class | image, label). Weighing by it, not by the label, allows for wrong labels."""
    counts = truth.sum(axis=0)
    shares = np.maximum(counts, FEW_IMAGES / 2) / len(truth)
    floors = np.array([_lower_bound(p, weights, COVERAGE) for p, weights in zip(out_of_fold.T, truth.T, strict=True)])
    floors = np.where(counts < FEW_IMAGES, np.minimum(shares, 0.2), floors)
    rule = Rule(_fair_boost(out_of_fold, shares) if fair else np.ones(len(shares)), floors, serious, 2.0)
    if serious.any():
        verdict = rule(out_of_fold)
        scores = np.where(verdict.attention, 1, verdict.concern)
        rule.alert = min(0.5, _lower_bound(scores, truth[:, serious].sum(axis=1), SENSITIVITY))
    return rule


def _lower_bound(scores: np.ndarray, weights: np.ndarray, share: float) -> float:
    """A score that `share` of new cases reach: the weighted conformal quantile."""
    order = np.argsort(scores)
    allowed = (1 - share) * (weights.sum() + 1) - 1
    return float(
        scores[order][min(np.searchsorted(np.cumsum(weights[order]), max(allowed, 0.1), "right"), len(order) - 1)]
    )


def _fair_boost(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Dividing by the class shares buys balanced accuracy with plain accuracy. Go only as far as pays."""

    def balanced_accuracy(power: float) -> float:
        named = (probabilities / shares**power).argmax(axis=1)
        right = np.bincount(named, probabilities[np.arange(len(named)), named], len(shares))
        return float((right / (shares * len(named))).mean())

    powers = np.linspace(0, 1, 21)
    gains = np.array([balanced_accuracy(power) for power in powers])
    return (shares.max() / shares) ** powers[np.argmax(gains >= gains[-1] - FAIRNESS_SLACK)]
