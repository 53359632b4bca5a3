"""One fit of the paper's probes: warm up, then repeat Dawid-Skene, the entropy split and MixMatch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sepl_core.method.common import entropy
from sepl_core.method.common.arrays import standardiser
from sepl_core.method.common.sample import Sample, chunks
from sepl_core.method.paper.mixmatch import GUESS_SHARPNESS, mixmatch_loss
from sepl_core.method.paper.probes import LinearProbes, LstmProbes
from sepl_core.seeds import rng_for, seed_for
from sepl_core.settings import Settings

SCALE_ROWS = 4096
SCALE_FLOOR = 0.05
BATCH = 256
WARM_UP_STEPS = 150
ROUND_STEPS = 60
USUAL_STUDY = 8000
"""Larger studies get more steps in proportion."""
WEIGHT_DECAY = 0.003
LEARNING_RATE = 1.2
"""Divided by the layer's width, so that wide and narrow layers move their logits equally fast."""
BIAS_RATE = 0.03
LSTM_RATE = 0.002
LSTM_DECAY = 0.01


class Probing:
    """The voters: probes on the deepest layers, and the network's own head if it has one."""

    def __init__(
        self, sample: Sample, settings: Settings, kind: type[LinearProbes | LstmProbes] = LinearProbes
    ) -> None:
        self.sample = sample
        self.settings = settings
        self.kind = kind
        self.layers = list(range(len(sample.layers)))[-settings.voters :]
        self.widths = [sample.layers[i].plain for i in self.layers]
        self.probed = len(self.layers) - sample.layers[-1].is_head
        some = self._raw(rng_for(settings.seed, "scale").permutation(len(sample.rows))[:SCALE_ROWS], sample)
        means, scales = zip(*(standardiser(part, SCALE_FLOOR) for part in some.split(self.widths, 1)), strict=True)
        self.mean = torch.cat(means)
        self.scale = torch.cat(scales)
        if self.probed < len(self.layers):  # the head's logits are its vote, as they are
            self.mean[-sample.classes :] = 0
            self.scale[-sample.classes :] = 1
        self.inputs = self.standardise(sample)

    def standardise(self, sample: Sample) -> Tensor:
        parts = (self._raw(some, sample) for some in chunks(len(sample.rows)))
        return torch.cat([((part - self.mean) / self.scale).half() for part in parts])

    def train(self, rows: np.ndarray) -> tuple[nn.Module, np.ndarray]:
        """Algorithm 1 on these rows: the probes, and the entropy of the merged vote on each row."""
        rng = rng_for(self.settings.seed, "paper")
        torch.manual_seed(seed_for(self.settings.seed, "probes"))
        probes = self.kind(self.widths[: self.probed], self.sample.classes)
        # About these rows' own mean. Were it the whole study's, it would point away from the rows that are left out.
        centre = self._mean_of(rows)
        inputs = self.inputs[rows].sub_(centre)
        labels = torch.eye(self.sample.classes)[self.sample.best_labels[rows]]
        reviewed = self.sample.reviewed[rows] >= 0

        def merged() -> np.ndarray:
            votes = self.votes(probes, inputs).numpy()
            return entropy.merged(votes, self.settings.train_aggregator, self.settings.learn_prior)

        def logits(features: Tensor) -> Tensor:
            return probes(list(features.split(self.widths, 1))[: self.probed])

        def warm_up(batch: Tensor) -> Tensor:
            return -(labels[batch, None] * logits(inputs[batch].float()).log_softmax(2)).sum((1, 2)).mean()

        def semi_supervised(batch: Tensor) -> Tensor:
            return mixmatch_loss(logits, inputs[batch].float(), targets[batch], unlabelled[batch], rng)

        if self.probed:
            _descend(probes, warm_up, len(rows), WARM_UP_STEPS, rng)
        for _ in range(self.settings.rounds if self.probed else 0):
            posterior = merged()
            ambiguous = entropy.highest(entropy.entropy(posterior), self.settings.gamma)
            unlabelled = torch.from_numpy(ambiguous & ~reviewed)
            guesses = torch.from_numpy(entropy.sharpen(posterior, GUESS_SHARPNESS)).float()
            targets = guesses.where(unlabelled[:, None], labels)
            _descend(probes, semi_supervised, len(rows), ROUND_STEPS, rng)
        entropies = entropy.entropy(merged())
        probes.absorb(list(centre.split(self.widths))[: self.probed])
        return probes, entropies

    @torch.no_grad()
    def votes(self, probes: nn.Module, inputs: Tensor) -> Tensor:
        def vote(features: Tensor) -> Tensor:
            layers = list(features.float().split(self.widths, 1))
            own = [probes(layers[: self.probed])] if self.probed else []
            return torch.cat([*own, *(head[:, None] for head in layers[self.probed :])], 1).softmax(2)

        return torch.cat([vote(inputs[some]) for some in chunks(len(inputs))])

    def on_raw_features(self, probes: LinearProbes) -> tuple[list[Tensor], list[Tensor]]:
        """Each voter's weights and bias: ((x - mean) / scale) W + b = x (W / scale) + b - mean (W / scale)."""
        heads = len(self.layers) - self.probed
        fitted = [*(weights.detach() for weights in probes.weights), *[torch.eye(self.sample.classes)] * heads]
        offsets = [*probes.bias.detach(), *[torch.zeros(self.sample.classes)] * heads]
        weights = [w / scale[:, None] for w, scale in zip(fitted, self.scale.split(self.widths), strict=True)]
        biases = [b - mean @ w for b, mean, w in zip(offsets, self.mean.split(self.widths), weights, strict=True)]
        return weights, biases

    def _mean_of(self, rows: np.ndarray) -> Tensor:
        """Of the standardised inputs. A head's logits stay as they are."""
        mean = torch.stack([self.inputs[rows[some]].float().sum(0) for some in chunks(len(rows))]).sum(0) / len(rows)
        mean[sum(self.widths[: self.probed]) :] = 0
        return mean

    def _raw(self, among: np.ndarray | slice, sample: Sample) -> Tensor:
        return torch.cat([sample.layer(i, among, width) for i, width in zip(self.layers, self.widths, strict=True)], 1)


def _descend(
    probes: nn.Module, loss: Callable[[Tensor], Tensor], count: int, steps: int, rng: np.random.Generator
) -> None:
    steps = max(steps, steps * count // USUAL_STUDY)
    optimiser = _optimiser(probes)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    with torch.enable_grad():
        for _ in range(steps):
            optimiser.zero_grad()
            loss(torch.from_numpy(rng.integers(count, size=BATCH))).backward()
            optimiser.step()
            schedule.step()


def _optimiser(probes: nn.Module) -> torch.optim.Adam:
    if not isinstance(probes, LinearProbes):
        return torch.optim.Adam(probes.parameters(), LSTM_RATE, weight_decay=LSTM_DECAY)
    groups: list[dict[str, Any]] = [{"params": [w], "lr": LEARNING_RATE / len(w)} for w in probes.weights]
    return torch.optim.Adam([*groups, {"params": [probes.bias]}], BIAS_RATE, weight_decay=WEIGHT_DECAY, fused=True)
