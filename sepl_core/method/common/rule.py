"""From probabilities to an answer: the named class, the plausible classes, and whether a case needs attention."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, nctdtrit, ndtri

from sepl_core.method.common.outcome import OutOfFold
from sepl_core.scoring.rates import wilson
from sepl_core.settings import WORST_MISSES

COVERAGE = 0.9
"""The share of each class's images for which that class should be among the plausible ones."""
FEW_IMAGES = 10
"""A quantile of fewer means nothing."""
HIGHEST_RARE_FLOOR = 0.2
"""A class with too few images is plausible from its share of the study, or from this if that is lower."""
HIGHEST_ALERT = 0.5
"""A case that is more likely serious than not always needs attention."""
FAIRNESS_SLACK = 0.005
"""Balanced accuracy that may be given up for plain accuracy."""
FEWEST_MISSES = 3
"""A domain or class sets its own threshold only if the aim lets it miss this many. Else one odd case would set it."""
ASSUMED_MISSES = 0.5
"""Of the misses that the aim allows, the share that is allowed where they cannot be counted."""
ASSURANCE = 0.99
"""The confidence with which the flag stays within WORST_MISSES."""
NEVER = 2.0
"""An alert that no chance reaches."""
LEAST_WEIGHT_BELOW = 0.1
"""A bound skips this much weight at least, or an image that is hardly of the class at all would set it."""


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
    """The concern from which a case needs attention."""

    def __call__(self, probabilities: np.ndarray) -> Predictions:
        named = (probabilities * self.boost).argmax(axis=1)
        # The parts must not contradict each other: the named class and any likelier one are plausible,
        # and a plausible serious class always needs attention.
        named_chance = np.take_along_axis(probabilities, named[:, None], 1)
        plausible = probabilities >= np.minimum(self.floors, named_chance)
        concern = probabilities[:, self.serious].sum(axis=1)
        attention = (concern >= self.alert) | plausible[:, self.serious].any(axis=1)
        return Predictions(named, plausible, concern, attention)


class Aims(NamedTuple):
    serious: np.ndarray
    sensitivity: float
    fair: bool
    """Whether to correct for rare classes when naming one."""
    least_share: float = 0.0
    """No class is taken to be rarer than this."""
    assumed: float = 0.0
    """How far the test of the aim rests on an assumption and not on labelled images, from 0 to 1."""

    @property
    def guarded_sensitivity(self) -> float:
        """The aim, with fewer misses allowed the further its test rests on an assumption."""
        allowed_share = 1 - (1 - ASSUMED_MISSES) * self.assumed
        return 1 - (1 - self.sensitivity) * allowed_share


class Cases(NamedTuple):
    truth: np.ndarray
    """P(true class | image, label). Weighing by it, not by the label, allows for wrong labels."""
    groups: np.ndarray
    domains: np.ndarray


def fit_rule(answers: OutOfFold, cases: Cases, aims: Aims) -> Rule:
    shares = np.maximum(cases.truth.sum(axis=0), FEW_IMAGES / 2) / len(cases.truth)
    shares = np.maximum(shares, aims.least_share)
    boost = _fair_boost(answers.by_group, shares) if aims.fair else np.ones(len(shares))
    rule = Rule(boost, _floors(answers, cases.truth, shares, aims), aims.serious, alert=NEVER)
    if aims.serious.any():
        rule.alert = min(HIGHEST_ALERT, *_alerts(rule, answers, cases, aims))
    return rule


def _alerts(rule: Rule, answers: OutOfFold, cases: Cases, aims: Aims) -> Iterator[float]:
    """One for each setting in which the aim has to be met."""
    serious = cases.truth[:, rule.serious].sum(axis=1)
    sensitivity = aims.guarded_sensitivity
    fewest_cases = FEWEST_MISSES / (1 - aims.sensitivity)
    known_domain = rule(answers.by_group)
    yield _alert(known_domain, serious, sensitivity)
    yield _safe_alert(known_domain.concern, serious, cases.groups, aims.sensitivity)
    if answers.by_domain is None:
        return
    new_domain = rule(answers.by_domain)
    pooled = _alert(new_domain, serious, sensitivity)
    yield pooled
    # No real domain stands behind an assumption, so allow for one that sees only the class that is hardest to catch.
    for of_class in cases.truth[:, rule.serious].T:
        if aims.assumed and of_class.sum() >= fewest_cases:
            yield _alert(new_domain, of_class, sensitivity)
    flagged = new_domain.attention | (new_domain.concern >= pooled)
    for domain in np.unique(cases.domains):
        in_domain = serious * (cases.domains == domain)
        caught = wilson(round(in_domain @ flagged), round(in_domain.sum()))
        surely_missed = caught.high < sensitivity
        if surely_missed and caught.total >= fewest_cases:
            yield _alert(new_domain, in_domain, sensitivity)


