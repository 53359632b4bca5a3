"""The features of a study's images, through the cache."""

import sys
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from sepl_core.data import augmented, camera, reencode
from sepl_core.data.decode import network_input
from sepl_core.errors import SeplError
from sepl_core.features import weights
from sepl_core.features.encoder import Encoder
from sepl_core.features.pooling import SIDE, Layer
from sepl_core.method.model import Backbone, Model
from sepl_core.progress import Progress
from sepl_core.settings import TUNED_VOTER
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

    def among(self, images: int) -> int:
        """How many of so many images are copied."""
        return min(max(images // self.one_in, self.fewest), self.most, images)


RESAVED = Copies(reencode.reencode, reencode.RECIPE, "Learning to ignore file formats", 8, 40, 640)
OTHER_CAMERA = Copies(camera.copy, camera.RECIPE, "Learning what cameras change", 16, 40, 400)
UPSIDE_DOWN = Copies(
    lambda data, side, _: network_input(data, side)[::-1, ::-1].copy(),
    "upside down",
    "Finding which way is up",
    1,
    1,
    64,
)


def augmented_views(mirror: bool) -> Copies:
    """Of every image in a small study. In a large one that would double the time, so of a third."""
    recipe = f"{augmented.RECIPE}, {'mirrored' if mirror else 'not mirrored'}"
    return Copies(partial(augmented.view, mirror=mirror), recipe, "Looking at changed copies", 3, 2000, sys.maxsize)


class Features:
    def __init__(self, study: Study, encoders: list[Encoder], progress: Progress) -> None:
        self.study = study
        self.encoders = encoders
        self.progress = progress
        self.shas = study.images["sha"].to_numpy(object)
        self.layers = layers_of(encoders)
        self.array = self._extract(self.shas.tolist(), partial(pixels, study), "Looking at the images")

    def at(self, rows: np.ndarray) -> np.ndarray:
        """All that a model reads for these images."""
        return self.array[rows]

    def moves(self, rows: np.ndarray, copies: Copies) -> np.ndarray:
        """How the features of some of `rows` move in a copy. Needs no labels."""
        rows = rows[self._to_copy(rows, copies)]
        return self.of_copies(rows, copies).astype(np.float32) - self.array[rows]

    def of_views(self, rows: np.ndarray, classes: list[str]) -> np.ndarray:
        """The features of an augmented view of each of `rows`. An image that gets no view stands in for its own."""
        from sepl_core.finetune.augment import may_mirror  # loads torchvision

        copies = augmented_views(may_mirror(classes))
        viewed = self._to_copy(rows, copies)
        views = self.array[rows]
        views[viewed] = self.of_copies(rows[viewed], copies)
        return views

    def of_copies(self, rows: np.ndarray, copies: Copies) -> np.ndarray:
        def load(position: int) -> np.ndarray:
            return copies.make(self.study.read(rows[position]), SIDE, self.shas[rows[position]])

        return self._extract([f"{sha} {copies.recipe}" for sha in self.shas[rows]], load, copies.stage)

    def _to_copy(self, rows: np.ndarray, copies: Copies) -> np.ndarray:
        """Positions in `rows`. Chosen by content, so that other splits mostly pick the same images."""
        return np.argsort(self.shas[rows])[: copies.among(len(rows))]

    def _extract(self, keys: list[str], load: Callable[[int], np.ndarray], stage: str) -> np.ndarray:
        parts = []
        for number, encoder in enumerate(self.encoders, 1):
            name = stage if len(self.encoders) == 1 else f"{stage} (network {number} of {len(self.encoders)})"
            parts.append(encoder.cached(files.home("cache"), keys, load, partial(self.progress, name)))
        return parts[0] if len(parts) == 1 else np.hstack(parts)


class WithTuned(Features):
    """Frozen features, and a tuned network's for just those images that it is asked about. `array` stays frozen."""

    def __init__(self, frozen: Features, tuned: Encoder) -> None:
        self.study = frozen.study
        self.progress = frozen.progress
        self.shas = frozen.shas
        self.array = frozen.array
        self.encoders = [*frozen.encoders, tuned]
        self.layers = [*frozen.layers, tuned.layers(files.home("cache"))[0]._replace(name=TUNED_VOTER)]

    def at(self, rows: np.ndarray) -> np.ndarray:
        def load(position: int) -> np.ndarray:
            return pixels(self.study, rows[position])

        tick = partial(self.progress, "Trying the tuned network")
        tuned = self.encoders[-1].cached(files.home("cache"), self.shas[rows].tolist(), load, tick)
        return np.hstack([self.array[rows], tuned])


def encoders_of(model: Model, progress: Progress) -> list[Encoder]:
    return [_encoder(backbone, progress) for backbone in model.backbones]


def _encoder(backbone: Backbone, progress: Progress) -> Encoder:
    if backbone.state:
        own = not backbone.hub_digest
        encoder = Encoder(backbone.name, backbone.state, own, backbone.classes, progress, backbone.cut)
        encoder.lasting = backbone.public
    else:
        weights.hub_file(backbone.name, progress)  # any download happens here, where it can show progress
        encoder = _shared(backbone.name, backbone.side)
    if encoder.hub_digest != backbone.hub_digest:
        raise SeplError(
            f"The weights of {backbone.name} on this machine are not those that the model was trained with."
        )
    return encoder


@lru_cache(maxsize=3)
def _shared(name: str, side: int) -> Encoder:
    return Encoder(name, side=side)


def pixels(study: Study, row: int) -> np.ndarray:
    return network_input(study.read(row), SIDE)


def layers_of(encoders: list[Encoder]) -> list[Layer]:
    """With two networks, the second one's layers are named apart."""
    return [
        layer._replace(name=f"{layer.name}, network {number}") if number > 1 else layer
        for number, encoder in enumerate(encoders, 1)
        for layer in encoder.layers(files.home("cache"))
    ]
