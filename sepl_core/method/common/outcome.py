"""What training gives back, whichever the method."""

from typing import NamedTuple, Protocol

import numpy as np
from torch import Tensor


class Panel(Protocol):
    @property
    def voters(self) -> list[tuple[str, list[int]]]:
        """Each member's name, and the layers that it reads."""

    def predict(self, layers: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The panel's probabilities (images, classes), and each member's own (images, members, classes)."""

    def layer_logits(self, member: int, features: Tensor) -> Tensor:
        """The probe of one layer, differentiable for Grad-CAM."""


class Outcome(NamedTuple):
    panel: Panel
    out_of_fold: Tensor
    """P(true class | image), from fits that saw no label of the image's group."""
    votes: Tensor
    """The same for each member."""
    posterior: Tensor
    """P(true class | image, given label)."""
    flips: Tensor
    entropy: np.ndarray
    matrices: np.ndarray
    influence: np.ndarray
    """Each member's share in the answer."""