def _floors(answers: OutOfFold, truth: np.ndarray, shares: np.ndarray, aims: Aims) -> np.ndarray:
    """For each class, the probability that COVERAGE of its images reach, at known and at new domains together."""
    settings = [chances for chances in answers if chances is not None]
    probabilities = np.concatenate(settings)
    weights = np.tile(truth, (len(settings), 1)) / len(settings)
    coverages = np.where(aims.serious, min(COVERAGE, aims.sensitivity), COVERAGE)
    floors = [_conformal_bound(*each) for each in zip(probabilities.T, weights.T, coverages, strict=True)]
    return np.where(truth.sum(axis=0) < FEW_IMAGES, np.minimum(shares, HIGHEST_RARE_FLOOR), floors)


def _alert(predictions: Predictions, serious: np.ndarray, sensitivity: float) -> float:
    """Low enough to meet the aim on average. Cases that are flagged anyway count towards it."""
    return _conformal_bound(np.where(predictions.attention, 1, predictions.concern), serious, sensitivity)


def _safe_alert(concern: np.ndarray, serious: np.ndarray, groups: np.ndarray, sensitivity: float) -> float:
    """Low enough to stay near the aim, however few serious cases set it."""
    codes = np.unique(groups, return_inverse=True)[1]
    cases = (serious / np.bincount(codes)[codes]).sum()  # a group's images count as one
    worst_sensitivity = max(1 - WORST_MISSES * (1 - sensitivity), sensitivity / 2)
    return _tolerance_bound(concern, serious, cases, worst_sensitivity)


def _conformal_bound(scores: np.ndarray, weights: np.ndarray, share: float) -> float:
    """A score that `share` of new cases reach: the k-th lowest of n, with k = (1 - share)(n + 1)."""
    order = np.argsort(scores)
    below = max((1 - share) * (weights.sum() + 1) - 1, LEAST_WEIGHT_BELOW)
    place = np.searchsorted(np.cumsum(weights[order]), below, "right")
    return float(scores[order][min(place, len(order) - 1)])


def _tolerance_bound(chances: np.ndarray, weights: np.ndarray, cases: float, share: float) -> float:
    """A chance that `share` of new cases reach, with ASSURANCE. It can lie below every case seen.

    The normal tolerance limit on the logits: mean - deviation t'(n - 1, z_share √n) / √n, with t' the noncentral t.
    """
    if cases < 2:
        return 0.0
    logits = logit(chances.astype(float).clip(1e-6, 1 - 1e-6))
    mean = np.average(logits, weights=weights)
    deviation = np.sqrt(np.average((logits - mean) ** 2, weights=weights) * cases / (cases - 1))
    factor = nctdtrit(cases - 1, ndtri(share) * cases**0.5, ASSURANCE) / cases**0.5
    return float(expit(mean - factor * deviation))


def _fair_boost(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """share^-power. Power 1 gives the best balanced accuracy, at the cost of plain accuracy. Go only as far as pays."""

    def expected_balanced_accuracy(power: float) -> float:
        named = (probabilities / shares**power).argmax(axis=1)
        right = np.bincount(named, probabilities[np.arange(len(named)), named], len(shares))
        return float((right / (shares * len(named))).mean())

    powers = np.linspace(0, 1, 21)
    gains = np.array([expected_balanced_accuracy(power) for power in powers])
    is_enough = gains >= gains[-1] - FAIRNESS_SLACK
    return (shares.max() / shares) ** powers[is_enough.argmax()]
