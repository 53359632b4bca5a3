"""Score a model, unchanged, on another study."""

import time
from dataclasses import replace

import numpy as np

from sepl_core.clinic import storing
from sepl_core.clinic.visit import Visit
from sepl_core.diagnose import models
from sepl_core.errors import SeplError
from sepl_core.progress import Progress, silent
from sepl_core.scoring.answers import Answers
from sepl_core.training.record import subgroups
from sepl_core.wording import counted
from sepl_core.workspace import jobs, model_file, runs
from sepl_core.workspace.records import EVALUATION
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study


def evaluate(
    study: Study, source: Run | None, name: str, progress: Progress = silent, job: str = "", must_score: bool = True
) -> Run:
    """Without `must_score`, a study with no usable label gives a run that only holds the model's answers."""
    began = time.monotonic()
    name = runs.free_name(name)
    visit = Visit(study, source, progress)
    if must_score:
        _check_labels(visit)
    with jobs.turn(progress):
        answers = held_out_answers(visit)
    class_count = len(visit.model.classes)
    key = visit.key(visit.data.original, class_count)
    results = storing.results_of(answers, key)
    if must_score and not results:
        raise SeplError("The model learnt from all of this study's labelled images, so they cannot test it.")
    record = storing.record_of(visit, name, EVALUATION, results)
    scores, embedder = storing.scores_of(visit, visit.answers, answers, key)
    if not np.array_equal(scores.original, scores.revised):
        record.revised_results = storing.results_of(answers, key._replace(labels=scores.revised))
    record.subgroups = subgroups(answers, key, study, by_domain=False)
    record.notes += _counted_apart(visit)
    record.job = job
    record.seconds = time.monotonic() - began
    return runs.save(record, models.model_bytes(source), scores, model_file.dumps(embedder))


def held_out_answers(visit: Visit) -> Answers:
    return replace(visit.answers, held_out=np.ones(len(visit.answers.rows), bool))


def _check_labels(visit: Visit) -> None:
    if not visit.class_map:
        raise SeplError("The study has no labels to score against. `sepl to-label` picks the images to label.")
    if not any(visit.class_map.values()):
        raise SeplError(
            f"None of the study's classes ({', '.join(visit.class_map)}) is one of the model's "
            f"({', '.join(visit.model.classes)}). Match them with --map, such as "
            f'--map "{visit.new_classes[0]}={visit.model.classes[0]}".'
        )


def _counted_apart(visit: Visit) -> list[str]:
    notes = []
    for label in visit.new_classes:
        rows = np.flatnonzero(visit.data.original == visit.data.classes.index(label))
        if not len(rows):
            continue
        usual = visit.about.class_name(visit.model.classes[np.bincount(visit.answers.named[rows]).argmax()])
        flagged = f", and flagged {visit.answers.attention[rows].sum():,}" * bool(visit.model.rule.serious.any())
        notes.append(
            f"Counted apart, since the model lacks the class: {counted(len(rows), 'image')} of "
            f"“{visit.study.class_name(label)}”. It most often said {usual}{flagged}."
        )
    return notes
