"""SEPL as published: warm up linear probes, then repeat Dawid-Skene, the entropy split and MixMatch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sepl_core.method.common import entropy, siblings
from sepl_core.method.common.dawid_skene import DawidSkene
from sepl_core.method.common.outcome import Outcome
from sepl_core.method.common.sample import Sample, chunks, folds_by_group
from sepl_core.method.common.stack import fit_stack, misfit
from sepl_core.method.paper.mixmatch import GUESS_SHARPNESS, mixmatch_loss
from sepl_core.method.paper.probes import LinearProbes
from sepl_core.seeds import rng_for, seed_for
from sepl_core.settings import Settings

FOLDS = 3
BATCH = 256
WARM_UP_STEPS = 150
ROUND_STEPS = 60
WEIGHT_DECAY = 0.003
LEARNING_RATE = 1.2
"""Divided by the layer's width, so that wide and narrow layers move their logits equally fast."""


@dataclass
class LinearPanel:
    names: list[str]
    layers: list[int]
    weights: list[Tensor]
    biases: list[Tensor]
    aggregator: str
    matrices: DawidSkene
    """Stored at training time, so that an answer never depends on the other images of an upload."""
    temperature: float = 1.0

    @property
    def voters(self) -> list[tuple[str, list[int]]]:
        return [(name, [layer]) for name, layer in zip(self.names, self.layers, strict=True)]

    def predict(self, layers: list[Tensor]) -> tuple[Tensor, Tensor]:
        votes = torch.stack([self.layer_logits(i, layers[layer]) for i, layer in enumerate(self.layers)], 1).softmax(2)
        return self.merged_logits(votes).softmax(1), votes

    def merged_logits(self, votes: Tensor) -> Tensor:
        merged = entropy.aggregate(votes.numpy(), self.aggregator, self.matrices)
        return torch.from_numpy(np.log(merged + 1e-30)).float() / self.temperature

    def layer_logits(self, member: int, features: Tensor) -> Tensor:
        return features[:, : len(self.weights[member])] @ self.weights[member] + self.biases[member]


class Probing:
    """The voters of one fit: probes on the deepest layers, and the network's own head if it has one."""

    def __init__(
        self, sample: Sample, settings: Settings, kind: Callable[[list[int], int], nn.Module] = LinearProbes
    ) -> None:
        self.sample = sample
        self.settings = settings
        self.layers = list(range(len(sample.layers)))[-settings.voters :]
        self.widths = [sample.layers[i].plain for i in self.layers]
        self.probed = len(self.layers) - sample.layers[-1].is_head
        some = self._raw(rng_for(settings.seed, "scale").permutation(len(sample.rows))[:4096], sample)
        self.mean = some.mean(0)
        deviation = some.std(0)
        self.scale = torch.cat([part + 0.05 * part.mean() + 1e-6 for part in deviation.split(self.widths)])
        if self.probed < len(self.layers):  # the head's logits are its vote, as they are
            self.mean[-sample.classes :] = 0
            self.scale[-sample.classes :] = 1
        self.inputs = self.standardise(sample)
        self.kind = kind

    def standardise(self, sample: Sample) -> Tensor:
        return torch.cat(
            [((self._raw(some, sample) - self.mean) / self.scale).half() for some in chunks(len(sample.rows))]
        )

    def train(self, rows: np.ndarray) -> tuple[nn.Module, np.ndarray]:
        """The probes, and the entropy of the aggregated vote on each of `rows`."""
        settings, rng = self.settings, rng_for(self.settings.seed, "paper")
        torch.manual_seed(seed_for(settings.seed, "probes"))
        probes = self.kind(self.widths[: self.probed], self.sample.classes)
        inputs = self.inputs[rows]
        labels = torch.eye(self.sample.classes)[self.sample.best_labels[rows]]
        trusted = self.sample.confirmed[rows] >= 0

        def merged() -> np.ndarray:
            votes = self.votes(probes, inputs).numpy()
            matrices = entropy.fit_matrices(votes, settings.train_aggregator, settings.learn_prior)
            return entropy.aggregate(votes, settings.train_aggregator, matrices)

        def logits(features: Tensor) -> Tensor:
            return probes(list(features.split(self.widths, 1))[: self.probed])

        def warm_up(batch: Tensor) -> Tensor:
            return -(labels[batch, None] * logits(inputs[batch].float()).log_softmax(2)).sum((1, 2)).mean()

        def semi_supervised(batch: Tensor) -> Tensor:
            return mixmatch_loss(logits, inputs[batch].float(), targets[batch], unlabelled[batch], rng)

        if self.probed:
            _descend(probes, warm_up, len(rows), WARM_UP_STEPS, rng)
        for _ in range(settings.rounds if self.probed else 0):
            posterior = merged()
            unlabelled = torch.from_numpy(entropy.highest(entropy.entropy(posterior), settings.gamma) & ~trusted)
            targets = (
                torch.from_numpy(entropy.sharpen(posterior, GUESS_SHARPNESS)).float().where(unlabelled[:, None], labels)
            )
            _descend(probes, semi_supervised, len(rows), ROUND_STEPS, rng)
        return probes, entropy.entropy(merged())

    @torch.no_grad()
    def votes(self, probes: nn.Module, inputs: Tensor) -> Tensor:
        def vote(features: Tensor) -> Tensor:
            layers = list(features.float().split(self.widths, 1))
            own = [probes(layers[: self.probed])] if self.probed else []
            return torch.cat([*own, *(head[:, None] for head in layers[self.probed :])], 1).softmax(2)

        return torch.cat([vote(inputs[some]) for some in chunks(len(inputs))])

    def _raw(self, among: np.ndarray | slice, sample: Sample) -> Tensor:
        return torch.cat([sample.layer(i, among, width) for i, width in zip(self.layers, self.widths, strict=True)], 1)


