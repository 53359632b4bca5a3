"""ADRMX: label features minus domain features should hold the class and hide the domain."""

import copy

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from sepl_core.finetune.learners.erm import Erm

ADVERSARIAL_WEIGHT = 0.75
TEMPERATURE = 0.07
"""Of the contrastive loss."""
DISCRIMINATOR_STEPS = 2
"""For each step of the network."""
DISCRIMINATOR_RATE = 3e-4
DISCRIMINATOR_WIDTH = 256


class Adrmx(Erm):
    rate_factor = 0.6
    beta1 = 0.5

    def __init__(self, featurizer: nn.Module, head: nn.Linear, domains: int) -> None:
        super().__init__(featurizer, head, domains)
        width = head.in_features
        self.domain_featurizer = copy.deepcopy(featurizer)
        self.domain_head = nn.Linear(width, domains)
        self.invariant_head = nn.Linear(width, head.out_features)
        self.discriminator = nn.Sequential(
            nn.Linear(width, DISCRIMINATOR_WIDTH), nn.ReLU(), nn.Linear(DISCRIMINATOR_WIDTH, domains)
        )
        self.discriminator.requires_grad_(False)  # only its own optimiser trains it
        self.own_optimiser = torch.optim.Adam(self.discriminator.parameters(), DISCRIMINATOR_RATE, (self.beta1, 0.9))

    def loss(self, inputs: Tensor, labels: Tensor, progress: float) -> Tensor:
        domains = torch.arange(self.domains, device=labels.device).repeat_interleave(labels.shape[1])
        inputs = inputs.flatten(0, 1)
        labels = labels.flatten()
        of_label = self.in_pieces(self.featurizer, inputs)
        of_domain = self.in_pieces(self.domain_featurizer, inputs)
        invariant = of_label - of_domain
        same_class = labels[:, None] == labels
        random_classmate = torch.rand(same_class.shape).to(labels.device).mul(same_class).argmax(1)
        remixed = invariant + of_domain[random_classmate]
        with torch.autocast(inputs.device.type, enabled=False):
            self.train_discriminator(invariant.detach(), domains)
            return (
                cross_entropy(self.head(of_label), labels)
                + cross_entropy(self.invariant_head(invariant), labels)
                + cross_entropy(self.head(remixed), labels)
                + cross_entropy(self.domain_head(of_domain), domains)
                + contrastive(of_label, same_class)
                + contrastive(invariant, same_class)
                - ADVERSARIAL_WEIGHT * cross_entropy(self.discriminator(invariant), domains)
            )

    def train_discriminator(self, invariant: Tensor, domains: Tensor) -> None:
        self.discriminator.requires_grad_(True)
        for _ in range(DISCRIMINATOR_STEPS):
            self.own_optimiser.zero_grad()
            cross_entropy(self.discriminator(invariant), domains).backward()
            self.own_optimiser.step()
        self.discriminator.requires_grad_(False)


def contrastive(features: Tensor, same_class: Tensor) -> Tensor:
    """Supervised contrastive loss: an image should be nearer to those of its class than to the rest.

    -mean_i mean_{j of i's class} log softmax_{j ≠ i}(cosine(i, j) / TEMPERATURE)
    """
    itself = torch.eye(len(features), dtype=torch.bool, device=features.device)
    unit = normalize(features, dim=1, eps=1e-2)  # the two encoders start equal, so their difference starts at zero
    log_p = (unit @ unit.T / TEMPERATURE).masked_fill(itself, -1e4).log_softmax(1)
    positives = same_class & ~itself
    return -((log_p * positives).sum(1) / positives.sum(1).clamp_min(1)).mean()
