"""The paper's probes. Each takes one tensor a layer and returns logits (images, layers, classes)."""

import torch
from torch import Tensor, nn


class LinearProbes(nn.Module):
    def __init__(self, widths: list[int], classes: int) -> None:
        super().__init__()
        self.weights = nn.ParameterList(torch.zeros(width, classes) for width in widths)
        self.bias = nn.Parameter(torch.zeros(len(widths), classes))

    def forward(self, layers: list[Tensor]) -> Tensor:
        logits = [features @ weights for features, weights in zip(layers, self.weights, strict=True)]
        return torch.stack(logits, 1) + self.bias

    @torch.no_grad()
    def absorb(self, centres: list[Tensor]) -> None:
        """From now on, take inputs from which these have not been subtracted."""
        for bias, centre, weights in zip(self.bias, centres, self.weights, strict=True):
            bias -= centre @ weights


class LstmProbes(nn.Module):
    """For the paper's ablation: an LSTM reads the layers from shallow to deep, and votes after each."""

    def __init__(self, widths: list[int], classes: int, hidden: int = 64) -> None:
        super().__init__()
        self.inputs = nn.ModuleList(nn.Linear(width, hidden) for width in widths)
        self.lstm = nn.LSTM(hidden, hidden, batch_first=True)
        self.output = nn.Linear(hidden, classes)

    def forward(self, layers: list[Tensor]) -> Tensor:
        steps = torch.stack([read(features) for read, features in zip(self.inputs, layers, strict=True)], 1)
        return self.output(self.lstm(steps)[0])

    @torch.no_grad()
    def absorb(self, centres: list[Tensor]) -> None:
        for read, centre in zip(self.inputs, centres, strict=True):
            assert isinstance(read, nn.Linear)
            read.bias.sub_(read.weight @ centre)
