"""What a user would do without SEPL: logistic regression on the last layer, and cleanlab on its five-fold output."""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

from sepl_core.features.pooling import Layer
from sepl_core.method.common.sample import Sample, folds_by_group, span
from sepl_core.seeds import rng_for
from sepl_core.training.trainer import Prepared

STRENGTHS = (10_000 / 3, 1000.0, 1000 / 3, 100.0)
"""Of the L2 penalty. In falling order, so that each fit starts from the one before."""
FOLDS = 5
TOLERANCE = 1e-3
UNSEEN_CLASS = 1e-9
"""The chance of a class that a fold's training images lack. Its logarithm must be finite."""


class Baseline(NamedTuple):
    probabilities: np.ndarray
    """For the held-out images, at the regularisation with the best out-of-fold likelihood."""
    suspicion: np.ndarray | None
    """cleanlab's ranking, at whichever regularisation finds the wrong labels best. None if it is not installed."""


def last_layer(features: np.ndarray, layers: list[Layer]) -> np.ndarray:
    """The class token and the mean, as a user would take them."""
    last = next(index for index, layer in enumerate(layers) if layer.depth == 1)
    return features[:, span(layers, last)][:, : layers[last].plain].astype(np.float32)


def standardised(features: np.ndarray, reference: np.ndarray) -> np.ndarray:
    return (features - reference.mean(axis=0)) / (reference.std(axis=0) + 1e-6)


def run_baseline(prepared: Prepared, wrong: np.ndarray) -> Baseline:
    sample = prepared.sample
    features = last_layer(sample.features, sample.layers)
    features = standardised(features, reference=features[sample.rows])
    inputs = features[sample.rows]
    with warnings.catch_warnings(action="ignore"):
        out_of_fold = _out_of_fold(inputs, sample)
        of_labels = out_of_fold[:, np.arange(len(inputs)), sample.labels]
        likeliest = np.log(of_labels).sum(axis=1).argmax()
        model = LogisticRegression(alpha=STRENGTHS[likeliest], tol=TOLERANCE).fit(inputs, sample.labels)
    test = prepared.split.test
    tested = model.predict_proba(features[test]) if len(test) else np.empty((0, sample.classes))
    try:
        from cleanlab.rank import get_label_quality_scores
    except ImportError:
        return Baseline(tested, None)
    rankings = [-get_label_quality_scores(sample.labels, probabilities.clip(0, 1)) for probabilities in out_of_fold]
    if not wrong.any():
        return Baseline(tested, rankings[likeliest])
    return Baseline(tested, max(rankings, key=lambda ranking: average_precision_score(wrong, ranking)))


def _out_of_fold(inputs: np.ndarray, sample: Sample) -> np.ndarray:
    """Probabilities as (STRENGTHS, images, classes)."""
    folds = folds_by_group(sample.groups, FOLDS, rng_for("baseline"))
    probabilities = np.full((len(STRENGTHS), len(inputs), sample.classes), UNSEEN_CLASS)
    for fold in np.unique(folds):
        left_out = folds == fold
        model = LogisticRegression(warm_start=True, tol=TOLERANCE)
        for index, strength in enumerate(STRENGTHS):
            model.set_params(alpha=strength).fit(inputs[~left_out], sample.labels[~left_out])
            probabilities[index][np.ix_(left_out, model.classes_)] += model.predict_proba(inputs[left_out])
    return probabilities
