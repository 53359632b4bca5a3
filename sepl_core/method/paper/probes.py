"""The paper's probes. Each takes (images, layers, components) and returns logits (images, layers, classes)."""

import torch
from torch import Tensor, nn

HIDDEN = 64
LSTM_DECAY = 0.01
"""The LSTM's width, and the L2 penalty on its parameters."""


class LinearProbes(nn.Module):
    learning_rate = 0.05

    def __init__(self, centre: Tensor, decay: Tensor, classes: int) -> None:
        super().__init__()
        self.centre = centre
        self.decay = decay
        self.weights = nn.Parameter(torch.zeros(*centre.shape, classes))
        self.bias = nn.Parameter(torch.zeros(len(centre), classes))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.einsum("nlk,lkc->nlc", inputs - self.centre, self.weights) + self.bias

    def penalty(self) -> Tensor:
        """Σ decay · weight² / 2"""
        return (self.decay[..., None] * self.weights.square()).sum() / 2


class LstmProbes(nn.Module):
    """For the paper's ablation: an LSTM reads the layers from shallow to deep, and votes after each."""

    learning_rate = 0.01

    def __init__(self, centre: Tensor, _decay: Tensor, classes: int) -> None:
        super().__init__()
        self.centre = centre
        self.inputs = nn.ModuleList(nn.Linear(len(layer), HIDDEN) for layer in centre)
        self.lstm = nn.LSTM(HIDDEN, HIDDEN, batch_first=True)
        self.output = nn.Linear(HIDDEN, classes)

    def forward(self, inputs: Tensor) -> Tensor:
        layers = (inputs - self.centre).unbind(1)
        steps = torch.stack([read(layer) for read, layer in zip(self.inputs, layers, strict=True)], 1)
        return self.output(self.lstm(steps)[0])

    def penalty(self) -> Tensor:
        return LSTM_DECAY * nn.utils.parameters_to_vector(self.parameters()).square().sum() / 2


Probes = LinearProbes | LstmProbes
