"""Fine-tune the first backbone on one split."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from sepl_core.errors import SeplError
from sepl_core.features import device, network
from sepl_core.features.encoder import Encoder
from sepl_core.finetune import loop, parts
from sepl_core.finetune.augment import augment, may_mirror
from sepl_core.finetune.decoded import batches_of
from sepl_core.finetune.learners import BY_NAME
from sepl_core.method.common.sample import folds_by_group
from sepl_core.progress import Progress
from sepl_core.seeds import rng_for, seed_for
from sepl_core.settings import STEPS, Settings
from sepl_core.training.dataset import Dataset, Split
from sepl_core.training.extraction import pixels
from sepl_core.workspace import files

RATES = {"last": 3e-4, "whole": 5e-5}
STAGE = "Fine-tuning the network"
RECIPE = ("learner", "depth", "blocks", "steps", "learning_rate", "weight_decay", "seed")
"""The settings that a checkpoint depends on."""
WATCHED = 300
MOST_VALIDATED = 2000


class Tuned(NamedTuple):
    encoder: Encoder
    unseen: np.ndarray
    """For each training row, whether it played no part in training or choosing the network."""
    history: list[dict[str, float]]
    checkpoint: Path


def tune(
    data: Dataset, split: Split, present: np.ndarray, base: Encoder, settings: Settings, progress: Progress, watch: bool
) -> Tuned:
    """`present` lists the classes that occur in training; the head gets one output for each."""
    torch.manual_seed(seed_for(settings.seed, "head"))
    net, head = _with_blank_head(base.name, len(present))
    before = {key: value.clone() for key, value in net.net.state_dict().items()}
    shas = data.study.images["sha"].to_numpy(object)
    load = partial(pixels, data.study)
    labels = np.full(len(shas), -1)
    labels[split.train] = np.searchsorted(present, data.best_labels[split.train])
    task = partial(
        loop.Task,
        labels=labels,
        domains=data.domains,
        steps=settings.steps or STEPS[settings.depth],
        rate=settings.learning_rate or RATES[settings.depth],
        weight_decay=settings.weight_decay,
        seed=settings.seed,
        watch=_watcher(data, split, present) if watch else None,
        tick=partial(progress, STAGE),
    )
    if settings.depth == "last":
        featurizer: torch.nn.Module = parts.Tail(net, settings.blocks)
        hidden = parts.Activations(base, settings.blocks, files.home("cache"))
        hidden.ensure(shas.tolist(), load, partial(progress, "Preparing to fine-tune"))
        work = task(lambda rows: hidden.fetch(shas[rows].tolist()), lambda flat, _: hidden.restore(flat))
    else:
        featurizer = parts.Whole(net)
        mirror = may_mirror(data.classes)
        work = task(batches_of(load), lambda x, train: net.normalise(augment(x, mirror) if train else x))
    net.to(device.best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]

    # A fifth is set aside. Half of it chooses the best check, which flatters it, so the other half calibrates.
    tenths = folds_by_group(data.groups[split.train], 10, rng_for(settings.seed, "validation"))
    rows = split.train[tenths >= 2]
    validation = rng_for("validated").permutation(split.train[tenths == 0])[:MOST_VALIDATED]
    unseen = tenths == 1
    learner = BY_NAME[str(settings.learner)](featurizer, head, len(loop.domain_pools(data.domains, rows)))
    recipe = Settings(**{name: getattr(settings, name) for name in RECIPE})
    identity = repr((recipe, base.digest, shas[rows].tolist(), labels.tolist(), data.domains[rows].tolist()))
    checkpoint = files.home("cache") / f"{hashlib.sha256(identity.encode()).hexdigest()[:24]}.checkpoint"
    history = loop.finetune(learner, work, rows, validation, checkpoint)

    changed = {
        key: now.cpu()
        for key, now in net.net.state_dict().items()
        if not torch.equal(now.cpu(), before[key]) or not before[key].any()
    }
    if settings.depth == "last":
        encoder: Encoder = parts.TunedTail(base, changed, len(present), settings.blocks, hidden)
    else:
        encoder = Encoder(base.name, changed, classes=len(present))
    return Tuned(encoder, unseen & (not learner.retrain_on_all), history, checkpoint)


def _with_blank_head(name: str, classes: int) -> tuple[network.Network, torch.nn.Linear]:
    net = network.pretrained(name, classes)
    head = net.net.get_classifier()
    if not isinstance(head, torch.nn.Linear):
        raise SeplError(f"{name} cannot be fine-tuned here, since its head is not one linear layer.")
    for parameter in head.requires_grad_(True).parameters():
        torch.nn.init.zeros_(parameter)
    return net, head


def _watcher(
    data: Dataset, split: Split, present: np.ndarray
) -> Callable[[Callable[[np.ndarray], np.ndarray]], dict[str, float]]:
    """The paper's diagnostics, on a few hundred images each."""
    flipped = split.train[data.given[split.train] != data.truth[split.train]]
    sets = {"source": (split.train, data.truth), "held_out": (split.test, data.truth), "flipped": (flipped, data.given)}
    drawn = {
        name: (rng_for(name).permutation(rows)[:WATCHED], labels) for name, (rows, labels) in sets.items() if len(rows)
    }
    return lambda classify: {
        name: float((present[classify(rows)] == labels[rows]).mean()) for name, (rows, labels) in drawn.items()
    }
