"""The paper's trained voters: a linear probe on each layer, merged by Dawid-Skene or by their average."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sepl_core.method.common import dawid_skene, entropy
from sepl_core.method.common.dawid_skene import DawidSkene
from sepl_core.method.common.evidence import TINY


class Merge(NamedTuple):
    """How votes become an answer."""

    aggregator: str
    learn_prior: bool = False
    skipped: int = 0
    """The shallowest voters, which are shown and not counted."""
    sharpness: float = 1
    """Votes count as they are, as in the paper. Sharpened ones did worse on held-out source domains."""

    def fit(self, votes: np.ndarray) -> DawidSkene:
        return entropy.fit_matrices(votes[:, self.skipped :], self.aggregator, self.learn_prior, self.sharpness)

    def chances(self, votes: np.ndarray, matrices: DawidSkene) -> np.ndarray:
        return entropy.aggregate(votes[:, self.skipped :], self.aggregator, matrices, self.sharpness)

    def logits(self, votes: Tensor, matrices: DawidSkene) -> Tensor:
        chances = self.chances(votes.numpy(force=True), matrices)
        return torch.as_tensor(np.log(chances + TINY)).float()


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
    # As in `Merge`. The defaults are for the stored models that lack these fields.
    skipped: int = 0
    sharpness: float = 4

    @property
    def voters(self) -> list[tuple[str, list[int]]]:
        return [(name, [layer]) for name, layer in zip(self.names, self.layers, strict=True)]

    @property
    def merge(self) -> Merge:
        return Merge(self.aggregator, skipped=self.skipped, sharpness=self.sharpness)

    def predict(self, layers: list[Tensor]) -> tuple[Tensor, Tensor]:
        votes = self._member_logits(layers).softmax(2)
        return (self.merge.logits(votes, self.matrices) / self.temperature).softmax(1), votes

    def logits(self, layers: list[Tensor]) -> Tensor:
        """`predict` in torch, by Eq. 7. A hard vote has no gradient, so the sharpened one stands in for it."""
        logits = self._member_logits(layers)[:, self.skipped :]
        if self.aggregator == "average":
            return logits.log_softmax(2).logsumexp(1) / self.temperature
        log_matrices = torch.as_tensor(np.log(self.matrices.matrices + dawid_skene.TINY)).float()
        log_prior = torch.as_tensor(np.log(self.matrices.prior + dawid_skene.TINY)).float()
        sharpness = entropy.SHARPNESS if self.aggregator == "hard" else self.sharpness
        ballots = (sharpness * logits).softmax(2)
        return (torch.einsum("njv,jcv->nc", ballots, log_matrices) + log_prior) / self.temperature

    def layer_logits(self, member: int, features: Tensor) -> Tensor:
        return features[:, : len(self.weights[member])] @ self.weights[member] + self.biases[member]

    def _member_logits(self, layers: list[Tensor]) -> Tensor:
        return torch.stack([self.layer_logits(i, layers[layer]) for i, layer in enumerate(self.layers)], 1)
