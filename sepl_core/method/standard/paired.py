"""The frozen network's panel and a tuned network's probe, as one answer.

    logits = a (the panel's logits) + b (the probe's) + bias

The panel's out-of-fold answers are honest for every image, and the probe's only for those that were set aside.
So only a, b and the bias rest on those few.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sepl_core.method.common import dawid_skene
from sepl_core.method.common.evidence import TINY, Targets
from sepl_core.method.common.optimise import minimise
from sepl_core.method.common.outcome import Outcome, OutOfFold
from sepl_core.method.common.sample import Sample
from sepl_core.method.common.temperature import fit_temperature
from sepl_core.method.standard.kernel_panel import KernelPanel
from sepl_core.method.standard.steps import MATRIX_SMOOTHING
from sepl_core.settings import TUNED_VOTER

USUAL_SHARES = torch.tensor([0.6, 0.5])
SHARE_DEVIATION = 0.5
"""Of the priors on log a and log b."""
BIAS_DEVIATION = 0.3


class Probe(NamedTuple):
    """Linear in the first of a layer's features."""

    weights: Tensor
    bias: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        return features[:, : len(self.weights)] @ self.weights + self.bias


class Blend(NamedTuple):
    shares: Tensor
    bias: Tensor

    def __call__(self, frozen: Tensor, tuned: Tensor) -> Tensor:
        return self.shares[0] * frozen + self.shares[1] * tuned + self.bias


@dataclass
class PairedPanel:
    """The tuned network's layer comes last."""

    frozen: KernelPanel
    probe: Probe
    blend: Blend

    @property
    def voters(self) -> list[tuple[str, list[int]]]:
        return [*self.frozen.voters, (TUNED_VOTER, [len(self.frozen.projections)])]

    def predict(self, layers: list[Tensor]) -> tuple[Tensor, Tensor]:
        scores = self.frozen.scores(layers[:-1])
        tuned = self.probe(layers[-1])
        votes = torch.cat([self.frozen.votes(scores), tuned.softmax(1)[:, None]], 1)
        return self.blend(self.frozen.stack(scores), tuned).softmax(1), votes

    def logits(self, layers: list[Tensor]) -> Tensor:
        return self.blend(self.frozen.logits(layers[:-1]), self.probe(layers[-1]))

    def layer_logits(self, member: int, features: Tensor) -> Tensor:
        is_frozen = member < len(self.frozen.members)
        return self.frozen.layer_logits(member, features) if is_frozen else self.probe(features)


@torch.no_grad()
def pair(sample: Sample, frozen: Outcome, probe: Probe, unseen_features: Tensor) -> Outcome:
    """For an image that the network trained on, the frozen panel answers alone and the probe casts no vote."""
    assert isinstance(frozen.panel, KernelPanel)
    unseen = sample.calibration_rows
    seen = np.delete(np.arange(len(sample.rows)), unseen)
    tuned = torch.zeros(len(sample.rows), sample.classes)
    tuned[unseen] = probe(unseen_features)
    targets = sample.calibration_targets(frozen.check.flips)
    log_shares = (frozen.check.posterior.sum(0) + 1).log()

    def calibrate(answers: OutOfFold, rows: np.ndarray) -> tuple[Blend, OutOfFold]:
        alone = [chances for chances in answers if chances is not None]
        settings = [torch.from_numpy(np.log(chances + TINY)) for chances in alone]
        known = targets.take(torch.from_numpy(rows))
        blend = _fit_blend(settings[0][rows], tuned[rows], known, log_shares)
        # No domain is new to the tuned network. At one that is, it is taken to slip as the frozen panel does.
        blended = [blend(logits, tuned + logits - settings[0]) for logits in settings]
        temperature = max(fit_temperature([logits[rows] for logits in blended], known), 1)
        chances = [(logits / temperature).softmax(1).numpy() for logits in blended]
        for ours, theirs in zip(chances, alone, strict=True):
            ours[seen] = theirs[seen]
        cooled = Blend(blend.shares / temperature, blend.bias / temperature)
        return cooled, OutOfFold(chances[0], chances[1] if len(chances) > 1 else None)

    blend, out_of_fold = calibrate(frozen.out_of_fold, unseen)
    own_votes = tuned.softmax(1)[:, None]
    own_votes[seen] = 0
    choices = dawid_skene.harden(own_votes[unseen].numpy())
    confusion = dawid_skene.m_step(choices, frozen.check.posterior[unseen].numpy(), smoothing=MATRIX_SMOOTHING)
    both = torch.stack([torch.from_numpy(frozen.out_of_fold.by_group[unseen] + TINY).log(), tuned[unseen]])
    spreads = blend.shares * (both - both.mean(2, keepdim=True)).std(1).mean(1)
    influence = (spreads / spreads.sum()).numpy()
    return frozen._replace(
        panel=PairedPanel(frozen.panel, probe, blend),
        out_of_fold=out_of_fold,
        recalibrated=lambda rows: calibrate(frozen.recalibrated(np.union1d(seen, rows)), rows)[1],
        votes=torch.cat([frozen.votes, own_votes], 1),
        matrices=np.concatenate([frozen.matrices, confusion.matrices]),
        influence=np.r_[influence[0] * frozen.influence, influence[1]],
    )


def _fit_blend(frozen: Tensor, tuned: Tensor, targets: Targets, log_shares: Tensor) -> Blend:
    """The probe knows nothing of how common a class is, so the bias starts from the part that the panel leaves out."""

    def blend_of(departures: Tensor, bias: Tensor) -> Blend:
        shares = USUAL_SHARES * departures.exp()
        return Blend(shares, bias + (1 - shares[0]) * (log_shares - log_shares.mean()))

    def loss(departures: Tensor, bias: Tensor) -> Tensor:
        fit = targets.losses(blend_of(departures, bias)(frozen, tuned)).sum()
        prior = (departures / SHARE_DEVIATION).square().sum() + (bias / BIAS_DEVIATION).square().sum()
        return (fit + prior / 2) / len(tuned)

    return blend_of(*minimise(loss, torch.zeros(2), torch.zeros(len(log_shares))))
