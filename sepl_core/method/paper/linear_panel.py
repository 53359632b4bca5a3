"""The paper's trained voters: a linear probe on each layer, merged by Dawid-Skene or by their average."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sepl_core.method.common import dawid_skene, entropy
from sepl_core.method.common.dawid_skene import DawidSkene
from sepl_core.method.common.evidence import TINY


@dataclass
class LinearPanel:
    names: list[str]
    layers: list[int]
    weights: list[Tensor]
    biases: list[Tensor]
    aggregator: str
    matrices: DawidSkene
    """Stored at training time, so that an answer never depends on the other images of an upload."""
    temperature: float = 1.0

    @property
    def voters(self) -> list[tuple[str, list[int]]]:
        return [(name, [layer]) for name, layer in zip(self.names, self.layers, strict=True)]

    def predict(self, layers: list[Tensor]) -> tuple[Tensor, Tensor]:
        votes = self._member_logits(layers).softmax(2)
        return (merged_logits(votes, self.aggregator, self.matrices) / self.temperature).softmax(1), votes

    def logits(self, layers: list[Tensor]) -> Tensor:
        """`predict` in torch. A hard vote has no gradient, so the sharpened one stands in for it."""
        logits = self._member_logits(layers)
        if self.aggregator == "average":
            return logits.log_softmax(2).logsumexp(1) / self.temperature
        log_matrices = torch.from_numpy(np.log(self.matrices.matrices + dawid_skene.TINY)).float()
        log_prior = torch.from_numpy(np.log(self.matrices.prior + dawid_skene.TINY)).float()
        ballots = (entropy.SHARPNESS * logits).softmax(2)
        return (torch.einsum("njv,jcv->nc", ballots, log_matrices) + log_prior) / self.temperature

    def layer_logits(self, member: int, features: Tensor) -> Tensor:
        return features[:, : len(self.weights[member])] @ self.weights[member] + self.biases[member]

    def _member_logits(self, layers: list[Tensor]) -> Tensor:
        return torch.stack([self.layer_logits(i, layers[layer]) for i, layer in enumerate(self.layers)], 1)


def merged_logits(votes: Tensor, aggregator: str, matrices: DawidSkene) -> Tensor:
    return torch.from_numpy(np.log(entropy.aggregate(votes.numpy(), aggregator, matrices) + TINY)).float()
