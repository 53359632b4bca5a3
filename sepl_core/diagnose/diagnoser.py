"""A model with its networks, answering for images. One instance can serve many sessions at once."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from sepl_core.data.decode import network_input
from sepl_core.data.patients import Patient
from sepl_core.diagnose import inputs, models
from sepl_core.diagnose.inputs import Item
from sepl_core.errors import SeplError
from sepl_core.features.pooling import SIDE
from sepl_core.features.runtime import ahead
from sepl_core.method.context import with_context
from sepl_core.method.model import Model
from sepl_core.progress import Progress, silent
from sepl_core.scoring.grades import ranks_of
from sepl_core.training.extraction import encoders_of
from sepl_core.wording import OTHER_CAMERA, UNFAMILIAR
from sepl_core.workspace import files, records, runs, studies
from sepl_core.workspace.runs import Run

CHUNK = 512
"""Images that are looked up in the cache, and then answered, at a time."""


@dataclass
class Answer:
    name: str
    status: str
    """ok, unfamiliar or unreadable."""
    problem: str = ""
    probabilities: np.ndarray = field(default_factory=lambda: np.empty(0))
    votes: np.ndarray = field(default_factory=lambda: np.empty(0))
    named: int = -1
    plausible: list[int] = field(default_factory=list)
    """Likeliest first."""
    concern: float = 0.0
    attention: bool = False
    flagged_alone: list[str] = field(default_factory=list)
    """For several photos of one lesion: those that need attention though their mean does not."""
    other_camera: bool = False
    """The right kind of image, with a look that the training images lack."""
    from_image: Answer | None = None
    """Where the patient's details went into this answer, the one without them."""

    @property
    def urgency(self) -> tuple[int, float]:
        """Flagged cases come first, then those that got no answer and so still need a clinician's eye."""
        return 3 if self.attention else {"unfamiliar": 2, "unreadable": 1, "ok": 0}[self.status], self.concern


