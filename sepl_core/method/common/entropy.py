"""The paper's aggregation of probes, and its split of the images by entropy."""

import numpy as np
from scipy.special import entr

from sepl_core.method.common import dawid_skene
from sepl_core.method.common.dawid_skene import DawidSkene

SHARPNESS = 4
"""The power that votes are raised to; see `ballots`."""
ITERATIONS = 2
"""Of EM; see `fit_matrices`."""
SMOOTHING = 0.1
"""Votes added to every cell, so that no vote is impossible."""


def sharpen(probabilities: np.ndarray, power: float) -> np.ndarray:
    """p^power, normalised."""
    powered = (probabilities / probabilities.max(axis=-1, keepdims=True)) ** power
    return powered / powered.sum(axis=-1, keepdims=True)


def ballots(votes: np.ndarray, aggregator: str, sharpness: float = SHARPNESS) -> np.ndarray:
    """Noisy labels make votes flat, and on flat votes the rows of a soft DS matrix converge. So sharpen them."""
    return dawid_skene.harden(votes) if aggregator == "hard" else sharpen(votes.astype(np.float64), sharpness)


def fit_matrices(votes: np.ndarray, aggregator: str, learn_prior: bool, sharpness: float = SHARPNESS) -> DawidSkene:
    """Layers of one network err together, and EM run to the end mistakes that for skill. So stop it early."""
    return dawid_skene.fit(ballots(votes, aggregator, sharpness), learn_prior, ITERATIONS, SMOOTHING)


def aggregate(votes: np.ndarray, aggregator: str, matrices: DawidSkene, sharpness: float = SHARPNESS) -> np.ndarray:
    if aggregator == "average":
        return dawid_skene.average(votes)
    return dawid_skene.e_step(ballots(votes, aggregator, sharpness), matrices)


def merged(votes: np.ndarray, aggregator: str, learn_prior: bool) -> np.ndarray:
    """With matrices that are fitted to these very votes."""
    return aggregate(votes, aggregator, fit_matrices(votes, aggregator, learn_prior))


def entropy(posterior: np.ndarray) -> np.ndarray:
    """Eq. 9: -Σ p log p, in nats. High where the layers cannot settle on a class; it never looks at the label."""
    return entr(posterior.astype(np.float64)).sum(axis=1)


def of_votes(votes: np.ndarray) -> np.ndarray:
    return entropy(merged(votes, "soft", learn_prior=False))


def highest(values: np.ndarray, share: float) -> np.ndarray:
    """Flags for this share of the values, from the top."""
    flags = np.zeros(len(values), bool)
    flags[np.argsort(-values, kind="stable")[: round(share * len(values))]] = True
    return flags
