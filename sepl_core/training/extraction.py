"""The features of a study's images, through the cache."""

from collections.abc import Callable
from functools import partial

import numpy as np

from sepl_core.data import reencode
from sepl_core.data.decode import network_input
from sepl_core.features.encoder import Encoder
from sepl_core.features.pooling import SIDE, Layer
from sepl_core.progress import Progress
from sepl_core.workspace import files
from sepl_core.workspace.studies import Study

FEWEST_COPIES = 100
MOST_COPIES = 640


class Features:
    def __init__(self, study: Study, encoders: list[Encoder], progress: Progress) -> None:
        self.study = study
        self.encoders = encoders
        self.progress = progress
        self.shas = study.images["sha"].to_numpy(object)
        self.layers = layers_of(encoders)
        self.array = self._extract(self.shas.tolist(), partial(pixels, study), "Looking at the images")

    def drift(self, rows: np.ndarray) -> np.ndarray:
        """How the features of some of `rows` move when the image is saved another way. Needs no labels."""
        count = min(max(len(rows) // 8, FEWEST_COPIES), MOST_COPIES)
        rows = rows[np.argsort(self.shas[rows])[:count]]  # by content, so that other splits mostly pick the same ones

        def load(position: int) -> np.ndarray:
            return reencode.reencode(self.study.read(rows[position]), SIDE, self.shas[rows[position]])

        copies = self._extract(
            [f"{sha} {reencode.RECIPE}" for sha in self.shas[rows]], load, "Learning to ignore file formats"
        )
        return copies.astype(np.float32) - self.array[rows]

    def _extract(self, keys: list[str], load: Callable[[int], np.ndarray], stage: str) -> np.ndarray:
        parts = []
        for number, encoder in enumerate(self.encoders, 1):
            name = stage if len(self.encoders) == 1 else f"{stage} (network {number} of {len(self.encoders)})"
            parts.append(encoder.cached(files.home("cache"), keys, load, partial(self.progress, name)))
        return parts[0] if len(parts) == 1 else np.hstack(parts)


def pixels(study: Study, row: int) -> np.ndarray:
    return network_input(study.read(row), SIDE)


def layers_of(encoders: list[Encoder]) -> list[Layer]:
    """With two networks, the second one's layers are named apart."""
    return [
        layer._replace(name=f"{layer.name}, network {number}") if number > 1 else layer
        for number, encoder in enumerate(encoders, 1)
        for layer in encoder.layers(files.home("cache"))
    ]