class Diagnoser:
    def __init__(self, model: Model, progress: Progress = silent) -> None:
        self.model = model
        self.record = records.from_json(model.card)
        self.names = [self.record.class_name(label) for label in model.classes]
        self.encoders = encoders_of(model, progress)

    def features(self, items: Sequence[Item], problems: dict[int, str]) -> Iterator[np.ndarray]:
        """One vector for each item. Those that cannot be read get a blank one, and an entry in `problems`."""

        def load(start: int, offset: int) -> np.ndarray:
            try:
                return network_input(items[start + offset].read(), SIDE)
            except SeplError as error:
                problems[start + offset] = str(error)
                return np.zeros((SIDE, SIDE, 3), np.uint8)

        for start in range(0, len(items), CHUNK):
            keys = list(ahead((partial(_fingerprint, item) for item in items[start : start + CHUNK]), CHUNK))
            starts = [partial(one.recalled, files.home("cache"), keys, partial(load, start)) for one in self.encoders]
            streams = ahead(starts, len(starts))  # the networks load side by side
            yield from map(np.concatenate, zip(*streams, strict=True))

    def answer(self, items: Sequence[Item], progress: Progress = silent) -> list[Answer]:
        answers: list[Answer] = []
        problems: dict[int, str] = {}
        vectors = self.features(items, problems)
        while len(answers) < len(items):
            chunk = []
            for vector in itertools.islice(vectors, CHUNK):
                chunk.append(vector)
                progress("Looking at the images", len(answers) + len(chunk), len(items))
            for probabilities, votes, familiar, usual in zip(*self.model(np.stack(chunk)), strict=True):
                name = items[len(answers)].name
                problem = problems.get(len(answers))
                answers.append(
                    Answer(name, "unreadable", problem)
                    if problem
                    else self._judge(name, probabilities, votes, familiar, usual)
                )
        return answers

    def together(self, answers: Sequence[Answer]) -> Answer:
        """Several photos of one lesion: the mean of those that the model can answer for. No flag is averaged away."""
        usable = [a for a in answers if a.status == "ok"] or [a for a in answers if a.status == "unfamiliar"]
        if not usable:
            return answers[0]
        probabilities = np.mean([a.probabilities for a in usable], axis=0)
        votes = np.mean([a.votes for a in usable], axis=0)
        usual = not any(a.other_camera for a in usable)
        answer = self._judge(", ".join(a.name for a in usable), probabilities, votes, usable[0].status == "ok", usual)
        if not answer.attention:
            answer.flagged_alone = [a.name for a in usable if a.attention]
            answer.attention = bool(answer.flagged_alone)
        return answer

    def most_urgent_first(self, answers: Sequence[Answer]) -> list[int]:
        """Their places in `answers`. Where no class is serious, grades go from the highest down."""
        ranks = ranks_of(self.model.classes, self.record.grades)
        keys = [(*one.urgency, -1 if ranks is None or one.named < 0 else ranks[one.named]) for one in answers]
        return sorted(range(len(answers)), key=keys.__getitem__, reverse=True)

    def check(self, patient: Patient) -> None:
        """A detail that would be passed over in silence is an error."""
        row = patient.row()
        effects = {effect.name: effect for effect in self.model.context}
        for name, value in patient._asdict().items():
            if value in (None, ""):
                continue
            if name not in effects:
                raise SeplError(
                    f"This model does not use the patient's {name}. It uses: {', '.join(effects) or 'none'}."
                )
            if not effects[name].design(row).any():
                raise SeplError(f'The {name} is one of {", ".join(effects[name].levels)}, not "{value}".')

    def knowing(self, answer: Answer, patient: Patient) -> Answer:
        """With those of the patient's details that the model takes. They can raise the flag, but never lower it."""
        if answer.status != "ok" or patient == Patient():
            return answer
        row = patient.row()
        if not any(effect.design(row).any() for effect in self.model.context):
            return answer
        probabilities = with_context(answer.probabilities[None], self.model.context, row)[0]
        informed = self._judge(answer.name, probabilities, answer.votes, True, not answer.other_camera)
        attention = informed.attention or answer.attention
        return replace(informed, attention=attention, flagged_alone=answer.flagged_alone, from_image=answer)

    def table(self, answers: Sequence[Answer]) -> pd.DataFrame:
        classes = self.model.classes
        rows = [
            [
                answer.name,
                answer.status,
                classes[answer.named] if answer.status == "ok" else "",
                ";".join(classes[index] for index in answer.plausible),
                *(answer.probabilities.tolist() or [np.nan] * len(classes)),
                answer.attention if answer.status == "ok" and self.model.rule.serious.any() else "",
                OTHER_CAMERA if answer.other_camera else answer.problem,
            ]
            for answer in answers
        ]
        return pd.DataFrame(
            rows,
            columns=[
                "file",
                "status",
                "prediction",
                "prediction_set",
                *(f"p_{c}" for c in classes),
                "needs_attention",
                "reason",
            ],
        )

    def _judge(self, name: str, probabilities: np.ndarray, votes: np.ndarray, familiar: bool, usual: bool) -> Answer:
        if not familiar:
            return Answer(name, "unfamiliar", UNFAMILIAR, probabilities, votes)
        named, plausible, concern, attention = (part[0] for part in self.model.rule(probabilities[None]))
        likeliest = [int(index) for index in np.argsort(-probabilities) if plausible[index]]
        answer = Answer(name, "ok", "", probabilities, votes, int(named), likeliest, float(concern), bool(attention))
        return replace(answer, other_camera=not usual)


def _fingerprint(item: Item) -> str:
    try:
        return studies.fingerprint(item.read())
    except SeplError:  # it is reported when its turn comes
        return ""


def predict(
    paths: str | Path | Sequence[str | Path],
    model: Run | str | None = None,
    together: bool = False,
    progress: Progress = silent,
    *,
    age: float | None = None,
    sex: str = "",
    site: str = "",
) -> pd.DataFrame:
    """One row for each image in the files, folders and zips. Without `model`, the starter model answers.

    The age, sex and site are taken to hold for every one of the images.
    """
    run = runs.find(model) if isinstance(model, str) else model
    items = inputs.from_paths([Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths])
    diagnoser = Diagnoser(models.load(run), progress)
    patient = Patient(age, sex, site)
    diagnoser.check(patient)
    answers = diagnoser.answer(items, progress)
    answers = [diagnoser.together(answers)] if together else answers
    return diagnoser.table([diagnoser.knowing(answer, patient) for answer in answers])
