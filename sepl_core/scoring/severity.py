"""How severe each image looks, by a measure that cannot have learnt any source's habit of grading."""

import numpy as np

from sepl_core.seeds import rng_for

FOLDS = 5
RIDGES = np.geomspace(0.01, 100, 9)
"""In multiples of the mean eigenvalue."""
TINY = 1e-12
"""Keeps a ratio finite where nothing varies."""


class Severity:
    """A ridge regression of the grade on the embedding, with both centred within each source.

    So it learns what makes one image worse than another of the same source, and nothing of how sources differ.
    """

    def __init__(self, embedding: np.ndarray, grades: np.ndarray, sources: np.ndarray, groups: np.ndarray) -> None:
        self.embedding = embedding
        folds = rng_for("severity").permutation(groups.max() + 1)[groups] % FOLDS
        guesses = np.zeros((len(grades), len(RIDGES)))
        for fold in np.unique(folds):
            others = folds != fold
            weights = _ridges(centred(embedding[others], sources[others]), grades[others])
            guesses[~others] = (embedding[~others] - embedding.mean(axis=0)) @ weights
        errors = centred(guesses - grades[:, None], sources)
        best = np.square(errors).sum(axis=0).argmin()
        self.seen = guesses[:, best]
        """In grades, from a fit without the image's group."""

        given = centred(grades, sources)
        seen = centred(self.seen, sources)
        self.slope = float(given @ seen / (given @ given + TINY))
        self.correlation = float(given @ seen / np.sqrt((given @ given) * (seen @ seen) + TINY))
        inputs = centred(embedding, sources)
        self.weights = _ridges(inputs, grades)[:, best]
        self.direction = given @ inputs / (given @ given + TINY)
        """How an image moves as its grade rises by one."""

    def drift(self, first: np.ndarray, second: np.ndarray) -> float:
        """How far the rest of their look could move the severity of the `first` images against the `second`.

        For a look of that size in a random direction, weights · look has the deviation |weights| |look| / √width.
        """
        apart = self.embedding[first].mean(axis=0) - self.embedding[second].mean(axis=0)
        look = apart - self.direction * (self.weights @ apart) / (self.weights @ self.direction)
        return float(np.linalg.norm(self.weights) * np.linalg.norm(look) / np.sqrt(len(look)))


def centred(values: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Less the mean of each one's stratum, column by column."""
    if values.ndim == 2:
        return np.column_stack([centred(column, strata) for column in values.T])
    return values - np.bincount(strata, values)[strata] / np.bincount(strata)[strata]


def _ridges(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(XᵀX + λI)⁻¹ Xᵀy = V (VᵀXᵀy / (eigenvalues + λ)) for each λ, as (width, RIDGES)."""
    eigenvalues, axes = np.linalg.eigh(inputs.T @ inputs)
    projected = targets @ inputs @ axes
    shrunk = projected[:, None] / (eigenvalues[:, None] + RIDGES * eigenvalues.mean() + TINY)
    return axes @ shrunk
