"""Which labels are wrong, from out-of-fold scores."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sepl_core.method.common import priors
from sepl_core.method.common.error_rate import LabelModel
from sepl_core.method.common.evidence import Evidence
from sepl_core.method.common.sample import LabelCheck, Sample
from sepl_core.method.common.siblings import Groups
from sepl_core.method.common.stack import fit_stack, fit_stack_and_pattern
from sepl_core.scoring.suspicion import p_wrong

RATES_AVERAGED = 5
"""Quantiles of the rate's posterior that stand for all of it. Each costs a fit."""
HIDDEN_ERRORS = 1.75
"""People err where the image misleads, and such errors look right. In 1,000 images of CIFAR-10N, there are this many
errors for each that is estimated."""


class Noise(NamedTuple):
    """What the first round of scores says about the errors.

    It is estimated once. Any later estimate would be made from labels that were already cleaned with it.
    """

    model: LabelModel
    rates: np.ndarray
    """Equally likely rates, for judging labels."""
    flips: Tensor
    """For calibrating the answers."""
    limits: np.ndarray
    """The lowest and the highest rate that cannot be ruled out."""


class LabelChecker:
    """`expected` is the prior on the members' shares. `groups` are the images that are evidence for each other."""

    def __init__(self, sample: Sample, scores: Tensor, expected: Tensor, groups: Groups) -> None:
        self.sample = sample
        self.expected = expected
        self.stack, pattern = fit_stack_and_pattern(scores, sample.evidence, expected)
        self.noise = _estimate(LabelModel(self.stack.merge(scores), sample.evidence, groups, pattern))
        self.hypotheses = self.noise.model.hypotheses(self.noise.rates)

    def clean(self, scores: Tensor) -> Tensor:
        """P(true class | image, labels), for scores like the first round's."""
        return self.noise.model.posterior(self.hypotheses, self.stack.merge(scores))

    def check(self, scores: Tensor) -> LabelCheck:
        """From the final scores. Only `suspicion` and `interval` know which labels are trusted, so no answer does."""
        merged = fit_stack(scores, self.sample.evidence.under(self.noise.flips), self.expected).merge(scores)
        model = self._relabelled(merged, self.sample.evidence)
        hypotheses = model.hypotheses(self.noise.rates)
        posterior = model.posterior(hypotheses)
        suspicion = posterior
        noise = self.noise
        if self.sample.trusted.any():
            evidence = self.sample.evidence._replace(trusted=torch.from_numpy(self.sample.trusted))
            noise = _estimate(self._relabelled(self.noise.model.merged, evidence))
            model = self._relabelled(merged, evidence)
            hypotheses = model.hypotheses(noise.rates)
            suspicion = model.posterior(hypotheses)
        from_image = torch.stack([model.logits(hypothesis, merged).softmax(1) for hypothesis in hypotheses]).mean(0)
        interval = self._interval(noise, suspicion)
        return LabelCheck(from_image, posterior, suspicion, self.noise.flips, interval)

    def _relabelled(self, merged: Tensor, evidence: Evidence) -> LabelModel:
        return LabelModel(merged, evidence, self.noise.model.groups, self.noise.model.pattern)

    def _interval(self, noise: Noise, suspicion: Tensor) -> tuple[float, float]:
        """The share of wrong labels at the lowest and the highest rate, two deviations of the count further out."""
        labels = self.sample.best_labels
        lowest, highest = noise.model.hypotheses(noise.limits)
        fewest = p_wrong(noise.model.posterior([lowest]).numpy(), labels)
        most = p_wrong(noise.model.posterior([highest]).numpy(), labels)
        low = np.floor(fewest.sum() - 2 * _deviation(fewest)) / len(labels)
        high = HIDDEN_ERRORS * (most.sum() + 2 * _deviation(most)) / len(labels)
        estimate = p_wrong(suspicion.numpy(), labels).mean()
        return float(np.clip(low, 0, estimate)), float(np.clip(high, estimate, 1))


def _estimate(model: LabelModel) -> Noise:
    likelihood = model.rate_likelihood()
    rates = likelihood.quantiles(priors.SCEPTICAL, RATES_AVERAGED)
    flips = model.pattern.flips(likelihood.mean(priors.OPEN_MINDED))
    return Noise(model, rates, flips, likelihood.not_ruled_out())


def _deviation(chances: np.ndarray) -> float:
    """Of a sum of independent Bernoulli variables: √Σ p (1 - p)."""
    return float(np.sqrt(chances @ (1 - chances)))
