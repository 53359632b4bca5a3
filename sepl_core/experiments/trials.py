"""One trial, and many: in turn or on a Dask cluster, resuming from what is on disk."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from sepl_core.errors import SeplError
from sepl_core.experiments import protocols
from sepl_core.experiments.scoring import Scorer
from sepl_core.experiments.suites import SUITES
from sepl_core.progress import Progress, silent
from sepl_core.settings import LEARNERS, Settings
from sepl_core.training.trainer import Trainer
from sepl_core.version import __version__
from sepl_core.workspace import files, studies

Result = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    """One split and one network, on which every preset in `presets` runs."""

    protocol: str
    data: str
    content: str
    """The data's fingerprint, so that changed data is never answered from disk."""
    suite: str
    presets: tuple[str, ...]
    settings: Settings
    look_alike: bool = False

    @property
    def file(self) -> Path:
        identity = json.dumps([__version__, asdict(self)], sort_keys=True)
        return files.home("benchmarks", "trials") / f"{studies.fingerprint(identity.encode())}.json"


def run_trial(trial: Trial, progress: Progress = silent) -> Result:
    settings = trial.settings
    shared = Settings(settings.preset, flip=settings.flip, seed=settings.seed, backbone=settings.backbone)
    trainer = _trainer(trial.protocol, trial.data, trial.content, shared, trial.look_alike)
    trainer.progress = progress
    prepared = trainer.prepare(trainer.data.split(settings.hold_out), settings)
    methods = {}
    if (alone := prepared.head_answers(prepared.split.test)) is not None:
        methods[f"{LEARNERS[str(settings.learner)]} alone"] = Scorer(trainer.data, prepared).answers(
            np.searchsorted(prepared.present, alone)
        )
    for preset in trial.presets:
        methods |= SUITES[trial.suite](trainer, prepared, replace(settings, preset=preset))
    trainer.discard_checkpoints()
    validation = max((check.get("validation", 0) for check in prepared.history), default=0)
    return {"methods": methods, "validation": validation, "classes": trainer.data.classes}


def run_all(trials: list[Trial], scheduler: str | None, fresh: bool, progress: Progress) -> list[Result]:
    pending = [trial for trial in trials if fresh or not trial.file.exists()]
    finished = (
        _on_cluster(pending, scheduler) if scheduler else ((trial, run_trial(trial, progress)) for trial in pending)
    )
    for done, (trial, result) in enumerate(finished, len(trials) - len(pending) + 1):
        files.write_json(trial.file, result)
        progress("Trials", done, len(trials))
    return [files.read_json(trial.file) for trial in trials]


def _on_cluster(trials: list[Trial], scheduler: str) -> Iterator[tuple[Trial, Result]]:
    """Dask hands a dead worker's trial to another."""
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise SeplError('A cluster needs Dask. In the SEPL folder, run: pip install ".[cluster]"') from error
    with Client(scheduler) as client:
        futures = {client.submit(run_trial, trial, pure=False): trial for trial in trials}
        for future, result in as_completed(futures, with_results=True):
            yield futures[future], result


@lru_cache(maxsize=1)
def _trainer(protocol: str, path: str, _content: str, settings: Settings, look_alike: bool) -> Trainer:
    """Consecutive trials share their features."""
    study = protocols.study_for(protocol, Path(path), silent)
    return Trainer(
        protocols.dataset(protocol, study, settings.seed, settings.flip, look_alike), settings, diagnostics=False
    )
