"""The paper's aggregation of probes, and its split of the images by entropy."""

import numpy as np

from sepl_core.method.common import dawid_skene
from sepl_core.method.common.dawid_skene import DawidSkene

SHARPNESS = 4
ITERATIONS = 2
SMOOTHING = 0.1


def sharpen(probabilities: np.ndarray, power: float) -> np.ndarray:
    powered = (probabilities / probabilities.max(axis=-1, keepdims=True)) ** power
    return powered / powered.sum(axis=-1, keepdims=True)


def ballots(votes: np.ndarray, aggregator: str) -> np.ndarray:
    """Noisy labels make votes flat, and on flat votes the rows of a soft DS matrix converge. So sharpen them."""
    return dawid_skene.harden(votes) if aggregator == "hard" else sharpen(votes.astype(np.float64), SHARPNESS)


def fit_matrices(votes: np.ndarray, aggregator: str, learn_prior: bool) -> DawidSkene:
    """Layers of one network err together, and EM run to the end mistakes that for skill. So stop it early."""
    return dawid_skene.fit(ballots(votes, aggregator), learn_prior, ITERATIONS, SMOOTHING)


def aggregate(votes: np.ndarray, aggregator: str, matrices: DawidSkene) -> np.ndarray:
    if aggregator == "average":
        return dawid_skene.average(votes)
    return dawid_skene.e_step(ballots(votes, aggregator), matrices)


def entropy(posterior: np.ndarray) -> np.ndarray:
    """In nats. High where the layers cannot settle on a class; it never looks at the image's label."""
    return np.abs((posterior * np.log(np.maximum(posterior, 1e-300, dtype=np.float64))).sum(axis=1))


def highest(values: np.ndarray, share: float) -> np.ndarray:
    flags = np.zeros(len(values), bool)
    flags[np.argsort(-values, kind="stable")[: round(share * len(values))]] = True
    return flags
