"""Lay out a benchmark's trials, and gather their results."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sepl_core.experiments import protocols
from sepl_core.experiments.trials import Measured, Trial, run_all
from sepl_core.progress import Progress, silent
from sepl_core.seeds import rng_for
from sepl_core.settings import RESNET, Settings

RATES = (1e-5, 3e-4)
WEIGHT_DECAYS = (1e-6, 1e-2)
"""The ranges that the paper searches."""

type BySeed = dict[int, dict[str, Any]]
"""A figure for each seed and held-out domain."""


@dataclass(frozen=True)
class Sweep:
    protocol: str
    data: Path
    base: Settings
    suite: str = "main"
    presets: Sequence[str] = ("standard",)
    learners: Sequence[str | None] = (None,)
    seeds: Sequence[int] = (0,)
    flips: Sequence[float] = ()
    look_alike: bool = False
    search: int = 1
    """Settings tried for each fine-tune. The first is the default, and source validation picks among them."""


@dataclass(frozen=True)
class Row:
    """One figure of one method, in per cent."""

    flip: float
    method: str
    figure: str
    domains: dict[str, float]
    mean: float
    error: float | None
    """The standard error over seeds."""


class SharedNetwork(NamedTuple):
    """Presets that can run on one network from each of these learners. None is no fine-tuning."""

    learners: Sequence[str | None]
    presets: tuple[str, ...]


def run(sweep: Sweep, scheduler: str | None = None, fresh: bool = False, progress: Progress = silent) -> list[Row]:
    trials = plan(sweep, progress)
    chosen = _best_of_search(trials, run_all(trials, scheduler, fresh, progress))
    values: dict[tuple[float, str, str], BySeed] = defaultdict(lambda: defaultdict(dict))
    for settings, measured in chosen:
        for method, figures in measured.methods.items():
            for figure, value in figures.items():
                values[settings.flip, method, figure][settings.seed][settings.hold_out or "all"] = value
    rows = []
    for (flip, method, figure), by_seed in values.items():
        named = _pooled(by_seed, chosen[0][1].classes) if figure == "confusion" else {figure: by_seed}
        rows += [_row(flip, method, name, shares) for name, shares in named.items()]
    return rows


def _best_of_search(trials: list[Trial], results: list[Measured]) -> list[tuple[Settings, Measured]]:
    """Of the trials that differ only in what is searched, the one with the best source validation."""
    best: dict[tuple[tuple[str, ...], Settings], tuple[Settings, Measured]] = {}
    for trial, measured in zip(trials, results, strict=True):
        key = trial.presets, replace(trial.settings, learning_rate=None, weight_decay=0)
        if key not in best or measured.validation > best[key][1].validation:
            best[key] = trial.settings, measured
    return list(best.values())


def _row(flip: float, method: str, figure: str, by_seed: BySeed) -> Row:
    table = 100 * pd.DataFrame(by_seed)
    error = float(table.mean().sem()) if len(by_seed) > 1 else None
    return Row(flip, method, figure, table.mean(axis=1).to_dict(), float(table.mean().mean()), error)


def plan(sweep: Sweep, progress: Progress) -> list[Trial]:
    study = protocols.study_for(sweep.protocol, sweep.data, progress, again=True)
    path = str(sweep.data.resolve())
    content = protocols.content_of(study)
    domains: list[str | None] = list(protocols.dataset(sweep.protocol, study, seed=0, flip=0).study.domains) or [None]
    flips = sweep.flips or protocols.PROTOCOLS[sweep.protocol].flips
    trials = []
    for learners, presets in _networks(sweep):
        for flip, seed, domain, learner in itertools.product(flips, sweep.seeds, domains, learners):
            backbone = sweep.base.backbone or (RESNET if learner else None)
            settings = replace(
                sweep.base, preset=presets[0], flip=flip, seed=seed, hold_out=domain, learner=learner, backbone=backbone
            )
            for draw in range(sweep.search if learner else 1):
                drawn = _drawn(settings, draw) if draw else settings
                trials.append(Trial(sweep.protocol, path, content, sweep.suite, presets, drawn, sweep.look_alike))
    return trials


def _networks(sweep: Sweep) -> list[SharedNetwork]:
    """A frozen preset has its own network. One fine-tune serves all presets but `best`, which adds a second network."""
    networks = []
    if None in sweep.learners:
        networks += [SharedNetwork([None], (preset,)) for preset in sweep.presets]
    if learners := [learner for learner in sweep.learners if learner]:
        others = tuple(preset for preset in sweep.presets if preset != "best")
        best = tuple(preset for preset in sweep.presets if preset == "best")
        networks += [SharedNetwork(learners, presets) for presets in (others, best) if presets]
    return networks


def _drawn(settings: Settings, draw: int) -> Settings:
    """A learning rate and a weight decay, each log-uniform in its range."""
    rng = rng_for(settings.seed, settings.learner, "search", draw)
    rate, decay = (float(np.exp(rng.uniform(*np.log(limits)))) for limits in (RATES, WEIGHT_DECAYS))
    return replace(settings, learning_rate=rate, weight_decay=decay)


def _pooled(seeds: BySeed, classes: list[str]) -> dict[str, BySeed]:
    """Some clinics hold almost no images of a class, so these figures come from all domains' counts together."""
    pooled: dict[str, BySeed] = defaultdict(dict)
    for seed, domains in seeds.items():
        matrix = np.sum(list(domains.values()), axis=0)
        found = matrix.diagonal() / np.maximum(matrix.sum(axis=1), 1)
        pooled["balanced accuracy, pooled"][seed] = {"all": found[matrix.any(axis=1)].mean()}
        if "mel" in classes:
            pooled["melanoma sensitivity, pooled"][seed] = {"all": found[classes.index("mel")]}
    return pooled
