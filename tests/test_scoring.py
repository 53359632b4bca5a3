"""The figures and their intervals, against the libraries and against simulation."""

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from sepl_core import wording
from sepl_core.scoring import rates, results
from sepl_core.scoring.calibration import calibration


@pytest.mark.parametrize(("hits", "total"), [(0, 12), (7, 20), (95, 100), (30, 30)])
def test_independent_images_get_wilsons_interval(hits, total):
    found = rates.rate(np.arange(total) < hits, np.arange(total))
    assert (found.low, found.high) == pytest.approx(binomtest(hits, total).proportion_ci(method="wilson"), abs=1e-6)


def test_intervals_hold_the_truth_when_images_come_in_groups():
    rng = np.random.default_rng(0)
    groups = np.arange(240) // 4
    labels = groups % 3
    held = []
    for _ in range(300):
        first = (rng.random(60) < 0.8)[groups]
        second = first & (rng.random(60) < 0.875)[groups]
        scores = (rng.normal(size=60)[groups] + (labels == 0)) / 2**0.5
        figures = results.accuracy(labels, np.where(first, labels, -1), groups)
        truths = (
            (figures.plain, 0.8),
            (figures.balanced, 0.8),
            (rates.paired_difference(first, second, groups, labels), 0.1),
            (rates.auroc(labels == 0, scores, groups), 0.76),
        )
        held.append([figure.low <= truth <= figure.high for figure, truth in truths])
    assert (np.mean(held, axis=0) > 0.91).all()


def test_auroc_equals_scikit_learns_with_ties():
    rng = np.random.default_rng(0)
    positive = rng.random(200) < 0.3
    scores = (positive + rng.normal(size=200)).round(1)
    assert rates.auroc(positive, scores, np.arange(200)).value == pytest.approx(roc_auc_score(positive, scores))


def test_domains_calibration_errors_do_not_cancel():
    confidence = np.full(200, 0.75)
    right = np.r_[np.arange(100) < 60, np.arange(100) < 90]
    assert calibration(confidence, right).error == pytest.approx(0)
    assert calibration(confidence, right, np.repeat(["a", "b"], 100)).error == pytest.approx(0.15)


def test_the_error_by_chance_is_what_perfect_probabilities_score():
    rng = np.random.default_rng(0)
    confidence = rng.uniform(0.3, 1, 100)
    draws = [calibration(confidence, rng.random(100) < confidence) for _ in range(300)]
    assert np.mean([draw.error for draw in draws]) == pytest.approx(draws[0].by_chance, rel=0.08)


def test_a_rate_has_its_counts_and_interval_or_says_too_few():
    assert wording.rate(rates.wilson(19, 20)) == "95% (19 of 20; 76% to 99%)"
    assert wording.rate(rates.wilson(3, 3)) == "too few (3 of 3)"
