"""A model with its classes in another order, and otherwise the same."""

from dataclasses import dataclass

from torch import Tensor

from sepl_core.method.common.outcome import Panel


@dataclass
class ReorderedPanel:
    base: Panel
    order: list[int]
    """For each class, its place in the base."""

    @property
    def voters(self) -> list[tuple[str, list[int]]]:
        return self.base.voters

    def predict(self, layers: list[Tensor]) -> tuple[Tensor, Tensor]:
        probabilities, votes = self.base.predict(layers)
        return probabilities[..., self.order], votes[..., self.order]

    def logits(self, layers: list[Tensor]) -> Tensor:
        return self.base.logits(layers)[..., self.order]

    def layer_logits(self, member: int, features: Tensor) -> Tensor:
        return self.base.layer_logits(member, features)[..., self.order]
