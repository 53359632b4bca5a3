"""Which images teach most: those whose labels would most reduce the doubt about all the others."""

import numpy as np
import torch
from torch import Tensor

LIKE_ANSWERS = 4.0
"""How far one label speaks for other images that get the same answer, against about 6 for an image's own features."""
LABEL_NOISE = 4.0
"""A label tells as much about a logit as a reading with the variance LABEL_NOISE / (1 - Σ p²)."""
LEAST_DOUBT = 0.02
RARITY_POWER = 0.5


def most_instructive(points: Tensor, chances: Tensor, known: int, count: int) -> np.ndarray:
    """Up to `count` of the rows after the first `known`, which have a label or will get one. The best comes first.

    With K the Gaussian process's covariance, a label for i lowers the weighted variance of all images by
    Σ_j w_j K_ij² / (K_ii + noise_i). Here w is an image's doubt, with rare classes counting more.
    """
    covariance = points @ points.T + 1 + LIKE_ANSWERS * chances @ chances.T
    noise = LABEL_NOISE / (1 - chances.square().sum(1)).clamp_min(LEAST_DOUBT)
    doubt = (chances * (1 - chances) / (chances.mean(0) + 1e-6) ** RARITY_POWER).sum(1)

    def learn(row: int) -> None:
        column = covariance[row].clone()
        covariance.addr_(column, column, alpha=-1 / float(column[row] + noise[row]))

    for row in range(known):
        learn(row)
    chosen: list[int] = []
    for _ in range(min(count, len(points) - known)):
        worth = doubt @ covariance.square() / (covariance.diagonal() + noise)
        worth[[*range(known), *chosen]] = -torch.inf
        chosen.append(int(worth.argmax()))
        learn(chosen[-1])
    return np.array(chosen, int)
