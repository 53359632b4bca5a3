"""Age, sex and site as further evidence: logits = those from the image + an effect for each detail that is known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax
from torch import Tensor

from sepl_core.method.common.evidence import TINY, Targets
from sepl_core.method.common.optimise import minimise

AGES = [20.0, 35.0, 50.0, 65.0, 80.0]
"""The effect of age is a straight line between these, and flat beyond them."""
FEWEST = 20
"""Images that a sex or a site needs to get an effect of its own."""
DEVIATION = 0.5
"""Of the prior on an effect, in logits."""
SURE_OF_GAIN = 2.0
"""A detail is used only if its gain on left-out images is this many standard errors."""


@dataclass
class Effect:
    name: str
    levels: list[str]
    """Empty for age."""
    logits: np.ndarray
    """(levels or AGES, classes), with a mean of zero over the training images. So an unknown detail changes nothing."""

    def design(self, patients: pd.DataFrame) -> np.ndarray:
        if self.levels:
            return (patients[self.name].to_numpy(object)[:, None] == np.array(self.levels, object)).astype(np.float32)
        ages = patients[self.name].to_numpy(float)
        return np.nan_to_num(np.stack([np.interp(ages, AGES, hat) for hat in np.eye(len(AGES))], 1)).astype(np.float32)


def with_context(probabilities: np.ndarray, effects: Sequence[Effect], patients: pd.DataFrame) -> np.ndarray:
    shift = sum(effect.design(patients) @ effect.logits for effect in effects)
    return softmax(np.log(probabilities + TINY) + shift, axis=1)


def fit_context(
    names: Sequence[str], patients: pd.DataFrame, probabilities: np.ndarray, targets: Targets, folds: np.ndarray
) -> list[Effect]:
    """The effects that help, each judged on `folds` that it was not fitted to. `probabilities` are out of fold."""
    logits = torch.from_numpy(np.log(probabilities + TINY)).float()
    logits = _with_own_mix(logits, targets, folds)
    candidates = [effect for name in names if (effect := _blank(name, patients[name]))]
    helpful = [effect for effect in candidates if _helps(effect, patients, logits, targets, folds)]
    return _fit(helpful, patients, logits, targets) if helpful else []


def _with_own_mix(logits: Tensor, targets: Targets, folds: np.ndarray) -> Tensor:
    """Each fold gets class offsets, so that a clinic's mix of cases is not put down to its patients."""
    codes = torch.from_numpy(np.unique(folds, return_inverse=True)[1])

    def loss(offsets: Tensor) -> Tensor:
        return (targets.losses(logits + offsets[codes]).sum() + offsets.square().sum() / 2) / len(logits)

    return logits + minimise(loss, torch.zeros(int(codes.max()) + 1, logits.shape[1]))[0][codes]


def _blank(name: str, values: pd.Series) -> Effect | None:
    if name == "age":
        return Effect(name, [], np.empty(0)) if values.count() >= FEWEST else None
    counts = values[values != ""].value_counts()
    levels = sorted(counts.index[counts >= FEWEST])
    return Effect(name, levels, np.empty(0)) if len(levels) > 1 else None


def _helps(effect: Effect, patients: pd.DataFrame, logits: Tensor, targets: Targets, folds: np.ndarray) -> bool:
    shifted = logits.clone()
    for fold in np.unique(folds):
        others = np.flatnonzero(folds != fold)
        (fitted,) = _fit([effect], patients.iloc[others], logits[others], targets.take(torch.from_numpy(others)))
        shifted[folds == fold] += torch.from_numpy(fitted.design(patients[folds == fold]) @ fitted.logits)
    gains = targets.losses(logits) - targets.losses(shifted)
    return bool(gains.mean() > SURE_OF_GAIN * gains.std() / len(gains) ** 0.5)


def _fit(effects: list[Effect], patients: pd.DataFrame, logits: Tensor, targets: Targets) -> list[Effect]:
    designs = [torch.from_numpy(effect.design(patients)) for effect in effects]

    def centred(design: Tensor, weights: Tensor) -> Tensor:
        return weights - design.sum(0) @ weights / design.sum().clamp_min(1)

    def loss(*weights: Tensor) -> Tensor:
        shift = sum(design @ centred(design, own) for design, own in zip(designs, weights, strict=True))
        prior = sum((own / DEVIATION).square().sum() for own in weights)
        return (targets.losses(logits + shift).sum() + prior / 2) / len(logits)

    weights = minimise(loss, *(torch.zeros(design.shape[1], logits.shape[1]) for design in designs))
    return [
        replace(effect, logits=centred(design, own).numpy())
        for effect, design, own in zip(effects, designs, weights, strict=True)
    ]
