"""What a user would do without SEPL: logistic regression on the last layer, and cleanlab on its five-fold output."""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

from sepl_core.features.pooling import Layer
from sepl_core.method.common.sample import folds_by_group, span
from sepl_core.seeds import rng_for
from sepl_core.training.trainer import Prepared

STRENGTHS = (3e-4, 1e-3, 3e-3, 1e-2)


class Baseline(NamedTuple):
    probabilities: np.ndarray
    """For the held-out images, at the regularisation with the best out-of-fold likelihood."""
    suspicion: np.ndarray | None
    """cleanlab's ranking, at whichever regularisation finds the wrong labels best. None if it is not installed."""


def last_layer(features: np.ndarray, layers: list[Layer]) -> np.ndarray:
    """The class token and the mean, as a user would take them."""
    last = next(index for index, layer in enumerate(layers) if layer.depth == 1)
    return features[:, span(layers, last)][:, : layers[last].plain].astype(np.float32)


def run_baseline(prepared: Prepared, wrong: np.ndarray) -> Baseline:
    sample = prepared.sample
    features = last_layer(sample.features, sample.layers)
    features = (features - features[sample.rows].mean(axis=0)) / (features[sample.rows].std(axis=0) + 1e-6)
    inputs = features[sample.rows]
    folds = folds_by_group(sample.groups, 5, rng_for("baseline"))
    out_of_fold = np.full((len(STRENGTHS), len(inputs), sample.classes), 1e-9)
    with warnings.catch_warnings(action="ignore"):
        for fold in np.unique(folds):
            model = LogisticRegression(warm_start=True, tol=1e-3)
            for index, strength in enumerate(STRENGTHS):
                model.set_params(C=strength).fit(inputs[folds != fold], sample.labels[folds != fold])
                out_of_fold[index][np.ix_(folds == fold, model.classes_)] += model.predict_proba(inputs[folds == fold])
        best = np.log(out_of_fold[:, np.arange(len(inputs)), sample.labels]).sum(axis=1).argmax()
        model = LogisticRegression(C=STRENGTHS[best], tol=1e-3).fit(inputs, sample.labels)
    tested = (
        model.predict_proba(features[prepared.split.test])
        if len(prepared.split.test)
        else np.empty((0, sample.classes))
    )
    try:
        from cleanlab.rank import get_label_quality_scores
    except ImportError:
        return Baseline(tested, None)
    rankings = [-get_label_quality_scores(sample.labels, probabilities.clip(0, 1)) for probabilities in out_of_fold]
    return Baseline(
        tested, max(rankings, key=lambda r: average_precision_score(wrong, r)) if wrong.any() else rankings[best]
    )
