"""Which images lose their labels for a round. Each way takes the votes, their merge, the labels and a share."""

from collections.abc import Callable

import numpy as np

from sepl_core.method.common import dawid_skene, entropy

type Splitter = Callable[[np.ndarray, np.ndarray, np.ndarray, float], np.ndarray]


def by_label(votes: np.ndarray, posterior: np.ndarray, labels: np.ndarray, share: float) -> np.ndarray:
    """Labels that the voters contradict: at most `share` of each class, so that a rare class cannot be voted away."""
    support = dawid_skene.average(votes)[np.arange(len(labels)), labels]  # DS is too sure to rank by
    least_supported = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        least_supported[labels == label] = entropy.highest(-support[labels == label], share)
    below_chance = support < 1 / posterior.shape[1]
    return least_supported & below_chance & (posterior.argmax(axis=1) != labels)


def by_entropy(_votes: np.ndarray, posterior: np.ndarray, _labels: np.ndarray, share: float) -> np.ndarray:
    """The paper's Eq. 9, for the ablation. It takes the labels of hard images, and leaves the wrong ones in."""
    return entropy.highest(entropy.entropy(posterior), share)
