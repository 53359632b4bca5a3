"""Where each layer looks: Grad-CAM through that layer's own probe."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from sepl_core.diagnose.diagnoser import Diagnoser
from sepl_core.features.pooling import SIDE, Activation, pool
from sepl_core.method.common.outcome import Panel

BLUR = 0.025


class Maps(NamedTuple):
    by_member: dict[int, np.ndarray]
    """SIDE x SIDE from 0 to 1, for each member that reads one layer's map."""
    combined: np.ndarray


class _Probe(nn.Module):
    """A probe reads only its own layer, so its gradient never passes through the backbone.

    Grad-CAM therefore runs on this small private module: one forward pass serves every layer, and none of its hooks
    sits on a network that other sessions share. The map is given relative to its mean, which holds no location.
    """

    def __init__(self, panel: Panel, member: int, activation: Activation) -> None:
        super().__init__()
        self.panel = panel
        self.member = member
        self.activation = activation
        self.tap = nn.Identity()
        self.mean = nn.Parameter(activation.grid.mean((1, 2), keepdim=True))

    def forward(self, offsets: Tensor) -> Tensor:
        grid = self.tap(offsets * 1).permute(0, 2, 3, 1) + self.mean
        logits = self.panel.layer_logits(self.member, pool(self.activation._replace(grid=grid)))
        return logits - logits.mean(1, keepdim=True)


def activations(diagnoser: Diagnoser, pixels: np.ndarray) -> list[Activation | None]:
    """One for each of the model's layers. A head has no map."""
    found: list[Activation | None] = []
    for encoder in diagnoser.encoders:
        network = encoder.network
        with torch.no_grad():
            taken = network.activations(network.normalise(torch.tensor(pixels[None], device=network.mean.device)))[0]
        found += [
            one._replace(grid=one.grid.cpu(), token=None if one.token is None else one.token.cpu()) for one in taken
        ]
        found += [None] * network.has_head
    return found


def maps(diagnoser: Diagnoser, pixels: np.ndarray, target: int) -> Maps:
    # HiResCAM is Grad-CAM without averaging the gradient over the frame. The two agree under a plain mean, and
    # only this one is right for a probe that also reads the centre and the spread.
    from pytorch_grad_cam import HiResCAM  # slow to import
    from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget

    taken = activations(diagnoser, pixels)
    panel = diagnoser.model.panel
    by_member = {}
    weights = []
    for member, (_, layers) in enumerate(panel.voters):
        if len(layers) > 1 or (activation := taken[layers[0]]) is None:
            continue
        probe = _Probe(panel, member, activation)
        offsets = (activation.grid - probe.mean.detach()).permute(0, 3, 1, 2).requires_grad_()
        with torch.enable_grad(), HiResCAM(probe, [probe.tap]) as cam:
            coarse = cam(offsets, [ClassifierOutputTarget(target)])[0]
        by_member[member] = _to_unit(cv2.GaussianBlur(cv2.resize(coarse, (SIDE, SIDE)), (0, 0), BLUR * SIDE))
        # Every map is scaled to its own range, so a useless layer would look as vivid as a good one.
        weights.append(
            sum(m["influence"] / len(m["layers"]) for m in diagnoser.record.members if layers[0] in m["layers"]) + 1e-6
        )
    return Maps(
        by_member,
        _to_unit(np.average(list(by_member.values()), axis=0, weights=weights)) if weights else np.zeros((SIDE, SIDE)),
    )


def overlay(image: Image.Image, heat: np.ndarray, opacity: float) -> Image.Image:
    """In viridis, which colour-blind readers can order and which stands out on skin."""
    levels = cv2.resize((255 * heat).astype(np.uint8), image.size, interpolation=cv2.INTER_CUBIC)
    cover = (opacity * (120.0 + levels)).clip(0, 255).astype(np.uint8)  # thinner where cold, so the lesion shows
    colours = cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[..., ::-1]
    return Image.composite(Image.fromarray(colours), image, Image.fromarray(cover))


def _to_unit(heat: np.ndarray) -> np.ndarray:
    return (heat - heat.min()) / (np.ptp(heat) + 1e-9)
