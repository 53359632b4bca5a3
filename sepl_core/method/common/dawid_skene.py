"""Dawid-Skene: merge voters of unknown skill by estimating a confusion matrix for each.

Votes have shape (images, voters, classes). A row may be soft, one-hot, a count of repeated readings, or all zero
where the voter gave no answer. `matrices[j, c, v]` is the chance that voter j says v when the truth is c.
"""

from typing import NamedTuple

import numpy as np

TINY = 1e-10
"""Keeps a logarithm and a ratio finite where nobody cast a vote."""
SETTLED = 1e-6
"""EM stops once no entry of a matrix moves by this much."""


class DawidSkene(NamedTuple):
    matrices: np.ndarray
    prior: np.ndarray


def e_step(votes: np.ndarray, model: DawidSkene) -> np.ndarray:
    """Eq. 7: P(c | votes) ∝ P(c) Π_j Π_v matrices[j, c, v]^votes[j, v].

    In log space, since a product over many voters underflows.
    """
    from_votes = np.einsum("njv,jcv->nc", votes, np.log(model.matrices + TINY), optimize=True)
    evidence = from_votes + np.log(model.prior + TINY)
    posterior = np.exp(evidence - evidence.max(axis=1, keepdims=True))
    return posterior / posterior.sum(axis=1, keepdims=True)


def m_step(votes: np.ndarray, posterior: np.ndarray, learn_prior: bool = True, smoothing: float = TINY) -> DawidSkene:
    """Eq. 8: matrices[j, c, v] ∝ Σ_i P(c | votes_i) votes[i, j, v]."""
    counts = np.einsum("nc,njv->jcv", posterior, votes, optimize=True) + smoothing
    classes = posterior.shape[1]
    prior = posterior.mean(axis=0) if learn_prior else np.full(classes, 1 / classes)
    return DawidSkene(counts / counts.sum(axis=2, keepdims=True), prior)


def average(votes: np.ndarray) -> np.ndarray:
    """Σ_j votes[j], normalised."""
    total = votes.sum(axis=1) + TINY
    return total / total.sum(axis=1, keepdims=True)


def harden(votes: np.ndarray) -> np.ndarray:
    """Each vote as one-hot, for its likeliest class."""
    return np.eye(votes.shape[-1], dtype=votes.dtype)[votes.argmax(axis=-1)]


def fit(votes: np.ndarray, learn_prior: bool = True, iterations: int = 100, smoothing: float = TINY) -> DawidSkene:
    """EM from the average vote, until the matrices settle."""
    model = m_step(votes, average(votes), learn_prior, smoothing)
    for _ in range(iterations - 1):
        previous = model
        model = m_step(votes, e_step(votes, model), learn_prior, smoothing)
        if np.abs(model.matrices - previous.matrices).max() < SETTLED:
            break
    return model
