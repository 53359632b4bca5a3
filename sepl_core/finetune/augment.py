"""The paper's augmentation: random crop, mirror, colour jitter and occasional grey."""

import re

import torch
from torch import Tensor
from torchvision.transforms import v2

from sepl_core.data.augmented import CROP_AREA, GREY_SHARE, JITTER


def augment(pixels: Tensor, mirror: bool) -> Tensor:
    """uint8 (images, side, side, 3), in and out. One by one, since torchvision gives a whole batch the same draw."""
    steps = v2.Compose(
        [
            v2.RandomResizedCrop(pixels.shape[1], CROP_AREA),
            v2.RandomHorizontalFlip(0.5 if mirror else 0),
            v2.ColorJitter(JITTER, JITTER, JITTER, JITTER),
            v2.RandomGrayscale(GREY_SHARE),
        ]
    )
    return torch.stack([steps(image.permute(2, 0, 1)).permute(1, 2, 0) for image in pixels])


def may_mirror(classes: list[str]) -> bool:
    """A mirror would swap classes such as the left and the right kidney."""
    return not any(re.search(r"(?<![a-z])(left|right)(?![a-z])", name.lower()) for name in classes)
