"""Take the training images out of a panel that was stored in format 1, where they are its landmarks."""

import math
from dataclasses import replace

import numpy as np
import torch

from sepl_core.method.standard.kernel_panel import KernelPanel, Member
from sepl_core.method.standard.landmarks import draw_landmarks
from sepl_core.method.standard.projection import joined
from sepl_core.method.standard.ridge import Ridge, kernel
from sepl_core.seeds import rng_for

EXAMPLES = 8000
LANDMARKS = 2048
PENALTY = 1e-3
"""The old scores hold no noise, so they are followed closely."""


@torch.no_grad()
def anonymised(panel: KernelPanel) -> KernelPanel:
    """A panel on made-up landmarks, fitted to give the old one's scores on blends of pairs of the old landmarks."""
    rng = rng_for("anonymise")
    layers = range(len(panel.projections))
    images = [panel.landmarks.take([layer], len(panel.landmarks.codes[0])) for layer in layers]
    first, second = rng.integers(len(images[0]), size=(2, EXAMPLES))
    shares = torch.from_numpy(rng.uniform(0.3, 0.8, (2, EXAMPLES, 1)).astype(np.float32))
    examples = [shares[0] * layer[first] + shares[1] * layer[second] for layer in images]
    landmarks = draw_landmarks(images, LANDMARKS, rng)
    for codes in landmarks.codes:
        codes[0] = 0  # a constant kernel, 1 / e, whose weight takes the ridge's bias and fades with the rest

    def refitted(member: Member) -> Member:
        points = joined([examples[layer] for layer in member.layers])
        before = kernel(points, panel.landmarks.take(member.layers, len(member.weights))) @ member.weights
        ridge = Ridge(points, landmarks.take(member.layers, LANDMARKS), PENALTY)
        weights, bias = ridge.solve(before)
        weights[0] += bias * math.exp(1)
        return replace(member, weights=weights)

    return replace(
        panel, landmarks=landmarks, members=[refitted(member) for member in panel.members], holds_images=False
    )
