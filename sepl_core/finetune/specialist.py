"""The learner of the tuned network: the middle of a ViT, taught one kind of image on a laptop's budget."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from sepl_core.finetune.learners.erm import Erm

BLOCKS = 9
"""Where the network is cut off. On medical images the last three of twelve add little."""
TUNED_BLOCKS = 6
"""The last of those. The earlier ones stay frozen, and need no gradient."""
RATE = 8e-5
BLOCK_DECAY = 0.85
"""Each block learns at this share of the next one's rate."""
WARM_UP = 0.1
"""The share of the steps in which the rate rises. It then falls to zero."""
PATCHES = 100
"""Of 256. A step costs 2.7 times less, and sees every patch at its full size."""
PATCH_BELL = 0.35
"""The deviation of the Gaussian that patches are drawn by, in widths of the frame."""
WHOLE_FROM = 0.96
"""The last steps see every patch, as the answers will."""
CELL_SMOOTHING = 20
"""Images added to each class's count in each domain, so that a handful is not drawn over and over."""
SHARE_FLOOR = 0.02
"""Added to each class's share, so that a class that a domain lacks has a finite offset."""


class SomePatches(nn.Module):
    """While training, keeps the class token and PATCHES others, favouring the middle of the frame."""

    def forward(self, tokens: Tensor) -> Tensor:
        if not self.training:
            return tokens
        side = round((tokens.shape[1] - 1) ** 0.5)
        offsets = (torch.arange(side) + 0.5) / side - 0.5
        bell = (-(offsets[:, None] ** 2 + offsets**2) / (2 * PATCH_BELL**2)).exp().flatten()
        kept = 1 + torch.multinomial(bell.expand(len(tokens), -1), PATCHES).to(tokens.device)
        return torch.cat([tokens[:, :1], tokens.take_along_dim(kept[..., None], 1)], 1)


class Specialist(Erm):
    """Its labels are row numbers, by which it looks up each image's cleaned label and its domain's offsets."""

    batch = 24
    largest_gradient = 1.0

    def __init__(self, vit: Any, targets: Tensor, offsets: Tensor) -> None:
        width = 2 * vit.embed_dim
        super().__init__(vit, nn.Linear(width, targets.shape[1]), domains=1)
        nn.init.zeros_(self.head.weight)
        vit.patch_drop = SomePatches()
        vit.blocks[-TUNED_BLOCKS:].requires_grad_(True)
        self.standardise = nn.BatchNorm1d(width, affine=False, momentum=0.05)
        self.targets: Tensor = nn.Buffer(targets, persistent=False)
        self.offsets: Tensor = nn.Buffer(offsets, persistent=False)

    @property
    def vit(self) -> Any:
        return self.featurizer

    def loss(self, inputs: Tensor, labels: Tensor, progress: float) -> Tensor:
        self.vit.patch_drop.train(progress < WHOLE_FROM)
        tokens = self.in_pieces(self.vit.forward_features, inputs[0])
        pooled = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
        logits = self.head(self.standardise.train()(pooled)).float()
        return cross_entropy(logits + self.offsets[labels[0]], self.targets[labels[0]])

    def body_rates(self) -> list[tuple[list[nn.Parameter], float]]:
        last_first = self.vit.blocks[-TUNED_BLOCKS:][::-1]
        return [(list(block.parameters()), BLOCK_DECAY**place) for place, block in enumerate(last_first)]

    def pace(self, progress: float) -> float:
        return min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))

    def probe(self) -> tuple[Tensor, Tensor]:
        """The head on raw features: logits = x @ weights + bias."""
        norm = self.standardise
        assert norm.running_mean is not None and norm.running_var is not None
        weights = self.head.weight.T / (norm.running_var + norm.eps).sqrt()[:, None]
        return weights.detach().cpu(), (self.head.bias - norm.running_mean @ weights).detach().cpu()


def balance(targets: np.ndarray, domains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How often to draw each image, and the offsets for its logits.

    An image is drawn in proportion to (images of its class in its domain)^-½. The offsets are the log shares of the
    classes among its domain's draws (Menon et al. 2021, by domain), so recognising a clinic earns the network nothing.
    """
    codes = np.unique(domains, return_inverse=True)[1]

    def by_domain(values: np.ndarray) -> np.ndarray:
        sums = np.zeros((codes.max() + 1, values.shape[1]))
        np.add.at(sums, codes, values)
        return sums[codes]

    cell_sizes = (targets * by_domain(targets)).sum(axis=1)
    chances = (cell_sizes + CELL_SMOOTHING) ** -0.5
    drawn = by_domain(targets * chances[:, None])
    shares = drawn / drawn.sum(axis=1, keepdims=True)
    return chances, np.log(shares + SHARE_FLOOR)
