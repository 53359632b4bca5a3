"""Train the paper's method, and add what a single new image needs: stored matrices and calibrated chances."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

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
from sepl_core.method.paper.linear_panel import LinearPanel, Merge
from sepl_core.method.paper.probes import LinearProbes, Probes
from sepl_core.method.paper.probing import Probing
from sepl_core.seeds import rng_for
from sepl_core.settings import Settings

FOLDS = 3
"""Of the groups, for the out-of-fold votes. Each costs a whole fit."""
VOTE_FLOOR = 0.01
"""Keeps one voter's certainty from outweighing all the others in the label check."""
FEWEST_COUNTED = 2
"""Voters. One alone has nothing to be merged with."""


class Fitted(NamedTuple):
    """All that is fitted on the device, back on the CPU."""

    layers: list[int]
    weights: list[Tensor]
    biases: list[Tensor]
    entropy: np.ndarray
    by_group: Tensor
    """Votes from probes that never saw the image's group."""
    by_domain: Tensor | None
    """The same for its domain, where that can choose the voters."""


def train(sample: Sample, settings: Settings, tick: Callable[[int, int], None]) -> Outcome:
    with sample.fitting():
        fitted = _fit(sample, settings, tick)
    votes = fitted.by_group
    merge = _choose_voters(sample, fitted, Merge(settings.aggregator, settings.learn_prior))
    check = sample.reference.check if sample.reference else _check_labels(sample, votes)
    targets = sample.calibration_targets(check.flips)

    def calibrate(rows: np.ndarray) -> tuple[DawidSkene, float, OutOfFold]:
        """DS multiplies votes that are far from independent. A temperature tames it, and keeps its answers."""
        matrices = merge.fit(votes[rows].numpy())
        logits = merge.logits(votes, matrices)
        temperature = fit_temperature([logits[rows]], targets.take(torch.as_tensor(rows)))
        return matrices, temperature, OutOfFold((logits / temperature).softmax(1).numpy(), None)

    matrices, temperature, out_of_fold = calibrate(sample.calibration_rows)
    panel = LinearPanel(
        names=[sample.layers[index].name for index in fitted.layers],
        layers=fitted.layers,
        weights=fitted.weights,
        biases=fitted.biases,
        aggregator=merge.aggregator,
        matrices=matrices,
        temperature=temperature,
        skipped=merge.skipped,
        sharpness=merge.sharpness,
    )
    of_every_voter = entropy.fit_matrices(votes[sample.calibration_rows].numpy(), merge.aggregator, merge.learn_prior)
    return Outcome(
        panel=panel,
        out_of_fold=out_of_fold,
        recalibrated=lambda rows: calibrate(rows)[2],
        votes=votes,
        entropy=fitted.entropy,
        check=check,
        matrices=of_every_voter.matrices,
        influence=np.r_[np.zeros(merge.skipped), _influence(matrices, merge.aggregator)],
    )


def _fit(sample: Sample, settings: Settings, tick: Callable[[int, int], None]) -> Fitted:
    groups = folds_by_group(sample.groups, FOLDS, rng_for(settings.seed, "folds"))
    # A network that trained on the labels has seen every domain, so none can be held out from it.
    domains = None if sample.reference else sample.domain_folds
    fits = 1 + FOLDS + (0 if domains is None else int(domains.max()) + 1)
    done = itertools.count()
    probing = Probing(sample, settings)

    def trained_on(chosen: np.ndarray) -> Probes:
        tick(next(done), fits)
        return probing.train(np.flatnonzero(chosen))

    def out_of_fold(folds: np.ndarray) -> Tensor:
        votes = torch.zeros(len(folds), len(probing.layers), sample.classes)
        for fold in np.unique(folds[folds >= 0]).tolist():
            left_out = np.flatnonzero(folds == fold)
            votes[left_out] = probing.images.take(left_out).votes(trained_on(folds != fold))
        return votes.cpu()

    by_group = out_of_fold(groups)
    by_domain = None if domains is None else out_of_fold(domains)
    probes = trained_on(np.ones(len(groups), bool))
    assert isinstance(probes, LinearProbes)
    weights, biases = probing.on_raw_features(probes)
    entropies = entropy.entropy(probing.merged(probing.images.votes(probes)))
    return Fitted(probing.layers, weights, biases, entropies, by_group, by_domain)


def _choose_voters(sample: Sample, fitted: Fitted, merge: Merge) -> Merge:
    """Shallow layers read style, and mislead where it changes. Skip as many as serves the held-out domains best."""
    if fitted.by_domain is None or sample.domain_folds is None:
        return merge
    in_a_domain = sample.domain_folds >= 0
    votes = fitted.by_domain.numpy()[in_a_domain]

    def agreement(option: Merge) -> float:
        named = option.chances(votes, option.fit(fitted.by_group.numpy())).argmax(axis=1)
        return float((named == sample.best_labels[in_a_domain]).mean())

    most_skipped = max(0, len(fitted.layers) - FEWEST_COUNTED)
    return max((merge._replace(skipped=count) for count in range(most_skipped + 1)), key=agreement)


def _check_labels(sample: Sample, votes: Tensor) -> LabelCheck:
    """The standard method's check, on log votes that are scaled so that their plain mean is what it expects."""
    scores = (votes + VOTE_FLOOR).log() / priors.usual_scale(sample.classes)
    expected = torch.ones(votes.shape[1])
    return LabelChecker(sample, scores, expected, Groups(sample.groups, sample.groups_are_lesions)).check(scores)


def _influence(matrices: DawidSkene, aggregator: str) -> np.ndarray:
    """A voter counts by how far its vote shifts the classes' log odds: mean_v std_c log matrices[j, c, v]."""
    shifts = np.log(matrices.matrices).std(axis=1).mean(axis=1) + dawid_skene.TINY
    return np.full(len(shifts), 1 / len(shifts)) if aggregator == "average" else shifts / shifts.sum()
