"""Train the standard method. The steps are numbered as in docs/method.md.

Step 1, pooling, is done by `features/`. Step 7 ends with the rule, which both methods share.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sepl_core.method.common import dawid_skene, entropy
from sepl_core.method.common.label_check import LabelChecker
from sepl_core.method.common.outcome import Outcome
from sepl_core.method.common.sample import LabelCheck, Sample, folds_by_group
from sepl_core.method.common.siblings import Groups
from sepl_core.method.standard.calibration import Calibration
from sepl_core.method.standard.camera import choose_camera_weight
from sepl_core.method.standard.kernel_panel import KernelPanel, Member
from sepl_core.method.standard.probes import MemberPlan, Probes, single_layers, spanning
from sepl_core.method.standard.projection import Projection, Subspace
from sepl_core.seeds import rng_for

STAGES = 4
FOLDS = 5
MATRIX_SMOOTHING = 0.01
"""Gives a class that never occurs a flat row."""


class Cleaned(NamedTuple):
    targets: Tensor
    """What the members are finally fitted to."""
    scores: Tensor
    """Their out-of-fold scores for those targets."""
    check: LabelCheck


class Standard:
    """One training. The ablation leaves a step out by overriding its method."""

    def __init__(self, sample: Sample, seed: int) -> None:
        self.sample = sample
        self.rng = rng_for(seed, "standard")

    @torch.no_grad()
    def train(self, tick: Callable[[int, int], None]) -> Outcome:
        tick(0, STAGES)
        projections = self.damp()
        tick(1, STAGES)
        probes = Probes(self.sample, projections, self.members(), self.rng)
        tick(2, STAGES)
        cleaned = self.clean_labels(probes)
        tick(3, STAGES)
        return self.calibrate(probes, cleaned)

    def damp(self) -> list[Projection]:
        """Step 2."""
        subspaces = [Subspace(self.sample, index, self.rng) for index in range(len(self.sample.layers))]
        camera_weight = choose_camera_weight(self.sample, subspaces, self.rng)
        return [subspace.projection(camera_weight) for subspace in subspaces]

    def members(self) -> list[MemberPlan]:
        """The probes of step 3."""
        return single_layers(self.sample.layers) + spanning(self.sample.layers)

    def clean_labels(self, probes: Probes) -> Cleaned:
        """Steps 4 to 6. A network that trained on the labels cannot judge them, and takes its reference's word."""
        if reference := self.sample.reference:
            return Cleaned(reference.check.posterior, probes.out_of_fold(reference.check.posterior), reference.check)
        first_scores = probes.out_of_fold(probes.given)
        checker = LabelChecker(self.sample, first_scores, probes.expected, self.siblings())
        targets, scores = self.refit(probes, checker, first_scores)
        return Cleaned(targets, scores, checker.check(scores))

    def siblings(self) -> Groups:
        """The groups of step 5, whose images are evidence for each other."""
        return Groups(self.sample.groups, self.sample.groups_are_lesions)

    def refit(self, probes: Probes, checker: LabelChecker, first_scores: Tensor) -> tuple[Tensor, Tensor]:
        """Step 6: the cleaned labels, and the out-of-fold scores of a fit to them.

        An image's label shapes its neighbours' cleaned labels, and through them its own score. So each fold is scored
        from labels that were cleaned while its own were hidden.
        """
        folds = folds_by_group(self.sample.groups, FOLDS, self.rng)
        visible = torch.from_numpy(folds[:, None] != np.arange(FOLDS))
        # A hidden label becomes the mean label, and the others are stretched to keep the scores' scale.
        mean = probes.given.mean(0)
        shown = mean + (probes.given - mean)[:, None] * visible[..., None] * FOLDS / (FOLDS - 1)
        # All folds go through side by side, since reading the ridges from memory is what takes the time.
        blind_scores = probes.out_of_fold(shown.flatten(1)).split(self.sample.classes, 2)
        blind_targets = torch.cat([checker.clean(scores) for scores in blind_scores], 1)
        by_fold = probes.out_of_fold(blind_targets).unflatten(2, (FOLDS, self.sample.classes))
        return checker.clean(first_scores), by_fold[torch.arange(len(folds)), :, folds]

    def calibrate(self, probes: Probes, cleaned: Cleaned) -> Outcome:
        """Step 7."""
        calibration = Calibration(self.sample, probes, cleaned.targets, cleaned.scores, cleaned.check.flips)
        rows = self.sample.calibration_rows
        stack = calibration.stack(rows)
        members = [
            Member(plan.name, plan.layers, *ridge.solve(cleaned.targets), calibration.own_stack(index, rows))
            for index, (plan, ridge) in enumerate(zip(probes.plans, probes.ridges, strict=True))
        ]
        panel = KernelPanel(probes.projections, probes.landmarks, members, stack)
        votes = panel.votes(cleaned.scores)
        choices = dawid_skene.harden(votes[rows].numpy())
        confusions = dawid_skene.m_step(choices, cleaned.check.posterior[rows].numpy(), smoothing=MATRIX_SMOOTHING)
        logit_spread = (stack.weights * cleaned.scores.std(0).mean(1)).numpy() + dawid_skene.TINY
        return Outcome(
            panel=panel,
            out_of_fold=calibration.out_of_fold(stack),
            recalibrated=calibration.recalibrated,
            votes=votes,
            entropy=entropy.of_votes(votes[:, : len(self.sample.layers)].numpy()),
            check=cleaned.check,
            matrices=confusions.matrices,
            influence=logit_spread / logit_spread.sum(),
        )
