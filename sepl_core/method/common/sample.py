"""What a method learns from."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sepl_core.features.pooling import Layer
from sepl_core.method.common.stack import Evidence

CHUNK = 4096


class Reference(NamedTuple):
    """An honest view of labels that the network was trained on, from a network that has seen none.

    Such a network has memorised some wrong labels, and no fold over its features can undo that.
    """

    out_of_fold: Tensor
    posterior: Tensor
    flips: Tensor
    unseen: np.ndarray
    """Which images the trained network never saw. Often none."""


@dataclass
class Sample:
    """The training images. Arrays other than `features` and `drift` have one entry for each of `rows`."""

    features: np.ndarray
    """(all images, the layers' widths added up), float16. Only `rows` are read, and never all at once."""
    layers: list[Layer]
    rows: np.ndarray
    labels: np.ndarray
    classes: int
    groups: np.ndarray
    domains: np.ndarray
    confirmed: np.ndarray
    """The class that a reviewer settled on, or -1."""
    drift: np.ndarray
    """(pairs, width): how the features moved when an image was saved another way."""
    reference: Reference | None = None

    @property
    def best_labels(self) -> np.ndarray:
        return np.where(self.confirmed >= 0, self.confirmed, self.labels)

    @property
    def evidence(self) -> Evidence:
        settled = torch.from_numpy(self.confirmed >= 0)[:, None]
        return Evidence(torch.from_numpy(self.labels), torch.eye(self.classes)[self.best_labels].where(settled, 1))

    def calibration(self) -> tuple[Tensor, Evidence | Tensor]:
        """The rows on which confidence can be judged, and what to judge it against."""
        everything = torch.arange(len(self.rows))
        if self.reference is None:
            return everything, self.evidence
        if self.reference.unseen.any():
            rows = everything[self.reference.unseen]
            return rows, self.evidence.take(rows)
        return everything, self.reference.out_of_fold

    def layer(self, index: int, among: np.ndarray | slice = slice(None), width: int | None = None) -> Tensor:
        """One layer's features, or the first `width` of them, for some of the training images."""
        return torch.from_numpy(self.features[:, span(self.layers, index)][self.rows[among], :width]).float()


def span(layers: list[Layer], index: int) -> slice:
    start = sum(layer.width for layer in layers[:index])
    return slice(start, start + layers[index].width)


def chunks(count: int) -> list[slice]:
    return [slice(start, start + CHUNK) for start in range(0, count, CHUNK)]


def folds_by_group(groups: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    codes = np.unique(groups, return_inverse=True)[1]
    return rng.permutation(codes.max() + 1)[codes] % count
