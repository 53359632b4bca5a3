"""A rough time for a run, before it starts. Work is counted in GFLOP."""

import math
import time
from functools import cache
from typing import NamedTuple

import torch

from sepl_core.features import device
from sepl_core.features.pooling import SIDE
from sepl_core.finetune.learners import BY_NAME
from sepl_core.finetune.loop import MOST_DOMAINS
from sepl_core.settings import BASE_VIT, CONVNEXT, FEWEST_TO_TUNE, RESNET, SMALL_VIT, STEPS, Settings, tuning_views
from sepl_core.training.extraction import OTHER_CAMERA, RESAVED, augmented_views
from sepl_core.training.thumbnails import side_for
from sepl_core.workspace import runs
from sepl_core.workspace.studies import Study


class Cost(NamedTuple):
    """Of one image's pass."""

    whole: float
    last_block: float


COSTS = {SMALL_VIT: Cost(12, 1.0), BASE_VIT: Cost(46, 3.9), CONVNEXT: Cost(12, 0.5), RESNET: Cost(8, 0.45)}
UNKNOWN_COST = COSTS[SMALL_VIT]
PASSES_A_STEP = 5
"""A training step on one image, in forward passes."""
PASSES_AFTER_TRAINING = 3
"""Of each image through a fine-tuned part: for the checks, the diagnostics and the features."""
STEPS_A_STEP = {"adrmx": 2, "erm++": 2}
"""ADRMX trains two networks, and ERM++ trains twice."""
TUNING_VIEW = 17
TUNED_ANSWER = 40
"""With what torch wastes: for a tuned network to learn from one view, and to answer for one image."""
ANSWERED_BY_TUNED = 1 / 3
"""The share of a study that is set aside or held out."""
DECODED_A_SECOND = 600
START_SECONDS = 6
SECONDS_A_FIT = 2
SECONDS_A_FITTED_IMAGE = 0.0014


def seconds(study: Study, settings: Settings) -> float:
    earlier = [run.settings for run in runs.all_runs(study)]
    cached = set() if settings.checkpoint else {name for run in earlier for name in run.backbones}
    uncached = [name for name in settings.backbones if name not in cached]
    sizes = _training_sizes(study, settings)
    fits = len(sizes)

    work = sum(_extraction(name, study, settings) for name in uncached)
    if settings.has_rounds and settings.learner:
        work += fits * _views(study, settings)
    elif settings.has_rounds and not any(run.has_rounds for run in earlier):
        work += _views(study, settings)
    if settings.learner:
        work += _fine_tuning(study, settings, fits)
    if settings.tunes and min(sizes) >= FEWEST_TO_TUNE:
        work += sum(map(_tuning, sizes))

    computing = work / gigaflops()
    decoding = study.info.count * len(uncached) / DECODED_A_SECOND
    return START_SECONDS + max(computing, decoding) + fits * _fitting_seconds(study.info.count, settings)


@cache
def gigaflops() -> float:
    """A product of two n x n matrices takes 2n³ operations."""
    matrix = torch.ones(1024, 1024, device=device.best_device(), dtype=device.fast_dtype())
    times = []
    for _ in range(6):
        began = time.perf_counter()
        float((matrix @ matrix)[0, 0])
        times.append(time.perf_counter() - began)
    return 2 * len(matrix) ** 3 / 1e9 / min(times)


def _cost(network: str) -> Cost:
    return COSTS.get(network, UNKNOWN_COST)


def _extraction(network: str, study: Study, settings: Settings) -> float:
    count = study.info.count
    copies = 0 if settings.preset == "paper" else RESAVED.among(count) + OTHER_CAMERA.among(count)
    side = SIDE if settings.checkpoint else side_for(network, study)
    return (count + copies) * (side / SIDE) ** 2 * _cost(network).whole


def _views(study: Study, settings: Settings) -> float:
    views = augmented_views(mirror=True).among(study.info.count)
    return views * sum(_cost(name).whole for name in settings.backbones)


def _fine_tuning(study: Study, settings: Settings, fits: int) -> float:
    """The frozen blocks see each image once. The trained part sees every batch of every fit."""
    learner = str(settings.learner)
    cost = _cost(settings.backbones[0])
    frozen_part = 0 if settings.depth == "whole" else cost.whole
    trained_part = cost.whole if settings.depth == "whole" else cost.last_block * settings.blocks
    sources = len(study.domains) - (settings.hold_out is not None)
    batch = BY_NAME[learner].batch * min(max(1, sources), MOST_DOMAINS)
    steps = (settings.steps or STEPS[settings.depth]) * STEPS_A_STEP.get(learner, 1)
    passes = PASSES_A_STEP * batch * steps + PASSES_AFTER_TRAINING * study.info.count
    return study.info.count * frozen_part + fits * passes * trained_part


def _training_sizes(study: Study, settings: Settings) -> list[int]:
    """The images that each of the run's models learns from."""
    sizes = study.images["domain"].value_counts()
    held_out = [*study.domains, None] if settings.each_domain else [settings.hold_out]
    return [study.info.count - int(sizes.get(domain, 0)) for domain in held_out]


def _tuning(images: int) -> float:
    return TUNING_VIEW * tuning_views(images) + TUNED_ANSWER * ANSWERED_BY_TUNED * images


def _fitting_seconds(images: int, settings: Settings) -> float:
    """A network that has seen the labels cannot judge them, so a frozen one is fitted too."""
    networks = 2 if settings.learner or settings.checkpoint else 1
    per_image = SECONDS_A_FITTED_IMAGE * math.sqrt(len(settings.backbones))
    return networks * (SECONDS_A_FIT + per_image * images)
