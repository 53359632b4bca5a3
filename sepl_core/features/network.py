"""A timm or torchvision network, tapped at six depths."""

import math
import re
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import timm
import torch
import torchvision
from safetensors.torch import load_file
from torch import Tensor, nn

from sepl_core.errors import SeplError
from sepl_core.features import weights
from sepl_core.features.pooling import SIDE, Activation, Cut, Layer, pool
from sepl_core.features.runtime import ONE_AT_A_TIME

DEPTHS = 6
TORCHVISION = "torchvision:"
HEAD_PARTS = {"global_pool", "avgpool", "attn_pool", "fc_norm", "fc", "head", "heads", "classifier", "pre_logits"}


class Network(nn.Module):
    """uint8 pixels (images, SIDE, SIDE, 3) in; every layer's pooled vector, side by side, out.

    `net` sees them at `side`.
    """

    def __init__(self, net: Any, has_head: bool, cut: Cut | None = None, side: int = SIDE) -> None:
        super().__init__()
        self.cut = cut
        self.side = side
        if cut:
            net.blocks = net.blocks[: cut.blocks]
        self.net = net.eval().requires_grad_(False)
        self.has_head = has_head
        config = getattr(net, "pretrained_cfg", {})
        self.mean: Tensor = nn.Buffer(255 * torch.tensor(config.get("mean", timm.data.IMAGENET_DEFAULT_MEAN)))
        self.std: Tensor = nn.Buffer(255 * torch.tensor(config.get("std", timm.data.IMAGENET_DEFAULT_STD)))
        self.blocks = _blocks(net)
        self.is_resnet = hasattr(net, "maxpool") and hasattr(net, "layer4")
        if cut:
            self.taps = [net.blocks[-1]]
        elif self.is_resnet:
            self.taps = [net.maxpool, *(getattr(net, f"layer{n}")[-1] for n in (1, 2, 3, 4))]
        else:
            deep = list(getattr(net, "blocks", [])) if _is_vit(net) else [b for b in self.blocks if [*b.parameters()]]
            self.taps = list(dict.fromkeys(deep[math.ceil(len(deep) * n / DEPTHS) - 1] for n in range(1, DEPTHS + 1)))

    def normalise(self, pixels: Tensor) -> Tensor:
        inputs = ((pixels.float() - self.mean) / self.std).permute(0, 3, 1, 2)  # channels-last in memory
        if self.side == SIDE:
            return inputs
        return nn.functional.interpolate(inputs, (self.side, self.side), mode="bilinear", antialias=True)

    def activations(
        self, inputs: Tensor, body: Callable[[Tensor], Tensor] | None = None
    ) -> tuple[list[Activation], Tensor]:
        """What the taps put out while `body`, by default the whole network, runs; and its own output."""
        taken: list[Tensor] = []
        with ONE_AT_A_TIME, ExitStack() as hooks:
            for tap in self.taps:
                hooks.enter_context(tap.register_forward_hook(lambda _tap, _input, output: taken.append(output)))
            output = (body or self.net)(inputs)
        found = [self._as_activation(tensor) for tensor in taken]
        return [*found, found[-1]._replace(mean_only=True)] if self.is_resnet else found, output

    def pooled(self, inputs: Tensor, body: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        found, logits = self.activations(inputs, body)
        return torch.cat([*map(pool, found), *([logits.float()] if self.has_head else [])], dim=1)

    def forward(self, pixels: Tensor) -> Tensor:
        with ONE_AT_A_TIME:
            if not self.cut or self.cut.turns == 1:
                return self.pooled(self.normalise(pixels))
            across = pixels.transpose(1, 2)
            turned = torch.cat([pixels, across.flip(1), pixels.flip(1, 2), across.flip(2)])
            return self.pooled(self.normalise(turned)).unflatten(0, (self.cut.turns, -1)).mean(0)

    @torch.no_grad()
    def look(self, pixels: Tensor) -> tuple[list[Activation], Tensor]:
        """The activations and the network's own output, for pixels on any device."""
        with ONE_AT_A_TIME:
            return self.activations(self.normalise(pixels.to(self.mean.device)))

    def layers(self) -> list[Layer]:
        found, logits = self.look(torch.zeros(1, SIDE, SIDE, 3))
        layers = [
            Layer(
                f"Layer {n}", pool(one).shape[1], one.grid.shape[-1] * (1 if one.token is None else 2), n / len(found)
            )
            for n, one in enumerate(found, 1)
        ]
        return [*layers, Layer("Own head", logits.shape[1], logits.shape[1], 1.0, True)] if self.has_head else layers

    def _as_activation(self, tensor: Tensor) -> Activation:
        if tensor.ndim == 4:
            channels_last = int(tensor.shape[1]) == int(tensor.shape[2]) != int(tensor.shape[3])
            return Activation(tensor if channels_last else tensor.permute(0, 2, 3, 1))
        tokens = self.net.norm(tensor)
        prefix = self.net.num_prefix_tokens  # the class token and any registers
        side = math.isqrt(int(tokens.shape[1]) - prefix)
        return Activation(tokens[:, prefix:].unflatten(1, (side, side)), tokens[:, 0] if prefix else None)


def pretrained(
    name: str, classes: int = 0, changed: weights.State | None = None, cut: Cut | None = None, side: int = SIDE
) -> Network:
    """Hub weights, with a new head for `classes` and the fine-tuned tensors in `changed`."""
    name = weights.full_name(name)
    net = _create(name, classes, load_file(weights.hub_file(name)), side)
    if changed:
        _load(net, {**net.state_dict(), **changed})
    return _checked(net, name, bool(classes), cut, side)


def from_checkpoint(name: str, state: weights.State, classes: int) -> Network:
    """A user's own weights. Its head votes if it has one output for each of the study's classes."""
    net = _create(name, 1000, None)
    head = [key for key in net.state_dict() if key.split(".")[0] in HEAD_PARTS and key.endswith("weight")][-1:]
    outputs = len(state[head[0]]) if head and head[0] in state else 0
    side = SIDE
    if _is_vit(net) and "pos_embed" in state:  # trained at another size
        side = math.isqrt(state["pos_embed"].shape[1]) * net.patch_embed.patch_size[0]
    net = _create(name, outputs, None, side)
    _load(net, state)
    if side != SIDE:
        net.set_input_size(img_size=(SIDE, SIDE))
    return _checked(net, name, outputs == classes)


def _create(name: str, classes: int, state: weights.State | None, side: int = SIDE) -> Any:
    bare = name.removeprefix(TORCHVISION)
    if bare != name and bare in torchvision.models.list_models(torchvision.models):
        return torchvision.models.get_model(bare, weights=None, num_classes=classes or 1)
    if not re.fullmatch(r"[\w.-]+", name) or not timm.is_model(name):
        raise SeplError(f'"{name}" is not a timm architecture, or one written as {TORCHVISION}NAME.')
    options: dict[str, Any] = (
        {"img_size": side} if timm.models.is_model_in_modules(name, ["vision_transformer", "deit", "eva"]) else {}
    )
    overlay = None if state is None else {"state_dict": state, "custom_load": False}
    try:
        return timm.create_model(
            name, state is not None, pretrained_cfg_overlay=overlay, num_classes=classes, **options
        )
    except RuntimeError as error:
        raise SeplError(f"The network {name} could not be built: {str(error).splitlines()[0]}") from error


def _load(net: nn.Module, state: weights.State) -> None:
    expected = net.state_dict()
    problems = {
        "missing": [key for key in expected if key not in state and not key.endswith("num_batches_tracked")],
        "unexpected": [key for key in state if key not in expected],
        "of another shape": [key for key in state if key in expected and state[key].shape != expected[key].shape],
    }
    if found := [f"{len(keys)} {kind} (such as {keys[0]})" for kind, keys in problems.items() if keys]:
        raise SeplError(f"The checkpoint does not fit this architecture. Keys: {'; '.join(found)}.")
    net.load_state_dict({**expected, **state})


def _checked(net: nn.Module, name: str, has_head: bool, cut: Cut | None = None, side: int = SIDE) -> Network:
    try:
        network = Network(net, has_head, cut, side)
        network.layers()
    except (AssertionError, AttributeError, IndexError, RuntimeError) as error:
        raise SeplError(
            f"{name} is not supported. Use a convolutional network or a plain ViT that takes {SIDE} px."
        ) from error
    return network


def _is_vit(net: nn.Module) -> bool:
    return hasattr(net, "num_prefix_tokens") and hasattr(net, "blocks")


def _blocks(module: nn.Module) -> list[nn.Module]:
    """The steps before the head, in order, with stages opened up."""
    found = []
    for name, child in module.named_children():
        if name in HEAD_PARTS:
            break
        is_stage = type(child) in (nn.Sequential, nn.ModuleList) or type(child).__name__.endswith("Stage")
        found += _blocks(child) if is_stage and name not in ("stem", "downsample") else [child]
    return found
