"""One fit of the paper's probes: warm up, then repeat Dawid-Skene, the split and semi-supervised learning."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sepl_core.method.common import entropy
from sepl_core.method.common.sample import Sample, chunks
from sepl_core.method.paper.components import leading_components
from sepl_core.method.paper.probes import LinearProbes, Probes
from sepl_core.method.paper.semi_supervised import ALGORITHMS, Lesson, cross_entropy
from sepl_core.method.paper.splitting import Splitter, by_label
from sepl_core.seeds import rng_for, seed_for
from sepl_core.settings import Settings

COMPONENTS = 256
"""Leading directions of a layer that its probe is fitted in, so that a step costs the same for any width."""
COMPONENT_ROWS = 3000
"""Images that a layer's leading directions are found from."""
PRIOR_PRECISION = 0.15
"""The L2 penalty, against the loss added up over the images: a logit is expected to be within about 2.6 of zero."""
BATCH = 768
"""Large, and drawn without replacement: the noise of small batches costs points in a new domain."""
WARM_UP_STEPS = 40
ROUND_STEPS = 30
USUAL_STUDY = 8000
"""Larger studies get more steps in proportion."""


class Inputs(NamedTuple):
    """What the voters read."""

    components: Tensor
    """(images, probes, components)"""
    heads: Tensor
    """(images, 0 or 1, classes): the logits of the network's own head."""

    def take(self, rows: np.ndarray) -> Inputs:
        return Inputs(self.components[rows], self.heads[rows])

    @torch.no_grad()
    def votes(self, probes: Probes) -> Tensor:
        probed = torch.cat([probes(self.components[some]) for some in chunks(len(self.heads))])
        return torch.cat([probed, self.heads], 1).softmax(2)


class Probing:
    """The voters: probes on the deepest layers, and the network's own head if it has one.

    A probe reads all that is pooled from its layer. ResNet's last map and its pooled vector have the same mean,
    and would otherwise be one voter that counts twice.
    """

    def __init__(self, sample: Sample, settings: Settings) -> None:
        self.sample = sample
        self.settings = settings
        self.layers = list(range(len(sample.layers)))[-settings.voters :]
        self.probed = [index for index in self.layers if not sample.layers[index].is_head]
        self.heads = self.layers[len(self.probed) :]
        self.count = min(COMPONENTS, max(sample.layers[index].width for index in self.layers))
        rng = rng_for(settings.seed, "components")
        some = rng.permutation(len(sample.rows))[:COMPONENT_ROWS]
        decay = PRIOR_PRECISION / len(sample.rows)
        self.components = [leading_components(sample.layer(i, some), self.count, decay, rng) for i in self.probed]
        self.images = self.read(sample)
        self.views = self.images
        if sample.views is not None:
            self.views = self.read(replace(sample, features=sample.views, rows=np.arange(len(sample.rows))))

    def read(self, sample: Sample) -> Inputs:
        count = len(sample.rows)
        inputs = Inputs(
            components=torch.empty(count, len(self.probed), self.count),
            heads=torch.empty(count, len(self.heads), sample.classes),
        )
        for some in chunks(count):
            for place, (index, project) in enumerate(zip(self.probed, self.components, strict=True)):
                inputs.components[some, place] = project(sample.layer(index, some))
            for place, index in enumerate(self.heads):
                inputs.heads[some, place] = sample.layer(index, some)
        return inputs

    def train(self, rows: np.ndarray, kind: type[Probes] = LinearProbes, split: Splitter = by_label) -> Probes:
        """The paper's steps 1 to 5, on these rows."""
        rng = rng_for(self.settings.seed, "paper")
        torch.manual_seed(seed_for(self.settings.seed, "probes"))
        images = self.images.take(rows)
        views = self.views.take(rows)
        labels = torch.eye(self.sample.classes)[self.sample.best_labels[rows]]
        algorithm = ALGORITHMS[self.settings.semi_supervised]
        # About these rows' own mean. Were it the whole study's, it would point away from the rows that are left out.
        centre = images.components.mean(0)
        if not self.probed:
            return LinearProbes(centre, centre, self.sample.classes)
        probes = kind(centre, torch.stack([one.decay for one in self.components]), self.sample.classes)

        def warm_up(batch: Tensor) -> Tensor:
            return cross_entropy(probes(images.components[batch]), labels[batch]).mean(0).sum()

        def next_lesson() -> Lesson:
            votes = (images.votes(probes) + views.votes(probes)) / 2
            posterior = self.merged(votes)
            doubted = split(votes.numpy(force=True), posterior, self.sample.best_labels[rows], self.settings.gamma)
            unlabelled = doubted & (self.sample.reviewed[rows] < 0)
            return algorithm.lesson(labels, torch.as_tensor(unlabelled), torch.as_tensor(posterior).float())

        def semi_supervised(lesson: Lesson, batch: Tensor) -> Tensor:
            return algorithm.loss(probes, images.components[batch], views.components[batch], lesson.take(batch), rng)

        _descend(probes, warm_up, len(rows), WARM_UP_STEPS, rng)
        for _ in range(self.settings.rounds):
            _descend(probes, partial(semi_supervised, next_lesson()), len(rows), ROUND_STEPS, rng)
        return probes

    def merged(self, votes: Tensor) -> np.ndarray:
        return entropy.merged(votes.numpy(force=True), self.settings.train_aggregator, self.settings.learn_prior)

    @torch.no_grad()
    def on_raw_features(self, probes: LinearProbes) -> tuple[list[Tensor], list[Tensor]]:
        """Each voter's weights and bias: ((x - mean) B - centre) W + b = x BW + b - centre W - mean BW."""
        weights = []
        biases = []
        for one, centre, fitted, bias in zip(self.components, probes.centre, probes.weights, probes.bias, strict=True):
            weights.append(one.basis @ fitted)
            biases.append(bias - centre @ fitted - one.mean @ weights[-1])
        for _ in self.heads:  # its logits are its vote, as they are
            weights.append(torch.eye(self.sample.classes))
            biases.append(torch.zeros(self.sample.classes))
        return [one.cpu() for one in weights], [one.cpu() for one in biases]


def _descend(
    probes: Probes, loss: Callable[[Tensor], Tensor], count: int, steps: int, rng: np.random.Generator
) -> None:
    steps = max(steps, steps * count // USUAL_STUDY)
    optimiser = torch.optim.Adam(probes.parameters(), probes.learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    with torch.enable_grad():
        for batch in itertools.islice(_batches(count, rng), steps):
            optimiser.zero_grad()
            (loss(batch) + probes.penalty()).backward()
            optimiser.step()
            schedule.step()


def _batches(count: int, rng: np.random.Generator) -> Iterator[Tensor]:
    while True:
        yield from torch.as_tensor(rng.permutation(count)).tensor_split(max(1, round(count / BATCH)))
