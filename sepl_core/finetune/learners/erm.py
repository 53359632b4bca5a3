"""Mean cross-entropy, and the base of every other learner.

A batch has shape (domains, images a domain, ...). `progress` runs from 0 to 1, so that schedules given for 5,000
steps keep their shape in a shorter run.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.utils.checkpoint import checkpoint


class Erm(nn.Module):
    batch = 16
    rate_factor = 1.0
    beta1 = 0.9
    restart_at: float | None = None
    """The progress at which the optimiser forgets its state."""
    average_from: float | None = None
    retrain_on_all = False
    largest_gradient: float | None = None
    pieces = 1
    """How many parts a batch goes through the network in. The loop raises it when memory runs out."""

    def __init__(self, featurizer: nn.Module, head: nn.Linear, domains: int) -> None:
        super().__init__()
        self.featurizer = featurizer
        self.head = head
        self.domains = domains

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.featurizer(inputs)).float()

    def loss(self, inputs: Tensor, labels: Tensor, progress: float) -> Tensor:
        return risks(self.head(self.encode(inputs)), labels).mean()

    def encode(self, inputs: Tensor) -> Tensor:
        return self.in_pieces(self.featurizer, inputs.flatten(0, 1)).unflatten(0, inputs.shape[:2])

    def in_pieces(self, network: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        """The network's output. Each piece is run again for its gradient, so only one piece's activations are held.

        Adding up the gradients of smaller batches would change every loss that compares a batch's images or domains.
        """
        if self.pieces == 1:
            return network(images).float()
        outputs = [checkpoint(network, some, use_reentrant=False) for some in images.tensor_split(self.pieces)]
        return torch.cat(outputs).float()

    def head_parameters(self) -> list[nn.Parameter]:
        """Those that start from nothing. A whole network lists its head too, so they are found by module."""
        heads = [module for name, module in self.named_children() if "featurizer" not in name]
        return [one for module in heads for one in module.parameters() if one.requires_grad]

    def body_rates(self) -> list[tuple[list[nn.Parameter], float]]:
        """The other parameters, in groups, each with its share of the learning rate."""
        heads = set(self.head_parameters())
        return [([one for one in self.parameters() if one.requires_grad and one not in heads], 1.0)]

    def pace(self, progress: float) -> float:
        """The share of the learning rate at this point."""
        return 1.0


def risks(logits: Tensor, labels: Tensor) -> Tensor:
    """Each domain's mean cross-entropy."""
    return cross_entropy(logits.float().mT, labels, reduction="none").mean(1)
