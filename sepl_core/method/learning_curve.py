"""What more cases would bring, from how a quick linear probe does with fewer."""

import numpy as np
import torch

from sepl_core.method.common.outcome import Outcome
from sepl_core.method.common.sample import Sample, chunks, folds_by_group
from sepl_core.method.similarity import FIT_ROWS, WIDTH, projections_of

FOLDS = 5
SHARES = (0.25, 0.5, 1.0)
"""Of the groups outside each fold. Each is twice the last."""
ANSWERS = 3000
MOST_REPEATS = 10
"""A small study is dealt into folds again until each point rests on about ANSWERS answers."""
PENALTY = 1.0


def as_the_model_sees(sample: Sample, outcome: Outcome, rng: np.random.Generator) -> np.ndarray:
    """The training images' leading components, with each layer weighted by its share in the answer."""
    shares = np.zeros(len(sample.layers))
    for (_, layers), influence in zip(outcome.panel.voters, outcome.influence, strict=True):
        shares[layers] += influence / len(layers)
    projections = projections_of(sample, outcome.panel, rng)

    def points(rows: np.ndarray | slice) -> torch.Tensor:
        return torch.cat(
            [shares[i] ** 0.5 * project(sample.layer(i, rows)) for i, project in enumerate(projections)], 1
        )

    some = points(rng.permutation(len(sample.rows))[:FIT_ROWS])
    axes = torch.linalg.svd(some, full_matrices=False).Vh[:WIDTH].T
    return torch.cat([points(rows) @ axes for rows in chunks(len(sample.rows))]).numpy()


def learning_curve(
    points: np.ndarray, labels: np.ndarray, groups: np.ndarray, rng: np.random.Generator
) -> list[tuple[int, float]]:
    """For each of SHARES: how many images the probe learnt from, and its balanced accuracy on the others."""
    codes = np.unique(groups, return_inverse=True)[1]
    labels = np.unique(labels, return_inverse=True)[1]
    repeats = min(MOST_REPEATS, -(-ANSWERS // len(labels)))
    right = np.zeros((len(SHARES), len(labels)))
    for _ in range(repeats):
        folds = folds_by_group(groups, FOLDS, rng)
        for fold in np.unique(folds):
            tested = folds == fold
            others = rng.permutation(np.unique(codes[~tested]))
            for point, share in enumerate(SHARES):
                learnt = np.isin(codes, others[: max(1, round(share * len(others)))])
                named = _probe(points[learnt], labels[learnt], points[tested])
                right[point, tested] += (named == labels[tested]) / repeats
    sensitivities = [np.bincount(labels, hits) / np.bincount(labels) for hits in right]
    images = len(labels) * (FOLDS - 1) / FOLDS
    return [(round(share * images), float(each.mean())) for share, each in zip(SHARES, sensitivities, strict=True)]


def _probe(points: np.ndarray, labels: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Ridge regression in which each class weighs the same: (XᵀDX + penalty I)⁻¹ XᵀDY, about the weighted mean."""
    classes, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    weights = (len(labels) / len(classes) / counts[codes]).astype(np.float32)
    centre = np.average(points, axis=0, weights=weights)
    centred = points - centre
    weighted = weights[:, None] * centred
    gram = weighted.T @ centred + PENALTY * np.eye(points.shape[1], dtype=np.float32)
    solution = np.linalg.solve(gram, weighted.T @ np.eye(len(classes), dtype=np.float32)[codes])
    return classes[((new - centre) @ solution).argmax(axis=1)]
