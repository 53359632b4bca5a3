"""Each protocol's data, noise and published figures."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from sepl_core.data import columns, setups, splits
from sepl_core.errors import SeplError
from sepl_core.experiments import draws
from sepl_core.importing.choices import Choices
from sepl_core.importing.study import import_study
from sepl_core.progress import Progress
from sepl_core.seeds import rng_for
from sepl_core.settings import LEARNERS, Settings
from sepl_core.training.dataset import Dataset, Split, assemble
from sepl_core.workspace import studies
from sepl_core.workspace.studies import Study

SERIOUS = ("malignant", "pneumonia")
"""MedMNIST marks no class as serious. A clinician would mark these."""
LOOK_ALIKES = {"mel": ("nv", "bkl"), "nv": ("mel",), "bkl": ("mel",)}
"""For each class, those that a clinician would mistake it for."""


@dataclass(frozen=True)
class Protocol:
    flips: tuple[float, ...] = (0.25,)
    setup: str = ""
    sepl: tuple[float, ...] = ()
    """Lu and Wang's accuracy for SEPL on ERM++, by domain in our order."""
    learners: dict[str, float] = field(default_factory=dict)
    """Their mean accuracy for each base learner alone."""
    frozen: float | None = None
    """Their mean accuracy for SEPL on a network that was not fine-tuned."""


def _alone(*means: float) -> dict[str, float]:
    return dict(zip(LEARNERS, means, strict=True))


PROTOCOLS = {
    "skin": Protocol(
        setup="skin", sepl=(71.2, 75.8, 69.1, 61.7), learners=_alone(65.9, 64.7, 64.3, 64.6, 65.3, 64.2, 64.6, 67.2)
    ),
    "clinics": Protocol(flips=(0, 0.25)),
    "organ": Protocol(
        setup="organ", sepl=(83.8, 84.0, 58.8), learners=_alone(69.3, 68.3, 68.7, 68.8, 67.3, 67.8, 66.6, 72.8)
    ),
    "pacs": Protocol(
        sepl=(86.2, 78.3, 96.7, 73.5), learners=_alone(76.7, 77.9, 77.0, 77.1, 77.5, 77.0, 80.1, 82.4), frozen=71.5
    ),
    "vlcs": Protocol(sepl=(98.9, 62.4, 73.6, 79.9), learners=_alone(77.4, 77.2, 77.3, 76.4, 77.6, 76.5, 77.1, 77.6)),
    "officehome": Protocol(
        sepl=(62.0, 55.2, 75.7, 77.0), learners=_alone(60.7, 61.1, 61.4, 57.6, 59.8, 63.0, 61.8, 66.3)
    ),
    "human-noise": Protocol(flips=(0,)),
}


def study_for(protocol: str, path: Path, progress: Progress, again: bool = False) -> Study:
    """Kept apart from the user's studies. `again` reads the files even if they were imported before."""
    name = studies.fingerprint(f"{path.resolve()} {protocol == 'human-noise'}".encode())
    if not again and (study := studies.by_name(name, studies.HIDDEN)):
        return study
    choices = Choices(label="label", domain="") if protocol == "human-noise" else Choices()
    return import_study(path, name, choices=choices, progress=progress, shelf=studies.HIDDEN)


def content_of(study: Study) -> str:
    """Changes with anything in the study that can change a result."""
    table = study.table.to_csv() + study.images[["key", "label", "domain", "group", "patient"]].to_csv()
    return studies.fingerprint(table.encode())


def dataset(protocol: str, study: Study, seed: int, flip: float, look_alike: bool = False) -> Dataset:
    """No label is trusted, since pathology would then say which labels were not flipped."""
    if protocol in PROTOCOLS and (setup := PROTOCOLS[protocol].setup):
        study = study.subset(setups.select(setup, study.images, study.table, seed))
    data = assemble(study, Settings(seed=seed, flip=0 if look_alike else flip))
    data.trusted = np.zeros_like(data.trusted)
    if protocol == "human-noise":
        truth = columns.tidy(study.table[columns.find(study.table, "truth")])
        return replace(data, truth=np.array([data.classes.index(label) for label in truth]))
    if protocol != "small" and len(study.domains) < 2:
        raise SeplError(f"The {protocol} protocol needs data with at least two domains.")
    return replace(data, given=_flip_to_look_alikes(data, flip, seed)) if look_alike else data


def small_study(whole: Dataset, size: int, seed: int, flip: float) -> tuple[Dataset, Split]:
    """A draw from `whole`, with exactly the share `flip` of its training labels flipped."""
    labelled = np.flatnonzero(whole.truth >= 0)
    drawn = draws.draw(whole.truth[labelled], whole.groups[labelled], size, seed)
    rows = labelled[np.r_[drawn.study, drawn.test]]
    train, test = np.split(np.arange(len(rows)), [len(drawn.study)])
    study = whole.study.subset(whole.study.images.iloc[rows])
    study.info.serious = study.info.serious or [label for label in whole.classes if label in SERIOUS]
    given = whole.given[rows]
    given[train] = splits.flip(given[train], flip, len(whole.classes), rng_for(seed, size, "flips"))
    by_image = ("domains", "groups", "reviewed", "trusted", "original", "truth")
    kept = {name: getattr(whole, name)[rows] for name in by_image}
    return Dataset(study=study, classes=whole.classes, given=given, **kept), Split(None, train, test)


def _flip_to_look_alikes(data: Dataset, share: float, seed: int) -> np.ndarray:
    """`share` of the melanomas, nevi and keratoses get the label of a class that they resemble."""
    if not LOOK_ALIKES.keys() <= set(data.classes):
        raise SeplError("Flips to look-alike classes need HAM10000's mel, nv and bkl.")
    rng = rng_for(seed, "look-alikes")
    given = data.given.copy()
    for label, targets in LOOK_ALIKES.items():
        rows = rng.permutation(np.flatnonzero(data.given == data.classes.index(label)))
        rows = rows[: round(share * len(rows))]
        given[rows] = rng.choice([data.classes.index(target) for target in targets], len(rows))
    return given
