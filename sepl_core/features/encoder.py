"""A backbone that is loaded only when the cache lacks something."""

import hashlib
import json
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sepl_core.data import decode
from sepl_core.errors import SeplError
from sepl_core.features import runtime, weights
from sepl_core.features.cache import Cache, fill
from sepl_core.features.kept import kept
from sepl_core.features.pooling import SIDE, Cut, Layer
from sepl_core.progress import Progress, silent

if TYPE_CHECKING:
    from sepl_core.features.network import Network

RECIPE = "squash to 224; token, mean, centre, spread; 1"
"""Part of every cache key. Change it with the resizing, the taps or the pooling."""


class Encoder:
    """Hub weights by name, with `state` laid over them; or, when `own`, a user's whole checkpoint in `state`."""

    def __init__(
        self,
        name: str,
        state: weights.State | None = None,
        own: bool = False,
        classes: int = 0,
        progress: Progress = silent,
        cut: Cut | None = None,
        side: int = SIDE,
    ) -> None:
        self.name = name if own else weights.full_name(name)
        self.state = state or {}
        self.own = own
        self.classes = classes
        self.cut = cut
        self.side = side
        self.lasting = not state
        """Whether its converted form is kept. A user's trained weights are private, many and short-lived."""
        self.hub_digest = "" if own else weights.file_digest(weights.hub_file(self.name, progress))
        identity = [RECIPE, self.name, self.hub_digest, weights.state_digest(self.state), classes, *(cut or ())]
        if side != SIDE:
            identity.append(f"{side} px")
        self.network_digest = _digest(identity)
        """Names the converted network, which does not depend on how files are decoded."""
        self.digest = _digest([*identity, decode.VERSION])
        """Names what is computed from image files: features, activations and checkpoints."""
        self._network: Network | None = None
        self._runner: runtime.Runner | None = None
        self._lock = threading.RLock()

    @property
    def network(self) -> Network:
        from sepl_core.features import network  # timm takes seconds to import

        with self._lock, runtime.ONE_AT_A_TIME:
            if self._network is None:
                self._network = (
                    network.from_checkpoint(self.name, self.state, self.classes)
                    if self.own
                    else network.pretrained(self.name, self.classes, self.state, self.cut, self.side)
                )
            return self._network

    def run(self, loaders: Iterable[Callable[[], np.ndarray]]) -> Iterator[np.ndarray]:
        """A float16 vector for each image, with nothing written to disk."""
        with self._lock:
            self._runner = self._runner or runtime.runner_for(lambda: self.network, self._kept_as)
        return map(to_half, self._runner(loaders))

    def recalled(self, folder: Path, keys: Sequence[str], load: Callable[[int], np.ndarray]) -> Iterator[np.ndarray]:
        """As `run`, but what the cache holds under `keys` is not computed again. Nothing is added to it."""
        cache = self._cache(folder)
        found = dict(cache.get(keys)) if cache.path.exists() else {}
        missing = [partial(load, row) for row, key in enumerate(keys) if key not in found]
        fresh = self.run(missing) if missing else iter(())
        return (np.frombuffer(found[key], np.float16) if key in found else next(fresh) for key in keys)

    def layers(self, folder: Path) -> list[Layer]:
        cache = self._cache(folder)
        if not (stored := dict(cache.get(["taps"])).get("taps")):
            stored = kept(self._kept_as, "taps", lambda: json.dumps(self.network.layers()).encode())
            cache.put([("taps", stored)])
        return [Layer(*layer) for layer in json.loads(stored)]

    def cached(
        self, folder: Path, keys: Sequence[str], load: Callable[[int], np.ndarray], progress: Callable[[int, int], None]
    ) -> np.ndarray:
        """(images, features). `keys` name the images' content, and `load(i)` gives the pixels of the i-th."""
        features = np.empty((len(keys), sum(layer.width for layer in self.layers(folder))), np.float16)
        for rows, vector in fill(self._cache(folder), keys, load, self.run, progress):
            features[rows] = vector
        return features

    @property
    def _kept_as(self) -> str:
        return self.network_digest if self.lasting else ""

    def _cache(self, folder: Path) -> Cache:
        return Cache(folder / f"{self.digest}.sqlite")


def _digest(identity: list[object]) -> str:
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:24]


def to_half(vector: np.ndarray) -> np.ndarray:
    if not np.isfinite(vector).all():
        raise SeplError(
            "The network gave numbers that are not finite, so its answers would mean nothing. If it was fine-tuned, "
            "lower the learning rate; if it is your own, check its weights; on a GPU, try SEPL_DEVICE=cpu."
        )
    return vector.clip(-6e4, 6e4).astype(np.float16)
