"""What a method learns from."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sepl_core.data.splits import at_first_image
from sepl_core.features.device import CPU
from sepl_core.features.pooling import Layer
from sepl_core.method.common.evidence import Evidence, PartlySoftLabels, SoftLabels, Targets

CHUNK = 4096
"""Rows that are turned into float32 at a time."""
FEWEST_DOMAINS = 3
"""With two, holding one out leaves a model that has never had to span a gap."""
SMALLEST_DOMAIN = 10
"""Images, for a domain to count towards those."""
MOST_DOMAIN_FOLDS = 6
"""Each fold costs a solve, so further domains share folds."""


class LabelCheck(NamedTuple):
    """What scores that never saw an image's group say about its label. One row for each training image."""

    from_image: Tensor
    """P(true class | image)"""
    posterior: Tensor
    """P(true class | image, labels), however the labels were confirmed. Models learn from this."""
    suspicion: Tensor
    """The same, knowing which labels are trusted. Reviewers are shown this."""
    flips: Tensor
    interval: tuple[float, float]
    """For the share of the labels that are wrong, at 95%."""


class Reference(NamedTuple):
    """An honest view of labels that the network was trained on, from a network that has seen none.

    A trained network has memorised some wrong labels, and no fold over its features can undo that.
    """

    check: LabelCheck
    unseen: np.ndarray
    """Which images played no part in training or choosing the network. Often none."""


@dataclass
class Sample:
    """The training images. Arrays other than `features` and the moves have one entry for each of `rows`."""

    features: np.ndarray
    """(all images, the layers' widths added up), float16. Only `rows` are read, and never all at once."""
    layers: list[Layer]
    rows: np.ndarray
    labels: np.ndarray
    classes: int
    groups: np.ndarray
    domains: np.ndarray
    reviewed: np.ndarray
    """The class that a reviewer settled on, or -1."""
    trusted: np.ndarray
    """Which labels were proven, as by pathology."""
    resaving_moves: np.ndarray
    """(copies, width): how the features moved when an image was saved another way."""
    camera_moves: np.ndarray
    """The same for another camera's look. Empty unless domains can be held out."""
    groups_are_lesions: bool = False
    reference: Reference | None = None
    views: np.ndarray | None = None
    """(rows, width), float16: the features of an augmented view of each image. Only the paper's rounds read them."""
    device: torch.device = CPU
    """Where the probes are fitted. All that a method returns is on the CPU."""

    @property
    def best_labels(self) -> np.ndarray:
        return np.where(self.reviewed >= 0, self.reviewed, self.labels)

    @property
    def evidence(self) -> Evidence:
        """Without trust: how a label was confirmed gives its class away, and so must not reach a model."""
        settled = torch.from_numpy(self.reviewed >= 0)[:, None]
        allowed = torch.eye(self.classes)[self.best_labels].where(settled, 1)
        return Evidence(torch.from_numpy(self.labels), allowed, torch.zeros(len(self.rows), dtype=torch.bool))

    @cached_property
    def domain_folds(self) -> np.ndarray | None:
        return folds_by_domain(self.domains, self.groups)

    @property
    def all_seen(self) -> bool:
        """Whether the network may have trained on every one of the images."""
        return self.reference is not None and not self.reference.unseen.any()

    @property
    def calibration_rows(self) -> np.ndarray:
        """Where confidence can be judged."""
        if self.reference and self.reference.unseen.any():
            return np.flatnonzero(self.reference.unseen)
        return np.arange(len(self.rows))

    def calibration_targets(self, flips: Tensor) -> Targets:
        """What to judge it against, for every row. A label cannot judge a network that trained on it."""
        labels = self.evidence.under(flips)
        if self.reference is None:
            return labels
        untrained = SoftLabels(self.reference.check.from_image)
        return PartlySoftLabels(labels, untrained, by_label=torch.from_numpy(self.reference.unseen))

    def fitting(self) -> AbstractContextManager[object]:
        """Within it, new tensors are made on `device`. The CPU needs no such mode, which would slow each small step."""
        return nullcontext() if self.device == CPU else self.device

    def layer(self, index: int, among: np.ndarray | slice = slice(None), width: int | None = None) -> Tensor:
        """One layer's features, or the first `width` of them, for some training images, on torch's default device."""
        return torch.as_tensor(self.features[:, span(self.layers, index)][self.rows[among], :width]).float()


def span(layers: list[Layer], index: int) -> slice:
    start = sum(layer.width for layer in layers[:index])
    return slice(start, start + layers[index].width)


def chunks(count: int) -> list[slice]:
    return [slice(start, start + CHUNK) for start in range(0, count, CHUNK)]


def folds_by_group(groups: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    codes = np.unique(groups, return_inverse=True)[1]
    return rng.permutation(codes.max() + 1)[codes] % count


def folds_by_domain(domains: np.ndarray, groups: np.ndarray) -> np.ndarray | None:
    """Folds of whole domains, or None if there are too few. A group goes with its first image; no domain is -1."""
    names, codes, sizes = np.unique(at_first_image(domains, groups), return_inverse=True, return_counts=True)
    named = np.array([name != "" for name in names])
    if (named & (sizes >= SMALLEST_DOMAIN)).sum() < FEWEST_DOMAINS:
        return None
    largest_first = np.argsort(-sizes * named, kind="stable")
    ranks = np.argsort(largest_first)
    return np.where(named, ranks % MOST_DOMAIN_FOLDS, -1)[codes]
