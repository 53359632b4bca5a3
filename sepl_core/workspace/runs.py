"""A run on disk: its record, its model, and what it says about each image of its study."""

from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from sepl_core.data.sources import close_zips
from sepl_core.errors import SeplError
from sepl_core.settings import Settings
from sepl_core.workspace import files
from sepl_core.workspace.studies import Study

MODEL = "model.sepl"
EMBEDDER = "embedder.sepl"
FEW = 10
"""Below this many images, a class or a domain is too small to judge."""


@dataclass
class Record:
    """Describes a run without naming any image, so it can travel inside the model file."""

    name: str
    created: str
    study_name: str
    description: str
    synthetic: bool
    settings: dict[str, Any]
    classes: list[str]
    class_names: dict[str, str]
    serious: list[str]
    counts: list[int]
    """Training images of each class."""
    known: list[str]
    """The classes that occurred in training: the model's own, and the axes of the members' matrices."""
    domains: list[str]
    members: list[dict[str, Any]]
    results: list[dict[str, Any]]
    """One for each held-out domain and one for all of them; or one for folds by group."""
    fingerprint: str
    versions: dict[str, str]
    device: str
    seconds: float
    corrections: int = 0
    notes: list[str] = field(default_factory=list)
    diagnostics: dict[str, Any] = field(default_factory=dict)
    credit: str = ""
    limits: list[str] = field(default_factory=list)
    study: str = ""
    parent: str = ""
    """The run that this one repeats with corrections."""
    job: str = ""

    def class_name(self, label: str) -> str:
        return self.class_names.get(label, label)

    @property
    def names(self) -> list[str]:
        return [self.class_name(label) for label in self.classes]


@dataclass
class Scores:
    """One row for each image that the study held. Classes are indices into the record's, and -1 is none."""

    keys: np.ndarray
    image_ids: np.ndarray
    domains: np.ndarray
    groups: np.ndarray
    given: np.ndarray
    """The label as trained on: after any flip, before any correction."""
    confirmed: np.ndarray
    """The label that reviewers had settled on by then."""
    truth: np.ndarray
    """The label as scored against: corrected, and never flipped."""
    trained: np.ndarray
    tested: np.ndarray
    test_named: np.ndarray
    """The answer that was scored, from the model that left out this image's domain or fold."""
    test_attention: np.ndarray
    probabilities: np.ndarray
    """From the kept model, and out of fold where it trained on the image."""
    named: np.ndarray
    familiar: np.ndarray
    votes: np.ndarray
    """(images, members): the class that each member chose."""
    posterior: np.ndarray
    entropy: np.ndarray
    ambiguous: np.ndarray
    embedding: np.ndarray
    findings: np.ndarray
    """(findings, 4): kind, row, other row or -1, and score."""

    @property
    def labels(self) -> np.ndarray:
        return np.where(self.confirmed >= 0, self.confirmed, self.given)


TEXT = ("keys", "image_ids", "domains")


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.id = folder.name
        self.record = Record(**files.read_json(folder / "run.json"))
        self.settings = Settings(**self.record.settings)

    @property
    def has_scores(self) -> bool:
        """False for a model that was imported from a file."""
        return (self.folder / "scores.safetensors").exists()

    @cached_property
    def scores(self) -> Scores:
        if not self.has_scores:
            raise SeplError(f'"{self.record.name}" was imported as a model, without its study. It can only predict.')
        arrays = safetensors.numpy.load((self.folder / "scores.safetensors").read_bytes())
        text = files.read_json(self.folder / "images.json")
        return Scores(**arrays, **{name: np.array(text[name], object) for name in TEXT})

    def study(self) -> Study | None:
        folder = files.home("studies") / self.record.study
        return Study(folder) if self.record.study and folder.exists() else None

    def rename(self, name: str) -> None:
        self.record.name = free_name(name, self.id)
        files.write_json(self.folder / "run.json", asdict(self.record))


def save(record: Record, model: bytes, scores: Scores | None = None, embedder: bytes = b"") -> Run:
    """The folder appears whole or not at all."""
    with files.scratch() as scratch:
        files.write_bytes(scratch / MODEL, model)
        if scores:
            arrays = {
                f.name: np.ascontiguousarray(getattr(scores, f.name)) for f in fields(scores) if f.name not in TEXT
            }
            files.write_bytes(scratch / "scores.safetensors", safetensors.numpy.save(arrays))
            files.write_json(scratch / "images.json", {name: getattr(scores, name).tolist() for name in TEXT})
            files.write_bytes(scratch / EMBEDDER, embedder)
        record.name = unused_name(record.name)
        files.write_json(scratch / "run.json", asdict(record))
        return Run(scratch.rename(files.home("runs") / files.new_id()))


def all_runs(study: Study | None = None) -> list[Run]:
    """Newest first."""
    found = (Run(file.parent) for file in files.home("runs").glob("*/run.json"))
    return sorted(
        (r for r in found if study is None or r.record.study == study.id), key=lambda r: r.record.created, reverse=True
    )


def find(name: str) -> Run:
    """By name or id."""
    known = all_runs()
    if run := next((run for run in known if name in (run.record.name, run.id)), None):
        return run
    raise SeplError(
        f'There is no run called "{name}". Runs: {", ".join(run.record.name for run in known) or "none yet"}.'
    )


def free_name(name: str, but: str = "") -> str:
    name = files.clean_name(name, "run")
    if any(run.record.name == name and run.id != but for run in all_runs()):
        raise SeplError(f'There is already a run called "{name}". Choose another name, or delete that run.')
    return name


def unused_name(name: str) -> str:
    taken = {run.record.name for run in all_runs()}
    return next(
        choice for n in range(1, len(taken) + 2) if (choice := name if n == 1 else f"{name[:92]} ({n})") not in taken
    )


def delete_study(study: Study) -> None:
    """With its runs and decisions. The user's own files are not touched."""
    close_zips()
    for run in all_runs(study):
        files.remove(run.folder)
    files.remove(study.folder)
