"""The part of a network that is fine-tuned: all of it, or only its last blocks on cached activations."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sepl_core.errors import SeplError
from sepl_core.features import runtime
from sepl_core.features.cache import Cache, fill
from sepl_core.features.encoder import Encoder, to_half
from sepl_core.features.network import Network
from sepl_core.features.pooling import SIDE, Layer

type Load = Callable[[int], np.ndarray]
type Tick = Callable[[int, int], None]


class Whole(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.net = network.net.requires_grad_(True)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.net.forward_head(self.net.forward_features(inputs), pre_logits=True)


class Tail(nn.Module):
    """Shares its modules with the network, so training it trains that."""

    def __init__(self, network: Network, blocks: int) -> None:
        super().__init__()
        heavy = [i for i, block in enumerate(network.blocks) if any(p.ndim > 1 for p in block.parameters())]
        if blocks >= len(heavy):
            raise SeplError(
                f"This network has only {len(heavy) - 1} blocks to fine-tune. Choose fewer, or the whole network."
            )
        self.blocks = nn.Sequential(*network.blocks[heavy[-blocks] :]).requires_grad_(True)
        self.finish = lambda hidden, pre_logits: network.net.forward_head(hidden, pre_logits=pre_logits)

    def forward(self, hidden: Tensor, pre_logits: bool = True) -> Tensor:
        return self.finish(self.blocks(hidden), pre_logits)


class _Reached(Exception):
    """Ends a forward pass early, and carries the activations out."""


class Trunk(nn.Module):
    """Pixels to the tail's input, flattened with channels last."""

    def __init__(self, network: Network, blocks: int) -> None:
        super().__init__()
        self.network = network
        self.first = [Tail(network, blocks).requires_grad_(False).blocks[0]]
        """The block to stop before. In a list, so that torch does not register it a second time."""

    def forward(self, pixels: Tensor) -> Tensor:
        return self.hidden(pixels).flatten(1).float()

    def hidden(self, pixels: Tensor) -> Tensor:
        def stop(_block: nn.Module, inputs: Any) -> None:
            raise _Reached(inputs[0])

        with self.first[0].register_forward_pre_hook(stop):
            try:
                self.network(pixels)
            except _Reached as reached:
                (hidden,) = reached.args
                return hidden.movedim(1, -1) if hidden.ndim == 4 else hidden
        raise SeplError("This network's last blocks cannot be run by themselves. Fine-tune the whole network.")


class Activations:
    """The trunk's output for each image. It stays on disk, since 10,000 images can take 2 GB."""

    def __init__(self, base: Encoder, blocks: int, folder: Path) -> None:
        self.trunk = Trunk(base.network, blocks)
        self.cache = Cache(folder / f"{base.digest}-before-{blocks}.sqlite")
        self.shape = self.trunk.hidden(torch.zeros(1, SIDE, SIDE, 3, device=base.network.mean.device)).shape[1:]

    def ensure(self, keys: Sequence[str], load: Load, tick: Tick) -> None:
        def run(loaders: Iterable[runtime.Loader]) -> Iterable[np.ndarray]:
            return map(to_half, runtime.runner_for(lambda: self.trunk)(loaders))

        for _ in fill(self.cache, keys, load, run, tick):
            pass

    def fetch(self, keys: Sequence[str]) -> np.ndarray:
        found = dict(self.cache.get(keys))
        if len(found) < len(set(keys)):
            raise SeplError("The cache was cleared or damaged during training. Resume to rebuild it.")
        return np.stack([np.frombuffer(found[key], np.float16) for key in keys])

    def one(self, key: str) -> np.ndarray:
        return self.fetch([key])[0]

    def restore(self, flat: Tensor) -> Tensor:
        hidden = flat.float().unflatten(1, self.shape)
        return hidden.movedim(-1, 1) if hidden.ndim == 4 else hidden


class TunedTail(Encoder):
    """Only the layers inside the tail are computed again; the others are the pretrained network's, from its cache."""

    def __init__(
        self, base: Encoder, state: dict[str, Tensor], classes: int, blocks: int, activations: Activations
    ) -> None:
        super().__init__(base.name, state, classes=classes)
        self.base = base
        self.blocks = blocks
        self.activations = activations

    def layers(self, folder: Path) -> list[Layer]:
        return self.network.layers()

    def cached(self, folder: Path, keys: Sequence[str], load: Load, progress: Tick) -> np.ndarray:
        frozen = self.base.cached(folder, keys, load, progress)
        self.activations.ensure(keys, load, progress)
        features = np.empty((len(keys), frozen.shape[1] + self.classes), np.float16)
        features[:, : frozen.shape[1]] = frozen
        tail = partial(Tail(self.network, self.blocks).requires_grad_(False), pre_logits=False)
        runner = runtime.TorchRunner(
            self.network, lambda flat: self.network.pooled(self.activations.restore(flat), tail)
        )
        vectors = runner(partial(self.activations.one, key) for key in keys)
        for row, vector in enumerate(vectors):
            features[row, -len(vector) :] = to_half(vector)
            progress(row + 1, len(keys))
        return features
