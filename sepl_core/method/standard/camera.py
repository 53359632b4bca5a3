"""How hard to damp what a camera changes. Colour is evidence on skin, so held-out domains decide."""

import numpy as np
import torch

from sepl_core.method.common.sample import Sample
from sepl_core.method.standard.landmarks import draw_landmarks, landmark_count
from sepl_core.method.standard.projection import Subspace, joined
from sepl_core.method.standard.ridge import Ridge

WEIGHTS = (0.0, 1.0, 4.0)
ROWS = 2500
LANDMARKS = 768
"""Both make the trial a small fraction of the real fit."""
PENALTY = 1.0
SLACK = 0.002
"""Damping may cost this share more error: the next clinic's camera can differ by more than the study's own do."""


def choose_camera_weight(sample: Sample, subspaces: list[Subspace], rng: np.random.Generator) -> float:
    """The strongest of WEIGHTS under which one probe on all layers does as well on held-out domains as under any."""
    if sample.domain_folds is None or not len(sample.camera_moves):
        return 0.0
    rows = np.sort(rng.permutation(len(sample.rows))[:ROWS])
    layers = [sample.layer(index, rows) for index in range(len(subspaces))]
    targets = torch.eye(sample.classes)[sample.best_labels[rows]]
    folds = sample.domain_folds[rows]
    count = min(LANDMARKS, landmark_count(len(rows)))
    seed = rng.integers(2**31)

    def held_out_error(weight: float) -> float:
        points = joined([space.projection(weight)(layer) for space, layer in zip(subspaces, layers, strict=True)])
        landmarks = draw_landmarks([points], count, np.random.default_rng(seed)).take([0], count)
        scores = Ridge(points, landmarks, PENALTY, device=sample.device).leave_out(folds)(targets)
        return float((scores - targets).square().mean())

    errors = np.array([held_out_error(weight) for weight in WEIGHTS])
    return float(np.array(WEIGHTS)[errors <= (1 + SLACK) * errors.min()].max())
