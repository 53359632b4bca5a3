"""Save a case on request, and later score the clinician and the model against its biopsy."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
import pandas as pd

from sepl_core import wording
from sepl_core.data import columns, ham10000
from sepl_core.data.decode import decode, encode
from sepl_core.data.patients import Patient
from sepl_core.diagnose.diagnoser import Answer, Diagnoser
from sepl_core.errors import SeplError
from sepl_core.importing.choices import Choices
from sepl_core.importing.study import Request, drafted, plan_for
from sepl_core.review import classes
from sepl_core.scoring.rates import paired_difference, wilson
from sepl_core.workspace import cases, decisions, files, studies
from sepl_core.workspace.cases import Case
from sepl_core.workspace.decisions import Entry
from sepl_core.workspace.studies import Study

HEADERS = {"age": "age", "sex": "sex", "site": "body site"}
LONGEST_STEM = 60


class Consultation(NamedTuple):
    """What the clinician knew and thought."""

    clinician: str
    patient: Patient
    impression: str
    """One of the model's classes."""


class Saved(NamedTuple):
    study: Study
    case: Case

    @property
    def result(self) -> str:
        return self.case.result


def save(study_name: str, data: bytes, diagnoser: Diagnoser, answer: Answer, seen: Consultation) -> Study:
    """The study is made if there is none of that name. It gets the pixels, without the file's metadata."""
    study, key = _add_image(study_name, encode(decode(data), "PNG"), answer.name, seen.patient)
    record = diagnoser.record
    own = {known: label for label, known in classes.match(study, record).items()}
    labels = [own.get(known, known) for known in record.known]
    case = Case(
        key=key,
        saved=files.now(),
        clinician=seen.clinician,
        age=seen.patient.age,
        sex=seen.patient.sex,
        site=seen.patient.site,
        impression=labels[record.known.index(seen.impression)],
        model=record.name,
        model_version=record.fingerprint,
        answer=labels[answer.named] if answer.status == "ok" else "",
        attention=answer.attention,
        chances=dict(zip(labels, answer.probabilities.tolist(), strict=True)),
        names=dict(zip(labels, diagnoser.names, strict=True)),
        serious=[label for label, known in zip(labels, record.known, strict=True) if known in record.serious],
    )
    cases.write(study, case)
    study.info.class_names = case.names | study.info.class_names
    study.save_info()
    return study


def saved_cases(among: Sequence[Study], clinician: str) -> list[Saved]:
    found = [Saved(study, case) for study in among for case in cases.read(study) if case.clinician == clinician]
    return sorted((one for one in found if one.case.key in one.study.row_of), key=lambda one: one.case.saved)


def known_class(case: Case, diagnosis: str) -> str:
    """The case's class that `diagnosis` means, or an empty text."""
    for label, name in case.names.items():
        words = (label, name, *ham10000.SYNONYMS.get(label, ()))
        if columns.spelling(diagnosis) in map(columns.spelling, words):
            return label
    return ""


def enter_result(saved: Saved, diagnosis: str, serious: bool = False) -> None:
    """`serious` speaks of a diagnosis that is none of the case's classes. The result settles the image's label."""
    study, case = saved
    if not (label := known_class(case, diagnosis)):
        label = files.clean_name(diagnosis, "diagnosis")
        case = replace(case, serious=[one for one in case.serious if one != label] + [label] * serious)
    image_id, before = study.images.loc[study.row_of[case.key], ["image_id", "label"]]
    who = case.clinician or "Follow-up"
    action = "keep" if label == before else "relabel"
    entry = Entry(
        files.new_id(), who, case.key, image_id, action, before, label, comment="Biopsy result", mode="adjudication"
    )
    decisions.append(study, [entry])
    cases.write(study, replace(case, result=label))


def scorecard(settled: Sequence[Saved]) -> pd.DataFrame:
    """No answer counts as a wrong one, and as a flag, since it sends the case back to the clinician."""
    serious = [one.case for one in settled if one.result in one.case.serious]
    caught = {
        "You": sum(case.impression in case.serious for case in serious),
        "The model": sum(case.attention or not case.answer for case in serious),
    }
    return pd.DataFrame(
        {
            "Who": list(caught),
            "Right diagnosis": [wording.rate(wilson(int(right.sum()), len(settled))) for right in _right(settled)],
            "Serious cases caught": [wording.rate(wilson(hits, len(serious))) for hits in caught.values()],
        }
    )


def comparison(settled: Sequence[Saved]) -> str:
    yours, models = _right(settled)
    counts = (
        f"Of {wording.counted(len(settled), 'case')} with a result, you had {yours.sum()} right and the model "
        f"{models.sum()}."
    )
    gap = paired_difference(yours, models, np.arange(len(settled)), np.zeros(len(settled)))
    if wilson(0, len(settled)).too_few or gap.low <= 0 <= gap.high:
        return f"{counts} That cannot tell you apart."
    return f"{counts} {'You are' if gap.value > 0 else 'The model is'} ahead by more than chance explains."


def _right(settled: Sequence[Saved]) -> tuple[np.ndarray, np.ndarray]:
    yours = np.array([one.case.impression == one.result for one in settled])
    return yours, np.array([one.case.answer == one.result for one in settled])


def _add_image(study_name: str, png: bytes, file_name: str, patient: Patient) -> tuple[Study, str]:
    key = studies.fingerprint(png)
    before = studies.by_name(study_name)
    if before and any(case.key == key for case in cases.read(before)):
        raise SeplError(f'This image is already saved in "{before.info.name}".')
    if before and key in before.row_of:
        return before, key
    headers = HEADERS | (before.patient_columns if before else {})
    stem = "".join(letter if letter.isalnum() or letter in "-_" else " " for letter in PurePosixPath(file_name).stem)
    name = f"{stem[:LONGEST_STEM].strip()} {key[:6]}.png".strip()
    details = {headers[detail]: "" if value is None else value for detail, value in patient._asdict().items()}
    with files.scratch() as scratch:
        (scratch / name).write_bytes(png)
        pd.DataFrame([{"image": name, **details}]).to_csv(table := scratch / "case.csv", index=False)
        choices = Choices(image="image", label="", domain="", group="", readers=[])
        request = Request([table], study_name, choices=choices, add=bool(before), uploads=scratch)
        with drafted(request, plan_for(request)) as draft:
            return draft.apply(undoable=False), key  # undoing would leave the saved case without its image
