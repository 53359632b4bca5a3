"""From a clinic's labelled images to an adapted panel and rule."""

from typing import NamedTuple

import numpy as np
import torch

from sepl_core.clinic.visit import Visit
from sepl_core.method.adaptation import ERROR_RATE, Fit
from sepl_core.method.common.evidence import FlipPattern
from sepl_core.method.common.outcome import OutOfFold
from sepl_core.method.common.rule import Aims, Cases, Rule, fit_rule
from sepl_core.method.common.sample import Sample, folds_by_group
from sepl_core.seeds import rng_for

FOLDS = 5
LEAST_SHARE = 0.01
"""A few labels cannot show that a class is rarer than this."""


class Lesson(NamedTuple):
    sample: Sample
    fit: Fit
    folds: np.ndarray
    chances: np.ndarray
    """For every image of the study. For one that taught, from a fit without its fold."""
    truth: np.ndarray
    """P(true class | image, any label that taught)"""


def learn(visit: Visit, sample: Sample) -> Lesson:
    clinic = visit.clinic
    rows = sample.rows
    evidence = sample.evidence
    fit = clinic.fit(rows, evidence)
    chances = clinic.logits(fit).softmax(1)
    folds = folds_by_group(sample.groups, FOLDS, rng_for("adaptation"))
    for fold in np.unique(folds):
        others = np.flatnonzero(folds != fold)
        without = clinic.fit(rows[others], evidence.take(torch.from_numpy(others)))
        left_out = np.flatnonzero(np.isin(visit.data.groups, sample.groups[folds == fold]))
        chances[left_out] = clinic.logits(without, left_out).softmax(1)
    truth = chances.clone()
    truth[rows] *= evidence.under(FlipPattern.uniform(sample.classes).flips(ERROR_RATE)).chances
    return Lesson(sample, fit, folds, chances.numpy(), (truth / truth.sum(1, keepdim=True)).numpy())


def rule_for(visit: Visit, lesson: Lesson, among: np.ndarray) -> Rule:
    """Set on the images `among`, labelled or not, since those that were chosen to teach are not typical."""
    unlabelled = 1 - float(np.isin(among, lesson.sample.rows).mean())
    aims = Aims(visit.serious, visit.about.settings.sensitivity, fair=True, least_share=LEAST_SHARE, assumed=unlabelled)
    cases = Cases(lesson.truth[among], visit.data.groups[among], visit.data.domains[among])
    return fit_rule(OutOfFold(lesson.chances[among], None), cases, aims)
