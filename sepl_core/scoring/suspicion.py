"""How far a label is in doubt, and how far a model is fit to doubt it."""

import numpy as np

from sepl_core.data.splits import flip
from sepl_core.scoring.rates import Rate, rate, wilson
from sepl_core.seeds import rng_for

LIKELY = 0.5
"""From this p_wrong on, a label is likely wrong."""
DISPUTED = 0.2
"""Below this chance from the image alone, the model disagrees with a label."""
DOUBTED_SHARE = 0.1
"""Of the real labels: a swap is noticed if it is less likely than all but these."""


def p_wrong(posterior: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Added up from the other classes, since 1 - p would round the many small values to a tie."""
    is_other = np.arange(posterior.shape[1]) != labels[:, None]
    return (posterior * is_other).sum(axis=1, dtype=float).clip(0, 1)


def priority(posterior: np.ndarray, labels: np.ndarray, ranks: np.ndarray | None) -> np.ndarray:
    """What suspects are ranked by, highest first: how many grades off the label is expected to be.

    To or from a class that is no grade counts as one, so without grades this is `p_wrong`.
    """
    if ranks is None:
        return p_wrong(posterior, labels)
    both_graded = np.outer(ranks >= 0, ranks >= 0)
    distances = np.where(both_graded, np.abs(ranks[:, None] - ranks), 1 - np.eye(len(ranks)))
    return (posterior * distances[labels]).sum(axis=1)


def chance_of(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return probabilities[np.arange(len(labels)), labels]


def runner_up(posterior: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The likeliest class other than the label."""
    return np.where(np.arange(posterior.shape[1]) == labels[:, None], -1, posterior).argmax(axis=1)


def swaps_noticed(from_image: np.ndarray, labels: np.ndarray, groups: np.ndarray, error_rate: float) -> Rate:
    """Swap each label for another at random. How often is the swap less likely than all but a tenth of real labels?

    Labels that are probably wrong already are left out: those with p (1 - rate) < (1 - p) rate / (classes - 1).
    """
    classes = from_image.shape[1]
    chances = chance_of(from_image, labels)
    real = chances * (1 - error_rate) >= (1 - chances) * error_rate / (classes - 1)
    if not real.any():
        return wilson(0, 0)
    swapped = flip(labels, 1, classes, rng_for("swaps"))
    noticed = chance_of(from_image, swapped) < np.quantile(chances[real], DOUBTED_SHARE)
    return rate(noticed[real], groups[real])
