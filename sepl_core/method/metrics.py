"""Scores for predictions. All are shares from 0 to 1, or None where there is nothing to count."""

from typing import Any

import numpy as np

from sepl_core.seeds import rng_for

RESAMPLES = 400
BINS = 10


def share(flags: np.ndarray) -> float | None:
    return float(flags.mean()) if len(flags) else None


def p_wrong(posterior: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Added up from the other classes, since 1 - p would round the many small values to a tie."""
    return (posterior * (np.arange(posterior.shape[1]) != labels[:, None])).sum(axis=1, dtype=float).clip(0, 1)


def confusion(truth: np.ndarray, named: np.ndarray, classes: int) -> np.ndarray:
    """Rows are the true classes."""
    return np.bincount(truth * classes + named, minlength=classes**2).reshape(classes, classes)


def balanced_accuracy(truth: np.ndarray, named: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Mean sensitivity over the classes that occur."""
    weights = np.ones(len(truth)) if weights is None else weights
    totals = np.bincount(truth, weights)
    return float((np.bincount(truth, weights * (truth == named))[totals > 0] / totals[totals > 0]).mean())


def with_intervals(truth: np.ndarray, named: np.ndarray, groups: np.ndarray) -> dict[str, list[float]]:
    """Accuracy and balanced accuracy as [value, low, high]. Resamples groups, whose images err together."""
    rng = rng_for("bootstrap")
    codes = np.unique(groups, return_inverse=True)[1]
    right = truth == named
    count = codes.max() + 1
    draws = []
    for _ in range(RESAMPLES):
        weights = np.bincount(rng.integers(count, size=count), minlength=count)[codes].astype(float)
        draws.append(((weights * right).sum() / weights.sum(), balanced_accuracy(truth, named, weights)))
    low, high = np.quantile(draws, [0.025, 0.975], axis=0).tolist()
    return {
        "accuracy": [float(right.mean()), low[0], high[0]],
        "balanced": [balanced_accuracy(truth, named), low[1], high[1]],
    }


def auroc(positive: np.ndarray, scores: np.ndarray) -> float | None:
    """The chance that a positive scores above a negative, with ties counted half."""
    negatives = np.sort(scores[~positive])
    if not positive.any() or not len(negatives):
        return None
    below, not_above = (np.searchsorted(negatives, scores[positive], side) for side in ("left", "right"))
    return float((below + not_above).mean() / 2 / len(negatives))


def reliability(confidence: np.ndarray, right: np.ndarray) -> dict[str, Any]:
    """Mean confidence against the share that was right in ten bins, and their weighted gap: the calibration error."""
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    counts, said, was = (np.bincount(bins, weights, BINS) for weights in (None, confidence, right))
    used = counts > 0
    return {
        "error": float(np.abs(said - was).sum() / len(bins)),
        "confidence": (said[used] / counts[used]).tolist(),
        "right": (was[used] / counts[used]).tolist(),
        "images": counts[used].tolist(),
    }


def calibration(probabilities: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    return reliability(probabilities.max(axis=1), probabilities.argmax(axis=1) == truth)