def train(sample: Sample, settings: Settings, tick: Callable[[int, int], None]) -> Outcome:
    probing = Probing(sample, settings)
    count = len(sample.rows)
    folds = folds_by_group(sample.groups, FOLDS, rng_for(settings.seed, "folds"))
    votes = torch.empty(count, len(probing.layers), sample.classes)
    for fold in range(FOLDS):
        tick(fold, FOLDS + 1)
        if (folds == fold).any():
            votes[folds == fold] = probing.votes(
                probing.train(np.flatnonzero(folds != fold))[0], probing.inputs[folds == fold]
            )
    tick(FOLDS, FOLDS + 1)
    probes, doubt = probing.train(np.arange(count))
    assert isinstance(probes, LinearProbes)

    rows, known = sample.calibration()
    matrices = entropy.fit_matrices(votes[rows].numpy(), settings.aggregator, settings.learn_prior)
    head = len(probing.layers) - probing.probed
    standard_weights = [*(w.detach() for w in probes.weights), *[torch.eye(sample.classes)] * head]
    weights = [
        w / scale[:, None] for w, scale in zip(standard_weights, probing.scale.split(probing.widths), strict=True)
    ]
    offsets = [*probes.bias.detach(), *[torch.zeros(sample.classes)] * head]
    biases = [b - mean @ w for b, mean, w in zip(offsets, probing.mean.split(probing.widths), weights, strict=True)]
    panel = LinearPanel(
        [sample.layers[i].name for i in probing.layers], probing.layers, weights, biases, settings.aggregator, matrices
    )

    if sample.reference:
        flips = sample.reference.flips
        posterior = sample.reference.posterior
    else:
        scores = (votes + 0.01).log() / 4
        stack, flips = fit_stack(scores, sample.evidence)
        posterior = siblings.posterior(stack(scores), sample.evidence, flips, sample.groups)
    # DS multiplies votes that are far from independent. A temperature tames its confidence and keeps its answers.
    merged = panel.merged_logits(votes)
    panel = replace(
        panel, temperature=min(np.geomspace(0.1, 30, 40).tolist(), key=lambda t: misfit(merged[rows] / t, known, flips))
    )
    pull = (
        np.ones(len(weights)) if settings.aggregator == "average" else np.log(matrices.matrices).std(1).mean(1) + 1e-12
    )
    return Outcome(
        panel,
        (merged / panel.temperature).softmax(1),
        votes,
        posterior,
        flips,
        doubt,
        matrices.matrices,
        pull / pull.sum(),
    )


def _descend(
    probes: nn.Module, loss: Callable[[Tensor], Tensor], count: int, steps: int, rng: np.random.Generator
) -> None:
    steps = max(steps, steps * count // 8000)
    if isinstance(probes, LinearProbes):
        rates: list[dict[str, Any]] = [{"params": [w], "lr": LEARNING_RATE / len(w)} for w in probes.weights]
        optimiser = torch.optim.Adam([*rates, {"params": [probes.bias]}], 0.03, weight_decay=WEIGHT_DECAY, fused=True)
    else:
        optimiser = torch.optim.Adam(probes.parameters(), 0.002, weight_decay=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    with torch.enable_grad():
        for _ in range(steps):
            optimiser.zero_grad()
            loss(torch.from_numpy(rng.integers(count, size=BATCH))).backward()
            optimiser.step()
            schedule.step()
