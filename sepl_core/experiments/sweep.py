"""Lay out a benchmark's trials, and gather their results."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sepl_core.experiments import protocols
from sepl_core.experiments.trials import Result, Trial, run_all
from sepl_core.progress import Progress, silent
from sepl_core.seeds import rng_for
from sepl_core.settings import RESNET, Settings
from sepl_core.workspace import studies

RATES = (1e-5, 3e-4)
WEIGHT_DECAYS = (1e-6, 1e-2)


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


def run(
    sweep: Sweep, scheduler: str | None = None, fresh: bool = False, progress: Progress = silent
) -> list[dict[str, Any]]:
    """One row for each flip rate, method and figure: by domain, and the mean and standard error over seeds."""
    trials = plan(sweep, progress)
    best: dict[Any, tuple[Trial, Result]] = {}
    for trial, result in zip(trials, run_all(trials, scheduler, fresh, progress), strict=True):
        key = trial.presets, replace(trial.settings, learning_rate=None, weight_decay=0)
        if key not in best or result["validation"] > best[key][1]["validation"]:
            best[key] = trial, result

    values: dict[tuple[float, str, str], dict[int, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
    for trial, result in best.values():
        for method, figures in result["methods"].items():
            for figure, value in figures.items():
                if value is not None:
                    values[trial.settings.flip, method, figure][trial.settings.seed][
                        trial.settings.hold_out or "all"
                    ] = value
    rows = []
    for (flip, method, figure), seeds in values.items():
        for name, by_seed in (_pooled(seeds, result["classes"]) if figure == "confusion" else {figure: seeds}).items():
            table = 100 * np.array([list(domains.values()) for domains in by_seed.values()])
            error = float(table.mean(axis=1).std(ddof=1) / len(table) ** 0.5) if len(table) > 1 else None
            domains = dict(zip(next(iter(by_seed.values())), table.mean(axis=0).tolist(), strict=True))
            rows.append(
                {
                    "flip": flip,
                    "method": method,
                    "figure": name,
                    "domains": domains,
                    "mean": float(table.mean()),
                    "error": error,
                }
            )
    return rows


def plan(sweep: Sweep, progress: Progress) -> list[Trial]:
    study = protocols.study_for(sweep.protocol, sweep.data, progress, again=True)
    content = studies.fingerprint(study.images[["key", "label", "domain", "group"]].to_csv().encode())
    domains: list[str | None] = list(protocols.dataset(sweep.protocol, study, 0, 0).study.domains) or [None]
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
                trials.append(
                    Trial(
                        sweep.protocol,
                        str(sweep.data.resolve()),
                        content,
                        sweep.suite,
                        presets,
                        drawn,
                        sweep.look_alike,
                    )
                )
    return trials


def _networks(sweep: Sweep) -> list[tuple[list[str | None], tuple[str, ...]]]:
    """Learners with the presets that can share their network: one fine-tune serves both paper and standard."""
    tuned: list[str | None] = [learner for learner in sweep.learners if learner]
    groups = tuple(p for p in sweep.presets if p != "best"), tuple(p for p in sweep.presets if p == "best")
    frozen = [([None], (preset,)) for preset in sweep.presets if None in sweep.learners]
    return [*frozen, *((tuned, presets) for presets in groups if tuned and presets)]  # type: ignore[list-item]


def _drawn(settings: Settings, draw: int) -> Settings:
    rng = rng_for(settings.seed, settings.learner, "search", draw)
    rate, decay = (float(np.exp(rng.uniform(*np.log(limits)))) for limits in (RATES, WEIGHT_DECAYS))
    return replace(settings, learning_rate=rate, weight_decay=decay)


def _pooled(seeds: dict[int, dict[str, Any]], classes: list[str]) -> dict[str, dict[int, dict[str, float]]]:
    """Some clinics hold almost no images of a class, so these figures come from all domains' counts together."""
    pooled: dict[str, dict[int, dict[str, float]]] = defaultdict(dict)
    for seed, domains in seeds.items():
        matrix = np.sum(list(domains.values()), axis=0)
        found = matrix.diagonal() / np.maximum(matrix.sum(axis=1), 1)
        pooled["balanced accuracy, pooled"][seed] = {"all": found[matrix.any(axis=1)].mean()}
        if "mel" in classes:
            pooled["melanoma sensitivity, pooled"][seed] = {"all": found[classes.index("mel")]}
    return pooled
