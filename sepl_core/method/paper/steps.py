"""Train the paper's method, and add what a single new image needs: stored matrices and calibrated chances."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from sepl_core.method.common import dawid_skene, entropy, priors
from sepl_core.method.common.dawid_skene import DawidSkene
from sepl_core.method.common.label_check import LabelChecker
from sepl_core.method.common.outcome import Outcome, OutOfFold
from sepl_core.method.common.sample import LabelCheck, Sample, folds_by_group
from sepl_core.method.common.siblings import Groups
from sepl_core.method.common.temperature import fit_temperature
from sepl_core.method.paper.linear_panel import LinearPanel, merged_logits
from sepl_core.method.paper.probes import LinearProbes
from sepl_core.method.paper.probing import Probing
from sepl_core.seeds import rng_for
from sepl_core.settings import Settings

FOLDS = 3
VOTE_FLOOR = 0.01
"""Keeps one voter's certainty from outweighing all the others in the label check."""


def train(sample: Sample, settings: Settings, tick: Callable[[int, int], None]) -> Outcome:
    probing = Probing(sample, settings)
    votes = _out_of_fold_votes(probing, tick)
    tick(FOLDS, FOLDS + 1)
    probes, entropies = probing.train(np.arange(len(sample.rows)))
    assert isinstance(probes, LinearProbes)
    check = sample.reference.check if sample.reference else _check_labels(sample, votes)
    targets = sample.calibration_targets(check.flips)

    def calibrate(rows: np.ndarray) -> tuple[DawidSkene, float, OutOfFold]:
        """DS multiplies votes that are far from independent. A temperature tames it, and keeps its answers."""
        matrices = entropy.fit_matrices(votes[rows].numpy(), settings.aggregator, settings.learn_prior)
        logits = merged_logits(votes, settings.aggregator, matrices)
        temperature = fit_temperature([logits[rows]], targets.take(torch.from_numpy(rows)))
        return matrices, temperature, OutOfFold((logits / temperature).softmax(1).numpy(), None)

    matrices, temperature, out_of_fold = calibrate(sample.calibration_rows)
    names = [sample.layers[index].name for index in probing.layers]
    weights, biases = probing.on_raw_features(probes)
    return Outcome(
        panel=LinearPanel(names, probing.layers, weights, biases, settings.aggregator, matrices, temperature),
        out_of_fold=out_of_fold,
        recalibrated=lambda rows: calibrate(rows)[2],
        votes=votes,
        entropy=entropies,
        check=check,
        matrices=matrices.matrices,
        influence=_influence(matrices, settings.aggregator),
    )


def _out_of_fold_votes(probing: Probing, tick: Callable[[int, int], None]) -> Tensor:
    sample = probing.sample
    folds = folds_by_group(sample.groups, FOLDS, rng_for(probing.settings.seed, "folds"))
    votes = torch.empty(len(folds), len(probing.layers), sample.classes)
    for fold in np.unique(folds).tolist():
        tick(fold, FOLDS + 1)
        probes = probing.train(np.flatnonzero(folds != fold))[0]
        votes[folds == fold] = probing.votes(probes, probing.inputs[folds == fold])
    return votes


def _check_labels(sample: Sample, votes: Tensor) -> LabelCheck:
    """The standard method's check, on log votes that are scaled so that their plain mean is what it expects."""
    scores = (votes + VOTE_FLOOR).log() / priors.usual_scale(sample.classes)
    expected = torch.ones(votes.shape[1])
    return LabelChecker(sample, scores, expected, Groups(sample.groups, sample.groups_are_lesions)).check(scores)


def _influence(matrices: DawidSkene, aggregator: str) -> np.ndarray:
    """A voter counts by how far its vote shifts the classes' log odds."""
    shifts = np.log(matrices.matrices).std(axis=1).mean(axis=1) + dawid_skene.TINY
    return np.full(len(shifts), 1 / len(shifts)) if aggregator == "average" else shifts / shifts.sum()
