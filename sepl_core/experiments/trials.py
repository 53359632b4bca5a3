"""One trial, and many: in turn or on a Dask cluster, resuming from what is on disk."""

import ast
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path

import msgspec
import numpy as np

from sepl_core.errors import SeplError
from sepl_core.experiments import protocols
from sepl_core.experiments.scoring import Scorer
from sepl_core.experiments.suites import SUITES, Table
from sepl_core.features import device
from sepl_core.progress import Progress, silent
from sepl_core.settings import LEARNERS, Settings
from sepl_core.training.dataset import Dataset
from sepl_core.training.trainer import Trainer
from sepl_core.workspace import files, studies

NO_EFFECT = ("cli", "ui", "starter")
"""The parts of SEPL that no trial runs."""
LIBRARIES = ("torch", "timm", "numpy", "scipy", "scikit-learn", "pillow", "opencv-python-headless")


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
    size: int = 0
    """Images to draw as a small study, in place of holding out a domain."""

    @property
    def file(self) -> Path:
        identity = json.dumps([code_and_machine(), asdict(replace(self, data=""))], sort_keys=True)
        return files.home("benchmarks", "trials") / f"{studies.fingerprint(identity.encode())}.json"


@dataclass
class Measured:
    methods: Table
    validation: float
    """The fine-tuned network's accuracy on source validation, by which a search picks."""
    classes: list[str]


@cache
def code_and_machine() -> str:
    """All else that can change a result: the source without its comments, the libraries and the arithmetic."""
    package = Path(__file__).parents[1]
    sources = [path for path in sorted(package.rglob("*.py")) if path.relative_to(package).parts[0] not in NO_EFFECT]
    code = [ast.dump(ast.parse(path.read_bytes())) for path in sources]
    return studies.fingerprint(repr([code, [version(name) for name in LIBRARIES], device.describe()]).encode())


def run_trial(trial: Trial, progress: Progress = silent) -> Measured:
    settings = trial.settings
    shared = Settings(settings.preset, flip=settings.flip, seed=settings.seed, backbone=settings.backbone)
    if trial.size:
        whole = _whole(trial.protocol, trial.data, trial.content)
        data, split = protocols.small_study(whole, trial.size, settings.seed, settings.flip)
        trainer = Trainer(data, shared, diagnostics=False)
    else:
        trainer = _trainer(trial.protocol, trial.data, trial.content, shared, trial.look_alike)
        split = trainer.data.split(settings.hold_out)
    trainer.progress = progress
    prepared = trainer.prepare(split, settings)
    methods = {}
    if settings.learner:
        alone = np.searchsorted(prepared.present, prepared.head_answers(split.test))
        methods[f"{LEARNERS[settings.learner]} alone"] = Scorer(trainer.data, prepared).answers(alone)
    for preset in trial.presets:
        methods |= SUITES[trial.suite](trainer, prepared, replace(settings, preset=preset))
    trainer.discard_checkpoints()
    validation = max((check.get("validation", 0) for check in prepared.history), default=0)
    return Measured(methods, validation, trainer.data.classes)


def run_all(trials: list[Trial], scheduler: str | None, fresh: bool, progress: Progress) -> list[Measured]:
    pending = [trial for trial in trials if fresh or not trial.file.exists()]
    in_turn = ((trial, run_trial(trial, progress)) for trial in pending)
    finished = _on_cluster(pending, scheduler) if scheduler else in_turn
    for done, (trial, measured) in enumerate(finished, len(trials) - len(pending) + 1):
        files.write_json(trial.file, asdict(measured))
        progress("Trials", done, len(trials))
    return [msgspec.convert(files.read_json(trial.file), Measured) for trial in trials]


def _on_cluster(trials: list[Trial], scheduler: str) -> Iterator[tuple[Trial, Measured]]:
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
    data = protocols.dataset(protocol, study, settings.seed, settings.flip, look_alike)
    return Trainer(data, settings, diagnostics=False)


@lru_cache(maxsize=1)
def _whole(protocol: str, path: str, _content: str) -> Dataset:
    return protocols.dataset(protocol, protocols.study_for(protocol, Path(path), silent), seed=0, flip=0)
