"""What is believed before a study's labels are seen. Each function gives -log prior, up to a constant.

On a few hundred images, a sharp model with many wrong labels and an unsure model with right labels fit equally well.
These priors decide between the two until the data can.
"""

from typing import NamedTuple

import torch
from torch import Tensor

USUAL_SCALE = 4.0
"""Times √classes: the factor that turns ridge scores into logits. Measured, it is 3 for hard tasks and 7 for easy."""
SHARPER = 0.3
"""The deviation of log(scale) above the usual one."""
FLATTER = 1.2
"""The deviation below it. This is wide, so that a task that the network cannot learn is not blamed on its labels."""
EACH_KIND = 0.5
"""Groups' worth of belief in each kind of group."""
LESIONS_ARE_ONE_CASE = 50.0
"""Groups' worth of belief that a group is one case, where the study calls its groups lesions."""


class LogitNormal(NamedTuple):
    """A belief about a rate: logit(rate) ~ Normal(centre, deviation²)."""

    centre: float
    deviation: float

    def penalty(self, rate: Tensor) -> Tensor:
        return ((rate.logit() - self.centre) / self.deviation).square() / 2


SCEPTICAL = LogitNormal(-5.0, 1.4)
"""For calling labels wrong: under 1% are, and over 10% only in one study of 40. Accusing a label needs evidence."""
OPEN_MINDED = LogitNormal(-2.5, 2.0)
"""For the model's own confidence, where too low a rate misleads as much as too high a one."""
CLERICAL_RATE = 0.001
"""For labels proven by pathology."""
CLERICAL_DEVIATION = 0.4
CLERICAL_FREEDOM = 6
"""The scale, in logits, and the degrees of freedom of the prior on that rate."""


def clerical_penalty(logit: Tensor) -> Tensor:
    """Student's t about CLERICAL_RATE. Hard cases hardly move it, but its tail lets a scrambled table show.

    (freedom + 1) / 2 · log(1 + departure² / freedom)
    """
    departure = (logit - torch.tensor(CLERICAL_RATE).logit()) / CLERICAL_DEVIATION
    return (CLERICAL_FREEDOM + 1) / 2 * (departure.square() / CLERICAL_FREEDOM).log1p()


def scale_penalty(scale: Tensor, classes: int) -> Tensor:
    """log(scale / usual) is normal, with another deviation on each side."""
    departure = (scale / usual_scale(classes)).log()
    return (departure / torch.where(departure > 0, SHARPER, FLATTER)).square() / 2


def usual_scale(classes: int) -> float:
    return USUAL_SCALE * classes**0.5


def kinds_penalty(kinds: Tensor, lesions: bool) -> Tensor:
    """On the shares of separate, copied and unrelated groups, given as logits. See `siblings.py`.

    -EACH_KIND Σ_kind log share_kind, and for lesions also -LESIONS_ARE_ONE_CASE log(separate + copied)
    """
    log_shares = kinds.log_softmax(0)
    one_case = log_shares[:2].logsumexp(0)
    return -EACH_KIND * log_shares.sum() - lesions * LESIONS_ARE_ONE_CASE * one_case


def vanishing_class_penalty(logits: Tensor) -> Tensor:
    """-Σ_c log(the share of class c), as if each class had one certain image. No class can then be explained away."""
    return -logits.log_softmax(1).logsumexp(0).sum()
