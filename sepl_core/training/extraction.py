"""The features of a study's images, through the cache."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from sepl_core.data import camera, reencode
from sepl_core.data.decode import network_input
from sepl_core.features.encoder import Encoder
from sepl_core.features.pooling import SIDE, Layer
from sepl_core.progress import Progress
from sepl_core.workspace import files
from sepl_core.workspace.studies import Study


class Copies(NamedTuple):
    """A way to change an image without changing what it shows. Each copy costs a pass through the network."""

    make: Callable[[bytes, int, str], np.ndarray]
    recipe: str
    stage: str
    one_in: int
    fewest: int
    most: int


RESAVED = Copies(reencode.reencode, reencode.RECIPE, "Learning to ignore file formats", 8, 100, 640)
OTHER_CAMERA = Copies(camera.copy, camera.RECIPE, "Learning what cameras change", 16, 40, 400)


class Features:
    def __init__(self, study: Study, encoders: list[Encoder], progress: Progress) -> None:
        self.study = study
        self.encoders = encoders
        self.progress = progress
        self.shas = study.images["sha"].to_numpy(object)
        self.layers = layers_of(encoders)
        self.array = self._extract(self.shas.tolist(), partial(pixels, study), "Looking at the images")

    def moves(self, rows: np.ndarray, copies: Copies) -> np.ndarray:
        """How the features of some of `rows` move in a copy. Needs no labels."""
        count = min(max(len(rows) // copies.one_in, copies.fewest), copies.most)
        rows = rows[np.argsort(self.shas[rows])[:count]]  # by content, so that other splits mostly pick the same ones

        def load(position: int) -> np.ndarray:
            return copies.make(self.study.read(rows[position]), SIDE, self.shas[rows[position]])

        keys = [f"{sha} {copies.recipe}" for sha in self.shas[rows]]
        return self._extract(keys, load, copies.stage).astype(np.float32) - self.array[rows]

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
