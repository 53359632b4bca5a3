"""A rough time for a run, before it starts."""

import time
from functools import cache

import torch

from sepl_core.features import device
from sepl_core.settings import BASE_VIT, CONVNEXT, FEWEST_TO_TUNE, RESNET, SMALL_VIT, STEPS, Settings, tuning_views
from sepl_core.training.extraction import augmented_views
from sepl_core.workspace import runs
from sepl_core.workspace.studies import Study

COSTS = {SMALL_VIT: (12, 1.0), BASE_VIT: (46, 3.9), CONVNEXT: (12, 0.5), RESNET: (8, 0.45)}
"""GFLOP for one image: the whole network, and one of its last blocks."""
UNKNOWN_COST = (12, 1.0)
TRAINING = 5
"""A training step on one image, in forward passes."""
TUNING_VIEW = 17
TUNED_ANSWER = 40
"""GFLOP, with what torch wastes: for a tuned network to learn from one view, and to answer for one image."""
DECODED_A_SECOND = 600
FIT_SECONDS = (2, 0.0014)
"""For each fit, and for each image in it."""


@cache
def gigaflops() -> float:
    matrix = torch.ones(1024, 1024, device=device.best_device(), dtype=device.fast_dtype())
    times = []
    for _ in range(6):
        began = time.perf_counter()
        float((matrix @ matrix)[0, 0])
        times.append(time.perf_counter() - began)
    return 2 * 1024**3 / 1e9 / min(times)


def seconds(study: Study, settings: Settings) -> float:
    count = study.info.count
    domains = max(1, len(study.domains))
    fits = 1 + domains * settings.each_domain
    seen = {name for run in runs.all_runs(study) for name in run.settings.backbones}
    passes = [
        COSTS.get(name, UNKNOWN_COST)[0] for name in settings.backbones if name not in seen or settings.checkpoint
    ]
    work = 1.1 * count * sum(passes)
    if settings.has_rounds and (settings.learner or not any(run.settings.has_rounds for run in runs.all_runs(study))):
        view = sum(COSTS.get(name, UNKNOWN_COST)[0] for name in settings.backbones)
        work += (fits if settings.learner else 1) * view * augmented_views(mirror=True).among(count)
    if settings.learner:
        whole, block = COSTS.get(settings.backbones[0], UNKNOWN_COST)
        part = whole if settings.depth == "whole" else block * settings.blocks
        batch = (
            16
            * min(8, max(1, domains - (settings.hold_out is not None)))
            * {"adrmx": 2, "erm++": 4}.get(settings.learner, 1)
        )
        work += count * whole * (settings.depth == "last") + fits * part * (
            TRAINING * batch * (settings.steps or STEPS[settings.depth]) + 3 * count
        )
    if settings.tunes and count >= FEWEST_TO_TUNE:
        work += fits * (TUNING_VIEW * tuning_views(count) + TUNED_ANSWER * count / 3)
    fitting = (
        fits
        * (1 + bool(settings.learner or settings.checkpoint))
        * (FIT_SECONDS[0] + FIT_SECONDS[1] * count * len(settings.backbones) ** 0.5)
    )
    return 6 + max(work / gigaflops(), count * len(passes) / DECODED_A_SECOND) + fitting
