"""How many labels are wrong. A small study cannot say, so every rate is tried and none is simply believed.

L(rate) = max over scale, bias and the kinds of group of  P(labels | scores, rate) P(scale) P(bias) P(kinds)
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sepl_core.method.common import priors
from sepl_core.method.common.evidence import TINY, Evidence, FlipPattern, highest_rate
from sepl_core.method.common.optimise import minimise
from sepl_core.method.common.siblings import KINDS, Groups, Siblings

FIT_CELLS = 60_000
"""Images x classes. With that many, the rate is known to about a point."""
LEVELS = np.linspace(0.03, 0.99, 13)
"""√(rate / highest rate) at which L is computed. On this scale log L is close to a parabola."""
FINE = 500
"""The rates between them at which it is interpolated."""
SCRAMBLED = 0.2
"""A clerical rate from which to search for the optimum in which the trusted labels are mixed up wholesale."""
PLAUSIBLE_DROP = 1.92
"""Half of χ²(1) at 95%: rates whose log L is within this of the highest are not ruled out."""


class Hypothesis(NamedTuple):
    """One rate of wrong labels, and what best explains the labels at that rate."""

    rate: float
    log_scale: Tensor
    bias: Tensor
    kinds: Tensor
    clerical_logit: Tensor


class LabelModel:
    """The given labels, as explained by out-of-fold `merged` scores (images, classes) and a pattern of errors."""

    def __init__(self, merged: Tensor, evidence: Evidence, groups: Groups, pattern: FlipPattern) -> None:
        self.merged = merged
        self.evidence = evidence
        self.groups = groups
        self.pattern = pattern
        self.classes = merged.shape[1]
        self.siblings = Siblings(evidence, groups.codes)

    def hypotheses(self, rates: np.ndarray) -> list[Hypothesis]:
        """With trusted labels, the loss has a second minimum, in which those are mixed up wholesale."""
        sample = self._thinned()
        usual = sample._fit_in_turn(rates, priors.CLERICAL_RATE)
        if not self.evidence.trusted.any():
            return usual
        scrambled = sample._fit_in_turn(rates, SCRAMBLED)
        return [min(both, key=sample.loss) for both in zip(usual, scrambled, strict=True)]

    def loss(self, hypothesis: Hypothesis) -> Tensor:
        """-log L, before the maximum is taken."""
        logits = self.logits(hypothesis, self.merged)
        return (
            priors.scale_penalty(hypothesis.log_scale.exp(), self.classes)
            + priors.vanishing_class_penalty(logits)
            + priors.clerical_penalty(hypothesis.clerical_logit)
            + priors.kinds_penalty(hypothesis.kinds, self.groups.are_lesions)
            - self.siblings.log_likelihood(logits, self._log_chances(hypothesis), hypothesis.kinds)
        )

    def logits(self, hypothesis: Hypothesis, merged: Tensor) -> Tensor:
        """scale · merged + bias"""
        return hypothesis.log_scale.exp() * merged + hypothesis.bias

    def posterior(self, hypotheses: list[Hypothesis], merged: Tensor | None = None) -> Tensor:
        """P(true class | image, labels), averaged over equally likely hypotheses. Other scores may stand in."""
        merged = self.merged if merged is None else merged
        each = [
            self.siblings.posterior(self.logits(one, merged), self._log_chances(one), one.kinds) for one in hypotheses
        ]
        return torch.stack(each).mean(0)

    def rate_likelihood(self) -> RateLikelihood:
        """The profile likelihood: log L at each of LEVELS, and a spline between them."""
        from scipy.interpolate import CubicSpline  # slow to import, and a prediction never needs it

        sample = self._thinned()
        ceiling = highest_rate(self.classes)
        hypotheses = self.hypotheses(ceiling * LEVELS**2)
        log_likelihoods = -torch.stack([sample.loss(hypothesis) for hypothesis in hypotheses])
        scales = torch.stack([hypothesis.log_scale.exp() for hypothesis in hypotheses])
        flat_scales = scales.clamp(max=priors.usual_scale(self.classes))
        however_hard = log_likelihoods + priors.scale_penalty(flat_scales, self.classes)  # takes that penalty back
        levels = np.linspace(LEVELS[0], LEVELS[-1], FINE)
        spline = CubicSpline(LEVELS, torch.stack([log_likelihoods, however_hard], 1))
        return RateLikelihood(ceiling * levels**2, *spline(levels).T)

    def _fit_in_turn(self, rates: np.ndarray, clerical_rate: float) -> list[Hypothesis]:
        """Each fit starts from the one before."""
        counts = self.evidence.labels.bincount(minlength=self.classes) + 1.0
        scale = torch.tensor(priors.usual_scale(self.classes))
        free = [scale.log(), counts.log(), torch.zeros(KINDS), torch.tensor(clerical_rate).logit()]
        found = []
        for rate in rates.tolist():
            free = minimise(lambda *parts, rate=rate: self.loss(Hypothesis(rate, *parts)), *free, tolerance=1e-6)
            found.append(Hypothesis(rate, *free))
        return found

    def _log_chances(self, hypothesis: Hypothesis) -> Tensor:
        flips = self.pattern.flips(hypothesis.rate)
        return (self.evidence.label_chances(flips, hypothesis.clerical_logit.sigmoid()) + TINY).log()

    def _thinned(self) -> LabelModel:
        """Evenly spaced whole groups, with about FIT_CELLS cells in all."""
        stride = math.ceil(self.merged.numel() / FIT_CELLS)
        if stride == 1:
            return self
        rows = torch.nonzero(self.siblings.codes % stride == 0)[:, 0]
        groups = self.groups._replace(codes=self.groups.codes[rows.numpy()])
        return LabelModel(self.merged[rows], self.evidence.take(rows), groups, self.pattern)


class RateLikelihood(NamedTuple):
    rates: np.ndarray
    log_likelihood: np.ndarray
    however_hard: np.ndarray
    """The same with no prior against a task that the network cannot learn, which would rule out clean labels."""

    def quantiles(self, prior: priors.LogitNormal, count: int) -> np.ndarray:
        """`count` equally likely rates that stand for the posterior: the mean of each slice of it.

        A slice holds 1 / count of the mass, so its mean is count · ∫_slice rate · posterior(rate).
        """
        rates = torch.from_numpy(self.rates)
        log_widths = np.log(np.gradient(rates.logit().numpy()))  # the prior is a density in logit(rate)
        log_posterior = torch.from_numpy(self.log_likelihood + log_widths) - prior.penalty(rates)
        posterior = log_posterior.softmax(0).numpy()
        mass = np.r_[0, posterior.cumsum()]
        moment = np.r_[0, (posterior * self.rates).cumsum()]
        moment_at_cuts = np.interp(np.linspace(0, 1, count + 1), mass, moment)
        return count * np.diff(moment_at_cuts)

    def mean(self, prior: priors.LogitNormal) -> float:
        return float(self.quantiles(prior, 1)[0])

    def not_ruled_out(self) -> np.ndarray:
        """The ends of the 95% likelihood interval. It uses no prior on the rate, so it holds whatever the truth."""
        plausible = self.rates[self.however_hard >= self.however_hard.max() - PLAUSIBLE_DROP]
        return plausible[[0, -1]]
