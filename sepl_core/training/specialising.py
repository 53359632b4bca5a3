"""Tune a second network on one split's own images."""

import hashlib
import math
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from sepl_core.features import device, network
from sepl_core.features.encoder import Encoder
from sepl_core.features.pooling import Cut
from sepl_core.finetune import loop, specialist
from sepl_core.finetune.augment import may_mirror
from sepl_core.finetune.decoded import batches_of
from sepl_core.finetune.views import Freedom, another_view
from sepl_core.method.common.sample import Sample, folds_by_group
from sepl_core.method.standard.paired import Probe
from sepl_core.seeds import rng_for, seed_for
from sepl_core.settings import SMALL_VIT, Settings, tuning_views
from sepl_core.training.extraction import UPSIDE_DOWN, Features, pixels
from sepl_core.workspace import files

SET_ASIDE = 7
"""One group in this many is never shown to the network. Those weigh, calibrate and test it."""
UPRIGHT = 0.15
"""If this share of what turning an image does to its features is the same for all images, they have an up."""


class Specialised(NamedTuple):
    encoder: Encoder
    probe: Probe
    unseen: np.ndarray
    checkpoint: Path


def specialise(frozen: Features, sample: Sample, targets: np.ndarray, settings: Settings) -> Specialised:
    """`targets` are the training rows' cleaned labels, so that the network does not learn wrong ones by heart."""
    unseen = folds_by_group(sample.groups, SET_ASIDE, rng_for(settings.seed, "set aside")) == 0
    rows = sample.rows[~unseen]
    targets = targets[~unseen].round(2)
    chances, offsets = specialist.balance(targets, sample.domains[~unseen])
    freedom = Freedom(not has_an_up(frozen, sample.rows), may_mirror(frozen.study.info.classes))
    cut = Cut(specialist.BLOCKS, turns=4 if freedom.turn else 1)

    Encoder(SMALL_VIT, progress=frozen.progress)  # any download happens here, where it can show progress
    net = network.pretrained(SMALL_VIT, cut=cut).to(device.best_device())
    torch.manual_seed(seed_for(settings.seed, "specialist"))
    learner = specialist.Specialist(net.net, torch.from_numpy(targets), torch.from_numpy(offsets).float())
    images_at = batches_of(partial(pixels, frozen.study))
    places = np.arange(len(rows))
    task = loop.Task(
        fetch=lambda some: images_at(rows[some]),
        prepare=lambda batch, _: net.normalise(batch),
        labels=places,
        domains=np.zeros(len(rows)),
        steps=settings.steps or math.ceil(tuning_views(len(rows)) / learner.batch),
        rate=specialist.RATE,
        seed=settings.seed,
        chances=chances,
        vary=lambda images, rng: np.stack([another_view(image, freedom, rng) for image in images]),
        tick=partial(frozen.progress, "Tuning the network to your images"),
    )
    identity = (task.steps, task.seed, freedom, frozen.shas[rows].tolist(), targets.argmax(axis=1).tolist())
    checkpoint = files.home("cache") / f"{hashlib.sha256(repr(identity).encode()).hexdigest()[:24]}.checkpoint"
    loop.finetune(learner, task, places, places[:0], checkpoint)

    # Rounded now, so that the stored network is the one that is calibrated.
    state = {name: one.detach().cpu().bfloat16() for name, one in net.net.named_parameters() if one.requires_grad}
    return Specialised(Encoder(SMALL_VIT, state, cut=cut), Probe(*learner.probe()), unseen, checkpoint)


def has_an_up(frozen: Features, rows: np.ndarray) -> bool:
    """A chest X-ray has, and a mole has not: turned over, it is as typical as before.

    The share is |mean move|² / mean |move|², in units of each feature's deviation.
    """
    deviation = frozen.array[rows[:: 1 + len(rows) // 1000]].astype(np.float32).std(axis=0)
    moves = frozen.moves(rows, UPSIDE_DOWN) / (deviation + deviation.mean() / 100)
    return bool(np.square(moves.mean(axis=0)).mean() > UPRIGHT * np.square(moves).mean())
