"""What a run records about itself. It names no image, so it can travel inside the model file."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from sepl_core.data.look import Look
from sepl_core.scoring.grades import ranks_of
from sepl_core.scoring.rates import Estimate, Rate
from sepl_core.scoring.results import Result
from sepl_core.settings import TUNED_VOTER, Settings

TRAINED = "trained"
EVALUATION = "evaluation"
"""Another run's model, unchanged, with its answers for this study."""
ADAPTED = "adapted"


@dataclass
class MemberRecord:
    name: str
    layers: list[int]
    influence: float
    """Its share in the answer."""
    matrix: list[list[float]]
    """Its Dawid-Skene matrix, over the classes that the model knows."""


@dataclass
class LabelSummary:
    share_wrong: Estimate
    swaps_noticed: Rate
    """How fit the model is to judge labels. See `scoring/suspicion.py`."""
    trusted: int


@dataclass
class CurvePoint:
    images: int
    balanced: float


@dataclass
class Diagnostics:
    """The paper's figures for a run with flips."""

    steps: list[dict[str, float]] = field(default_factory=list)
    """Accuracies at each check of fine-tuning."""
    source: list[float] = field(default_factory=list)
    """Each member's accuracy on the images that it trained on."""
    flipped: list[float] = field(default_factory=list)
    """The share of the flipped labels that each member has learnt by heart."""


@dataclass
class Record:
    name: str
    created: str
    study_name: str
    description: str
    synthetic: bool
    settings: Settings
    classes: list[str]
    class_names: dict[str, str]
    serious: list[str]
    counts: list[int]
    """Training images of each class."""
    known: list[str]
    """The classes that occurred in training: the model's own."""
    domains: list[str]
    members: list[MemberRecord]
    results: list[Result]
    """Against the labels as imported. The hardest test comes first."""
    fingerprint: str
    versions: dict[str, str]
    device: str
    seconds: float
    revised_results: list[Result] = field(default_factory=list)
    """Against the labels as reviewed, where review changed any."""
    subgroups: dict[str, list[Result]] = field(default_factory=dict)
    """The test within the training domains, by domain and by skin tone."""
    context: list[str] = field(default_factory=list)
    """The patient's details that the model takes, of those that were offered."""
    context_results: list[Result] = field(default_factory=list)
    """`results`, had those details been given."""
    reduced_side: int | None = None
    """In a study of thumbnails, the pixels a side that DINOv2-S saw."""
    look: Look | None = None
    """Of the training images."""
    labels: LabelSummary | None = None
    curve: list[CurvePoint] = field(default_factory=list)
    corrections: int = 0
    notes: list[str] = field(default_factory=list)
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    credit: str = ""
    limits: list[str] = field(default_factory=list)
    study: str = ""
    parent: str = ""
    """The run that this one repeats with corrections."""
    job: str = ""
    kind: str = TRAINED
    source: str = ""
    """For an evaluation or an adaptation, the run that held the model. Empty for the starter."""
    source_name: str = ""
    tested_on: str = ""
    """For those two, the study. `study_name` and `counts` go on describing what the model first learnt from."""
    class_map: dict[str, str] = field(default_factory=dict)
    """The model's class for each of that study's labels, or an empty text."""
    look_here: Look | None = None
    """That study's."""
    taught: int = 0
    """The labels that an adapted model learnt from."""
    results_before: list[Result] = field(default_factory=list)
    """The same tests of the model that it was adapted from."""
    gain: Estimate | None = None
    """In balanced accuracy, over that model."""
    outdated: bool = False
    """Trained by a method that was confidently wrong on small studies and new clinics."""
    grades: list[str] = field(default_factory=list)
    """From the lowest to the highest, if the classes have an order. It may hold grades that `classes` lacks."""

    def class_name(self, label: str) -> str:
        return self.class_names.get(label, label)

    def listed(self, likeliest_first: Iterable[int]) -> list[int]:
        """Some of the model's classes, as a reader expects them: grades go from the lowest up."""
        return sorted(likeliest_first) if self.grades else list(likeliest_first)

    @property
    def main_result(self) -> Result | None:
        """The test that the screens quote: the hardest that can judge the model."""
        return next((result for result in self.results if result.can_judge), None)

    @property
    def method(self) -> str:
        """How the run was made, in a few words."""
        others = {EVALUATION: f"a test of {self.source_name}", ADAPTED: f"adapted from {self.source_name}"}
        return others.get(self.kind, self.settings.method_in_full)

    @property
    def is_tuned(self) -> bool:
        return any(member.name == TUNED_VOTER for member in self.members)

    @property
    def ranks(self) -> np.ndarray | None:
        return ranks_of(self.classes, self.grades)

    @property
    def names(self) -> list[str]:
        return [self.class_name(label) for label in self.classes]


def from_json(stored: dict[str, Any]) -> Record:
    """Raises ValueError if a field is missing or of another type."""
    return msgspec.convert(stored, Record)
