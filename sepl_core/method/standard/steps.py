"""Train the standard method: kernel probes, stacked through a flip matrix, then refitted on cleaned labels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sepl_core.features.pooling import Layer
from sepl_core.method.common import dawid_skene, entropy, siblings
from sepl_core.method.common.outcome import Outcome
from sepl_core.method.common.sample import Sample, chunks, folds_by_group
from sepl_core.method.common.stack import fit_stack
from sepl_core.method.standard.kernel_panel import KernelPanel, Member
from sepl_core.method.standard.landmarks import MOST, choose_landmarks
from sepl_core.method.standard.projection import fit_projection, joined
from sepl_core.method.standard.ridge import Ridge, choose_penalty, rbf
from sepl_core.seeds import rng_for

FOLDS = 5
CLEANED = 0.4
"""Cleaned labels want this much of the penalty that suits the given ones."""
PARTS = ("damping", "spanning", "siblings", "refit")
"""What the ablation can leave out."""


class Seat(NamedTuple):
    name: str
    layers: list[int]
    landmarks: int


@torch.no_grad()
def train(sample: Sample, seed: int, tick: Callable[[int, int], None], without: str = "") -> Outcome:
    rng = rng_for(seed, "standard")
    count = len(sample.rows)
    seats = _seats(sample.layers, without != "spanning")
    tick(0, 4)
    projections = [fit_projection(sample, i, rng, without != "damping") for i in range(len(sample.layers))]
    points = [
        torch.cat([project(sample.layer(i, some)) for some in chunks(count)]) for i, project in enumerate(projections)
    ]
    landmarks = choose_landmarks(points, rng)
    given = torch.eye(sample.classes)[sample.best_labels]
    few = rng.permutation(np.unique(sample.groups, return_index=True)[1])[:1200]
    apart = joined([layer[few] for layer in points])
    penalty = CLEANED * choose_penalty(rbf(apart, apart), given[few])
    tick(1, 4)
    shrink = min(1, (10_000 / count) ** 0.5)
    ridges = [
        Ridge(
            joined([points[i] for i in layers]),
            landmarks.take(layers, round(most * (shrink if most < MOST else 1))),
            penalty,
        )
        for _, layers, most in seats
    ]
    left_out = [ridge.leave_out(sample.groups) for ridge in ridges]
    tick(2, 4)

    def out_of_fold(targets: Tensor) -> Tensor:
        return torch.stack([scores(targets) for scores in left_out], 1)

    groups = np.arange(count) if without == "siblings" else sample.groups
    if sample.reference:
        targets = sample.reference.posterior
        flips = sample.reference.flips
        scores = out_of_fold(targets)
    else:
        targets = given
        scores = out_of_fold(given)
        # The flips are estimated once, here. Any later estimate would be made from labels already cleaned with it.
        stack, flips = fit_stack(scores, sample.evidence)

        def clean(scores: Tensor) -> Tensor:
            return siblings.posterior(stack(scores), sample.evidence, flips, groups)

        if without != "refit":
            targets = clean(scores)
            scores = _refitted(given, out_of_fold, clean, folds_by_group(sample.groups, FOLDS, rng))
    tick(3, 4)
    rows, known = sample.calibration()
    stack = fit_stack(scores[rows], known, flips)[0]
    members = [
        Member(seat.name, seat.layers, *ridge.solve(targets), fit_stack(scores[rows][:, [i]], known, flips, 4000)[0])
        for i, (seat, ridge) in enumerate(zip(seats, ridges, strict=True))
    ]
    if sample.reference:
        posterior = sample.reference.posterior
    else:
        posterior = siblings.posterior(stack(scores), sample.evidence, flips, groups)
    panel = KernelPanel(projections, landmarks, members, stack)
    logits = stack(scores)
    votes = panel.votes(scores)

    by_layer = votes[:, : len(sample.layers)].numpy()
    doubt = entropy.entropy(entropy.aggregate(by_layer, "soft", entropy.fit_matrices(by_layer, "soft", False)))
    matrices = dawid_skene.m_step(
        dawid_skene.harden(votes[rows].numpy()), posterior[rows].numpy(), smoothing=0.01
    ).matrices
    pull = (stack.weights * scores.std(0).mean(1)).numpy() + 1e-12
    return Outcome(panel, logits.softmax(1), votes, posterior, flips, doubt, matrices, pull / pull.sum())


def _refitted(
    given: Tensor, out_of_fold: Callable[[Tensor], Tensor], clean: Callable[[Tensor], Tensor], folds: np.ndarray
) -> Tensor:
    """Out-of-fold scores of a fit to cleaned labels.

    An image's label shapes its neighbours' cleaned labels, and through them its own score. So each fold is scored
    from labels that were cleaned while its own were hidden.
    """
    classes = given.shape[1]
    hidden = torch.from_numpy(folds[:, None] == np.arange(FOLDS))
    # A hidden label becomes the mean label, and the others are stretched to keep the scores' scale.
    shown = given.mean(0) + (given - given.mean(0))[:, None] * ~hidden[..., None] * FOLDS / (FOLDS - 1)
    # All folds go through side by side, since reading the ridges from memory is what takes the time.
    blind = out_of_fold(shown.flatten(1))
    scores = out_of_fold(torch.cat([clean(fold) for fold in blind.split(classes, 2)], 1))
    return scores.unflatten(2, (FOLDS, classes))[torch.arange(len(folds)), :, folds]


def _seats(layers: list[Layer], spanning: bool) -> list[Seat]:
    """The members that carry the answer get more landmarks."""
    seats = [Seat(layer.name, [i], 1536 if layer.depth > 0.9 else 768) for i, layer in enumerate(layers)]
    body = [i for i, layer in enumerate(layers) if not layer.is_head]
    deep = [i for i in body if layers[i].depth > 0.5]
    return [*seats, Seat("Deep layers", deep, 2048), Seat("All layers", body, MOST)] if spanning else seats
