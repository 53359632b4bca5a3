"""What training gives back, whichever the method."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from torch import Tensor

from sepl_core.method.common.sample import LabelCheck


class Panel(Protocol):
    @property
    def voters(self) -> list[tuple[str, list[int]]]:
        """Each member's name, and the layers that it reads."""

    def predict(self, layers: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The panel's probabilities (images, classes), and each member's own (images, members, classes)."""

    def logits(self, layers: list[Tensor]) -> Tensor:
        """The whole answer, differentiable for its map."""

    def layer_logits(self, member: int, features: Tensor) -> Tensor:
        """The probe of one layer, differentiable for Grad-CAM."""


class OutOfFold(NamedTuple):
    """The panel's probabilities for the training images."""

    by_group: np.ndarray
    """From probes that saw no label of the image's group."""
    by_domain: np.ndarray | None
    """From probes that saw no label of its domain, where domains can be held out."""


class Outcome(NamedTuple):
    panel: Panel
    out_of_fold: OutOfFold
    recalibrated: Callable[[np.ndarray], OutOfFold]
    """The same, had only these rows been used to weigh and calibrate the members."""
    votes: Tensor
    """Each member's own out-of-fold probabilities."""
    entropy: np.ndarray
    """Of the layers' merged vote."""
    check: LabelCheck
    matrices: np.ndarray
    influence: np.ndarray
    """Each member's share in the answer."""
