"""What a run says about each image of its study, and the two files that hold it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from sepl_core.scoring import suspicion
from sepl_core.scoring.answers import Answers
from sepl_core.workspace import files, format_1
from sepl_core.workspace.records import Record

ARRAY_FILE = "scores.safetensors"
TEXT_FILE = "images.json"

# These names are the stored format.
TEXT = ("keys", "image_ids", "domains", "group_names")
ARRAYS = (
    *("groups", "original", "revised", "given", "reviewed", "trained", "trusted"),
    *("probabilities", "named", "familiar", "votes"),
    *("from_image", "layer_votes", "posterior", "entropy", "ambiguous", "embedding"),
    *("usual", "set_aside"),
)
ANSWERS = ("rows", "held_out", "probabilities", "named", "plausible", "attention", "familiar", "votes", "head")
FINDING = ("kind", "row", "other", "score")


class Finding(NamedTuple):
    kind: str
    row: int
    other: int
    """The second image of a pair, or -1."""
    score: float
    """From 0 to 1."""


@dataclass
class Scores:
    """One row for each image that the study held. Classes are indices into the record's, and -1 is none."""

    keys: np.ndarray
    image_ids: np.ndarray
    domains: np.ndarray
    group_names: np.ndarray
    groups: np.ndarray
    original: np.ndarray
    """The label as imported, or as reviewed where there was none. Never flipped."""
    revised: np.ndarray
    """The label after review, and none for an excluded image. Never flipped."""
    given: np.ndarray
    """The label as it went into training, with any flip."""
    reviewed: np.ndarray
    """The label that reviewers had settled on by then, which outranks the given one."""
    trained: np.ndarray
    trusted: np.ndarray

    # The kept model's view, out of fold where it trained on the image.
    probabilities: np.ndarray
    named: np.ndarray
    familiar: np.ndarray
    votes: np.ndarray
    """(images, members): the class that each member chose."""

    # The label check's view, from a network and probes that never saw the image's label.
    from_image: np.ndarray
    layer_votes: np.ndarray
    posterior: np.ndarray
    entropy: np.ndarray
    ambiguous: np.ndarray

    embedding: np.ndarray
    findings: list[Finding]
    answers: Answers
    """Exactly those that the run's results were scored on."""

    # Only where a model from elsewhere met the study.
    usual: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    """Whether the image has the look of that model's own."""
    set_aside: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    """Whether that model had learnt from it."""

    @property
    def labels(self) -> np.ndarray:
        return np.where(self.reviewed >= 0, self.reviewed, self.given)

    @property
    def p_wrong(self) -> np.ndarray:
        return suspicion.p_wrong(self.posterior, self.labels)

    def hard_cases(self) -> Iterator[Finding]:
        """Trusted labels that the model disagrees with, strongest disagreement first."""
        chances = suspicion.chance_of(self.from_image, self.labels)
        disputed = (chances < suspicion.DISPUTED) & (self.from_image.argmax(axis=1) != self.labels)
        rows = np.flatnonzero(self.trained & self.trusted & disputed & (self.p_wrong < suspicion.LIKELY))
        for row in rows[np.argsort(chances[rows], kind="stable")].tolist():
            yield Finding("hard case", row, -1, float(1 - chances[row]))


def write(folder: Path, scores: Scores) -> None:
    arrays = {name: getattr(scores, name) for name in ARRAYS}
    arrays |= {f"answers.{name}": getattr(scores.answers, name) for name in ANSWERS}
    text = {name: getattr(scores, name).tolist() for name in TEXT}
    text["findings"] = [{name: getattr(finding, name) for name in FINDING} for finding in scores.findings]
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    files.write_bytes(folder / ARRAY_FILE, safetensors.numpy.save(contiguous))
    files.write_json(folder / TEXT_FILE, text)


def read(folder: Path, record: Record) -> Scores:
    arrays = safetensors.numpy.load((folder / ARRAY_FILE).read_bytes())
    version, text = files.read_versioned(folder / TEXT_FILE)
    if version == 1:
        format_1.upgrade_scores(arrays, text, record)
    return Scores(
        **{name: arrays[name] for name in ARRAYS if name in arrays},
        **{name: np.array(text[name], object) for name in TEXT},
        findings=[Finding(**finding) for finding in text["findings"]],
        answers=Answers(**{name: arrays[f"answers.{name}"] for name in ANSWERS}),
    )
