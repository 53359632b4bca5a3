"""Where the model looks: Grad-CAM through the whole answer, and through each layer's own probe."""

from functools import cached_property

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from sepl_core.diagnose.diagnoser import Diagnoser
from sepl_core.features.pooling import SIDE, Activation, pool
from sepl_core.features.runtime import ONE_AT_A_TIME
from sepl_core.method.common.outcome import Panel

BLUR = 0.025
"""Of the side. A third of a patch, which hides the grid."""


class Maps:
    """Each is SIDE x SIDE, from 0 to 1."""

    def __init__(self, panel: Panel, layers: list[Activation | Tensor], target: int) -> None:
        self._panel = panel
        self._layers = layers
        self._target = target
        self.whole = _whole_map(panel, layers, target)
        """For the answer itself, through every member."""

    @cached_property
    def by_member(self) -> dict[int, np.ndarray]:
        """For each member that reads one layer's map. Most answers are read without these."""
        return {
            member: _layer_map(self._panel, member, output, self._target)
            for member, (_, read) in enumerate(self._panel.voters)
            if len(read) == 1 and isinstance(output := self._layers[read[0]], Activation)
        }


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


def maps(diagnoser: Diagnoser, pixels: np.ndarray, target: int) -> Maps:
    return Maps(diagnoser.model.panel, _layer_outputs(diagnoser, pixels), target)


def _layer_outputs(diagnoser: Diagnoser, pixels: np.ndarray) -> list[Activation | Tensor]:
    """One for each of the model's layers. A head gives its logits, and has no map."""
    found: list[Activation | Tensor] = []
    for encoder in diagnoser.encoders:
        network = encoder.network
        taken, logits = network.look(torch.tensor(pixels[None]))
        for one in taken:
            found.append(one._replace(grid=one.grid.cpu(), token=None if one.token is None else one.token.cpu()))
        if network.has_head:
            found.append(logits.cpu())
    return found


def _layer_map(panel: Panel, member: int, activation: Activation, target: int) -> np.ndarray:
    # HiResCAM is Grad-CAM without averaging the gradient over the frame. The two agree under a plain mean, and
    # only this one is right for a probe that also reads the centre and the spread.
    from pytorch_grad_cam import HiResCAM  # slow to import
    from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget

    probe = _Probe(panel, member, activation)
    offsets = (activation.grid - probe.mean.detach()).permute(0, 3, 1, 2).requires_grad_()
    with ONE_AT_A_TIME, torch.enable_grad(), HiResCAM(probe, [probe.tap]) as cam:
        return _finished(cam(offsets, [ClassifierOutputTarget(target)])[0])


@torch.enable_grad()
def _whole_map(panel: Panel, layers: list[Activation | Tensor], target: int) -> np.ndarray:
    """relu(Σ_layers Σ_channels gradient x (activation - its mean)), with the gradient of the final answer.

    The library scales each layer's map to its own range before it adds them, which would lose how much each counts.
    """
    grids = {i: one.grid.clone().requires_grad_() for i, one in enumerate(layers) if isinstance(one, Activation)}
    pooled = [pool(one._replace(grid=grids[i])) if isinstance(one, Activation) else one for i, one in enumerate(layers)]
    logits = panel.logits(pooled)[0]
    total = np.zeros((SIDE, SIDE), np.float32)
    if not logits.requires_grad:  # only a head votes
        return total
    gradients = torch.autograd.grad(logits[target] - logits.mean(), list(grids.values()), materialize_grads=True)
    for grid, gradient in zip(grids.values(), gradients, strict=True):
        evidence = (gradient * (grid - grid.mean((1, 2), keepdim=True))).sum(3)[0].detach().numpy()
        total += cv2.resize(evidence * evidence.size, (SIDE, SIDE))  # per area, so that fine and coarse grids add up
    return _finished(total.clip(min=0))


def _finished(heat: np.ndarray) -> np.ndarray:
    smooth = cv2.GaussianBlur(cv2.resize(heat, (SIDE, SIDE)), (0, 0), BLUR * SIDE)
    return (smooth - smooth.min()) / (np.ptp(smooth) + 1e-9)


def overlay(image: Image.Image, heat: np.ndarray, opacity: float) -> Image.Image:
    """In viridis, which colour-blind readers can order and which stands out on skin."""
    levels = cv2.resize((255 * heat).astype(np.uint8), image.size, interpolation=cv2.INTER_CUBIC)
    cover = (opacity * (120.0 + levels)).clip(0, 255).astype(np.uint8)  # thinner where cold, so the lesion shows
    colours = cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[..., ::-1]
    return Image.composite(Image.fromarray(colours), image, Image.fromarray(cover))
